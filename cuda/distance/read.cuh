// A thread reads a line of one row's features, with the type chosen once for the line so that its
// loads are in flight together.
#pragma once

#include "distance/distance.cuh"

constexpr int LINE = 8; // Values in a line of doubles.

template <gk_type TYPE>
static __device__ __forceinline__ void load_line(const char *at, int64_t stride, int last,
                                                 double (&values)[LINE]) {
#pragma unroll
    for (int i = 0; i < LINE; at += i++ < last ? stride : 0) values[i] = gk_load(at, TYPE);
}

// gk_prepare, with each choice made once for all the values. `place(i)` is a row and a feature.
template <int N, class Place>
static __device__ __forceinline__ void prepare_values(const gk_metric &metric, const gk_rows &rows,
                                                      double (&values)[N], Place place) {
    const auto for_each = [](auto use) {
#pragma unroll
        for (int i = 0; i < N; i++) use(i);
    };
    bool absent[N] = {};
    if (metric.has_sentinel) {
        const double sentinel = gk_sentinel_of(&metric, rows.type);
        for_each(
            [&](int i) { absent[i] = isnan(sentinel) ? isnan(values[i]) : values[i] == sentinel; });
    }
    if (rows.mask)
        for_each([&](int i) {
            absent[i] |= __ldg(rows.mask + place(i).x * rows.mask_row_stride +
                               place(i).y * rows.mask_feature_stride) != 0;
        });
    if (metric.preparation == GK_TRUTH)
        for_each([&](int i) { values[i] = values[i] != 0; });
    else if (rows.maps)
        for_each([&](int i) { values[i] = gk_map_value(rows.maps[place(i).x], values[i]); });
    if (metric.skips) for_each([&](int i) { values[i] = absent[i] ? gk_absent() : values[i]; });
}

// gk_read of features [k, k + LINE), where k < features. Past the end, the last feature repeats.
template <bool MAY_BE_DENSE = true>
static __device__ __forceinline__ void read_line(const gk_metric &metric, const gk_rows &rows,
                                                 int64_t row, int64_t k, int64_t features,
                                                 double (&values)[LINE]) {
    const int64_t stride = rows.feature_stride;
    const char *at = rows.data + row * rows.row_stride + k * stride;
    const int last = int(gk_min(features - k, LINE)) - 1;
    if (MAY_BE_DENSE && rows.type == GK_F32 && stride == 4 && last == LINE - 1 &&
        uintptr_t(at) % 16 == 0) {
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
    prepare_values(metric, rows, values, [&](int i) { return longlong2{row, k + min(i, last)}; });
}

// A warp's accesses cost by the cache lines that they touch. So where `SPACING` threads share a
// row, each line is features k, k + SPACING and so on, below `end`. Returns how many that are.
template <int SPACING>
static __device__ __forceinline__ int read_spaced(const gk_metric &metric, gk_rows rows,
                                                  int64_t row, int64_t k, int64_t end,
                                                  double (&values)[LINE]) {
    const bool usual = rows.type == GK_F32 && !metric.skips && metric.preparation != GK_TRUTH;
    if (usual && end - k > SPACING * (LINE - 1)) {
        const char *at = rows.data + row * rows.row_stride + k * rows.feature_stride;
        load_line<GK_F32>(at, SPACING * rows.feature_stride, LINE - 1, values);
        if (rows.maps)
            for (double &value : values) value = gk_map_value(rows.maps[row], value);
        return LINE;
    }
    const int count = int(gk_min(end - k + SPACING - 1, SPACING * LINE)) / SPACING;
    rows = gk_subrows(rows, 0, rows.count, k);
    rows.feature_stride *= SPACING, rows.mask_feature_stride *= SPACING;
    read_line<false>(metric, rows, row, 0, count, values);
    return count;
}

// A thread block that reads whole rows has 32 of them, and SLOTS threads for each. Slot s has every
// SLOTS-th feature from s on.
constexpr int SLOTS = 16, READER_THREADS = 32 * SLOTS;

struct gk_reader {
    int row, slot;

    // So many neighbouring lanes have the same row.
    __device__ explicit gk_reader(unsigned lanes)
        : row(int(threadIdx.x / lanes % 32)),
          slot(int(threadIdx.x / lanes / 32 * lanes + threadIdx.x % lanes)) {}
};

static __device__ __forceinline__ double sum_of_line(const double (&terms)[LINE]) {
    static_assert(LINE == 8, "they are added in pairs");
    return ((terms[0] + terms[1]) + (terms[2] + terms[3])) +
           ((terms[4] + terms[5]) + (terms[6] + terms[7]));
}
