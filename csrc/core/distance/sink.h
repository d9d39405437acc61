// Where an engine's sums go: through the finish into the result, or into running sums.
#pragma once

#include "core/distance/metric.h"

// With this `skip`, every pair is wanted.
#define GK_ALL_PAIRS (-(INT64_C(1) << 60))

typedef struct {
    int64_t rows, columns;
    int64_t skip; // Pair (i, j) is wanted if j >= i + skip. The others are never written.

    // When not NULL, the destination: [metric.sums][rows][columns], unfinished.
    double *sums;
    bool joins; // They hold earlier features' sums, to be joined rather than replaced.

    // Otherwise distances go to `out`, and numbers of shared features to `counts` if not NULL.
    void *out;
    int64_t *counts;
    bool single;    // The result is float32, and needs no more than that accuracy.
    bool condensed; // Each row is one element shorter than the last.
    int64_t origin, pitch;
} gk_sink;

// Pair (i, j) of the result lies at gk_row_start(i) + j.
GK_INLINE int64_t gk_row_start(const gk_sink *sink, int64_t i) {
    return sink->origin + i * sink->pitch - (sink->condensed ? i * (i + 1) / 2 : 0);
}

// Whether the result is just the first sum or its root, so that loops may write it themselves.
GK_INLINE bool gk_is_simple(const gk_metric *metric, const gk_sink *sink) {
    return !sink->sums && !sink->counts && !metric->skips && metric->finish <= GK_ROOT;
}

GK_INLINE double *gk_sum_at(const gk_sink *sink, int which, int64_t i, int64_t j) {
    return sink->sums + (which * sink->rows + i) * sink->columns + j;
}

// Takes the sums of one wanted pair.
GK_INLINE void gk_emit(const gk_metric *metric, const gk_sink *sink, int64_t i, int64_t j,
                       const double *s) {
    if (sink->sums) {
        for (int which = 0; which < GK_MAX_SUMS; which++) {
            if (which >= metric->sums) break;
            double *sum = gk_sum_at(sink, which, i, j);
            *sum = sink->joins ? gk_join(metric->step, which, *sum, s[which]) : s[which];
        }
        return;
    }
    const int64_t at = gk_row_start(sink, i) + j;
    const double distance = gk_finish(metric, s);
    if (sink->single)
        ((float *)sink->out)[at] = (float)distance;
    else
        ((double *)sink->out)[at] = distance;
    if (sink->counts) sink->counts[at] = metric->skips ? (int64_t)s[1] : metric->features;
}
