// Sorts lists of neighbours in place, and writes them out.
//
// The sort is bitonic, in the form whose merges begin by comparing from both ends. Every exchange
// then moves the nearer entry down, so a list needs no padding to a power of two.
#include "search/search.cuh"

constexpr int RUN = 2048, RUN_THREADS = 512; // The most that a block sorts in shared memory.
constexpr int WRITE_THREADS = 128;

extern __shared__ gk_neighbour run_entries[];

static __device__ __forceinline__ gk_neighbour vacant() {
    return {INFINITY, GK_VACANT};
}

// Exchange number `pair` of the step that compares entries about `stride` apart.
template <class Index>
static __device__ __forceinline__ void exchange(gk_neighbour *entries, Index count, Index pair,
                                                Index stride, bool reversed) {
    const Index lower = 2 * pair - (pair & (stride - 1));
    const Index upper = lower ^ (reversed ? 2 * stride - 1 : stride);
    if (upper >= count) return;
    const gk_neighbour a = entries[lower], b = entries[upper];
    if (gk_precedes(b, a)) entries[lower] = b, entries[upper] = a;
}

// The steps of one merge from `stride` down, in shared memory.
static __device__ void merge_run(int count, int stride, bool reversed) {
    for (; stride > 0; stride /= 2, reversed = false) {
        const int pairs = min(count / 2 + stride, count);
        for (int pair = int(threadIdx.x); pair < pairs; pair += int(blockDim.x))
            exchange(run_entries, count, pair, stride, reversed);
        __syncthreads();
    }
}

static __device__ void sort_run(int count) {
    __syncthreads();
    for (int stride = 1; stride < count; stride *= 2) merge_run(count, stride, true);
}

// 0 for a list that is sorted already.
static __device__ int64_t length_to_sort(const gk_lists &lists, gk_sorting sorting, int64_t i) {
    return sorting.k && lists.lengths[i] == lists.marks[i] ? 0 : lists.lengths[i];
}

// For a small k. A thread block streams its list through `room` places of shared memory, which hold
// the k nearest so far and those that may displace them. When the places run out, it sorts and
// keeps k.
static __global__ void __launch_bounds__(RUN_THREADS)
    keep_nearest(gk_lists lists, gk_sorting sorting, int room) {
    __shared__ int next;
    const int64_t i = blockIdx.x, length = length_to_sort(lists, sorting, i);
    if (length == 0) return;
    gk_neighbour *entries = gk_list_entries(&lists, i), farthest = vacant();
    const int k = int(sorting.k);
    int held = 0;
    if (threadIdx.x == 0) next = 0;
    for (int64_t start = 0; start < length; start += blockDim.x) {
        const gk_neighbour own =
            start + threadIdx.x < length ? entries[start + threadIdx.x] : vacant();
        int entrants = __syncthreads_count(gk_precedes(own, farthest));
        // A large block sorts its first entries early: that is quicker, and shuts out most others.
        if (held + entrants > room ||
            (start == RUN_THREADS && blockDim.x == RUN_THREADS && held >= 8 * k)) {
            sort_run(held);
            farthest = run_entries[k - 1];
            held = k;
            if (threadIdx.x == 0) next = k;
            entrants = __syncthreads_count(gk_precedes(own, farthest));
        }
        if (gk_precedes(own, farthest)) run_entries[atomicAdd(&next, 1)] = own;
        held += entrants;
    }
    sort_run(held);
    held = min(held, k);
    for (int at = int(threadIdx.x); at < held; at += int(blockDim.x)) entries[at] = run_entries[at];
    if (threadIdx.x == 0) gk_mark_sorted(&lists, sorting, i, run_entries, held);
}

// The lengths of the lists that a launch is for.
struct length_range {
    int64_t above, most = INT64_MAX;
};

// Calls `use(entries, length)` for each of the thread block's lists whose length is in the range.
template <class Use>
static __device__ __forceinline__ void for_each_list(const gk_lists &lists, gk_sorting sorting,
                                                     length_range range, Use use) {
    for (int64_t i = blockIdx.x; i < lists.count; i += gridDim.x) {
        const int64_t length = length_to_sort(lists, sorting, i);
        if (length > range.above && length <= range.most) use(gk_list_entries(&lists, i), length);
    }
}

// Sorts each run of RUN entries; or, if `merges`, finishes a merge within them.
static __global__ void __launch_bounds__(RUN_THREADS)
    sort_runs(gk_lists lists, gk_sorting sorting, length_range range, bool merges) {
    for_each_list(lists, sorting, range, [&](gk_neighbour *entries, int64_t length) {
        for (int64_t start = int64_t(blockIdx.y) * RUN; start < length;
             start += int64_t(gridDim.y) * RUN) {
            const int count = int(gk_min(length - start, RUN));
            for (int at = int(threadIdx.x); at < count; at += int(blockDim.x))
                run_entries[at] = entries[start + at];
            __syncthreads();
            if (merges)
                merge_run(count, RUN / 2, false);
            else
                sort_run(count);
            for (int at = int(threadIdx.x); at < count; at += int(blockDim.x))
                entries[start + at] = run_entries[at];
        }
    });
}

