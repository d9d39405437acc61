// kneighbors: each block of distances is merged into its queries' heaps, and dropped.
#include "core/distance/pairs.h"

typedef struct {
    gk_pairs pairs;
    const gk_array *distances, *indices;
    gk_ferry distance_ferry, index_ferry;
    void *block;
} search;

static gk_status open_band(gk_call *call, gk_ferry *ferry, const gk_array *home, int64_t row,
                           int64_t rows, void *pointer_to_pointer) {
    const gk_array band = gk_slice(home, 0, row, rows);
    gk_array resident;
    GK_TRY(gk_ferry_open(call, ferry, &band, band.type, &resident));
    *(void **)pointer_to_pointer = resident.data;
    return GK_OK;
}

static gk_status search_band(search *state, int64_t row, int64_t rows) {
    gk_pairs *pairs = &state->pairs;
    gk_call *call = pairs->call;
    const int64_t columns = pairs->problem->b.values.shape[0];
    gk_nearest nearest = {.k = state->distances->shape[1]};
    GK_TRY(
        open_band(call, &state->distance_ferry, state->distances, row, rows, &nearest.distances));
    GK_TRY(open_band(call, &state->index_ferry, state->indices, row, rows, &nearest.indices));
    for (int64_t column = 0; column < columns; column += pairs->cut.columns) {
        const int64_t width = gk_min(pairs->cut.columns, columns - column);
        const gk_sink sink = {.rows = rows,
                              .columns = width,
                              .skip = GK_ALL_PAIRS,
                              .out = state->block,
                              .single = state->distances->type == GK_F32,
                              .pitch = width};
        nearest.first_index = column;
        nearest.own_column = pairs->self ? row - column : GK_ALL_PAIRS;
        nearest.first = column == 0;
        nearest.last = column + width == columns;
        GK_TRY(gk_pairs_run(pairs, row, column, &sink));
        GK_TRY(call->backend->distance->nearest(call, &sink, &nearest));
    }
    GK_TRY(gk_ferry_send(call, &state->distance_ferry));
    return gk_ferry_send(call, &state->index_ferry);
}

static gk_status search_bands(search *state) {
    gk_pairs *pairs = &state->pairs;
    const int64_t rows = state->distances->shape[0], columns = pairs->problem->b.values.shape[0];
    pairs->call->total = rows * columns * gk_max(pairs->problem->metric.features, 1);
    GK_TRY(gk_pairs_normalise(pairs));
    GK_TRY(gk_allocate(pairs->call,
                       pairs->cut.rows * pairs->cut.columns * state->distances->itemsize,
                       &state->block));
    for (int64_t row = 0; row < rows; row += pairs->cut.rows)
        GK_TRY(search_band(state, row, gk_min(pairs->cut.rows, rows - row)));
    return GK_OK;
}

gk_status gk_neighbours(gk_call *call, const gk_problem *problem, const gk_array *distances,
                        const gk_array *indices) {
    const double rows = (double)distances->shape[0], item = (double)distances->itemsize;
    const double row_bytes = (double)distances->shape[1] * (item + 8);
    GK_TRY(gk_pairs_begin(call, problem, rows * (double)problem->b.values.shape[0], distances,
                          rows * row_bytes));
    if (gk_size(distances) == 0) return GK_OK;

    const gk_demand demand = {.result_pair_bytes = item,
                              .result_row_bytes =
                                  gk_is_resident(call, distances) ? 0 : 2 * row_bytes};
    search state = {.distances = distances, .indices = indices};
    gk_status status = gk_pairs_open(&state.pairs, call, problem, item == 4, demand);
    if (status == GK_OK) status = search_bands(&state);
    status = gk_ferry_close(call, &state.distance_ferry, status);
    status = gk_ferry_close(call, &state.index_ferry, status);
    gk_release(call, state.block);
    gk_pairs_close(&state.pairs);
    return status;
}
