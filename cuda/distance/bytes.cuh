// One-byte values are read four to a word, and never widened.
#pragma once

#include "distance/distance.cuh"

constexpr int BYTE_RUN = 32; // Values in a run.

static __device__ __forceinline__ unsigned in_each_byte(double whole) {
    return (unsigned(int(whole)) & 0xff) * 0x01010101U;
}

// The four bytes at any address, taken from the eight aligned ones that start with or before them.
static __device__ __forceinline__ unsigned load_unaligned(const char *at) {
    const unsigned offset = uintptr_t(at) % 4, *aligned = (const unsigned *)(at - offset);
    return __funnelshift_r(aligned[0], aligned[1], 8 * offset);
}

static __device__ __forceinline__ bool is_byte_run(const gk_rows &rows, int64_t k,
                                                   int64_t features) {
    return rows.type <= GK_U8 && !rows.mask && k + BYTE_RUN <= features;
}

// A row's features [k, k + BYTE_RUN). False, with nothing read, where this short cut does not
// apply.
static __device__ __forceinline__ bool load_bytes(const gk_rows &rows, int64_t row, int64_t k,
                                                  int64_t features, unsigned (&words)[8]) {
    if (!is_byte_run(rows, k, features)) return false;
    const int64_t stride = rows.feature_stride;
    const char *start = rows.data + row * rows.row_stride + k * stride;
    if (stride == 1 && uintptr_t(start) % 16 == 0) {
        const uint4 a = ((const uint4 *)start)[0], b = ((const uint4 *)start)[1];
        const unsigned loaded[8] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
#pragma unroll
        for (int i = 0; i < 8; i++) words[i] = loaded[i];
    } else if (stride == 1 && k >= 4 && k + BYTE_RUN + 4 <= features) { // Stays inside the row.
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

// The same for four rows, whose stride must be 1: a word of each feature, transposed.
static __device__ __forceinline__ bool load_bytes(const gk_rows &rows, int64_t row, int64_t k,
                                                  int64_t features, unsigned (&words)[4][8]) {
    const int64_t stride = rows.feature_stride;
    const char *at = rows.data + row + k * stride;
    const bool aligned = (uintptr_t(at) | stride) % 4 == 0;
    const int margin = aligned ? 0 : 4; // Keeps the loads inside the array.
    if (!is_byte_run(rows, k, features) || row < margin || row + 4 + margin > rows.count)
        return false;
    unsigned loaded[BYTE_RUN];
    if (aligned) {
#pragma unroll
        for (int i = 0; i < BYTE_RUN; i++, at += stride) loaded[i] = *(const unsigned *)at;
    } else {
#pragma unroll
        for (int i = 0; i < BYTE_RUN; i++, at += stride) loaded[i] = load_unaligned(at);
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

// gk_prepare of loaded bytes, but for the sentinel.
static __device__ __forceinline__ void prepare_bytes(const gk_metric &metric, const gk_rows &rows,
                                                     unsigned (&words)[8]) {
    if (rows.type != GK_BOOL && metric.preparation != GK_TRUTH) return;
#pragma unroll
    for (unsigned &word : words) word = __vsetne4(word, 0);
}

// 0xff for each byte that is missing.
static __device__ __forceinline__ unsigned absent_in(const gk_metric &metric, unsigned word) {
    return metric.has_sentinel ? __vcmpeq4(word, in_each_byte(metric.sentinel)) : 0;
}
