// Split-K: cuts the features when tiles are too few to fill the card.
#include "distance/tiles.cuh"

// The number of splits for which the busiest multiprocessor, and then the fold, end soonest.
static int best_splits(const gk_call *call, const gk_block *block, gk_tile_shape shape,
                       int64_t tiles, int64_t most) {
    const gk_rates rates = gk_gpu_rates(gk_card_of(call));
    const auto &costs = rates.split_k;
    const int processors = gk_card_of(call)->multiprocessors;
    const int64_t thread_blocks = tiles * shape.span * shape.strips;
    const double pairs = double(TILE * TILE) * shape.span / shape.strips; // Of a thread block.
    const double whole_seconds =
        pairs * double(block->features) * block->cost * processors / rates.loops[block->loop].rate;
    const double sums =
        fmin(double(thread_blocks) * pairs, double(block->a.count * block->b.count));
    int best = 1;
    double least = INFINITY;
    for (int splits = 1; splits <= gk_min(most, 4 * processors / thread_blocks + 8); splits++) {
        const int64_t turns = gk_ceil_div(thread_blocks * splits, processors);
        const double alone = turns == 1 && shape.span == 1 ? costs.lone_tile_factor : 1;
        double seconds =
            double(turns) * (alone * whole_seconds / splits + costs.tile_seconds * shape.span);
        if (splits > 1)
            seconds += costs.fold_seconds + splits * sums * 16 / costs.fold_bytes_per_second;
        if (seconds < 0.97 * least) least = seconds, best = splits;
    }
    return best;
}

gk_tiling gk_plan_tiles(const gk_call *call, const gk_block *block, gk_tile_shape shape) {
    gk_tiling tiling = {};
    tiling.metric = block->metric;
    tiling.epilogue = block->epilogue;
    tiling.span = shape.span;
    tiling.rows = int(gk_ceil_div(gk_panels(block->a), shape.span));
    tiling.columns = int(gk_ceil_div(gk_panels(block->b), shape.span));
    tiling.triangle = block->epilogue.skip >= 0;
    tiling.k_tiles = int(gk_ceil_div(block->features, shape.k_tile));

    int64_t launched = int64_t(tiling.rows) * tiling.columns, wanted = launched;
    if (tiling.triangle) {
        const int64_t side = gk_min(tiling.rows, tiling.columns);
        const int band = BAND / shape.span;
        wanted = side * tiling.columns - side * (side - 1) / 2;
        launched = 0;
        for (int top = 0; top < side; top += band) launched += gk_tiles_in_band(tiling, top, band);
    }

    const int64_t granules = gk_max(gk_ceil_div(tiling.k_tiles, shape.split_granule), 1);
    const int64_t split_bytes = 8 * block->a.count * block->b.count * block->metric.sums;
    const int splits =
        best_splits(call, block, shape, wanted, gk_min(granules, block->spare / split_bytes));
    const int64_t in_split = gk_ceil_div(granules, splits);
    tiling.k_tiles_per_split = int(in_split * shape.split_granule);
    tiling.split_features = int64_t(tiling.k_tiles_per_split) * shape.k_tile;
    tiling.grid = dim3(unsigned(launched * shape.span), unsigned(gk_ceil_div(granules, in_split)),
                       shape.strips);
    return tiling;
}
