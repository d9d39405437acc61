// The state that the distance operations share: their inputs on the back end, and their cut.
#pragma once

#include "core/distance/cut.h"
#include "core/distance/reader.h"

typedef struct {
    gk_reader reader;
    gk_row_map *maps; // On the host, for every row; or NULL.
    gk_ferry map_ferry;
} gk_side;

typedef struct {
    gk_call *call;
    const gk_problem *problem;
    bool self; // The sides hold the same values, as given or as found.
    gk_traits traits;
    gk_cut cut;
    gk_side a, b;
    gk_ferry weights, projection;
    double *sums[2]; // Of recent features, and of earlier ones (core/distance/accumulate.c).
    bool started;
} gk_pairs;

// Chooses the device for `count` pairs, whose results are like `out` and take `result_bytes`.
gk_status gk_pairs_begin(gk_call *call, const gk_problem *problem, double count,
                         const gk_array *out, double result_bytes);

// Plans the cut. Of `demand`, the caller fills in the result's part. Close follows on any outcome.
gk_status gk_pairs_open(gk_pairs *pairs, gk_call *call, const gk_problem *problem, bool single,
                        gk_demand demand);
void gk_pairs_close(gk_pairs *pairs);

// A span of one side with its maps, and the weights of its features.
gk_status gk_pairs_fetch(gk_pairs *pairs, gk_side *side, gk_span span, gk_rows *rows);
gk_status gk_pairs_weights(gk_pairs *pairs, gk_span span, const double **weights);

// Sets `self` if the two sides turn out to be equal.
gk_status gk_pairs_compare(gk_pairs *pairs);

// core/distance/normalise.c: gives each side the maps that the metric asks for.
gk_status gk_pairs_normalise(gk_pairs *pairs);

// core/distance/accumulate.c: takes the block of pairs at (row, column) through all features, to
// `sink`.
gk_status gk_pairs_run(gk_pairs *pairs, int64_t row, int64_t column, const gk_sink *sink);
