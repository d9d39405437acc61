// How a block is to be computed: its kernels, its packing, and the size of its tiles.
#pragma once

#include "cpu/distance/kernels.h"

// What a thread keeps on its stack. A tile has TILE_AREA sums in all, unless that would leave it
// fewer than LEAST_AREA pairs, or twice that for look-ups.
enum { GK_TILE_AREA = 4096, GK_LEAST_AREA = 1024, GK_TILE_BYTES = 2 * 64 * GK_RUN_BYTES };

// Consecutive planes that one call of a kernel takes. Only bits have more than one such group.
typedef struct {
    gk_microkernel kernel;
    int64_t planes;
    int sum; // The first that it adds to.
    double factor;
} gk_plane_group;

// Nothing here depends on the number of threads, so no result does.
typedef struct {
    const gk_cpu_kernels *kernels;
    const double *rates; // Terms a second, by loop.
    gk_packing layout;
    bool bits;
    uint32_t sets[2][GK_ALL_PLANES]; // For `a` and for `b`.
    bool alike;                      // `a` packs to the first panels of `b`.
    int group_count;
    gk_plane_group groups[2 * GK_MAX_SUMS];

    int64_t rows, columns; // Of a tile; whole panels.
    int64_t down, across;  // How many tiles.
    int64_t run;           // Features that a kernel takes at once.
    int64_t split;         // Features that a task takes of one tile; whole runs.
    double split_seconds;  // Estimates, for one thread.
    double seconds;
} gk_cpu_tiling;

void gk_cpu_plan_tiles(const gk_call *call, const gk_block *block, gk_cpu_tiling *tiling);

// By loop, and zero for one that is not tiled here. The panel is left to the instruction set, and
// the planes to the block.
extern const gk_packing gk_packings[GK_LOOPS];

// The panels of `b` that a kernel takes. Look-ups share the choice of a table between two.
static inline int64_t gk_panels_at_once(const gk_packing *layout) {
    return layout->by_byte ? 2 : 1;
}

// What `features` features of one row pack to.
static inline int64_t gk_packed_bytes(const gk_packing *layout, int64_t features) {
    return gk_ceil_div(features, layout->granule) * layout->planes * layout->word;
}
