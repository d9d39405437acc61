// The thin tile of the elementwise loop, for blocks with few rows on a side. It reads the input
// where it lies and converts it in shared memory, so nothing is packed. Its shape is chosen at run
// time (core/distance/plan/thin.h), and only its innermost loop is compiled for each step.
#include "distance/elementwise.cuh"
#include "distance/thin_load.cuh"

static_assert(THREADS == GK_THIN_THREADS);

struct thin_job {
    gk_thin_tile tile;
    thin_side sides[2]; // By gk_side.
    bool prepares; // Some values are not ready for the step, or must be tested for their range.
    bool stores_simply; // The epilogue allows store_segment.
    int64_t features;
    const double *weights;
    gk_exponent p;
    float least_sum;
    int run; // In features.
};

// A thread's next features in shared memory. They lie `stride` bytes apart.
struct position {
    const char *a, *b, *weight;
    int stride;
};

// Slices would part the two features of a value of GK_SPLIT_SQUARE.
template <class T, gk_step_kind STEP>
constexpr bool HAS_STEP = gk_has_loop<T>(STEP) && STEP != GK_SPLIT_SQUARE;

// A microtile's sums are [column][sum][row].
template <class T>
using microtile = T[GK_THIN_SUMS * HEIGHT<T>];

template <gk_step_kind STEP, int STEP_SUMS, bool SKIPS, bool WEIGHTED = true, class T>
static __device__ __forceinline__ void add_features(microtile<T> &sums, position at, int count,
                                                    gk_exponent p) {
    constexpr int H = HEIGHT<T>, WIDTH = gk_microtile_width(STEP, STEP_SUMS, SKIPS);
    constexpr int SUMS = GK_THIN_SUMS / WIDTH;
    struct alignas(WIDTH < H ? WIDTH * sizeof(T) : 16) columns {
        T at[WIDTH];
    };
    if constexpr (HAS_STEP<T, STEP>) {
        // Only the simplest steps leave registers for unrolling.
        constexpr bool SIMPLE = !SKIPS && (STEP == GK_ABS || STEP == GK_SQUARE);
#pragma unroll(SIMPLE && !WEIGHTED && H == 4 ? 4 : SIMPLE || !WEIGHTED ? 2 : 1)
        for (int offset = 0; count > 0; count--, offset += at.stride) {
            const gk_vector<T> x = *(const gk_vector<T> *)(at.a + offset);
            const columns y = *(const columns *)(at.b + offset);
            const T w = WEIGHTED ? *(const T *)(at.weight + offset) : 1;
#pragma unroll
            for (int pair = 0; pair < H * WIDTH; pair++) {
                const int r = pair % H, c = pair / H;
                T s[GK_THIN_SUMS] = {}, *own = sums + c * SUMS * H + r;
#pragma unroll
                for (int which = 0; which < SUMS; which++) s[which] = own[which * H];
                if (!SKIPS || (int(!gk_is_packed_gap(x.at[r])) & int(!gk_is_packed_gap(y.at[c])))) {
                    gk_step(STEP, s, x.at[r], y.at[c], w, p);
                    if (SKIPS) s[STEP_SUMS] += 1;
                    if (SKIPS && STEP_SUMS == 1) s[2] += w;
                }
#pragma unroll
                for (int which = 0; which < SUMS; which++) own[which * H] = s[which];
            }
        }
    }
}

template <class T>
static __device__ __forceinline__ void add_features(const gk_metric &metric, microtile<T> &sums,
                                                    position at, int count, gk_exponent p) {
    if (metric.step == GK_SQUARE && !metric.skips && !metric.weighted)
        return add_features<GK_SQUARE, 1, false, false, T>(sums, at, count, p);
    if (metric.step == GK_ABS && !metric.skips && !metric.weighted)
        return add_features<GK_ABS, 1, false, false, T>(sums, at, count, p);
    if (metric.step == GK_COSINE_SUMS && !metric.skips) // From gk_one_pass_formula.
        return add_features<GK_COSINE_SUMS, 3, false, false, T>(sums, at, count, p);
        // clang-format off
#define PLAIN(step, n) \
    case 2 * (step): return add_features<step, n, false, true, T>(sums, at, count, p);
#define SKIPPING(step, n) \
    case 2 * (step) + 1: return add_features<step, n, true, true, T>(sums, at, count, p);
    switch (2 * metric.step + metric.skips) {
        GK_SKIPPING_STEPS(PLAIN) GK_SKIPPING_STEPS(SKIPPING)
        GK_OTHER_STEPS(PLAIN) GK_SHARED_STEPS(SKIPPING)
    }
#undef PLAIN
#undef SKIPPING
    // clang-format on
}

