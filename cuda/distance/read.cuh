// A thread reads a run of one row's features, with the type chosen once for the run so that its
// loads are in flight together.
#pragma once

#include "distance/distance.cuh"

constexpr int RUN = 8; // Values in a run of doubles.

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
