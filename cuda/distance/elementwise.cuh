// The elementwise tile loop, for any step. Each thread keeps up to 8 x 8 sums in registers: eight
// columns, of eight rows if the step has one sum, and of fewer rows if it has more.
#pragma once

#include "core/distance/epilogue/rooted.h"
#include "core/distance/metric/guard.h"
#include "distance/compensated.cuh"
#include "distance/epilogue.cuh"
#include "distance/pack.cuh"
#include "distance/pipeline.cuh"

constexpr int ELEMENTWISE_STAGES = 2;

struct gk_elementwise_job {
    gk_packed a, b;
    int words;
    gk_exponent p;
    float least_sum;
    gk_rows rows[2]; // By gk_side, as given: rooted sums are made from these.
    const double *weights;
};

// One instantiation of the loop. T is float, double, or unsigned for a word of four codes.
template <class Value, gk_step_kind KIND, int OWN_SUMS, bool HAS_WEIGHTS, bool HAS_GAPS>
struct gk_form {
    using T = Value;
    static constexpr gk_step_kind STEP = KIND;
    static constexpr bool WEIGHTED = HAS_WEIGHTS, SKIPS = HAS_GAPS;
    static constexpr int STEP_SUMS = OWN_SUMS;
    // The shared weight is one more sum. The shared count comes from bit masks afterwards.
    static constexpr bool SUMS_WEIGHT = SKIPS && WEIGHTED && STEP_SUMS == 1;
    static constexpr int SUMS = STEP_SUMS + (SUMS_WEIGHT || STEP == GK_SPLIT_SQUARE);
    static constexpr bool COUNTS = STEP == GK_UNEQUAL && !WEIGHTED;
    // A gap equals nothing, so equal features are counted with no test for one. The other shared
    // features are the unequal ones.
    static constexpr bool COUNTS_EQUAL = COUNTS && SKIPS;

    static constexpr bool SPECIAL =
        STEP == GK_POWER || STEP == GK_WHOLE_POWER || STEP == GK_DIVERGENCE || STEP == GK_CANBERRA;
    static constexpr bool MAY_ROOT = sizeof(T) == 8 && (STEP == GK_SQUARE || IS_POWER<STEP>);
    // Special functions in float64 need most of a thread's registers for themselves.
    static constexpr int ROWS = SUMS > 4                                  ? 1
                                : SUMS > 2 || (SPECIAL && sizeof(T) == 8) ? 2
                                                                          : 8 / SUMS;
    static constexpr int COUNT = ROWS * 8 * SUMS;
    // These steps are so quick that the epilogue's speed matters, so they use staged_epilogue.
    static constexpr bool STAGES_SUMS =
        !SKIPS && (STEP == GK_ABS || STEP == GK_SQUARE || STEP == GK_MAX || STEP == GK_UNEQUAL);
    static constexpr int UNROLL = STAGES_SUMS                   ? 32 / sizeof(T)
                                  : sizeof(T) == 4 && !WEIGHTED ? 4
                                                                : 1;

    // Features in a run (docs/internals/rounding.md). A ratio of sums adds their errors, and a root
    // of a power below 1 magnifies them. Maxima, counts and whole numbers are never rounded.
    static constexpr int RUN = STEP == GK_MAX || COUNTS || std::is_integral_v<T> ? 0
                               : sizeof(T) == 8   ? (SUMS == 1 && STEP != GK_POWER ? 2048 : 512)
                               : STEP == GK_POWER ? 16
                                                  : 16 * ROWS;
    static_assert(RUN % K_TILE == 0 && K_TILE % UNROLL == 0);

    static __device__ __forceinline__ void add(T *s, T x, T y, T w, gk_exponent p) {
        if constexpr (std::is_integral_v<T>) {
            asm("vabsdiff4.u32.u32.u32.add %0, %1, %2, %0;" : "+r"(s[0]) : "r"(x), "r"(y));
        } else if constexpr (COUNTS_EQUAL) {
            s[0] += x == y ? T(1) : T(0);
        } else if (!SKIPS || (int(!gk_is_packed_gap(x)) & int(!gk_is_packed_gap(y)))) {
            gk_step(STEP, s, x, y, w, p);
            if constexpr (SUMS_WEIGHT) s[1] += w;
        }
    }
};

template <class T>
constexpr int K_TILE_BYTES = sizeof(T[K_TILE][TILE]);

