// Rounds rows for the screen, into the slabs that the tensor cores read.
//
// The frame is the scale, then each feature's centre, then each one's weight factor. The last two
// are interleaved (team.cuh).
#include "distance/pack.cuh"
#include "search/team.cuh"

static_assert(GK_FRAME_ROWS == 32, "a warp finds a median");

// The median of a warp's values, none of them NaN.
static __device__ double warp_median(double value) {
    int rank = 0;
    for (int lane = 0; lane < 32; lane++) {
        const double other = __shfl_sync(ALL_LANES, value, lane);
        rank += other < value || (other == value && lane < int(threadIdx.x % 32));
    }
    return __shfl_sync(ALL_LANES, value, __ffs(int(__ballot_sync(ALL_LANES, rank == 16))) - 1);
}

struct frame_rows {
    gk_row_map maps[GK_FRAME_ROWS];
    unsigned long long largest[GK_FRAME_ROWS]; // The bits of doubles, which order as they do.
};

// A warp for each of the frame's rows.
static __global__ void map_frame_rows(const __grid_constant__ gk_screen screen,
                                      frame_rows *sample) {
    const gk_rows &rows = screen.rows.given;
    const gk_row_map map =
        gk_team<>(screen, 32).find_map(rows, gk_frame_row(&rows, int(blockIdx.x)));
    if (threadIdx.x == 0) sample->maps[blockIdx.x] = map, sample->largest[blockIdx.x] = 0;
}

// A warp for each feature, and a lane for each row.
static __global__ void find_centres(const __grid_constant__ gk_screen screen, frame_rows *sample) {
    const gk_rows &rows = screen.rows.given;
    const int k = int(blockIdx.x), lane = int(threadIdx.x);
    double value = gk_map_value(sample->maps[lane], gk_raw(&rows, gk_frame_row(&rows, lane), k));
    if (!isfinite(value)) value = 0;
    const double centre = screen.metric.is_dot ? 0 : warp_median(value);
    const double factor = screen.weights ? gk_weight_factor(screen.kind, screen.weights[k]) : 1;
    atomicMax(sample->largest + lane,
              __double_as_longlong(fmax(fabs(value - centre) * factor, 0.0)));
    if (lane > 0) return;
    const int at = gk_interleaved(int(screen.metric.features), k, k % LINE);
    gk_centres_of(&screen)[at] = centre;
    gk_factors_of(&screen)[at] = factor;
}

static __global__ void find_scale(const __grid_constant__ gk_screen screen,
                                  const frame_rows *sample) {
    const double largest = __longlong_as_double((long long)sample->largest[threadIdx.x]);
    const double median = warp_median(largest);
    const double greatest = gk_over_warp(largest, [](double a, double b) { return fmax(a, b); });
    if (threadIdx.x == 0) screen.frame[0] = gk_screen_scale(screen.kind, median, greatest);
}

gk_status gk_cuda_frame_screen(gk_call *call, const gk_screen *screen) {
    gk_scratch<frame_rows> sample(call);
    GK_TRY(sample.allocate(1));
    map_frame_rows<<<GK_FRAME_ROWS, 32, 0, gk_stream(call)>>>(*screen, sample.data);
    find_centres<<<unsigned(screen->metric.features), 32, 0, gk_stream(call)>>>(*screen,
                                                                                sample.data);
    find_scale<<<1, 32, 0, gk_stream(call)>>>(*screen, sample.data);
    return gk_launched();
}

// Puts a mapped line in the frame, with zeros past the last feature.
template <class Team>
static __device__ __forceinline__ void frame_line(const Team &team, int k, gk_line &values,
                                                  double scale, float (&framed)[LINE],
                                                  gk_rounding *sums) {
    const int last = Team::DENSE ? LINE - 1 : min(team.features - k, LINE) - 1;
    const auto place = [&](int i) { return gk_interleaved(team.features, k, min(i, last)); };
    bool nan = false;
#pragma unroll
    for (int i = 0; i < LINE; i++) {
        nan |= isnan(values[i]);
        values[i] -= __ldg(gk_centres_of(&team.screen) + place(i));
    }
    if (!Team::DENSE && team.screen.weights) {
#pragma unroll
        for (int i = 0; i < LINE; i++)
            values[i] =
                gk_weigh_for_screen(values[i], __ldg(gk_factors_of(&team.screen) + place(i)));
    }
#pragma unroll
    for (int i = 0; i < LINE; i++) framed[i] = i <= last ? float(values[i] * scale) : 0;
    if (nan) sums->nans = 1;
}

