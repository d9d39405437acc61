// Linkage without a matrix: the clusters as a back end holds them, and what its steps share.
#pragma once

#include "core/distance/operand/findings.h"
#include "core/distance/operand/rows.h"
#include "core/trees/trees.h"

enum { GK_LISTED = 8 }; // The neighbours that a search finds, and that a node keeps.
enum { GK_LIFTS = 2 };  // The features that ward adds to the means, to search them.

// For single a link's cost is the distance, and for ward the square of the merge's height.
typedef struct {
    double cost;
    int32_t to;
    int32_t rows; // In both clusters when it was measured. So it differs once either has grown.
} gk_link;

// For single a node is a row, and for ward a cluster.
typedef struct {
    gk_link nearest; // Of its links to other clusters. If there is none, it leads to itself.
    double floor;    // No node that it does not list costs less.
    gk_merge merge;  // By which it ceased to be a root. Until then `a` equals `b`.
    int32_t size;
    int32_t noted; // For the next step: its root, or its slot in the hash table.
} gk_node;

// One allocation, which starts at `nodes`.
typedef struct {
    int64_t count;
    int64_t room;  // For a node's links.
    int64_t width; // Of a mean: the features, rounded up to a multiple of 4. For single, 0.
    gk_node *nodes;
    gk_link *links;
    double *means; // For each node: its lifts (ward.c), its mean, and what rounding took from that.
    // A run of steps starts with these at zero: its merges; the first pair whose distance is not
    // finite, inverted, or 1 for an overflow; and two claims for each node.
    uint64_t *merged, *undefined, *claims;
    int32_t *parents;
} gk_forest;

// See steps.h. From GK_MERGE on, a GPU gives each item to a warp instead of a thread.
// clang-format off
typedef enum {
    GK_HASH, GK_JOIN_EQUAL, GK_OFFER, GK_CHOOSE, GK_HOOK, GK_LIFT, GK_CLAIM,
    GK_MERGE, GK_REFRESH, GK_LOAD, GK_MOVE, GK_GATHER, GK_ADOPT, GK_FILL,
} gk_forest_step;
// clang-format on

// All that a step is given. Its pointers are to the back end's memory.
struct gk_growth {
    gk_forest_step step;
    gk_forest forest, older;
    gk_rows rows; // Those that are searched.
    int64_t features, itemsize;
    const double *weights;
    const int32_t *list; // The rows to gather, or the places that the older nodes move to.
    char *gathered;
    // What a search found, for each node in the `list`, or without one for all.
    int64_t k, *indices;
    void *distances;
    bool single;
    // For ward.c: the lowest level of a search, and its circle; and the last clusters' distances.
    double level, radius, least_share, greatest_share;
    gk_condensed matrix;
};

// The lanes of a warp share an item's loops, and then the first goes on alone. The CPU has one.
#ifdef __CUDA_ARCH__
#define GK_EACH(i, count) for (int64_t i = threadIdx.x % 32; (i) < (count); (i) += 32)
#define GK_LEADS() (__syncwarp(), threadIdx.x % 32 == 0)
#define GK_ADD(at, amount) atomicAdd((int *)(at), amount)
#define GK_SET_IF_ZERO(at, value) atomicCAS((unsigned long long *)(at), 0, value)
#define GK_GET(at) (*(volatile int32_t *)(at))
#define GK_SET(at, value) (GK_GET(at) = (value))
#else
#define GK_EACH(i, count) for (int64_t i = 0; (i) < (count); (i)++)
#define GK_LEADS() true
#define GK_ADD(at, amount) __atomic_fetch_add(at, amount, __ATOMIC_RELAXED)
#define GK_SET_IF_ZERO(at, value) __sync_val_compare_and_swap(at, 0, value)
#define GK_GET(at) __atomic_load_n(at, __ATOMIC_RELAXED)
#define GK_SET(at, value) __atomic_store_n(at, value, __ATOMIC_RELAXED)
#endif

// Halves the path on the way. Threads may race in that, since each writes some ancestor.
GK_INLINE int32_t gk_root_of(int32_t *parents, int32_t node) {
    for (int32_t parent; (parent = GK_GET(parents + node)) != node;) {
        const int32_t above = GK_GET(parents + parent);
        if (above != parent) GK_SET(parents + node, above);
        node = above;
    }
    return node;
}

GK_INLINE void gk_graft(const gk_forest *forest, int32_t root, int32_t parent, gk_merge merge) {
    forest->parents[root] = parent;
    forest->nodes[root].merge = merge;
    GK_ADD(forest->merged, 1);
}

// Different for each number, and in no order that data could follow.
GK_INLINE uint64_t gk_shuffle(uint64_t number) {
    for (int i = 0; i < 2; i++) number = (number ^ number >> 32) * 0x9e3779b97f4a7c15U;
    return number ^ number >> 32;
}

// No link from the node, listed or not, costs less.
GK_INLINE double gk_least_cost(const gk_node *node) {
    return node->nearest.cost < node->floor ? node->nearest.cost : node->floor;
}

GK_INLINE double *gk_mean_at(const gk_forest *forest, int64_t node) {
    return forest->means + node * (GK_LIFTS + 2 * forest->width) + GK_LIFTS;
}
