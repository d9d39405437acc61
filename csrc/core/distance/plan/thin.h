// The shape of a GPU's thin tile (cuda/distance/thin.cu), which is fitted to each block.
//
// A thread keeps the sums of one microtile: as many rows as fill 16 bytes, by up to eight columns.
// If a tile has fewer microtiles than threads, the threads form slices, which take the features in
// turn (sliced-K).
#pragma once

#include "core/distance/backend.h"

enum {
    GK_THIN_THREADS = 256,
    GK_THIN_RESIDENT = 3,      // Thread blocks on a multiprocessor.
    GK_THIN_VECTORS = 3136,    // Of 16 bytes. A consumer card's 100 KB just hold two thread blocks.
    GK_THIN_LEAST_K_TILES = 4, // In a split.
    GK_THIN_SUMS = 8,          // For each row of a microtile.
};

// A step of one sum that skips also keeps the shared features' count and weight. Special functions
// need registers for themselves.
GK_CONSTEXPR int gk_microtile_width(gk_step_kind step, int step_sums, bool skips) {
    const int sums = step_sums + skips + (skips && step_sums == 1);
    const bool special =
        step == GK_POWER || step == GK_WHOLE_POWER || step == GK_DIVERGENCE || step == GK_CANBERRA;
    return sums > 4 ? 1 : sums > 2 || special ? 2 : GK_THIN_SUMS / sums;
}

// Whether both sides hold just what the loop's step is to see.
static inline bool gk_is_ready(const gk_block *block, gk_loop loop) {
    const gk_type type = loop == GK_FLOAT_LOOP ? GK_F32 : GK_F64;
    return block->a.type == type && block->b.type == type && !block->metric.skips &&
           block->metric.preparation == GK_AS_IS;
}

typedef struct {
    int height, width; // Of a microtile.
    int down, across;  // The microtiles along each side of a tile.
    int microtiles, slices;
    // The tile is the whole block, and has `a` among the rows of `b`. Microtiles that hold no
    // wanted pair are left out.
    bool triangle;
    int64_t tiles_down, tiles_across;
    // A k-tile has `depth` features, each of `pitch` vectors: those of `a`, from `b_start` those of
    // `b`, and last the weight.
    int depth, pitch, b_start;
} gk_thin_tile;

// The microtiles that a triangle has in one of its columns of microtiles.
GK_INLINE int gk_microtiles_above(const gk_thin_tile *tile, int skip, int column) {
    const int count = ((column + 1) * tile->width - skip + tile->height - 1) / tile->height;
    return count < 0 ? 0 : count < tile->down ? count : tile->down;
}

// `loop` is GK_FLOAT_LOOP or GK_DOUBLE_LOOP.
GK_EXTERN gk_thin_tile gk_plan_thin_tile(const gk_block *block, gk_loop loop);

// The features in each split, so that the splits fill the card.
GK_EXTERN int64_t gk_plan_thin_split(const gk_card *card, const gk_block *block,
                                     const gk_thin_tile *tile);