// Every thread's sums pass through shared memory as [column][sum][thread], in vectors of rows.
// After them comes the corner of each thread's microtile in the tile.
constexpr int STAGED = THREADS + 1;
static_assert(GK_THIN_SUMS * STAGED + sizeof(short2[THREADS]) / 16 <= GK_THIN_VECTORS);

// Joins the slices in a tree, which leaves the tile's sums where the first slice staged its own.
template <class T>
static __device__ __forceinline__ void join_slices(gk_step_kind step, const gk_thin_tile &tile,
                                                   microtile<T> &sums, gk_vector<T> *staged) {
    constexpr int H = HEIGHT<T>;
    const int slice = int(threadIdx.x) / tile.microtiles;
    // A bit for each sum that is a maximum. With gaps, only the first of each column's four is.
    const int maxima = step != GK_MAX ? 0 : tile.width == GK_THIN_SUMS ? 0xff : 0x11;
    for (int left = tile.slices;;) {
        const int kept = left > 1 ? (left + 1) / 2 : 0;
        if (slice >= kept && slice < left) {
#pragma unroll
            for (int at = 0; at < GK_THIN_SUMS; at++)
                staged[at * STAGED + threadIdx.x] = ((const gk_vector<T> *)sums)[at];
        }
        __syncthreads();
        if (kept == 0) return;
        if (slice + kept < left) {
#pragma unroll
            for (int at = 0; at < GK_THIN_SUMS; at++) {
                const gk_vector<T> other =
                    staged[at * STAGED + threadIdx.x + kept * tile.microtiles];
#pragma unroll
                for (int r = 0; r < H; r++)
                    sums[at * H + r] = gk_join(maxima >> at & 1 ? GK_MAX : GK_ABS, 0,
                                               sums[at * H + r], other.at[r]);
            }
        }
        left = kept;
    }
}

// One column of a microtile.
template <class T>
struct segment {
    int row, column; // In the tile.
    int wanted;      // So many of its rows, from the first. May be beyond 0 to HEIGHT.
    const gk_vector<T> *sums;
};

// The quick way for a rectangle of simple distances, which starts at `out`. False if the segment
// might hold a doubt.
template <class Out, class T>
static __device__ __forceinline__ bool store_segment(const gk_tiling &tiling, const thin_job &job,
                                                     segment<T> at, Out *out) {
    gk_vector<T> values = *at.sums;
    T least = INFINITY, total = 0;
#pragma unroll
    for (int r = 0; r < HEIGHT<T>; r++) {
        if (r >= at.wanted) values.at[r] = 1;
        least = fmin(least, values.at[r]), total += values.at[r];
    }
    if (sizeof(T) == 4 && tiling.guard.count &&
        !(least >= job.least_sum && total <= GK_GREATEST_SUM))
        return at.wanted <= 0;
    if (tiling.metric.finish == GK_ROOT) {
        take_roots(values.at);
    } else if (tiling.metric.finish == GK_ANGLE) {
#pragma unroll
        for (T &value : values.at) value = gk_unit_angle(value);
    }
    out += unsigned(at.row) * tiling.epilogue.pitch + at.column;
#pragma unroll
    for (int r = 0; r < HEIGHT<T>; r++, out += tiling.epilogue.pitch)
        if (r < at.wanted) *out = Out(values.at[r]);
    return true;
}

// Beyond this, 1 - cos would have few correct digits in float32, although it keeps the contract.
constexpr float PARALLEL_SQUARED_COSINE = 0.998f;

