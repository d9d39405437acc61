// How a GPU cuts one pass into tiles, and its features into splits (split-K). The launchers in
// cuda/distance/ follow this plan, which needs only a description of the card.
#pragma once

#include "core/distance/backend.h"

enum {
    GK_TILE = 128,        // The rows of a panel.
    GK_K_TILE_WORDS = 16, // In a k-tile of the elementwise loop.
    GK_MASK_BITS = 128,   // The features in one of that loop's masks of gaps.
    GK_SLAB_ROW = 128,    // The bytes of a row in a k-tile of the product loop.
};

// Products of two signed bytes fill 32 bits after this many features. These loops add splits in
// float64, and have each row's terms either for each split or in 64 bits. So that limit bounds each
// split of a pass, and not the pass.
enum { GK_MOST_SPLIT_FEATURES = 1 << 15 };

static inline bool gk_bounds_splits(gk_loop loop) {
    return loop == GK_SHORT_SQUARE_LOOP || loop == GK_TABLE_LOOP || loop == GK_GRAM_FLOAT_LOOP;
}

typedef struct {
    int breadth;       // Panels along each side of a tile: 2 if wide, else 1.
    int rows, columns; // In tiles.
    int splits, k_tiles, k_tiles_per_split;
    int64_t split_features;
} gk_tile_plan;

// `strips` is the number of thread blocks that share out a tile's rows.
GK_EXTERN gk_tile_plan gk_plan_tiles(const gk_card *card, const gk_block *block, int strips);
