// Sums by group on a GPU, which reads each distance once for its row and its column.
//
// No two threads of a launch add to one sum. Atomics only spare them the wait for its old value.
#include "common.cuh"
#include "core/sums/sums.h"

constexpr int THREADS = 256, COLUMNS = GK_STRIP_COLUMNS / THREADS;
constexpr int RESIDENT = 3; // Thread blocks on a multiprocessor.
constexpr int RUN = 128;    // The most terms that are added in the distances' own precision.
constexpr int FOLDED_SEGMENTS = 16, FOLDED_COLUMNS = 256;

template <class T>
static __device__ __forceinline__ T defined(const gk_sum_block &block, T distance) {
    return isnan(distance) ? T(block.undefined) : distance;
}

// Adds a row's distances, sorted by group, to its sums. Each segment has a team of `lanes`.
template <class T>
static __device__ __forceinline__ void add_segments(const gk_sorted &columns, const T *sorted,
                                                    int lanes, double *sums) {
    const int lane = int(threadIdx.x) & (lanes - 1), shift = __ffs(lanes) - 1;
    for (int first = 0; first < columns.segments; first += THREADS >> shift) {
        const int segment = min(first + int(threadIdx.x >> shift), columns.segments);
        const int start = columns.starts[segment];
        const int end = columns.starts[min(segment + 1, columns.segments)];
        const int group = columns.groups[end - 1];
        T sum = 0;
        for (int place = start + lane; place < end; place += 4 * lanes) {
#pragma unroll
            for (int n = 0; n < 4; n++)
                sum += place + n * lanes < end ? sorted[place + n * lanes] : 0;
        }
        for (int offset = lanes / 2; offset > 0; offset /= 2)
            sum += __shfl_xor_sync(ALL_LANES, sum, offset);
        if (lane == 0 && start < end) atomicAdd(sums + group, sum);
    }
}

// A thread block takes a strip of a chunk of the sorted rows. The sums down each segment's part in
// the chunk replace the last row of that part.
template <class T>
static __global__ void __launch_bounds__(THREADS, RESIDENT * 4 / sizeof(T))
    add_chunks(const __grid_constant__ gk_sum_block block, gk_sums across, int chunk, int lanes) {
    __shared__ T sorted[GK_STRIP_COLUMNS];
    const int column = int(blockIdx.y * GK_STRIP_COLUMNS + threadIdx.x);
    const int first = int(blockIdx.x) * chunk, end = min(first + chunk, block.rows.count);
    const auto for_each_column = [&, left = block.columns.count - column](auto use) {
#pragma unroll
        for (int c = 0; c < COLUMNS; c++)
            if (c * THREADS < left) use(c, c * THREADS);
    };
    int places[COLUMNS] = {};
    T values[COLUMNS] = {}, sums[COLUMNS] = {}, *row;
    const auto load = [&](int place) {
        row = (T *)block.distances + block.rows.members[place] * block.pitch + column;
        for_each_column([&](int c, int j) { values[c] = row[j]; });
    };
    if (block.both)
        for_each_column([&](int c, int j) { places[c] = block.columns.places[column + j]; });
    load(first);
    for (int place = first; place < end; place++) {
        const bool last = place + 1 == end;
        for_each_column([&](int c, int) { sums[c] += values[c] = defined(block, values[c]); });
        if (last || block.rows.groups[place + 1] != block.rows.groups[place])
            for_each_column([&](int c, int j) { row[j] = sums[c], sums[c] = 0; });
        __syncthreads();
        if (block.both) for_each_column([&](int c, int) { sorted[places[c]] = values[c]; });
        if (!last) load(place + 1);
        __syncthreads();
        if (block.both)
            add_segments(block.columns, sorted, lanes,
                         gk_sum_of(across, block.rows.members[place], 0));
    }
}