// A half-warp has consecutive rows, and its lanes take the columns a vector at a time.
template <class Form>
static __device__ __forceinline__ int row_of_thread() {
    return int(Form::ROWS == 8 ? 0 : blockIdx.z * 16 * Form::ROWS) +
           int(threadIdx.x / 16 * Form::ROWS);
}

template <class T>
static __device__ __forceinline__ int column_of_thread(int c) {
    constexpr int WIDTH = gk_vector<T>::WIDTH;
    return (c / WIDTH * 16 + int(threadIdx.x % 16)) * WIDTH + c % WIDTH;
}

template <class Form, class T>
static __device__ __forceinline__ void add_word(T (&sums)[Form::COUNT], const T *a, const T *b, T w,
                                                gk_exponent p) {
    constexpr int WIDTH = gk_vector<T>::WIDTH, ROWS = Form::ROWS;
    struct alignas(ROWS < WIDTH ? ROWS * sizeof(T) : 16) strip {
        T at[ROWS];
    };
    const strip x = *(const strip *)(a + row_of_thread<Form>());
    gk_vector<T> y[8 / WIDTH];
#pragma unroll
    for (int v = 0; v < 8 / WIDTH; v++)
        y[v] = *(const gk_vector<T> *)(b + column_of_thread<T>(v * WIDTH));
#pragma unroll
    for (int pair = 0; pair < 8 * ROWS; pair++)
        Form::add(sums + pair * Form::SUMS, x.at[pair / 8], y[pair % 8 / WIDTH].at[pair % WIDTH], w,
                  p);
}

// The features of the tile's split that one of its rows shares with one of its columns.
static __device__ __forceinline__ int count_shared(const gk_tiling &tiling, const gk_tile &tile,
                                                   const gk_elementwise_job &job, int row,
                                                   int column) {
    const int64_t words = (tiling.k_tiles + MASK_K_TILES - 1) / MASK_K_TILES,
                  first = tile.first / MASK_K_TILES;
    const uint4 *a = (const uint4 *)job.a.terms + (tile.row * words + first) * TILE + row;
    const uint4 *b = (const uint4 *)job.b.terms + (tile.column * words + first) * TILE + column;
    int count = 0;
#pragma unroll 4
    for (int k_tile = 0; k_tile < tile.k_tiles; k_tile += MASK_K_TILES, a += TILE, b += TILE) {
        const uint4 x = __ldg(a), y = __ldg(b);
        count += __popc(x.x & y.x) + __popc(x.y & y.y) + __popc(x.z & y.z) + __popc(x.w & y.w);
    }
    return count;
}

// Whether a sum of powers can have left float64's range. On ordinary data, no sum need be tested.
static __device__ __forceinline__ bool is_range_suspected(const gk_tiling &tiling,
                                                          const gk_elementwise_job &job) {
    return tiling.metric.may_leave_range && ((const gk_word_frame *)job.b.frame)->has_unsafe_value;
}

// Of one pair, over the thread block's split.
template <bool SQUARES>
static __device__ __attribute__((noinline)) double
rooted_sum(const gk_tiling &tiling, const gk_elementwise_job &job, int64_t i, int64_t j) {
    const int64_t start = blockIdx.y * tiling.split_features;
    const gk_pair pair = {job.rows + GK_A,
                          job.rows + GK_B,
                          i,
                          j,
                          start,
                          gk_min(start + tiling.split_features, job.words),
                          job.weights};
    return gk_rooted_sum(&tiling.metric, SQUARES ? 2 : tiling.metric.p, &pair, 0, 1);
}

// A thread stages a vector's width of its rows at a time.
constexpr int STAGED_BYTES = THREADS / 16 * STAGED_PITCH * 16;
static_assert(STAGED_BYTES <= MOST_STAGE_BYTES);

