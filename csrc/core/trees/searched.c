// A linkage without a matrix, from its rows to its tree.
#include "core/distance/search/screener.h"
#include "core/sums/sums.h"
#include "core/trees/grower.h"

enum { PROGRESS = 1000 };
enum { COPIES = 3 }; // Of the rows: held, without duplicates, and as queries.

// By some metrics, the distance between two rows can be NaN although all their others are finite. A
// search would never report that pair. So this sums each row's distances, to find the first row
// whose sum is not finite. A second pass puts that row in a group of its own, to find its partner.
static gk_status check_all_pairs(gk_grower *self) {
    const gk_metric *metric = &self->job.metric;
    if (!metric->skips && !isnan(metric->weights.least) && metric->finish != GK_RATIO &&
        metric->finish != GK_DICE_RATIO && metric->finish != GK_SOKALSNEATH)
        return GK_OK;
    const gk_type type = self->growth.single ? GK_F32 : GK_F64;
    const gk_array sums = gk_dense(self->merges, type, GK_HOST, 2, (int64_t[]){self->n, 2});
    int64_t rows[2] = {0};
    memset(self->labels, 0, 4 * self->n);
    for (int group = 0; group < 2; self->labels[rows[group++]] = 1) {
        GK_TRY(gk_distance_sums(self->call, &self->job, &(gk_groups){self->labels, 2, NAN, NULL},
                                &sums));
        while (isfinite(gk_load(sums.data + (2 * rows[group] + group) * sums.itemsize, type)))
            if (++rows[group] == self->n) return GK_OK;
    }
    return gk_fail_between(rows[0], rows[1]);
}

// Merges equal rows at once, since their many tied distances would slow every search.
static gk_status join_duplicates(gk_grower *self) {
    const gk_step_kind step = self->job.metric.step;
    if (step == GK_NOT_BOTH || step == GK_PRODUCT ||
        (step == GK_DICE && self->growth.rows.type != GK_BOOL))
        return GK_OK; // By these, equal rows need not be at the least distance.
    GK_TRY(gk_run_round(self, GK_STAGES(GK_HASH, GK_JOIN_EQUAL), self->n));
    if (!self->grew) return GK_OK;
    GK_TRY(gk_keep_roots(self));
    if (self->growth.forest.width) return GK_OK; // Ward searches its means, which have moved too.
    gk_array rows;
    memcpy(self->list, self->origins, 4 * self->growth.forest.count);
    GK_TRY(gk_gather(self, self->growth.forest.count, &self->distinct, &rows));
    gk_search_among(self, &rows);
    return GK_OK;
}

// Brings the rows to the back end. For ward they are `needed`. Single holds them only if there is
// room for copies too; otherwise it keeps its duplicates, and every search is for all rows.
static gk_status hold_rows(gk_grower *self, gk_operand *operand, bool needed) {
    gk_call *call = self->call;
    gk_array rows = operand->matrix.values;
    const int64_t bytes = gk_size(&rows) * rows.itemsize, wanted = 2 * COPIES * bytes;
    int64_t budget = wanted;
    if (call->device != GK_HOST || call->memory_limit || operand->matrix.read)
        GK_TRY(gk_budget(call, wanted, &budget));
    const bool plain = !operand->matrix.mask.ndim && !operand->matrix.bits.data;
    if (!needed && (budget < wanted || !plain)) return GK_OK;
    if (!needed && call->memory_limit) call->memory_limit -= COPIES * bytes;
    operand->space->projection.data = NULL; // Each search projects them.
    operand->space->metric.features = rows.shape[1];
    GK_TRY(gk_operand_hold(call, operand, GK_AS_VALUES, budget / 4));
    const gk_rows held = operand->whole.rows;
    rows = gk_dense((void *)held.data, held.type, call->device, 2, rows.shape);
    rows.strides[0] = held.row_stride, rows.strides[1] = held.feature_stride;
    gk_search_among(self, &rows);
    self->growth.rows = held; // The array cannot describe packed bits, which ward loads from.
    return GK_OK;
}

static gk_status grow(gk_grower *self, gk_operands *operands, bool ward, double (*tree)[4]) {
    gk_call *call = self->call;
    gk_growth *growth = &self->growth;
    const int64_t n = self->n, features = self->job.metric.features;
    GK_TRY(gk_allocate_host(call, n * (sizeof(gk_node) + sizeof(gk_merge) + 16), &self->nodes));
    self->merges = (gk_merge *)(self->nodes + n);
    self->origins = (int32_t *)(self->merges + n);
    self->list = self->origins + n, self->labels = self->list + n;
    for (int32_t i = 0; i < n; i++) self->origins[i] = i;

    int64_t bytes;
    growth->forest = (gk_forest){
        .count = n, .room = GK_LISTED * (1 + ward), .width = ward * gk_round_up(features, 4)};
    GK_TRY(gk_allocate_forest(call, &growth->forest, call->device, &bytes));
    GK_TRY(gk_allocate(call, 4 * n, &self->sent));
    GK_TRY(hold_rows(self, operands->sides[GK_B], ward));
    if (ward) GK_TRY(gk_vector_hold(call, &operands->space.weights, features));
    growth->weights = operands->space.weights.data;
    if (!ward) GK_TRY(check_all_pairs(self));
    GK_TRY(gk_run_round(self, GK_STAGES(GK_LOAD), n));
    if (growth->features) GK_TRY(join_duplicates(self));
    GK_TRY(ward ? gk_grow_ward(self) : gk_grow_single(self));
    return gk_label_merges(call, self->merges, (int32_t)n, tree);
}

// The first search is half of the progress, and the merges are the other half.
static gk_status report(void *context, int64_t done, int64_t total) {
    const gk_grower *self = context;
    const double halves = self->searched ? 1 + (double)self->merged / (double)self->n
                                         : (double)done / (double)(total + 1);
    return self->outer.report(self->outer.context, (int64_t)(halves * PROGRESS), 2 * PROGRESS);
}

gk_status gk_grow_tree(gk_call *call, gk_job *job, gk_method method, gk_type type,
                       double (*tree)[4]) {
    const int64_t n = job->b.values.shape[0];
    const gk_result result = {.pairs = (double)n * (double)n,
                              .single = type == GK_F32 && method == GK_SINGLE};
    gk_screen_kind screen;
    const bool screens = gk_choose_screen(job, &screen);
    GK_TRY(gk_plan_device(call, job, &result, screens ? &screen : NULL, GK_LISTED));

    gk_grower self = {call, *job, .n = n, .features = job->metric.features, .outer = *call};
    self.growth.single = result.single;
    call->report = report, call->context = &self;
    gk_operands operands;
    gk_operands_open(&operands, job);
    const gk_status status = grow(&self, &operands, method == GK_WARD, tree);
    gk_operands_close(call, &operands);
    void *const memory[] = {self.growth.forest.nodes, self.growth.older.nodes, self.sent,
                            self.distinct};
    for (int i = 0; i < 4; i++) gk_release(call, memory[i]);
    gk_release_host(call, self.nodes);
    call->report = self.outer.report, call->context = self.outer.context;
    return status;
}
