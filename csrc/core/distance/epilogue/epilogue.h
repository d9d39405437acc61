// The epilogue says what becomes of the sums that a tile loop has made.
#pragma once

#include <float.h>

#include "core/distance/epilogue/selection.h"
#include "core/distance/metric/finish.h"
#include "core/distance/metric/step.h"
#include "core/element.h"

// With this `skip`, every pair is wanted.
#define GK_ALL_PAIRS (-(INT64_C(1) << 60))

typedef enum {
    GK_STORE,      // Finish them, and write the distances.
    GK_ACCUMULATE, // Keep them unfinished, because more features are to come.
    GK_SELECT,     // Finish them, and list those within their row's bound.
} gk_epilogue_kind;

typedef struct {
    gk_epilogue_kind kind;
    int64_t rows, columns;
    int64_t skip; // Pair (i, j) is wanted if j >= i + skip. The others are never written.
    bool single;  // The result is float32, and needs no more than that accuracy.

    const gk_row_totals *a_totals, *b_totals; // Of the block's rows, if the finish needs them.

    // GK_ACCUMULATE
    double *sums; // [metric.sums][rows][columns]
    bool joins;   // They hold earlier features' sums, to be joined rather than replaced.

    // GK_STORE
    void *out;
    int64_t *counts; // Of shared features; or NULL.
    bool condensed;  // Each row is one element shorter than the last.
    int64_t origin, pitch;

    // GK_SELECT
    gk_selection selection;
} gk_epilogue;

// Pair (i, j) of the result lies at gk_row_start(i) + j.
GK_INLINE int64_t gk_row_start(const gk_epilogue *epilogue, int64_t i) {
    return epilogue->origin + i * epilogue->pitch - (epilogue->condensed ? i * (i + 1) / 2 : 0);
}

// Whether the distance is a short function of one sum, which loops may inline.
GK_INLINE bool gk_is_simple(const gk_metric *metric, const gk_epilogue *epilogue) {
    return epilogue->kind != GK_ACCUMULATE && !epilogue->counts && !metric->skips &&
           (gk_is_plain_finish(metric->finish) ||
            (metric->finish == GK_ROGERSTANIMOTO && gk_is_selection(metric)) ||
            (gk_needs_totals(metric) && metric->finish != GK_JENSENSHANNON)) &&
           metric->min_shared == 0 && metric->features > 0;
}

// Widens a bound for testing distances before they are rounded to the result's type. Any distance
// that rounds to `bound` or less is within what this returns.
GK_FORMULA real gk_rounds_within(real bound) {
    const real finite = bound < -FLT_MAX ? -FLT_MAX : bound;
    return finite + fabs(finite) * (2 * FLT_EPSILON) + FLT_TRUE_MIN;
}

// The same for testing sums before a plain finish.
GK_FORMULA real gk_sum_within(const gk_metric *metric, real bound) {
    const real most = gk_rounds_within(bound), weight = (real)metric->weights.total;
    switch (metric->finish) {
    case GK_SUM: return most;
    case GK_ROOT: return most * fabs(most);
    case GK_ANGLE: return most < 2 ? 2 * most : INFINITY;
    default: return weight > 0 ? most * weight + FLT_TRUE_MIN : INFINITY;
    }
}

GK_INLINE double *gk_sum_at(const gk_epilogue *epilogue, int which, int64_t i, int64_t j) {
    return epilogue->sums + (which * epilogue->rows + i) * epilogue->columns + j;
}

// Finishes the sums of one wanted pair, and stores or offers the distance.
GK_FORMULA void gk_finish_pair(const gk_metric *metric, const gk_epilogue *epilogue, int64_t i,
                               int64_t j, const real *s) {
    const bool totals = gk_needs_totals(metric);
    const real distance = gk_finish(metric, s, totals ? epilogue->a_totals + i : NULL,
                                    totals ? epilogue->b_totals + j : NULL);
    if (epilogue->kind == GK_SELECT) {
        gk_select_pair(&epilogue->selection, i, j, epilogue->single ? (float)distance : distance);
        return;
    }
    const int64_t at = gk_row_start(epilogue, i) + j;
    gk_set_distance(epilogue->out, epilogue->single, at, distance);
    if (epilogue->counts)
        epilogue->counts[at] =
            metric->skips ? (int64_t)gk_shared_count(metric, s) : metric->input_features;
}

// The pairs of a rectangle whose row i loses its first i + skip columns.
GK_INLINE int64_t gk_count_pairs(int64_t rows, int64_t columns, int64_t skip) {
    const int64_t full = gk_min(gk_max(-skip, 0), rows);
    const int64_t cut = gk_max(gk_min(rows, columns - skip) - full, 0);
    return full * columns + cut * (columns - skip - full) - cut * (cut - 1) / 2;
}

// Takes the sums of one wanted pair. With split-K on a GPU, each split accumulates into an array of
// sums of its own, and `split` says which. Otherwise it is 0.
GK_FORMULA void gk_apply_epilogue(const gk_metric *metric, const gk_epilogue *epilogue, int split,
                                  int64_t i, int64_t j, const real *s) {
    if (epilogue->kind != GK_ACCUMULATE) {
        gk_finish_pair(metric, epilogue, i, j, s);
        return;
    }
    GK_UNROLL(7)
    for (int which = 0; which < GK_MAX_SUMS; which++) {
        if (which >= metric->sums) continue; // With `break`, nvcc would not unroll the loop.
        double *sum = gk_sum_at(epilogue, split * metric->sums + which, i, j);
        *sum = epilogue->joins ? gk_join(metric->step, which, *sum, (double)s[which]) : s[which];
    }
}
