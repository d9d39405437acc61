// Rows of features as kernels see them, and the one way to read a value from them.
#pragma once

#include "core/distance/metric.h"
#include "core/element.h"
#include "core/wide.h"

// Takes x to ((x - shift) - residual) * scale. The mean comes in two parts so that centring
// loses nothing when a row lies far from zero.
typedef struct {
    double shift, residual, scale;
} gk_row_map;

// Aligned, in native byte order, and on the back end's device. Strides are in bytes.
typedef struct {
    int64_t count;
    gk_type type;
    const char *data;
    int64_t row_stride, feature_stride;
    const char *mask; // A nonzero byte for each missing value; or NULL.
    int64_t mask_row_stride, mask_feature_stride;
    const gk_row_map *maps; // One for each row; or NULL.
} gk_rows;

// The rows from `row` on, `count` of them, starting at `feature`.
GK_INLINE gk_rows gk_subrows(gk_rows rows, int64_t row, int64_t count, int64_t feature) {
    rows.count = count;
    rows.data += row * rows.row_stride + feature * rows.feature_stride;
    if (rows.mask) rows.mask += row * rows.mask_row_stride + feature * rows.mask_feature_stride;
    if (rows.maps) rows.maps += row;
    return rows;
}

// The value as stored.
GK_INLINE double gk_raw(const gk_rows *rows, int64_t row, int64_t feature) {
    return gk_load(rows->data + row * rows->row_stride + feature * rows->feature_stride,
                   rows->type);
}

// What the metric's step is to see of the value `raw`, stored at (row, feature).
GK_INLINE double gk_prepare(const gk_metric *metric, const gk_rows *rows, int64_t row,
                            int64_t feature, double raw) {
    if (rows->mask && rows->mask[row * rows->mask_row_stride + feature * rows->mask_feature_stride])
        return gk_absent();
    if (metric->has_sentinel &&
        (raw == metric->sentinel || (isnan(raw) && isnan(metric->sentinel))))
        return gk_absent();
    if (metric->preparation == GK_TRUTH) return raw != 0;
    if (!rows->maps) return raw;
    const gk_row_map *map = rows->maps + row;
    return ((raw - map->shift) - map->residual) * map->scale;
}

GK_INLINE double gk_read(const gk_metric *metric, const gk_rows *rows, int64_t row,
                         int64_t feature) {
    return gk_prepare(metric, rows, row, feature, gk_raw(rows, row, feature));
}
