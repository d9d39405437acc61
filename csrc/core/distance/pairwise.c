// pdist and cdist: the consumer that gives each block its place in the result.
#include "core/distance/driver/driver.h"
#include "core/distance/squareform.h"

typedef struct {
    gk_consumer consumer;
    gk_call *call;
    gk_layout layout;
    int64_t columns;
    int outputs; // The distances, and perhaps the counts.
    const gk_array *homes[2];
    gk_double_buffer buffers[2];
} matrix;

// Opens the part of each output that a block fills; or if condensed, its whole band.
static gk_status open_block(gk_consumer *consumer, int64_t row, int64_t column,
                            gk_epilogue *epilogue) {
    matrix *self = (matrix *)consumer;
    gk_call *call = self->call;
    const int64_t n = self->columns;
    epilogue->kind = GK_STORE;
    epilogue->condensed = self->layout == GK_CONDENSED;
    if (epilogue->condensed) epilogue->origin = column - row - 1;
    if (epilogue->condensed && column > row) return GK_OK;

    for (int i = 0; i < self->outputs; i++) {
        gk_array part, resident;
        if (epilogue->condensed) {
            const int64_t start = gk_condensed_start(n, row);
            part = gk_slice(self->homes[i], 0, start,
                            gk_condensed_start(n, row + epilogue->rows) - start);
        } else {
            part = gk_slice(self->homes[i], 0, row, epilogue->rows);
            part = gk_slice(&part, 1, column, epilogue->columns);
        }
        GK_TRY(gk_buffer_open(call, &self->buffers[i], &part, part.type, &resident));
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

static gk_status send_block(gk_consumer *consumer, int64_t row, int64_t column,
                            gk_epilogue *epilogue) {
    matrix *self = (matrix *)consumer;
    (void)row;
    if (epilogue->condensed && column + epilogue->columns < self->columns) return GK_OK;
    for (int i = 0; i < self->outputs; i++) GK_TRY(gk_buffer_send(self->call, &self->buffers[i]));
    return GK_OK;
}

// Equal sides give one triangle and its mirror image, so the result is symmetric to the bit.
static gk_status walk(gk_driver *driver, matrix *self, bool *symmetric) {
    const int64_t n = driver->job.a.values.shape[0];
    *symmetric = driver->operands[GK_A] == driver->operands[GK_B];
    const int64_t skip = self->layout != GK_RECTANGLE ? 1 : *symmetric ? 0 : GK_ALL_PAIRS;
    self->call->total =
        gk_count_pairs(n, self->columns, skip) * gk_max(driver->job.metric.features, 1);
    // The last row of a condensed result has no pairs. Where it would be a band by itself, skip it.
    const bool lone = self->layout == GK_CONDENSED && (n - 1) % driver->plan.rows == 0;
    return gk_walk(driver, &self->consumer, (gk_region){0, n - lone, 0, self->columns, skip});
}

// `item` is the bytes of one pair's results.
static gk_status fill(matrix *self, const gk_job *job, gk_result result, double item,
                      bool *symmetric) {
    gk_call *call = self->call;
    result.once = job->self || job->a.values.shape[0] != self->columns; // Else they are compared.
    result.moves = !gk_is_resident(call, self->homes[0]);
    if (result.moves && self->layout == GK_CONDENSED)
        result.row_bytes = 2 * item * (double)self->columns;
    else if (result.moves)
        result.pair_bytes = 2 * item;

    gk_operands operands;
    gk_driver driver;
    gk_operands_open(&operands, job);
    if (!result.counted) gk_one_pass_formula(call, job, &operands.space.metric);
    gk_status status = gk_driver_prepare(&driver, call, operands.sides, &result, true);
    if (status == GK_OK) status = walk(&driver, self, symmetric);
    for (int i = 0; i < self->outputs; i++)
        status = gk_buffer_close(call, &self->buffers[i], status);
    gk_driver_close(&driver);
    gk_operands_close(call, &operands);
    return status;
}

static gk_status mirror(gk_call *call, const gk_array *square, bool zero_diagonal) {
    const gk_backend *owner = square->device == GK_HOST ? &gk_cpu_backend : call->backend;
    return owner->distance->mirror(call, square->data, square->shape[0], square->itemsize,
                                   zero_diagonal);
}

gk_status gk_pairwise(gk_call *call, gk_job *job, gk_layout layout, const gk_array *out,
                      const gk_array *counts) {
    const double size = (double)gk_size(out), item = (double)out->itemsize + (counts ? 8 : 0);
    const double count = job->self && layout != GK_CONDENSED ? size / 2 : size;
    const gk_result result = {.pairs = count,
                              .single = out->type == GK_F32,
                              .counted = counts != NULL,
                              .host_bytes = out->device == GK_HOST ? count * item : 0};
    GK_TRY(gk_plan_device(call, job, &result, NULL, 0));
    if (size == 0) return GK_OK;

    matrix self = {.consumer = {.open = open_block, .close = send_block},
                   .call = call,
                   .layout = layout,
                   .columns = job->b.values.shape[0],
                   .outputs = counts ? 2 : 1,
                   .homes = {out, counts}};
    // As in SciPy, the square matrix of no rows is a single zero, which mirroring writes.
    bool symmetric = true;
    if (self.columns > 0) GK_TRY(fill(&self, job, result, item, &symmetric));
    for (int i = 0; symmetric && layout != GK_CONDENSED && i < self.outputs; i++)
        GK_TRY(mirror(call, self.homes[i], layout == GK_SQUAREFORM));
    return GK_OK;
}
