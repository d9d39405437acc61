// A tile's sums to their epilogue, as gk_apply_epilogue would send them one by one.
#pragma once

#include "cpu/distance/kernels.h"

static int64_t expand_squares(const gk_cpu_tile *tile, int64_t skip, double factor, gk_row_terms a,
                              gk_row_terms b) {
    const double *norms = b.norms + tile->column, *thresholds = b.thresholds + tile->column;
    int64_t doubts = 0;
    for (int64_t r = 0; r < tile->rows; r++) {
        double *restrict sums = tile->sums + r * tile->pitch;
        const double norm = a.norms[tile->row + r], threshold = a.thresholds[tile->row + r];
        for (int64_t c = gk_first_wanted(tile, skip, r); c < tile->columns; c++) {
            const double square = norm + norms[c] - factor * sums[c];
            const bool kept = square >= threshold + thresholds[c];
            sums[c] = kept ? square : GK_DOUBT;
            doubts += !kept;
        }
    }
    return doubts;
}

// Some pairs of row i of a block, from column `first` on.
typedef struct {
    int64_t i, first, count;
    const double *sums; // [metric.sums][area]
    int64_t area;
} pair_row;

GK_INLINE pair_row wanted_row(const gk_epilogue *epilogue, const gk_cpu_tile *tile, int64_t r) {
    const int64_t skipped = gk_min(gk_first_wanted(tile, epilogue->skip, r), tile->columns);
    return (pair_row){tile->row + r, tile->column + skipped, tile->columns - skipped,
                      tile->sums + r * tile->pitch + skipped, tile->area};
}

// The last sum is repeated in the places that the metric lacks, which no finish reads.
GK_INLINE void gather_sums(const gk_metric *metric, pair_row pairs, int64_t j, double *s) {
#pragma GCC unroll 7
    for (int which = 0; which < GK_MAX_SUMS; which++)
        s[which] = pairs.sums[gk_min(which, metric->sums - 1) * pairs.area + j];
}

GK_INLINE double distance_at(const gk_metric *metric, const gk_epilogue *epilogue, pair_row pairs,
                             int64_t j) {
    const bool totals = gk_needs_totals(metric);
    double s[GK_MAX_SUMS];
    gather_sums(metric, pairs, j, s);
    return gk_finish(metric, s, totals ? epilogue->a_totals + pairs.i : NULL,
                     totals ? epilogue->b_totals + pairs.first + j : NULL);
}

GK_INLINE void store_row(const gk_metric *metric, const gk_epilogue *epilogue, pair_row pairs) {
    const int64_t at = gk_row_start(epilogue, pairs.i) + pairs.first;
    if (epilogue->single) {
        float *restrict out = (float *)epilogue->out + at;
        for (int64_t j = 0; j < pairs.count; j++)
            out[j] = (float)distance_at(metric, epilogue, pairs, j);
    } else {
        double *restrict out = (double *)epilogue->out + at;
        for (int64_t j = 0; j < pairs.count; j++) out[j] = distance_at(metric, epilogue, pairs, j);
    }
}

// Few pairs are within a bound, so a group of them is tested at once. For the plainest metrics the
// sums are tested, which spares a root for each pair.
GK_INLINE void select_row(const gk_metric *metric, const gk_epilogue *epilogue, pair_row pairs) {
    enum { GROUP = 32 };
    const gk_selection *selection = &epilogue->selection;
    const bool plain = !metric->skips && gk_is_plain_finish(metric->finish);
    const double own = gk_selection_bound(selection, pairs.i);
    const double limit = plain ? gk_sum_within(metric, own) : gk_rounds_within(own);
    for (int64_t start = 0; start < pairs.count; start += GROUP) {
        const int64_t count = gk_min(GROUP, pairs.count - start);
        double distances[GROUP];
        for (int64_t j = 0; !plain && j < count; j++)
            distances[j] = distance_at(metric, epilogue, pairs, start + j);
        const double *tested = plain ? pairs.sums + start : distances;
        uint64_t near = 0;
        for (int64_t j = 0; j < count; j++) near |= (uint64_t)(tested[j] <= limit) << j;
        for (int64_t j = 0; selection->mutual && j < count; j++) {
            const double bound = gk_column_bound(selection, pairs.first + start + j);
            const double most = plain ? gk_sum_within(metric, bound) : gk_rounds_within(bound);
            near |= (uint64_t)(tested[j] <= most) << j;
        }
        for (; near; near &= near - 1) {
            const int64_t j = __builtin_ctzll(near);
            const double distance =
                plain ? distance_at(metric, epilogue, pairs, start + j) : tested[j];
            gk_select_pair(selection, pairs.i, pairs.first + start + j,
                           epilogue->single ? (float)distance : distance);
        }
    }
}

