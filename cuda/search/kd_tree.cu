// Runs the stages of a k-d tree (core/distance/search/kd_tree.h).
#include "core/distance/search/descend.h"
#include "core/distance/search/visits.h"
#include "search/search.cuh"

constexpr int KD_THREADS = 128;
constexpr double LAUNCH_TERMS = 2e10; // These take a fraction of a second.

// A descent has one lane. Those of a warp lie close together, and so take much the same path.
static __global__ void __launch_bounds__(KD_THREADS, 8)
    descend(const __grid_constant__ gk_kd_job job, int64_t first_block, int) {
    const int64_t item = first_block * KD_THREADS + gk_thread_index();
    if (item < job.count) gk_run_descent(&job, item);
}

// PLAIN rows are float32 with no maps or weights. Reading takes no branch, so loads can overlap.
template <bool PLAIN>
static __global__ void __launch_bounds__(KD_THREADS, 8)
    run_stage(gk_kd_job job, int64_t first_block, int lanes) {
    if (PLAIN) job.tree.rows.type = GK_F32, job.tree.rows.maps = NULL, job.screen.weights = NULL;
    const int64_t item = (first_block * KD_THREADS + gk_thread_index()) >> (__ffs(lanes) - 1);
    if (item < job.count) gk_run_stage(&job, item, {int(threadIdx.x) & (lanes - 1), lanes});
}

gk_status gk_cuda_kd_stage(gk_call *call, const gk_kd_job *job) {
    const gk_stage stage = job->stage;
    if (stage == GK_SPLIT)
        return gk_cuda_sort_lists(call, &job->nodes, {job->nodes.capacity, 0, false, 0, 0});
    const int64_t share = stage == GK_MAP || stage == GK_KEY ? 16 : 1; // Features for a lane.
    const int64_t wanted = stage == GK_CUT ? 32 : job->screen.metric.features / share;
    const bool alone = stage == GK_DESCEND || stage == GK_RANK;
    const int lanes = alone ? 1 : int(gk_min(gk_power_of_two_from(wanted), 32));
    const bool plain =
        job->tree.rows.type == GK_F32 && !job->tree.rows.maps && !job->screen.weights;
    const auto kernel = stage == GK_DESCEND ? descend : plain ? run_stage<true> : run_stage<false>;
    const int64_t blocks = gk_ceil_div(job->count * lanes, KD_THREADS);
    const int64_t most = gk_max(int64_t(LAUNCH_TERMS / job->terms) * lanes / KD_THREADS,
                                8LL * gk_card_of(call)->multiprocessors);
    for (int64_t first = 0; first < blocks; first += most) {
        if (first > 0) GK_TRY(gk_checkpoint(call));
        kernel<<<unsigned(gk_min(most, blocks - first)), KD_THREADS, 0, gk_stream(call)>>>(
            *job, first, lanes);
        GK_TRY(gk_launched());
    }
    return GK_OK;
}