static __device__ __forceinline__ void store_halves(const float (&framed)[LINE], char *to,
                                                    gk_rounding *sums) {
    unsigned words[LINE / 2];
#pragma unroll
    for (int i = 0; i < LINE; i += 2) {
        const __half2 pair = __floats2half2_rn(gk_clamp_for_screen(GK_HALF_SCREEN, framed[i]),
                                               gk_clamp_for_screen(GK_HALF_SCREEN, framed[i + 1]));
        gk_note_rounding(GK_HALF_SCREEN, sums, framed[i], __low2float(pair));
        gk_note_rounding(GK_HALF_SCREEN, sums, framed[i + 1], __high2float(pair));
        memcpy(words + i / 2, (const void *)&pair, sizeof pair);
    }
    *(uint4 *)to = {words[0], words[1], words[2], words[3]};
}

// Bytes are unsigned, with 128 for zero.
static __device__ __forceinline__ void store_bytes(const float (&framed)[LINE], char *to,
                                                   gk_rounding *sums) {
    unsigned words[LINE / 4] = {};
#pragma unroll
    for (int i = 0; i < LINE; i++) {
        const float rounded = rintf(gk_clamp_for_screen(GK_BYTE_SCREEN, framed[i]));
        gk_note_rounding(GK_BYTE_SCREEN, sums, framed[i], rounded);
        words[i / 4] |= unsigned(rounded + 128) << i % 4 * 8;
    }
    *(uint2 *)to = {words[0], words[1]};
}

// A team for each position, padding included.
template <gk_screen_kind KIND, gk_type TYPE>
static __global__ void __launch_bounds__(TEAM_THREADS, 6)
    pack_rows(const __grid_constant__ gk_screen screen, const __grid_constant__ gk_screen_side side,
              int team_size) {
    constexpr int BYTES = KIND == GK_HALF_SCREEN ? 2 : 1, IN_SLAB = SLAB_ROW / BYTES;
    const gk_team<TYPE> team(screen, team_size);
    const gk_rows &rows = side.given;
    const double scale = ldexp(screen.frame[0], side.exponent);
    int64_t next = gk_row_at(&side, team.index());
    for (int64_t position = team.index(); position < side.positions; position += team.count()) {
        const int64_t row = next;
        const bool real = row < rows.count;
        next = gk_row_at(&side, position + team.count());
        team.prefetch(rows, next);
        const gk_row_map map = team.find_map(rows, real ? row : 0);
        char *panel = side.values + position / GK_SCREEN_PANEL * screen.k_tiles * SLAB;
        gk_rounding sums = {0, 0, real ? 0.0f : 1.0f};
        const auto store = [&](int k, const float(&framed)[LINE]) {
            char *to = panel + k / IN_SLAB * SLAB +
                       gk_in_slab(int(position % GK_SCREEN_PANEL), k % IN_SLAB * BYTES);
            (KIND == GK_HALF_SCREEN ? store_halves : store_bytes)(framed, to, &sums);
        };
        if (real)
            team.for_each_line(rows, row, [&](int k, gk_line &values) {
                float framed[LINE];
                team.apply(map, values);
                frame_line(team, k, values, scale, framed, &sums);
                store(k, framed);
            });
        const int padding = real ? int(gk_round_up(team.features, LINE)) : 0;
        for (int k = padding + team.lane * LINE; k < screen.k_tiles * IN_SLAB;
             k += team_size * LINE)
            store(k, {});
        sums = {team.sum(sums.norm), team.sum(sums.error), team.sum(sums.nans)};
        if (team.lane > 0) continue;
        gk_note_row(&screen, &side, position, row, sums);
        if (side.maps) side.maps[position] = map;
    }
}

gk_status gk_cuda_pack_screen(gk_call *call, const gk_screen *screen, const gk_screen_side *side) {
    if (gk_is_of_bits(screen->kind)) return gk_cuda_pack_bits(call, screen, side);
    const int team_size = gk_team_size(gk_max(screen->metric.features, SLAB_ROW / 2));
    const auto kernel = gk_kernel_for(gk_line_type(screen, side->given), [&](auto of) {
        return screen->kind == GK_HALF_SCREEN ? pack_rows<GK_HALF_SCREEN, of()>
                                              : pack_rows<GK_BYTE_SCREEN, of()>;
    });
    kernel<<<gk_blocks_for(call, side->positions, TEAM_THREADS / team_size), TEAM_THREADS, 0,
             gk_stream(call)>>>(*screen, *side, team_size);
    return gk_launched();
}
