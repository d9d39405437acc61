// The k nearest rows, by the distance engines. They serve every metric and input.
//
// A query's first bound, its seed, is its k-th distance in a sample of one row in `stride`. The
// bound then tightens after each block. So a query lists about k * stride pairs, however the rows
// are ordered.
//
// Among a set's own rows, each pair is computed once if there is memory for every row's list. A
// query then meets the rows before it as a column of their blocks, and those after it as a row. So
// in either walk, a later block brings it only later rows.
#include <float.h>

#include "core/distance/driver/driver.h"
#include "core/distance/search/search.h"

// Listing and sorting one pair takes as long as this many terms, on either back end.
static const double ENTRY_TERMS = 400;
// Listing fewer pairs of a sample takes less time than sampling it in turn.
static const int64_t FEW_ENTRIES = 1 << 22;
// Two computations of a distance differ by less than this share: three times the contract's error.
static const double FLOAT_DISCREPANCY = 3e-5, DOUBLE_DISCREPANCY = 3e-12;

// One walk of a band of queries over the rows, or over a sample of them.
typedef struct {
    gk_consumer consumer;
    gk_search *search;
    gk_driver *driver;
    gk_band *band;
    int64_t row;     // The band's first query.
    int64_t spacing; // It has one in so many of the search's rows.
    int64_t stride;  // Of the sample that seeds it; or 0.
    bool mutual;     // The band is all the rows, and each pair serves both of its own.
    bool unsorted;   // The lists were not sorted after the last block.
} sweep;

static int64_t rows_of(const sweep *self) {
    return self->driver->job.b.values.shape[0];
}

static gk_status walk(sweep *self, int64_t row, int64_t rows, int64_t column, int64_t columns) {
    const gk_region region = {row, rows, column, columns, self->mutual ? 1 : GK_ALL_PAIRS};
    return rows && columns ? gk_walk(self->driver, &self->consumer, region) : GK_OK;
}

static gk_status open_block(gk_consumer *consumer, int64_t row, int64_t column,
                            gk_epilogue *epilogue) {
    const sweep *self = (sweep *)consumer;
    gk_select_block(self->search, &self->band->lists, self->row, row, column, epilogue);
    epilogue->selection.excluded.stride = self->spacing;
    epilogue->selection.overflowed = self->band->overflowed;
    return GK_OK;
}

// Repeats a block that overflowed a list: in halves, or in quarters if its columns have lists too.
// The bounds tighten after each part, and a list always has room for one panel.
static gk_status walk_parts(sweep *self, int64_t row, int64_t rows, int64_t column,
                            int64_t columns) {
    const int64_t panel = self->driver->plan.rates.panel;
    const int64_t unit = columns > panel || (self->mutual && rows > panel) ? panel : 1;
    const int64_t left = gk_min(gk_round_up(gk_ceil_div(columns, 2), unit), columns);
    const int64_t top = self->mutual ? gk_min(gk_round_up(gk_ceil_div(rows, 2), unit), rows) : rows;
    GK_TRY(walk(self, row, top, column, left));
    GK_TRY(walk(self, row, top, column + left, columns - left));
    GK_TRY(walk(self, row + top, rows - top, column, left));
    return walk(self, row + top, rows - top, column + left, columns - left);
}

// Has a sort leave seeds. A pair of a sample may round a little larger in the full search, and must
// still be within its seed. For angles, dice and jensenshannon that error is absolute.
static void widen(const gk_search *search, gk_sorting *sorting) {
    const gk_finish_kind finish = search->job->metric.finish;
    const double error = search->result.single ? FLOAT_DISCREPANCY : DOUBLE_DISCREPANCY;
    sorting->ties = true;
    sorting->relative = error;
    sorting->absolute = finish == GK_JENSENSHANNON                      ? sqrt(error)
                        : finish == GK_ANGLE || finish == GK_DICE_RATIO ? error
                                                                        : DBL_MIN;
}

// Cuts lists [first, end) back to their k nearest, which tightens their bounds.
static gk_status cut_lists(const sweep *self, int64_t first, int64_t end, gk_sorting sorting) {
    gk_call *call = self->search->call;
    const gk_lists lists = gk_some_lists(&self->band->lists, first, end);
    // Clear the marks, since the sort skips a list that has not grown since it was marked.
    if (self->unsorted || sorting.ties)
        GK_TRY(call->backend->memory->zero(call, lists.marks, 8 * lists.count));
    return first < end ? call->backend->search->sort(call, &lists, sorting) : GK_OK;
}