// A warp adds the parts of a segment, in some columns. With chunks of 1, each row is a part.
template <class T>
static __global__ void __launch_bounds__(32 * FOLDED_SEGMENTS)
    fold_parts(const __grid_constant__ gk_sum_block block, gk_sums down, int chunk) {
    __shared__ double totals[FOLDED_SEGMENTS][FOLDED_COLUMNS + 1];
    const gk_sorted &rows = block.rows;
    const unsigned tiles = (rows.segments + FOLDED_SEGMENTS - 1) / FOLDED_SEGMENTS;
    const int top = int(blockIdx.x % tiles) * FOLDED_SEGMENTS, warp = int(threadIdx.x / 32);
    const int column = int(blockIdx.x / tiles) * FOLDED_COLUMNS, lane = int(threadIdx.x % 32);
    const int width = min(block.columns.count - column, FOLDED_COLUMNS);
    const int end = top + warp < rows.segments ? rows.starts[top + warp + 1] : 0;
    double sums[FOLDED_COLUMNS / 32] = {};
#pragma unroll 2
    for (int first = rows.starts[min(top + warp, rows.segments)] / chunk * chunk; first < end;
         first += chunk) {
        const T *row =
            (T *)block.distances + rows.members[min(first + chunk, end) - 1] * block.pitch + column;
#pragma unroll
        for (int c = 0; c < FOLDED_COLUMNS / 32; c++)
            if (lane + 32 * c < width) sums[c] += defined(block, row[lane + 32 * c]);
    }
#pragma unroll
    for (int c = 0; c < FOLDED_COLUMNS / 32; c++) totals[warp][lane + 32 * c] = sums[c];
    __syncthreads();
    const int own = int(threadIdx.x % FOLDED_SEGMENTS); // Now neighbours have adjacent sums.
    if (top + own >= rows.segments) return;
    const int group = rows.groups[rows.starts[top + own]];
    for (int j = int(threadIdx.x / FOLDED_SEGMENTS); j < width; j += 32)
        atomicAdd(gk_sum_of(down, column + j, group), totals[own][j]);
}

// One chunk for each thread block that the card can hold; or 1 if the fold alone serves.
static int chunk_of(const gk_call *call, const gk_sum_block *block) {
    if (!block->both && block->rows.longest <= RUN) return 1;
    const int64_t slots = int64_t(RESIDENT) * gk_card_of(call)->multiprocessors;
    return int(gk_min(gk_max(gk_ceil_div(block->rows.count, slots), 16), RUN));
}

static gk_status add_across(gk_call *call, const gk_sum_block *block, gk_sums sums) {
    const int chunk = chunk_of(call, block);
    int lanes = 1; // Few, since teams that do not fit in the thread block have to take turns.
    while (lanes < 32 && lanes * 32 < block->columns.longest) lanes *= 2;
    const dim3 grid(unsigned(gk_ceil_div(block->rows.count, chunk)),
                    unsigned(gk_ceil_div(block->columns.count, GK_STRIP_COLUMNS)));
    const auto kernel = block->single ? add_chunks<float> : add_chunks<double>;
    kernel<<<grid, THREADS, 0, gk_stream(call)>>>(*block, sums, chunk, lanes);
    return gk_launched();
}

static gk_status add_down(gk_call *call, const gk_sum_block *block, gk_sums sums) {
    const int chunk = chunk_of(call, block);
    if (!block->both && chunk > 1) GK_TRY(add_across(call, block, {})); // Only for its parts.
    const int64_t tiles = gk_ceil_div(block->rows.segments, FOLDED_SEGMENTS) *
                          gk_ceil_div(block->columns.count, FOLDED_COLUMNS);
    const auto kernel = block->single ? fold_parts<float> : fold_parts<double>;
    kernel<<<unsigned(tiles), 32 * FOLDED_SEGMENTS, 0, gk_stream(call)>>>(*block, sums, chunk);
    return gk_launched();
}

static __global__ void contrast_queries(gk_sums all, int64_t queries, gk_groups groups) {
    const int64_t query = gk_thread_index() / 32;
    if (query >= queries) return;
    const int64_t own = groups.labels[query];
    double *sums = gk_sum_of(all, query, 0), least = INFINITY;
#pragma unroll 8
    for (int64_t group = threadIdx.x % 32; group < groups.count; group += 32)
        least = gk_least_mean(least,
                              sums[group] * groups.shares[group] + (group == own ? INFINITY : 0));
    least = gk_over_warp(least, [](double a, double b) { return gk_least_mean(a, b); });
    __syncwarp();
    if (threadIdx.x % 32 == 0) sums[0] = sums[own], sums[1] = least;
}

static gk_status contrast(gk_call *call, gk_sums sums, int64_t queries, const gk_groups *groups) {
    const auto blocks = unsigned(gk_ceil_div(32 * queries, THREADS));
    contrast_queries<<<blocks, THREADS, 0, gk_stream(call)>>>(sums, queries, *groups);
    return gk_launched();
}

const gk_group_ops gk_cuda_groups = {add_across, add_down, contrast};
