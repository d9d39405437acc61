// Screen, then refine: a product of rounded rows rules out nearly all pairs, and only the rest are
// measured.
#include "core/distance/search/bounds.h"
#include "core/distance/search/screener.h"
#include "core/distance/search/search.h"

static gk_status fetch(gk_screener *self, gk_side side, int64_t first, int64_t count,
                       gk_rows *rows) {
    return gk_operand_fetch(self->search->call, self->search->operands[side], &self->cursors[side],
                            (gk_span){first, count, 0, self->screen.metric.features}, rows);
}

static const int32_t *labels_from(const gk_screener *self, gk_side side, int64_t first) {
    return self->search->labels[side] ? self->search->labels[side] + first : NULL;
}

static gk_status fetch_chunk(gk_screener *self, int64_t first) {
    gk_call *call = self->search->call;
    gk_rounded_rows *rounded = &self->search->operands[GK_B]->rounded;
    gk_rows *rows = &self->screen.rows.given;
    rounded->first = first;
    self->screen.rows.given_labels = labels_from(self, GK_B, first);
    GK_TRY(fetch(self, GK_B, first, gk_min(self->chunk, self->search->rows - first), rows));
    if (!self->copies || rows->feature_stride == gk_itemsize(rows->type)) return GK_OK;
    const int64_t shape[2] = {rows->count, self->screen.metric.features};
    gk_array given = gk_dense((void *)rows->data, rows->type, call->device, 2, shape);
    if (!rounded->copy) GK_TRY(gk_allocate(call, gk_size(&given) * given.itemsize, &rounded->copy));
    const gk_array copy = gk_dense(rounded->copy, rows->type, call->device, 2, shape);
    given.strides[0] = rows->row_stride, given.strides[1] = rows->feature_stride;
    *rows = gk_rows_of_array(&copy);
    return call->backend->memory->copy(call, &copy, &given, NULL);
}

// Carves a side's arrays out of `memory`, and returns their end.
static char *lay_out(const gk_screener *self, gk_screen_side *side, int64_t positions,
                     char *memory) {
    side->values = memory;
    side->low = (float *)(memory + positions * self->value_bytes);
    side->high = side->low + positions;
    side->origins = (int32_t *)(side->high + positions);
    int32_t *rest = side->origins + positions;
    if (self->search->labels[GK_B]) side->labels = rest, rest += positions;
    if (self->method == GK_FUSED) {
        side->sums = rest;
        side->scales = (float *)(rest + positions);
        rest += 2 * positions;
    }
    if (self->screen.metric.finish == GK_ANGLE) side->maps = (gk_row_map *)rest;
    return memory + positions * self->position_bytes;
}

static void lay_out_rows(gk_screener *self, char *memory) {
    gk_screen_side *rows = &self->screen.rows;
    rows->positions = gk_round_up(self->chunk, GK_SCREEN_PANEL);
    self->screen.frame = (double *)lay_out(self, rows, rows->positions, memory);
}

static gk_status allocate_queries(gk_screener *self) {
    gk_screen *screen = &self->screen;
    const int64_t band = self->collector.band, bytes = self->position_bytes + self->query_bytes;
    GK_TRY(gk_allocate(self->search->call, band * bytes, &self->memory));
    screen->limits = (gk_limit *)lay_out(self, &screen->queries, band, self->memory);
    screen->minima = (float *)(screen->limits + band);
    self->fused.ends = (int32_t *)(screen->minima + band * screen->bins);
    return GK_OK;
}

// A factor with no divisor in common with `count`, so that p * factor % count visits every row. One
// near the golden section of `count` spreads any run of positions most evenly over the rows.
static int64_t scramble_for(int64_t count) {
    for (int64_t factor = (int64_t)(0.6180339887498949 * (double)count);; factor++) {
        int64_t divisor = count;
        for (int64_t rest = factor; rest > 0;) {
            const int64_t next = divisor % rest;
            divisor = rest, rest = next;
        }
        if (divisor == 1) return factor;
    }
}

// The mean binary logarithm of the norms of a side's first rows, but for a constant; or NaN. For
// negative_dot a row's `high` grows as its squared norm, unless the row is all but 0 or not finite.
static gk_status find_log_norm(gk_call *call, const gk_screen_side *side, double *mean) {
    float highs[GK_FRAME_ROWS];
    GK_TRY(gk_copy_words(call, highs, GK_HOST, side->high, call->device, sizeof highs / 8));
    double sum = 0, count = 0;
    for (int i = 0; i < GK_FRAME_ROWS; i++)
        if (highs[i] > 1e-11f && highs[i] < GK_NEVER) sum += log2f(highs[i]) / 2, count++;
    *mean = sum / count;
    return GK_OK;
}

