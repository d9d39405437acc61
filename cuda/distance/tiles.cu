// Splits the feature axis when tiles are too few, and adds the parts in a fixed order.
#include "distance/tiles.cuh"

static __global__ void fold(gk_metric metric, const double *sums, int parts, gk_sink sink) {
    const int64_t area = sink.rows * sink.columns;
    for (int64_t at = gk_thread_index(); at < area; at += gk_thread_count()) {
        const int64_t i = at / sink.columns, j = at - i * sink.columns;
        if (j < i + sink.skip) continue;
        double total[GK_MAX_SUMS] = {};
#pragma unroll
        for (int which = 0; which < GK_MAX_SUMS; which++) {
            if (which >= metric.sums) break;
            const double *sum = sums + which * area + at;
#pragma unroll 4
            for (int part = 0; part < parts; part++)
                total[which] =
                    gk_join(metric.step, which, total[which], sum[part * area * metric.sums]);
        }
        gk_emit(&metric, &sink, i, j, total);
    }
}

static gk_status launch_fold(gk_call *call, const gk_metric &metric, const double *sums, int parts,
                             const gk_sink &sink) {
    fold<<<gk_blocks_for(call, sink.rows * sink.columns, THREADS), THREADS, 0, gk_stream(call)>>>(
        metric, sums, parts, sink);
    return gk_launched();
}

gk_status gk_cuda_finish(gk_call *call, const gk_metric *metric, const double *sums,
                         const gk_sink *sink) {
    return launch_fold(call, *metric, sums, 1, *sink);
}

gk_status gk_fold_parts(gk_call *call, const gk_block *block, const gk_tiling &tiling,
                        const double *partial) {
    if (!partial) return GK_OK;
    return launch_fold(call, block->metric, partial, int(tiling.grid.y), block->sink);
}

// The number of parts for which the busiest multiprocessor, and then the fold, end soonest.
static int best_parts(const gk_call *call, const gk_block *block, int64_t tiles, int64_t most) {
    constexpr double START_SECONDS = 2e-6, FOLD_SECONDS = 6e-6, BYTES_A_SECOND = 1.5e12;
    const int processors = gk_card_of(call)->multiprocessors;
    const int planes = block->loop == GK_BITS_LOOP ? block->planes[0].planes : 1;
    const double tile_seconds = double(TILE * TILE) * double(block->features) * planes *
                                processors / gk_cuda_rate(call, block->loop);
    const double sums = double(gk_min(tiles * TILE * TILE, block->sink.rows * block->sink.columns));
    int best = 1;
    double least = INFINITY;
    for (int parts = 1; parts <= gk_min(most, 4 * processors / tiles + 8); parts++) {
        const int64_t turns = gk_ceil_div(tiles * parts, processors);
        const double alone = turns == 1 ? 1.3 : 1; // One block leaves its stalls uncovered.
        double seconds = double(turns) * (alone * tile_seconds / parts + START_SECONDS);
        if (parts > 1) seconds += FOLD_SECONDS + parts * sums * 16 / BYTES_A_SECOND;
        if (seconds < 0.97 * least) least = seconds, best = parts;
    }
    return best;
}

gk_status gk_plan_tiles(gk_call *call, const gk_block *block, int steps, bool buffered,
                        gk_scratch<double> *partial, gk_tiling *tiling) {
    *tiling = {block->metric,
               block->sink,
               int(gk_panels(block->a)),
               int(gk_panels(block->b)),
               block->sink.skip >= 0,
               steps,
               steps,
               {}};
    int64_t launched = int64_t(tiling->rows) * tiling->columns, wanted = launched;
    if (tiling->triangle) {
        const int64_t side = gk_min(tiling->rows, tiling->columns);
        wanted = side * tiling->columns - side * (side - 1) / 2;
        launched = 0;
        for (int band = 0; band * BAND < side; band++) launched += gk_tiles_in_band(*tiling, band);
    }

    const int64_t sums = block->sink.rows * block->sink.columns * block->metric.sums;
    int parts = best_parts(call, block, wanted, gk_min(steps, block->spare / (8 * sums)));
    if (parts > 1) {
        tiling->steps_per_part = int(gk_ceil_div(steps, parts));
        parts = int(gk_ceil_div(steps, tiling->steps_per_part));
    }
    tiling->grid = dim3(unsigned(launched), unsigned(parts));
    if (parts == 1 && !buffered) return GK_OK;
    GK_TRY(partial->allocate(sums * parts));
    tiling->sink.sums = partial->data;
    tiling->sink.joins = false;
    return GK_OK;
}
