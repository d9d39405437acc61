// One-byte values are read four to a word, and never widened.
#pragma once

#include "distance/distance.cuh"

constexpr int BYTE_LINE = 32; // Values in a line.

static __device__ __forceinline__ unsigned in_each_byte(double whole) {
    return (unsigned(int(whole)) & 0xff) * 0x01010101U;
}

// The four bytes at any address, taken from the eight aligned ones that start with or before them.
static __device__ __forceinline__ unsigned load_unaligned(const char *at) {
    const unsigned offset = uintptr_t(at) % 4, *aligned = (const unsigned *)(at - offset);
    return __funnelshift_r(aligned[0], aligned[1], 8 * offset);
}

static __device__ __forceinline__ void load_aligned(const void *at, unsigned (&words)[8]) {
    const uint4 a = ((const uint4 *)at)[0], b = ((const uint4 *)at)[1];
    const unsigned loaded[8] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
#pragma unroll
    for (int i = 0; i < 8; i++) words[i] = loaded[i];
}

static __device__ __forceinline__ bool is_byte_line(const gk_rows &rows, int64_t k,
                                                    int64_t features) {
    return gk_is_byte(rows.type) && !rows.mask && k + BYTE_LINE <= features;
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
    if (!is_byte_line(rows, k, features)) return false;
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
// feature, which holds all four rows, and transposes those in registers.
static __device__ __forceinline__ bool load_bytes(const gk_rows &rows, int64_t row, int64_t k,
                                                  int64_t features, unsigned (&words)[4][8]) {
    const bool coded = gk_is_coded(rows.type); // Then the four share a byte.
    const int64_t place = gk_place_of(&rows, row, k);
    const int64_t stride = rows.feature_stride >> gk_place_shift(rows.type);
    const char *at = gk_byte_at(&rows, place);
    const bool aligned = coded || (uintptr_t(at) | stride) % 4 == 0;
    const int margin = aligned ? 0 : 4; // Keeps the loads inside the array.
    const bool applies =
        coded ? place % 4 == 0 && k + BYTE_LINE <= features : is_byte_line(rows, k, features);
    if (!applies || row < margin || row + 4 + margin > rows.count) return false;
    unsigned loaded[BYTE_LINE];
    if (rows.type == GK_ONE_BIT) {
#pragma unroll
        for (int i = 0; i < BYTE_LINE; i++, at += stride)
            loaded[i] = gk_spread_bits(*(const uint8_t *)at, rows.codes.big) >> 8 * (place & 4);
    } else if (coded) {
#pragma unroll
        for (int i = 0; i < BYTE_LINE; i++, at += stride)
            loaded[i] = gk_spread_codes(*(const uint8_t *)at);
    } else if (aligned) {
#pragma unroll
        for (int i = 0; i < BYTE_LINE; i++, at += stride) loaded[i] = *(const unsigned *)at;
    } else {
#pragma unroll
        for (int i = 0; i < BYTE_LINE; i++, at += stride) loaded[i] = load_unaligned(at);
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

// Does to loaded bytes what gk_prepare would, except for finding missing values (absent_in).
static __device__ __forceinline__ void prepare_bytes(const gk_metric &metric, const gk_rows &rows,
                                                     unsigned (&words)[8]) {
    if (rows.type != GK_BOOL && metric.preparation != GK_TRUTH) return;
#pragma unroll
    for (unsigned &word : words) word = __vsetne4(word, 0);
}

// 0xff for each byte that is missing. The sentinel may be one that only the other input can hold.
static __device__ __forceinline__ unsigned absent_in(const gk_metric &metric, const gk_rows &rows,
                                                     unsigned word) {
    const double least = rows.type == GK_I8 ? INT8_MIN : 0;
    const double sentinel = rows.type == GK_TWO_BIT ? GK_LAST_CODE : metric.sentinel;
    const bool occurs = metric.has_sentinel && sentinel >= least && sentinel < least + 256 &&
                        sentinel == floor(sentinel);
    return occurs ? __vcmpeq4(word, in_each_byte(sentinel)) : 0;
}
