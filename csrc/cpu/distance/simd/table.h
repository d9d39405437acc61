// Compiles every kernel for the including file's instruction set, into the table `every_kernel`.
#pragma once

#include "cpu/distance/simd/epilogue.h"
#include "cpu/distance/simd/microkernel.h"
#include "cpu/distance/simd/narrow.h"
#include "cpu/distance/simd/pack.h"
#include "cpu/distance/simd/product.h"
#include "cpu/distance/simd/scan.h"
#include "cpu/distance/simd/steps.h"
#include "cpu/search/simd/refine.h"
#include "cpu/search/simd/screen.h"

// clang-format off
#define DEFINE(name, ...)                                                                          \
    static void name##_general(const gk_run *run) { general_microkernel((step_form){__VA_ARGS__}, run); }  \
    static void name##_thin(const gk_run *run) { thin_microkernel((step_form){__VA_ARGS__}, run); }
#define DEFINE_STEP(step, sums) DEFINE(step, step, false, sums)
#define DEFINE_SKIPPING(step, sums) DEFINE(step##_skipping, step, true, sums)

TERMS(DEFINE_TERM)
DEFINE_PRODUCT(IN_FLOATS)
DEFINE_PRODUCT(IN_DOUBLES)
DEFINE_PRODUCT(IN_SHORTS)
DEFINE_SCREEN(GK_HALF_SCREEN)
DEFINE_SCREEN(GK_BYTE_SCREEN)
DEFINE_SCREEN(GK_BIT_SCREEN)
GK_SKIPPING_STEPS(DEFINE_STEP)
GK_SKIPPING_STEPS(DEFINE_SKIPPING)
GK_SHARED_STEPS(DEFINE_SKIPPING)
GK_OTHER_STEPS(DEFINE_STEP)
DEFINE_STEP(GK_COSINE_SUMS, 3) // For gk_one_pass_formula.

#define LIST_TERM(term) .terms[term] = term##_kernel,
#define LIST_STEP(step, sums) .general[step][0] = step##_general, .thin[step][0] = step##_thin,
#define LIST_SKIPPING(step, sums)                                                                  \
    .general[step][1] = step##_skipping_general, .thin[step][1] = step##_skipping_thin,

static const gk_cpu_kernels every_kernel = {
    .vector = VECTOR,
    TERMS(LIST_TERM)
    GK_SKIPPING_STEPS(LIST_STEP)
    GK_SKIPPING_STEPS(LIST_SKIPPING)
    GK_SHARED_STEPS(LIST_SKIPPING)
    GK_OTHER_STEPS(LIST_STEP)
    LIST_STEP(GK_COSINE_SUMS, 3)
    .products[GK_GRAM_FLOAT_LOOP] = &IN_FLOATS_product,
    .products[GK_GRAM_DOUBLE_LOOP] = &IN_DOUBLES_product,
    .products[GK_BYTE_SQUARE_LOOP] = &IN_SHORTS_product,
    .expand_squares = expand_squares,
    .screens = {[GK_HALF_SCREEN] = &GK_HALF_SCREEN_kernels, [GK_BYTE_SCREEN] = &GK_BYTE_SCREEN_kernels,
                [GK_BIT_SCREEN] = &GK_BIT_SCREEN_kernels, [GK_RATIO_SCREEN] = &GK_BIT_SCREEN_kernels},
    .refine = refine,
    .scan_bits = scan_bits,
    .narrow = narrow,
    .pack = pack,
    .apply_epilogue = apply_epilogue,
    .inspect = inspect,
    .equal = equal,
    .measure = measure,
    .project = project,
};
// clang-format on
