// How a thin tile brings a k-tile of one side to shared memory, as vectors of neighbouring rows.
//
// Stored items are first copied as they are, each into its value's place, so that all are in flight
// together. Unless they are ready for the step, the same thread then converts them there.
#pragma once

#include "core/distance/plan/thin.h"
#include "distance/compensated.cuh"
#include "distance/pack.cuh"
#include "distance/pipeline.cuh"
#include "distance/read.cuh"

template <class T>
constexpr int HEIGHT = gk_vector<T>::WIDTH; // Of a microtile.

// One side of a block. Its threads form `lines` of so many `lanes`, which lie along memory. From
// one vector to its next, a thread moves on by `row_step` rows or by `feature_step` features.
struct thin_side {
    gk_rows rows;
    int bytes;  // Of an item; 0 for codes, which are not copied first.
    bool along; // A line has features of the same rows.
    int lines, lanes, row_step, feature_step;
};

// For tiles of up to `count` rows.
static thin_side side_of(const gk_block *block, gk_side which, const gk_thin_tile &tile,
                         int count) {
    const gk_rows &rows = gk_rows_of(block, which);
    thin_side side = {};
    side.rows = rows;
    side.bytes = int(gk_itemsize(rows.type));
    side.along = gk_is_row_major(&rows);
    const int vectors = int(gk_ceil_div(gk_min(count, rows.count), tile.height));
    const int length = side.along ? tile.depth : vectors, lines = side.along ? vectors : tile.depth;
    const bool whole_lines = length <= THREADS / 2;
    side.lanes = whole_lines ? length : THREADS / lines / 8 * 8;
    side.lines = whole_lines ? THREADS / length : lines;
    const int step = whole_lines ? side.lines : side.lanes;
    if (whole_lines == side.along)
        side.row_step = step * tile.height;
    else
        side.feature_step = step;
    return side;
}

// A thread's place in the rows from `top` on, by the features from `first` on.
template <class T>
struct thin_reader {
    static constexpr int H = HEIGHT<T>;
    const thin_side &side;
    int64_t row, feature;
    int rows, features; // That are left from here on.
    const char *from;
    gk_vector<T> *to;
    int to_step;

    __device__ thin_reader(const thin_side &of, int64_t top, int count, int64_t first, int depth,
                           gk_vector<T> *k_tile, int pitch)
        : side(of), to_step(of.row_step / H + of.feature_step * pitch) {
        const int line = int(__fdividef(float(threadIdx.x) + 0.5f, float(side.lanes)));
        const int lane = int(threadIdx.x) - line * side.lanes;
        const int vector = side.along ? line : lane, k = side.along ? lane : line;
        row = top + vector * H, feature = first + k;
        rows = count - vector * H, features = line < side.lines ? depth - k : 0;
        from = side.rows.data + row * side.rows.row_stride + feature * side.rows.feature_stride;
        to = k_tile + k * pitch + vector;
    }
    // How many rows the vector here has; 0 or less at the end.
    __device__ int left() const { return features > 0 ? rows : 0; }
    __device__ void advance() {
        row += side.row_step, rows -= side.row_step;
        feature += side.feature_step, features -= side.feature_step;
        from += side.row_step * side.rows.row_stride + side.feature_step * side.rows.feature_stride;
        to += to_step;
    }
};

template <class Item, class T>
static __device__ __forceinline__ void copy_items(thin_reader<T> at) {
    constexpr int H = HEIGHT<T>, BATCH = 16 / H;
    const int64_t stride = at.side.rows.row_stride;
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(Item) >= 4) {
#pragma unroll 1
        for (; at.left() > 0; at.advance()) {
#pragma unroll
            for (int r = 0; r < H; r++)
                if (r < at.rows)
                    asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" ::"r"(
                                     shared_address(at.to) + r * unsigned(sizeof(T))),
                                 "l"(at.from + r * stride), "n"(sizeof(Item)));
        }
    } else
#endif
    {
        using Slots = gk_vector<std::conditional_t<H == 4, uint32_t, uint64_t>>;
#pragma unroll 1
        while (at.left() > 0) {
            thin_reader<T> behind = at;
            Slots batch[BATCH];
#pragma unroll
            for (int n = 0; n < BATCH; n++, at.advance()) {
#pragma unroll
                for (int r = 0; r < H; r++)
                    batch[n].at[r] =
                        r < at.left() ? __ldg((const Item *)(at.from + r * stride)) : 0;
            }
#pragma unroll
            for (int n = 0; n < BATCH; n++, behind.advance())
                if (behind.left() > 0) *(Slots *)behind.to = batch[n];
        }
    }
}

template <class T>
static __device__ __forceinline__ void start_copies(const thin_reader<T> &at) {
    if (at.side.bytes == 4) copy_items<uint32_t>(at);
    if (at.side.bytes == 1) copy_items<uint8_t>(at);
    if (at.side.bytes == 2) copy_items<uint16_t>(at);
    if constexpr (sizeof(T) == 8)
        if (at.side.bytes == 8) copy_items<unsigned long long>(at);
}

static __device__ __forceinline__ void await_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;");
#endif
    asm volatile("" ::: "memory");
}

// Converts and prepares the items. Returns whether a value is outside the metric's safe range.
template <class T>
static __device__ __forceinline__ bool prepare_items(const gk_metric &metric, thin_reader<T> at) {
    constexpr int H = HEIGHT<T>;
    const gk_rows &rows = at.side.rows;
    bool stray = false;
#pragma unroll 1
    for (; at.left() > 0; at.advance()) {
        double values[H];
        const auto for_each_row = [&](auto use) { // Past the end, the last row repeats.
#pragma unroll
            for (int r = 0; r < H; r++) use(r, min(r, at.rows - 1));
        };
#define LOAD(type, bytes)                                                                          \
    case type:                                                                                     \
        for_each_row([&](int r, int own) { values[r] = gk_load(at.to->at + own, type); });         \
        break;
        switch (rows.type) {
            GK_REAL_TYPES(LOAD)
        default:
            for_each_row(
                [&](int r, int own) { values[r] = gk_decode(&rows, at.row + own, at.feature); });
        }
#undef LOAD
        prepare_values(metric, rows, values, [&](int r) {
            return longlong2{at.row + min(r, at.rows - 1), at.feature};
        });
        gk_vector<T> prepared;
        for_each_row([&](int r, int) {
            prepared.at[r] = gk_packed_value(T(values[r]), gk_is_absent(values[r]));
            if (sizeof(T) == 8) stray |= gk_is_unsafe(metric, prepared.at[r]);
        });
        *at.to = prepared;
    }
    return stray;
}