// The finish and `skips` are constants here, so that the loops vectorise.
GK_INLINE void finish_tile(gk_finish_kind finish, bool skips, gk_metric metric,
                           const gk_epilogue *epilogue, const gk_cpu_tile *tile) {
    metric.finish = finish, metric.skips = skips;
    for (int64_t r = 0; r < tile->rows; r++) {
        if (epilogue->kind == GK_STORE)
            store_row(&metric, epilogue, wanted_row(epilogue, tile, r));
        else
            select_row(&metric, epilogue, wanted_row(epilogue, tile, r));
    }
}

// From the three sums of gk_one_pass_formula. Equal rows give three equal sums.
GK_INLINE void store_cosines(const gk_epilogue *epilogue, pair_row pairs) {
    const int64_t at = gk_row_start(epilogue, pairs.i) + pairs.first, area = pairs.area;
    const double *restrict sums = pairs.sums;
    for (int64_t j = 0; j < pairs.count; j++) {
        const double dot = sums[j], a = sums[area + j], b = sums[2 * area + j];
        const double lengths = ((dot == a) & (dot == b)) ? a : sqrt(a) * sqrt(b);
        const bool defined = (lengths > 0) & (lengths < INFINITY);
        gk_set_distance(epilogue->out, epilogue->single, at + j,
                        gk_one_minus_cosine(defined ? dot / lengths : NAN));
    }
}

GK_INLINE void accumulate_row(const gk_metric *metric, const gk_epilogue *epilogue,
                              pair_row pairs) {
    for (int which = 0; which < metric->sums; which++) {
        double *restrict to = gk_sum_at(epilogue, which, pairs.i, pairs.first);
        const double *from = pairs.sums + which * pairs.area;
        if (!epilogue->joins)
            for (int64_t j = 0; j < pairs.count; j++) to[j] = from[j];
        else if (metric->may_leave_range && which == 0)
            for (int64_t j = 0; j < pairs.count; j++)
                to[j] = gk_join_powers(metric, to[j], from[j]);
        else
            for (int64_t j = 0; j < pairs.count; j++)
                to[j] = gk_join(metric->step, which, to[j], from[j]);
    }
}

// False for a finish that has no loop of its own.
GK_INLINE bool finish_in_vectors(const gk_metric *metric, const gk_epilogue *epilogue,
                                 const gk_cpu_tile *tile) {
    // clang-format off
#define FINISH(finish, skips) case 2 * (finish) + (skips): finish_tile(finish, skips, *metric, epilogue, tile); return true;
#define EITHER_WAY(finish) FINISH(finish, false) FINISH(finish, true)
    switch (2 * metric->finish + metric->skips) {
    EITHER_WAY(GK_SUM) EITHER_WAY(GK_ROOT) EITHER_WAY(GK_MEAN) EITHER_WAY(GK_KING)
    FINISH(GK_ANGLE, false) FINISH(GK_SHARED_ANGLE, true) FINISH(GK_WHOLE_DOT, false)
    FINISH(GK_RATIO, false) FINISH(GK_OVER_TOTALS, false) FINISH(GK_JACCARD, false)
    FINISH(GK_DICE_RATIO, false) FINISH(GK_ROGERSTANIMOTO, false) FINISH(GK_SOKALSNEATH, false)
    FINISH(GK_YULE, false) FINISH(GK_YULE_OF_TOTALS, false)
    default: return false;
    }
#undef EITHER_WAY
#undef FINISH
    // clang-format on
}

static void apply_epilogue(const gk_metric *shared_metric, const gk_epilogue *shared_epilogue,
                           const gk_cpu_tile *shared_tile) {
    // Copies, which the compiler can tell that no result overwrites.
    const gk_metric metric = *shared_metric;
    const gk_epilogue epilogue = *shared_epilogue;
    gk_cpu_tile tile = *shared_tile;
    // A lone column lies in memory as a row does.
    if (epilogue.skip == GK_ALL_PAIRS && epilogue.columns == 1 && epilogue.pitch == 1 &&
        tile.pitch == 1 && !gk_needs_totals(&metric))
        tile.columns = tile.rows, tile.rows = 1;

    const bool accumulates = epilogue.kind == GK_ACCUMULATE;
    if (!accumulates && !epilogue.counts && finish_in_vectors(&metric, &epilogue, &tile)) return;
    for (int64_t r = 0; r < tile.rows; r++) {
        const pair_row pairs = wanted_row(&epilogue, &tile, r);
        if (accumulates) {
            accumulate_row(&metric, &epilogue, pairs);
        } else if (metric.step == GK_COSINE_SUMS && !metric.skips && epilogue.kind == GK_STORE) {
            store_cosines(&epilogue, pairs);
        } else {
            for (int64_t j = 0; j < pairs.count; j++) {
                double s[GK_MAX_SUMS];
                gather_sums(&metric, pairs, j, s);
                gk_finish_pair(&metric, &epilogue, pairs.i, pairs.first + j, s);
            }
        }
    }
}
