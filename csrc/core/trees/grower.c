// What single and ward linkage share when they have no matrix: the forest, and its searches.
#include "core/trees/grower.h"

#include "core/trees/chain.h"

gk_status gk_allocate_forest(gk_call *call, gk_forest *forest, int device, int64_t *bytes) {
    const int64_t count = forest->count, doubles = gk_doubles_of(forest);
    *bytes = 16 + count * (sizeof(gk_node) + forest->room * sizeof(gk_link) + 8 * doubles + 20);
    GK_TRY((device == GK_HOST ? gk_allocate_host : gk_allocate)(call, *bytes, &forest->nodes));
    forest->links = (gk_link *)(forest->nodes + count);
    forest->means = (double *)(forest->links + count * forest->room);
    forest->merged = (int64_t *)(forest->means + count * doubles);
    forest->undefined = (uint64_t *)forest->merged + 1;
    forest->claims = forest->undefined + 1;
    forest->parents = (int32_t *)(forest->claims + 2 * count);
    return GK_OK;
}

static gk_status run_stage(gk_grower *self, gk_forest_stage stage, int64_t items) {
    self->growth.stage = stage;
    return self->call->backend->trees->grow(self->call, &self->growth, items);
}

gk_status gk_run_round(gk_grower *self, const gk_forest_stage *stages, int64_t items) {
    gk_call *call = self->call;
    const gk_forest *forest = &self->growth.forest;
    GK_TRY(call->backend->memory->zero(call, forest->merged, 16 * (1 + forest->count)));
    for (; *stages != GK_NO_STAGE; stages++) GK_TRY(run_stage(self, *stages, items));
    struct {
        int64_t merged;
        uint64_t undefined;
    } found;
    GK_TRY(gk_copy_words(call, &found, GK_HOST, forest->merged, call->device, 2));
    if (found.undefined == GK_OVERFLOWED) return gk_fail_to_merge(false);
    if (found.undefined)
        return gk_fail_between(self->origins[~found.undefined >> 32],
                               self->origins[(uint32_t)~found.undefined]);
    self->merged += found.merged;
    self->grew = found.merged > 0;
    return gk_poll(call);
}

static gk_status send_list(gk_grower *self, int64_t count) {
    self->growth.list = self->sent;
    return gk_copy_bytes(self->call, self->sent, self->call->device, self->list, GK_HOST,
                         4 * count);
}

gk_status gk_fetch_nodes(gk_grower *self) {
    const gk_forest *forest = &self->growth.forest;
    return gk_copy_bytes(self->call, self->nodes, GK_HOST, forest->nodes, self->call->device,
                         forest->count * sizeof(gk_node));
}

gk_status gk_keep_roots(gk_grower *self) {
    gk_growth *growth = &self->growth;
    const int64_t count = growth->forest.count;
    int32_t *origins = self->origins, roots = 0;
    GK_TRY(gk_fetch_nodes(self));
    gk_merge *next = self->merges + self->n - count;
    for (int64_t i = 0; i < count; i++) {
        const gk_merge merge = self->nodes[i].merge;
        if (merge.a != merge.b)
            *next++ = (gk_merge){origins[merge.a], origins[merge.b], merge.height};
    }
    for (int64_t i = 0; i < count; i++) {
        self->list[i] = roots;
        if (self->nodes[i].merge.a != self->nodes[i].merge.b) continue;
        origins[roots] = origins[i];
        self->nodes[roots++] = self->nodes[i];
    }
    if (roots == count) return GK_OK;
    int64_t bytes;
    growth->older = growth->forest;
    growth->forest.count = roots;
    GK_TRY(gk_allocate_forest(self->call, &growth->forest, self->call->device, &bytes));
    GK_TRY(send_list(self, count));
    GK_TRY(run_stage(self, GK_MOVE, count));
    gk_release(self->call, growth->older.nodes);
    growth->older.nodes = NULL;
    return GK_OK;
}

void gk_search_among(gk_grower *self, const gk_array *rows) {
    self->job.a = self->job.b = (gk_matrix){.values = *rows, .chunk = {1, 1}};
    self->growth.rows = gk_rows_of_array(rows);
    self->growth.features = rows->shape[1];
    self->growth.itemsize = rows->itemsize;
}

gk_status gk_gather(gk_grower *self, int64_t count, char **memory, gk_array *rows) {
    gk_growth *growth = &self->growth;
    GK_TRY(gk_allocate(self->call, count * growth->features * growth->itemsize, (void *)memory));
    *rows = gk_dense(growth->gathered = *memory, growth->rows.type, self->call->device, 2,
                     (int64_t[]){count, growth->features});
    GK_TRY(send_list(self, count));
    return run_stage(self, GK_GATHER, count);
}

static gk_status find_links(gk_grower *self, int64_t count, int64_t k, char **queries) {
    gk_call *call = self->call;
    gk_growth *growth = &self->growth;
    gk_job job = self->job;
    job.self = count == 0;
    if (count) GK_TRY(gk_gather(self, count, queries, &job.a.values));
    if (job.self) job.labels[GK_A] = job.labels[GK_B], growth->list = NULL;
    if (growth->least_target > 0) GK_TRY(run_stage(self, GK_LIFT, growth->forest.count));

    int64_t shape[] = {job.a.values.shape[0], growth->k = k};
    GK_TRY(gk_allocate(call, 16 * shape[0] * k, &growth->indices));
    growth->distances = growth->indices + shape[0] * k;
    const gk_array indices = gk_dense(growth->indices, GK_I64, call->device, 2, shape);
    const gk_array distances =
        gk_dense(growth->distances, growth->single ? GK_F32 : GK_F64, call->device, 2, shape);
    call->done = 0;
    GK_TRY(gk_neighbours(call, &job, &distances, &indices));
    self->searched = true;
    return gk_run_round(self, GK_STAGES(GK_ADOPT), shape[0]);
}

gk_status gk_find_links(gk_grower *self, int64_t count, int64_t k) {
    char *queries = NULL;
    const gk_status status = find_links(self, count, k, &queries);
    gk_release(self->call, queries);
    gk_release(self->call, self->growth.indices);
    self->growth.indices = NULL;
    return status;
}
