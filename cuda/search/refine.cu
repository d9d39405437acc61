// Measures pairs by subtracting in float64: the screen's candidates, or every row for a few
// queries.
#include "search/team.cuh"

constexpr int WARPS = TEAM_THREADS / 32;
constexpr int MANY_LISTS = 1 << 14; // With this many, one warp for each list fills a card.

// A lane takes up to four lines, whose loads overlap and which share the cost of the team's sum.
static int measuring_team(const gk_screen *screen) {
    return gk_team_size(gk_ceil_div(screen->metric.features, 4));
}

// A warp takes a batch of up to 32 entries of a list, a lane holding each, and its teams share
// them.
template <gk_type TYPE>
static __global__ void __launch_bounds__(TEAM_THREADS, 5)
    refine(const __grid_constant__ gk_screen screen, int team_size, int batch, int64_t first,
           const __grid_constant__ gk_selection selection) {
    const gk_team<TYPE> team(screen, team_size);
    const int lane = int(threadIdx.x % 32), teams = 32 / team_size;
    if (gk_thread_index() / 32 >= selection.lists.count) return;
    const gk_candidate_list list(screen, selection, first, gk_thread_index() / 32);
    const int64_t query = first + list.i, length = list.length;
    const gk_row_map query_map = team.maps() ? screen.queries.maps[list.query] : gk_row_map{};

    for (int64_t start = batch * blockIdx.y; start < length; start += batch * gridDim.y) {
        const int count = int(gk_min(length - start, batch));
        const int own_position = lane < count ? int(list.entries[start + lane].index) : 0;
        const int own_row = screen.rows.origins[own_position];
        double own_sum = 0;
        for (int at = 0; at < count; at += teams) {
            const int row = __shfl_sync(ALL_LANES, own_row, at + lane / team_size);
            const int position = __shfl_sync(ALL_LANES, own_position, at + lane / team_size);
            const double sum = team.measure_pair(query, query_map, row, position);
            const double handed = __shfl_sync(ALL_LANES, sum, (lane - at) * team_size % 32);
            if (lane >= at && lane < at + teams) own_sum = handed;
        }
        if (lane < count)
            list.settle(start + lane, own_position, gk_refined_distance(&screen, own_sum));
    }
}

gk_status gk_cuda_refine(gk_call *call, const gk_screen *screen, int64_t first,
                         const gk_selection *selection, int64_t longest) {
    const bool bits = gk_is_of_bits(screen->kind);
    const int64_t lists = selection->lists.count;
    // Few entries go in small batches, so that they are shared among enough warps.
    const int64_t batch = bits ? 32 : gk_min(1 + lists * longest * 4 / MANY_LISTS, 32);
    const dim3 grid =
        gk_grid_over_lists(gk_ceil_div(lists, WARPS), longest, lists < MANY_LISTS ? batch : 256);
    if (bits) return gk_cuda_refine_bits(call, screen, first, selection, grid);
    const gk_type type = gk_line_type(screen, screen->rows.given);
    const bool alike = type == gk_line_type(screen, screen->queries.given);
    const auto kernel =
        gk_kernel_for(alike ? type : ANY_ROWS, [](auto of) { return refine<of()>; });
    kernel<<<grid, TEAM_THREADS, 0, gk_stream(call)>>>(*screen, measuring_team(screen), int(batch),
                                                       first, *selection);
    return gk_launched();
}

// A warp for each query, whose teams all do the same.
static __global__ void map_queries(const __grid_constant__ gk_screen screen, int team_size,
                                   int64_t pitch, double *mapped) {
    const gk_team<> team(screen, team_size);
    const gk_row_map map = team.find_map(screen.queries.given, blockIdx.x);
    for (int k = int(threadIdx.x) * LINE; k < team.features; k += 32 * LINE) {
        gk_line values;
        team.read(screen.queries.given, blockIdx.x, k, values);
        team.apply(map, values);
#pragma unroll
        for (int i = 0; i < LINE; i++)
            mapped[blockIdx.x * pitch + gk_interleaved(team.features, k, i)] = values[i];
    }
}

