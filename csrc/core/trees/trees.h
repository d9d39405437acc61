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
    gk_type type; // GK_F32 or GK_F64.
    int32_t n;
} gk_condensed;

typedef struct gk_growth gk_growth; // forest.h

gk_status gk_copy_bytes(gk_call *call, void *to, int to_device, const void *from, int from_device,
                        int64_t bytes);

// The errors for a distance that is not finite: between two rows, or two clusters.
gk_status gk_fail_between(int64_t row, int64_t other);
gk_status gk_fail_to_merge(gk_type type);

// Begins the call where n clusters are merged sooner, if `upload_bytes` must first go to a GPU.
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

// The last two together, for clusters of one row each.
gk_status gk_linkage(gk_call *call, const gk_condensed *matrix, gk_method method,
                     double (*tree)[4]);

// Single or ward linkage of a job's own rows, without a matrix. Single measures in `type`.
gk_status gk_grow_tree(gk_call *call, const gk_job *job, gk_method method, gk_type type,
                       double (*tree)[4]);
