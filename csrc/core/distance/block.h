// What a back end does for pairwise distances. All pointers are to the back end's own memory,
// unless a comment says "host".
#pragma once

#include "core/call.h"
#include "core/distance/planes.h"
#include "core/distance/rows.h"
#include "core/distance/sink.h"

GK_BEGIN_C

// The loops that a back end may have. The first three are the `direct` engine.
typedef enum {
    GK_GENERAL_LOOP, // float64: every step, weights and missing values.
    // The rest are unweighted, but for `gram`, and never skip, but for `bits`.
    GK_FLOAT_LOOP,       // GK_ABS or GK_SQUARE, on values rounded to float32.
    GK_DOUBLE_LOOP,      // GK_ABS or GK_SQUARE.
    GK_BYTE_ABS_LOOP,    // GK_ABS, on codes 0..255.
    GK_BYTE_SQUARE_LOOP, // GK_SQUARE, on codes 0..255.
    GK_BITS_LOOP,        // What `planes` says.
    GK_GRAM_FLOAT_LOOP,  // GK_SQUARE, guarded, to float32's accuracy.
    GK_GRAM_DOUBLE_LOOP, // GK_SQUARE, guarded.
    GK_LOOPS,
} gk_loop;

// Rows x rows x features, to be turned into sums. Floating-point loops see at most 2^22 features,
// and integer loops few enough that no sum, nor a row's dot with itself, passes 2^30.
typedef struct {
    gk_metric metric;
    gk_rows a, b;
    bool nested; // `a` is the first rows of `b`.
    int64_t features;
    const double *weights; // NULL if unweighted.
    gk_sink sink;

    gk_loop loop;
    gk_loop direct; // The loop to which a guarded one hands the block back.
    double lowest;  // For integer loops: a value's code is gk_read() - lowest, from 0 to `top`.
    int top;
    gk_planes planes[GK_MAX_SUMS];
    int64_t spare; // Bytes that may be used beyond the packed rows, to split the feature axis.
} gk_block;

// What inspection has seen, missing values aside. Starts as {true, INFINITY, -INFINITY}.
typedef struct {
    bool whole; // Finite whole numbers only. Once false, the range means nothing.
    double lowest, highest;
} gk_profile;

// Sums over a row's features, of y = x - centre.
typedef struct {
    double first, second; // Of w y and of w y^2.
    double negatives;     // How many x are below zero.
} gk_moments;

// What the planner needs to know of a back end on a device.
typedef struct {
    int64_t panel;          // Packing pads a block's rows to a multiple of this.
    double step_seconds;    // How long one block may run; 0 if the back end polls inside blocks.
    double inspect_seconds; // The fixed cost of an inspection.
    int64_t thin_rows;      // With so few on a side, reading bounds a block of wide values.
    struct {
        double rate;     // Terms a second (a plane, for bits); 0 if absent or not worth using.
        double seconds;  // The fixed cost of a block.
        int64_t granule; // Packing pads features to a multiple of this.
        int64_t lead_in; // What finishing a pair costs, in features.
        double packing;  // Seconds for each packed value, where that can decide.
    } loops[GK_LOOPS];
} gk_traits;

// The nearest rows found so far for each of a band of queries (core/distance/heap.h).
typedef struct {
    int64_t k;
    void *distances; // [queries][k], in the type of the block that is merged.
    int64_t *indices;
    int64_t first_index; // Of the block's first column.
    int64_t own_column;  // Query i ignores column i + own_column; GK_ALL_PAIRS for none.
    bool first, last;    // Start the heaps before this block; sort them after it.
} gk_nearest;

typedef struct gk_distance_ops {
    void (*describe)(const gk_call *call, gk_traits *traits);

    // Widens the host `profile` by the values that gk_read gives. May stop at the first fraction.
    gk_status (*inspect)(gk_call *call, const gk_metric *metric, const gk_rows *rows,
                         int64_t features, gk_profile *profile);
    // Packs, runs the block's loop, and emits every wanted pair to its sink.
    gk_status (*run)(gk_call *call, const gk_block *block);
    // Emits the finished result of `sums`, laid out as a sink's, to `sink`.
    gk_status (*finish)(gk_call *call, const gk_metric *metric, const double *sums,
                        const gk_sink *sink);
    // Copies the upper triangle of a dense n x n matrix of 4- or 8-byte items onto the lower.
    gk_status (*mirror)(gk_call *call, void *matrix, int64_t n, int64_t itemsize,
                        bool zero_diagonal);
    // Merges the finished, rectangular `block` into the nearest rows.
    gk_status (*nearest)(gk_call *call, const gk_sink *block, const gk_nearest *nearest);

    // The moments of each row's raw values about its map's shift, or about 0 without maps, to
    // 1e-14 of the sum of magnitudes. The order of additions depends on `features` alone.
    gk_status (*measure)(gk_call *call, const gk_rows *rows, int64_t features,
                         const double *weights, gk_moments *moments);
    // Sets the host flag `equal` to whether the raw values match, NaN with NaN.
    gk_status (*compare)(gk_call *call, const gk_rows *a, const gk_rows *b, int64_t features,
                         bool *equal);
    // out[i][c] = the sum, in order of k and by gk_wide_add_product, of
    // raw(i, k) * matrix[k * pitch + c], for c < columns.
    gk_status (*project)(gk_call *call, const gk_rows *rows, int64_t features, const double *matrix,
                         int64_t pitch, int64_t columns, gk_wide *out);
} gk_distance_ops;

extern const gk_distance_ops gk_cpu_distance, gk_cuda_distance;

GK_END_C
