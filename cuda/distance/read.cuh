// A thread reads a line of one row's features, with the type chosen once for the line so that its
// loads are in flight together.
#pragma once

#include "distance/distance.cuh"

constexpr int LINE = 8; // Values in a line of doubles.

template <gk_type TYPE>
static __device__ __forceinline__ void load_line(const char *at, int64_t stride, int last,
                                                 double (&values)[LINE]) {
#pragma unroll
    for (int i = 0; i < LINE; i++) values[i] = gk_load(at + min(i, last) * stride, TYPE);
}

// gk_read of features [k, k + LINE), where k < features. Past the end, the last feature repeats.
static __device__ __forceinline__ void read_line(const gk_metric &metric, const gk_rows &rows,
                                                 int64_t row, int64_t k, int64_t features,
                                                 double (&values)[LINE]) {
    const int64_t stride = rows.feature_stride;
    const char *at = rows.data + row * rows.row_stride + k * stride;
    const int last = int(gk_min(features - k, LINE)) - 1;
    if (rows.type == GK_F32 && stride == 4 && last == LINE - 1 && uintptr_t(at) % 16 == 0) {
        const float4 a = ((const float4 *)at)[0], b = ((const float4 *)at)[1];
        const float loaded[LINE] = {a.x, a.y, a.z, a.w, b.x, b.y, b.z, b.w};
#pragma unroll
        for (int i = 0; i < LINE; i++) values[i] = loaded[i];
    } else if (rows.type == GK_TWO_BIT) {
#pragma unroll
        for (int i = 0; i < LINE; i++) values[i] = gk_raw(&rows, row, k + min(i, last));
    } else {
#define LOAD(type, bytes)                                                                          \
    case type: load_line<type>(at, stride, last, values); break;
        switch (rows.type) {
            GK_REAL_TYPES(LOAD)
        default: __builtin_unreachable();
        }
#undef LOAD
    }
    if (!metric.skips && metric.preparation == GK_AS_IS) return;
#pragma unroll
    for (int i = 0; i < LINE; i++)
        values[i] = gk_prepare(&metric, &rows, row, k + min(i, last), values[i]);
}
