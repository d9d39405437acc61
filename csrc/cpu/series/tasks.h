// The tasks that sums, windows and row switch hand to the threads.
#pragma once

#include "core/series/series.h"
#include "cpu/pool.h"

enum {
    GK_TASK_TERMS = 1 << 17, // Enough to be worth handing to a thread.
    GK_WINDOW_TERMS = 4096,  // Suffixes and prefixes of a tile take 64 KiB of a worker's stack.
    GK_SUM_LANES = 1024,     // The most totals that a task works on.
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

// Compiled once for each instruction set, from simd/.
typedef struct {
    gk_task sum;    // Of gk_sum_tasks.
    gk_task window; // Of a gk_window_job, a tile each.
} gk_series_tasks;

extern const gk_series_tasks gk_series_portable, gk_series_avx2, gk_series_avx512;

static inline const gk_series_tasks *gk_tasks_of(const gk_call *call __attribute__((unused))) {
#ifdef __x86_64__
    if (call->isa & GK_AVX512) return &gk_series_avx512;
    if (call->isa & GK_AVX2) return &gk_series_avx2;
#endif
    return &gk_series_portable;
}

// Runs `count` tasks that cover `terms` terms, in batches of about GK_TASK_TERMS.
static inline gk_status gk_run_in_batches(gk_call *call, int64_t count, int64_t terms, gk_task task,
                                          void *context) {
    const int64_t batch = gk_ceil_div(count, gk_ceil_div(terms, GK_TASK_TERMS));
    return gk_parallel_in_batches(call, call->threads, count, batch, task, context);
}

// sum.c
GK_ENTRY(gk_cpu_series.sum_parts) gk_cpu_sum_parts;
GK_ENTRY(gk_cpu_series.sum) gk_cpu_sum;

// row_switch.c
GK_ENTRY(gk_cpu_series.row_switch) gk_cpu_row_switch;
