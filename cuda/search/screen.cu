// The screen's two passes over the rows: one bounds each query's k-th distance, and one lists the
// rows that may lie within the bound.
#include "search/stream.cuh"

static_assert(GK_PANEL_BINS == 4, "a bin is the columns that one of a row's four lanes holds");
static_assert(GK_QUERY_PANEL % HOPPER_QUERIES == 0, "a thread block has whole queries");

// A warp for each panel finds the most by which a row's upper scores exceed its lower ones.
static __global__ void find_spreads(gk_screen_side rows, float *spreads) {
    float spread = 0;
    for (int64_t at = blockIdx.x * TILE + threadIdx.x; at < (blockIdx.x + 1) * TILE; at += 32)
        spread = fmaxf(spread, __fsub_ru(rows.high[at], rows.low[at]));
    spread = gk_over_warp(spread, [](float a, float b) { return fmaxf(a, b); });
    if (threadIdx.x == 0) spreads[blockIdx.x] = spread;
}

// With `spreads`, it also lowers each visit's distance to the least size of its candidates.
template <gk_screen_kind KIND>
static __global__ void __launch_bounds__(STREAM_THREADS, STREAM_BLOCKS)
    find_minima(const __grid_constant__ gk_stream_job job, const __grid_constant__ gk_screen screen,
                const float *spreads) {
    if (!gk_start_stream(job)) return;
    float least[2] = {GK_NEVER, GK_NEVER}, latest[2] = {GK_NEVER, GK_NEVER}; // Of a bin; a panel.
    float own[2], limits[2];
#pragma unroll
    for (int half = 0; half < 2; half++) {
        const int query = gk_query_of_thread(half);
        own[half] = (spreads ? screen.queries.low : screen.queries.high)[query];
        limits[half] = spreads ? screen.limits[screen.queries.origins[query]].limit : 0;
    }
    const int panels = panels_of_block(job), bin_panels = int(screen.bin_panels);
    int seen = 0, done = 0; // Panels: of the bins in hand, and of the block.
    gk_stream_rows<KIND>(
        job,
        [&](int half, float score, float high) {
            latest[half] = fminf(latest[half], gk_upper_score(KIND, score, high, own[half]));
        },
        [&](int panel) {
            float size = INFINITY;
#pragma unroll
            for (int half = 0; half < 2; half++) {
                const float upper = __fmaf_rd(fabsf(latest[half]), -FLT_EPSILON, latest[half]);
                const float lower = spreads ? __fsub_rd(upper, spreads[panel]) : INFINITY;
                if (lower < limits[half]) size = fminf(size, __fadd_rd(lower, own[half]));
                least[half] = fminf(least[half], latest[half]), latest[half] = GK_NEVER;
            }
            if (spreads && __any_sync(ALL_LANES, size < INFINITY)) {
                size = gk_over_warp(size, [](float a, float b) { return fminf(a, b); });
                if (threadIdx.x % 32 == 0) // The bits of doubles order as they do, from 0 up.
                    atomicMin((long long *)&gk_visit_at(job, done).distance,
                              __double_as_longlong(fmaxf(size, 0)));
            }
            if (++done < panels && (job.visits.count || ++seen < bin_panels)) return;
            const int run = job.visits.count ? int(blockIdx.y) : panel / bin_panels;
            const int bin = run * GK_PANEL_BINS + int(threadIdx.x % 4);
#pragma unroll
            for (int half = 0; half < 2; half++) {
                screen.minima[gk_query_of_thread(half) * screen.bins + bin] = least[half];
                least[half] = GK_NEVER;
            }
            seen = 0;
        });
}

// A thread's candidates for one query in one panel, whose places in the list have been reserved.
struct candidates {
    unsigned mask; // Bit 31 is the first score.
    int64_t place;

    __device__ void write(const gk_selection &to, int64_t query, int panel) const {
        if (!mask) return;
        gk_neighbour *entries = gk_list_entries(&to.lists, query);
        const int64_t capacity = gk_list_capacity(&to.lists, query);
        unsigned rest = mask;
        for (int64_t at = place; rest && at < capacity; rest &= rest - 1)
            entries[at++].index = int64_t(panel) * TILE + gk_column_of_score(32 - __ffs(int(rest)));
        if (rest && place <= capacity) gk_add_atomically(to.overflowed, 1);
    }
};

