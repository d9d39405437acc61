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
    gk_node *nodes;   // As last fetched.
    gk_merge *merges; // Those of the dropped nodes, in terms of the input's rows.
    int32_t *origins; // For each node, one of its rows in the input.
    int32_t *list;    // The nodes that are to search, or other scratch memory.
    int32_t *labels;  // The groups of a search. There is room for two labels a node.

    int64_t n, features; // Of the input.
    int64_t merged;      // How many merges have been made.
    bool grew;           // The latest round made some.
    bool searched;       // The first search has ended.
    gk_call outer;       // The call as it began, whose `report` is given the progress.
} gk_grower;

// Allocates the arrays of a forest whose sizes are set, on the host or on the call's device.
gk_status gk_allocate_forest(gk_call *call, gk_forest *forest, int device, int64_t *bytes);

// Runs each stage for items 0 to `items` - 1, and waits to learn how many merges they made.
gk_status gk_run_round(gk_grower *self, const gk_forest_stage *stages, int64_t items);
#define GK_STAGES(...) ((const gk_forest_stage[]){__VA_ARGS__, GK_NO_STAGE})

gk_status gk_fetch_nodes(gk_grower *self);

// Fetches the nodes, records the merges of those that are not roots, and drops them.
gk_status gk_keep_roots(gk_grower *self);

// Searches for the `k` nearest of the first `count` nodes in `list`, or of all nodes if `count` is
// 0, and links them to those.
gk_status gk_find_links(gk_grower *self, int64_t count, int64_t k);

// Copies the first `count` rows of the `list` to new memory.
gk_status gk_gather(gk_grower *self, int64_t count, char **memory, gk_array *rows);

// Has the job search these rows from now on.
void gk_search_among(gk_grower *self, const gk_array *rows);

// Each makes all the remaining merges, and leaves them in `merges`.
gk_status gk_grow_single(gk_grower *self);
gk_status gk_grow_ward(gk_grower *self);
