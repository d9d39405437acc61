// Sums of distances by group: the operation, and what a back end does for it.
#pragma once

#include "core/distance/distance.h"

typedef struct {
    const int32_t *labels; // The group of each row of `b`, from 0.
    int64_t count;
    double undefined;     // What a NaN distance counts as.
    const double *shares; // For a silhouette, one over each group's size. Otherwise NULL.
} gk_groups;

// `groups` is on the host. `out` is [rows of a][groups], of any floating type. For a silhouette it
// has two columns instead: the sum over a row's own group, and its least mean over any other.
gk_status gk_distance_sums(gk_call *call, gk_job *job, const gk_groups *groups,
                           const gk_array *out);

// The rows or the columns of a block, sorted by group. A segment is those of one group.
typedef struct {
    int32_t count, segments, longest;
    int32_t *members, *groups; // At each place in that order: which it is, and its group.
    int32_t *places;           // The inverse of `members`.
    int32_t *starts;           // The first place of each segment, and then `count`.
} gk_sorted;

typedef struct {
    double *data;
    int64_t query_stride, group_stride; // The CPU's queries are adjacent, and a GPU's groups.
} gk_sums;

GK_INLINE double *gk_sum_of(gk_sums sums, int64_t query, int64_t group) {
    return sums.data + query * sums.query_stride + group * sums.group_stride;
}

enum { GK_STRIP_COLUMNS = 4096 };

// Distances from rows to queries, one query in each column.
typedef struct {
    void *distances;
    int64_t pitch;
    bool single, both; // If `both`, the rows are queries too.
    double undefined;
    gk_sorted rows, columns; // For `add_down`, the columns have only their count.
} gk_sum_block;

// All pointers are to the back end's own memory. The order of additions never varies.
typedef struct gk_group_ops {
    // Adds each row to its sums, for a strip of at most GK_STRIP_COLUMNS.
    gk_status (*add_across)(gk_call *call, const gk_sum_block *strip, gk_sums sums);
    // Adds each column to its sums. If `both`, it follows `add_across` of every strip, which may
    // have left partial sums for it in place of the distances.
    gk_status (*add_down)(gk_call *call, const gk_sum_block *block, gk_sums sums);
    // Replaces the sums of groups 0 and 1 by a silhouette's two numbers, for queries so labelled.
    gk_status (*contrast)(gk_call *call, gk_sums sums, int64_t queries, const gk_groups *groups);
} gk_group_ops;

GK_EXTERN const gk_group_ops gk_cpu_groups, gk_cuda_groups;

// The lesser, unless one is NaN.
GK_INLINE double gk_least_mean(double a, double b) {
    return b < a || b != b ? b : a;
}
