// Single linkage without a matrix: Boruvka's spanning tree, over lists of neighbours.
//
// In each round, every cluster that is sure of its nearest joins it. A cluster is unsure if one of
// its rows has used up its list, and has a floor below the cluster's best link: that row might have
// a better one. Once no cluster is sure, those rows search again, outside their own clusters.
#include "core/trees/grower.h"

// The largest cluster need not search, since the others will find it.
static gk_status search_outside(gk_grower *self) {
    const int64_t count = self->growth.forest.count;
    gk_node *nodes = self->nodes;
    int32_t *labels = self->labels, largest = 0;
    GK_TRY(gk_fetch_nodes(self));
    // Labels each row by its root, and gathers the cluster's best cost and size in the root's copy.
    for (int64_t i = 0; i < count; i++) {
        gk_node *root = nodes + (labels[i] = nodes[i].noted);
        root->nearest.cost = fmin(root->nearest.cost, nodes[i].nearest.cost);
        if (++root->size > nodes[largest].size) largest = labels[i];
    }
    int64_t queries = 0;
    for (int32_t i = 0; i < count; i++)
        if (labels[i] != largest && nodes[i].floor < nodes[labels[i]].nearest.cost)
            self->list[queries] = i, labels[count + queries++] = labels[i];
    self->job.labels[GK_A] = labels + count, self->job.labels[GK_B] = labels;
    // Queries can be gathered only from rows that the back end holds. If over half are queries, a
    // search for all is faster, since it computes each pair once.
    const bool all = !self->growth.features || 2 * queries > count;
    return gk_find_links(self, all ? 0 : queries, 1);
}

gk_status gk_grow_single(gk_grower *self) {
    const int64_t count = self->growth.forest.count;
    GK_TRY(gk_find_links(self, 0, gk_min(GK_LISTED, count - 1)));
    while (self->merged < self->n - 1) {
        GK_TRY(gk_run_round(self, GK_STAGES(GK_OFFER, GK_CHOOSE, GK_HOOK), count));
        if (!self->grew) GK_TRY(search_outside(self));
    }
    return gk_keep_roots(self);
}
