// Compiles every kernel for the including file's instruction set, into the table KERNELS.
// RATES lists terms a second on one core, in gk_loop's order.
#pragma once

#include "cpu/distance/simd/emit.h"
#include "cpu/distance/simd/pack.h"
#include "cpu/distance/simd/scan.h"
#include "cpu/distance/simd/steps.h"
#include "cpu/distance/simd/terms.h"

// clang-format off
#define TERMS(X)                                                                                   \
    X(GK_FLOAT_ABS) X(GK_FLOAT_SQUARE) X(GK_DOUBLE_ABS) X(GK_DOUBLE_SQUARE) X(GK_BYTE_ABS)         \
    X(GK_BYTE_SQUARE) X(GK_SMALL_SQUARE) X(GK_BITS_AND) X(GK_BITS_XOR)

#define DEFINE_TERM(term) static void term##_kernel(const gk_run *run) { run_terms(term, run); }
#define DEFINE(name, ...)                                                                          \
    static void name##_general(const gk_run *run) { run_general((step_form){__VA_ARGS__}, run); }  \
    static void name##_thin(const gk_run *run) { run_thin((step_form){__VA_ARGS__}, run); }
#define DEFINE_STEP(step, sums) DEFINE(step, step, false, sums)
#define DEFINE_SKIPPING(step, sums) DEFINE(step##_skipping, step, true, 3)

TERMS(DEFINE_TERM)
GK_SKIPPING_STEPS(DEFINE_STEP)
GK_SKIPPING_STEPS(DEFINE_SKIPPING)
GK_OTHER_STEPS(DEFINE_STEP)

#define LIST_TERM(term) .terms[term] = term##_kernel,
#define LIST_STEP(step, sums) .general[step][0] = step##_general, .thin[step][0] = step##_thin,
#define LIST_SKIPPING(step, sums)                                                                  \
    .general[step][1] = step##_skipping_general, .thin[step][1] = step##_skipping_thin,

const gk_cpu_kernels KERNELS = {
    .vector = VECTOR,
    .rates = {RATES},
    TERMS(LIST_TERM)
    GK_SKIPPING_STEPS(LIST_STEP)
    GK_SKIPPING_STEPS(LIST_SKIPPING)
    GK_OTHER_STEPS(LIST_STEP)
    .pack = pack,
    .emit = emit,
    .inspect = inspect,
    .equal = equal,
    .measure = measure,
    .project = project,
};
// clang-format on
