// The host's side of a linkage without a matrix: what single.c and ward.c are built from.
#pragma once

#include "core/distance/operand/operand.h"
#include "core/trees/forest.h"

typedef struct {
    gk_call *call;
    gk_job job; // Its rows are the nodes.
    gk_growth growth;
    int32_t *sent;  // The back end's copy of `list`.
    char *distinct; // For single, the rows without their duplicates, if it has any.

    // On the host, in one allocation.
    gk_node *nodes;         // As last fetched.
    gk_merge *merges;       // Between rows, of the nodes that have been dropped.
    int32_t *origins;       // A row of each node.
    int32_t *list, *labels; // There is room for two labels a node.

    int64_t n, features, merged;
    bool grew, searched; // In the latest steps; and at all.
    gk_call outer;       // Its progress is reported through this.
} gk_grower;

// Gives a forest with a `count` its arrays, on the host or on the call's device.
gk_status gk_allocate_forest(gk_call *call, gk_forest *forest, int device, int64_t *bytes);

// Takes the steps [first, last] for the first so many items, and waits for them.
gk_status gk_run_steps(gk_grower *self, gk_forest_step first, gk_forest_step last, int64_t items);

gk_status gk_fetch_nodes(gk_grower *self);

// Fetches the nodes, records the merges of those that are not roots, and drops them.
gk_status gk_keep_roots(gk_grower *self);

// Has the first `count` nodes of the `list` adopt their `k` nearest; or for a `count` of 0, all.
gk_status gk_find_links(gk_grower *self, int64_t count, int64_t k);

// Copies the first `count` rows of the `list` to new memory.
gk_status gk_gather(gk_grower *self, int64_t count, char **memory, gk_array *rows);

// Has the job search these rows from now on.
void gk_search_among(gk_grower *self, const gk_array *rows);

// Each records all the remaining merges.
gk_status gk_grow_single(gk_grower *self);
gk_status gk_grow_ward(gk_grower *self);
