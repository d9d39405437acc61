// The nearest-neighbour chain: the rules that both back ends compile, and what each must supply.
//
// The chain grows from a cluster to its nearest, and to that one's nearest, until the last two are
// each other's. Those are merged, and it goes on from the one before. Ties and rounding depend on
// the order of the merges and of each formula's operations, so both are exactly SciPy's.
#pragma once

#include "core/distance/squareform.h"
#include "core/trees/trees.h"

// Everything here lies on the call's device. A cluster has the number of its row in the matrix.
typedef struct {
    gk_condensed matrix;
    gk_method method;
    int32_t *sizes;   // 0 once a cluster is gone. Read them through gk_size_of.
    int32_t *links;   // The chain, but for its last two clusters. Has room for n.
    gk_merge *merges; // Those found so far.
} gk_clusters;

enum { GK_NO_CLUSTER = -1 };

typedef struct {
    int32_t top, below; // The last cluster, and the one before it or GK_NO_CLUSTER.
    int32_t depth;      // How many `links` there are.
    int32_t first;      // All clusters before this one are gone.
    int32_t merged;     // How many merges were found.
    bool stuck;         // No distance from `top` is finite.
    // The latest merge, which made `gone` a part of `kept`, with their sizes before it.
    bool just_merged; // The distances from `kept` have yet to be updated.
    int32_t gone, kept, gone_size, kept_size;
    double height;
} gk_chain;

// A cluster and its distance from the top, as a contender for the nearest. The lower rank wins a
// tie.
typedef struct {
    double distance;
    int32_t rank; // The cluster's number, but -1 for `below`, so that ties cannot make a cycle.
} gk_bid;

typedef struct gk_tree_ops {
    // The position of the first distance that is not finite, or else the number of distances.
    gk_status (*find_non_finite)(gk_call *call, const gk_condensed *matrix, int64_t *position);
    // Follows the chain until it has ended, and counts the merges as the call's progress.
    gk_status (*walk)(gk_call *call, const gk_clusters *clusters, gk_chain *chain);
    // Runs one stage of a linkage without a matrix (stages.h), for items 0 to `items` - 1.
    gk_status (*grow)(gk_call *call, const gk_growth *growth, int64_t items);
} gk_tree_ops;

GK_EXTERN const gk_tree_ops gk_cpu_trees, gk_cuda_trees;

// Where the distance between two different clusters lies.
GK_INLINE int64_t gk_position(const gk_condensed *matrix, int64_t i, int64_t j) {
    return gk_condensed_index(matrix->n, gk_min(i, j), gk_max(i, j));
}

// The sizes that the latest merge changed come from the chain, since on a GPU the thread that
// writes them may not have done so yet.
GK_INLINE int32_t gk_size_of(const gk_clusters *clusters, const gk_chain *chain, int32_t cluster) {
    if (cluster == GK_NO_CLUSTER || cluster == chain->gone) return 0;
    return cluster == chain->kept ? chain->gone_size + chain->kept_size : clusters->sizes[cluster];
}

// The distance from a cluster of `size` rows to the one just merged, given those to its two parts
// (Lance and Williams). It is rounded as the matrix would round it.
GK_INLINE double gk_merged_distance(const gk_clusters *clusters, const gk_chain *chain,
                                    int32_t size, double to_gone, double to_kept) {
    const double a = chain->gone_size, b = chain->kept_size, c = size;
    double distance;
    switch (clusters->method) {
    case GK_SINGLE: return to_kept < to_gone ? to_kept : to_gone;
    case GK_COMPLETE: return to_kept > to_gone ? to_kept : to_gone;
    case GK_AVERAGE: distance = (a * to_gone + b * to_kept) / (a + b); break;
    case GK_WEIGHTED: distance = 0.5 * (to_gone + to_kept); break;
    default: {
        const double share = 1 / (a + b + c);
        distance = sqrt((c + a) * share * to_gone * to_gone + (c + b) * share * to_kept * to_kept -
                        c * share * chain->height * chain->height);
    }
    }
    return clusters->matrix.single ? (float)distance : distance;
}

