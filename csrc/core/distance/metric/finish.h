// Each metric's finish: the distance from a pair's sums.
#pragma once

#include "core/distance/metric/elementary.h"
#include "core/distance/metric/metric.h"

// What a finish may need to know of one row.
typedef struct {
    double sum;            // Weighted. For jensenshannon, negative if the row is no distribution.
    double squares;        // Weighted, and not centred.
    double inverse_length; // For gk_whole_dot: 1 / sqrt(n squares - sum^2).
} gk_row_totals;

// A cosine that is nearer to 1 than this differs from it by rounding alone.
#define GK_COSINE_ROUNDING 0x1p-49
// The share of a constant row's mean square that rounding its float64 sums can leave as variance.
#define GK_VARIANCE_ROUNDING 0x1p-42

// a b - c d, to two roundings of the result however much it cancels (Kahan).
GK_FORMULA real gk_determinant(real a, real b, real c, real d) {
    const real product = c * d;
    return fma(a, b, -product) + fma(-c, d, product);
}

GK_FORMULA real gk_one_minus_cosine(real cosine) {
    return cosine > 1 ? 0 : cosine < -1 ? 2 : 1 - cosine;
}

// Between unit vectors, 1 - cos is half the squared distance, which does not cancel.
GK_FORMULA real gk_unit_angle(real squared_distance) {
    return squared_distance > 4 ? 2 : squared_distance / 2;
}

// Every sum here is an exact whole number, so nothing is lost before the determinant. Cosine is
// correlation with row sums of 0, for which any n will do.
GK_INLINE double gk_whole_dot(const gk_metric *metric, double squared_distance,
                              const gk_row_totals *a, const gk_row_totals *b) {
    const double n = metric->weights.total, dot = (a->squares + b->squares - squared_distance) / 2;
    const double scale = a->inverse_length * b->inverse_length; // NaN for a row with no direction.
    const double cosine = gk_determinant(n, dot, a->sum, b->sum) * scale;
    const double angle = cosine > 1 - GK_COSINE_ROUNDING ? 0 : gk_one_minus_cosine(cosine);
    return metric->is_dot ? 0 - dot : angle; // Never minus zero.
}

GK_FORMULA real gk_shared_angle(gk_step_kind step, const real *s) {
    real dot = s[0], a = s[1], b = s[2];
    if (step == GK_CORRELATION_SUMS) {
        dot = gk_determinant(s[5], s[0], s[3], s[4]);
        a = gk_determinant(s[5], s[1], s[3], s[3]);
        b = gk_determinant(s[5], s[2], s[4], s[4]);
        const real noise = (real)GK_VARIANCE_ROUNDING * s[5];
        if (a <= noise * s[1] || b <= noise * s[2]) return NAN;
    }
    if (a == INFINITY || b == INFINITY) return NAN;
    if (a > 0 && dot == a && dot == b) return 0;
    return gk_one_minus_cosine(dot / (sqrt(a) * sqrt(b)));
}

// x / y for a y of 0 or within 2^-102 to 2^102, without a GPU's branches for other cases.
GK_FORMULA real gk_ratio(real x, real y) {
#ifdef __CUDA_ARCH__
    if (sizeof(real) == 8) return real(gk_tame_quotient(x, y));
    const real inverse = __fdividef(1, float(y)), quotient = x * inverse;
    return fma(fma(-y, quotient, x), inverse, quotient);
#else
    return x / y;
#endif
}

// The finish GK_OVER_TOTALS. `totals` is the sum of all values of both rows. An `own_share` of 0
// gives braycurtis and dice, 1/2 gives jaccard, and 3/4 sokalsneath.
GK_FORMULA real gk_over_totals(real sum, real totals, real own_share, bool empty_is_zero) {
    const real mean = own_share * sum + (1 - own_share) * totals;
    return gk_ratio(sum, empty_is_zero && mean == 0 ? 1 : mean);
}

// Of `n` features, `a` are true in one row and `b` in the other.
GK_FORMULA real gk_yule_of_totals(real differing, real a, real b, real n) {
    const real both = (a + b - differing) / 2, crossed = (a - both) * (b - both);
    return gk_ratio(2 * crossed, crossed == 0 ? 1 : both * (n - differing - both) + crossed);
}

