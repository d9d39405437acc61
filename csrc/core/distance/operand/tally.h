// The one pass over a metric's weights, which finds their range. Both back ends compile this.
#pragma once

#include "core/distance/backend.h"

// So many weights are added in a row. A back end shares the runs out among GK_TALLIES tallies.
enum { GK_TALLY_RUN = 32, GK_TALLIES = 64 };

// Starts zeroed. Its maxima are of the weights' bits, which order as their sizes do. The least size
// and the least unit are maxima of the bits negated, where a weight of 0 counts for nothing.
enum { GK_HEAVIEST, GK_LIGHTEST, GK_FINEST, GK_ANY_NEGATIVE, GK_FIRST_NOT_FINITE, GK_MAXIMA };
struct gk_tally {
    gk_wide total;
    int64_t most[GK_MAXIMA];
};

GK_INLINE void gk_join_tallies(gk_tally *all, gk_tally part) {
    gk_wide_add(&all->total, part.total.high);
    all->total.low += part.total.low;
    for (int i = 0; i < GK_MAXIMA; i++) all->most[i] = gk_max(all->most[i], part.most[i]);
}

// Adds the run that starts at feature k.
GK_INLINE void gk_tally_run(gk_tally *all, const double *weights, int64_t k, int64_t end) {
    gk_tally run = {{0, 0}, {0}};
    for (end = gk_min(end, k + GK_TALLY_RUN); k < end; k++) {
        const double w = weights[k], size = fabs(w);
        const int64_t bits = (int64_t)gk_bits_of(size);
        const double unit = (uint64_t)bits << 12 ? size - gk_from_bits(bits & (bits - 1)) : size;
        const int64_t own[] = {bits, -bits & INT64_MAX, (int64_t)(-gk_bits_of(unit) & INT64_MAX),
                               w < 0, size < INFINITY ? 0 : INT64_MAX - k};
        run.total.high += w;
        GK_UNROLL(5)
        for (int i = 0; i < GK_MAXIMA; i++) run.most[i] = gk_max(run.most[i], own[i]);
    }
    gk_join_tallies(all, run);
}
