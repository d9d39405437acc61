// A k-d tree puts rows in an order in which whole runs of them can be skipped
// (docs/internals/search.md). Both back ends compile this.
//
// Node 1 is the root, and node n has the children 2n and 2n + 1. The nodes of a level have equal
// runs of positions, so those at its end may be short or empty.
#pragma once

#include "core/distance/epilogue/rooted.h"
#include "core/distance/search/bounds.h"

enum { GK_POINT_LEAF = 16 };   // The rows in a leaf for descents. The screen's leaves are panels.
enum { GK_MIXED = INT32_MIN }; // The label of a node whose rows are not all of one group.
enum { GK_ROW_TERMS = 4 };     // Dealing with a row takes as long as reading so many more features.
enum { GK_RANKED_TOGETHER = 16 }; // Neighbouring items of GK_RANK have so many panels of rows.

typedef struct {
    gk_rows rows;
    const int32_t *given_labels; // Or NULL.
    int64_t leaf, depth;         // The positions in a leaf, and the level of the leaves.
    int32_t *order;              // The row at each position.
    double *points;              // The mapped rows in that order; NULL if leaves are panels.
    double *boxes;               // See gk_box_at.
    int32_t *lowest, *labels;    // Each node's lowest row, and the label that all its rows have.
} gk_kd_tree;

// A stage does one thing for each of many items, in any order: see gk_run_stage and descend.h.
// GK_SPLIT is the back end's own. It moves the lesser keys of each node's list into its first half.
typedef enum {
    GK_MAP,
    GK_AIM,
    GK_KEY,
    GK_SPLIT,
    GK_ENCLOSE,
    GK_BALL,
    GK_DESCEND,
    GK_RANK,
    GK_CUT
} gk_stage;

struct gk_kd_job {
    gk_screen screen; // For a descent, only its metric, weights and `single`.
    gk_kd_tree tree, queries;
    gk_stage stage;
    int64_t count, level; // Of the stage's items; and of the tree, as it is built.
    double terms;         // The values that an item is expected to read.
    gk_lists nodes;       // While it is built: each node of the level lists its rows, with keys.
    double *directions;   // [node of the level][feature]

    gk_selection selection;
    int64_t k;
    gk_lists spent;   // Only its first length is used, to count the visits of all descents.
    double allowance; // They stop once that count is beyond this.
};

// A power of two of a warp's lanes may share an item, each calling with its own number.
typedef struct {
    int lane, lanes;
} gk_lanes;

// A loop over the features of `job` that are the share of the lane `of`.
#define GK_FOR_FEATURES(f)                                                                         \
    GK_UNROLL(4) for (int32_t f = of.lane; (f) < (int)job->screen.metric.features; (f) += of.lanes)

GK_INLINE double gk_kd_value(const gk_kd_job *job, int64_t row, int64_t feature) {
    const double raw = gk_raw(&job->tree.rows, row, feature);
    return job->tree.rows.maps ? gk_map_value(job->tree.rows.maps[row], raw) : raw;
}

GK_INLINE double gk_kd_weight(const gk_kd_job *job, int64_t feature) {
    return job->screen.weights ? job->screen.weights[feature] : 1;
}

GK_INLINE int64_t gk_kd_row(const gk_kd_job *job, int64_t position) {
    return job->level ? job->nodes.entries[position].index : position;
}

// A node has each feature's least value that is not NaN, and then each greatest. Panels also have
// a ball's centre and then its radius, and are interleaved and padded, to compare many at once.
GK_INLINE double *gk_box_at(const gk_kd_job *job, const gk_kd_tree *tree, int64_t node, int part,
                            int64_t feature) {
    const int64_t features = job->screen.metric.features, at = part * features + feature;
    if (tree->points) return tree->boxes + 2 * node * features + at;
    return tree->boxes + node + at * ((2LL << tree->depth) + GK_RANKED_TOGETHER);
}

GK_INLINE void gk_map_row(const gk_kd_job *job, int64_t row, gk_lanes of) {
    const gk_metric *metric = &job->screen.metric;
    gk_moments sums = {0, 0, 0, 0};
    double shift = 0;
    for (int pass = !gk_centres(metric); pass < 2; pass++) { // Pass 0 finds the mean.
        double first = 0, second = 0;
        GK_FOR_FEATURES (f) {
            const double value = gk_raw(&job->tree.rows, row, f) - shift, w = gk_kd_weight(job, f);
            first += w * value, second += w * (value * value);
        }
        sums.first = gk_join_lanes(GK_ABS, first, of.lanes);
        sums.second = gk_join_lanes(GK_ABS, second, of.lanes);
        if (pass == 0) shift = sums.first / metric->weights.total;
    }
    // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): only rows with maps have this stage.
    if (of.lane == 0) ((gk_row_map *)job->tree.rows.maps)[row] = gk_unit_map(metric, shift, sums);
}

