// Sums of powers that float64 cannot hold, although it holds their root (docs/internals/guard.md).
//
// Such a sum is made again from differences divided by the largest, and is then kept as minus its
// root. No other sum of powers is negative, so this "rooted" sum can take its place until the
// finish.
#pragma once

#include "core/distance/operand/rows.h"

// Whether a sum must be made again. If no power in it is `suspected` of having left the range, then
// 0 comes from equal rows, and infinity or NaN from the input.
GK_INLINE bool gk_needs_rooting(const gk_metric *metric, double sum, bool suspected) {
    if (sum >= metric->safe_sums.least && sum <= metric->safe_sums.greatest) return false;
    return suspected || (sum > 0 && sum < INFINITY);
}

GK_INLINE double gk_raise(double x, double p) {
    return p == 2 ? x * x : pow(x, p);
}

GK_INLINE double gk_lower(double x, double p) {
    return p == 2 ? sqrt(x) : gk_root(x, p);
}

// Whether two sums of powers, which may be rooted, can simply be added.
GK_INLINE bool gk_can_add(const gk_metric *metric, double a, double b) {
    return !((a < 0) | (b < 0) | (a + b > metric->safe_sums.greatest));
}

GK_INLINE double gk_join_powers(const gk_metric *metric, double a, double b) {
    if (gk_can_add(metric, a, b)) return a + b;
    const double p = metric->p, x = a < 0 ? -a : gk_lower(a, p), y = b < 0 ? -b : gk_lower(b, p);
    const double larger = gk_larger(x, y);
    return larger < INFINITY ? -larger * gk_lower(1 + gk_raise(fmin(x, y) / larger, p), p) : larger;
}

// Row i of `a` and row j of `b`, over features [start, end).
typedef struct {
    const gk_rows *a, *b;
    int64_t i, j, start, end;
    const double *weights; // Or NULL.
} gk_pair;

// The p-th root of feature k's term.
GK_INLINE double gk_root_of_term(double x, double y, const double *weights, int64_t k, double p) {
    if (gk_is_absent(x) || gk_is_absent(y) || x - y == 0) return 0;
    const double factor = weights ? gk_lower(weights[k], p) : 1;
    return isinf(x - y) ? fabs(x / 2 - y / 2) * factor * 2 : fabs(x - y) * factor;
}

GK_INLINE double gk_weighted_difference(const gk_metric *metric, double p, const gk_pair *pair,
                                        int64_t k) {
    return gk_root_of_term(gk_read(metric, pair->a, pair->i, k),
                           gk_read(metric, pair->b, pair->j, k), pair->weights, k, p);
}

// Joins the values of `lanes` neighbouring lanes of a warp. A CPU has one lane.
GK_INLINE double gk_join_lanes(gk_step_kind step, double value, int lanes) {
#ifdef __CUDA_ARCH__
    const unsigned team = ~0U >> (32 - lanes) << (threadIdx.x % 32 & -lanes);
    for (int offset = lanes / 2; offset > 0; offset /= 2)
        value = gk_join(step, 0, value, __shfl_xor_sync(team, value, offset));
#endif
    (void)step, (void)lanes;
    return value;
}

// A pair's rooted sum; or 0, infinity or NaN. `p` is the metric's, for callers that know it to
// be 2. A power of two of lanes share the features, each calling with its own number as `lane`.
GK_INLINE double gk_rooted_sum(const gk_metric *metric, double p, const gk_pair *pair, int lane,
                               int lanes) {
    double largest = 0;
    for (int64_t k = pair->start + lane; k < pair->end; k += lanes)
        largest = gk_larger(largest, gk_weighted_difference(metric, p, pair, k));
    largest = gk_join_lanes(GK_MAX, largest, lanes);
    if (!(largest > 0 && largest < INFINITY)) return largest;
    gk_wide sum = {0, 0};
    for (int64_t k = pair->start + lane; k < pair->end; k += lanes)
        gk_wide_add(&sum, gk_raise(gk_weighted_difference(metric, p, pair, k) / largest, p));
    return -largest * gk_lower(gk_join_lanes(GK_ABS, gk_wide_value(sum), lanes), p);
}
