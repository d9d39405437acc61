// The k nearest rows, by the distance engines. They serve every metric and input.
//
// A query's first bound, its seed, is its k-th distance in a sample of one row in `stride`. The
// bound then tightens after each block. So a query lists about k * stride pairs, however the rows
// are ordered.
#include <float.h>

#include "core/distance/driver/driver.h"
#include "core/distance/search/search.h"

// Listing and sorting one pair takes as long as this many terms, on either back end.
static const double ENTRY_TERMS = 800;
// Two computations of a distance differ by less than this share: three times the contract's error.
static const double FLOAT_DISCREPANCY = 3e-5, DOUBLE_DISCREPANCY = 3e-12;

// One search of the rows, or of a sample of them.
typedef struct {
    gk_consumer consumer;
    gk_search *search;
    gk_operand *rows;
    int64_t k;
    bool sample;     // It leaves each query's k-th distance in `seeds`, instead of results.
    int64_t spacing; // It has one in so many of the search's rows.
    int64_t stride;  // Of the sample that seeds it; or 0.
    double *seeds;   // On the host, for each unanswered query.
    int64_t room;    // In a list, beyond the k that it keeps.
    gk_driver driver;

    // Of the current band.
    gk_band band;
    bool seeded, unsorted;
    int64_t width; // Of the next block.
} sweep;

// The widest block that cannot overflow a list.
static int64_t safe_width(const sweep *self) {
    const gk_plan *plan = &self->driver.plan;
    return plan->columns <= self->room ? plan->columns
                                       : self->room / plan->rates.panel * plan->rates.panel;
}

static gk_status open_block(gk_consumer *consumer, int64_t row, int64_t column,
                            gk_epilogue *epilogue) {
    const sweep *self = (sweep *)consumer;
    epilogue->kind = GK_SELECT;
    epilogue->columns = gk_min(epilogue->columns, self->width);
    epilogue->selection = gk_selection_at(self->search, self->band.lists, row);
    epilogue->selection.first_index = column;
    epilogue->selection.excluded.stride = self->spacing;
    return GK_OK;
}

// Cuts each list back to its k nearest, which tightens its bound, and sizes the next block to fill
// half of a list's room. If a list overflowed, the block is repeated in narrower ones.
static gk_status close_block(gk_consumer *consumer, int64_t row, int64_t column,
                             gk_epilogue *epilogue) {
    sweep *self = (sweep *)consumer;
    gk_call *call = self->search->call;
    gk_band *band = &self->band;
    const int64_t room = self->room, widest = self->driver.plan.columns;
    const int64_t panel = self->driver.plan.rates.panel;
    (void)row;
    gk_lengths lengths;
    GK_TRY(gk_band_measure(call, band, 0, epilogue->rows, &lengths));
    const int64_t added = gk_max(lengths.longest - self->k, 1);
    const double growth = fmin(4, (double)room / (double)(2 * added));
    const int64_t half_filling = (int64_t)(growth * (double)epilogue->columns) / panel * panel;
    if (added > room) {
        self->width = gk_max(half_filling, safe_width(self));
        epilogue->columns = 0;
        return gk_roll_back(call, epilogue);
    }
    // If many distances equal a seed, all of them are listed. So start with a narrow block, whose
    // sort shuts out later ties before the lists fill. Then take the widest blocks.
    self->width =
        self->seeded && column == 0 ? widest : gk_min(gk_max(half_filling, self->width), widest);
    // If k is larger than a block, sorting after each would take longer than computing it. So
    // sorting is put off until the next block might overflow a list.
    const bool last = column + epilogue->columns == self->rows->matrix.values.shape[0];
    if (!last && self->width < self->k && lengths.longest + self->width <= self->k + room) {
        self->unsorted = true;
        return gk_mark_lists(call, &band->lists);
    }
    // Clear the marks, since the sort skips a list that has not grown since it was marked.
    if (self->unsorted)
        GK_TRY(call->backend->memory->zero(call, band->lists.marks, 8 * epilogue->rows));
    self->unsorted = false;
    // Ties go to the lower index, so a later row must be strictly nearer than the k-th.
    return call->backend->search->sort(call, &band->lists,
                                       (gk_sorting){lengths.longest, self->k, .ties = false});
}

static gk_status sweep_band(sweep *self, int64_t row, int64_t count, const double *seeds) {
    GK_TRY(gk_band_reset(self->search->call, &self->band, count, self->k + self->room));
    GK_TRY(gk_band_bound(self->search->call, &self->band, INFINITY, seeds));
    self->seeded = seeds;
    self->width = safe_width(self);
    const gk_region region = {row, count, 0, self->driver.job.b.values.shape[0], GK_ALL_PAIRS};
    return gk_walk(&self->driver, &self->consumer, region);
}

// A pair of the sample may round a little larger in the full search, and must still be within its
// seed. For angles, dice and jensenshannon that error is absolute, not relative.
static void widen_seeds(const gk_search *search, double *seeds, int64_t count) {
    const gk_finish_kind finish = search->job->metric.finish;
    const double error = search->result.single ? FLOAT_DISCREPANCY : DOUBLE_DISCREPANCY;
    const double least = finish == GK_JENSENSHANNON                      ? sqrt(error)
                         : finish == GK_ANGLE || finish == GK_DICE_RATIO ? error
                                                                         : DBL_MIN;
    for (int64_t i = 0; i < count; i++) seeds[i] += error * fabs(seeds[i]) + least;
}

