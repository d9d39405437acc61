// What a back end does for sums, windows and row switch.
//
// A planner sorts and merges the axes, cuts the work to fit, and hands over jobs whose arrays are
// resident and not empty.
#pragma once

#include "core/series/row_switch.h"
#include "core/series/sum.h"
#include "core/series/window.h"

GK_BEGIN_C

typedef struct gk_series_ops {
    // The parts that would keep the device busy. It depends on the shape alone, as the bits do.
    int64_t (*sum_parts)(const gk_sum_job *job);
    gk_status (*sum)(gk_call *call, const gk_sum_job *job);

    int window_terms; // The most that a tile holds.
    int window_lanes; // The fewest that read memory well when it runs across them.
    gk_status (*window)(gk_call *call, const gk_window_job *job);

    gk_status (*row_switch)(gk_call *call, const gk_switch_job *job);
} gk_series_ops;

extern const gk_series_ops gk_cpu_series, gk_cuda_series;

GK_END_C
