// Ward linkage without a matrix, from each cluster's mean and a list of its neighbours.
//
// Two clusters may merge once neither can have a cheaper partner. Many do so in each round, and a
// merged cluster inherits both lists. A cluster is stale if its floor is below all that it lists.
// When the rounds stop, stale clusters search again.
//
// A merge costs D^2 / (s + s'), where D is the distance between the means, and a cluster's share s
// is 1 / (2 size). A search knows nothing of sizes, so it is asked a question that is Euclidean.
//
// Give the query a target cost t, and let S be the greatest share. A merge costs less than t if
//
//     D^2 + t (S - s') < t (s + S).
//
// Two added features, the lifts x and y, make the left side a squared distance, less a constant
// for each query. They put a row on a circle of radius r about 0, at x = r (1 - s' / S), and the
// query at x = -t S / (2 r), y = 0.
//
// Any target gives a true floor, but one near the actual costs gives the highest. So a query aims
// at its nearest link's cost. The search then finds a cheaper link, or proves that there is none.
#include "core/trees/ward.h"

#include "core/trees/chain.h"
#include "core/trees/grower.h"

enum { MOST_ROUNDS = 48, MOST_STORED = 1024, ROWS_PER_STORED = 16, STEPS_PER_POLL = 256 };

// If a search led to few merges, most clusters would go stale again before their turn came. Then
// the next is only for those whose floors are below FLOORS_SEARCHED times the least target.
static const double STALE_PER_MERGE = 8, FLOORS_SEARCHED = 1.25;

// Follows a nearest-neighbour chain from each cluster, until it meets a stale one. `below` is
// scratch memory, for each cluster's predecessor on its chain.
static gk_status follow_chains(gk_call *call, const gk_forest *forest, int32_t *below) {
    for (int64_t i = 0; i < forest->count; i++) below[i] = -1; // Not on any chain yet.
    for (int32_t first = 0, steps = 0; first < forest->count; first++) {
        if (below[first] >= 0) continue;
        for (int32_t top = below[first] = first;;) {
            if ((steps = (steps + 1) % STEPS_PER_POLL) == 0) GK_TRY(gk_poll(call));
            gk_refresh(forest, top);
            const gk_node *node = forest->nodes + top;
            const int32_t next = node->nearest.to;
            if (forest->parents[top] == top) {
                gk_refresh(forest, next);
                if (!gk_may_merge(forest, top)) {
                    if (node->nearest.cost > node->floor || below[next] >= 0) break;
                    below[next] = top, top = next;
                    continue;
                }
                gk_merge_nearest(forest, top);
                gk_refresh(forest, next);
            }
            if (below[top] == top) break;
            top = below[top];
        }
    }
    return GK_OK;
}

// Where each merge must wait for the one before, as along a line of points that lie ever farther
// apart, a round makes only one. Such merges are made by one thread, on a copy of the forest.
static gk_status merge_in_turn(gk_grower *self, gk_forest *copy) {
    gk_call *call = self->call;
    const gk_forest *forest = &self->growth.forest;
    int64_t bytes;
    GK_TRY(gk_allocate_forest(call, copy, GK_HOST, &bytes));
    GK_TRY(gk_copy_bytes(call, copy->nodes, GK_HOST, forest->nodes, call->device, bytes));
    do {
        *copy->merged = 0;
        GK_TRY(follow_chains(call, copy, self->list));
        self->merged += *copy->merged;
    } while (*copy->merged);
    return gk_copy_bytes(call, forest->nodes, call->device, copy->nodes, GK_HOST, bytes);
}

static gk_status merge_listed(gk_grower *self) {
    for (int round = 0; round < MOST_ROUNDS; round++) {
        GK_TRY(gk_run_round(self, GK_STAGES(GK_CLAIM, GK_MERGE, GK_REFRESH),
                            self->growth.forest.count));
        if (!self->grew) return GK_OK;
    }
    gk_forest copy = self->growth.forest;
    const gk_status status = merge_in_turn(self, &copy);
    gk_release_host(self->call, copy.nodes);
    return status;
}

// Has the stale clusters search again. `merged` is how many merges the previous search allowed.
static gk_status search_stale(gk_grower *self, int64_t merged) {
    gk_growth *growth = &self->growth;
    const gk_forest *forest = &growth->forest;
    int64_t stale = 0, smallest = INT32_MAX, largest = 0;
    double target = INFINITY;
    for (int32_t i = 0; i < forest->count; i++) {
        const gk_node *node = self->nodes + i;
        smallest = gk_min(smallest, node->size), largest = gk_max(largest, node->size);
        if (node->floor >= node->nearest.cost) continue;
        self->list[stale++] = i;
        if (node->nearest.cost < target) target = node->nearest.cost;
    }
    const bool few = (double)stale > STALE_PER_MERGE * (double)merged;
    int64_t queries = 0;
    for (int64_t i = 0; i < stale; i++)
        if (!few || self->nodes[self->list[i]].floor < FLOORS_SEARCHED * target)
            self->list[queries++] = self->list[i];
    growth->least_target = target < INFINITY ? target : 0;
    growth->least_share = 0.5 / (double)largest, growth->greatest_share = 0.5 / (double)smallest;
    growth->radius = sqrt(growth->least_target * growth->greatest_share / 2);

    const int64_t lifts = growth->least_target > 0 ? GK_LIFTS : 0;
    const int64_t features = self->features + lifts;
    gk_array means = gk_dense(gk_mean_at(forest, 0) - lifts, GK_F64, self->call->device, 2,
                              (int64_t[]){forest->count, features});
    means.strides[0] = 8 * gk_doubles_of(forest);
    self->job = (gk_job){.metric = {.p = 2, .features = features, .input_features = features}};
    GK_TRY(gk_define_metric(&self->job.metric, "euclidean"));
    gk_search_among(self, &means);
    return gk_find_links(self, self->searched ? queries : 0, gk_min(GK_LISTED, forest->count - 1));
}

// The last clusters would take many searches, so the chain merges them on a stored matrix.
static gk_status merge_stored(gk_grower *self) {
    const gk_condensed *matrix = &self->growth.matrix;
    gk_merge *merges = self->merges + self->merged;
    GK_TRY(gk_run_round(self, GK_STAGES(GK_FILL), matrix->n));
    for (int32_t i = 0; i < matrix->n; i++) self->list[i] = self->nodes[i].size;
    GK_TRY(gk_find_merges(self->call, matrix, GK_WARD, self->list, merges));
    for (gk_merge *merge = merges; merge < merges + matrix->n - 1; merge++)
        merge->a = self->origins[merge->a], merge->b = self->origins[merge->b];
    return GK_OK;
}

gk_status gk_grow_ward(gk_grower *self) {
    const int64_t few = gk_max(gk_min(self->n / ROWS_PER_STORED, MOST_STORED), 2);
    GK_TRY(gk_keep_roots(self));
    int64_t before = 0;
    do {
        GK_TRY(search_stale(self, self->merged - before));
        before = self->merged;
        GK_TRY(merge_listed(self));
        GK_TRY(gk_keep_roots(self));
    } while (self->growth.forest.count > few);
    gk_condensed *matrix = &self->growth.matrix;
    *matrix = (gk_condensed){NULL, false, (int32_t)self->growth.forest.count};
    if (matrix->n == 1) return GK_OK;
    GK_TRY(gk_allocate(self->call, 8 * gk_condensed_start(matrix->n, matrix->n), &matrix->data));
    const gk_status status = merge_stored(self);
    gk_release(self->call, matrix->data);
    return status;
}
