// A weighted metric on a few whole numbers, rewritten as exact products of bytes.
//
// A plane holds a byte for each feature, looked up from its code. On side `a` that byte is -1, 0
// or 1, times one limb of the feature's weight. With `dot` summed over the planes:
//
//     sum = dot(a, b)                              in general
//     sum = dot(a, a) + dot(b, b) - 2 dot(a, b)    if `differs`
//
// A weight is a whole number of units, written in limbs of 7 bits, so the metric's sum is the sum
// over limbs of 2^(7 limb) units times that. No term is negative, so the only error is the weights'
// rounding to whole units.
#pragma once

#include "core/distance/metric/metric.h"

enum {
    GK_TABLE_CODES = 7, // The eighth entry of a table is for missing values and padding, and is 0.
    GK_LIMB_BITS = 7,
    GK_MAX_LIMBS = 12,
};

typedef struct {
    int8_t of[GK_TABLE_CODES + 1];
} gk_table;

typedef struct {
    int planes;
    bool differs;
    bool counts; // It is the count of shared features, which has no weights.
    gk_table a[GK_TABLE_CODES], b[GK_TABLE_CODES];
} gk_tables;

typedef struct {
    int count; // 0 if the weights' range is too wide.
    double unit;
} gk_limbs;

// The fewest limbs that hold the weights to the result's accuracy.
GK_EXTERN gk_limbs gk_plan_limbs(const gk_metric *metric, bool single);

// Fills one gk_tables for each of the metric's sums, for the values lowest..lowest + top. False if
// there is no way.
GK_EXTERN bool gk_plan_tables(const gk_metric *metric, double lowest, int top, gk_tables *sums);