// negative_dot's bounds are tight only between rows of like norms, and a query's scale changes none
// of its neighbours. The nearest rows are among the longer ones, so this aims at twice their norm.
static gk_status balance_queries(gk_call *call, gk_screen *screen) {
    double rows, queries;
    GK_TRY(find_log_norm(call, &screen->rows, &rows));
    for (int tries = 0; tries < 3; tries++) { // Values that left float16's range mislead it.
        GK_TRY(find_log_norm(call, &screen->queries, &queries));
        if (!(fabs(rows + 1 - queries) > 1.5)) break;
        screen->queries.exponent += (int)lround(rows + 1 - queries);
        GK_TRY(call->backend->search->pack(call, screen, &screen->queries));
    }
    return GK_OK;
}

static gk_status pack(gk_screener *self, gk_screen_side *side, bool scrambled) {
    const int64_t panel = side == &self->screen.rows ? GK_SCREEN_PANEL : self->collector.panel;
    side->positions = gk_round_up(side->given.count, panel);
    side->scramble = scrambled ? scramble_for(side->given.count) : 1;
    if (self->skips)
        GK_TRY(side == &self->screen.rows ? gk_order_side(self, GK_B) : gk_list_visits(self));
    GK_TRY(self->ops->pack(self->search->call, &self->screen, side));
    const bool balances =
        self->screen.metric.is_dot && side == &self->screen.queries && !self->search->job->self;
    return balances ? balance_queries(self->search->call, &self->screen) : GK_OK;
}

static gk_status round_rows(gk_screener *self, char *memory) {
    lay_out_rows(self, memory);
    if (!gk_is_of_bits(self->screen.kind))
        GK_TRY(self->ops->find_frame(self->search->call, &self->screen));
    return pack(self, &self->screen.rows, true);
}

// Gives each query a bound that then stays fixed: its k-th distance to one row in `stride`.
static gk_status bound_by_sample(gk_screener *self, gk_band *band, int64_t row) {
    const gk_search *search = self->search;
    gk_call *call = search->call;
    const gk_selection selection = gk_selection_at(search, band->lists, row);
    const gk_sorting sorting = {gk_ceil_div(search->rows, self->stride), search->k, .ties = true};
    self->fused.k = search->k;
    GK_TRY(self->collector.collect(&self->collector, 0, self->stride, &selection));
    self->fused.k = 0;
    // A fused walk has tightened the bounds itself.
    if (self->method == GK_SCAN) GK_TRY(self->ops->sort(call, &band->lists, sorting));
    return gk_band_reset(call, band, band->lists.count, band->lists.capacity);
}

static gk_status start(gk_collector *collector, gk_band *band, int64_t row) {
    gk_screener *self = (gk_screener *)collector;
    const gk_search *search = self->search;
    gk_call *call = search->call;
    gk_screen *screen = &self->screen;
    const int64_t count = band->lists.count;
    if (search->job->self && self->chunk == search->rows)
        self->band = gk_subrows(screen->rows.given, row, count, 0);
    else
        GK_TRY(fetch(self, GK_A, row, count, &self->band));
    screen->queries.given = self->band;
    screen->queries.given_labels = labels_from(self, GK_A, row);
    if (self->method != GK_IN_STEPS || !search->k) GK_TRY(gk_bound_by_radius(search, band, row));
    if (self->method != GK_IN_STEPS)
        return search->k && self->stride ? bound_by_sample(self, band, row) : GK_OK;
    GK_TRY(pack(self, &screen->queries, false));
    self->lists = band, self->row = row;
    if (self->skips) return gk_bound_visits(self, band->lists.bounds);
    if (self->folds) {
        GK_TRY(gk_band_open(call, &self->ranking, 1));
        GK_TRY(gk_band_reset(call, &self->ranking, 1, count));
        screen->ranking = self->ranking.lists;
    }
    GK_TRY(self->ops->bound(call, screen, search->k ? self->k : 0, band->lists.bounds));
    if (!self->folds) return GK_OK;
    return self->ops->sort(call, &screen->ranking, (gk_sorting){.longest = count});
}

static int64_t panels_of(const gk_screener *self, int64_t stride) {
    return gk_ceil_div(self->screen.rows.given.count, stride * GK_SCREEN_PANEL);
}

