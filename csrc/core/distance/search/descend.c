// A search in which each query descends a k-d tree of the rows. For a radius, a first descent only
// counts, and a second fills lists that fit.
#include "core/distance/search/bounded.h"
#include "core/distance/search/search.h"

enum { MOST_BAND_BYTES = 1 << 30 };

typedef struct {
    gk_collector collector;
    gk_search *search;
    gk_kd_job job, queries;
    gk_cursor cursor;
    int64_t row; // The band's first query.
} descender;

static gk_status start(gk_collector *collector, gk_band *band, int64_t row) {
    ((descender *)collector)->row = row;
    return gk_bound_by_radius(((descender *)collector)->search, band, row);
}

// The queries go in the order of their own tree, so that each finds in the caches what the last
// read.
static gk_status collect(gk_collector *collector, int64_t first, int64_t stride,
                         const gk_selection *selection) {
    descender *self = (descender *)collector;
    const gk_search *search = self->search;
    gk_call *call = search->call;
    gk_kd_job *job = &self->job, *own = &self->queries;
    const gk_span span = {self->row + first, selection->lists.count, 0,
                          job->screen.metric.features};
    (void)stride; // Always 1, as `preview` is 0.
    job->queries = job->tree, job->selection = *selection;
    if (!search->job->self || span.rows < search->rows) {
        gk_release(call, own->tree.order);
        *own = (gk_kd_job){.screen = job->screen, .tree.leaf = GK_POINT_LEAF};
        GK_TRY(
            gk_operand_fetch(call, search->operands[GK_A], &self->cursor, span, &own->tree.rows));
        GK_TRY(gk_build_tree(call, own));
        job->queries = own->tree;
    }
    int64_t spent;
    GK_TRY(gk_stage_of(call, job, GK_DESCEND, span.rows, search->skips.visits));
    GK_TRY(gk_copy_words(call, &spent, GK_HOST, job->spent.lengths, call->device, 1));
    collector->gave_up = (double)spent > job->allowance;
    return GK_OK;
}

static gk_kd_job job_for(const gk_search *search) {
    return (gk_kd_job){
        .screen = {.metric = search->job->metric, .single = search->result.single},
        .tree = {{.count = search->rows}, search->labels[GK_B], .leaf = GK_POINT_LEAF},
        .k = search->k,
        .allowance = search->skips.allowance};
}

// Brings the weights and the rows to the back end.
static gk_status hold(const gk_search *search, gk_kd_job *job, int64_t piece_bytes) {
    gk_call *call = search->call;
    gk_operand *rows = search->operands[GK_B];
    GK_TRY(gk_vector_hold(call, &rows->space->weights, job->screen.metric.features));
    if (!rows->matrix.held)
        rows->matrix.kept_bytes = gk_held_bytes(call, &rows->matrix, GK_AS_VALUES);
    GK_TRY(gk_operand_hold(call, rows, GK_AS_VALUES, piece_bytes));
    job->screen.weights = rows->space->weights.data, job->tree.rows = rows->whole.rows;
    return GK_OK;
}

gk_status gk_keep_tree(gk_search *search, int64_t *bytes, char *memory) {
    gk_kd_job job = job_for(search);
    *bytes = gk_place_tree(&job, memory);
    if (memory) GK_TRY(hold(search, &job, 0));
    return memory ? gk_build_tree(search->call, &job) : GK_OK;
}

static gk_status run(descender *self) {
    gk_search *search = self->search;
    gk_call *call = search->call;
    gk_kd_job *job = &self->job;
    const int64_t features = job->screen.metric.features,
                  tree = gk_tree_bytes(features, GK_POINT_LEAF);
    const int64_t fixed = gk_held_bytes(call, &search->job->b, GK_AS_VALUES) +
                          !search->skips.kept * (search->rows + GK_POINT_LEAF) * tree;
    const int64_t own = tree + 16 * features + GK_BAND_BYTES + gk_delivery_bytes(search, search->k);
    const int64_t each = own + (search->k ? search->k * GK_ENTRY_BYTES : own);
    int64_t budget;
    GK_TRY(gk_budget(call, fixed + gk_min(search->queries * each, MOST_BAND_BYTES), &budget));
    const int64_t fitting = (budget - fixed) / each;
    if (fitting < gk_min(search->queries, GK_POINT_LEAF)) return GK_OK;
    self->collector.band = gk_ceil_div(search->queries, gk_ceil_div(search->queries, fitting));
    self->collector.bytes = fixed + self->collector.band * own;

    if (search->skips.kept) gk_place_tree(job, search->job->b.prepared);
    GK_TRY(hold(search, job, fixed / 4));
    if (!search->skips.kept) GK_TRY(gk_build_tree(call, job));
    GK_TRY(gk_allocate(call, 8, &job->spent.lengths));
    GK_TRY(call->backend->memory->zero(call, job->spent.lengths, 8));
    return gk_search_bounded(search, &self->collector);
}

gk_status gk_search_descending(gk_search *search) {
    gk_call *call = search->call;
    descender self = {.collector = {.panel = 1,
                                    .capacity = search->k,
                                    .dearest_share = 1,
                                    .notes = search->k > 0,
                                    .start = start,
                                    .collect = collect},
                      .search = search,
                      .job = job_for(search),
                      .cursor = {GK_A, .plain = true}};
    const gk_status status = run(&self);
    if (search->answered > 0) call->engines |= 1U << GK_KD_TREE;
    if (!search->skips.kept) gk_release(call, self.job.tree.order);
    gk_release(call, self.queries.tree.order);
    gk_release(call, self.job.spent.lengths);
    gk_cursor_close(call, &self.cursor);
    return status;
}
