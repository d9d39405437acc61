// Linkage without a matrix: the clusters as a back end holds them, and what its stages share.
//
// Each node lists links to a few near nodes, and has a floor under the cost of all the others. So
// a link that costs no more than the floor is certain to be the cheapest, without a new search.
#pragma once

#include "core/distance/operand/findings.h"
#include "core/distance/operand/rows.h"
#include "core/trees/trees.h"

enum { GK_LISTED = 8 }; // The neighbours that a search finds, and that a node keeps.
enum { GK_LIFTS = 2 };  // The features that ward adds to each mean for a search (ward.c).

// For single a link's cost is the distance, and for ward the square of the merge's height.
typedef struct {
    double cost;
    int32_t to;
    // For single, the link's place in its list. For ward, the two clusters' total size when the
    // cost was measured, which shows whether either has grown since.
    int32_t stamp;
} gk_link;

// For single a node is a row, and for ward a cluster. Merged nodes form a union-find forest.
typedef struct {
    gk_link nearest; // Its cheapest link to another cluster; without one, a link to itself.
    double floor;    // A link to any node that it does not list would cost at least this.
    gk_merge merge;  // The one that joined it to a parent. While it is a root, `a` equals `b`.
    int32_t size;
    int32_t noted; // Left by one stage for the next: its root, or its slot in the hash table.
} gk_node;

// One allocation, which starts at `nodes`.
typedef struct {
    int64_t count;
    int64_t room;  // The links in each node's list.
    int64_t width; // Of a mean: the features, rounded up to a multiple of 4. For single, 0.
    gk_node *nodes;
    gk_link *links;
    double *means; // For each node: GK_LIFTS lifts, then its mean's high parts, then the low ones.
    // These three are zeroed before each round.
    int64_t *merged; // How many merges it made.
    // The first pair of nodes whose distance is not finite, as ~(a << 32 | b); or GK_OVERFLOWED.
    uint64_t *undefined;
    uint64_t *claims; // Two words a node, in which threads compete.
    int32_t *parents;
} gk_forest;

enum { GK_OVERFLOWED = 1 }; // The cost of a merge is not finite.

// What a back end runs for many items at once (stages.h). A few stages in turn make a round.
typedef enum {
    GK_NO_STAGE,
    GK_LOAD,       // Makes a node of each row.
    GK_HASH,       // Gives equal rows the same slot of a hash table.
    GK_JOIN_EQUAL, // Merges them.
    GK_GATHER,     // Copies the listed rows, as queries or without their duplicates.
    GK_ADOPT,      // Turns the neighbours that a search found into links.
    GK_MOVE,       // Moves the roots to a smaller forest.
    // For single.
    GK_OFFER,  // Finds the least cost that a link out of each cluster can have.
    GK_CHOOSE, // Finds a listed link of that cost, if there is one.
    GK_HOOK,   // Merges along those links.
    // For ward.
    GK_LIFT,    // Sets each mean's lifts.
    GK_CLAIM,   // Each merge that is certain competes for its two clusters.
    GK_MERGE,   // Makes the merges that won both.
    GK_REFRESH, // Measures again the links that those have changed.
    GK_FILL,    // Stores the distances between the last clusters in a matrix.
} gk_forest_stage;

// Whether a GPU gives each item of the stage to a whole warp, instead of one thread.
GK_INLINE bool gk_is_for_warps(gk_forest_stage stage) {
    return stage == GK_LOAD || stage == GK_GATHER || stage == GK_ADOPT || stage == GK_MOVE ||
           stage == GK_MERGE || stage == GK_REFRESH || stage == GK_FILL;
}

// All that a stage is given. Its pointers are to the back end's memory.
struct gk_growth {
    gk_forest_stage stage;
    gk_forest forest, older; // GK_MOVE takes the roots from `older`.
    // The rows that are searched. `features` is 0 if the back end does not hold them.
    gk_rows rows;
    int64_t features, itemsize;
    const double *weights;
    const int32_t *list; // The rows to gather, or the places that the older nodes move to.
    char *gathered;
    // The `k` neighbours that a search found for each node in `list`, or without one for all nodes.
    int64_t k, *indices;
    void *distances;
    bool single; // Those distances are float32.
    // For a search of ward.c: the least target of any query, or 0 if the means are not lifted; the
    // radius r; and the range of the clusters' shares.
    double least_target, radius, least_share, greatest_share;
    gk_condensed matrix; // For GK_FILL.
};

// Where an item has a warp, its lanes share each GK_EACH loop. GK_LEADS waits for all of them, and
// is true in the first. On the CPU, one thread does it all. The other three are atomic, on int32.
#ifdef __CUDA_ARCH__
#define GK_EACH(i, count) for (int64_t i = threadIdx.x % 32; (i) < (count); (i) += 32)
#define GK_LEADS() (__syncwarp(), threadIdx.x % 32 == 0)
#define GK_ADD(at, amount) atomicAdd(at, amount)
#define GK_GET(at) (*(volatile int32_t *)(at))
#define GK_SET(at, value) (GK_GET(at) = (value))
#else
#define GK_EACH(i, count) for (int64_t i = 0; (i) < (count); (i)++)
#define GK_LEADS() true
#define GK_ADD(at, amount) __atomic_fetch_add(at, amount, __ATOMIC_RELAXED)
#define GK_GET(at) __atomic_load_n(at, __ATOMIC_RELAXED)
#define GK_SET(at, value) __atomic_store_n(at, value, __ATOMIC_RELAXED)
#endif

// Halves the path as it goes. Threads may do that at once, since whichever wins writes an ancestor.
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
    gk_add_atomically(forest->merged, 1);
}

// A one-to-one hash. Ties are broken by it, so that sorted rows do not form long chains of waits.
GK_INLINE uint64_t gk_shuffle(uint64_t number) {
    for (int i = 0; i < 2; i++) number = (number ^ number >> 32) * 0x9e3779b97f4a7c15U;
    return number ^ number >> 32;
}

// No link from the node, listed or not, costs less.
GK_INLINE double gk_least_cost(const gk_node *node) {
    return node->nearest.cost < node->floor ? node->nearest.cost : node->floor;
}

// What each node has in `means`.
GK_INLINE int64_t gk_doubles_of(const gk_forest *forest) {
    return forest->width ? GK_LIFTS + 2 * forest->width : 0;
}

GK_INLINE double *gk_mean_at(const gk_forest *forest, int64_t node) {
    return forest->means + node * gk_doubles_of(forest) + GK_LIFTS;
}
