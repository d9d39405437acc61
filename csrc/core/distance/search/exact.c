// Searches by the distance engines, whose epilogue selects. They serve every metric and input.
//
// For the k nearest, a query's bound starts from a search of every few rows, and tightens after
// each block. So about k times that stride of pairs are listed, in whatever order the rows come.
#include <float.h>

#include "core/distance/driver/driver.h"
#include "core/distance/search/mirror.h"
#include "core/distance/search/search.h"

// Listing and sorting one pair takes as long as this many terms, on either back end.
static const double ENTRY_TERMS = 800;
// A mirror takes one part in so many of the working memory, within these bounds.
enum { MIRROR_SHARE = 16, LEAST_MIRROR_BYTES = 64 << 10, MOST_MIRROR_BYTES = 64 << 20 };

// One search of the rows, or of a sample of them.
typedef struct {
    gk_search *search;
    const gk_job *job;
    int64_t k;
    bool sample;    // It leaves each query's k-th distance in `seeds`, instead of results.
    int64_t stride; // Of the sample that seeds it; or 0.
    double *seeds;  // On the host, for each unanswered query.
    int64_t room;   // In a list, beyond the k that it keeps.
    gk_driver driver;
    gk_band band;
} level;

// The driver cannot plan for lists that outgrow its share of the memory, so it is told at most that
// much. One list is never much larger than its part of the result.
static gk_status open_driver(gk_search *search, const gk_job *job, int64_t list_bytes,
                             int64_t pair_bytes, gk_driver *driver) {
    gk_call *call = search->call;
    int64_t budget;
    *driver = (gk_driver){.call = call};
    GK_TRY(gk_budget(call, 16 * list_bytes, &budget));
    gk_result result = search->result;
    result.moves = false;
    result.row_bytes = (double)gk_min(list_bytes, budget / 16);
    result.pair_bytes = (double)pair_bytes;
    GK_TRY(gk_driver_open(driver, call, job, &result));
    return gk_driver_normalise(driver, true);
}

// As many entries as are `wanted`, if that leaves memory for bands of a useful size.
static gk_status afford(gk_search *search, int64_t wanted, int64_t *entries) {
    const int64_t each = 8 * GK_ENTRY_BYTES * gk_min(search->queries, 128);
    int64_t budget;
    GK_TRY(gk_budget(search->call, each * wanted, &budget));
    *entries = budget / each;
    return GK_OK;
}

static gk_status offer(gk_driver *driver, bool single, gk_selection selection, int64_t row,
                       int64_t column, int64_t columns) {
    selection.first_index = column;
    const gk_epilogue epilogue = {.kind = GK_SELECT,
                                  .rows = selection.lists.count,
                                  .columns = columns,
                                  .skip = GK_ALL_PAIRS,
                                  .single = single,
                                  .selection = selection};
    return gk_driver_compute(driver, row, column, &epilogue);
}

// Takes a band through all rows. A block that overflows a list is repeated in narrower ones, down
// to a width that cannot.
static gk_status sweep(level *state, int64_t row, int64_t count, const double *seeds) {
    gk_search *search = state->search;
    gk_call *call = search->call;
    gk_band *band = &state->band;
    const int64_t rows = state->job->b.values.shape[0], room = state->room;
    const int64_t widest = state->driver.plan.columns, panel = state->driver.plan.rates.panel;
    const int64_t safe = widest <= room ? widest : room / panel * panel;
    GK_TRY(gk_band_reset(call, band, count, state->k + room));
    GK_TRY(gk_band_bound(call, band, INFINITY, seeds));
    gk_selection selection = gk_selection_at(search, band->lists, row);
    if (state->sample) selection.own_index = GK_ALL_PAIRS;

    bool unsorted = false;
    for (int64_t column = 0, width = safe; column < rows;) {
        const int64_t columns = gk_min(width, rows - column);
        gk_lengths lengths;
        GK_TRY(offer(&state->driver, search->result.single, selection, row, column, columns));
        GK_TRY(gk_band_measure(call, band, 0, count, &lengths));
        const int64_t added = gk_max(lengths.longest - state->k, 1);
        const double growth = fmin(4, (double)room / (double)(2 * added));
        const int64_t half_filling = (int64_t)(growth * (double)columns) / panel * panel;
        if (added > room) {
            GK_TRY(gk_roll_back(call, &band->lists));
            width = gk_max(half_filling, safe);
            continue;
        }
        // Seeds admit ties, which may be all pairs. The first block is narrow, to shut those out.
        width = seeds && column == 0 ? widest : gk_min(gk_max(half_filling, width), widest);
        column += columns;
        // Sorting long lists would cost more than narrow blocks do, so it waits for them to fill.
        if (column < rows && width < state->k && lengths.longest + width <= state->k + room) {
            GK_TRY(gk_mark_lists(call, &band->lists));
            unsorted = true;
            continue;
        }
        // Sorting would skip a list that has not grown since it was marked.
        if (unsorted) GK_TRY(call->backend->memory->zero(call, band->lists.marks, 8 * count));
        unsorted = false;
        // Later rows have higher indices, so they lose ties.
        const gk_sorting sorting = {lengths.longest, state->k, .ties = false};
        GK_TRY(call->backend->search->sort(call, &band->lists, sorting));
    }
    return GK_OK;
}

