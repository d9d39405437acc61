// pdist and cdist: walks the blocks of the result and gives each its place in the output.
#include "core/distance/driver/driver.h"
#include "core/distance/squareform.h"

typedef struct {
    gk_driver driver;
    gk_layout layout;
    int64_t skip; // As in gk_epilogue, for the whole matrix of pairs.
    int outputs;  // The distances, and perhaps the counts.
    const gk_array *homes[2];
    gk_double_buffer buffers[2];
} walk;

// Opens the part of each output that a band of rows (if condensed) or a block fills.
static gk_status open_outputs(walk *state, int64_t row, int64_t column, gk_epilogue *epilogue) {
    gk_call *call = state->driver.call;
    const int64_t n = state->driver.job->a.values.shape[0];
    for (int i = 0; i < state->outputs; i++) {
        gk_array part, resident;
        if (state->layout == GK_CONDENSED) {
            const int64_t start = gk_condensed_start(n, row);
            part = gk_slice(state->homes[i], 0, start,
                            gk_condensed_start(n, row + epilogue->rows) - start);
        } else {
            part = gk_slice(state->homes[i], 0, row, epilogue->rows);
            part = gk_slice(&part, 1, column, epilogue->columns);
        }
        GK_TRY(gk_buffer_open(call, &state->buffers[i], &part, part.type, &resident));
        if (i == 0) {
            epilogue->out = resident.data;
            epilogue->pitch =
                epilogue->condensed ? n - 1 - row : resident.strides[0] / resident.itemsize;
        } else {
            epilogue->counts = (int64_t *)resident.data;
        }
        // Kernels write nothing below the diagonal, but the whole buffer is copied to the output.
        // Zero it, so that no uninitialised memory is copied. Mirroring fills that part later.
        if (!epilogue->condensed && resident.data != part.data && epilogue->skip > -epilogue->rows)
            GK_TRY(
                call->backend->memory->zero(call, resident.data, gk_size(&part) * part.itemsize));
    }
    return GK_OK;
}

static gk_status send_outputs(walk *state) {
    for (int i = 0; i < state->outputs; i++)
        GK_TRY(gk_buffer_send(state->driver.call, &state->buffers[i]));
    return GK_OK;
}

static gk_status compute_band(walk *state, int64_t row, int64_t rows) {
    const int64_t columns = state->driver.job->b.values.shape[0],
                  width = state->driver.plan.columns;
    const bool triangle = state->skip != GK_ALL_PAIRS;
    gk_epilogue epilogue = {.kind = GK_STORE,
                            .rows = rows,
                            .single = state->homes[0]->type == GK_F32,
                            .condensed = state->layout == GK_CONDENSED};
    const int64_t first = triangle ? row : 0;
    for (int64_t column = first; column < columns; column += width) {
        epilogue.columns = gk_min(width, columns - column);
        epilogue.skip = triangle ? state->skip + row - column : GK_ALL_PAIRS;
        if (epilogue.condensed) epilogue.origin = column - row - 1;
        if (!epilogue.condensed || column == first)
            GK_TRY(open_outputs(state, row, column, &epilogue));
        GK_TRY(gk_driver_compute(&state->driver, row, column, &epilogue));
        if (!epilogue.condensed || column + width >= columns) GK_TRY(send_outputs(state));
    }
    return GK_OK;
}

static gk_status compute_bands(walk *state) {
    gk_driver *driver = &state->driver;
    const int64_t n = driver->job->a.values.shape[0], m = driver->job->b.values.shape[0];
    // Equal sides give one triangle and its mirror image, so the result is symmetric to the bit.
    GK_TRY(gk_driver_compare(driver));
    state->skip = state->layout != GK_RECTANGLE ? 1 : driver->self ? 0 : GK_ALL_PAIRS;
    const int64_t count = driver->self ? n * (n + 1) / 2 - state->skip * n : n * m;
    driver->call->total = count * gk_max(driver->job->metric.features, 1);
    GK_TRY(gk_driver_normalise(driver, true));
    const int64_t rows = state->layout == GK_CONDENSED ? n - 1 : n;
    for (int64_t row = 0; row < rows; row += driver->plan.rows)
        GK_TRY(compute_band(state, row, gk_min(driver->plan.rows, n - row)));
    return GK_OK;
}

// `item` is the bytes of one pair's results.
static gk_status fill(gk_call *call, const gk_job *job, gk_result result, double item,
                      walk *state) {
    result.moves = !gk_is_resident(call, state->homes[0]);
    if (result.moves && state->layout == GK_CONDENSED)
        result.row_bytes = 2 * item * (double)job->a.values.shape[0];
    else if (result.moves)
        result.pair_bytes = 2 * item;

    gk_status status = gk_driver_open(&state->driver, call, job, &result);
    if (status == GK_OK) status = compute_bands(state);
    for (int i = 0; i < state->outputs; i++)
        status = gk_buffer_close(call, &state->buffers[i], status);
    gk_driver_close(&state->driver);
    return status;
}

static gk_status mirror(gk_call *call, const gk_array *matrix, bool zero_diagonal) {
    const gk_backend *owner = matrix->device == GK_HOST ? &gk_cpu_backend : call->backend;
    return owner->distance->mirror(call, matrix->data, matrix->shape[0], matrix->itemsize,
                                   zero_diagonal);
}

gk_status gk_pairwise(gk_call *call, const gk_job *job, gk_layout layout, const gk_array *out,
                      const gk_array *counts) {
    const double size = (double)gk_size(out), item = (double)out->itemsize + (counts ? 8 : 0);
    const double count = job->self && layout != GK_CONDENSED ? size / 2 : size;
    const gk_result result = {.pairs = count,
                              .single = out->type == GK_F32,
                              .counted = counts != NULL,
                              .host_bytes = out->device == GK_HOST ? count * item : 0};
    GK_TRY(gk_plan_device(call, job, &result));
    if (size == 0) return GK_OK;

    walk state = {.layout = layout, .outputs = counts ? 2 : 1, .homes = {out, counts}};
    gk_job planned = *job;
    if (!counts) gk_one_pass_formula(call, job, &planned.metric);
    // As in SciPy, the square matrix of no rows is a single zero, which mirroring writes.
    if (job->a.values.shape[0] > 0) GK_TRY(fill(call, &planned, result, item, &state));
    if (layout == GK_CONDENSED || (layout == GK_RECTANGLE && !state.driver.self)) return GK_OK;
    for (int i = 0; i < state.outputs; i++)
        GK_TRY(mirror(call, state.homes[i], layout == GK_SQUAREFORM));
    return GK_OK;
}
