// Hierarchical clustering: finding the merges, and then making SciPy's linkage matrix of them.
#pragma once

#include "core/distance/distance.h"

typedef enum { GK_SINGLE, GK_COMPLETE, GK_AVERAGE, GK_WEIGHTED, GK_WARD } gk_method;

// Joins the cluster that holds row `a` to the one that holds row `b`.
typedef struct {
    int32_t a, b;
    double height;
} gk_merge;

// The distances between n clusters, at least two, in condensed order on the call's device.
typedef struct {
    void *data;
    bool single; // They are float32, not float64.
    int32_t n;
} gk_condensed;

typedef struct gk_growth gk_growth; // forest.h

// The errors for a distance that is not finite: between two rows, or two clusters.
gk_status gk_fail_between(int64_t row, int64_t other);
gk_status gk_fail_to_merge(bool single);

// Chooses the device for merging n clusters on a matrix, and begins the call there. A GPU would
// first have to be sent `upload_bytes`.
gk_status gk_begin_linkage(gk_call *call, int64_t n, double upload_bytes);

// Fails if a distance is not finite, and names the first such pair.
gk_status gk_check_distances(gk_call *call, const gk_condensed *matrix);

// Finds the n - 1 merges, in no order of height, and overwrites the matrix, which must be finite.
// `sizes` has the number of rows in each cluster. It and `merges` are on the host.
gk_status gk_find_merges(gk_call *call, const gk_condensed *matrix, gk_method method,
                         const int32_t *sizes, gk_merge *merges);

// Sorts the merges of n rows by height, ties in the order given, and numbers their clusters as
// SciPy does. A row of `tree` is the two clusters, the height and the new cluster's size.
gk_status gk_label_merges(gk_call *call, gk_merge *merges, int32_t n, double (*tree)[4]);

// gk_find_merges and then gk_label_merges, for clusters of one row each.
gk_status gk_linkage(gk_call *call, const gk_condensed *matrix, gk_method method,
                     double (*tree)[4]);

// Single or ward linkage of a job's own rows, without a matrix. Distances are computed in `type`
// for single, and always in float64 for ward.
gk_status gk_grow_tree(gk_call *call, gk_job *job, gk_method method, gk_type type,
                       double (*tree)[4]);
