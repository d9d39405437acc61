// The nearest few of a few rows, for many queries: the screen's steps in one kernel, with no lists.
//
// A thread block takes its panel of queries past all the rows twice: to bound each query's k-th
// distance, and to mark the rows that may lie within the bound. The four lanes that hold a query's
// scores then measure those as a team, and keep one neighbour each.
#include "search/stream.cuh"
#include "search/team.cuh"

constexpr gk_screen_kind KIND = GK_HALF_SCREEN;
constexpr int TEAM = GK_PANEL_BINS;

// A bit for each lane of the thread's team.
static __device__ __forceinline__ unsigned team_ballot(bool vote) {
    return __ballot_sync(ALL_LANES, vote) >> (threadIdx.x % 32 / TEAM * TEAM) & 15;
}

// From the k-th least of the lanes' least upper scores.
static __device__ float limit_of(const gk_screen &screen, int64_t query, float least, int k) {
    float kth = GK_NEVER;
    for (int lane = 0; lane < TEAM; lane++) {
        const float other = __shfl_sync(ALL_LANES, least, lane, TEAM);
        if (__popc(team_ballot(least <= other)) >= k) kth = fminf(kth, other);
    }
    const gk_screen_terms terms = {screen.queries.low[query], screen.queries.high[query]};
    return gk_limit_for(screen.kind, gk_size_beyond(&screen, kth, terms), terms).limit;
}

// Gives lane n of the team the query's n-th nearest. `marks` has the lane's candidates in each
// panel, the first score in bit 31.
template <gk_type TYPE>
static __device__ __forceinline__ gk_neighbour measure_marked(const gk_team<TYPE> &team,
                                                              int64_t query, const unsigned *marks,
                                                              int panels, int *rounds) {
    const gk_row_map map = team.maps() ? team.screen.queries.maps[query] : gk_row_map{};
    gk_neighbour own = {INFINITY, GK_VACANT};
    unsigned left = marks[0]; // NOLINT(clang-analyzer-core.uninitialized.Assign): panels > 0.
    for (int panel = 0;; ++*rounds) {
        while (!left && panel + 1 < panels) left = marks[++panel];
        if (!__any_sync(ALL_LANES, left)) return own;
        const int giver = __ffs(int(team_ballot(left))) - 1, score = __clz(int(left));
        const int given =
            __shfl_sync(ALL_LANES, panel * TILE + gk_column_of_score(score), giver, TEAM);
        if (team.lane == giver) left ^= 0x80000000U >> score;
        const int position = giver < 0 ? 0 : given, row = team.screen.rows.origins[position];
        const gk_neighbour found = {
            gk_refined_distance(&team.screen, team.measure_pair(query, map, row, position)), row};
        const gk_neighbour before = {__shfl_up_sync(ALL_LANES, own.distance, 1, TEAM),
                                     __shfl_up_sync(ALL_LANES, own.index, 1, TEAM)};
        if (giver >= 0 && gk_precedes(found, own))
            own = team.lane > 0 && gk_precedes(found, before) ? before : found;
    }
}

template <gk_type TYPE>
static __global__ void __launch_bounds__(THREADS, 2)
    assign(const __grid_constant__ gk_screen screen, const __grid_constant__ gk_destination to,
           unsigned long long *measured) {
    const int panels = int(screen.rows.positions / TILE), k_tiles = int(screen.k_tiles),
              k = int(to.k);
    const int64_t first =
        int64_t(blockIdx.x) * TILE + threadIdx.x / 32 * WARP_ROWS + threadIdx.x % 32 / TEAM;
    gk_scores<KIND> sums = {};
    float limits[2] = {GK_NEVER, GK_NEVER}; // At first, the least upper scores.
    unsigned marks[2][GK_MOST_ASSIGNED_ROWS / TILE];
    gk_pipeline<SLAB, TENSOR_STAGES>(
        2 * panels * k_tiles,
        [&](int step) {
            return gk_slabs{screen.queries.values +
                                (int64_t(blockIdx.x) * k_tiles + step % k_tiles) * SLAB,
                            screen.rows.values + int64_t(step % (panels * k_tiles)) * SLAB};
        },
        [&](int step, gk_slabs slabs) {
            gk_score<KIND>(sums, slabs, step % k_tiles, int(screen.metric.features));
            if ((step + 1) % k_tiles) return;
            const int turn = step / k_tiles, panel = turn - panels;
            if (turn < panels) {
                take_scores<KIND, false>(sums, screen.rows.high + turn * TILE, nullptr, {},
                                         [&](int half, float score, float high) {
                                             limits[half] = fminf(limits[half], score + high);
                                         });
                if (turn + 1 < panels) return;
                limits[0] = limit_of(screen, first, limits[0], k);
                limits[1] = limit_of(screen, first + 8, limits[1], k);
                return;
            }
            unsigned within[2] = {};
            take_scores<KIND, false>(sums, screen.rows.low + panel * TILE, nullptr, {},
                                     [&](int half, float score, float low) { // Shifts in the sign.
                                         within[half] = __funnelshift_l(
                                             __float_as_uint(score + low - limits[half]),
                                             within[half], 1);
                                     });
            marks[0][panel] = within[0], marks[1][panel] = within[1];
        });

    const gk_team<TYPE> team(screen, TEAM);
    int rounds = 0;
#pragma unroll 1
    for (int half = 0; half < 2; half++) {
        const int64_t query = first + 8 * half, last = screen.queries.given.count - 1;
        gk_neighbour own = measure_marked(team, gk_min(query, last), marks[half], panels, &rounds);
        for (int row = 0; row < k; row++) { // The rest are at NaN, and the lowest come first.
            const int vacant = __ffs(int(team_ballot(own.index == GK_VACANT))) - 1;
            if (!team_ballot(own.index == row) && team.lane == vacant) own = {NAN, row};
        }
        if (query <= last && team.lane < k) gk_write_neighbour(&to, query * k + team.lane, own);
    }
    if (threadIdx.x % 32 == 0) atomicAdd(measured, 32ULL / TEAM * rounds); // Idle teams count too.
}

gk_status gk_cuda_assign(gk_call *call, const gk_screen *screen, const gk_destination *to,
                         int64_t *measured) {
    const bool dense = gk_line_type(screen, screen->rows.given) == GK_F32 &&
                       gk_line_type(screen, screen->queries.given) == GK_F32;
    const auto kernel = dense ? assign<GK_F32> : assign<ANY_ROWS>;
    const int bytes = int(gk_min(TENSOR_BYTES, gk_card_of(call)->shared_bytes));
    gk_scratch<unsigned long long> count(call);
    GK_TRY(count.allocate_zeroed(1));
    GK_CUDA_TRY(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    kernel<<<unsigned(screen->queries.positions / TILE), THREADS, bytes, gk_stream(call)>>>(
        *screen, *to, count.data);
    GK_TRY(gk_launched());
    return gk_copy_words(call, measured, GK_HOST, count.data, call->device, 1);
}