// Takes some of the band's queries through every chunk of the rows.
static gk_status fuse(gk_screener *self, int64_t first, int64_t stride, gk_selection selection) {
    const gk_search *search = self->search;
    gk_screen *screen = &self->screen;
    gk_fused_walk *walk = &self->fused;
    const int64_t count = selection.lists.count;
    walk->symmetric = search->job->self && !self->skips && !search->radii &&
                      count == search->rows && self->chunk == search->rows && stride == 1;
    screen->queries.given = gk_subrows(self->band, first, count, 0);
    screen->queries.given_labels = selection.excluded.queries;
    GK_TRY(pack(self, &screen->queries, walk->symmetric));
    for (int64_t row = 0; row < search->rows && walk->credit >= 0; row += self->chunk) {
        if (row != search->operands[GK_B]->rounded.first) {
            GK_TRY(fetch_chunk(self, row));
            GK_TRY(pack(self, &screen->rows, true));
        }
        walk->panels = panels_of(self, stride);
        selection.first_index = row;
        GK_TRY(self->ops->fuse(search->call, screen, walk, &selection));
    }
    self->collector.gave_up = walk->credit < 0;
    return GK_OK;
}

// Packs the queries again: in the order of the ranking, or else in their own.
static gk_status reorder_queries(gk_screener *self, bool ranked) {
    gk_call *call = self->search->call;
    gk_screen_side *queries = &self->screen.queries;
    const int64_t *count = &queries->given.count;
    const gk_array order = gk_dense(queries->origins, GK_I32, call->device, 1, count);
    gk_array rows = gk_dense(&self->screen.ranking.entries->index, GK_I64, call->device, 1, count);
    rows.strides[0] = GK_ENTRY_BYTES;
    if (ranked) GK_TRY(call->backend->memory->copy(call, &order, &rows, NULL));
    queries->order = ranked ? queries->origins : NULL;
    self->folded = ranked;
    return pack(self, queries, false);
}

// Collects and refines all the queries' lists, taking each pair once.
static gk_status fold(gk_screener *self, const gk_selection *selection) {
    gk_call *call = self->search->call;
    const gk_lists *lists = &selection->lists;
    gk_screen folded = self->screen;
    folded.rows = folded.queries, folded.folded = true;
    GK_TRY(self->ops->collect(call, &folded, 0, panels_of(self, 1), selection));
    GK_TRY(gk_mark_lists(call, lists));
    GK_TRY(self->ops->refine(call, &folded, 0, selection, lists->capacity));
    return call->backend->memory->zero(call, lists->marks, 8 * lists->count);
}

// Collects and refines for a screen that skips. Its queries are in their tree's order, so it always
// takes the whole band. Lists that were not asked for have no room, and so keep nothing.
static gk_status visit(gk_screener *self) {
    gk_selection all = gk_selection_at(self->search, self->lists->lists, self->row);
    all.overflowed = self->lists->overflowed;
    GK_TRY(self->ops->collect(self->search->call, &self->screen, 0, panels_of(self, 1), &all));
    return self->ops->refine(self->search->call, &self->screen, 0, &all, all.lists.capacity);
}

static gk_status collect(gk_collector *collector, int64_t first, int64_t stride,
                         const gk_selection *selection) {
    gk_screener *self = (gk_screener *)collector;
    gk_call *call = self->search->call;
    if (self->method == GK_SCAN) return self->ops->scan(call, &self->screen, stride, selection);
    if (self->method == GK_FUSED) return fuse(self, first, stride, *selection);
    if (self->skips) return collector->gave_up ? GK_OK : visit(self);
    const bool folds = self->folds && collector->whole;
    if (folds != self->folded) GK_TRY(reorder_queries(self, folds));
    if (folds) return fold(self, selection);
    return self->ops->collect(call, &self->screen, first, panels_of(self, stride), selection);
}

static gk_status refine(gk_collector *collector, int64_t first, const gk_selection *selection,
                        int64_t longest) {
    gk_screener *self = (gk_screener *)collector;
    if (self->method != GK_IN_STEPS || self->folded || self->skips) return GK_OK;
    return self->ops->refine(self->search->call, &self->screen, first, selection, longest);
}

// Assigns ever larger bands, until one has too many candidates. Hard data thus wastes little.
static gk_status assign(gk_screener *self) {
    gk_search *search = self->search;
    gk_screen *screen = &self->screen;
    for (int64_t band = GK_LEAST_ASSIGNED_QUERIES; search->answered < search->queries; band *= 16) {
        band = gk_min(gk_min(band, self->collector.band), search->queries - search->answered);
        const int64_t pairs = band * search->rows;
        int64_t measured;
        gk_destination to;
        GK_TRY(fetch(self, GK_A, search->answered, band, &screen->queries.given));
        GK_TRY(pack(self, &screen->queries, false));
        GK_TRY(gk_open_nearest(search, band, &to));
        GK_TRY(self->ops->assign(search->call, screen, &to, &measured));
        GK_TRY(gk_send_results(search));
        gk_advance(search->call, pairs * screen->metric.features);
        GK_TRY(gk_poll(search->call));
        if ((double)measured > self->collector.dearest_share * (double)pairs) break;
    }
    return GK_OK;
}

