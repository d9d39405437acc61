// When the results of fast arithmetic can be trusted (docs/internals/guard.md). Any other pair is a
// doubt, and is summed again in float64.
#pragma once

#include "core/distance/metric/finish.h"

// In float32, squares and powers leave the range long before the distance does.
// With weights within 2^-20 to 2^20, no finish overflows from a smaller sum.
#define GK_GREATEST_SUM 0x1p80f

// A row whose variance is a smaller share of its mean square has lost it to cancellation.
#define GK_LEAST_VARIANCE 1e-4

// The shares of a squared distance that a product's errors may be, by the result's type. An angle's
// bound is absolute, and holds for any share.
#define GK_FLOAT_PRODUCT_SHARE 9.5e-6
#define GK_DOUBLE_PRODUCT_SHARE 7e-13
#define GK_FLOAT_ANGLE_SHARE 1e-4

// No product of rows with smaller squared norms can overflow, in float64 and in float32.
#define GK_GREATEST_NORM 1e300
#define GK_GREATEST_FLOAT_NORM 0x1p120

// `least` is the smallest first sum in which terms lost to underflow cannot show.
GK_FORMULA bool gk_is_trusted(gk_step_kind step, const real *s, real least) {
    if (step == GK_CORRELATION_SUMS) {
        const real noise = (real)GK_LEAST_VARIANCE * s[5];
        if (!(gk_determinant(s[5], s[1], s[3], s[3]) > noise * s[1]) ||
            !(gk_determinant(s[5], s[2], s[4], s[4]) > noise * s[2]))
            return false;
    }
    switch (step) {
    case GK_CORRELATION_SUMS:
    case GK_COSINE_SUMS: return s[1] >= least && s[2] >= least && s[1] + s[2] <= GK_GREATEST_SUM;
    case GK_BRAYCURTIS: return s[0] >= least && s[1] >= least && s[0] + s[1] <= GK_GREATEST_SUM;
    default: return s[0] >= least && s[0] <= GK_GREATEST_SUM;
    }
}

// A row's share of the error in a.a + b.b - 2 a.b, when the product is in float32 (`narrow`) or
// float64 and no term of it is rounded more than `depth` times. NaN if the product could overflow.
GK_INLINE double gk_product_error(bool narrow, int64_t depth, double norm) {
    if (!(norm < (narrow ? GK_GREATEST_FLOAT_NORM : GK_GREATEST_NORM))) return NAN;
    const double roundings = (double)depth + (narrow ? 2.01 : 64);
    const double unit = narrow ? 0x1p-24 : 0x1p-53, underflow = narrow ? 0x1p-100 : 1e-290;
    return roundings * unit * norm + underflow;
}

// The threshold of a row for negative_dot, which is not centred and whose bound is relative to the
// norms: all its pairs are kept, or none. `threshold` is what it would have for a squared distance.
GK_INLINE double gk_dot_threshold(double threshold, double norm, bool exact) {
    return exact || threshold <= norm ? -INFINITY : NAN;
}

// A root halves the error.
GK_INLINE double gk_product_tolerance(const gk_metric *metric, bool single) {
    if (single && metric->finish == GK_ANGLE) return GK_FLOAT_ANGLE_SHARE;
    return (single ? GK_FLOAT_PRODUCT_SHARE : GK_DOUBLE_PRODUCT_SHARE) *
           (metric->finish == GK_ROOT ? 2 : 1);
}
