// The nearest-neighbour chain on a GPU, in one cooperative kernel.
//
// Every thread follows its own copy of the chain, and looks after some of the clusters, in a
// grid-stride loop. A step's time goes on waiting for memory and for the other threads, so the
// update after a merge shares a step with the next scan.
#include <cooperative_groups.h>

#include "core/trees/chain.h"
#include "core/trees/stages.h"
#include "distance/distance.cuh"

constexpr int LEAST_THREADS = 256, MOST_THREADS = 1024;
constexpr int STEPS_PER_LAUNCH = 4096; // 10 to 20 ms, which suits Ctrl-C and display watchdogs.

// Updates a cluster's distance to the one just merged, and gives its bid to be the top's nearest.
static __device__ gk_bid visit(const gk_clusters &clusters, const gk_chain &chain,
                               int32_t cluster) {
    const gk_condensed &matrix = clusters.matrix;
    const auto distance_to = [&](int32_t other) {
        return gk_get_distance(matrix.data, matrix.single, gk_position(&matrix, other, cluster));
    };
    const int32_t size = gk_size_of(&clusters, &chain, cluster);
    if (size == 0 || cluster == (chain.just_merged ? chain.kept : chain.top)) return gk_no_bid();
    double to_top = cluster == chain.top ? 0 : distance_to(chain.top);
    if (chain.just_merged) {
        const double to_kept = gk_merged_distance(&clusters, &chain, size, distance_to(chain.gone),
                                                  distance_to(chain.kept));
        gk_set_distance(matrix.data, matrix.single, gk_position(&matrix, chain.kept, cluster),
                        to_kept);
        // Only this thread knows the new distance between these two, so it bids for `kept`.
        if (cluster == chain.top) return gk_bid_of(&chain, chain.kept, to_kept);
        if (chain.kept == chain.top) to_top = to_kept;
    }
    return gk_bid_of(&chain, cluster, to_top);
}

static __device__ gk_bid nearest_in_warp(gk_bid mine) {
    for (int offset = 16; offset > 0; offset /= 2)
        mine = gk_nearer(mine, {__shfl_xor_sync(ALL_LANES, mine.distance, offset),
                                __shfl_xor_sync(ALL_LANES, mine.rank, offset)});
    return mine;
}

// The nearest of `count` in memory, found by one warp.
static __device__ gk_bid nearest_of(const gk_bid *bids, unsigned count) {
    gk_bid best = gk_no_bid();
    for (unsigned i = threadIdx.x % 32; i < count; i += 32) best = gk_nearer(best, bids[i]);
    return nearest_in_warp(best);
}

// Gives every thread the nearest of all their bids. `of_blocks` has a place for each thread block.
static __device__ gk_bid nearest_in_grid(gk_bid mine, gk_bid *of_blocks) {
    __shared__ gk_bid of_warps[MOST_THREADS / 32];
    mine = nearest_in_warp(mine);
    if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = mine;
    __syncthreads();
    if (threadIdx.x < 32) mine = nearest_of(of_warps, blockDim.x / 32);
    if (threadIdx.x == 0) of_blocks[blockIdx.x] = mine;
    cooperative_groups::this_grid().sync();
    return nearest_of(of_blocks, gridDim.x);
}

// Steps use the two halves of `bids` in turn, since one block may write while another still reads.
template <bool SINGLE>
static __global__ void __launch_bounds__(MOST_THREADS)
    follow(gk_clusters clusters, gk_chain chain, gk_bid *bids, gk_chain *reached) {
    clusters.matrix.single = SINGLE; // Now a constant.
    const bool writes = gk_thread_index() == 0;
    for (int step = 0; step < STEPS_PER_LAUNCH && !gk_has_ended(&clusters, &chain); step++) {
        // Read before the threads meet, since a merge overwrites them straight after.
        const int32_t top_size = gk_size_of(&clusters, &chain, chain.top);
        const int32_t below_size = gk_size_of(&clusters, &chain, chain.below);
        gk_bid nearest = gk_no_bid();
        for (int64_t i = gk_thread_index(); i < clusters.matrix.n; i += gk_thread_count())
            nearest = gk_nearer(nearest, visit(clusters, chain, int32_t(i)));
        nearest = nearest_in_grid(nearest, bids + step % 2 * gridDim.x);
        gk_follow_chain(&clusters, &chain, nearest, top_size, below_size, writes);
    }
    if (writes) *reached = chain;
}

