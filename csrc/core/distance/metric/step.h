// Each metric's step: what one feature of a pair adds to its sums.
//
// docs/internals/rounding.md derives the error of each step in float32.
#pragma once

#include "core/distance/metric/elementary.h"
#include "core/distance/metric/metric.h"

// A missing value, once read, is a NaN that arithmetic and narrower types never produce.
#define GK_ABSENT_BITS UINT64_C(0x7ffa5e17a5e17a5e)
// The same in the CPU's panels of floats, where packing gives every other NaN other bits.
#define GK_ABSENT_FLOAT_BITS UINT32_C(0x7fd2f0bd)

GK_INLINE double gk_absent(void) {
    return gk_from_bits(GK_ABSENT_BITS);
}

#ifndef GK_REAL_IS_FLOAT
GK_INLINE bool gk_is_absent(double value) {
    return gk_bits_of(value) == GK_ABSENT_BITS;
}
#endif

// x^p for a whole p below 16.
GK_FORMULA real gk_whole_power(real x, int p) {
    const real x2 = x * x, x4 = x2 * x2;
    return (p & 1 ? x : 1) * (p & 2 ? x2 : 1) * ((p & 4 ? x4 : 1) * (p & 8 ? x4 * x4 : 1));
}

// Adds a feature of weight `w` (1 if unweighted) to the sums `s`, which start at zero. A loop
// takes features in order, in runs of even length.
GK_FORMULA void gk_step(gk_step_kind step, real *s, real x, real y, real w, gk_exponent p) {
    const real delta = fabs(x - y), square = delta * delta, one = 1;
    switch (step) {
    case GK_ABS: s[0] = gk_multiply_add(w, delta, s[0]); break;
    case GK_SQUARE: s[0] = gk_multiply_add(w * delta, delta, s[0]); break;
    case GK_CUBE: s[0] = gk_multiply_add(w * delta, square, s[0]); break;
    case GK_FOURTH: s[0] = gk_multiply_add(w * square, square, s[0]); break;
    case GK_WHOLE_POWER: s[0] = gk_multiply_add(w, gk_whole_power(delta, p.whole), s[0]); break;
    case GK_POWER: s[0] = gk_multiply_add(w, gk_power(delta, p), s[0]); break;
    case GK_MAX: s[0] = gk_larger(s[0], w > 0 ? delta : 0); break;
    case GK_UNEQUAL: s[0] = gk_add_if_unequal(x, y, w, s[0]); break;
    case GK_COSINE_SUMS:
    case GK_CORRELATION_SUMS: // Equal rows give three equal sums.
        s[0] = gk_multiply_add(w * x, y, s[0]);
        s[1] = gk_multiply_add(w * x, x, s[1]);
        s[2] = gk_multiply_add(w * y, y, s[2]);
        if (step == GK_COSINE_SUMS) break;
        s[3] = gk_multiply_add(w, x, s[3]);
        s[4] = gk_multiply_add(w, y, s[4]);
        s[5] += w;
        break;
    case GK_KING_COUNTS: // Heterozygous: only x, only y, both. Then opposite homozygotes.
        s[0] += ((x == 1) & (y != 1)) ? one : 0;
        s[1] += ((x != 1) & (y == 1)) ? one : 0;
        s[2] += ((x == 1) & (y == 1)) ? one : 0;
        s[3] += delta == 2 ? one : 0;
        break;
    case GK_CANBERRA: s[0] = gk_multiply_add(w, gk_relative_difference(x, y), s[0]); break;
    case GK_BRAYCURTIS:
        s[0] = gk_multiply_add(w, delta, s[0]);
        s[1] = gk_multiply_add(w, fabs(x + y), s[1]);
        break;
    case GK_DICE:
        s[0] += x * (one - y) + y * (one - x);
        s[1] += x * y;
        break;
    case GK_OVERLAP:
        s[0] = gk_add_if_unequal(x, y, w, s[0]);
        s[1] = gk_multiply_add(x != 0 ? w : 0, y != 0 ? one : 0, s[1]);
        break;
    case GK_NOT_BOTH: s[0] = gk_multiply_add(w, gk_multiply_add(-x, y, one), s[0]); break;
    case GK_TRUTH_TABLE:
        s[0] = gk_multiply_add(w * x, y, s[0]);
        s[1] = gk_multiply_add(w * x, one - y, s[1]);
        s[2] = gk_multiply_add(w * (one - x), y, s[2]);
        s[3] = gk_multiply_add(w * (one - x), one - y, s[3]);
        break;
    case GK_DIVERGENCE: s[0] = gk_add_divergence(x, y, s[0]); break;
    case GK_SPLIT_SQUARE: {
        // Each value comes as two features, a high part of weight zero and then a low part. s[1]
        // carries the first difference to the second, and is no sum.
        const real whole = s[1] + (x - y);
        s[0] += w * (whole * whole);
        s[1] = w == 0 ? whole : 0;
        break;
    }
    case GK_PRODUCT: s[0] = gk_multiply_add(-w * x, y, s[0]); break;
    }
}

// The step of a metric that skips missing values, with `step_sums` sums of its own.
GK_FORMULA void gk_step_if_shared(gk_step_kind step, int step_sums, real *s, real x, real y, real w,
                                  gk_exponent p) {
    const bool shared = (int)!gk_is_absent(x) & (int)!gk_is_absent(y);
    real stepped[GK_MAX_SUMS] = {s[0], s[1], s[2], s[3], s[4], s[5], 0};
    gk_step(step, stepped, x, y, w, p);
    GK_UNROLL(6)
    for (int which = 0; which < step_sums; which++) s[which] = shared ? stepped[which] : s[which];
    s[step_sums] += shared ? (real)1 : 0;
    if (step_sums == 1) s[2] += shared ? w : 0;
}

#ifndef GK_REAL_IS_FLOAT
// The step of any metric, for code that is not worth compiling once for each.
GK_INLINE void gk_any_step(const gk_metric *metric, double *s, double x, double y, double w) {
    const gk_exponent p = gk_exponent_of(metric->p);
    if (metric->skips)
        gk_step_if_shared(metric->step, metric->step_sums, s, x, y, w, p);
    else
        gk_step(metric->step, s, x, y, w, p);
}
#endif

// Joins sum number `which` of two sets of features.
GK_FORMULA real gk_join(gk_step_kind step, int which, real a, real b) {
    return step == GK_MAX && which == 0 ? gk_larger(a, b) : a + b;
}
