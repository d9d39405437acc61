// A tile's sums to their sink, as gk_emit would send them one by one.
#pragma once

#include "cpu/distance/kernels.h"

// For a metric of one sum, whose finish is a constant here so that the loops vectorise.
GK_INLINE void emit_plainly(gk_finish_kind finish, const gk_metric *given, const gk_sink *sink,
                            int64_t at, const double *restrict sums, int64_t count) {
    const gk_metric metric = {
        .finish = finish, .total_weight = given->total_weight, .features = given->features};
    if (sink->single) {
        float *out = (float *)sink->out + at;
        for (int64_t j = 0; j < count; j++) out[j] = (float)gk_finish(&metric, sums + j);
    } else {
        double *out = (double *)sink->out + at;
        for (int64_t j = 0; j < count; j++) out[j] = gk_finish(&metric, sums + j);
    }
}

GK_INLINE void emit_row(const gk_metric *metric, const gk_sink *sink, int64_t i, int64_t first,
                        const double *sums, int64_t area, int64_t count) {
    if (count > 2 && !sink->sums && !sink->counts && !metric->skips) {
        const int64_t at = gk_row_start(sink, i) + first;
        switch (metric->finish) {
        case GK_SUM: emit_plainly(GK_SUM, metric, sink, at, sums, count); return;
        case GK_ROOT: emit_plainly(GK_ROOT, metric, sink, at, sums, count); return;
        case GK_MEAN: emit_plainly(GK_MEAN, metric, sink, at, sums, count); return;
        case GK_ANGLE: emit_plainly(GK_ANGLE, metric, sink, at, sums, count); return;
        default: break;
        }
    }
    for (int64_t j = 0; j < count; j++) {
        double s[GK_MAX_SUMS];
        for (int which = 0; which < GK_MAX_SUMS; which++)
            s[which] = which < metric->sums ? sums[which * area + j] : 0;
        gk_emit(metric, sink, i, first + j, s);
    }
}

static void emit(const gk_metric *shared_metric, const gk_sink *shared_sink, const gk_tile *tile) {
    // Copies, which the compiler can tell that no result overwrites.
    const gk_metric metric = *shared_metric;
    const gk_sink sink = *shared_sink;
    if (sink.skip == GK_ALL_PAIRS && sink.columns == 1 && sink.pitch == 1 && tile->pitch == 1) {
        // A lone column lies in memory as a row does.
        emit_row(&metric, &sink, tile->row, 0, tile->sums, tile->area, tile->rows);
        return;
    }
    for (int64_t r = 0; r < tile->rows; r++) {
        const int64_t i = tile->row + r, skipped = gk_max(0, i + sink.skip - tile->column);
        if (skipped >= tile->columns) break;
        emit_row(&metric, &sink, i, tile->column + skipped, tile->sums + r * tile->pitch + skipped,
                 tile->area, tile->columns - skipped);
    }
}
