// Streams panels of rows past a thread block's queries.
//
// An ordinary tile ends after one pass over its features, too soon for narrow rows to fill a
// pipeline. Here a thread block keeps its queries, and one pipeline runs on through many panels of
// rows.
#pragma once

#include "distance/tensor.cuh"
#include "search/search.cuh"

static_assert(GK_SCREEN_PANEL == TILE && GK_SCREEN_K_TILE == SLAB_ROW, "a k-tile is a slab");

struct gk_stream_job {
    const char *queries, *rows;               // Packed.
    const float *terms;                       // One for each row.
    const int32_t *query_labels, *row_labels; // Or null.
    int k_tiles, features;
    int64_t count;                // Of queries.
    int panels, panels_per_block; // Of the rows, which blockIdx.y shares out.
    bool folded;     // The rows are the queries, and a panel of queries meets no later ones.
    gk_lists visits; // The screen's. If there are any, blockIdx.y deals out their panels in turn.
};

// On Hopper a block has four warpgroups for its queries, and a fifth that loads. Elsewhere it has
// TILE queries and THREADS threads. A launcher tells which by the kernel's maxThreadsPerBlock.
constexpr int HOPPER_QUERIES = 256, HOPPER_THREADS = 640;
constexpr int HOPPER_STAGES = 4, HOPPER_STAGE = 3 * SLAB;
static_assert(HOPPER_STAGES * HOPPER_STAGE <= MOST_HOPPER_BYTES);

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
constexpr int STREAM_QUERIES = HOPPER_QUERIES, STREAM_THREADS = HOPPER_THREADS, STREAM_BLOCKS = 1;
#else
constexpr int STREAM_QUERIES = TILE, STREAM_THREADS = THREADS, STREAM_BLOCKS = 2;
#endif

// A thread's place in tensor.cuh's layout.
static __device__ __forceinline__ int gk_query_of_thread(int half) {
    return int(blockIdx.x * STREAM_QUERIES + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4) +
           8 * half;
}

static __device__ __forceinline__ int first_panel(const gk_stream_job &job) {
    return int(blockIdx.y) * job.panels_per_block;
}

// The block's n-th visit, and its n-th panel.
static __device__ __forceinline__ gk_neighbour &gk_visit_at(const gk_stream_job &job, int n) {
    const int64_t list = blockIdx.x * STREAM_QUERIES / GK_QUERY_PANEL;
    return job.visits.entries[list * job.visits.capacity + (blockIdx.y + n * gridDim.y)];
}

static __device__ __forceinline__ int panel_at(const gk_stream_job &job, int n) {
    return job.visits.count ? int(gk_visit_at(job, n).index) : first_panel(job) + n;
}

static __device__ __forceinline__ int panels_of_block(const gk_stream_job &job) {
    if (job.visits.count)
        return int(job.visits.lengths[blockIdx.x * STREAM_QUERIES / GK_QUERY_PANEL] + gridDim.y -
                   1 - blockIdx.y) /
               int(gridDim.y);
    const int reached = int(gk_round_up((blockIdx.x + 1) * STREAM_QUERIES, GK_QUERY_PANEL) / TILE);
    const int end = job.folded ? min(job.panels, reached) : job.panels;
    return min(end - first_panel(job), job.panels_per_block);
}

// Of the thread's 32 scores for one query.
static __device__ __forceinline__ int gk_column_of_score(int score) {
    return score / 2 * 8 + int(threadIdx.x % 4) * 2 + score % 2;
}

template <gk_screen_kind KIND>
using gk_scores = std::conditional_t<KIND == GK_HALF_SCREEN, float, int>[64];

// Adds one k-tile to the sums, which k-tile 0 restarts. `slabs.a` may have more than TILE rows:
// each warp takes its 16.
template <gk_screen_kind KIND>
static __device__ __forceinline__ void gk_score(gk_scores<KIND> &sums, gk_slabs slabs, int k_tile,
                                                int features) {
    if constexpr (KIND == GK_HALF_SCREEN) {
        gk_multiply<false>(sums, slabs, k_tile > 0);
    } else {
        if (k_tile == 0) {
#pragma unroll
            for (int &sum : sums) sum = 0;
        }
        const auto add_differences = [](int &sum, unsigned x, unsigned y) {
            asm("vabsdiff4.u32.u32.u32.add %0, %1, %2, %0;" : "+r"(sum) : "r"(x), "r"(y));
        };
        if constexpr (KIND == GK_BYTE_SCREEN)
            gk_for_each_word(sums, slabs, min(features - k_tile * SLAB_ROW, SLAB_ROW),
                             add_differences);
        else
            gk_multiply<true>(sums, slabs);
    }
}