// Brings the weights and the first chunk of rows to the back end.
static gk_status open_rows(gk_screener *self) {
    gk_call *call = self->search->call;
    gk_screen *screen = &self->screen;
    gk_operand *rows = self->search->operands[GK_B];
    GK_TRY(gk_vector_hold(call, &rows->space->weights, screen->metric.features));
    screen->weights = rows->space->weights.data;
    if (self->chunk == self->search->rows && !rows->matrix.held) {
        rows->matrix.kept_bytes = gk_held_bytes(call, &rows->matrix, GK_AS_VALUES);
        GK_TRY(gk_operand_hold(call, rows, GK_AS_VALUES, self->collector.bytes / 4));
    }
    return fetch_chunk(self, 0);
}

static gk_status run(gk_screener *self) {
    gk_operand *rows = self->search->operands[GK_B];
    GK_TRY(open_rows(self));
    if (self->kept) {
        lay_out_rows(self, rows->matrix.prepared);
    } else if (self->method != GK_SCAN) {
        GK_TRY(gk_allocate(self->search->call, gk_rounded_bytes(self), &rows->rounded.memory));
        GK_TRY(round_rows(self, rows->rounded.memory));
    }
    if (self->method != GK_SCAN) GK_TRY(allocate_queries(self));
    return self->method == GK_ASSIGN ? assign(self)
                                     : gk_search_bounded(self->search, &self->collector);
}

static gk_screener screener_for(gk_search *search, gk_screen_kind kind) {
    return (gk_screener){
        .collector = {.start = start, .collect = collect, .refine = refine},
        .search = search,
        .ops = search->call->backend->search,
        .screen = {.metric = search->job->metric, .kind = kind, .single = search->result.single},
        .skips = search->skips.engine == GK_SKIPPING_SCREEN,
        .k = search->k + (search->job->self && !search->labels[GK_B]),
        .cursors = {{GK_A, .plain = true}, {GK_B, .plain = true}}};
}

static gk_status attempt(gk_search *search, gk_screen_kind kind, bool kept) {
    gk_call *call = search->call;
    if (search->answered == search->queries) return GK_OK;
    gk_screener self = screener_for(search, kind);
    self.kept = kept;
    GK_TRY(gk_plan_screen(&self));
    if (self.collector.band == 0) return GK_OK;

    const int64_t answered = search->answered;
    const gk_status status = run(&self);
    if (search->answered > answered)
        call->engines |= 1U << (self.skips ? GK_SKIPPING_SCREEN : GK_SCREEN);
    for (int side = GK_A; side <= GK_B; side++) gk_release(call, self.trees[side].tree.order);
    gk_band_close(call, &self.visits);
    gk_release(call, self.memory);
    gk_band_close(call, &self.ranking);
    gk_cursor_close(call, &self.cursors[GK_A]);
    gk_cursor_close(call, &self.cursors[GK_B]);
    gk_operand_drop_rounded(call, search->operands[GK_B]);
    return status;
}

gk_status gk_search_screened(gk_search *search) {
    const gk_job *job = search->job;
    gk_screen_kind kind, kept;
    if (!gk_choose_screen(job, &kind)) return GK_OK;
    if (search->skips.engine == GK_SKIPPING_SCREEN) GK_TRY(attempt(search, kind, false));
    search->skips.engine = GK_ANY_ENGINE; // For the queries that it left.
    // An index's rows have no labels, and as bits they serve only queries that are booleans too.
    if (job->b.prepared && !search->labels[GK_B] &&
        gk_choose_kept_screen(search->call, job, &kept) &&
        gk_is_of_bits(kept) == gk_is_of_bits(kind))
        GK_TRY(attempt(search, kept, true));
    // The coarse screen is twice as fast, but rules out too little of tight clusters.
    if (kind == GK_HALF_SCREEN) GK_TRY(attempt(search, GK_COARSE_SCREEN, false));
    return attempt(search, kind, false);
}

gk_status gk_prepare_rows(gk_call *call, gk_job *job, int64_t *bytes, char *memory) {
    gk_operands operands;
    gk_search search = {
        .call = call, .operands = operands.sides, .job = job, .rows = job->b.values.shape[0]};
    gk_screen_kind kind;
    *bytes = 0;
    GK_TRY(gk_begin(call, NULL));
    GK_TRY(gk_weigh(call, job));
    gk_operands_open(&operands, job);
    gk_status status = gk_keeps_tree(call, job) ? gk_keep_tree(&search, bytes, memory) : GK_OK;
    if (search.rows > 0 && gk_choose_kept_screen(call, job, &kind)) {
        gk_screener self = screener_for(&search, kind);
        *bytes = gk_plan_kept_rows(&self);
        if (memory) status = open_rows(&self);
        if (memory && status == GK_OK) status = round_rows(&self, memory);
    }
    gk_operands_close(call, &operands);
    return status;
}
