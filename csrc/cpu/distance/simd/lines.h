// Reading up to GK_LINE values at once, as gk_read would one by one.
#pragma once

#include "cpu/distance/kernels.h"
#include "cpu/widen.h"

// `count` values from (row, feature) on: of one feature if `down`, and otherwise of one row.
typedef struct {
    const gk_rows *rows;
    int64_t row, feature, count;
    bool down;
} line;

GK_INLINE const char *start_of(const line *at) {
    return gk_byte_at(at->rows, gk_place_of(at->rows, at->row, at->feature));
}

GK_INLINE int64_t stride_of(const line *at) {
    return at->down ? at->rows->row_stride : at->rows->feature_stride;
}

// A line ends before the processor's own prefetcher has noticed it.
GK_INLINE void prefetch(line at) {
    const int64_t stride = stride_of(&at);
    if (gk_is_coded(at.rows->type)) {
        __builtin_prefetch(start_of(&at));
        return;
    }
    for (int64_t offset = 0; stride <= 8 && offset < at.count * stride; offset += 64)
        __builtin_prefetch(start_of(&at) + offset);
}

// Codes, a byte for each.
static void spread_codes(const line *at, uint8_t *restrict codes) {
    const int64_t stride = stride_of(at), place = gk_place_of(at->rows, at->row, at->feature);
    const int shift = gk_place_shift(at->rows->type);
    const int64_t whole = stride == 1 && place % (1 << shift) == 0 ? at->count >> shift : 0;
    const uint8_t *from = (const uint8_t *)start_of(at);
    const bool bits = at->rows->type == GK_ONE_BIT, big = at->rows->codes.big;
    for (int64_t i = 0; bits && i < whole; i++) {
        const uint64_t eight = gk_spread_bits(from[i], big);
        memcpy(codes + 8 * i, &eight, 8);
    }
    for (int64_t i = 0; !bits && i < whole; i++) {
        const uint32_t four = gk_spread_codes(from[i]);
        memcpy(codes + 4 * i, &four, 4);
    }
    for (int64_t i = whole << shift; i < at->count; i++)
        codes[i] = (uint8_t)gk_code_at(at->rows, place + i * stride);
}

// This and the other readers return `buffer`, or the input itself where that will do.
static const double *read_raw(const line *at, double *buffer) {
    if (gk_is_coded(at->rows->type)) {
        uint8_t codes[GK_LINE];
        const double last = at->rows->codes.last_value;
        spread_codes(at, codes);
        for (int64_t i = 0; i < at->count; i++)
            // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it misses memcpy.
            buffer[i] = codes[i] == GK_LAST_CODE ? last : codes[i];
        return buffer;
    }
    return widen(buffer, start_of(at), stride_of(at), at->count, at->rows->type, false);
}

GK_INLINE void prepare(gk_metric metric, gk_rows rows, bool down, int64_t count, const double *raw,
                       double *to) {
    for (int64_t i = 0; i < count; i++)
        to[i] = gk_prepare(&metric, &rows, down ? i : 0, down ? 0 : i, raw[i]);
}

static const double *read_doubles(const gk_metric *metric, const line *at, double *buffer) {
    const double *raw = read_raw(at, buffer);
    if (gk_is_raw(metric, at->rows)) return raw;
    const gk_rows rows = gk_subrows(*at->rows, at->row, 0, at->feature);
    const bool truth = metric->preparation == GK_TRUTH;
    const gk_metric sentinel = {.has_sentinel = true,
                                .sentinel = gk_sentinel_of(metric, rows.type)};
    // Each common case names only what it uses, so that the rest of gk_prepare folds away.
    if (rows.mask || (metric->has_sentinel && (truth || rows.maps))) {
        prepare(*metric, rows, at->down, at->count, raw, buffer);
    } else if (metric->has_sentinel) {
        prepare(sentinel, (gk_rows){0}, false, at->count, raw, buffer);
    } else if (truth) {
        prepare((gk_metric){.preparation = GK_TRUTH}, (gk_rows){0}, false, at->count, raw, buffer);
    } else if (at->down) {
        prepare((gk_metric){0}, (gk_rows){.maps = rows.maps}, true, at->count, raw, buffer);
    } else {
        const gk_row_map map = *rows.maps;
        prepare((gk_metric){0}, (gk_rows){.maps = &map}, false, at->count, raw, buffer);
    }
    return buffer;
}

