// Values of any type into two-bit codes, with their range checked on the way.
#pragma once

#include "cpu/distance/simd/lines.h"

// Gives a byte for each code, and returns the highest value that is not missing.
GK_INLINE uint8_t narrow_bytes(const uint8_t *from, int64_t count, byte_reading reading,
                               uint8_t *restrict codes) {
    const uint8_t can_miss = reading.has_sentinel ? UINT8_MAX : 0;
    uint8_t highest = 0; // Negative values count as high.
    for (int64_t i = 0; i < count; i++) {
        const uint8_t missing = from[i] == reading.sentinel ? can_miss : 0;
        const uint8_t value = from[i] & ~missing;
        highest = value > highest ? value : highest;
        codes[i] = (from[i] | missing) & GK_LAST_CODE;
    }
    return highest;
}

// Wide values as bytes: UINT8_MAX if missing, and at least GK_STRAY if they are no code. GCC would
// turn any choice here into a branch, and then not vectorise the loop.
GK_INLINE const uint8_t *read_small(const gk_metric *metric, const line *at,
                                    uint8_t *restrict small) {
    double buffer[GK_LINE];
    const double *raw = read_raw(at, buffer),
                 sentinel = metric->has_sentinel ? gk_sentinel_of(metric, at->rows->type) : NAN;
    const uint64_t nan = metric->has_sentinel && isnan(sentinel) ? UINT8_MAX : 0;
    const double whole = 0x1.8p52; // Adding it leaves a whole number in the lowest bits.
    for (int64_t i = 0; i < at->count; i++) {
        const double x = raw[i];
        const uint64_t code = gk_bits_of(x + whole) & GK_LAST_CODE;
        const uint64_t stray = gk_from_bits(gk_bits_of(whole) | code) - whole != x;
        small[i] = (uint8_t)(code | stray * GK_STRAY | -(uint64_t)(x == sentinel) |
                             (-(uint64_t)(x != x) & nan));
    }
    return small;
}

static int narrow(const gk_metric *metric, const gk_rows *row, int64_t count,
                  uint8_t *restrict to) {
    _Alignas(64) uint8_t codes[GK_LINE + 4];
    const gk_metric as_is = {.has_sentinel = metric->has_sentinel, .sentinel = metric->sentinel};
    byte_reading reading = byte_reading_of(&as_is, &(line){.rows = row});
    if (!reading.applies) reading.has_sentinel = true, reading.sentinel = UINT8_MAX;
    int highest = 0;
    for (int64_t first = 0; first < count; first += GK_LINE, to += GK_LINE / 4) {
        const line at = {row, 0, first, gk_min(GK_LINE, count - first), false};
        uint8_t buffer[GK_LINE];
        const uint8_t *from =
            reading.applies ? read_bytes(&at, buffer) : read_small(metric, &at, buffer);
        highest = (int)gk_max(highest, narrow_bytes(from, at.count, reading, codes));
        if (highest >
            (row->type == GK_BOOL && reading.applies ? 1 : GK_LAST_CODE - metric->has_sentinel))
            return GK_STRAY;
        memset(codes + at.count, 0, 4);
        for (int64_t i = 0; i < (at.count + 3) / 4; i++) {
            uint32_t four;
            memcpy(&four, codes + 4 * i, 4);
            to[i] = (uint8_t)(four * 0x01041040U >> 24); // Gathers the codes in the top byte.
        }
    }
    return highest;
}
