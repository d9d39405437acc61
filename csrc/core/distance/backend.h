// What a back end does for pairwise distances. All pointers are to the back end's own memory,
// unless a comment says "host". docs/internals/architecture.md has a glossary.
#pragma once

#include "core/call.h"
#include "core/distance/epilogue/epilogue.h"
#include "core/distance/metric/planes.h"
#include "core/distance/metric/tables.h"
#include "core/distance/operand/moments.h"
#include "core/distance/plan/rates.h"

// Rows x rows x features, to be turned into sums by one pass of a tile loop. A floating-point loop
// gets at most 2^22 features, or 2^24 if `thin`, and an integer loop few enough that no sum reaches
// 2^30.
typedef struct {
    gk_metric metric;
    gk_rows a, b;
    bool nested; // `a` is the first rows of `b`.
    int64_t features;
    const double *weights; // NULL if unweighted.
    gk_epilogue epilogue;

    gk_loop loop;
    double cost;     // The time for a feature, in units of the loop's plainest term.
    bool guarded;    // Doubtful sums are to be made again in float64 (docs/internals/guard.md).
    bool thin;       // An elementwise loop reads the rows where they lie, and nothing is packed.
    float least_sum; // For a guarded GK_FLOAT_LOOP: as gk_is_trusted takes it.

    // For integer loops. A value's code is gk_read() - lowest, from 0 to `top`. A loop works out
    // its own planes or tables from these.
    double lowest;
    int top;
    gk_findings *strays; // If not NULL, packing bits notes there any value outside that range.

    int64_t spare; // Bytes that may be used beyond the packed rows, for split-K.

    // If not NULL, a GPU calls this with `context` before it waits for the guard.
    gk_status (*meanwhile)(void *context);
    void *context;
} gk_block;

typedef enum { GK_A, GK_B } gk_side;

// How a block's loop wants its rows packed. Rows packed for one block serve any other block of the
// job that has the same features and an equal format.
typedef struct {
    gk_loop loop;
    double lowest;
    int top;
    bool symmetric; // Both sides are packed alike, so rows of `b` can serve as `a`.
    bool fragments; // Bits lie in fragments, not in slabs (plan/several_sums.h).
    // The features in each split, if a row has separate terms for each split; else 0.
    int64_t split_features;
    int64_t value_bytes, term_bytes; // For each row.
    int64_t frame_bytes;
} gk_format;

// Whole panels of packed rows. `values` and `terms` may point into larger arrays, at the first row
// of any panel.
typedef struct {
    char *values;
    char *terms; // What the epilogue needs of each row, such as its norm.
    char *frame; // What all rows were packed relative to: a centre, or weights as bytes.
} gk_packed;

// How a pass ended.
typedef struct {
    gk_loop loop; // The one that ran, which the CPU may change for a thin block.
    // The guard found too many doubts, or the packed rows would not fit. Earlier passes' sums are
    // untouched.
    bool gave_up;
} gk_outcome;

typedef struct gk_alphabet gk_alphabet; // operand/alphabet.h
typedef struct gk_tally gk_tally;       // operand/tally.h

typedef struct gk_distance_ops {
    gk_rates (*rates)(const gk_call *call);

    // Notes the profile of the values that gk_read gives. May stop once a fraction is found.
    gk_status (*inspect)(gk_call *call, const gk_metric *metric, const gk_rows *rows,
                         int64_t features, gk_findings *found);

    // These three are NULL on a back end that packs tile by tile, inside `multiply`.
    gk_format (*format)(const gk_call *call, const gk_block *block);
    gk_status (*find_frame)(gk_call *call, const gk_block *block, const gk_format *format,
                            char *frame);
    gk_status (*pack)(gk_call *call, const gk_block *block, const gk_format *format, gk_side side,
                      const gk_packed *packed);
    // Runs the block's loop on its two packed sides, and gives every wanted pair to its epilogue.
    gk_status (*multiply)(gk_call *call, const gk_block *block, const gk_format *format,
                          const gk_packed *sides, gk_outcome *outcome);

    // Gives the epilogue the sums that an earlier one accumulated.
    gk_status (*finish)(gk_call *call, const gk_metric *metric, const double *sums,
                        const gk_epilogue *epilogue);
    // Copies the upper triangle of a dense n x n matrix of 4- or 8-byte items onto the lower.
    gk_status (*mirror)(gk_call *call, void *matrix, int64_t n, int64_t itemsize,
                        bool zero_diagonal);

    // Finds each row's moments, skipping missing values. Maps are not applied: a map only gives its
    // shift as the row's centre, which is otherwise 0. The error is at most 1e-14 of the sum of
    // magnitudes, and the order of additions depends on `features` alone.
    gk_status (*measure)(gk_call *call, const gk_metric *metric, const gk_rows *rows,
                         int64_t features, const double *weights, gk_moments *moments);
    // Calls gk_summarise_row for each row.
    gk_status (*summarise)(gk_call *call, const gk_summary *summary);
    // Notes whether any raw values differ. NaN matches NaN.
    gk_status (*compare)(gk_call *call, const gk_rows *a, const gk_rows *b, int64_t features,
                         gk_findings *found);
    // out[i][c] = the sum, in order of k and by gk_wide_add_product, of
    // raw(i, k) * matrix[k * pitch + c], for c < columns.
    gk_status (*project)(gk_call *call, const gk_rows *rows, int64_t features, const double *matrix,
                         int64_t pitch, int64_t columns, gk_wide *out);
    // Writes the code of each value that gk_read gives, a row every `features` bytes rounded up to
    // GK_CODE_PITCH. May stop once the alphabet has overflowed.
    gk_status (*recode)(gk_call *call, const gk_metric *metric, const gk_rows *rows,
                        int64_t features, gk_alphabet *alphabet, uint8_t *codes);
    // Leaves GK_TALLIES tallies of the weights in `parts`, on the host, which start zeroed.
    gk_status (*tally)(gk_call *call, const double *weights, int64_t count, gk_tally *parts);
} gk_distance_ops;

GK_EXTERN const gk_distance_ops gk_cpu_distance, gk_cuda_distance;
