// What all tile loops share: the order of tiles, and the split of features.
//
// A thread block computes TILE x TILE pairs over one part (blockIdx.y) of the features.
#pragma once

#include "distance/distance.cuh"

constexpr int TILE = 128, THREADS = 256;
constexpr int WARP_ROWS = TILE / (THREADS / 32); // A warp owns so many whole rows of its tile.

// Tiles are visited in bands of this many rows, column by column, so that the tiles running at
// one time share their inputs in L2.
constexpr int BAND = 16;

struct gk_tiling {
    gk_metric metric;
    gk_sink sink; // Of part 0. With several parts it takes sums, and theirs follow one another.
    int rows, columns;         // In tiles.
    bool triangle;             // Each band starts at the diagonal.
    int steps, steps_per_part; // Of the loop over features, in its own unit.
    dim3 grid;
};

// Splits the block's `steps` into as many parts as fill the card best. Their sums go to `partial`,
// as they also do if `buffered`; gk_fold_parts then passes them on.
gk_status gk_plan_tiles(gk_call *call, const gk_block *block, int steps, bool buffered,
                        gk_scratch<double> *partial, gk_tiling *tiling);
gk_status gk_fold_parts(gk_call *call, const gk_block *block, const gk_tiling &tiling,
                        const double *partial);

static inline int64_t gk_panels(const gk_rows &rows) {
    return gk_ceil_div(rows.count, TILE);
}

GK_INLINE int gk_tiles_in_band(const gk_tiling &tiling, int band) {
    const int columns = tiling.columns - (tiling.triangle ? band * BAND : 0);
    return int(gk_min(tiling.rows - band * BAND, BAND) * gk_max(columns, 0));
}

struct gk_tile {
    int64_t row, column; // In tiles.
    int first, steps;    // Its part of the steps.
};

// False if the thread block's tile holds no wanted pair.
static __device__ inline bool gk_find_tile(const gk_tiling &tiling, gk_tile *tile) {
    int index = int(blockIdx.x), band = 0;
    if (tiling.triangle) {
        for (; index >= gk_tiles_in_band(tiling, band); band++)
            index -= gk_tiles_in_band(tiling, band);
    } else {
        const int in_band = min(tiling.rows, BAND) * tiling.columns;
        band = index / in_band;
        index %= in_band;
    }
    const int height = min(tiling.rows - band * BAND, BAND);
    tile->row = band * BAND + index % height;
    tile->column = (tiling.triangle ? band * BAND : 0) + index / height;
    tile->first = int(blockIdx.y) * tiling.steps_per_part;
    tile->steps = min(tiling.steps - tile->first, tiling.steps_per_part);
    return (tile->column + 1) * TILE > tile->row * TILE + tiling.sink.skip;
}

// gk_emit, kept out of line so that no tile loop pays for the finish's registers.
static __device__ __attribute__((noinline)) void gk_emit_pair(const gk_tiling *tiling, int part,
                                                              int64_t i, int64_t j, double s0,
                                                              double s1 = 0, double s2 = 0,
                                                              double s3 = 0) {
    gk_sink sink = tiling->sink;
    if (sink.sums) sink.sums += part * sink.rows * sink.columns * tiling->metric.sums;
    const double sums[GK_MAX_SUMS] = {s0, s1, s2, s3};
    gk_emit(&tiling->metric, &sink, i, j, sums);
}