// One half minus the KING-robust kinship (Manichaikul et al., 2010): the squared distance, over
// four times the heterozygous variants of the sample that has fewer.
GK_FORMULA real gk_king(const real *s) {
    const real heterozygous = s[2] + (s[0] < s[1] ? s[0] : s[1]);
    return heterozygous == 0 ? NAN : (s[0] + s[1] + 4 * s[3]) / (4 * heterozygous);
}

GK_INLINE bool gk_needs_totals(const gk_metric *metric) {
    const gk_finish_kind finish = metric->finish;
    return finish == GK_JENSENSHANNON || finish == GK_OVER_TOTALS || finish == GK_YULE_OF_TOTALS ||
           finish == GK_WHOLE_DOT;
}

// Whether the finish is a short function of one sum alone, and never falls as that grows.
GK_INLINE bool gk_is_plain_finish(gk_finish_kind finish) {
    return finish == GK_SUM || finish == GK_ROOT || finish == GK_ANGLE || finish == GK_MEAN;
}

// s[step_sums], by constant indices so that the sums can stay in registers.
GK_FORMULA real gk_shared_count(const gk_metric *metric, const real *s) {
    return metric->step_sums == 1   ? s[1]
           : metric->step_sums == 3 ? s[3]
           : metric->step_sums == 4 ? s[4]
                                    : s[6];
}

// `a` and `b` are read only if gk_needs_totals.
GK_FORMULA real gk_finish(const gk_metric *metric, const real *s, const gk_row_totals *a,
                          const gk_row_totals *b) {
    // A rooted sum (epilogue/rooted.h) is a sum of 1, in units of the root that it holds.
    const bool root = metric->finish == GK_ROOT || metric->finish == GK_POWER_ROOT;
    const bool rooted =
        sizeof(real) == sizeof(double) && root && metric->may_leave_range && s[0] < 0;
    const real unit = rooted ? -s[0] : 1;
    real sum = rooted ? 1 : s[0], weight = (real)metric->weights.total;
    if (metric->skips && metric->sums > metric->step_sums) { // It has a count.
        const real count = gk_shared_count(metric, s);
        const real shared = metric->weighted ? s[2] : count;
        const bool is_sum = metric->step != GK_MAX && metric->finish != GK_MEAN &&
                            metric->finish != GK_SHARED_ANGLE && metric->finish != GK_KING;
        if (count < (real)metric->min_shared) return NAN;
        if (count == 0 && (metric->rescale || !is_sum)) return NAN;
        if (is_sum && metric->rescale && shared != weight) sum = sum * weight / shared;
        weight = shared;
    } else if (metric->min_shared > metric->features) {
        return NAN;
    }
    switch (metric->finish) {
    case GK_SUM: return sum;
    case GK_ROOT: return unit * sqrt(sum);
    case GK_ANGLE: return metric->features == 0 ? NAN : gk_unit_angle(sum);
    case GK_MEAN: return sum / weight;
    case GK_POWER_ROOT: return unit * gk_root(sum, metric->p);
    case GK_RATIO: return sum / s[1];
    case GK_JACCARD: return sum == 0 ? 0 : sum / (sum + s[1]);
    case GK_DICE_RATIO: return sum / (2 * s[1] + sum);
    case GK_ROGERSTANIMOTO: return 2 * sum / (weight + sum);
    case GK_SOKALSNEATH: return 2 * sum / (2 * sum + s[1]);
    case GK_YULE: {
        const real crossed = s[1] * s[2];
        return crossed == 0 ? 0 : 2 * crossed / (sum * s[3] + crossed);
    }
    case GK_YULE_OF_TOTALS: return gk_yule_of_totals(sum, (real)a->sum, (real)b->sum, weight);
    case GK_SHARED_ANGLE: return gk_shared_angle(metric->step, s);
    case GK_KING: return gk_king(s);
    case GK_JENSENSHANNON:
        return signbit(a->sum) || signbit(b->sum) ? INFINITY
               : sum < 0                          ? 0
                                                  : sqrt(sum * (real)(M_LN2 / 4));
    case GK_OVER_TOTALS:
        return gk_over_totals(sum, (real)a->sum + (real)b->sum, (real)metric->over_totals.own_share,
                              metric->over_totals.empty_is_zero);
    case GK_WHOLE_DOT: return (real)gk_whole_dot(metric, sum, a, b);
    }
    return NAN;
}
