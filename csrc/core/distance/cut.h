// Cuts rows x rows x features into blocks that fit a memory budget.
#pragma once

#include "core/call.h"

typedef struct {
    int64_t rows, columns, features; // Of the whole job.
    int64_t panel;
    double most_pairs; // In a block, so that it can be interrupted.
    int sums;
    // Bytes for one copy of the inputs on the back end; all 0 if they are there already.
    double value_bytes, row_bytes, feature_bytes;
    double input_bytes; // All of it.
    bool lazy;          // It is read into host memory first.
    int64_t grain;      // Cut features at multiples of this, if possible.
    double fixed_bytes;
    // Bytes for the result, for each pair and for each row of a block.
    double result_pair_bytes, result_row_bytes;
    bool result_moves; // It is sent home block by block, which overlaps with the next block.
} gk_demand;

typedef struct {
    int64_t rows, columns, features; // Of a block.
    bool hold;                       // Fetch the inputs whole, once.
    int64_t pack_bytes;
    int64_t sum_bytes; // At least three times a block's sums.
} gk_cut;

gk_status gk_plan_cut(gk_call *call, const gk_demand *demand, gk_cut *cut);