// Whether a row's cosine distance may be within `bound`. This takes one pass over the row, where
// measuring it takes two.
template <class Team, class Query>
static __device__ __forceinline__ bool may_be_within(const Team &team, int64_t row, double bound,
                                                     Query query) {
    double dot = 0, norm = 0;
    team.for_each_line(team.screen.rows.given, row, [&](int k, gk_line &values) {
        gk_line products;
        query(k, products);
#pragma unroll
        for (int i = 0; i < LINE; i++) products[i] *= values[i], values[i] *= values[i];
        dot += team.weigh(k, products), norm += team.weigh(k, values);
    });
    dot = team.sum(dot), norm = team.sum(norm);
    constexpr double MARGIN = 1e-6, LEAST_NORM = 1e-250; // Far above all rounding and underflow.
    const double least = 1 - bound - MARGIN;             // Of the cosine.
    return !(norm > LEAST_NORM && dot * fabs(dot) < least * fabs(least) * norm);
}

// A team for each row, which comes from memory once, and from the cache for each further use. With
// more thread blocks on a multiprocessor, registers would spill, which slows it by a quarter.
template <gk_type TYPE>
static __global__ void __launch_bounds__(TEAM_THREADS, 4)
    scan(const __grid_constant__ gk_screen screen, int team_size, int64_t pitch,
         const double *__restrict__ queries, int64_t stride,
         const __grid_constant__ gk_selection selection) {
    const gk_team<TYPE> team(screen, team_size);
    const gk_rows &rows = screen.rows.given;
    const int64_t step = team.count() * stride;
    for (int64_t at = team.index() * stride; __any_sync(ALL_LANES, at < rows.count); at += step) {
        const int64_t row = gk_min(at, rows.count - 1);
        team.prefetch(rows, at + step);
        gk_row_map map;
        bool mapped = false;
        for (int query = 0; query < selection.lists.count; query++) {
            const auto read_query = [&](int k, gk_line &values) {
#pragma unroll
                for (int i = 0; i < LINE; i++)
                    values[i] = queries[query * pitch + gk_interleaved(team.features, k, i)];
            };
            const double bound = gk_selection_bound(&selection, query);
            if (screen.metric.preparation == GK_UNIT_LENGTH &&
                !__any_sync(ALL_LANES, may_be_within(team, row, bound, read_query)))
                continue;
            if (!mapped) map = team.find_map(rows, row), mapped = true;
            const double sum =
                in_range(screen, query, row, team_size, team.measure(row, map, read_query));
            if (team.lane == 0 && at == row)
                gk_select_pair(&selection, query, row, gk_refined_distance(&screen, sum));
        }
    }
}

gk_status gk_cuda_scan(gk_call *call, const gk_screen *screen, int64_t stride,
                       const gk_selection *selection) {
    if (gk_is_of_bits(screen->kind)) return gk_cuda_scan_bits(call, screen, stride, selection);
    const int64_t features = screen->metric.features, pitch = gk_round_up(features, LINE);
    const int64_t queries = selection->lists.count;
    const int team_size = measuring_team(screen);
    gk_scratch<double> mapped(call);
    GK_TRY(mapped.allocate(queries * pitch));
    map_queries<<<unsigned(queries), 32, 0, gk_stream(call)>>>(*screen, team_size, pitch,
                                                               mapped.data);
    const int64_t teams = gk_ceil_div(screen->rows.given.count, stride);
    const auto kernel =
        gk_kernel_for(gk_line_type(screen, screen->rows.given), [](auto of) { return scan<of()>; });
    kernel<<<gk_blocks_for(call, teams, TEAM_THREADS / team_size), TEAM_THREADS, 0,
             gk_stream(call)>>>(*screen, team_size, pitch, mapped.data, stride, *selection);
    return gk_launched();
}
