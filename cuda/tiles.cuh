// What all tile loops share: the order of tiles, the split of features, and the way out through
// the sink.
//
// A thread block computes TILE x TILE pairs over one part (blockIdx.y) of the features.
#pragma once

#include "distance.cuh"

constexpr int TILE = 128, THREADS = 256;
constexpr int WARP_ROWS = TILE / (THREADS / 32); // A warp owns so many whole rows of its tile.

// Tiles are visited in bands of this many rows, column by column, so that the tiles running at
// one time share their inputs in L2.
constexpr int BAND = 16;

struct gk_tiling {
    gk_metric metric;
    gk_sink sink; // Of part 0. With several parts it takes sums, and theirs follow one another.
    int rows, columns;         // In tiles.
    bool triangle;             // Each band starts at the diagonal.
    int steps, steps_per_part; // Of the loop over features, in its own unit.
    dim3 grid;
};

// Splits the block's `steps` into as many parts as fill the card best. Their sums go to `partial`,
// as they also do if `buffered`; gk_fold_parts then passes them on.
gk_status gk_plan_tiles(gk_call *call, const gk_block *block, int steps, bool buffered,
                        gk_scratch<double> *partial, gk_tiling *tiling);
gk_status gk_fold_parts(gk_call *call, const gk_block *block, const gk_tiling &tiling,
                        const double *partial);

static inline int64_t gk_panels(const gk_rows &rows) {
    return gk_ceil_div(rows.count, TILE);
}

GK_INLINE int gk_tiles_in_band(const gk_tiling &tiling, int band) {
    const int columns = tiling.columns - (tiling.triangle ? band * BAND : 0);
    return int(gk_min(tiling.rows - band * BAND, BAND) * gk_max(columns, 0));
}

struct gk_tile {
    int64_t row, column; // In tiles.
    int first, steps;    // Its part of the steps.
};

// False if the thread block's tile holds no wanted pair.
static __device__ inline bool gk_find_tile(const gk_tiling &tiling, gk_tile *tile) {
    int index = int(blockIdx.x), band = 0;
    if (tiling.triangle) {
        for (; index >= gk_tiles_in_band(tiling, band); band++)
            index -= gk_tiles_in_band(tiling, band);
    } else {
        const int in_band = min(tiling.rows, BAND) * tiling.columns;
        band = index / in_band;
        index %= in_band;
    }
    const int height = min(tiling.rows - band * BAND, BAND);
    tile->row = band * BAND + index % height;
    tile->column = (tiling.triangle ? band * BAND : 0) + index / height;
    tile->first = int(blockIdx.y) * tiling.steps_per_part;
    tile->steps = min(tiling.steps - tile->first, tiling.steps_per_part);
    return (tile->column + 1) * TILE > tile->row * TILE + tiling.sink.skip;
}

static __device__ inline gk_sink gk_sink_of_part(const gk_tiling &tiling, int part) {
    gk_sink sink = tiling.sink;
    if (sink.sums) sink.sums += part * sink.rows * sink.columns * tiling.metric.sums;
    return sink;
}

// gk_emit, kept out of line so that no tile loop pays for the finish's registers.
static __device__ __attribute__((noinline)) void gk_emit_pair(const gk_tiling *tiling, int part,
                                                              int64_t i, int64_t j, double s0,
                                                              double s1 = 0, double s2 = 0,
                                                              double s3 = 0) {
    const gk_sink sink = gk_sink_of_part(*tiling, part);
    const double sums[GK_MAX_SUMS] = {s0, s1, s2, s3};
    gk_emit(&tiling->metric, &sink, i, j, sums);
}

// Floating-point sums go in runs. Adding a run to its total leaves behind what that rounded away,
// so the error does not grow with the number of runs. Totals are touched so seldom that it costs
// little when the compiler spills them.
template <class T, int N>
static __device__ __forceinline__ void gk_end_run(T (&run)[N], T (&totals)[N], bool first) {
#pragma unroll
    for (int i = 0; i < N; i++) {
        const T before = first ? 0 : totals[i], after = before + run[i];
        const T lost = run[i] - (after - before);
        totals[i] = after;
        run[i] = isfinite(lost) ? lost : 0;
    }
}

// Sums leave through shared memory, a few of a warp's rows at a time, so that each store is a
// stretch of one row whatever layout the loop had.
constexpr int STAGED_PITCH = TILE + 8;

// A row of a tile: its lanes hold columns lane, lane + 32, ..., and [from, to) are wanted.
struct gk_tile_row {
    int64_t i, j;
    int from, to;

    __device__ bool wants(int c) const {
        const int column = int(threadIdx.x % 32) + 32 * c;
        return column >= from && column < to;
    }
};

static __device__ __forceinline__ gk_tile_row gk_row_of(const gk_tiling &tiling,
                                                        const gk_tile &tile, int row_of_warp) {
    const int64_t i = tile.row * TILE + threadIdx.x / 32 * WARP_ROWS + row_of_warp;
    const int64_t left = tile.column * TILE;
    const int64_t from = gk_min(gk_max(i + tiling.sink.skip - left, 0), TILE);
    const int64_t to = i < tiling.sink.rows ? gk_min(tiling.sink.columns - left, TILE) : 0;
    return {i, left + threadIdx.x % 32, int(from), int(to)};
}

template <class Out, class Real, class T>
static __device__ __forceinline__ void store_simple(const gk_tiling &tiling, const gk_tile_row &row,
                                                    const T (&sums)[4]) {
    Out *out = (Out *)tiling.sink.out + gk_row_start(&tiling.sink, row.i) + row.j;
    const bool root = tiling.metric.finish == GK_ROOT;
#pragma unroll
    for (int c = 0; c < 4; c++)
        if (row.wants(c)) out[32 * c] = Out(root ? sqrt(Real(sums[c])) : Real(sums[c]));
}

// Emits sum number `which` of a row's pairs. A metric with more than one needs a sink for sums.
template <class T>
static __device__ __forceinline__ void gk_emit_row(const gk_tiling &tiling, const gk_tile_row &row,
                                                   int which, const T (&sums)[4]) {
    if (tiling.sink.sums) {
        const gk_sink sink = gk_sink_of_part(tiling, int(blockIdx.y));
        double *to = gk_sum_at(&sink, which, row.i, row.j);
#pragma unroll
        for (int c = 0; c < 4; c++)
            if (row.wants(c)) to[32 * c] = (sink.joins ? to[32 * c] : 0) + double(sums[c]);
    } else if (!gk_is_simple(&tiling.metric, &tiling.sink)) {
#pragma unroll
        for (int c = 0; c < 4; c++)
            if (row.wants(c)) gk_emit_pair(&tiling, 0, row.i, row.j + 32 * c, double(sums[c]));
    } else if (tiling.sink.single) { // A double's root comes first, as its sum may not fit.
        store_simple<float, decltype(T() + 0.0f)>(tiling, row, sums);
    } else {
        store_simple<double, double>(tiling, row, sums);
    }
}

template <class T>
static __device__ __forceinline__ void gk_read_staged(const T *staged_row, T (&sums)[4]) {
#pragma unroll
    for (int c = 0; c < 4; c++) sums[c] = staged_row[threadIdx.x % 32 + 32 * c];
}