// Whether each query found k rows within its seed. If not, its band is searched without seeds.
static bool seeds_held(const sweep *self, const double *seeds, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (self->band.lengths[i] < self->k && seeds[i] != INFINITY) return false;
    return true;
}

static gk_status sweep_bands(sweep *self) {
    gk_search *search = self->search;
    gk_call *call = search->call;
    const int64_t first = search->answered, band = self->driver.plan.rows;
    GK_TRY(gk_band_open(call, &self->band, band));
    for (int64_t row = first; row < search->queries; row += band) {
        const int64_t count = gk_min(band, search->queries - row);
        double *seeds = self->seeds ? self->seeds + (row - first) : NULL;
        const bool seeded = seeds && self->stride;
        if (seeded) GK_TRY(sweep_band(self, row, count, seeds));
        if (!seeded || !seeds_held(self, seeds, count)) GK_TRY(sweep_band(self, row, count, NULL));
        if (seeds && self->sample) {
            GK_TRY(
                gk_copy_words(call, seeds, GK_HOST, self->band.lists.bounds, call->device, count));
            widen_seeds(search, seeds, count);
        } else {
            GK_TRY(gk_deliver(search, &self->band, 0, count));
        }
    }
    return GK_OK;
}

// A larger sample costs more, but its seeds give shorter lists. The stride balances the two, and is
// prime lest periodic data bias it. 0 if no sample pays, or if it would read a store again.
static int64_t choose_stride(const sweep *self) {
    const gk_job *job = self->search->job;
    const int64_t rows = self->rows->matrix.values.shape[0], features = job->metric.features;
    if (job->a.read || job->b.read || rows <= features) return 0;
    const int64_t terms = 16 + features / (job->b.values.itemsize == 1 ? 8 : 1);
    const double best = sqrt((double)rows * (double)terms / (ENTRY_TERMS * (double)self->k));
    const int64_t stride = best > 24 ? 31 : best > 11 ? 17 : best > 4.5 ? 7 : best > 2.5 ? 3 : 0;
    return rows >= 4 * self->k * stride ? stride : 0;
}

static gk_status open_sweep(sweep *self) {
    gk_search *search = self->search;
    gk_call *call = search->call;
    self->consumer = (gk_consumer){open_block, close_block, gk_roll_back};
    self->driver.call = call;
    self->stride = choose_stride(self);
    if (self->stride) {
        GK_TRY(gk_afford_entries(search, 2 * gk_likely_length(self->k, self->stride), &self->room));
        self->room = gk_max(self->room, call->backend->distance->rates(call).panel);
    }
    self->room = gk_max(self->room, self->k / 2);
    gk_result result;
    GK_TRY(gk_lists_result(search, self->k + self->room, self->k, &result));
    // Without seeds, a list also has room for a whole block.
    result.pair_bytes = self->stride ? 0 : GK_ENTRY_BYTES;
    gk_operand *const operands[2] = {search->operands[GK_A], self->rows};
    GK_TRY(self->sample ? gk_driver_open(&self->driver, call, operands, &result)
                        : gk_driver_prepare(&self->driver, call, operands, &result, false));
    if (!self->stride) self->room += self->driver.plan.columns;
    if (!self->stride || self->sample) return GK_OK;
    call->total += call->total / (self->stride - 1);
    return gk_allocate_host(call, (search->queries - search->answered) * 8, &self->seeds);
}

static gk_status run(sweep *self);

// NOLINTNEXTLINE(misc-no-recursion): each sample is at most a third as large as the last.
static gk_status find_seeds(sweep *self) {
    gk_search *search = self->search;
    gk_call *call = search->call;
    const bool own = self->rows == search->operands[GK_A];
    const unsigned engines = call->engines; // Only those that give results are reported.
    gk_operand rows;
    gk_driver_rest(&self->driver);
    gk_status status = gk_operand_sample(call, self->rows, self->stride, &rows);
    if (own) rows.matrix.kept_bytes = 0; // The plan counts them once, for the queries.
    sweep sample = {.search = search,
                    .rows = &rows,
                    .k = self->k,
                    .spacing = self->spacing * self->stride,
                    .sample = true,
                    .seeds = self->seeds};
    if (status == GK_OK) status = run(&sample);
    gk_operand_close(call, &rows);
    call->engines = engines;
    return status;
}

static gk_status run(sweep *self) {
    gk_status status = open_sweep(self);
    if (status == GK_OK && self->stride) status = find_seeds(self);
    if (status == GK_OK) status = sweep_bands(self);
    gk_band_close(self->search->call, &self->band);
    gk_driver_close(&self->driver);
    return status;
}

gk_status gk_search_nearest(gk_search *search) {
    sweep all = {.search = search, .rows = search->operands[GK_B], .k = search->k, .spacing = 1};
    const gk_status status = run(&all);
    gk_release_host(search->call, all.seeds);
    return status;
}
