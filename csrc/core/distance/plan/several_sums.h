// Which blocks of bits a GPU finishes in the launch that makes their several sums. In all others,
// the sums meet in memory.
#pragma once

#include "core/distance/backend.h"

enum {
    GK_FRAGMENT_BITS = 256, // Of a row, in one product on the tensor cores.
    // Sums wait for the finish in 16 bits, and a feature adds at most 25 to one of several.
    GK_MOST_FRAGMENT_FEATURES = 2048,
    // A tile that keeps both a sum and a count has a register and a byte for the two.
    GK_KEPT_COUNT_BITS = 19,
    GK_KEPT_SUM_BITS = 32 + 8 - GK_KEPT_COUNT_BITS,
};

// For one sum with gaps (cuda/distance/gaps.cu). The launcher also needs a plan with one split.
static inline bool gk_suits_gap_tiles(const gk_block *block) {
    const gk_metric *metric = &block->metric;
    const int64_t greatest_sum = block->features * block->top * block->top;
    // With weights of 0 and 1, a tile counts only the shared features of weight 1. The others
    // matter to `min_shared`; and if all weights are 0, they decide between 0 and NaN.
    const bool needs_both =
        metric->weighted && (metric->min_shared > 0 || metric->weights.total == 0);
    return metric->skips && gk_is_plain_finish(metric->finish) && !needs_both &&
           block->epilogue.kind != GK_ACCUMULATE && !block->epilogue.counts &&
           block->features < 1 << GK_KEPT_COUNT_BITS && greatest_sum < 1 << GK_KEPT_SUM_BITS;
}

// For short rows (cuda/distance/fragments.cu).
static inline bool gk_suits_fragments(const gk_block *block) {
    // Fragments multiply more slowly than tiles, but spare each sum a trip through memory. That
    // repays so many products.
    enum { PRODUCTS_FOR_A_SUM = 64 };
    const int count = block->metric.sums;
    // A tile pads rows to four fragments. If it finishes its own sums, it is faster from three on.
    const int most = gk_suits_gap_tiles(block) ? 2 * GK_FRAGMENT_BITS : GK_MOST_FRAGMENT_FEATURES;
    if (count == 1 || block->features > most) return false;
    gk_planes sums[GK_MAX_SUMS];
    gk_plan_planes(&block->metric, block->top, sums);
    int planes = 0;
    for (int which = 0; which < count; which++) planes += sums[which].planes;
    return planes * gk_ceil_div(block->features, GK_FRAGMENT_BITS) <=
           (int64_t)PRODUCTS_FOR_A_SUM * count;
}