// For a thread with 8 x 8 pairs of one sum each.
template <class Form, class T>
static __device__ __forceinline__ void staged_epilogue(const gk_tiling &tiling, const gk_tile &tile,
                                                       const gk_elementwise_job &job,
                                                       const T (&sums)[64]) {
    constexpr int WIDTH = gk_vector<T>::WIDTH;
    const gk_warp_epilogue warp(tiling, tile.row, tile.column);
    constexpr int N = AT_ONCE<T>;
    [[maybe_unused]] const bool suspected = Form::MAY_ROOT && is_range_suspected(tiling, job);

    const auto apply = [&](int r, const T(&values)[N]) {
        unsigned wanted = warp.wanted<N>(r);
        if constexpr (std::is_same_v<T, float>) {
            if (tiling.guard.count) {
                unsigned doubtful = 0;
#pragma unroll
                for (int at = 0; at < N; at++)
                    if (!gk_is_trusted(Form::STEP, values + at, job.least_sum))
                        doubtful |= 1U << at;
                wanted = warp.without_doubts(r, wanted, doubtful);
            }
        } else if constexpr (Form::MAY_ROOT) {
            for_each_bit(suspected ? wanted : 0, values, [&](int at, T sum) {
                if (!gk_needs_rooting(&tiling.metric, sum, true)) return;
                const int64_t i = warp.i + r + at / 4, j = warp.j + 32 * (at % 4);
                epilogue_of_sum(tiling, i, j, rooted_sum<true>(tiling, job, i, j));
                wanted &= ~(1U << at);
            });
        }
        warp.apply(r, wanted, values);
    };

    T *staged = (T *)gk_stages + threadIdx.x / 32 * 2 * WIDTH * STAGED_PITCH;
    T *own = staged + threadIdx.x / 16 % 2 * WIDTH * STAGED_PITCH;
// Unrolling frees registers as it goes, which only matters where two thread blocks share them.
#pragma unroll(WIDTH / 2)
    for (int top = 0; top < 8; top += WIDTH) {
#pragma unroll
        for (int i = 0; i < 64; i += WIDTH) {
            if (i / 8 / WIDTH * WIDTH != top) continue;
            gk_vector<T> piece;
#pragma unroll
            for (int e = 0; e < WIDTH; e++) piece.at[e] = sums[i + e];
            *(gk_vector<T> *)(own + i / 8 % WIDTH * STAGED_PITCH + column_of_thread<T>(i % 8)) =
                piece;
        }
        __syncwarp();
#pragma unroll 1
        for (int row = 0; row < 2 * WIDTH; row += N / 4) {
            T values[N];
            gk_read_staged<STAGED_PITCH>(staged + row * STAGED_PITCH, values);
            apply(row / WIDTH * 8 + top + row % WIDTH, values);
        }
        __syncwarp();
    }
}

// A bit for each of a thread's pairs whose first sum alone puts it beyond a search's bounds. Under
// a plain finish, gaps can only lengthen a distance. A sum that the guard doubts is never ruled
// out.
template <class Form, class T>
static __device__ __forceinline__ uint64_t ruled_out(const gk_tiling &tiling, const gk_tile &tile,
                                                     const gk_elementwise_job &job,
                                                     const T (&sums)[Form::COUNT]) {
    constexpr T SLACK = 1.0001f; // Far above the error of a shared weight in float32.
    const gk_epilogue &epilogue = tiling.epilogue;
    const auto limit = [&](double bound) {
        return fmax(gk_sum_within(&tiling.metric, T(bound)) * SLACK, T(job.least_sum));
    };
    T columns[8];
#pragma unroll
    for (int c = 0; c < 8; c++) {
        const int64_t j = tile.column * TILE + column_of_thread<T>(c);
        columns[c] = limit(gk_column_bound(&epilogue.selection, gk_min(j, epilogue.columns - 1)));
    }
    uint64_t far = 0;
#pragma unroll
    for (int r = 0; r < Form::ROWS; r++) {
        const int64_t i = tile.row * TILE + row_of_thread<Form>() + r;
        const T row = limit(gk_selection_bound(&epilogue.selection, gk_min(i, epilogue.rows - 1)));
#pragma unroll
        for (int c = 0; c < 8; c++) {
            const T sum = sums[(8 * r + c) * Form::SUMS];
            if ((sum > row) & (sum > columns[c]) & (sizeof(T) == 8 || sum <= GK_GREATEST_SUM))
                far |= 1ULL << (8 * r + c);
        }
    }
    return far;
}