// GK_BIT_SCREEN's kernel serves for ratios too. A thread reserves places in a list with an atomic
// add, but writes them only after the next panel, so that it never waits for the add's result.
template <gk_screen_kind KIND>
static __global__ void __launch_bounds__(STREAM_THREADS, STREAM_BLOCKS)
    list_candidates(const __grid_constant__ gk_stream_job job, const gk_limit *limits,
                    const int32_t *origins, int first, const __grid_constant__ gk_selection to) {
    if (!gk_start_stream(job)) return;
    const int list[2] = {origins[first + gk_query_of_thread(0)] - first,
                         origins[first + gk_query_of_thread(1)] - first};
    const gk_limit own[2] = {limits[first + list[0]], limits[first + list[1]]};
    unsigned within[2] = {};
    candidates pending[2] = {};
    int last = 0;
    const auto write_pending = [&] {
#pragma unroll
        for (int half = 0; half < 2; half++) pending[half].write(to, list[half], last);
    };
    gk_stream_rows<KIND>(
        job,
        [&](int half, float score, float low) {
            const float excess =
                fmaf(KIND == GK_BIT_SCREEN ? own[half].slope : 1, low, score) - own[half].limit;
            within[half] = __funnelshift_l(__float_as_uint(excess), within[half], 1); // Its sign.
        },
        [&](int panel) {
            write_pending();
#pragma unroll
            for (int half = 0; half < 2; half++) {
                pending[half].mask = within[half];
                if (within[half])
                    pending[half].place =
                        gk_list_reserve(&to.lists, list[half], __popc(within[half]));
            }
            last = panel;
        });
    write_pending();
}

// A warp for each query finds the k-th least of its bins' minima, by a bitwise radix select.
static __global__ void __launch_bounds__(32)
    set_limits(const __grid_constant__ gk_screen screen, int k, double *bounds) {
    constexpr unsigned SIGN = 1U << 31;
    unsigned *keys = (unsigned *)gk_stages; // A lane reads only the keys that it wrote.
    const int64_t query = blockIdx.x, count = screen.queries.given.count;
    const int64_t i = screen.queries.origins[query],
                  runs = screen.visits.count ? screen.visits.lengths[query / GK_QUERY_PANEL]
                                             : GK_MOST_BINS;
    const int bins = int(gk_min(screen.bins, runs * GK_PANEL_BINS));
    const gk_screen_terms terms = {screen.queries.low[query], screen.queries.high[query]};
    float kth = GK_NEVER;
    if (k > 0 && k <= bins && query < count) {
        for (int at = int(threadIdx.x); at < bins; at += 32) {
            const unsigned bits = __float_as_uint(screen.minima[query * screen.bins + at]);
            keys[at] = bits & SIGN ? ~bits : bits | SIGN; // They order as the floats do.
        }
        unsigned key = 0;
        for (unsigned bit = SIGN; bit > 0; bit /= 2) {
            int below = 0;
#pragma unroll 4
            for (int at = int(threadIdx.x); at < bins; at += 32) below += keys[at] < (key | bit);
            if (gk_warp_sum(below) < k) key |= bit;
        }
        kth = __uint_as_float(key & SIGN ? key ^ SIGN : ~key);
    }
    if (threadIdx.x > 0) return;
    if (k > 0 && bounds && query < count) bounds[i] = INFINITY;
    const double size = k > 0 ? gk_size_beyond(&screen, kth, terms)
                              : gk_size_at(&screen, bounds[gk_min(i, count - 1)]);
    const gk_limit limit = screen.limits[i] = gk_limit_for(screen.kind, size, terms);
    if (query >= screen.ranking.capacity) return;
    screen.ranking.entries[query] = {gk_reach(screen.kind, size, limit), query};
    if (query == 0) *screen.ranking.lengths = screen.ranking.capacity;
}

// How many panels a thread block should take, in multiples of `unit`, to finish soonest.
static int share_panels(const gk_stream_job &job, int unit, int64_t blocks, int64_t at_once) {
    constexpr int START_STEPS = 6; // What starting a block costs.
    if (job.folded) { // Blocks differ in length. This balances their starts against the idle end.
        const double share = double(blocks) * job.panels / double(2 * at_once);
        return int(1 + sqrt(2 * START_STEPS * share / job.k_tiles));
    }
    int best = unit;
    int64_t least = INT64_MAX;
    for (int64_t shares = 1; shares <= gk_min(gk_ceil_div(job.panels, unit), 2 * at_once);
         shares++) {
        const int64_t panels = gk_round_up(gk_ceil_div(job.panels, shares), unit);
        const int64_t turns = gk_ceil_div(blocks * gk_ceil_div(job.panels, panels), at_once);
        const int64_t steps = turns * (panels * job.k_tiles + START_STEPS);
        if (steps < least) least = steps, best = int(panels);
    }
    return best;
}