// Any epilogue, for a segment whose first pair is (i, j). The whole warp must call it.
template <class T>
static __device__ __forceinline__ void finish_segment(const gk_tiling &tiling, const thin_job &job,
                                                      const gk_vector<T> *staged, int64_t i,
                                                      int64_t j, int wanted, bool suspected) {
    constexpr int H = HEIGHT<T>;
    const gk_metric &metric = tiling.metric;
    const gk_epilogue &epilogue = tiling.epilogue;
#pragma unroll 1
    for (int r = 0; r < H; r++) {
        T s[GK_MAX_SUMS] = {};
#pragma unroll
        for (int which = 0; which < GK_MAX_SUMS; which++)
            if (which < metric.sums) s[which] = staged[which * STAGED].at[r];
        bool doubtful = false;
        if constexpr (sizeof(T) == 4) {
            const bool parallel = metric.step == GK_COSINE_SUMS && !metric.skips &&
                                  s[0] / s[1] * (s[0] / s[2]) > PARALLEL_SQUARED_COSINE;
            doubtful = r < wanted && tiling.guard.count &&
                       (parallel || !gk_is_trusted(metric.step, s, job.least_sum));
            if (__any_sync(ALL_LANES, doubtful))
                gk_list_doubts(&tiling.guard, doubtful, int(i + r), int(j));
        } else if (r < wanted && suspected && gk_needs_rooting(&metric, s[0], true)) {
            const int64_t start = blockIdx.y * tiling.split_features;
            const gk_pair pair = {&job.sides[GK_A].rows,
                                  &job.sides[GK_B].rows,
                                  i + r,
                                  j,
                                  start,
                                  gk_min(start + tiling.split_features, job.features),
                                  job.weights};
            s[0] = gk_rooted_sum(&metric, metric.p, &pair, 0, 1);
        }
        if (r < wanted && !doubtful)
            gk_apply_epilogue(&metric, &epilogue, int(blockIdx.y), i + r, j, s);
    }
}

template <class T>
static __global__ void __launch_bounds__(THREADS, GK_THIN_RESIDENT)
    thin_tiles(const __grid_constant__ gk_tiling tiling, const __grid_constant__ thin_job job) {
    constexpr int H = HEIGHT<T>;
    static_assert(sizeof(gk_vector<T>[GK_THIN_VECTORS]) <= MOST_STAGE_BYTES);
    gk_vector<T> *const shared = (gk_vector<T> *)gk_stages;
    const gk_thin_tile &tile = job.tile;
    const gk_metric &metric = tiling.metric;
    const gk_epilogue &epilogue = tiling.epilogue;
    const int64_t top = int64_t(blockIdx.x / unsigned(tile.tiles_across)) * tile.down * H;
    const int64_t left =
        int64_t(blockIdx.x % unsigned(tile.tiles_across)) * tile.across * tile.width;
    const int rows = int(gk_min(epilogue.rows - top, tile.down * H));
    const int columns = int(gk_min(epilogue.columns - left, tile.across * tile.width));
    // Pair (r, c) of the tile is wanted if c >= r + skip.
    const int skip = int(gk_min(gk_max(top + epilogue.skip - left, -rows), columns));
    if (skip == columns) return;

    const int slice = int(threadIdx.x) / tile.microtiles;
    int row = int(threadIdx.x) % tile.microtiles, column = 0;
    if (tile.triangle)
        while (row >= gk_microtiles_above(&tile, skip, column))
            row -= gk_microtiles_above(&tile, skip, column++);
    else
        column = row / tile.down, row %= tile.down;
    row *= H, column *= tile.width;
    const bool idle =
        slice >= tile.slices || row >= rows || min(column + tile.width, columns) <= row + skip;

    alignas(16) microtile<T> sums = {};
    gk_totals<T, GK_THIN_SUMS * H> totals;
    int runs = 0, room = job.run; // Those that have ended, and the features that this one may take.
    bool stray = false;
    const int64_t start = blockIdx.y * tiling.split_features;
    const int features = int(gk_min(job.features - start, tiling.split_features));
    for (int done = 0; done < features; done += tile.depth) {
        const int depth = min(features - done, tile.depth);
        const auto for_each_side = [&](auto use) {
#pragma unroll 1
            for (int side = tile.triangle ? GK_B : GK_A; side <= GK_B; side++)
                use(thin_reader<T>(job.sides[side], side ? left : top, side ? columns : rows,
                                   start + done, depth, shared + side * tile.b_start, tile.pitch));
        };
        for_each_side([](const thin_reader<T> &at) { start_copies(at); });
#pragma unroll 1
        for (int k = int(threadIdx.x); k < depth; k += THREADS)
            shared[(k + 1) * tile.pitch - 1].at[0] =
                job.weights ? T(job.weights[start + done + k]) : 1;
        await_copies();
        if (job.prepares)
            for_each_side([&](const thin_reader<T> &at) { stray |= prepare_items(metric, at); });
        __syncthreads();

        for (int k = idle ? depth : slice; k < depth;) {
            if (room == 0) totals.end_run(sums, runs++ == 0), room = job.run;
            const int count = min((depth - k + tile.slices - 1) / tile.slices, room);
            const gk_vector<T> *feature = shared + k * tile.pitch;
            const position at = {(const char *)(feature->at + row),
                                 (const char *)(feature[tile.b_start].at + column),
                                 (const char *)(feature + tile.pitch - 1),
                                 tile.slices * tile.pitch * int(sizeof *feature)};
            add_features<T>(metric, sums, at, count, job.p);
            room -= count, k += count * tile.slices;
        }
        __syncthreads();
    }
    if (runs > 0) totals.add_to(sums);
    const bool suspected = sizeof(T) == 8 && metric.may_leave_range && __syncthreads_or(stray);
    short2 *const corners = (short2 *)(shared + GK_THIN_SUMS * STAGED);
    corners[threadIdx.x] = {short(row), short(column)};
    join_slices<T>(metric.step, tile, sums, shared);

    // Neighbouring threads finish neighbouring columns.
    const int shift = __ffs(tile.width) - 1, within = int(threadIdx.x) & (tile.width - 1);
    const auto segment_at = [&](int turn) {
        const int owner = (turn * THREADS + int(threadIdx.x)) >> shift;
        const int r = corners[owner].x, c = corners[owner].y + within;
        return segment<T>{r, c,
                          owner < tile.microtiles && c < columns ? min(rows, c + 1 - skip) - r : 0,
                          shared + (within * GK_THIN_SUMS >> shift) * STAGED + owner};
    };
    const int turns = (tile.microtiles * tile.width + THREADS - 1) / THREADS;
    unsigned unfinished = (1U << turns) - 1;
    if (job.stores_simply && !suspected) {
        const int64_t corner = epilogue.origin + top * epilogue.pitch + left;
#pragma unroll 1
        for (int turn = 0; turn < turns; turn++) {
            const bool done =
                sizeof(T) == 4 || epilogue.single
                    ? store_segment(tiling, job, segment_at(turn), (float *)epilogue.out + corner)
                    : store_segment(tiling, job, segment_at(turn), (double *)epilogue.out + corner);
            unfinished -= unsigned(done) << turn;
        }
    }
#pragma unroll 1
    for (int turn = 0; __any_sync(ALL_LANES, unfinished >> turn); turn++) {
        const segment<T> at = segment_at(turn);
        finish_segment(tiling, job, at.sums, top + at.row, left + at.column,
                       unfinished >> turn & 1 ? at.wanted : 0, suspected);
    }
}

