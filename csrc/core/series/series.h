// What a back end does for sums, windows and row switch.
//
// A planner sorts and merges the axes, cuts the work to fit, and hands over jobs whose arrays are
// resident and not empty.
#pragma once

#include "core/series/row_switch.h"
#include "core/series/sum.h"
#include "core/series/window.h"

typedef struct gk_series_ops {
    // Into how many parts to split each total, to keep the device busy. This affects rounding, so
    // it must depend on the shape alone, and not on the number of threads.
    int64_t (*sum_parts)(const gk_sum_job *job);
    gk_status (*sum)(gk_call *call, const gk_sum_job *job);

    int window_terms; // The most terms that a tile holds.
    // Where neighbours in memory belong to different signals: the fewest signals that a tile should
    // take in order to read memory efficiently.
    int window_lanes;
    gk_status (*window)(gk_call *call, const gk_window_job *job);

    gk_status (*row_switch)(gk_call *call, const gk_switch_job *job);
} gk_series_ops;

GK_EXTERN const gk_series_ops gk_cpu_series, gk_cuda_series;