// Streams `panels` of the rows past `count` queries from `first` on.
template <class... Parameters, class... Arguments>
static gk_status stream(gk_call *call, void (*kernel)(gk_stream_job, Parameters...),
                        const gk_screen *screen, int64_t first, int64_t count, const float *terms,
                        int64_t panels, int64_t unit, Arguments... arguments) {
    cudaFuncAttributes attributes;
    GK_CUDA_TRY(cudaFuncGetAttributes(&attributes, kernel));
    const gk_card *card = gk_card_of(call);
    const int threads = attributes.maxThreadsPerBlock;
    const bool hopper = threads == HOPPER_THREADS;
    const int bytes =
        hopper ? HOPPER_STAGES * HOPPER_STAGE : int(gk_min(TENSOR_BYTES, card->shared_bytes));
    GK_CUDA_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));

    gk_stream_job job = {screen->queries.values + first * screen->k_tiles * SLAB_ROW,
                         screen->rows.values,
                         terms,
                         screen->queries.labels ? screen->queries.labels + first : nullptr,
                         screen->rows.labels,
                         int(screen->k_tiles),
                         int(screen->metric.features),
                         count,
                         int(panels),
                         0,
                         screen->folded,
                         screen->visits};
    const int64_t blocks = gk_ceil_div(count, hopper ? HOPPER_QUERIES : TILE);
    job.panels_per_block =
        share_panels(job, int(gk_max(unit, 1)), blocks, card->multiprocessors * (hopper ? 1 : 2));
    dim3 grid(unsigned(blocks), unsigned(gk_ceil_div(panels, job.panels_per_block)));
    // Lists of visits differ in length. In the bound step, each thread block has one run.
    if (job.visits.count)
        grid.y = unsigned(unit ? gk_max(grid.y, 4) : screen->bins / GK_PANEL_BINS);
    kernel<<<grid, threads, bytes, gk_stream(call)>>>(job, arguments...);
    return gk_launched();
}

gk_status gk_cuda_bound(gk_call *call, const gk_screen *screen, int64_t k, double *bounds) {
    const int64_t queries = screen->queries.positions, panels = screen->visits.capacity;
    const auto kernel = screen->kind == GK_HALF_SCREEN   ? find_minima<GK_HALF_SCREEN>
                        : screen->kind == GK_BYTE_SCREEN ? find_minima<GK_BYTE_SCREEN>
                        : screen->kind == GK_BIT_SCREEN  ? find_minima<GK_BIT_SCREEN>
                                                         : find_minima<GK_RATIO_SCREEN>;
    gk_scratch<float> spreads(call);
    if (!bounds) {
        GK_TRY(spreads.allocate(panels));
        find_spreads<<<unsigned(panels), 32, 0, gk_stream(call)>>>(screen->rows, spreads.data);
    }
    if (k > 0)
        GK_TRY(stream(call, kernel, screen, 0, screen->queries.given.count, screen->rows.high,
                      screen->sample_panels, screen->bin_panels, *screen,
                      (const float *)spreads.data));
    set_limits<<<unsigned(queries), 32, screen->bins * sizeof(float), gk_stream(call)>>>(
        *screen, int(k), bounds);
    return gk_launched();
}

gk_status gk_cuda_collect(gk_call *call, const gk_screen *screen, int64_t first, int64_t panels,
                          const gk_selection *selection) {
    const auto kernel = screen->kind == GK_HALF_SCREEN   ? list_candidates<GK_HALF_SCREEN>
                        : screen->kind == GK_BYTE_SCREEN ? list_candidates<GK_BYTE_SCREEN>
                                                         : list_candidates<GK_BIT_SCREEN>;
    return stream(call, kernel, screen, first, selection->lists.count, screen->rows.low, panels, 1,
                  (const gk_limit *)screen->limits, (const int32_t *)screen->queries.origins,
                  int(first), *selection);
}