GK_INLINE gk_bid gk_no_bid(void) {
    const gk_bid none = {INFINITY, INT32_MAX};
    return none;
}

GK_INLINE gk_bid gk_bid_of(const gk_chain *chain, int32_t cluster, double distance) {
    const gk_bid bid = {distance, cluster == chain->below ? -1 : cluster};
    return bid;
}

// The nearer of the two. An `other` whose distance is NaN never wins.
GK_INLINE gk_bid gk_nearer(gk_bid best, gk_bid other) {
    const bool tied = other.distance == best.distance;
    return other.distance < best.distance || (tied && other.rank < best.rank) ? other : best;
}

GK_INLINE bool gk_has_ended(const gk_clusters *clusters, const gk_chain *chain) {
    return chain->stuck || chain->merged == clusters->matrix.n - 1;
}

GK_INLINE void gk_restart_chain(const gk_clusters *clusters, gk_chain *chain) {
    while (gk_size_of(clusters, chain, chain->first) == 0) chain->first++;
    chain->top = chain->first;
    chain->below = GK_NO_CLUSTER;
    chain->depth = 0;
}

// Takes the two merged clusters off the chain, and starts a new chain if that leaves it empty.
// Rounding can put a cluster on the chain twice, so it also starts a new one on meeting a cluster
// that is gone.
GK_INLINE void gk_shorten_chain(const gk_clusters *clusters, gk_chain *chain) {
    chain->top = chain->depth > 0 ? clusters->links[--chain->depth] : GK_NO_CLUSTER;
    chain->below = chain->depth > 0 ? clusters->links[--chain->depth] : GK_NO_CLUSTER;
    if (gk_size_of(clusters, chain, chain->top) == 0 ||
        (chain->below != GK_NO_CLUSTER && gk_size_of(clusters, chain, chain->below) == 0))
        gk_restart_chain(clusters, chain);
}

// One step, given the top's nearest cluster and the sizes of `top` and `below`. Many threads may
// each take it on a copy of the chain, if only one `writes`.
//
// For single linkage, the top absorbs its nearest at once and stays the top. That is Prim's
// algorithm, which SciPy also uses there.
GK_INLINE void gk_follow_chain(const gk_clusters *clusters, gk_chain *chain, gk_bid nearest,
                               int32_t top_size, int32_t below_size, bool writes) {
    const bool single = clusters->method == GK_SINGLE;
    const int32_t top = chain->top, below = chain->below;
    chain->stuck = !isfinite(nearest.distance);
    chain->just_merged = !chain->stuck && (single || nearest.rank < 0);
    if (chain->just_merged) {
        const bool top_goes = single || top < below;
        chain->gone = top_goes ? top : below;
        chain->kept = single ? nearest.rank : top_goes ? below : top;
        chain->gone_size = top_goes ? top_size : below_size;
        chain->kept_size = top_goes ? below_size : top_size; // For single, any sum but 0 serves.
        chain->height = nearest.distance;
        if (writes) {
            const gk_merge merge = {chain->gone, chain->kept, chain->height};
            clusters->merges[chain->merged] = merge;
            clusters->sizes[chain->gone] = 0;
            clusters->sizes[chain->kept] = top_size + below_size;
        }
        chain->merged++;
        if (single)
            chain->top = chain->kept;
        else
            gk_shorten_chain(clusters, chain);
    } else if (chain->depth == clusters->matrix.n) { // Only clusters that repeat can fill it.
        gk_restart_chain(clusters, chain);
    } else {
        if (below != GK_NO_CLUSTER && writes) clusters->links[chain->depth] = below;
        chain->depth += below != GK_NO_CLUSTER;
        chain->below = top;
        chain->top = nearest.rank;
    }
}
