// How a block is to be computed: its kernels, its packing, and the size of its tiles.
#pragma once

#include "cpu/distance/kernels.h"

// What a thread keeps on its stack.
enum { GK_TILE_SUMS = 4096, GK_TILE_BYTES = 2 * 64 * GK_RUN_BYTES };

// One kernel over consecutive planes.
typedef struct {
    gk_kernel kernel;
    int64_t planes;
    int sum; // The first that it adds to.
    double factor;
} gk_pass;

// Nothing here depends on the number of threads, so no result does.
typedef struct {
    const gk_cpu_kernels *kernels;
    gk_packing layout;
    bool bits;
    uint16_t sets[2][GK_ALL_PLANES]; // For `a` and for `b`.
    bool alike;                      // `a` packs to the first panels of `b`.
    int passes;
    gk_pass pass[2 * GK_MAX_SUMS];

    int64_t rows, columns; // Of a tile; whole panels.
    int64_t down, across;  // How many tiles.
    int64_t run;           // Features that a kernel takes at once.
    int64_t slice;         // Features that a task takes of one tile; whole runs.
    double slice_seconds;  // Estimates, for one thread.
    double seconds;
} gk_tiling;

void gk_plan_tiles(const gk_call *call, const gk_block *block, gk_tiling *tiling);

void gk_cpu_describe(const gk_call *call, gk_traits *traits);

// What `features` features of one row pack to.
static inline int64_t gk_packed_bytes(const gk_packing *layout, int64_t features) {
    return gk_ceil_div(features, layout->granule) * layout->planes * layout->word;
}
