// Merges a block of distances into each query's heap: a warp scans the row, and its first lane
// handles the few entrants.
#include "core/distance/heap.h"
#include "distance/distance.cuh"

constexpr int QUERIES = 4; // In a thread block.
constexpr int AHEAD = 16;  // Loads that a lane has in flight.

static __device__ gk_neighbour from_lane(gk_neighbour neighbour, int lane) {
    return {__shfl_sync(ALL_LANES, neighbour.distance, lane),
            __shfl_sync(ALL_LANES, neighbour.index, lane)};
}

// Offers each lane's candidate, and returns the heap's new top to all.
static __device__ __attribute__((noinline)) gk_neighbour
offer(gk_heap heap, int64_t k, gk_neighbour farthest, gk_neighbour own, bool eligible) {
    while (const unsigned lanes =
               __ballot_sync(ALL_LANES, eligible && gk_precedes(own, farthest))) {
        const unsigned lane = __ffs(int(lanes)) - 1;
        const gk_neighbour entrant = from_lane(own, int(lane));
        if (threadIdx.x == lane) eligible = false;
        if (threadIdx.x == 0) {
            gk_heap_replace(heap, k, entrant);
            farthest = gk_heap_get(heap, 0);
        }
        farthest = from_lane(farthest, 0);
    }
    return farthest;
}

template <class T>
static __global__ void __launch_bounds__(32 * QUERIES) merge(gk_sink block, gk_nearest nearest) {
    const int64_t query = int64_t(blockIdx.x) * QUERIES + threadIdx.y;
    if (query >= block.rows) return;
    const T *row = (const T *)block.out + gk_row_start(&block, query);
    const gk_heap heap = gk_heap_of(&nearest, block.single, query);
    gk_neighbour farthest = {};
    if (threadIdx.x == 0) {
        if (nearest.first) gk_heap_start(heap, nearest.k);
        farthest = gk_heap_get(heap, 0);
    }
    farthest = from_lane(farthest, 0);

    for (int64_t start = 0; start < block.columns; start += 32 * AHEAD) {
        const int left = int(gk_min(block.columns - start, 32 * AHEAD));
        const T limit = T(farthest.distance);
        unsigned hopeful = 0;
#pragma unroll
        for (int i = 0; i < AHEAD; i++) {
            const int at = min(32 * i + int(threadIdx.x), left - 1);
            hopeful |= unsigned(!(row[start + at] > limit)) << i;
        }
        if (!__any_sync(ALL_LANES, hopeful)) continue;
        hopeful = gk_over_warp(hopeful, [](unsigned a, unsigned b) { return a | b; });
        for (; hopeful; hopeful &= hopeful - 1) {
            const int64_t column = start + 32 * (__ffs(int(hopeful)) - 1) + threadIdx.x;
            const bool eligible = column < block.columns && column != query + nearest.own_column;
            const gk_neighbour own = {eligible ? row[column] : 0, nearest.first_index + column};
            farthest = offer(heap, nearest.k, farthest, own, eligible);
        }
    }
    if (nearest.last && threadIdx.x == 0) gk_heap_sort(heap, nearest.k);
}

gk_status gk_cuda_nearest(gk_call *call, const gk_sink *block, const gk_nearest *nearest) {
    const auto kernel = block->single ? merge<float> : merge<double>;
    kernel<<<unsigned(gk_ceil_div(block->rows, QUERIES)), dim3(32, QUERIES), 0, gk_stream(call)>>>(
        *block, *nearest);
    return gk_launched();
}
