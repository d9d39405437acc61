// Rows of features as kernels see them, and the one way to read a value from them.
#pragma once

#include "core/distance/metric/step.h"
#include "core/element.h"
#include "core/wide.h"

// Takes x to ((x - shift) - residual) * scale. The mean comes in two parts so that centring
// loses nothing when a row lies far from zero.
typedef struct {
    double shift, residual, scale;
} gk_row_map;

GK_INLINE double gk_map_value(gk_row_map map, double raw) {
    return ((raw - map.shift) - map.residual) * map.scale;
}

// GK_TWO_BIT values are the codes 0 to 3, four to a byte, lowest bits first. Each code is its own
// value, except that 3 is a missing value if the metric has a sentinel. GK_STRAY is no code:
// narrowing returns it on meeting a value that two bits cannot hold.
enum { GK_LAST_CODE = 3, GK_STRAY = 4 };

// GK_ONE_BIT values are the codes 0 and 1, eight to a byte, in either order.
typedef struct {
    int64_t first;     // The place of the first row's first feature, in codes from `data`.
    double last_value; // Of GK_LAST_CODE.
    int highest;       // No value that is not missing is higher.
    bool big;          // For GK_ONE_BIT: the highest bit of a byte comes first.
} gk_codes;

// Aligned, in native byte order, and on the back end's device. Strides are in bytes, or for
// a coded type in codes.
typedef struct {
    int64_t count;
    gk_type type;
    const char *data;
    int64_t row_stride, feature_stride;
    const char *mask; // A nonzero byte for each missing value; or NULL.
    int64_t mask_row_stride, mask_feature_stride;
    const gk_row_map *maps; // One for each row; or NULL.
    gk_codes codes;         // Zero for other types.
} gk_rows;

// Whether a row's features lie closer together than its neighbours do.
GK_INLINE bool gk_is_row_major(const gk_rows *rows) {
    return rows->count == 1 || gk_abs(rows->feature_stride) <= gk_abs(rows->row_stride);
}

// The rows from `row` on, `count` of them, starting at `feature`.
GK_INLINE gk_rows gk_subrows(gk_rows rows, int64_t row, int64_t count, int64_t feature) {
    rows.count = count;
    const int64_t offset = row * rows.row_stride + feature * rows.feature_stride;
    if (gk_is_coded(rows.type))
        rows.codes.first += offset;
    else
        rows.data += offset;
    if (rows.mask) rows.mask += row * rows.mask_row_stride + feature * rows.mask_feature_stride;
    if (rows.maps) rows.maps += row;
    return rows;
}

// The shift that takes a place or a stride to bytes.
GK_INLINE int gk_place_shift(gk_type type) {
    return type == GK_ONE_BIT ? 3 : type == GK_TWO_BIT ? 2 : 0;
}

// Where a value lies, in the units of the strides; the byte that has it; and its code.
GK_INLINE int64_t gk_place_of(const gk_rows *rows, int64_t row, int64_t feature) {
    return rows->codes.first + row * rows->row_stride + feature * rows->feature_stride;
}

GK_INLINE const char *gk_byte_at(const gk_rows *rows, int64_t place) {
    return rows->data + (place >> gk_place_shift(rows->type));
}

GK_INLINE unsigned gk_code_at(const gk_rows *rows, int64_t place) {
    if (rows->type == GK_ONE_BIT)
        return (uint8_t)rows->data[place >> 3] >> ((rows->codes.big ? ~place : place) & 7) & 1;
    return (uint8_t)rows->data[place >> 2] >> 2 * (place & 3) & 3;
}

// A byte of two-bit codes as a word with a code in each byte.
GK_INLINE uint32_t gk_spread_codes(uint32_t byte) {
    const uint32_t pairs = (byte | byte << 12) & 0x000f000fU;
    return (pairs | pairs << 6) & 0x03030303U;
}

// A byte of bits as a word with a bit in each byte, the first lowest.
GK_INLINE uint64_t gk_spread_bits(uint64_t byte, bool big) {
    const uint64_t ones = 0x0101010101010101U;
    const uint64_t apart = byte * ones & (big ? 0x0102040810204080U : 0x8040201008040201U);
    return (apart + 0x7f * ones) >> 7 & ones;
}

GK_INLINE double gk_decode(const gk_rows *rows, int64_t row, int64_t feature) {
    const unsigned code = gk_code_at(rows, gk_place_of(rows, row, feature));
    return code == GK_LAST_CODE ? rows->codes.last_value : code;
}

// The value as stored.
GK_INLINE double gk_raw(const gk_rows *rows, int64_t row, int64_t feature) {
    if (gk_is_coded(rows->type)) return gk_decode(rows, row, feature);
    return gk_load(rows->data + row * rows->row_stride + feature * rows->feature_stride,
                   rows->type);
}

// The value that marks a gap in rows of this type.
GK_INLINE double gk_sentinel_of(const gk_metric *metric, gk_type type) {
    return type == GK_F32    ? (double)metric->rounded.f32
           : type == GK_F16  ? (double)metric->rounded.f16
           : type == GK_BF16 ? (double)metric->rounded.bf16
                             : metric->sentinel;
}

// What the metric's step is to see of the value `raw`, stored at (row, feature).
GK_INLINE double gk_prepare(const gk_metric *metric, const gk_rows *rows, int64_t row,
                            int64_t feature, double raw) {
    if (rows->mask && rows->mask[row * rows->mask_row_stride + feature * rows->mask_feature_stride])
        return gk_absent();
    const double sentinel = gk_sentinel_of(metric, rows->type);
    if (metric->has_sentinel && (raw == sentinel || (isnan(raw) && isnan(sentinel))))
        return gk_absent();
    if (metric->preparation == GK_TRUTH) return raw != 0;
    return rows->maps ? gk_map_value(rows->maps[row], raw) : raw;
}

GK_INLINE double gk_read(const gk_metric *metric, const gk_rows *rows, int64_t row,
                         int64_t feature) {
    return gk_prepare(metric, rows, row, feature, gk_raw(rows, row, feature));
}