// One step of the merge of sorted parts of `merged` entries, between entries of different runs.
static __global__ void merge_step(gk_lists lists, gk_sorting sorting, int64_t merged,
                                  int64_t stride) {
    for_each_list(lists, sorting, {merged}, [&](gk_neighbour *entries, int64_t length) {
        const int64_t pairs = gk_min(length / 2 + stride, length),
                      step = int64_t(gridDim.y) * blockDim.x;
        for (int64_t pair = blockIdx.y * blockDim.x + threadIdx.x; pair < pairs; pair += step)
            exchange(entries, length, pair, stride, stride == merged);
    });
}

// A thread for each sorted list cuts it at k, or at its first vacant place.
static __global__ void cut_lists(gk_lists lists, gk_sorting sorting) {
    const int64_t i = gk_thread_index();
    if (i >= lists.count || length_to_sort(lists, sorting, i) == 0) return;
    const gk_neighbour *entries = gk_list_entries(&lists, i);
    int64_t length = 0, most = sorting.k ? gk_min(sorting.k, lists.lengths[i]) : lists.lengths[i];
    while (length < most) {
        const int64_t middle = (length + most) / 2;
        if (entries[middle].index == GK_VACANT)
            most = middle;
        else
            length = middle + 1;
    }
    gk_mark_sorted(&lists, sorting, i, entries, length);
}

static int threads_for(int64_t entries) {
    return int(gk_max(gk_power_of_two_from(entries) / (RUN / RUN_THREADS), 32));
}

// In a radius search most lists are short, and a few may be very long. So one launch sorts the
// short ones with a warp each, and then a few large thread blocks seek out the long ones.
static gk_status sort_wholly(gk_call *call, const gk_lists &lists, gk_sorting sorting) {
    constexpr int SHORT = 256;
    sort_runs<<<unsigned(lists.count), 32, SHORT * sizeof(gk_neighbour), gk_stream(call)>>>(
        lists, sorting, {0, SHORT}, false);
    const int64_t run = gk_min(sorting.longest, RUN), bytes = run * int64_t(sizeof(gk_neighbour));
    const dim3 grid = gk_grid_over_lists(gk_blocks_for(call, lists.count, 1), sorting.longest, RUN);
    if (sorting.longest > SHORT)
        sort_runs<<<grid, threads_for(run), bytes, gk_stream(call)>>>(lists, sorting, {SHORT},
                                                                      false);
    for (int64_t merged = RUN; merged < sorting.longest; merged *= 2) {
        GK_TRY(gk_launched());
        GK_TRY(gk_checkpoint(call));
        for (int64_t stride = merged; stride >= RUN; stride /= 2)
            merge_step<<<grid, RUN_THREADS, 0, gk_stream(call)>>>(lists, sorting, merged, stride);
        sort_runs<<<grid, RUN_THREADS, bytes, gk_stream(call)>>>(lists, sorting, {merged}, true);
    }
    cut_lists<<<unsigned(gk_ceil_div(lists.count, WRITE_THREADS)), WRITE_THREADS, 0,
                gk_stream(call)>>>(lists, sorting);
    return gk_launched();
}

gk_status gk_cuda_sort_lists(gk_call *call, const gk_lists *lists, gk_sorting sorting) {
    if (sorting.longest == 0) return GK_OK;
    if (sorting.k == 0 || sorting.k > RUN - RUN_THREADS) return sort_wholly(call, *lists, sorting);
    // Large blocks are for lists that are few, or of which one is very long.
    const bool large =
        lists->count <= gk_card_of(call)->multiprocessors || sorting.longest > 1 << 18;
    const int room =
        int(large ? RUN : gk_min(gk_max(gk_power_of_two_from(2 * sorting.k), 64), RUN));
    keep_nearest<<<unsigned(lists->count), threads_for(room), room * sizeof(gk_neighbour),
                   gk_stream(call)>>>(*lists, sorting, room);
    return gk_launched();
}

// A warp for each list, and more along y.
static __global__ void write_lists(gk_lists lists, gk_destination to) {
    const int64_t i = gk_thread_index() / 32;
    if (i < lists.count)
        gk_write_list(&lists, &to, i, 32 * blockIdx.y + threadIdx.x % 32, 32 * gridDim.y);
}

static __global__ void fill_up(gk_lists lists, gk_destination to) {
    if (gk_thread_index() < lists.count) gk_fill_up(&lists, &to, gk_thread_index());
}

gk_status gk_cuda_write_lists(gk_call *call, const gk_lists *lists, const gk_destination *to) {
    const int64_t blocks = gk_ceil_div(lists->count, WRITE_THREADS / 32);
    write_lists<<<gk_grid_over_lists(blocks, to->longest, 1024), WRITE_THREADS, 0,
                  gk_stream(call)>>>(*lists, *to);
    if (to->k)
        fill_up<<<unsigned(gk_ceil_div(lists->count, 32)), 32, 0, gk_stream(call)>>>(*lists, *to);
    return gk_launched();
}
