// One-byte values are read four to a word, and never widened.
#pragma once

#include "distance/distance.cuh"

constexpr int BYTE_LINE = 32; // Values in a line.

GK_INLINE unsigned in_each_byte(int64_t whole) {
    return unsigned(whole & 0xff) * 0x01010101U;
}

// The four bytes at any address, taken from the eight aligned ones that start with or before them.
static __device__ __forceinline__ unsigned load_unaligned(const char *at) {
    const unsigned offset = uintptr_t(at) % 4, *aligned = (const unsigned *)(at - offset);
    return __funnelshift_r(aligned[0], aligned[1], 8 * offset);
}

// Two vectors of 16 bytes, whose starts lie so many bytes apart.
static __device__ __forceinline__ void load_aligned(const void *at, unsigned (&words)[8],
                                                    int apart = 16) {
    const uint4 a = ((const uint4 *)at)[0], b = ((const uint4 *)at)[apart / 16];
    const unsigned loaded[8] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
    memcpy(words, loaded, sizeof loaded);
}

// Of the line that starts at feature k.
static __device__ __forceinline__ int line_length(int64_t features, int64_t k) {
    return int(gk_min(gk_max(features - k, 0), BYTE_LINE));
}

// Loads a line of two-bit codes and spreads each to a byte, so that they can be treated as bytes.
static __device__ __forceinline__ bool load_two_bits(const gk_rows &rows, int64_t row, int64_t k,
                                                     int64_t features, unsigned (&words)[8]) {
    const int64_t place = gk_place_of(&rows, row, k);
    if (rows.feature_stride != 1 || place % BYTE_LINE || k + BYTE_LINE > features) return false;
    const uint2 codes = ((const uint2 *)rows.data)[place / BYTE_LINE];
#pragma unroll
    for (int i = 0; i < 8; i++)
        words[i] = gk_spread_codes((i < 4 ? codes.x : codes.y) >> i % 4 * 8 & 0xff);
    return true;
}

// The same for a line of bits, which may start at any byte.
static __device__ __forceinline__ bool load_bits(const gk_rows &rows, int64_t row, int64_t k,
                                                 int64_t features, unsigned (&words)[8]) {
    const int64_t place = gk_place_of(&rows, row, k);
    if (rows.feature_stride != 1 || place % 8 || k + BYTE_LINE > features) return false;
    const uint8_t *at = (const uint8_t *)rows.data + place / 8;
    unsigned bits = uintptr_t(at) % 4 == 0
                        ? *(const unsigned *)at
                        : at[0] | at[1] << 8 | at[2] << 16 | unsigned(at[3]) << 24;
    if (rows.codes.big) bits = __byte_perm(__brev(bits), 0, 0x0123);
#pragma unroll
    for (int i = 0; i < 8; i++) words[i] = (bits >> 4 * i & 15) * 0x00204081U & 0x01010101U;
    return true;
}

// A row's features [k, k + BYTE_LINE). False, with nothing read, where this short cut does not
// apply.
static __device__ __forceinline__ bool load_bytes(const gk_rows &rows, int64_t row, int64_t k,
                                                  int64_t features, unsigned (&words)[8]) {
    if (rows.type == GK_TWO_BIT) return load_two_bits(rows, row, k, features, words);
    if (rows.type == GK_ONE_BIT) return load_bits(rows, row, k, features, words);
    if (!gk_is_byte(rows.type) || rows.mask || k + BYTE_LINE > features) return false;
    const int64_t stride = rows.feature_stride;
    const char *start = rows.data + row * rows.row_stride + k * stride;
    if (stride == 1 && uintptr_t(start) % 16 == 0) {
        load_aligned(start, words);
    } else if (stride == 1 && k >= 4 && k + BYTE_LINE + 4 <= features) { // Stays inside the row.
        const unsigned offset = uintptr_t(start) % 4, *aligned = (const unsigned *)(start - offset);
#pragma unroll
        for (int i = 0; i < 8; i++)
            words[i] = __funnelshift_r(aligned[i], aligned[i + 1], 8 * offset);
    } else {
        const uint8_t *at = (const uint8_t *)start;
#pragma unroll
        for (int i = 0; i < 8; i++, at += 4 * stride)
            words[i] =
                at[0] | at[stride] << 8 | at[2 * stride] << 16 | unsigned(at[3 * stride]) << 24;
    }
    return true;
}