// For the others, whose steps take long enough that each thread can finish its own pairs.
template <class Form, class T>
static __device__ __forceinline__ void own_epilogue(const gk_tiling &tiling, const gk_tile &tile,
                                                    const gk_elementwise_job &job,
                                                    const T (&sums)[Form::COUNT]) {
    const gk_epilogue &epilogue = tiling.epilogue;
    [[maybe_unused]] const bool suspected = Form::MAY_ROOT && is_range_suspected(tiling, job);
    uint64_t pending = ~0ULL >> (64 - 8 * Form::ROWS);
    if constexpr (Form::SKIPS && Form::STEP_SUMS == 1 && !Form::COUNTS_EQUAL &&
                  !IS_POWER<Form::STEP>)
        if (epilogue.kind == GK_SELECT && gk_is_plain_finish(tiling.metric.finish) && !suspected)
            pending &= ~ruled_out<Form>(tiling, tile, job, sums);
    T indexed[Form::COUNT]; // In local memory, unlike the loop's own.
#pragma unroll
    for (int at = 0; at < Form::COUNT; at++) indexed[at] = sums[at];
#pragma unroll 1
    for (; __any_sync(ALL_LANES, pending != 0); pending &= pending - 1) {
        const int pair = max(__ffsll((long long)pending) - 1, 0);
        const int row = row_of_thread<Form>() + pair / 8, column = column_of_thread<T>(pair % 8);
        const T *own = indexed + pair * Form::SUMS;
        T s[GK_MAX_SUMS] = {};
#pragma unroll
        for (int which = 0; which < Form::STEP_SUMS; which++) s[which] = own[which];
        if constexpr (Form::SKIPS)
            s[Form::STEP_SUMS] = T(count_shared(tiling, tile, job, row, column));
        if constexpr (Form::COUNTS_EQUAL) s[0] = s[1] - s[0];
        if constexpr (Form::SUMS_WEIGHT) s[2] = own[1];

        const int64_t i = tile.row * TILE + row, j = tile.column * TILE + column;
        const bool wanted =
            pending && i < epilogue.rows && j < epilogue.columns && j >= i + epilogue.skip;
        bool doubtful = false;
        if constexpr (std::is_same_v<T, float>) {
            doubtful = wanted && tiling.guard.count && !gk_is_trusted(Form::STEP, s, job.least_sum);
            if (__any_sync(ALL_LANES, doubtful))
                gk_list_doubts(&tiling.guard, doubtful, int(i), int(j));
        } else if constexpr (Form::MAY_ROOT) {
            if (wanted && suspected && gk_needs_rooting(&tiling.metric, s[0], true))
                s[0] = rooted_sum<Form::STEP == GK_SQUARE>(tiling, job, i, j);
        }
        if (wanted && !doubtful) gk_epilogue_of_pair<Form::STEP>(tiling, i, j, s);
    }
}

template <class Form, class T = typename Form::T>
static __global__ void __launch_bounds__(THREADS, sizeof(T[Form::COUNT]) <= 256 ? 2 : 1)
    elementwise_tiles(const __grid_constant__ gk_tiling tiling,
                      const __grid_constant__ gk_elementwise_job job) {
    constexpr int RUN_K_TILES = Form::RUN / K_TILE;
    gk_tile tile;
    if (!gk_find_tile(tiling, &tile)) return;
    const int64_t top = tile.row * TILE + row_of_thread<Form>() - threadIdx.x / 16 * Form::ROWS;
    if (top >= tiling.epilogue.rows) return;
    // A short tile takes no longer than asking whether the pass was given up.
    if (tile.k_tiles > 4 && gk_given_up(tiling.guard)) return;
    const char *a = job.a.values + (tile.row * tiling.k_tiles + tile.first) * K_TILE_BYTES<T>;
    const char *b = job.b.values + (tile.column * tiling.k_tiles + tile.first) * K_TILE_BYTES<T>;
    const bool idle = top + threadIdx.x / 32 * 2 * Form::ROWS >= tiling.epilogue.rows;
    const int words = idle ? 0 : job.words - tile.first * K_TILE;
    const T *weights = (const T *)(job.b.frame + sizeof(gk_word_frame)) + tile.first * K_TILE;

    T sums[Form::COUNT] = {};
    [[maybe_unused]] gk_totals<T, Form::COUNT> totals;
    gk_pipeline<K_TILE_BYTES<T>, ELEMENTWISE_STAGES>(
        tile.k_tiles,
        [&](int k_tile) {
            const int64_t offset = int64_t(k_tile) * K_TILE_BYTES<T>;
            return gk_slabs{a + offset, b + offset};
        },
        [&](int k_tile, gk_slabs slabs) {
            if constexpr (RUN_K_TILES > 0)
                if (k_tile > 0 && k_tile % RUN_K_TILES == 0)
                    totals.end_run(sums, k_tile == RUN_K_TILES);
            const T *x = (const T *)slabs.a, *y = (const T *)slabs.b;
            const auto add = [&] {
                add_word<Form>(sums, x, y, Form::WEIGHTED ? __ldg(weights++) : T(1), job.p);
                x += TILE, y += TILE;
            };
            int left = min(words - k_tile * K_TILE, K_TILE);
            if constexpr (Form::UNROLL > 1) {
#pragma unroll 1
                for (; left >= Form::UNROLL; left -= Form::UNROLL) {
#pragma unroll
                    for (int k = 0; k < Form::UNROLL; k++) add();
                }
            }
#pragma unroll 1
            for (; left > 0; left--) add();
        });
    if (idle) return;
    if constexpr (RUN_K_TILES > 0)
        if (tile.k_tiles > RUN_K_TILES) totals.add_to(sums);
    if constexpr (Form::STAGES_SUMS)
        staged_epilogue<Form>(tiling, tile, job, sums);
    else
        own_epilogue<Form>(tiling, tile, job, sums);
}

