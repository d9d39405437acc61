// What all tile loops share: the order of tiles, split-K, and the steps around a launch.
//
// A thread block computes TILE x TILE pairs over one split (blockIdx.y) of the features. In a wide
// tiling, a cluster of two thread blocks computes twice as many rows and twice as many columns.
#pragma once

#include "core/distance/plan/tiles.h"
#include "distance/distance.cuh"

constexpr int TILE = GK_TILE, THREADS = 256;
constexpr int WARP_ROWS = TILE / (THREADS / 32); // A warp owns so many whole rows of its tile.

// Tiles are visited in swaths of this many panels, column by column, so that the tiles running at
// one time share their inputs in L2.
constexpr int SWATH = 16;

// A pair whose sums over one split are to be made again in float64 (docs/internals/guard.md).
struct gk_doubt {
    int row, column, split;
};

struct gk_guard {
    unsigned long long *count; // Of doubts; NULL if unguarded. Past `capacity`, the pass gives up.
    gk_doubt *doubts;
    unsigned long long capacity;
};

struct gk_tiling : gk_tile_plan {
    gk_metric metric;
    gk_epilogue epilogue; // With several splits it accumulates, into separate sums for each.
    gk_guard guard;
    bool triangle; // Each swath starts at the diagonal.
    dim3 grid;
};

// Lays out the grid for gk_plan_tiles's plan. `strips` is blockIdx.z's range.
gk_tiling gk_tiling_of(const gk_call *call, const gk_block *block, int strips = 1);

// The working memory of one pass, and what follows its launches.
struct gk_pass {
    gk_tiling tiling;

    gk_pass(gk_call *call, const gk_block *block, const gk_tiling &planned)
        : tiling(planned), call_(call), block_(block), partial_(call), count_(call), doubts_(call) {
    }

    // Sends the tiles' sums to working memory if there are several splits, or if `buffered`, and
    // sets up the guard if the block has one.
    gk_status begin(bool buffered);
    // Settles the doubts, and passes buffered sums on to the block's epilogue.
    gk_status end(gk_outcome *outcome);

  private:
    gk_call *call_;
    const gk_block *block_;
    gk_scratch<double> partial_;
    gk_scratch<unsigned long long> count_;
    gk_scratch<gk_doubt> doubts_;
};

static inline int64_t gk_panels(const gk_rows &rows) {
    return gk_ceil_div(rows.count, TILE);
}

GK_INLINE int gk_tiles_in_swath(const gk_tiling &tiling, int top, int swath) {
    const int columns = tiling.columns - (tiling.triangle ? top : 0);
    return int(gk_min(tiling.rows - top, swath) * gk_max(columns, 0));
}

struct gk_tile {
    int64_t row, column; // In panels; in a wide tile, the thread block has the next column too.
    int first, k_tiles;  // Its split of the k-tiles.
};

// False if the tile holds no wanted pair.
template <int BREADTH = 1>
static __device__ inline bool gk_find_tile(const gk_tiling &tiling, gk_tile *tile) {
    constexpr int HEIGHT = SWATH / BREADTH;
    int index = int(blockIdx.x / BREADTH), top = 0;
    if (tiling.triangle) {
        for (; index >= gk_tiles_in_swath(tiling, top, HEIGHT); top += HEIGHT)
            index -= gk_tiles_in_swath(tiling, top, HEIGHT);
    } else {
        const int in_swath = min(tiling.rows, HEIGHT) * tiling.columns;
        top = index / in_swath * HEIGHT;
        index %= in_swath;
    }
    const int height = min(tiling.rows - top, HEIGHT);
    const int64_t row = (top + index % height) * BREADTH;
    tile->row = row + blockIdx.x % BREADTH;
    tile->column = ((tiling.triangle ? top : 0) + index / height) * BREADTH;
    tile->first = int(blockIdx.y) * tiling.k_tiles_per_split;
    tile->k_tiles = min(tiling.k_tiles - tile->first, tiling.k_tiles_per_split);
    return (tile->column + BREADTH) * TILE > row * TILE + tiling.epilogue.skip;
}