static inline const float *read_floats(const gk_metric *metric, const line *at, float *buffer) {
    if (at->rows->type == GK_F32 && stride_of(at) == 4 && gk_is_raw(metric, at->rows) &&
        !metric->skips)
        return (const float *)start_of(at);
    double wide[GK_LINE];
    const double *values = read_doubles(metric, at, wide);
    for (int64_t i = 0; i < at->count; i++) buffer[i] = (float)values[i];
    for (int64_t i = 0; metric->skips && i < at->count; i++) {
        const uint32_t nan = gk_is_absent(values[i]) ? GK_ABSENT_FLOAT_BITS : 0x7fc00000;
        float marked;
        memcpy(&marked, &nan, sizeof marked);
        buffer[i] = isnan(values[i]) ? marked : buffer[i];
    }
    return buffer;
}

// How to read a line of one-byte integers without widening them.
typedef struct {
    bool applies;
    bool truth, has_sentinel;
    uint8_t sentinel;
} byte_reading;

GK_INLINE byte_reading byte_reading_of(const gk_metric *metric, const line *at) {
    const gk_rows *rows = at->rows;
    byte_reading reading = {.applies = gk_is_byte(rows->type) && !rows->mask && !rows->maps,
                            .truth = rows->type == GK_BOOL || metric->preparation == GK_TRUTH};
    if (!metric->has_sentinel) return reading;
    const double least = rows->type == GK_I8 ? INT8_MIN : 0, sentinel = metric->sentinel;
    reading.applies &= !reading.truth;
    reading.has_sentinel = sentinel >= least && sentinel < least + 256 && sentinel == (int)sentinel;
    if (reading.has_sentinel) reading.sentinel = (uint8_t)(int)sentinel;
    return reading;
}

GK_INLINE const uint8_t *read_bytes(const line *at, uint8_t *restrict buffer) {
    const uint8_t *from = (const uint8_t *)start_of(at);
    const int64_t stride = stride_of(at);
    for (int64_t i = 0; stride != 1 && i < at->count; i++) buffer[i] = from[i * stride];
    return stride == 1 ? from : buffer;
}

static void read_codes(const gk_metric *metric, const line *at, double lowest,
                       uint8_t *restrict codes) {
    const int64_t count = at->count;
    const bool are_codes = at->rows->type == GK_ONE_BIT
                               ? !metric->has_sentinel && !at->rows->maps
                               : at->rows->type == GK_TWO_BIT && metric->preparation == GK_AS_IS;
    if (are_codes && lowest == 0) {
        spread_codes(at, codes);
        if (!metric->has_sentinel) return;
        for (int64_t i = 0; i < count; i++)
            // NOLINTNEXTLINE(clang-analyzer-core.*): spread_codes has filled all `count`.
            codes[i] = codes[i] == GK_LAST_CODE ? GK_NO_CODE : codes[i];
        return;
    }
    const byte_reading reading = byte_reading_of(metric, at);
    if (reading.applies && fabs(lowest) <= INT16_MAX) {
        uint8_t buffer[GK_LINE];
        const uint8_t *from = read_bytes(at, buffer), zero = (uint8_t)(int)lowest;
        if (reading.truth)
            for (int64_t i = 0; i < count; i++) codes[i] = (uint8_t)((from[i] != 0) - zero);
        else if (reading.has_sentinel)
            for (int64_t i = 0; i < count; i++)
                codes[i] = from[i] == reading.sentinel ? GK_NO_CODE : (uint8_t)(from[i] - zero);
        else
            for (int64_t i = 0; i < count; i++) codes[i] = (uint8_t)(from[i] - zero);
        return;
    }
    double wide[GK_LINE];
    const double *values = read_doubles(metric, at, wide);
    for (int64_t i = 0; i < count; i++) {
        const double code = values[i] - lowest; // NaN if absent.
        codes[i] = (uint8_t)(int)(code < GK_NO_CODE ? code : GK_NO_CODE);
    }
}
