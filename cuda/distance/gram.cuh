// Squared distances as |a|^2 + |b|^2 - 2 a.b of centred rows, guarded (docs/guard.md).
//
// Each row has a threshold. A result below the sum of its two rows' thresholds may be outside the
// contract, and is listed to be computed again.
#pragma once

#include "distance/read.cuh"
#include "distance/tensor.cuh"

struct gk_doubt {
    int row, column, part;
};

struct gk_guard {
    unsigned long long *count; // Of doubts; past `capacity`, the block is given up.
    gk_doubt *doubts;
    unsigned long long capacity;
};

struct gk_centred {
    gk_metric metric;
    gk_rows rows;
    int64_t features, features_per_part;
    const double2 *frame; // For each feature, its centre and the root of its weight.
};

// A row's share of a result, in one part. The dot product is to be multiplied by both scales.
template <class T>
struct alignas(4 * sizeof(T)) gk_row_terms {
    T scale, norm, threshold;
};

template <class T>
struct gk_gram_job {
    gk_slabs packed;
    const gk_row_terms<T> *a, *b; // [part][padded rows]
    gk_guard guard;
};

// Each packs both sides and runs its tiles.
gk_status gk_gram_float(gk_call *call, const gk_block *block, const gk_tiling &tiling,
                        gk_centred source, const gk_guard &guard);
gk_status gk_gram_double(gk_call *call, const gk_block *block, const gk_tiling &tiling,
                         gk_centred source, const gk_guard &guard);

// Features in a step.
constexpr int FLOAT_GRAM_STEP = SLAB_ROW, DOUBLE_GRAM_STEP = SLAB / TILE / sizeof(double);

// A packing block has a lane for each of its rows, and a warp for each of SLOTS shares of a part.
constexpr int SLOTS = 16, PACK_THREADS = 32 * SLOTS;

// Centred and weighted values, zero in the padding. Notes whether any was a fraction as stored.
static __device__ __forceinline__ void read_centred(const gk_centred &from, int64_t row, int64_t k,
                                                    double (&values)[RUN], bool *fraction) {
    const bool inside = row < from.rows.count && k < from.features;
    if (inside) read_run(from.metric, from.rows, row, k, from.features, values);
#pragma unroll
    for (int i = 0; i < RUN; i++) {
        if (inside && k + i < from.features) {
            if (!*fraction) *fraction = values[i] != floor(values[i]);
            const double2 frame = from.frame[k + i];
            values[i] = (values[i] - frame.x) * frame.y;
        } else {
            values[i] = 0;
        }
    }
}

// Rows of whole numbers are owed exact results, which no threshold gives.
static __device__ __forceinline__ bool may_be_inexact(const gk_centred &from, bool fraction) {
    return fraction || from.metric.weighted || from.rows.maps;
}

// The same answer for the whole thread block.
static __device__ __forceinline__ bool gk_given_up(const gk_guard &guard) {
    const volatile unsigned long long *count = guard.count;
    return __syncthreads_or(threadIdx.x == 0 && *count > guard.capacity);
}

static __device__ __forceinline__ void list_doubts(const gk_guard &guard, bool doubtful, int64_t i,
                                                   int64_t j) {
    const unsigned lanes = __ballot_sync(ALL_LANES, doubtful), lane = threadIdx.x % 32;
    unsigned long long at = 0;
    if (lanes && lane == 0) at = atomicAdd(guard.count, (unsigned long long)__popc(lanes));
    at = __shfl_sync(ALL_LANES, at, 0) + __popc(lanes & ((1U << lane) - 1));
    if (doubtful && at < guard.capacity) guard.doubts[at] = {int(i), int(j), int(blockIdx.y)};
}

template <class T, class Dot>
static __device__ __forceinline__ void gk_emit_guarded(const gk_tiling &tiling, const gk_tile &tile,
                                                       const gk_gram_job<T> &job, Dot dot) {
    const int64_t a_panels = job.a == job.b ? tiling.columns : tiling.rows;
    const gk_row_terms<T> own = job.a[(blockIdx.y * a_panels + tile.row) * TILE +
                                      threadIdx.x / 32 * WARP_ROWS + threadIdx.x % WARP_ROWS];
    gk_row_terms<T> b[4];
    gk_read_staged(job.b + (blockIdx.y * int64_t(tiling.columns) + tile.column) * TILE, b);
    const gk_writer writer(tiling, tile, 0);
    gk_emit_fragments<T>(dot, [&](int r, T(&values)[4]) {
        const T scale = -2 * __shfl_sync(ALL_LANES, own.scale, r);
        const T norm = __shfl_sync(ALL_LANES, own.norm, r);
        const T threshold = __shfl_sync(ALL_LANES, own.threshold, r);
        unsigned doubtful = 0;
#pragma unroll
        for (int c = 0; c < 4; c++) {
            values[c] = fma(scale * b[c].scale, values[c], norm + b[c].norm);
            if (writer.wants(r, c) && !(values[c] >= threshold + b[c].threshold))
                doubtful |= 1U << c;
        }
        writer.emit(r, values);
        if (!__any_sync(ALL_LANES, doubtful)) return;
#pragma unroll 1
        for (int c = 0; c < 4; c++)
            list_doubts(job.guard, doubtful >> c & 1, writer.i + r, writer.j + 32 * c);
    });
}

// Packs both sides with `pack`, at `planes` slabs a step, and runs `tiles` on them.
template <class T>
static gk_status gk_run_gram(gk_call *call, const gk_block *block, const gk_tiling &tiling,
                             gk_centred source, const gk_guard &guard, int planes,
                             void (*pack)(gk_centred, int, char *, gk_row_terms<T> *),
                             void (*tiles)(gk_tiling, gk_gram_job<T>)) {
    gk_packed<char> packed(call);
    gk_packed<gk_row_terms<T>> terms(call);
    GK_TRY(packed.allocate(block, block->nested, int64_t(planes) * tiling.steps * SLAB));
    GK_TRY(terms.allocate(block, block->nested, int64_t(tiling.grid.y) * TILE));
    const auto pack_side = [&](const gk_rows &rows, char *to, gk_row_terms<T> *row_terms) {
        source.rows = rows;
        const dim3 grid(unsigned(gk_panels(rows) * (TILE / 32)), tiling.grid.y);
        pack<<<grid, PACK_THREADS, 0, gk_stream(call)>>>(source, tiling.steps, to, row_terms);
    };
    pack_side(block->b, packed.b.data, terms.b.data);
    if (!block->nested) pack_side(block->a, packed.a(), terms.a());
    GK_TRY(gk_launched());
    return gk_launch_tiles(
        call, tiles, TENSOR_BYTES, tiling,
        gk_gram_job<T>{{packed.a(), packed.b.data}, terms.a(), terms.b.data, guard});
}