// An instantiation, as the launcher sees it.
struct gk_elementwise_kernel {
    void (*tiles)(gk_tiling, gk_elementwise_job);
    int strips;
    bool reads_weights; // If so, an unweighted metric is given weights of 1.
};

template <class T, gk_step_kind STEP, int SUMS, bool WEIGHTED, bool SKIPS>
static gk_elementwise_kernel gk_kernel_of() {
    using Form = gk_form<T, STEP, SUMS, WEIGHTED, SKIPS>;
    return {elementwise_tiles<Form>, 8 / Form::ROWS, WEIGHTED};
}

// Each instantiation lengthens the build, so there is one without weights only where a weight would
// cost an instruction or a sum of its own.
template <class T, gk_step_kind STEP, int SUMS, bool MAY_SKIP>
static gk_elementwise_kernel gk_kernel_for(const gk_metric &metric) {
    constexpr bool COMMON = STEP == GK_ABS || STEP == GK_SQUARE;
    if constexpr (STEP == GK_MAX) { // Packing zeroes the features of weight 0.
        return metric.skips ? gk_kernel_of<T, STEP, SUMS, false, true>()
                            : gk_kernel_of<T, STEP, SUMS, false, false>();
    } else {
        if constexpr (COMMON || STEP == GK_UNEQUAL)
            if (metric.skips && !metric.weighted) return gk_kernel_of<T, STEP, SUMS, false, true>();
        if constexpr (MAY_SKIP)
            if (metric.skips) return gk_kernel_of<T, STEP, SUMS, true, true>();
        if constexpr (COMMON || STEP == GK_UNEQUAL || STEP == GK_CUBE || STEP == GK_FOURTH)
            if (!metric.weighted) return gk_kernel_of<T, STEP, SUMS, false, false>();
        return gk_kernel_of<T, STEP, SUMS, true, false>();
    }
}

// The steps whose sums cancel, or only count, have no float32 loop and no rate for one.
template <class T>
constexpr bool gk_has_loop(gk_step_kind step) {
    return sizeof(T) == 8 || (step != GK_DICE && step != GK_SPLIT_SQUARE && step != GK_PRODUCT &&
                              step != GK_KING_COUNTS);
}

template <class T>
static gk_elementwise_kernel gk_kernel_for(const gk_metric &metric) {
// clang-format off
#define SKIPPING(step, sums) case step: return gk_kernel_for<T, step, sums, true>(metric);
#define SHARED(step, sums) \
    case step: \
        if constexpr ((step) == GK_COSINE_SUMS) \
            if (!metric.weighted) return gk_kernel_of<T, step, sums, false, true>(); \
        if constexpr (gk_has_loop<T>(step)) return gk_kernel_of<T, step, sums, true, true>(); \
        break;
#define OTHER(step, sums) \
    case step: \
        if constexpr (gk_has_loop<T>(step)) return gk_kernel_for<T, step, sums, false>(metric); \
        break;
    switch (metric.step) {
        GK_SKIPPING_STEPS(SKIPPING)
        GK_SHARED_STEPS(SHARED)
        GK_OTHER_STEPS(OTHER)
    }
#undef SKIPPING
#undef SHARED
#undef OTHER
    // clang-format on
    return {};
}

// One file for each type, so that they compile side by side.
gk_elementwise_kernel gk_float_kernel(const gk_metric &metric);
gk_elementwise_kernel gk_double_kernel(const gk_metric &metric);
