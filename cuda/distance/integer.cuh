// What the kernels of the exact products are given.
#pragma once

#include "core/distance/plan/several_sums.h"
#include "distance/product.cuh"

// Makes one sum, or one limb of it.
struct integer_job {
    gk_product product;
    const char *norms[2];    // By gk_side; NULL unless the planes count differences.
    int norm_stride = 1;     // From a row's norm to the next row's.
    int split_stride = 0;    // To its norm in the next split; 0 if it has one for all splits.
    int ratio = 1, sign = 1; // As in gk_planes.
    gk_sum_share share = {0, false, 1};
};

// All the sums of a pair, for one launch.
struct integer_jobs {
    integer_job of[GK_MAX_SUMS]; // With weights, each is that of the first limb.
    int limbs = 1;
    int count_sum = -1; // The one that has no weights, and so only one limb.
};

gk_status gk_launch_fragments(gk_call *call, const gk_block *block, const integer_jobs &jobs);
gk_status gk_launch_gap_tiles(gk_call *call, const gk_tiling &tiling, const integer_jobs &jobs);