// The same for four neighbouring rows, whose `row_stride` must be 1. It loads one word for each
// feature, which holds all four rows, and transposes those in registers. What lies past the last
// row or feature is undefined.
static __device__ __forceinline__ bool load_bytes(const gk_rows &rows, int64_t row, int64_t k,
                                                  int64_t features, unsigned (&words)[4][8]) {
    const bool coded = gk_is_coded(rows.type); // Then the four share a byte.
    const int64_t place = gk_place_of(&rows, row, k);
    const int64_t stride = rows.feature_stride >> gk_place_shift(rows.type);
    const char *at = gk_byte_at(&rows, place);
    const bool aligned = coded || (uintptr_t(at) | stride) % 4 == 0;
    const int count = row < rows.count ? line_length(features, k) : 0;
    const bool plain = aligned && count == BYTE_LINE;
    // The rows or the features on either side keep whole words inside the array.
    const bool inside = (plain ? row + 4 <= rows.count : row >= 4 && row + 8 <= rows.count) ||
                        (k > 0 && k + BYTE_LINE < features && gk_abs(stride) >= 8);
    if (count == 0) return true;
    if (coded ? place % 4 || !plain : !inside || !gk_is_byte(rows.type)) return false;
    unsigned loaded[BYTE_LINE];
    if (rows.type == GK_ONE_BIT) {
#pragma unroll
        for (int i = 0; i < BYTE_LINE; i++, at += stride)
            loaded[i] = gk_spread_bits(*(const uint8_t *)at, rows.codes.big) >> 8 * (place & 4);
    } else if (coded) {
#pragma unroll
        for (int i = 0; i < BYTE_LINE; i++, at += stride)
            loaded[i] = gk_spread_codes(*(const uint8_t *)at);
    } else if (plain) {
#pragma unroll
        for (int i = 0; i < BYTE_LINE; i++, at += stride) loaded[i] = *(const unsigned *)at;
    } else {
#pragma unroll
        for (int i = 0; i < BYTE_LINE; i++, at += i < count ? stride : 0)
            loaded[i] = load_unaligned(at);
    }
#pragma unroll
    for (int i = 0; i < 8; i++) {
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const unsigned interleave = half ? 0x7362 : 0x5140;
            const unsigned first = __byte_perm(loaded[4 * i], loaded[4 * i + 1], interleave);
            const unsigned second = __byte_perm(loaded[4 * i + 2], loaded[4 * i + 3], interleave);
            words[2 * half][i] = __byte_perm(first, second, 0x5410);
            words[2 * half + 1][i] = __byte_perm(first, second, 0x7632);
        }
    }
    return true;
}

// Does to loaded bytes what gk_prepare would, except for finding missing values (gk_byte_gap).
static __device__ __forceinline__ void prepare_bytes(const gk_metric &metric, const gk_rows &rows,
                                                     unsigned (&words)[8]) {
    if (rows.type != GK_BOOL && metric.preparation != GK_TRUTH) return;
#pragma unroll
    for (unsigned &word : words) word = __vsetne4(word, 0);
}

// What marks a gap among bytes. The sentinel may be one that only the other input can hold.
struct gk_byte_gap {
    bool occurs;
    unsigned word;

    __host__ __device__ gk_byte_gap(const gk_metric &metric, const gk_rows &rows) {
        const double least = rows.type == GK_I8 ? INT8_MIN : 0;
        const double sentinel = rows.type == GK_TWO_BIT ? double(GK_LAST_CODE) : metric.sentinel;
        occurs = metric.has_sentinel && sentinel >= least && sentinel < least + 256 &&
                 sentinel == floor(sentinel);
        word = occurs ? in_each_byte(int(sentinel)) : 0;
    }
};

// Unless rows are dense (below), a warp whose lanes have neighbouring lines of a row touches many
// cache lines with each load. So the lane whose line starts at k takes every 32nd value of the
// warp's instead. This makes `rows` a view of those, and returns its number of features.
static __device__ __forceinline__ int64_t gk_interleave(gk_rows *rows, int64_t k,
                                                        int64_t features) {
    k -= threadIdx.x % 32 * (BYTE_LINE - 1);
    *rows = gk_subrows(*rows, 0, rows->count, k);
    rows->feature_stride *= 32, rows->mask_feature_stride *= 32;
    return (features - k + 31) >> 5;
}

// Whether a thread can load its line in wide words.
GK_INLINE bool gk_is_dense(const gk_rows *rows) {
    const bool aligned = (uintptr_t(rows->data) | rows->row_stride) % 16 == 0;
    return rows->feature_stride == (rows->type == GK_F32 && aligned ? 4 : 1) && !rows->mask;
}
