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
    } else if (gk_is_coded(rows.type)) {
#pragma unroll
        for (int i = 0; i < LINE; i++) values[i] = gk_decode(&rows, row, k + min(i, last));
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

// A thread block that reads whole rows has 32 of them, and SLOTS threads for each, which take its
// lines in turn.
constexpr int SLOTS = 16, READER_THREADS = 32 * SLOTS;

struct gk_reader {
    int row, slot;

    // A warp's accesses cost by the cache lines that they touch. So where a row lies along memory,
    // four lanes take neighbouring lines of it.
    __device__ explicit gk_reader(const gk_rows &rows) {
        const int lane = int(threadIdx.x % 32), warp = int(threadIdx.x / 32);
        const bool along = gk_is_row_major(&rows);
        row = along ? warp % 4 * 8 + lane / 4 : lane;
        slot = along ? warp / 4 * 4 + lane % 4 : warp;
    }
};

static __device__ __forceinline__ double sum_of_line(const double (&terms)[LINE]) {
    static_assert(LINE == 8, "they are added in pairs");
    return ((terms[0] + terms[1]) + (terms[2] + terms[3])) +
           ((terms[4] + terms[5]) + (terms[6] + terms[7]));
}