// The same pair may come out a little larger in another block, within the numerical contract.
static void widen_seeds(const level *state, double *seeds, int64_t count) {
    const gk_finish_kind finish = state->job->metric.finish;
    const double error = state->search->result.single ? 3e-5 : 3e-12;
    const double least = finish == GK_JENSENSHANNON                      ? sqrt(error)
                         : finish == GK_ANGLE || finish == GK_DICE_RATIO ? error
                                                                         : DBL_MIN;
    for (int64_t i = 0; i < count; i++) seeds[i] += error * fabs(seeds[i]) + least;
}

// Whether every seed proved to be a bound, as it does unless rounding exceeds what was allowed for.
static bool seeds_held(const level *state, const double *seeds, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (state->band.lengths[i] < state->k && seeds[i] != INFINITY) return false;
    return true;
}

static gk_status sweep_bands(level *state) {
    gk_search *search = state->search;
    gk_call *call = search->call;
    const int64_t first = search->answered, band = state->driver.plan.rows;
    GK_TRY(gk_band_open(call, &state->band, band));
    for (int64_t row = first; row < search->queries; row += band) {
        const int64_t count = gk_min(band, search->queries - row);
        double *seeds = state->seeds ? state->seeds + (row - first) : NULL;
        const bool seeded = seeds && state->stride;
        if (seeded) GK_TRY(sweep(state, row, count, seeds));
        if (!seeded || !seeds_held(state, seeds, count)) GK_TRY(sweep(state, row, count, NULL));
        if (seeds && state->sample) {
            GK_TRY(
                gk_copy_words(call, seeds, GK_HOST, state->band.lists.bounds, call->device, count));
            widen_seeds(state, seeds, count);
        } else {
            GK_TRY(gk_deliver(search, &state->band, 0, count));
        }
    }
    return GK_OK;
}

// Balances the cost of a sample with that of the pairs that its bound admits. Primes rarely divide
// a period of the data. 0 if a sample does not pay, or would have a store read again.
static int64_t choose_stride(const gk_job *job, int64_t k) {
    const int64_t rows = job->b.values.shape[0], features = job->metric.features;
    if (job->a.read || job->b.read || rows <= features) return 0;
    const int64_t terms = 16 + features / (job->b.values.itemsize == 1 ? 8 : 1);
    const double best = sqrt((double)rows * (double)terms / (ENTRY_TERMS * (double)k));
    const int64_t stride = best > 24 ? 31 : best > 11 ? 17 : best > 4.5 ? 7 : best > 2.5 ? 3 : 0;
    return rows >= 4 * k * stride ? stride : 0;
}

static void thin_out(gk_array *array, int64_t stride) {
    if (array->ndim == 0) return;
    array->shape[0] = gk_ceil_div(array->shape[0], stride);
    array->strides[0] *= stride;
}

static gk_status search_level(level *state);

// NOLINTNEXTLINE(misc-no-recursion): each sample is at most a third as large as the last.
static gk_status search_sample(const level *state) {
    gk_call *call = state->search->call;
    gk_job job = *state->job;
    job.self = false;
    thin_out(&job.b.values, state->stride);
    thin_out(&job.b.mask, state->stride);
    level sample = {.search = state->search,
                    .job = &job,
                    .k = state->k + state->job->self, // A query may find itself there.
                    .sample = true,
                    .seeds = state->seeds};
    sample.stride = choose_stride(&job, sample.k);
    const unsigned engines = call->engines; // Only those that give results are reported.
    GK_TRY(search_level(&sample));
    call->engines = engines;
    return GK_OK;
}

static gk_status search_level(level *state) {
    gk_search *search = state->search;
    gk_call *call = search->call;
    if (state->stride) {
        GK_TRY(search_sample(state));
        GK_TRY(afford(search, 2 * gk_likely_length(state->k, state->stride), &state->room));
        state->room = gk_max(state->room, call->backend->distance->rates(call).panel);
    }
    state->room = gk_max(state->room, state->k / 2);
    // Without seeds, a list also has room for a whole block.
    const int64_t list_bytes = (state->k + state->room) * GK_ENTRY_BYTES + GK_BAND_BYTES +
                               gk_delivery_bytes(search, state->k);
    gk_status status = open_driver(search, state->job, list_bytes,
                                   state->stride ? 0 : GK_ENTRY_BYTES, &state->driver);
    if (!state->stride) state->room += state->driver.plan.columns;
    if (status == GK_OK) status = sweep_bands(state);
    gk_band_close(call, &state->band);
    gk_driver_close(&state->driver);
    return status;
}

