// pdist and cdist: walks the blocks of the result and gives each its place in the output.
#include "core/distance/pairs.h"
#include "core/distance/squareform.h"

typedef struct {
    gk_pairs pairs;
    gk_layout layout;
    int64_t skip; // Of the whole matrix of pairs.
    int outputs;  // The distances, and perhaps the counts.
    const gk_array *homes[2];
    gk_ferry ferries[2];
} walk;

// Opens the part of each output that a band of rows (if condensed) or a block fills.
static gk_status open_outputs(walk *state, int64_t row, int64_t column, gk_sink *sink) {
    gk_call *call = state->pairs.call;
    const int64_t n = state->pairs.problem->a.values.shape[0];
    for (int i = 0; i < state->outputs; i++) {
        gk_array part, resident;
        if (state->layout == GK_CONDENSED) {
            const int64_t start = gk_condensed_start(n, row);
            part = gk_slice(state->homes[i], 0, start,
                            gk_condensed_start(n, row + sink->rows) - start);
        } else {
            part = gk_slice(state->homes[i], 0, row, sink->rows);
            part = gk_slice(&part, 1, column, sink->columns);
        }
        GK_TRY(gk_ferry_open(call, &state->ferries[i], &part, part.type, &resident));
        if (i == 0) {
            sink->out = resident.data;
            sink->pitch = sink->condensed ? n - 1 - row : resident.strides[0] / resident.itemsize;
        } else {
            sink->counts = (int64_t *)resident.data;
        }
        // What lies below the diagonal travels home too, before the mirror replaces it.
        if (!sink->condensed && resident.data != part.data && sink->skip > -sink->rows)
            GK_TRY(
                call->backend->memory->zero(call, resident.data, gk_size(&part) * part.itemsize));
    }
    return GK_OK;
}

static gk_status send_outputs(walk *state) {
    for (int i = 0; i < state->outputs; i++)
        GK_TRY(gk_ferry_send(state->pairs.call, &state->ferries[i]));
    return GK_OK;
}

static gk_status run_band(walk *state, int64_t row, int64_t rows) {
    const int64_t columns = state->pairs.problem->b.values.shape[0],
                  width = state->pairs.cut.columns;
    const bool triangle = state->skip != GK_ALL_PAIRS;
    gk_sink sink = {.rows = rows,
                    .single = state->homes[0]->type == GK_F32,
                    .condensed = state->layout == GK_CONDENSED};
    const int64_t first = triangle ? row : 0;
    for (int64_t column = first; column < columns; column += width) {
        sink.columns = gk_min(width, columns - column);
        sink.skip = triangle ? state->skip + row - column : GK_ALL_PAIRS;
        if (sink.condensed) sink.origin = column - row - 1;
        if (!sink.condensed || column == first) GK_TRY(open_outputs(state, row, column, &sink));
        GK_TRY(gk_pairs_run(&state->pairs, row, column, &sink));
        if (!sink.condensed || column + width >= columns) GK_TRY(send_outputs(state));
    }
    return GK_OK;
}

static gk_status run_bands(walk *state) {
    gk_pairs *pairs = &state->pairs;
    const int64_t n = pairs->problem->a.values.shape[0], m = pairs->problem->b.values.shape[0];
    // Equal sides give one triangle and its mirror image, so the result is symmetric to the bit.
    GK_TRY(gk_pairs_compare(pairs));
    state->skip = state->layout != GK_RECTANGLE ? 1 : pairs->self ? 0 : GK_ALL_PAIRS;
    const int64_t count = pairs->self ? n * (n + 1) / 2 - state->skip * n : n * m;
    pairs->call->total = count * gk_max(pairs->problem->metric.features, 1);
    GK_TRY(gk_pairs_normalise(pairs));
    const int64_t rows = state->layout == GK_CONDENSED ? n - 1 : n;
    for (int64_t row = 0; row < rows; row += pairs->cut.rows)
        GK_TRY(run_band(state, row, gk_min(pairs->cut.rows, n - row)));
    return GK_OK;
}

// `item` is the bytes of one pair's results.
static gk_status fill(gk_call *call, const gk_problem *problem, double item, walk *state) {
    const gk_array *out = state->homes[0];
    gk_demand demand = {.result_moves = !gk_is_resident(call, out)};
    if (demand.result_moves && state->layout == GK_CONDENSED)
        demand.result_row_bytes = 2 * item * (double)problem->a.values.shape[0];
    else if (demand.result_moves)
        demand.result_pair_bytes = 2 * item;

    gk_status status = gk_pairs_open(&state->pairs, call, problem, out->type == GK_F32, demand);
    if (status == GK_OK) status = run_bands(state);
    for (int i = 0; i < state->outputs; i++)
        status = gk_ferry_close(call, &state->ferries[i], status);
    gk_pairs_close(&state->pairs);
    return status;
}

static gk_status mirror(gk_call *call, const gk_array *matrix, bool zero_diagonal) {
    const gk_backend *owner = matrix->device == GK_HOST ? &gk_cpu_backend : call->backend;
    return owner->distance->mirror(call, matrix->data, matrix->shape[0], matrix->itemsize,
                                   zero_diagonal);
}

gk_status gk_pairwise(gk_call *call, const gk_problem *problem, gk_layout layout,
                      const gk_array *out, const gk_array *counts) {
    const double size = (double)gk_size(out), item = (double)out->itemsize + (counts ? 8 : 0);
    const double count = problem->self && layout != GK_CONDENSED ? size / 2 : size;
    GK_TRY(gk_pairs_begin(call, problem, count, out, count * item));
    if (size == 0) return GK_OK;

    walk state = {.layout = layout, .outputs = counts ? 2 : 1, .homes = {out, counts}};
    // The square of no rows is a single zero, like that of one row.
    if (problem->a.values.shape[0] > 0) GK_TRY(fill(call, problem, item, &state));
    if (layout == GK_CONDENSED || (layout == GK_RECTANGLE && !state.pairs.self)) return GK_OK;
    for (int i = 0; i < state.outputs; i++)
        GK_TRY(mirror(call, state.homes[i], layout == GK_SQUAREFORM));
    return GK_OK;
}
