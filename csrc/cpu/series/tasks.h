// The tasks of sums and windows, compiled once for each instruction set from series_tasks.h.
#pragma once

#include "core/series/series.h"
#include "cpu/pool.h"

enum {
    GK_WINDOW_TERMS = 4096, // Suffixes and prefixes of a tile take 64 KiB of a worker's stack.
    GK_SUM_LANES = 1024,    // The most totals that a task works on.
};

// A task adds one part of `lanes` neighbouring totals, a stretch at a time.
typedef struct {
    const gk_sum_job *job;
    bool abreast;            // Vectors hold several totals, not several terms of one.
    int64_t lanes, groups;   // `groups` of `lanes` cover the last kept axis.
    int64_t stretch;         // Terms of the last axis.
    int64_t rows, stretches; // Positions in the other reduced axes; stretches over all of them.
    int64_t totals, tasks;   // `tasks` for each part.
} gk_sum_tasks;

typedef struct {
    gk_task sum;    // Of gk_sum_tasks.
    gk_task window; // Of a gk_window_job, a tile each.
} gk_series_tasks;

extern const gk_series_tasks gk_series_portable, gk_series_avx2, gk_series_avx512;