// The samples are searched first, and may take long. If the rows' maps cannot be held, the search
// should fail before that.
static gk_status check_room_for_maps(gk_search *search) {
    if (search->job->metric.preparation <= GK_TRUTH) return GK_OK;
    gk_row_map *maps;
    GK_TRY(gk_allocate_host(search->call, search->rows * (int64_t)sizeof *maps, &maps));
    gk_release_host(search->call, maps);
    return GK_OK;
}

static gk_status search_nearest(gk_search *search) {
    level top = {.search = search,
                 .job = search->job,
                 .k = search->k,
                 .stride = choose_stride(search->job, search->k)};
    if (top.stride) {
        GK_TRY(check_room_for_maps(search));
        search->call->total += search->call->total / (top.stride - 1);
        GK_TRY(
            gk_allocate_host(search->call, (search->queries - search->answered) * 8, &top.seeds));
    }
    const gk_status status = search_level(&top);
    gk_release_host(search->call, top.seeds);
    return status;
}

typedef struct {
    gk_collector collector;
    gk_search *search;
    gk_driver driver;
    gk_mirror mirror;
    int64_t row; // The band's first query.
} radius_collector;

static gk_status start_radius(gk_collector *collector, gk_band *band, int64_t row) {
    radius_collector *self = (radius_collector *)collector;
    self->row = row;
    return gk_band_bound(self->search->call, band, self->search->radius, NULL);
}

static gk_status collect_radius(gk_collector *collector, int64_t first, int64_t stride,
                                const gk_selection *selection) {
    radius_collector *self = (radius_collector *)collector;
    const gk_search *search = self->search;
    (void)stride; // It asks for no preview.
    const int64_t width = self->driver.plan.columns;
    const bool again = selection->lists.starts; // Lists overflowed, and now fit.
    if (!again) GK_TRY(gk_mirror_recall(search->call, &self->mirror, &selection->lists, self->row));
    for (int64_t column = again ? 0 : self->mirror.rows; column < search->rows; column += width) {
        GK_TRY(gk_mark_lists(search->call, &selection->lists));
        GK_TRY(offer(&self->driver, search->result.single, *selection, self->row + first, column,
                     gk_min(width, search->rows - column)));
    }
    return GK_OK;
}

static gk_status keep_mirrored(gk_collector *collector, int64_t first,
                               const gk_selection *selection, int64_t longest) {
    radius_collector *self = (radius_collector *)collector;
    const gk_lists *lists = &selection->lists;
    if (lists->starts || self->row + lists->count == self->search->rows) return GK_OK;
    return gk_mirror_keep(self->search->call, &self->mirror, lists, self->row + first, longest);
}

static gk_status walk_radius(gk_search *search, int64_t mirror_bytes) {
    radius_collector self = {.collector = {.dearest_share = 1,
                                           .start = start_radius,
                                           .collect = collect_radius,
                                           .refine = keep_mirrored},
                             .search = search};
    gk_collector *collector = &self.collector;
    // Where rows are wide, a list of all of them costs little beside computing it twice.
    const int64_t wanted = gk_max(GK_RADIUS_CAPACITY, search->job->metric.features / 16);
    GK_TRY(afford(search, gk_min(wanted, search->rows), &collector->capacity));
    const int64_t list_bytes = collector->capacity * GK_ENTRY_BYTES + GK_BAND_BYTES +
                               gk_delivery_bytes(search, collector->capacity);
    gk_status status = open_driver(search, search->job, list_bytes, 0, &self.driver);
    const gk_plan *plan = &self.driver.plan;
    collector->band = plan->rows;
    collector->panel = plan->rates.panel;
    collector->bytes = 2 * plan->pack_bytes + plan->sum_bytes + plan->rows * GK_BAND_BYTES;
    if (status == GK_OK && plan->rows < search->rows)
        status = gk_mirror_open(search->call, &self.mirror, mirror_bytes, plan->rows,
                                collector->capacity);
    if (status == GK_OK) status = gk_search_bounded(search, collector);
    gk_mirror_close(search->call, &self.mirror);
    gk_driver_close(&self.driver);
    return status;
}

static gk_status search_radius(gk_search *search) {
    gk_call *call = search->call;
    const int64_t limit = call->memory_limit;
    int64_t budget = 0;
    if (search->job->self && search->answered == 0)
        GK_TRY(gk_budget(call, (int64_t)MIRROR_SHARE * MOST_MIRROR_BYTES, &budget));
    if (budget / MIRROR_SHARE < LEAST_MIRROR_BYTES) budget = 0;
    if (limit > 0) { // Everything else is planned within what the mirror leaves, or without it.
        call->memory_limit -= budget / MIRROR_SHARE;
        gk_plan plan;
        if (gk_plan_blocks(call, search->job, &search->result, &plan) != GK_OK)
            call->memory_limit = limit, budget = 0;
    }
    const gk_status status = walk_radius(search, budget / MIRROR_SHARE);
    call->memory_limit = limit;
    return status;
}

gk_status gk_search_exactly(gk_search *search) {
    return search->k ? search_nearest(search) : search_radius(search);
}
