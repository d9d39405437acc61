#include "core/distance/operand/operand.h"

#include "core/distance/operand/two_bit.h"

// Profiles are kept for this many spans of features; later ones are inspected for each block.
// The plan does not count them, so each must stand for so many bytes of a memory limit.
enum { MOST_SPANS = 256, LIMIT_FOR_A_SPAN = 16 << 10 };

// The terms of a projection between two checks for an interrupt: a fraction of a second on the
// slowest GPU.
enum { PROJECTED_TERMS = 1 << 30 };

double gk_fetch_bytes(const gk_call *call, const gk_matrix *matrix) {
    if (matrix->kept_bytes) return 0;
    if (matrix->bed) // Two bits, and an allowance for the padding of each line.
        return fmin(0.28 + 1 / (double)matrix->values.shape[matrix->bed->transposed], 1);
    const bool values = matrix->read || !gk_is_resident(call, &matrix->values);
    const bool mask = matrix->mask.ndim && !gk_is_resident(call, &matrix->mask);
    return (double)(values * matrix->values.itemsize + mask);
}

// Only what has to be copied anyway is narrowed.
static bool is_worth_narrowing(const gk_call *call, const gk_metric *metric,
                               const gk_matrix *matrix, const gk_array *block) {
    return !matrix->mask.ndim && !gk_is_resident(call, block) && gk_may_narrow(call, metric, block);
}

bool gk_travels_narrowed(const gk_call *call, const gk_metric *metric, const gk_matrix *matrix) {
    return !matrix->read && is_worth_narrowing(call, metric, matrix, &matrix->values);
}

gk_status gk_fetch_doubles(gk_call *call, gk_double_buffer *buffers, const void *host,
                           int64_t count, const void **resident) {
    const gk_array array = gk_dense((void *)host, GK_F64, GK_HOST, 1, &count);
    gk_array copy;
    GK_TRY(gk_buffer_fetch(call, buffers, &array, &copy));
    *resident = copy.data;
    return GK_OK;
}

bool gk_operand_holds(const gk_operand *operand, gk_span span) {
    const gk_span held = operand->held;
    return span.row >= held.row && span.row + span.rows <= held.row + held.rows &&
           span.feature >= held.feature &&
           span.feature + span.features <= held.feature + held.features;
}

gk_array gk_span_of(const gk_array *array, gk_span span) {
    const gk_array band = gk_slice(array, 0, span.row, span.rows);
    return gk_slice(&band, 1, span.feature, span.features);
}

gk_rows gk_rows_of_array(const gk_array *array) {
    return (gk_rows){.count = array->shape[0],
                     .type = array->type,
                     .data = array->data,
                     .row_stride = array->strides[0],
                     .feature_stride = array->strides[1]};
}

gk_status gk_read_span(const gk_matrix *matrix, gk_span span, gk_array *block) {
    if (matrix->read) return matrix->read(matrix->context, span, block);
    *block = gk_span_of(&matrix->values, span);
    return GK_OK;
}

static gk_status fetch_bed(gk_call *call, gk_operand *operand, gk_span span, gk_rows *rows) {
    const gk_lines lines = gk_bed_lines(operand->matrix->bed, span);
    gk_fill_target to;
    GK_TRY(gk_buffer_take(call, &operand->value_buffers, gk_bytes_of(lines), &to));
    *rows = gk_two_bit_rows(operand->metric, lines, to.memory, GK_BED_HIGHEST);
    return gk_send_bed(call, operand->matrix->bed, span, to);
}

static gk_status fetch_narrowed(gk_call *call, gk_operand *operand, const gk_array *block,
                                gk_rows *rows) {
    const gk_lines lines =
        gk_lines_for(block->shape[0], block->shape[1], gk_lies_by_feature(block));
    gk_fill_target to;
    int highest = 0;
    GK_TRY(gk_buffer_take(call, &operand->value_buffers, gk_bytes_of(lines), &to));
    GK_TRY(gk_send_narrowed(call, operand->metric, block, lines, to, &highest));
    *rows = gk_two_bit_rows(operand->metric, lines, to.memory, highest);
    operand->strays = highest == GK_STRAY;
    return GK_OK;
}

static gk_status fetch_stored(gk_call *call, gk_operand *operand, gk_span span, gk_rows *rows) {
    const gk_matrix *matrix = operand->matrix;
    *rows = (gk_rows){.count = span.rows, .type = GK_F64, .data = ""};
    if (span.features == 0) return GK_OK;
    if (matrix->bed) return fetch_bed(call, operand, span, rows);

    gk_array block, resident;
    GK_TRY(gk_read_span(matrix, span, &block));
    if (!operand->strays && is_worth_narrowing(call, operand->metric, matrix, &block)) {
        GK_TRY(fetch_narrowed(call, operand, &block, rows));
        if (!operand->strays) return GK_OK;
    }
    GK_TRY(gk_buffer_fetch(call, &operand->value_buffers, &block, &resident));
    *rows = gk_rows_of_array(&resident);
    if (matrix->mask.ndim == 0) return GK_OK;

    block = gk_span_of(&matrix->mask, span);
    GK_TRY(gk_buffer_fetch(call, &operand->mask_buffers, &block, &resident));
    rows->mask = resident.data;
    rows->mask_row_stride = resident.strides[0];
    rows->mask_feature_stride = resident.strides[1];
    return GK_OK;
}

