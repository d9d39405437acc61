// The k nearest of a few rows, for many queries. Lists would cost more than the distances do. So
// the engines store all of a band's distances, and each query picks its nearest from them.
#include "core/distance/driver/driver.h"
#include "core/distance/search/search.h"

enum {
    MOST_ROWS = 1024,
    MOST_COMPARISONS = 4096, // A query looks at every row for each of its neighbours.
    // A band's distances should stay in the CPU's caches, and be enough to fill a GPU.
    THREAD_BAND_BYTES = 1 << 20,
    GPU_BAND_BYTES = 1 << 30,
};

typedef struct {
    gk_consumer consumer;
    gk_search *search;
    gk_driver driver;
    int64_t item;    // The bytes of a distance.
    char *distances; // [the band's queries][rows]
} picker;

bool gk_has_few_rows(const gk_search *search) {
    const gk_engine forced = search->call->engine;
    return (forced == GK_ANY_ENGINE || forced == GK_THIN) && search->k && !search->job->self &&
           search->rows <= gk_min(search->queries, MOST_ROWS) &&
           search->k * search->rows <= MOST_COMPARISONS;
}

static gk_status open_block(gk_consumer *consumer, int64_t row, int64_t column,
                            gk_epilogue *epilogue) {
    const picker *self = (picker *)consumer;
    epilogue->kind = GK_STORE;
    epilogue->out = self->distances;
    epilogue->pitch = self->search->rows;
    epilogue->origin = (row - self->search->answered) * epilogue->pitch + column;
    return GK_OK;
}

static gk_status answer_bands(picker *self) {
    gk_search *search = self->search;
    gk_call *call = search->call;
    const int64_t row_bytes = search->rows * self->item;
    gk_result result;
    GK_TRY(gk_lists_result(search, gk_ceil_div(row_bytes, GK_ENTRY_BYTES), search->k, &result));
    GK_TRY(gk_driver_prepare(&self->driver, call, search->operands, &result, false));
    const int64_t bytes =
        call->device == GK_HOST ? (int64_t)THREAD_BAND_BYTES * call->threads : GPU_BAND_BYTES;
    const int64_t band = gk_min(self->driver.plan.rows,
                                gk_round_up(bytes / row_bytes, self->driver.plan.rates.panel));
    GK_TRY(gk_allocate(call, band * row_bytes, &self->distances));
    while (search->answered < search->queries) {
        const int64_t count = gk_min(band, search->queries - search->answered);
        const gk_region region = {search->answered, count, 0, search->rows, GK_ALL_PAIRS};
        GK_TRY(gk_walk(&self->driver, &self->consumer, region));
        gk_destination to;
        GK_TRY(gk_open_nearest(search, count, &to));
        GK_TRY(call->backend->search->pick(call, self->distances, count, search->rows, &to));
        GK_TRY(gk_send_results(search));
    }
    return GK_OK;
}

gk_status gk_search_few(gk_search *search) {
    picker self = {.consumer = {.open = open_block},
                   .search = search,
                   .driver = {.call = search->call},
                   .item = search->result.single ? 4 : 8};
    const gk_status status = answer_bands(&self);
    gk_release(search->call, self.distances);
    gk_driver_close(&self.driver);
    return status;
}