// Calls `take(half, score, term)` for the thread's scores, in the order of gk_column_of_score. A
// row that has the query's `own` label gets the term of padding.
template <gk_screen_kind KIND, bool LABELLED, class Take>
static __device__ __forceinline__ void take_scores(const gk_scores<KIND> &sums, const float *terms,
                                                   const int32_t *labels, int2 own, Take take) {
#pragma unroll
    for (int n = 0; n < TILE / 8; n++) {
        const float2 term = *(const float2 *)(terms + gk_column_of_score(2 * n));
        const int2 label = LABELLED ? *(const int2 *)(labels + gk_column_of_score(2 * n)) : int2{};
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float sum = float(sums[4 * n + i]);
            const bool same = LABELLED && (i % 2 ? label.y : label.x) == (i / 2 ? own.y : own.x);
            take(i / 2, KIND == GK_BYTE_SCREEN ? sum : -sum,
                 same    ? GK_NEVER
                 : i % 2 ? term.y
                         : term.x);
        }
    }
}

static __device__ __forceinline__ int2 labels_of_thread(const gk_stream_job &job) {
    if (!job.query_labels) return {};
    return {job.query_labels[gk_query_of_thread(0)], job.query_labels[gk_query_of_thread(1)]};
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

struct mbarrier {
    uint64_t state;

    __device__ void start(int arrivals) { gk_init_barrier(shared_address(this), arrivals); }
    __device__ void expect(int bytes) { gk_expect_bytes(shared_address(this), bytes); }
    __device__ void await(int lap) { gk_await_barrier(shared_address(this), lap); }
    __device__ void arrive() {
        asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
    }
    __device__ void load(void *to, const void *from, int bytes) {
        gk_load_in_bulk(shared_address(to), (const char *)from, bytes, shared_address(this));
    }
};

static __shared__ mbarrier full[HOPPER_STAGES], empty[HOPPER_STAGES];
static __shared__ __align__(16) float staged_terms[HOPPER_STAGES][TILE];
static __shared__ __align__(16) int32_t staged_labels[HOPPER_STAGES][TILE];
static __shared__ int
    staged_panels[HOPPER_THREADS]; // So that loads need not wait for the first visits.

// The warpgroups that have queries, 64 each.
static __device__ __forceinline__ int busy_warpgroups(const gk_stream_job &job) {
    return int(gk_min(gk_ceil_div(job.count - int64_t(blockIdx.x) * HOPPER_QUERIES, 64), 4));
}

static __device__ __forceinline__ void issue_loads(const gk_stream_job &job) {
    const int query_bytes = busy_warpgroups(job) * (SLAB / 2), panels = panels_of_block(job);
    // If each stage always has the same k-tile, its queries need not be loaded again.
    const bool resident = HOPPER_STAGES % job.k_tiles == 0;
    const char *queries = job.queries + 2LL * blockIdx.x * job.k_tiles * SLAB;
    for (int n = 0, step = 0; n < panels; n++) {
        const int panel = n < HOPPER_THREADS ? staged_panels[n] : panel_at(job, n);
        const char *rows = job.rows + int64_t(panel) * job.k_tiles * SLAB;
        for (int k_tile = 0; k_tile < job.k_tiles; k_tile++, step++, rows += SLAB) {
            const int stage = step % HOPPER_STAGES, lap = step / HOPPER_STAGES;
            const int bytes = lap > 0 && resident ? 0 : query_bytes;
            char *to = gk_stages + stage * HOPPER_STAGE;
            if (lap > 0) empty[stage].await(lap - 1);
            full[stage].expect(bytes + SLAB + (job.row_labels ? 2 : 1) * int(sizeof *staged_terms));
            full[stage].load(to + 2 * SLAB, rows, SLAB);
            full[stage].load(staged_terms[stage], job.terms + int64_t(panel) * TILE,
                             sizeof *staged_terms);
            if (job.row_labels)
                full[stage].load(staged_labels[stage], job.row_labels + int64_t(panel) * TILE,
                                 sizeof *staged_labels);
            if (bytes > 0) full[stage].load(to, queries + k_tile * SLAB, min(bytes, SLAB));
            if (bytes > SLAB)
                full[stage].load(to + SLAB, queries + (job.k_tiles + k_tile) * SLAB, bytes - SLAB);
        }
    }
}

// Every thread calls this first. False for those that have no queries, whose work is then done.
static __device__ __forceinline__ bool gk_start_stream(const gk_stream_job &job) {
    if (panels_of_block(job) <= 0) return false;
    if (int(threadIdx.x) < panels_of_block(job))
        staged_panels[threadIdx.x] = panel_at(job, int(threadIdx.x));
    if (threadIdx.x == 0) {
        for (int stage = 0; stage < HOPPER_STAGES; stage++)
            full[stage].start(1), empty[stage].start(4 * busy_warpgroups(job));
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    __syncthreads();
    if (threadIdx.x >= 2 * HOPPER_QUERIES) {
        asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
        if (threadIdx.x == 2 * HOPPER_QUERIES) issue_loads(job);
        return false;
    }
    asm volatile("setmaxnreg.inc.sync.aligned.u32 112;");
    return int(threadIdx.x / 128) < busy_warpgroups(job);
}

// For each of the block's panels, calls `take` as take_scores does and then `finish(panel)`.
// No barrier joins the warpgroups, so one may judge its scores while another multiplies.
template <gk_screen_kind KIND, class Take, class Finish>
static __device__ __forceinline__ void gk_stream_rows(const gk_stream_job &job, Take take,
                                                      Finish finish) {
    const int panels = panels_of_block(job);
    const auto release = [](unsigned step) {
        __syncwarp();
        if (threadIdx.x % 32 == 0) empty[step % HOPPER_STAGES].arrive();
    };
    gk_scores<KIND> sums = {};
    const int2 own = labels_of_thread(job);
    unsigned step = 0;
    for (int panel = 0; panel < panels; panel++) {
        for (int k_tile = 0; k_tile < job.k_tiles; k_tile++, step++) {
            if (k_tile > 0) release(step - 1);
            full[step % HOPPER_STAGES].await(int(step / HOPPER_STAGES));
            __syncwarp();
            const char *stage = gk_stages + step % HOPPER_STAGES * HOPPER_STAGE;
            gk_score<KIND>(sums, {stage, stage + 2 * SLAB}, k_tile, job.features);
        }
        const unsigned last = (step - 1) % HOPPER_STAGES;
        if (job.row_labels)
            take_scores<KIND, true>(sums, staged_terms[last], staged_labels[last], own, take);
        else
            take_scores<KIND, false>(sums, staged_terms[last], nullptr, own, take);
        release(step - 1);
        finish(panel < HOPPER_THREADS ? staged_panels[panel] : panel_at(job, panel));
    }
}

#else

static __device__ __forceinline__ bool gk_start_stream(const gk_stream_job &job) {
    return panels_of_block(job) > 0;
}

template <gk_screen_kind KIND, class Take, class Finish>
static __device__ __forceinline__ void gk_stream_rows(const gk_stream_job &job, Take take,
                                                      Finish finish) {
    const int panels = panels_of_block(job);
    gk_scores<KIND> sums = {};
    gk_pipeline<SLAB, TENSOR_STAGES>(
        panels * job.k_tiles,
        [&](int step) {
            return gk_slabs{job.queries +
                                (int64_t(blockIdx.x) * job.k_tiles + step % job.k_tiles) * SLAB,
                            job.rows + (int64_t(panel_at(job, step / job.k_tiles)) * job.k_tiles +
                                        step % job.k_tiles) *
                                           SLAB};
        },
        [&](int step, gk_slabs slabs) {
            const int panel = panel_at(job, step / job.k_tiles), k_tile = step % job.k_tiles;
            gk_score<KIND>(sums, slabs, k_tile, job.features);
            if (k_tile + 1 < job.k_tiles) return;
            const int64_t at = int64_t(panel) * TILE;
            if (job.row_labels)
                take_scores<KIND, true>(sums, job.terms + at, job.row_labels + at,
                                        labels_of_thread(job), take);
            else
                take_scores<KIND, false>(sums, job.terms + at, nullptr, {}, take);
            finish(panel);
        });
}

#endif
