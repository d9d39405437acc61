// The rows within a radius, by the distance engines. They serve every metric and input.
//
// A set's own rows are taken as one band if there is memory for every row's list. Each pair is then
// computed once, and serves both of its rows.
#include "core/distance/driver/driver.h"
#include "core/distance/search/bounded.h"
#include "core/distance/search/search.h"

// One band of all rows is tried only if each list gets LEAST_CAPACITY entries. Its lists get more
// than GK_RADIUS_CAPACITY only while they stay within MANY_ENTRIES in all.
enum { LEAST_CAPACITY = 8, MANY_ENTRIES = 1 << 26 };

typedef struct {
    gk_consumer consumer;
    const gk_search *search;
    const gk_lists *lists;
    int64_t row; // The query of the first list.
} selector;

static gk_status open_block(gk_consumer *consumer, int64_t row, int64_t column,
                            gk_epilogue *epilogue) {
    const selector *self = (selector *)consumer;
    gk_select_block(self->search, self->lists, self->row, row, column, epilogue);
    return gk_mark_lists(self->search->call, &epilogue->selection.lists);
}

typedef struct {
    gk_collector collector;
    gk_search *search;
    gk_driver driver;
    gk_band *band;
    int64_t row;  // The band's first query.
    bool cramped; // A band of all rows has shorter lists than the plan's bands would.
} radius_collector;

static gk_status start(gk_collector *collector, gk_band *band, int64_t row) {
    radius_collector *self = (radius_collector *)collector;
    self->band = band, self->row = row;
    return gk_bound_by_radius(self->search, band, row);
}

static gk_status collect(gk_collector *collector, int64_t first, int64_t stride,
                         const gk_selection *selection) {
    radius_collector *self = (radius_collector *)collector;
    const gk_search *search = self->search;
    const gk_lists *lists = &selection->lists;
    (void)stride; // Always 1, as `preview` is 0.
    const bool mutual = search->job->self && lists->count == search->rows;
    selector to = {{.open = open_block, .undo = gk_roll_back}, search, lists, self->row + first};
    gk_region region = {to.row, lists->count, 0, search->rows, mutual ? 1 : GK_ALL_PAIRS};
    // Cramped lists are tried on the first rows, and given up unless overflows seem to be rare.
    if (mutual && self->cramped && !lists->starts) {
        gk_lengths lengths;
        region.rows = self->driver.plan.rows;
        GK_TRY(gk_walk(&self->driver, &to.consumer, region));
        GK_TRY(gk_band_measure(search->call, self->band, 0, region.rows, &lengths));
        collector->gave_up = lengths.longest > lists->capacity &&
                             lengths.total - lengths.longest > lists->capacity * region.rows / 8;
        region.row = region.rows;
        region.rows = collector->gave_up ? 0 : search->rows - region.row;
    }
    return gk_walk(&self->driver, &to.consumer, region);
}

static gk_status walk_bands(radius_collector *self, int64_t band, int64_t capacity) {
    const gk_plan *plan = &self->driver.plan;
    self->collector =
        (gk_collector){.band = band,
                       .panel = plan->rates.panel,
                       .capacity = capacity,
                       .bytes = 2 * plan->pack_bytes + plan->sum_bytes + band * GK_BAND_BYTES,
                       .patches = band / plan->rows / 4, // Each may read all the rows twice.
                       .dearest_share = 1,
                       .start = start,
                       .collect = collect};
    return gk_search_bounded(self->search, &self->collector);
}

static gk_status answer(radius_collector *self) {
    gk_search *search = self->search;
    gk_call *call = search->call;
    const gk_plan *plan = &self->driver.plan;
    // Wide rows get longer lists, since computing them again after an overflow costs more.
    const int64_t wanted = gk_max(GK_RADIUS_CAPACITY, search->job->metric.features / 16);
    int64_t capacity;
    gk_result result;
    GK_TRY(gk_afford_entries(search, gk_min(wanted, search->rows), &capacity));
    GK_TRY(gk_lists_result(search, capacity, capacity, &result));
    GK_TRY(gk_driver_prepare(&self->driver, call, search->operands, &result, false));

    const int64_t useful =
        gk_min(capacity, gk_max(GK_RADIUS_CAPACITY, MANY_ENTRIES / search->rows));
    const int64_t afforded = gk_min(gk_mutual_entries(search, plan), useful), total = call->total;
    if (afforded >= gk_min(LEAST_CAPACITY, useful)) {
        self->cramped = afforded < capacity && plan->rows < search->rows;
        call->total = total / 2;
        GK_TRY(walk_bands(self, search->rows, afforded));
        if (!self->collector.gave_up) return GK_OK;
        call->total = total;
    }
    return walk_bands(self, plan->rows, capacity);
}

gk_status gk_search_within(gk_search *search) {
    radius_collector self = {.search = search, .driver = {.call = search->call}};
    const gk_status status = answer(&self);
    gk_driver_close(&self.driver);
    return status;
}
