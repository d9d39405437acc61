// The rows within a radius, by the distance engines. They serve every metric and input.
#include "core/distance/driver/driver.h"
#include "core/distance/search/bounded.h"
#include "core/distance/search/search.h"
#include "core/distance/search/stash.h"

// A stash takes one part in so many of the working memory, within these bounds.
enum { STASH_SHARE = 16, LEAST_STASH_BYTES = 64 << 10, MOST_STASH_BYTES = 64 << 20 };

typedef struct {
    gk_consumer consumer;
    gk_call *call;
    const gk_selection *selection;
} selector;

static gk_status open_block(gk_consumer *consumer, int64_t row, int64_t column,
                            gk_epilogue *epilogue) {
    const selector *self = (selector *)consumer;
    (void)row;
    epilogue->kind = GK_SELECT;
    epilogue->selection = *self->selection;
    epilogue->selection.first_index = column;
    return gk_mark_lists(self->call, &self->selection->lists);
}

typedef struct {
    gk_collector collector;
    gk_search *search;
    gk_driver driver;
    gk_stash stash;
    int64_t row; // The band's first query.
} radius_collector;

static gk_status start(gk_collector *collector, gk_band *band, int64_t row) {
    radius_collector *self = (radius_collector *)collector;
    self->row = row;
    return gk_bound_by_radius(self->search, band, row);
}

static gk_status collect(gk_collector *collector, int64_t first, int64_t stride,
                         const gk_selection *selection) {
    radius_collector *self = (radius_collector *)collector;
    gk_call *call = self->search->call;
    (void)stride;                               // Always 1, as `preview` is 0.
    const bool again = selection->lists.starts; // The band is being repeated after an overflow.
    if (!again) GK_TRY(gk_stash_recall(call, &self->stash, &selection->lists, self->row));
    selector lists = {{.open = open_block, .undo = gk_roll_back}, call, selection};
    const int64_t column = again ? 0 : self->stash.rows;
    return gk_walk(&self->driver, &lists.consumer,
                   (gk_region){self->row + first, selection->lists.count, column,
                               self->search->rows - column, GK_ALL_PAIRS});
}

static gk_status keep_stashed(gk_collector *collector, int64_t first, const gk_selection *selection,
                              int64_t longest) {
    radius_collector *self = (radius_collector *)collector;
    const gk_lists *lists = &selection->lists;
    if (lists->starts || self->row + lists->count == self->search->rows) return GK_OK;
    return gk_stash_keep(self->search->call, &self->stash, lists, self->row + first, longest);
}

static gk_status walk(gk_search *search, int64_t stash_bytes) {
    radius_collector self = {.collector = {.dearest_share = 1,
                                           .start = start,
                                           .collect = collect,
                                           .refine = keep_stashed},
                             .search = search};
    gk_collector *collector = &self.collector;
    gk_call *call = search->call;
    // Wide rows get longer lists, since computing them again after an overflow costs more.
    const int64_t wanted = gk_max(GK_RADIUS_CAPACITY, search->job->metric.features / 16);
    gk_result result;
    GK_TRY(gk_afford_entries(search, gk_min(wanted, search->rows), &collector->capacity));
    GK_TRY(gk_lists_result(search, collector->capacity, collector->capacity, &result));
    gk_status status = gk_driver_prepare(&self.driver, call, search->operands, &result, false);
    const gk_plan *plan = &self.driver.plan;
    collector->band = plan->rows;
    collector->panel = plan->rates.panel;
    collector->bytes = 2 * plan->pack_bytes + plan->sum_bytes + plan->rows * GK_BAND_BYTES;
    if (status == GK_OK && plan->rows < search->rows)
        status = gk_stash_open(call, &self.stash, stash_bytes, plan->rows, collector->capacity);
    if (status == GK_OK) status = gk_search_bounded(search, collector);
    gk_stash_close(call, &self.stash);
    gk_driver_close(&self.driver);
    return status;
}

gk_status gk_search_within(gk_search *search) {
    gk_call *call = search->call;
    const int64_t limit = call->memory_limit;
    int64_t budget = 0;
    // With a radius for each query, a pair may be within only one of its rows' radii.
    if (search->job->self && !search->radii && search->answered == 0)
        GK_TRY(gk_budget(call, (int64_t)STASH_SHARE * MOST_STASH_BYTES, &budget));
    if (budget / STASH_SHARE < LEAST_STASH_BYTES) budget = 0;
    // Take the stash's memory out of the limit, or do without one if the job then cannot fit.
    if (limit > 0 && budget > 0) {
        call->memory_limit -= budget / STASH_SHARE;
        gk_plan plan;
        if (gk_plan_blocks(call, search->job, &search->result, &plan) != GK_OK)
            call->memory_limit = limit, budget = 0;
    }
    const gk_status status = walk(search, budget / STASH_SHARE);
    call->memory_limit = limit;
    return status;
}
