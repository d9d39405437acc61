// How an operand's values reach the back end: a span at a time through a cursor, or all at once.
#include "core/distance/operand/operand.h"
#include "core/distance/operand/two_bit.h"

// The terms of a projection between two checks for an interrupt: a fraction of a second on the
// slowest GPU.
enum { PROJECTED_TERMS = 1 << 30 };

// The most of a store that is read at a time. Python holds as much again, decoded ahead.
enum { MOST_PIECE_BYTES = 64 << 20 };

// The lines of bytes that hold a span of bits.
static gk_array bytes_of_bits(const gk_matrix *matrix, gk_span span) {
    const gk_rows rows = gk_subrows(matrix->bits, span.row, span.rows, span.feature);
    const bool along = rows.feature_stride == 1;
    const int64_t last = along ? span.features - 1 : (span.rows - 1) * rows.row_stride;
    const int64_t shape[2] = {along ? span.rows : span.features,
                              ((rows.codes.first & 7) + last) / 8 + 1};
    gk_array bytes = gk_dense((void *)gk_byte_at(&rows, rows.codes.first), GK_U8,
                              matrix->values.device, 2, shape);
    bytes.strides[0] = (along ? rows.row_stride : rows.feature_stride) / 8;
    return bytes;
}

double gk_fetch_bytes(const gk_call *call, const gk_matrix *matrix) {
    if (matrix->held) return 0;
    if (matrix->bed) // Two bits, and an allowance for the padding of each line.
        return fmin(0.28 + 1 / (double)matrix->values.shape[matrix->bed->transposed], 1);
    if (matrix->bits.data && !gk_is_resident(call, &matrix->values)) {
        const int64_t *shape = matrix->values.shape;
        const gk_array bytes = bytes_of_bits(matrix, (gk_span){0, shape[0], 0, shape[1]});
        return (double)gk_size(&bytes) / (double)gk_max(gk_size(&matrix->values), 1);
    }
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

gk_rows gk_rows_of_array(const gk_array *array) {
    return (gk_rows){.count = array->shape[0],
                     .type = array->type,
                     .data = array->data,
                     .row_stride = array->strides[0],
                     .feature_stride = array->strides[1]};
}

static gk_array span_of(const gk_array *array, gk_span span) {
    const gk_array rows = gk_slice(array, 0, span.row, span.rows);
    return gk_slice(&rows, 1, span.feature, span.features);
}

// A span's values where they lie, or as a store gives them.
static gk_status read_span(const gk_matrix *matrix, gk_side side, gk_span span, gk_array *block) {
    if (matrix->read) return matrix->read(matrix->context, side, span, block);
    *block = span_of(&matrix->values, span);
    return GK_OK;
}

// Sends a span as two-bit codes: from the host's `block`, or without one from the .bed files.
static gk_status send_codes(gk_call *call, const gk_operand *operand, gk_span span,
                            const gk_array *block, bool by_feature, gk_fill_target to,
                            int *highest) {
    if (block)
        return gk_send_narrowed(call, &operand->space->metric, block,
                                gk_lines_for(span.rows, span.features, by_feature), to, highest);
    *highest = GK_BED_HIGHEST;
    return gk_send_bed(call, operand->matrix.bed, span, to);
}

static gk_status load_bits(gk_call *call, const gk_matrix *matrix, gk_cursor *cursor,
                           gk_span span) {
    const gk_array bytes = bytes_of_bits(matrix, span);
    gk_array resident;
    GK_TRY(gk_buffer_fetch(call, &cursor->values, &bytes, &resident));
    gk_rows *rows = &cursor->rows;
    *rows = gk_subrows(matrix->bits, span.row, span.rows, span.feature);
    rows->data = resident.data;
    rows->codes.first &= 7;
    *(rows->feature_stride == 1 ? &rows->row_stride : &rows->feature_stride) =
        8 * resident.strides[0];
    return GK_OK;
}

static gk_status load_stored(gk_call *call, const gk_operand *operand, gk_cursor *cursor,
                             gk_span span) {
    const gk_matrix *matrix = &operand->matrix;
    const gk_metric *metric = &operand->space->metric;
    gk_rows *rows = &cursor->rows;
    *rows = (gk_rows){.count = span.rows, .type = GK_F64, .data = ""};
    if (span.features == 0) return GK_OK;

    cursor->values.streams = cursor->mask.streams = span.features < matrix->values.shape[1];
    if (matrix->bits.data) return load_bits(call, matrix, cursor, span);
    gk_array block, resident;
    const bool bed = matrix->bed && !cursor->plain;
    if (!bed) GK_TRY(read_span(matrix, cursor->side, span, &block));
    if (bed || (!cursor->plain && is_worth_narrowing(call, metric, matrix, &block))) {
        const bool by_feature = bed ? !matrix->bed->transposed : gk_lies_by_feature(&block);
        const gk_lines lines = gk_lines_for(span.rows, span.features, by_feature);
        gk_fill_target to;
        int highest = 0;
        GK_TRY(gk_buffer_take(call, &cursor->values, gk_bytes_of(lines), &to));
        GK_TRY(send_codes(call, operand, span, bed ? NULL : &block, by_feature, to, &highest));
        *rows = gk_two_bit_rows(metric, lines, to.memory, highest);
        if (highest != GK_STRAY) return GK_OK;
        cursor->plain = true; // Later spans would most likely fare the same.
    }
    GK_TRY(gk_buffer_fetch(call, &cursor->values, &block, &resident));
    *rows = gk_rows_of_array(&resident);
    if (matrix->mask.ndim == 0) return GK_OK;

    block = span_of(&matrix->mask, span);
    GK_TRY(gk_buffer_fetch(call, &cursor->mask, &block, &resident));
    rows->mask = resident.data;
    rows->mask_row_stride = resident.strides[0];
    rows->mask_feature_stride = resident.strides[1];
    return GK_OK;
}

// Each projected value needs a whole stored row, and becomes two features: see GK_SPLIT_SQUARE.
static gk_status load_projected(gk_call *call, const gk_operand *operand, gk_cursor *cursor,
                                gk_span span) {
    gk_vector *projection = &operand->space->projection;
    const int64_t stored = operand->matrix.values.shape[1], bytes = span.features * 8;
    GK_TRY(gk_vector_hold(call, projection, stored));
    GK_TRY(load_stored(call, operand, cursor, (gk_span){span.row, span.rows, 0, stored}));
    gk_release(call, cursor->projected);
    GK_TRY(gk_allocate(call, span.rows * bytes, &cursor->projected));
    const int64_t columns = span.features / 2;
    const int64_t batch = 1 + PROJECTED_TERMS / (1 + stored * columns);
    for (int64_t row = 0; row < span.rows; row += batch) {
        if (row > 0) GK_TRY(gk_checkpoint(call));
        const gk_rows some = gk_subrows(cursor->rows, row, gk_min(batch, span.rows - row), 0);
        GK_TRY(call->backend->distance->project(
            call, &some, stored, projection->data + span.feature / 2, projection->width, columns,
            cursor->projected + row * columns));
    }
    cursor->rows = (gk_rows){.count = span.rows,
                             .type = GK_F64,
                             .data = (const char *)cursor->projected,
                             .row_stride = bytes,
                             .feature_stride = 8};
    return GK_OK;
}

static bool covers(gk_span outer, gk_span span) {
    return span.row >= outer.row && span.row + span.rows <= outer.row + outer.rows &&
           span.feature >= outer.feature &&
           span.feature + span.features <= outer.feature + outer.features;
}

gk_status gk_operand_fetch(gk_call *call, gk_operand *operand, gk_cursor *cursor, gk_span span,
                           gk_rows *rows) {
    cursor = gk_cursor_of(operand, cursor);
    if (!covers(cursor->span, span)) {
        cursor->span = (gk_span){0};
        cursor->inspected = false;
        const bool projects = operand->space->projection.data && span.features > 0;
        GK_TRY((projects ? load_projected : load_stored)(call, operand, cursor, span));
        cursor->span = span;
    }
    *rows = gk_subrows(cursor->rows, span.row - cursor->span.row, span.rows,
                       span.feature - cursor->span.feature);
    return GK_OK;
}

void gk_cursor_close(gk_call *call, gk_cursor *cursor) {
    (void)gk_buffer_close(call, &cursor->values, GK_OK);
    (void)gk_buffer_close(call, &cursor->mask, GK_OK);
    gk_release(call, cursor->projected);
    cursor->projected = NULL;
    cursor->span = (gk_span){0};
}

// A store is read some lines at a time. Those are rows or features, whichever lets a piece of whole
// chunks be smaller. Other lines follow the source's own layout.
static gk_lines lines_of(const gk_matrix *matrix) {
    const int64_t *shape = matrix->values.shape, *chunk = matrix->chunk;
    const double down = (double)chunk[0] / (double)shape[0],
                 along = (double)chunk[1] / (double)shape[1];
    return gk_lines_for(shape[0], shape[1],
                        matrix->bed    ? !matrix->bed->transposed
                        : matrix->read ? along < down
                                       : gk_lies_by_feature(&matrix->values));
}

int64_t gk_held_bytes(const gk_call *call, const gk_matrix *matrix, gk_holding how) {
    if (how == GK_AS_CODES) return gk_bytes_of(lines_of(matrix));
    const double each = gk_fetch_bytes(call, matrix);
    if (each == 0 || matrix->bits.data) return llround(each * (double)gk_size(&matrix->values));
    return gk_size(&matrix->values) * gk_itemsize(gk_fetched_type(matrix->values.type));
}

static gk_status load_in_pieces(gk_call *call, gk_operand *operand, gk_holding how,
                                int64_t piece_bytes) {
    const gk_matrix *matrix = &operand->matrix;
    const gk_lines lines = lines_of(matrix);
    const int64_t unit = gk_max(matrix->chunk[lines.by_feature], 1);
    int64_t piece = gk_max(piece_bytes / (lines.length * matrix->values.itemsize), 1);
    // A piece may be up to four times too large, if that saves decoding its chunks more than once.
    if (unit <= 4 * piece) piece = gk_max(piece / unit, 1) * unit;

    gk_fill_target to;
    GK_TRY(gk_buffer_take(call, &operand->whole.values, gk_held_bytes(call, matrix, how), &to));
    gk_array values = gk_dense(to.memory, gk_fetched_type(matrix->values.type), call->device, 2,
                               matrix->values.shape);
    if (lines.by_feature)
        values.strides[0] = values.itemsize, values.strides[1] = lines.length * values.itemsize;
    const bool bed = matrix->bed && how == GK_AS_CODES;
    int highest = 0;
    for (int64_t line = 0; line < lines.lines && highest != GK_STRAY; line += piece) {
        const int64_t count = gk_min(piece, lines.lines - line);
        const gk_span span = lines.by_feature ? (gk_span){0, lines.length, line, count}
                                              : (gk_span){line, count, 0, lines.length};
        gk_array block, part = span_of(&values, how == GK_AS_CODES ? (gk_span){0} : span);
        if (!bed) GK_TRY(read_span(matrix, GK_B, span, &block));
        to.memory = values.data + line * lines.pitch;
        GK_TRY(how == GK_AS_CODES ? send_codes(call, operand, span, bed ? NULL : &block,
                                               lines.by_feature, to, &highest)
                                  : gk_upload(call, &part, &block, NULL));
        GK_TRY(gk_poll(call));
    }
    if (highest == GK_STRAY) return GK_OK;
    operand->whole.span = gk_all_of(operand);
    operand->whole.rows =
        how == GK_AS_CODES ? gk_two_bit_rows(&operand->space->metric, lines, values.data, highest)
                           : gk_rows_of_array(&values);
    return GK_OK;
}

gk_status gk_operand_hold(gk_call *call, gk_operand *operand, gk_holding how, int64_t piece_bytes) {
    gk_cursor *whole = &operand->whole;
    if (operand->matrix.held) return GK_OK;
    gk_rows rows;
    whole->plain = how == GK_AS_VALUES;
    if (how == GK_AS_CODES || (how == GK_AS_VALUES && operand->matrix.read))
        GK_TRY(load_in_pieces(call, operand, how, gk_min(piece_bytes, MOST_PIECE_BYTES)));
    else
        GK_TRY(gk_operand_fetch(call, operand, whole, gk_all_of(operand), &rows));
    operand->matrix.held = whole->span.rows > 0;
    if (!operand->matrix.held) gk_operand_drop(call, operand);
    return GK_OK;
}
