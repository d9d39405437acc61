// The way out of a tile loop. Sums pass through shared memory, a few of a warp's rows at a time,
// so that each store is a stretch of one row whatever layout the loop had. In such a row, a lane
// holds the four columns lane, lane + 32, and so on.
#pragma once

#include "distance/tiles.cuh"

constexpr int STAGED_PITCH = TILE + 8;

template <class T>
static __device__ __forceinline__ void gk_read_staged(const T *staged_row, T (&sums)[4]) {
#pragma unroll
    for (int c = 0; c < 4; c++) sums[c] = staged_row[threadIdx.x % 32 + 32 * c];
}

static __device__ __forceinline__ void take_roots(double (&x)[4]) {
#pragma unroll
    for (double &value : x) value = sqrt(value);
}

// sqrtf tests each value's range, and so takes them one after another. This tests four at once,
// and then makes the same correctly rounded Newton step.
static __device__ __forceinline__ void take_roots(float (&x)[4]) {
    const bool ordinary = fminf(fminf(x[0], x[1]), fminf(x[2], x[3])) > 0x1p-100f &&
                          (x[0] + x[1]) + (x[2] + x[3]) < 0x1p126f;
    if (ordinary) {
#pragma unroll
        for (float &value : x) {
            const float inverse = rsqrtf(value), root = value * inverse;
            value = fmaf(fmaf(-root, root, value), 0.5f * inverse, root);
        }
    } else {
#pragma unroll
        for (float &value : x) value = sqrtf(value);
    }
}

// Emits sum number `which` of a warp's rows. A metric with more than one needs a sink for sums.
struct gk_writer {
    enum { SUMS, FLOATS, DOUBLES, FINISH } route;
    const gk_tiling &tiling;
    int64_t i, j;          // The warp's first row, and the lane's first column.
    int64_t start, pitch;  // Of the lane's first element.
    int rows, first, last; // Row r wants the lane's offsets from first + r up to `last`.

    __device__ gk_writer(const gk_tiling &plan, const gk_tile &tile, int which)
        : tiling(plan), i(tile.row * TILE + threadIdx.x / 32 * WARP_ROWS),
          j(tile.column * TILE + threadIdx.x % 32) {
        const gk_sink &sink = tiling.sink;
        rows = int(gk_min(sink.rows - i, WARP_ROWS));
        first = int(gk_min(gk_max(i + sink.skip - j, -TILE), TILE));
        last = int(gk_min(sink.columns - j, TILE));
        if (sink.sums) {
            route = SUMS;
            pitch = sink.columns;
            start = ((blockIdx.y * tiling.metric.sums + which) * sink.rows + i) * pitch + j;
        } else {
            route = !gk_is_simple(&tiling.metric, &sink) ? FINISH : sink.single ? FLOATS : DOUBLES;
            pitch = sink.pitch - (sink.condensed ? i : 0);
            start = gk_row_start(&sink, i) + j;
        }
    }

    __device__ bool wants(int r, int c) const {
        return r < rows && 32 * c >= first + r && 32 * c < last;
    }

    template <class Real, class Out, class T>
    __device__ __forceinline__ void store(int r, Out *out, const T (&sums)[4]) const {
        Real values[4] = {Real(sums[0]), Real(sums[1]), Real(sums[2]), Real(sums[3])};
        if (tiling.metric.finish == GK_ROOT) take_roots(values);
        out += start + r * pitch - (tiling.sink.condensed ? r * (r + 1) / 2 : 0);
#pragma unroll
        for (int c = 0; c < 4; c++)
            if (wants(r, c)) out[32 * c] = Out(values[c]);
    }

    template <class T>
    __device__ __forceinline__ void emit(int r, const T (&sums)[4]) const {
        const gk_sink &sink = tiling.sink;
        if (route == FLOATS) { // A double's root comes first, as its sum may not fit a float.
            store<decltype(T() + 0.0f)>(r, (float *)sink.out, sums);
        } else if (route == DOUBLES) {
            store<double>(r, (double *)sink.out, sums);
        } else if (route == SUMS) {
            double *to = sink.sums + start + r * pitch;
#pragma unroll
            for (int c = 0; c < 4; c++)
                if (wants(r, c)) to[32 * c] = (sink.joins ? to[32 * c] : 0) + double(sums[c]);
        } else {
#pragma unroll
            for (int c = 0; c < 4; c++)
                if (wants(r, c)) gk_emit_pair(&tiling, 0, i + r, j + 32 * c, double(sums[c]));
        }
    }
};
