// The general kernels in float32, compiled for the including file's VECTOR into its table STEPS.
// They have files of their own because C gives `real` one meaning in each.
#pragma once

// clang-format off
#include "cpu/distance/float32/elementary.h" // Before any header that defines `real`.
#include "cpu/distance/simd/lanes.h"
// clang-format on

// How many terms may be added in float32 before their sum joins a float64 one
// (docs/internals/rounding.md).
GK_INLINE int64_t terms_in_a_row(step_form step) {
    if (step.kind == GK_POWER || step.kind == GK_TRUTH_TABLE) return 32;
    return sums_of(step) > 1 || step.kind == GK_DIVERGENCE || step.kind == GK_UNEQUAL ? 64 : 128;
}

GK_INLINE void float_microkernel(step_form step, const gk_run *given) {
    const gk_run run = *given;
    const bool long_step = step.kind == GK_POWER || step.kind == GK_DIVERGENCE;
    const int64_t height = long_step ? 1 : GK_STRIP / sums_of(step), most = terms_in_a_row(step);
    float weights[GK_RUN_BYTES / 4];
    for (int64_t k = 0; k < run.words; k++) weights[k] = (float)run.weights[k];
    for (int64_t row = 0; row < run.rows; row += height)
        for (int64_t first = 0; first < run.words; first += most)
            add_strip(step, &run, weights, height, row, first, gk_min(first + most, run.words));
}

// clang-format off
// Dice and the sums of cosine and correlation cancel, and stay in float64.
#define PLAIN_STEPS(X)                                                                             \
    GK_SKIPPING_STEPS(X) X(GK_CANBERRA, 1) X(GK_BRAYCURTIS, 2) X(GK_OVERLAP, 2) X(GK_NOT_BOTH, 1)  \
    X(GK_TRUTH_TABLE, 4) X(GK_DIVERGENCE, 1)

#define DEFINE(name, ...) static void name(const gk_run *run) { float_microkernel((step_form){__VA_ARGS__}, run); }
#define DEFINE_PLAIN(step, sums) DEFINE(step##_plain, step, false, sums)
#define DEFINE_SKIPPING(step, sums) DEFINE(step##_skipping, step, true, sums)
PLAIN_STEPS(DEFINE_PLAIN)
GK_SKIPPING_STEPS(DEFINE_SKIPPING)

#define LIST_PLAIN(step, sums) [step][0] = step##_plain,
#define LIST_SKIPPING(step, sums) [step][1] = step##_skipping,
const gk_step_kernels STEPS = {PLAIN_STEPS(LIST_PLAIN) GK_SKIPPING_STEPS(LIST_SKIPPING)};
// clang-format on
