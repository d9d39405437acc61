// The product loop's kernels. A squared distance is a.a + b.b - 2 a.b, which takes one instruction
// for a term where subtracting takes two or more.
//
// The names are BLIS's. A microkernel keeps MR rows x NR columns of dot products in registers
// through a run of KC words. A task takes a tile of MC x NC pairs through every run, with a panel
// of `b` in the first cache and the panels of `a` in the second.
#pragma once

#include "core/distance/backend.h"

enum { GK_MC = 96, GK_NC = 128, GK_KC = 256, GK_MOST_MR = 12 };

// In float32 a run is summed in parts of so many words, which keeps its error bound small.
enum { GK_SUBRUN = 32 };

// What is taken from each feature, and what it is then multiplied by: the root of its weight.
typedef struct {
    const double *centres, *factors;
} gk_frame;

// One run of at most GK_MC rows, to be packed as [panel][word][row].
typedef struct {
    const gk_block *block;
    gk_side side;
    gk_rows rows;
    int64_t features;      // A value in two parts counts as one.
    gk_frame frame;        // For floating point.
    const double *weights; // For codes: a feature of weight 0 is packed as code 0. Or NULL.
    char *panels;
    double *norms; // Receives each row's own term of its distances, padding rows' too.
} gk_product_packing;

typedef struct {
    int64_t panel[2];      // By gk_side: MR and NR.
    int64_t word, granule; // The bytes of a word, and the features in it.
    void (*pack)(const gk_product_packing *job);
    // Adds a run of two panels to `sums`, whose rows are GK_NC apart. Meanwhile it prefetches
    // one MC/MR-th of a panel of `b`, from `ahead`.
    void (*multiply)(const char *a, const char *b, int64_t words, double *sums, const char *ahead);
} gk_product_kernels;

// For each row of a side. A result is a doubt unless it reaches its two rows' thresholds together.
typedef struct {
    double *norms, *thresholds; // For negative_dot, the norms are 0.
} gk_row_terms;

// Takes the place of a result that is to be made again. A negative_dot may truly have this value,
// and is then made again needlessly.
#define GK_DOUBT (-1.0)
