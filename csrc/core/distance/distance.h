// The distance operations, as the Python layer asks for them.
//
// A job's inputs become operands, a plan chooses its device, blocks and engines, and the driver
// walks the blocks for a consumer: a matrix (pairwise.c), or lists of neighbours (search/).
#pragma once

#include "core/distance/backend.h"
#include "core/distance/operand/vector.h"

typedef struct {
    int64_t row, rows, feature, features;
} gk_span;

// Positions along an axis: those listed, or without a list, all from `first` on.
typedef struct {
    int64_t first;
    const int64_t *positions;
} gk_selector;

// Samples x variants of PLINK .bed files that are mapped on the host, with a line for each variant.
typedef struct {
    int64_t files, line_bytes;
    const uint8_t *const *lines; // Each file's first.
    const int64_t *starts;       // The number of each file's first variant, and then the total.
    gk_selector samples, variants;
    const bool *exchanged; // For each selected variant, whether A2 is counted; NULL for none.
    bool transposed;       // The matrix is variants x samples.
} gk_bed;

// Rows x features, in memory or behind a callback.
typedef struct {
    gk_array values; // With `read`, only its shape and type count.
    gk_array mask;   // Of bytes, nonzero for missing values; `ndim` is 0 for none.
    // Gives a host block, valid until the next read for the same side. May be NULL.
    gk_status (*read)(void *context, gk_side side, gk_span span, gk_array *block);
    void *context;
    int64_t chunk[2]; // The rows and the features that `read` decodes together.
    // If the values come from .bed files, a faster way to them than `read`; else NULL.
    const gk_bed *bed;
    // Booleans that lie eight to a byte on the device of `values`, which then has no data of its
    // own; else zero. A line of bytes holds one row, or else one feature of every row.
    gk_rows bits;
    // For an index: what gk_prepare_rows made of the values, on their device. Otherwise NULL.
    char *prepared;
    // Set by its operand, once that holds all the values on the back end; and the bytes that this
    // takes beyond the plan's share for inputs.
    bool held;
    int64_t kept_bytes;
} gk_matrix;

typedef enum { GK_ANY_WEIGHTS, GK_NOT_NEGATIVE, GK_FINITE_TOO } gk_weight_check;

typedef struct {
    gk_metric metric;
    gk_matrix a, b;
    bool self; // `b` holds the same values as `a`.
    // If it is weighted: dense float64 on the host, or real numbers on the call's GPU.
    gk_array given_weights;
    gk_weight_check weight_check;
    // The same as float64, once the call has begun (gk_weigh). Whoever made the job releases them.
    gk_vector weights;
    // For GK_SPLIT_SQUARE: a host matrix, [the rows' features][metric.features / 2], by which each
    // row is multiplied before it is paired. Otherwise NULL.
    const double *projection;
    // For a search, by gk_side: a label for each row, on the host; or NULL. Two rows with the same
    // label are never neighbours. With `self`, both sides have the same labels.
    const int32_t *labels[2];
} gk_job;

typedef enum { GK_CONDENSED, GK_SQUAREFORM, GK_RECTANGLE } gk_layout;

// `out` is dense and plain, float32 or float64; `counts` is the same in int64, or NULL.
gk_status gk_pairwise(gk_call *call, gk_job *job, gk_layout layout, const gk_array *out,
                      const gk_array *counts);

// For each row of `a`, the nearest rows of `b`; with `self`, other than itself. Both results are
// dense and plain, [rows of a][k]. The labels must leave each row of `a` at least k rows.
gk_status gk_neighbours(gk_call *call, gk_job *job, const gk_array *distances,
                        const gk_array *indices);

// Makes a job's k-d tree or rounded rows once, so that later searches by the same metric only read
// them. Sets `bytes`, to 0 if nothing is worth keeping, and fills `memory` unless that is NULL.
gk_status gk_prepare_rows(gk_call *call, gk_job *job, int64_t *bytes, char *memory);

// Takes the result of a radius search: a CSR matrix, whose length is not known beforehand.
typedef struct {
    bool single;     // The distances are float32.
    int device;      // Where they go.
    int64_t *indptr; // On the host, with a place for each row of `a` and one more. Starts zeroed.
    // Gives two dense and plain arrays for the next `count` distances and indices. They stay valid.
    gk_status (*extend)(void *context, int64_t count, gk_array *piece);
    void *context;
} gk_within;

// For each row of `a`, the rows of `b` within `radius`, which the result's type holds. It is
// float64 on the host: one number, or a dense vector with one for each row of `a`.
gk_status gk_radius_neighbours(gk_call *call, gk_job *job, const gk_array *radius,
                               const gk_within *within);

// Writes three doubles for each row of `a` to the host: two that add up to its mean, and the sum of
// its squared deviations. The metric must be "scatter".
gk_status gk_spread(gk_call *call, gk_job *job, const gk_array *out);
