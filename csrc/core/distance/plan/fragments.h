// Which blocks of bits a GPU takes in fragments (cuda/distance/fragments.cu), rather than in tiles.
#pragma once

#include "core/distance/backend.h"

enum {
    GK_FRAGMENT_BITS = 256, // Of a row, in one product on the tensor cores.
    // Sums wait for the finish in 16 bits, and a feature adds at most 25 to one of several.
    GK_MOST_FRAGMENT_FEATURES = 2048,
};

static inline bool gk_suits_fragments(const gk_block *block) {
    // Fragments multiply more slowly than tiles, but spare each sum a trip through memory. That
    // repays so many products.
    enum { PRODUCTS_FOR_A_SUM = 64 };
    const int count = block->metric.sums;
    if (count == 1 || block->features > GK_MOST_FRAGMENT_FEATURES) return false;
    gk_planes sums[GK_MAX_SUMS];
    gk_plan_planes(&block->metric, block->top, sums);
    int planes = 0;
    for (int which = 0; which < count; which++) planes += sums[which].planes;
    return planes * gk_ceil_div(block->features, GK_FRAGMENT_BITS) <=
           (int64_t)PRODUCTS_FOR_A_SUM * count;
}