// At most half the packed tile's run, to allow for joining the slices (docs/internals/rounding.md).
static int run_of(const gk_block *block, const gk_thin_tile &tile) {
    if (block->metric.step == GK_MAX) return INT_MAX;
    if (block->loop == GK_DOUBLE_LOOP) return 32 * tile.width;
    return block->metric.step == GK_POWER ? 8 : 8 * tile.width;
}

gk_status gk_multiply_thin(gk_call *call, const gk_block *block, gk_outcome *outcome) {
    const gk_thin_tile tile = gk_plan_thin_tile(block, block->loop);
    gk_tiling tiling = {};
    tiling.metric = block->metric;
    tiling.epilogue = block->epilogue;
    tiling.triangle = block->epilogue.skip >= 0;
    tiling.split_features = gk_plan_thin_split(gk_card_of(call), block, &tile);
    tiling.grid = dim3(unsigned(tile.tiles_down * tile.tiles_across),
                       unsigned(gk_ceil_div(block->features, tiling.split_features)));
    gk_pass pass(call, block, tiling);
    GK_TRY(pass.begin(false));
    const gk_metric &metric = block->metric;
    const gk_epilogue &epilogue = pass.tiling.epilogue;
    thin_job job = {};
    job.tile = tile;
    job.sides[GK_A] = side_of(block, GK_A, tile, tile.down * tile.height);
    job.sides[GK_B] = side_of(block, GK_B, tile, tile.across * tile.width);
    job.prepares = !gk_is_ready(block, block->loop) ||
                   (block->loop == GK_DOUBLE_LOOP && metric.may_leave_range);
    job.stores_simply = epilogue.kind == GK_STORE && !epilogue.condensed &&
                        gk_is_plain_finish(metric.finish) && metric.finish != GK_MEAN &&
                        gk_is_simple(&metric, &epilogue);
    job.features = block->features, job.weights = block->weights;
    job.p = gk_exponent_of(metric.p), job.least_sum = block->least_sum;
    job.run = run_of(block, tile);
    const auto kernel = block->loop == GK_FLOAT_LOOP ? thin_tiles<float> : thin_tiles<double>;
    GK_TRY(gk_launch_tiles(call, kernel, 16 * GK_THIN_VECTORS, pass.tiling, job));
    return pass.end(outcome);
}