static gk_status walk(gk_call *call, const gk_clusters *clusters, gk_chain *chain) {
    // A thread for each cluster if there are enough, and at most one block to a multiprocessor.
    const int64_t n = clusters->matrix.n, processors = gk_card_of(call)->multiprocessors;
    const auto threads =
        unsigned(gk_min(gk_round_up(gk_ceil_div(n, processors), LEAST_THREADS), MOST_THREADS));
    const auto blocks = unsigned(gk_min(gk_ceil_div(n, threads), processors));
    gk_scratch<gk_bid> bids(call);
    gk_scratch<gk_chain> reached(call);
    GK_TRY(bids.allocate_zeroed(2 * blocks));
    GK_TRY(reached.allocate_zeroed(1));
    const auto kernel = clusters->matrix.single ? follow<true> : follow<false>;
    void *arguments[] = {(void *)clusters, chain, (void *)&bids.data, (void *)&reached.data};
    while (!gk_has_ended(clusters, chain)) {
        const int32_t before = chain->merged;
        GK_CUDA_TRY(
            cudaLaunchCooperativeKernel(kernel, blocks, threads, arguments, 0, gk_stream(call)));
        GK_TRY(gk_copy_words(call, chain, GK_HOST, reached.data, call->device, sizeof *chain / 8));
        gk_advance(call, chain->merged - before);
        GK_TRY(gk_poll(call));
    }
    return GK_OK;
}

// Counts from the end, so that `*from_end` can start at 0, for none.
static __global__ void check(gk_condensed matrix, int64_t count, unsigned long long *from_end) {
    for (int64_t at = gk_thread_index(); at < count; at += gk_thread_count())
        if (!isfinite(gk_get_distance(matrix.data, matrix.single, at))) {
            atomicMax(from_end, count - at);
            return;
        }
}

static gk_status find_non_finite(gk_call *call, const gk_condensed *matrix, int64_t *position) {
    const int64_t count = gk_condensed_start(matrix->n, matrix->n);
    gk_scratch<unsigned long long> resident(call);
    GK_TRY(resident.allocate_zeroed(1));
    check<<<gk_blocks_for(call, count, MOST_THREADS), MOST_THREADS, 0, gk_stream(call)>>>(
        *matrix, count, resident.data);
    GK_TRY(gk_launched());
    unsigned long long from_end;
    GK_TRY(gk_copy_words(call, &from_end, GK_HOST, resident.data, call->device, 1));
    *position = count - int64_t(from_end);
    return GK_OK;
}

// Without a matrix, a GPU only shares out the stages of core/trees/stages.h.
template <int LANES>
static __global__ void run_stage(gk_growth growth, int64_t items) {
    for (int64_t at = gk_thread_index() / LANES; at < items; at += gk_thread_count() / LANES)
        gk_run_forest_stage(&growth, int32_t(at));
}

static gk_status grow(gk_call *call, const gk_growth *growth, int64_t items) {
    const bool warps = gk_is_for_warps(growth->stage);
    const unsigned blocks = gk_blocks_for(call, items, warps ? LEAST_THREADS / 32 : LEAST_THREADS);
    const auto kernel = warps ? run_stage<32> : run_stage<1>;
    kernel<<<blocks, LEAST_THREADS, 0, gk_stream(call)>>>(*growth, items);
    return gk_launched();
}

const gk_tree_ops gk_cuda_trees = {find_non_finite, walk, grow};