// Each projected value needs a whole stored row, and becomes two features: see GK_SPLIT_SQUARE.
static gk_status fetch_projected(gk_call *call, gk_operand *operand, gk_span span, gk_rows *rows) {
    const int64_t stored = operand->matrix->values.shape[1], bytes = span.features * 8;
    gk_rows source;
    GK_TRY(fetch_stored(call, operand, (gk_span){span.row, span.rows, 0, stored}, &source));
    gk_release(call, operand->projected);
    operand->projected = NULL;
    GK_TRY(gk_allocate(call, span.rows * bytes, &operand->projected));
    *rows = (gk_rows){.count = span.rows,
                      .type = GK_F64,
                      .data = (const char *)operand->projected,
                      .row_stride = bytes,
                      .feature_stride = 8};
    const int64_t columns = span.features / 2;
    const int64_t batch = 1 + PROJECTED_TERMS / (1 + stored * columns);
    for (int64_t row = 0; row < span.rows; row += batch) {
        if (row > 0) GK_TRY(gk_checkpoint(call));
        const gk_rows some = gk_subrows(source, row, gk_min(batch, span.rows - row), 0);
        GK_TRY(call->backend->distance->project(
            call, &some, stored, operand->projection + span.feature / 2,
            operand->metric->features / 2, columns, operand->projected + row * columns));
    }
    return GK_OK;
}

gk_status gk_operand_fetch(gk_call *call, gk_operand *operand, gk_span span, gk_rows *rows) {
    if (!gk_operand_holds(operand, span)) {
        operand->held = (gk_span){0};
        GK_TRY((operand->projection ? fetch_projected : fetch_stored)(call, operand, span,
                                                                      &operand->rows));
        operand->held = span;
    }
    *rows = gk_subrows(operand->rows, span.row - operand->held.row, span.rows,
                       span.feature - operand->held.feature);
    return GK_OK;
}

gk_status gk_operand_remember(gk_call *call, gk_operand *operand, int64_t span_features) {
    int64_t spans = gk_min(gk_ceil_div(operand->metric->features, span_features), MOST_SPANS);
    if (call->memory_limit > 0) spans = gk_min(spans, call->memory_limit / LIMIT_FOR_A_SPAN);
    GK_TRY(gk_allocate_host(call, spans * (int64_t)sizeof(gk_inspected), &operand->inspected));
    for (int64_t i = 0; i < spans; i++)
        operand->inspected[i] = (gk_inspected){.profile = gk_empty_profile()};
    operand->spans = spans;
    operand->span_features = span_features;
    return GK_OK;
}

static gk_inspected *inspected_at(const gk_operand *operand, gk_span span) {
    const int64_t index = operand->spans ? span.feature / operand->span_features : 0;
    return index < operand->spans ? operand->inspected + index : NULL;
}

bool gk_operand_has_inspected(const gk_operand *operand, gk_span span) {
    const gk_inspected *known = inspected_at(operand, span);
    return known && (!known->profile.whole ||
                     (span.row >= known->first && span.row + span.rows <= known->end));
}

gk_status gk_operand_inspect(gk_call *call, gk_operand *operand, gk_span span, const gk_rows *rows,
                             gk_profile *profile) {
    if (!profile->whole) return GK_OK;
    if (rows->type == GK_TWO_BIT) {
        gk_widen_profile(profile, &(gk_profile){true, 0, rows->two_bit.highest});
        return GK_OK;
    }
    gk_inspected forgotten = {.profile = gk_empty_profile()};
    gk_inspected *known = inspected_at(operand, span);
    if (!known) known = &forgotten;

    // A profile only ever widens, so it stays valid for the rows that were inspected earlier.
    const int64_t end = span.row + span.rows;
    if (!gk_operand_has_inspected(operand, span)) {
        GK_TRY(call->backend->distance->inspect(call, operand->metric, rows, span.features,
                                                &known->profile));
        call->inspected += span.rows * span.features;
        const bool adjoins = span.row <= known->end && end >= known->first;
        known->first = adjoins ? gk_min(known->first, span.row) : span.row;
        known->end = adjoins ? gk_max(known->end, end) : end;
    }
    gk_widen_profile(profile, &known->profile);
    return GK_OK;
}

void gk_operand_close(gk_call *call, gk_operand *operand) {
    gk_release_host(call, operand->inspected);
    (void)gk_buffer_close(call, &operand->map_buffers, GK_OK);
    (void)gk_buffer_close(call, &operand->total_buffers, GK_OK);
    (void)gk_buffer_close(call, &operand->value_buffers, GK_OK);
    (void)gk_buffer_close(call, &operand->mask_buffers, GK_OK);
    gk_release(call, operand->projected);
    gk_release(call, operand->kept);
}