static gk_status close_block(gk_consumer *consumer, int64_t row, int64_t column,
                             gk_epilogue *epilogue) {
    sweep *self = (sweep *)consumer;
    gk_call *call = self->search->call;
    gk_band *band = self->band;
    const int64_t k = self->search->k, capacity = band->lists.capacity;
    const int64_t end = column + epilogue->columns, width = self->driver->plan.columns;
    const int64_t first = row - self->row, below = first + epilogue->rows;
    const int64_t most = k + epilogue->columns + self->mutual * epilogue->rows;
    int64_t overflowed = 0;
    if (most > capacity)
        GK_TRY(gk_copy_words(call, &overflowed, GK_HOST, band->overflowed, call->device, 1));
    if (overflowed) {
        GK_TRY(call->backend->memory->zero(call, band->overflowed, 8));
        GK_TRY(gk_roll_back(call, epilogue));
        return walk_parts(self, row, epilogue->rows, column, epilogue->columns);
    }
    // If k is larger than a block, sorting after each would take longer than computing it. So
    // sorting is put off until the next block might overflow a list.
    gk_lengths lengths = {.longest = gk_min(most, capacity)};
    if (width < k && !self->mutual) {
        GK_TRY(gk_band_measure(call, band, first, below, &lengths));
        if (end < rows_of(self) && lengths.longest + width <= capacity) {
            self->unsorted = true;
            return gk_mark_lists(call, &epilogue->selection.lists);
        }
    }
    // Ties go to the lower index, so a later row must be strictly nearer than the k-th.
    gk_sorting sorting = {lengths.longest, k, .ties = false};
    if (self->spacing > 1 && end == rows_of(self)) widen(self->search, &sorting);
    GK_TRY(cut_lists(self, first, below, sorting));
    self->unsorted = false;
    return self->mutual ? cut_lists(self, gk_max(column, below), end, sorting) : GK_OK;
}

// A larger sample costs more, but its seeds give shorter lists. The stride balances the two, and is
// prime lest periodic data bias it. 0 if no sample pays.
static int64_t choose_stride(const gk_search *search, int64_t rows, int64_t least) {
    const gk_job *job = search->job;
    const int64_t terms = 16 + job->metric.features / (job->b.values.itemsize == 1 ? 8 : 1);
    const double best = sqrt((double)rows * (double)terms / (ENTRY_TERMS * (double)search->k));
    const int64_t prime = best > 48 ? 61 : best > 24 ? 31 : best > 11 ? 17 : best > 4.5 ? 7 : 3;
    const int64_t stride = gk_max(best > 2.5 ? prime : 0, least);
    return rows >= 4 * search->k * stride ? stride : 0;
}

static gk_status sweep_band(sweep *self);

// Sweeps a sample with the same lists, which leaves the seeds as their bounds.
// NOLINTNEXTLINE(misc-no-recursion): each sample is at most a third as large as the last.
static gk_status find_seeds(const sweep *self) {
    const gk_search *search = self->search;
    gk_call *call = search->call;
    const gk_lists *lists = &self->band->lists;
    const unsigned engines = call->engines; // Only those that give results are reported.
    gk_operand rows, *all = self->driver->operands[GK_B];
    gk_driver_close(self->driver);
    gk_packed_cache_clear(call, &all->packed);
    gk_status status = gk_operand_sample(call, all, self->stride, &rows);
    // The plan counts a set's own rows once, for the queries.
    if (all == search->operands[GK_A]) rows.matrix.kept_bytes = 0;

    gk_driver driver = {.call = call};
    gk_operand *const operands[2] = {search->operands[GK_A], &rows};
    const gk_result result = {.pairs = search->result.pairs, .single = search->result.single};
    if (status == GK_OK) status = gk_driver_open(&driver, call, operands, &result);
    sweep sample = *self;
    sample.driver = &driver, sample.spacing *= self->stride, sample.mutual = false;
    const int64_t count = rows_of(&sample);
    const bool few = search->k + count <= lists->capacity && count * lists->count < FEW_ENTRIES;
    sample.stride = few ? 0 : choose_stride(search, count, 7);
    if (status == GK_OK) status = sweep_band(&sample);
    gk_driver_close(&driver);
    gk_operand_close(call, &rows);
    call->engines = engines;
    return status;
}

// NOLINTNEXTLINE(misc-no-recursion): see find_seeds.
static gk_status sweep_band(sweep *self) {
    gk_call *call = self->search->call;
    gk_band *band = self->band;
    const int64_t count = band->lists.count, rows = rows_of(self);
    if (self->stride) {
        GK_TRY(find_seeds(self));
        GK_TRY(gk_band_reset(call, band, count, band->lists.capacity));
    } else {
        GK_TRY(gk_band_bound(call, band, INFINITY, NULL));
    }
    // If many distances equal a seed, all of them are listed. So each query first meets only as
    // many rows as its list has room for, whose sort shuts out later ties.
    const int64_t panel = self->driver->plan.rates.panel;
    const int64_t room = (band->lists.capacity - self->search->k) / panel * panel;
    const bool leads = self->stride && (self->spacing == 1 || rows * count > 8 * FEW_ENTRIES);
    const int64_t lead = leads ? gk_min(room, rows) : 0;
    if (self->mutual) {
        GK_TRY(walk(self, 0, lead, 0, rows));
        return walk(self, lead, rows - lead, lead, rows - lead);
    }
    GK_TRY(walk(self, self->row, count, 0, lead));
    return walk(self, self->row, count, lead, rows - lead);
}

