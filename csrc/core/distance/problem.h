// The distance operations, as the Python layer asks for them.
#pragma once

#include "core/distance/block.h"

typedef struct {
    int64_t row, rows, feature, features;
} gk_span;

// Rows x features, in memory or behind a callback.
typedef struct {
    gk_array values; // With `read`, only its shape and type count.
    gk_array mask;   // Of bytes, nonzero for missing values; `ndim` is 0 for none.
    // Gives a host block, valid until the next read with this context. May be NULL.
    gk_status (*read)(void *context, gk_span span, gk_array *block);
    void *context;
    int64_t grain; // The features in one stored chunk, or 0.
} gk_matrix;

typedef struct {
    gk_metric metric;
    gk_matrix a, b;
    bool self;             // `b` holds the same values as `a`.
    const double *weights; // On the host, or NULL.
    // For GK_SPLIT_SQUARE: a host matrix, [the rows' features][metric.features / 2], by which each
    // row is multiplied before it is paired. Otherwise NULL.
    const double *projection;
} gk_problem;

typedef enum { GK_CONDENSED, GK_SQUAREFORM, GK_RECTANGLE } gk_layout;

// `out` is dense and plain, float32 or float64; `counts` is the same in int64, or NULL.
gk_status gk_pairwise(gk_call *call, const gk_problem *problem, gk_layout layout,
                      const gk_array *out, const gk_array *counts);

// For each row of `a`, the nearest rows of `b`; with `self`, other than itself. Both results are
// dense and plain, [rows of a][k].
gk_status gk_neighbours(gk_call *call, const gk_problem *problem, const gk_array *distances,
                        const gk_array *indices);

// For each row of `a`, on the host: its mean as `shift` + `residual`, and as `scale` the sum of
// its squared deviations.
gk_status gk_spread(gk_call *call, const gk_problem *problem, gk_row_map *rows);