GK_INLINE double gk_kd_difference(const gk_kd_job *job, int64_t a, int64_t b, int64_t feature) {
    const double difference = gk_kd_value(job, a, feature) - gk_kd_value(job, b, feature);
    return isfinite(difference) ? difference * sqrt(gk_kd_weight(job, feature)) : 0;
}

// Finds a direction in which a node's rows spread widely, from pseudo-random pairs of them. For
// points it is the axis along which those differ most, since that keeps boxes tight. For panels it
// is the sum of their differences, each turned to agree with the sum so far.
GK_INLINE void gk_aim(const gk_kd_job *job, int64_t node, gk_lanes of) {
    const bool axial = job->tree.points;
    const int64_t first = node * job->nodes.capacity;
    const int64_t count = gk_min(job->nodes.capacity, job->tree.rows.count - first);
    double *direction = job->directions + node * job->screen.metric.features, widest = 0;
    GK_FOR_FEATURES (f) direction[f] = 0;
    for (uint32_t pair = 1; pair <= 16; pair++) {
        const int64_t a = gk_kd_row(job, first + ((int64_t)(pair * 0xc13fa9a9U) * count >> 32));
        const int64_t b = gk_kd_row(job, first + ((int64_t)(pair * 0x91e10da5U) * count >> 32));
        double along = 0;
        if (!axial)
            GK_FOR_FEATURES (f) along += direction[f] * gk_kd_difference(job, a, b, f);
        along = gk_join_lanes(GK_ABS, along, of.lanes);
        GK_FOR_FEATURES (f) {
            const double difference = gk_kd_difference(job, a, b, f);
            direction[f] += (axial ? difference : along) < 0 ? -difference : difference;
        }
    }
    GK_FOR_FEATURES (f) widest = fmax(widest, direction[f]);
    widest = gk_join_lanes(GK_MAX, widest, of.lanes);
    GK_FOR_FEATURES (f)
        direction[f] = axial ? direction[f] == widest : direction[f] * sqrt(gk_kd_weight(job, f));
    if (of.lane == 0) job->nodes.lengths[node] = count;
}

// How far along its node's direction a position's row lies. Those that are not finite come last.
GK_INLINE void gk_find_key(const gk_kd_job *job, int64_t position, gk_lanes of) {
    const int64_t row = gk_kd_row(job, position),
                  node = (uint32_t)position / (uint32_t)job->nodes.capacity;
    double key = 0;
    GK_FOR_FEATURES (f)
        key += job->directions[node * job->screen.metric.features + f] * gk_kd_value(job, row, f);
    key = gk_join_lanes(GK_ABS, key, of.lanes);
    const gk_neighbour entry = {isnan(key) ? INFINITY : key, row};
    if (of.lane == 0) job->nodes.entries[position] = entry;
}

// Finds a node's box, lowest row and label, from its children's or from its rows. A leaf also
// records its order and its points.
GK_INLINE void gk_enclose(const gk_kd_job *job, int64_t item, gk_lanes of) {
    const gk_kd_tree *tree = &job->tree;
    const bool inner = job->level < tree->depth;
    const int64_t node = item + (1LL << job->level), first = inner ? 2 * node : item * tree->leaf;
    const int64_t end = inner ? first + 2 : gk_min(first + tree->leaf, tree->rows.count);
    GK_FOR_FEATURES (f) {
        double low = INFINITY, high = -INFINITY;
        for (int64_t at = first; at < end; at++) {
            const double value =
                inner ? *gk_box_at(job, tree, at, 0, f) : gk_kd_value(job, gk_kd_row(job, at), f);
            low = fmin(low, value),
            high = fmax(high, inner ? *gk_box_at(job, tree, at, 1, f) : value);
            if (!inner && tree->points) tree->points[at * job->screen.metric.features + f] = value;
        }
        *gk_box_at(job, tree, node, 0, f) = low, *gk_box_at(job, tree, node, 1, f) = high;
    }
    if (of.lane > 0) return;
    int32_t lowest = INT32_MAX, common = GK_MIXED;
    for (int64_t at = first; at < end; at++) {
        const int32_t row =
            inner ? tree->lowest[at] : (tree->order[at] = (int32_t)gk_kd_row(job, at));
        const int32_t label = inner                ? tree->labels[at]
                              : tree->given_labels ? tree->given_labels[row]
                                                   : GK_MIXED;
        lowest = row < lowest ? row : lowest,
        common = at == first || label == common ? label : GK_MIXED;
    }
    tree->lowest[node] = lowest, tree->labels[node] = common;
}
