#include "core/distance/reader.h"

int64_t gk_fetch_bytes(const gk_call *call, const gk_matrix *matrix) {
    const bool values = matrix->read || !gk_is_resident(call, &matrix->values);
    const bool mask = matrix->mask.ndim && !gk_is_resident(call, &matrix->mask);
    return values * matrix->values.itemsize + mask;
}

bool gk_reader_holds(const gk_reader *reader, gk_span span) {
    const gk_span held = reader->held;
    return span.row >= held.row && span.row + span.rows <= held.row + held.rows &&
           span.feature >= held.feature &&
           span.feature + span.features <= held.feature + held.features;
}

static gk_array part(const gk_array *array, gk_span span) {
    const gk_array band = gk_slice(array, 0, span.row, span.rows);
    return gk_slice(&band, 1, span.feature, span.features);
}

static gk_status fetch_stored(gk_call *call, gk_reader *reader, gk_span span, gk_rows *rows) {
    const gk_matrix *matrix = reader->matrix;
    *rows = (gk_rows){.count = span.rows, .type = GK_F64, .data = ""};
    if (span.features == 0) return GK_OK;

    gk_array block, resident;
    if (matrix->read)
        GK_TRY(matrix->read(matrix->context, span, &block));
    else
        block = part(&matrix->values, span);
    GK_TRY(gk_ferry_fetch(call, &reader->values, &block, &resident));
    rows->type = resident.type;
    rows->data = resident.data;
    rows->row_stride = resident.strides[0];
    rows->feature_stride = resident.strides[1];
    if (matrix->mask.ndim == 0) return GK_OK;

    block = part(&matrix->mask, span);
    GK_TRY(gk_ferry_fetch(call, &reader->mask, &block, &resident));
    rows->mask = resident.data;
    rows->mask_row_stride = resident.strides[0];
    rows->mask_feature_stride = resident.strides[1];
    return GK_OK;
}

// Each projected value needs a whole stored row, and becomes two features: see GK_SPLIT_SQUARE.
static gk_status fetch_projected(gk_call *call, gk_reader *reader, gk_span span, gk_rows *rows) {
    const int64_t stored = reader->matrix->values.shape[1], bytes = span.features * 8;
    gk_rows source;
    GK_TRY(fetch_stored(call, reader, (gk_span){span.row, span.rows, 0, stored}, &source));
    gk_release(call, reader->projected);
    reader->projected = NULL;
    GK_TRY(gk_allocate(call, span.rows * bytes, &reader->projected));
    *rows = (gk_rows){.count = span.rows,
                      .type = GK_F64,
                      .data = (const char *)reader->projected,
                      .row_stride = bytes,
                      .feature_stride = 8};
    return call->backend->distance->project(
        call, &source, stored, reader->projection + span.feature / 2,
        reader->projected_features / 2, span.features / 2, reader->projected);
}

gk_status gk_reader_fetch(gk_call *call, gk_reader *reader, gk_span span, gk_rows *rows) {
    if (!gk_reader_holds(reader, span)) {
        reader->held = (gk_span){0};
        GK_TRY((reader->projection ? fetch_projected : fetch_stored)(call, reader, span,
                                                                     &reader->rows));
        reader->held = span;
    }
    *rows = gk_subrows(reader->rows, span.row - reader->held.row, span.rows,
                       span.feature - reader->held.feature);
    return GK_OK;
}

void gk_reader_close(gk_call *call, gk_reader *reader) {
    (void)gk_ferry_close(call, &reader->values, GK_OK);
    (void)gk_ferry_close(call, &reader->mask, GK_OK);
    gk_release(call, reader->projected);
}
