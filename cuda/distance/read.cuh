// A thread reads a run of one row's features, with the type chosen once for the run so that its
// loads are in flight together.
#pragma once

#include "distance/distance.cuh"

constexpr int RUN = 8;       // Values in a run of doubles.
constexpr int BYTE_RUN = 32; // Values in a run of bytes.

template <gk_type TYPE>
static __device__ __forceinline__ void load_run(const char *at, int64_t stride, int last,
                                                double (&values)[RUN]) {
#pragma unroll
    for (int i = 0; i < RUN; i++) values[i] = gk_load(at + min(i, last) * stride, TYPE);
}

// gk_read of features [k, k + RUN), where k < features. Past the end, the last feature repeats.
static __device__ __forceinline__ void read_run(const gk_metric &metric, const gk_rows &rows,
                                                int64_t row, int64_t k, int64_t features,
                                                double (&values)[RUN]) {
    const int64_t stride = rows.feature_stride;
    const char *at = rows.data + row * rows.row_stride + k * stride;
    const int last = int(gk_min(features - k, RUN)) - 1;
    if (rows.type == GK_F32 && stride == 4 && last == RUN - 1 && uintptr_t(at) % 16 == 0) {
        const float4 a = ((const float4 *)at)[0], b = ((const float4 *)at)[1];
        const float loaded[RUN] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
#pragma unroll
        for (int i = 0; i < RUN; i++) values[i] = loaded[i];
    } else {
#define LOAD(type, bytes)                                                                          \
    case type: load_run<type>(at, stride, last, values); break;
        switch (rows.type) {
            GK_REAL_TYPES(LOAD)
        default: __builtin_unreachable();
        }
#undef LOAD
    }
    if (!metric.skips && metric.preparation == GK_AS_IS) return;
#pragma unroll
    for (int i = 0; i < RUN; i++)
        values[i] = gk_prepare(&metric, &rows, row, k + min(i, last), values[i]);
}

static __device__ __forceinline__ unsigned in_each_byte(double whole) {
    return (unsigned(int(whole)) & 0xff) * 0x01010101U;
}

// The same for BYTE_RUN one-byte values, four to a word and never widened; `absent` gets 0xff for
// each missing one. False, with nothing read, where this short cut does not apply.
static __device__ __forceinline__ bool read_bytes(const gk_metric &metric, const gk_rows &rows,
                                                  int64_t row, int64_t k, int64_t features,
                                                  unsigned (&words)[8], unsigned (&absent)[8]) {
    if (rows.type > GK_U8 || rows.mask || k + BYTE_RUN > features) return false;
    const int64_t stride = rows.feature_stride;
    const uint8_t *at = (const uint8_t *)rows.data + row * rows.row_stride + k * stride;
    const unsigned offset = uintptr_t(at) % 4;
    if (stride == 1 && uintptr_t(at) % 16 == 0) {
        const uint4 a = ((const uint4 *)at)[0], b = ((const uint4 *)at)[1];
        const unsigned loaded[8] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
#pragma unroll
        for (int i = 0; i < 8; i++) words[i] = loaded[i];
    } else if (stride == 1 && k >= 4 && k + BYTE_RUN + 4 <= features) { // Stays inside the row.
        const unsigned *aligned = (const unsigned *)(at - offset);
#pragma unroll
        for (int i = 0; i < 8; i++)
            words[i] = __funnelshift_r(aligned[i], aligned[i + 1], 8 * offset);
    } else {
#pragma unroll
        for (int i = 0; i < 8; i++, at += 4 * stride)
            words[i] =
                at[0] | at[stride] << 8 | at[2 * stride] << 16 | unsigned(at[3 * stride]) << 24;
    }
    if (rows.type == GK_BOOL || metric.preparation == GK_TRUTH) {
#pragma unroll
        for (unsigned &word : words) word = __vsetne4(word, 0);
    }
#pragma unroll
    for (unsigned &word : absent) word = 0;
    if (metric.has_sentinel) {
        const unsigned sentinel = in_each_byte(metric.sentinel);
#pragma unroll
        for (int i = 0; i < 8; i++) absent[i] = __vcmpeq4(words[i], sentinel);
    }
    return true;
}