// Whether each query found k rows within its seed, or had none.
static gk_status check_seeds(gk_call *call, gk_band *band, int64_t k, bool *held) {
    const int64_t count = band->lists.count;
    gk_lengths lengths;
    GK_TRY(gk_band_measure(call, band, 0, count, &lengths));
    if (lengths.total == count * k) return GK_OK;
    GK_TRY(gk_copy_words(call, band->staged, GK_HOST, band->lists.bounds, call->device, count));
    for (int64_t i = 0; i < count; i++)
        *held &= band->lengths[i] == k || gk_from_bits(band->staged[i]) == INFINITY;
    return GK_OK;
}

static gk_status answer_band(sweep self, int64_t count, int64_t capacity) {
    gk_search *search = self.search;
    bool held = true;
    GK_TRY(gk_band_reset(search->call, self.band, count, capacity));
    GK_TRY(sweep_band(&self));
    if (self.stride) GK_TRY(check_seeds(search->call, self.band, search->k, &held));
    if (!held) {
        self.stride = 0;
        GK_TRY(gk_band_reset(search->call, self.band, count, capacity));
        GK_TRY(sweep_band(&self));
    }
    return gk_deliver(search, self.band, 0, count);
}

// Prepares the operands for bands of queries, and finds the `room` of a list beyond its k nearest.
static gk_status plan_bands(sweep *self, int64_t *room) {
    gk_search *search = self->search;
    gk_call *call = search->call;
    const gk_job *job = search->job;
    // A sample of a store would read it again, and one of long rows would spare little.
    if (!job->a.read && !job->b.read && search->rows > job->metric.features)
        self->stride = choose_stride(search, search->rows, 0);
    if (self->stride) {
        GK_TRY(gk_afford_entries(search, gk_likely_length(search->k, self->stride), room));
        *room = gk_max(*room, call->backend->distance->rates(call).panel);
    }
    *room = gk_max(*room, search->k / 2);
    gk_result result;
    GK_TRY(gk_lists_result(search, search->k + *room, search->k, &result));
    // Without seeds, a list also has room for a whole block.
    result.pair_bytes = self->stride ? 0 : GK_ENTRY_BYTES;
    GK_TRY(gk_driver_prepare(self->driver, call, search->operands, &result, false));
    if (!self->stride) *room += self->driver->plan.columns;
    return GK_OK;
}

// Takes all queries as one band, if their lists would still have the room that a block is likely to
// need. Any rows that are held can be sampled for that.
static void plan_mutual(sweep *self, int64_t *room) {
    const gk_search *search = self->search;
    const gk_plan *plan = &self->driver->plan;
    const int64_t side = gk_max(plan->rows, plan->columns);
    const bool samples = search->operands[GK_B]->matrix.held && plan->revisits;
    const int64_t stride = samples ? choose_stride(search, search->rows, 0) : self->stride;
    const int64_t likely = stride ? gk_likely_length(search->k, stride) : search->rows;
    const int64_t afforded = gk_mutual_entries(search, plan) - search->k;
    if (afforded < gk_max(likely * side / search->rows, gk_min(plan->rates.panel, search->rows)))
        return;
    self->mutual = true;
    self->stride = stride;
    *room = gk_min(afforded, stride ? gk_max(likely, plan->rates.panel) : 2 * side);
}

static gk_status answer_bands(sweep *self) {
    gk_search *search = self->search;
    gk_call *call = search->call;
    int64_t room = 0;
    GK_TRY(plan_bands(self, &room));
    plan_mutual(self, &room);
    call->total =
        call->total / (1 + self->mutual) + (self->stride ? call->total / (self->stride - 1) : 0);
    const int64_t band = self->mutual ? search->queries : self->driver->plan.rows;
    GK_TRY(gk_band_open(call, self->band, band));
    while ((self->row = search->answered) < search->queries)
        GK_TRY(answer_band(*self, gk_min(band, search->queries - self->row), search->k + room));
    return GK_OK;
}

gk_status gk_search_nearest(gk_search *search) {
    gk_driver driver = {.call = search->call};
    gk_band band = {0};
    sweep all = {{open_block, close_block, gk_roll_back}, search, &driver, &band, .spacing = 1};
    const gk_status status = answer_bands(&all);
    gk_band_close(search->call, &band);
    gk_driver_close(&driver);
    return status;
}
