// Squared distances as |a|^2 + |b|^2 - 2 a.b of centred rows, guarded (docs/internals/guard.md);
// and negative_dot as -a.b, for which the norms are 0.
//
// Each row has a threshold. A result below the sum of its two rows' thresholds may be outside the
// contract, and is listed to be computed again.
#pragma once

#include "core/distance/metric/guard.h"
#include "distance/product.cuh"
#include "distance/read.cuh"

// The rows to pack, and how to centre them. With GK_SPLIT_SQUARE a value is two of the block's
// features, and counts as one here.
struct gk_centred {
    gk_metric metric;
    gk_rows rows;
    int64_t features, split_features;
    const double2 *frame; // For each feature, its centre and the root of its weight.
    double tolerance;     // The relative error that the product may add.
    int teams;            // So many sets of SLOTS readers share a row, and take its lines in turn.
};

// A row's share of a result, in one split. The dot product is to be multiplied by both scales.
template <class T>
struct alignas(4 * sizeof(T)) gk_row_terms {
    T scale, norm, threshold;
};

struct gk_gram_job {
    gk_product product;
    const char *terms[2]; // By gk_side: gk_row_terms, [row][split].
};

// One of the two products.
struct gk_gram_kernels {
    void (*pack)(gk_centred from, gk_plane_storage to);
    gk_status (*launch)(gk_call *call, const gk_tiling &tiling, gk_gram_job job);
    int k_tile;     // The features in a k-tile.
    int planes;     // Of each packed row.
    int term_bytes; // Of gk_row_terms.
};

extern const gk_gram_kernels gk_float_gram, gk_double_gram;

// A reader's line of centred and weighted values, zero in the padding. Clears `owed` (see
// may_be_owed) on meeting a stored value that is not a whole number of up to 16 bits.
static __device__ __forceinline__ void read_centred(const gk_centred &from, int64_t row, int64_t k,
                                                    int64_t end, double (&values)[LINE],
                                                    bool *owed) {
    end = gk_min(end, from.features);
#pragma unroll
    for (double &value : values) value = 0;
    if (row >= from.rows.count || k >= end) return;
    if (from.metric.step == GK_SPLIT_SQUARE) {
        const gk_wide *line = (const gk_wide *)(from.rows.data + row * from.rows.row_stride);
#pragma unroll
        for (int i = 0; i < LINE; i++, k += SLOTS)
            if (k < end)
                values[i] = (line[k].high - from.frame[k].x + line[k].low) * from.frame[k].y;
        return;
    }
    const int count = read_spaced<SLOTS>(from.metric, from.rows, row, k, end, values);
    if (*owed) {
#pragma unroll
        for (const double value : values)
            *owed &= value == floor(value) && fabs(value) <= UINT16_MAX;
    }
#pragma unroll
    for (int i = 0; i < LINE; i++) {
        const double2 frame = __ldg(from.frame + k + SLOTS * i);
        values[i] = (values[i] - frame.x) * frame.y;
    }
    if (count == LINE) return;
#pragma unroll
    for (int i = 1; i < LINE; i++) values[i] = i < count ? values[i] : 0;
}

// The contract promises exact results for unweighted rows of small whole numbers, and this product
// cannot give them. Such a row is `owed`: its threshold is NaN, so all its pairs are doubts.
static __device__ __forceinline__ bool may_be_owed(const gk_centred &from) {
    return !from.metric.weighted && !from.rows.maps;
}

// `dot(i)` is as in tensor.cuh, for the panel of columns `column`.
template <class T, class Dot>
static __device__ __forceinline__ void gk_guarded_epilogue(const gk_tiling &tiling,
                                                           const gk_gram_job &job, int64_t row,
                                                           int64_t column, Dot dot) {
    if (row >= job.product.panels[GK_A] || column >= job.product.panels[GK_B]) return;
    const auto terms = [&](gk_side side, int64_t at) {
        return ((const gk_row_terms<T> *)job.terms[side])[at * gridDim.y + blockIdx.y];
    };
    const gk_warp_epilogue warp(tiling, row, column);
    gk_row_terms<T> own = terms(GK_A, warp.i + threadIdx.x % WARP_ROWS);
    own.scale *= tiling.metric.is_dot ? -1 : -2;
    gk_row_terms<T> b[4];
#pragma unroll
    for (int c = 0; c < 4; c++) b[c] = terms(GK_B, warp.j + 32 * c);
    gk_for_each_fragment_row<T>(dot, [&](int r, T(&values)[AT_ONCE<T>]) {
        unsigned doubtful = 0;
#pragma unroll
        for (int n = 0; n < AT_ONCE<T> / 4; n++) {
            const T scale = __shfl_sync(ALL_LANES, own.scale, r + n);
            const T norm = __shfl_sync(ALL_LANES, own.norm, r + n);
            const T threshold = __shfl_sync(ALL_LANES, own.threshold, r + n);
#pragma unroll
            for (int c = 0; c < 4; c++) {
                T &value = values[4 * n + c];
                value = fma(scale * b[c].scale, value, norm + b[c].norm);
                if (!(value >= threshold + b[c].threshold)) doubtful |= 1U << (4 * n + c);
            }
        }
        warp.apply(r, warp.without_doubts(r, warp.wanted<AT_ONCE<T>>(r), doubtful), values);
    });
}
