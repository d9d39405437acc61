// The epilogue of every tile loop. Sums pass through shared memory, a few of a warp's rows at a
// time, so that each store covers neighbours in one row whatever layout the loop had. In such a
// row, a lane holds the four columns lane, lane + 32, and so on.
#pragma once

#include <type_traits>

#include "distance/guard.cuh"

constexpr int STAGED_PITCH = TILE + 8;

// How many values the epilogue takes at once: those of four rows in float32, and of two otherwise.
template <class T>
constexpr int AT_ONCE = std::is_same_v<T, float> ? 16 : 8;

template <int PITCH, class T, int N>
static __device__ __forceinline__ void gk_read_staged(const T *staged_rows, T (&sums)[N]) {
#pragma unroll
    for (int at = 0; at < N; at++)
        sums[at] = staged_rows[at / 4 * PITCH + threadIdx.x % 32 + 32 * (at % 4)];
}

// Calls `use(at, values[at])` for each bit that is set, from one copy of `use`.
template <class T, int N, class Use>
static __device__ __forceinline__ void for_each_bit(unsigned mask, const T (&values)[N], Use use) {
#pragma unroll 1
    for (; mask; mask &= mask - 1) {
        const int at = __ffs(int(mask)) - 1;
        T value = values[0]; // Indexing would move them all from registers to memory.
#pragma unroll
        for (int other = 1; other < N; other++) value = at == other ? values[other] : value;
        use(at, value);
    }
}

// The steps whose finish is GK_POWER_ROOT.
template <gk_step_kind STEP>
constexpr bool IS_POWER =
    STEP == GK_CUBE || STEP == GK_FOURTH || STEP == GK_WHOLE_POWER || STEP == GK_POWER;

// gk_apply_epilogue. Every kernel gets its own copy, so long finishes that STEP never uses are
// marked unreachable, to keep the code small. Pass GK_ABS for any step with one sum that is not a
// power.
template <gk_step_kind STEP, class T>
static __device__ __forceinline__ void
gk_epilogue_of_pair(const gk_tiling &tiling, int64_t i, int64_t j, const T (&sums)[GK_MAX_SUMS]) {
    const gk_finish_kind finish = tiling.metric.finish;
    if (!IS_POWER<STEP> && finish == GK_POWER_ROOT) __builtin_unreachable();
    if (STEP != GK_COSINE_SUMS && STEP != GK_CORRELATION_SUMS && finish == GK_SHARED_ANGLE)
        __builtin_unreachable();
    if (STEP != GK_TRUTH_TABLE && finish == GK_YULE) __builtin_unreachable();
    if (((STEP != GK_ABS && STEP != GK_SQUARE) || sizeof(T) == 4) && finish == GK_WHOLE_DOT)
        __builtin_unreachable();
    gk_apply_epilogue(&tiling.metric, &tiling.epilogue, int(blockIdx.y), i, j, sums);
}

// The same for one sum, out of line: its callers still hold a tile's sums in registers.
template <class T>
static __device__ __attribute__((noinline)) void epilogue_of_sum(const gk_tiling &tiling, int64_t i,
                                                                 int64_t j, T sum) {
    gk_epilogue_of_pair<GK_ABS, T>(tiling, i, j, {sum});
}

template <int N>
static __device__ __forceinline__ void take_roots(double (&x)[N]) {
#pragma unroll
    for (double &value : x) value = sqrt(value);
}

// sqrtf tests each value's range, and so takes them one after another. This tests them all at once,
// and then makes the same correctly rounded Newton step.
template <int N>
static __device__ __forceinline__ void take_roots(float (&x)[N]) {
    float least = x[0], sum = x[0];
#pragma unroll
    for (int at = 1; at < N; at++) least = fminf(least, x[at]), sum += x[at];
    if (least > 0x1p-100f && sum < 0x1p126f) {
#pragma unroll
        for (float &value : x) {
            float inverse; // rsqrtf would test for a subnormal value once more.
            asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(value));
            const float root = value * inverse;
            value = fmaf(fmaf(-root, root, value), 0.5f * inverse, root);
        }
    } else {
#pragma unroll
        for (float &value : x) value = sqrtf(value);
    }
}

// A tile of an exact product makes one of a metric's sums, for one limb of the weights. This says
// what it contributes.
struct gk_sum_share {
    int which;
    bool joins;   // An earlier launch has added to it.
    double scale; // Of what this one adds.
};

// The epilogue of one sum, for a warp's rows and one panel of columns.
//
// It takes a few neighbouring rows at once, so that its choices are made once for many values. Of
// those, value 4 n + c is in row r + n and the lane's column c, and masks have a bit for each.
struct gk_warp_epilogue {
    enum { SUMS, SIMPLE, FINISH } route;
    const gk_tiling &tiling;
    gk_sum_share share;
    int64_t i, j;          // The warp's first row, and the lane's first column.
    int64_t start, pitch;  // Of the lane's first element.
    int shrinkage;         // 1 if each row is shorter than the last.
    int rows, first, last; // In row r, column j + c is wanted if first + r <= c < last.
    bool interior;         // Every lane wants every pair.

    __device__ gk_warp_epilogue(const gk_tiling &plan, int64_t row_panel, int64_t column_panel,
                                gk_sum_share sum = {0, false, 1})
        : tiling(plan), share(sum), i(row_panel * TILE + threadIdx.x / 32 * WARP_ROWS),
          j(column_panel * TILE + threadIdx.x % 32) {
        const gk_epilogue &epilogue = tiling.epilogue;
        rows = int(gk_min(epilogue.rows - i, WARP_ROWS));
        first = int(gk_min(gk_max(i + epilogue.skip - j, -TILE), TILE));
        last = int(gk_min(epilogue.columns - j, TILE));
        interior = rows == WARP_ROWS && column_panel * TILE >= i + WARP_ROWS + epilogue.skip &&
                   (column_panel + 1) * TILE <= epilogue.columns;
        shrinkage = epilogue.kind == GK_STORE && epilogue.condensed;
        if (epilogue.kind == GK_ACCUMULATE) {
            route = SUMS;
            pitch = epilogue.columns;
            start =
                ((blockIdx.y * tiling.metric.sums + share.which) * epilogue.rows + i) * pitch + j;
        } else {
            route = gk_is_simple(&tiling.metric, &epilogue) ? SIMPLE : FINISH;
            pitch = epilogue.pitch - (epilogue.condensed ? i : 0);
            start = gk_row_start(&epilogue, i) + j;
        }
    }

    template <int N>
    __device__ __forceinline__ unsigned wanted(int r) const {
        if (interior) return (1U << N) - 1;
        unsigned mask = 0;
#pragma unroll 1
        for (int n = 0; n < N / 4 && r + n < rows; n++) {
#pragma unroll
            for (int c = 0; c < 4; c++)
                mask |= unsigned(32 * c >= first + r + n && 32 * c < last) << (4 * n + c);
        }
        return mask;
    }

    // Lists the doubtful ones among the `wanted` pairs, and returns the others.
    __device__ __forceinline__ unsigned without_doubts(int r, unsigned wanted,
                                                       unsigned doubtful) const {
        if (__any_sync(ALL_LANES, wanted & doubtful))
            gk_list_doubts(&tiling.guard, wanted & doubtful, int(i + r), int(j));
        return wanted & ~doubtful;
    }

    // Calls `use(at, place)` for each wanted value, with its place in `array`.
    template <int N, class Element, class Use>
    __device__ __forceinline__ void for_each_place(Element *array, int r, unsigned wanted,
                                                   Use use) const {
        array += start + r * pitch - shrinkage * (r * (r + 1) / 2);
#pragma unroll
        for (int at = 0; at < N; at++) {
            if (at > 0 && at % 4 == 0) array += pitch - shrinkage * (r + at / 4);
            if (wanted >> at & 1) use(at, array[32 * (at % 4)]);
        }
    }

    // Calls `use(value, a, b)` with the totals of each value's row and column.
    template <class Real, int N, class Use>
    __device__ __forceinline__ void with_totals(int r, Real (&values)[N], Use use) const {
        const gk_epilogue &epilogue = tiling.epilogue;
#pragma unroll
        for (int at = 0; at < N; at++)
            use(values[at], epilogue.a_totals + gk_min(i + r + at / 4, epilogue.rows - 1),
                epilogue.b_totals + gk_min(j + 32 * (at % 4), epilogue.columns - 1));
    }

    // The finishes that gk_is_simple allows, but for GK_WHOLE_DOT.
    template <class Real, int N>
    __device__ __forceinline__ void finish(int r, Real (&values)[N]) const {
        const gk_metric &metric = tiling.metric;
        if (metric.finish == GK_ROOT) {
            take_roots(values);
        } else if (metric.finish == GK_ANGLE) {
#pragma unroll
            for (Real &value : values) value = gk_unit_angle(value);
        } else if (metric.finish == GK_MEAN) {
#pragma unroll
            for (Real &value : values) value /= Real(metric.weights.total);
        } else if (metric.finish == GK_ROGERSTANIMOTO) {
#pragma unroll
            for (Real &value : values)
                value = gk_ratio(2 * value, Real(metric.weights.total) + value);
        } else if (metric.finish == GK_YULE_OF_TOTALS) {
            with_totals(r, values,
                        [&](Real &value, const gk_row_totals *a, const gk_row_totals *b) {
                            value = gk_yule_of_totals(value, Real(a->sum), Real(b->sum),
                                                      Real(metric.weights.total));
                        });
        } else if (metric.finish == GK_OVER_TOTALS) {
            const Real own_share = Real(metric.over_totals.own_share);
            with_totals(r, values,
                        [&](Real &value, const gk_row_totals *a, const gk_row_totals *b) {
                            value = gk_over_totals(value, Real(a->sum) + Real(b->sum), own_share,
                                                   metric.over_totals.empty_is_zero);
                        });
        }
    }

    // The values that are within the bound of their row or of their column.
    template <class Real, int N>
    __device__ __forceinline__ unsigned within(int r, const Real (&values)[N]) const {
        const auto limit = [](double bound) {
            return sizeof(Real) == 4 ? Real(__double2float_rd(bound)) : Real(bound);
        };
        const gk_epilogue &epilogue = tiling.epilogue;
        unsigned mask = 0;
#pragma unroll
        for (int n = 0; n < N / 4; n++) {
            const Real most = limit(
                gk_selection_bound(&epilogue.selection, gk_min(i + r + n, epilogue.rows - 1)));
#pragma unroll
            for (int at = 4 * n; at < 4 * n + 4; at++) mask |= unsigned(values[at] <= most) << at;
        }
        if (!epilogue.selection.mutual) return mask;
#pragma unroll
        for (int c = 0; c < 4; c++) {
            const Real most = limit(
                gk_column_bound(&epilogue.selection, gk_min(j + 32 * c, epilogue.columns - 1)));
#pragma unroll
            for (int at = c; at < N; at += 4) mask |= unsigned(values[at] <= most) << at;
        }
        return mask;
    }

    // Stores finished distances, or offers them to their lists.
    template <class Real, int N>
    __device__ __forceinline__ void deliver(int r, unsigned wanted, Real (&values)[N]) const {
        const gk_epilogue &epilogue = tiling.epilogue;
        const bool single = std::is_same_v<Real, float> || epilogue.single;
        if (epilogue.kind == GK_STORE && single)
            return for_each_place<N>((float *)epilogue.out, r, wanted,
                                     [&](int at, float &place) { place = float(values[at]); });
        if (epilogue.kind == GK_STORE)
            return for_each_place<N>((double *)epilogue.out, r, wanted,
                                     [&](int at, double &place) { place = values[at]; });

#pragma unroll
        for (Real &value : values) value = single ? float(value) : value;
        for_each_bit(wanted & within(r, values), values, [&](int at, Real value) {
            gk_select_pair(&epilogue.selection, i + r + at / 4, j + 32 * (at % 4), value);
        });
    }

    template <class Real, class T, int N>
    __device__ __forceinline__ void finish_in(int r, unsigned wanted, const T (&sums)[N]) const {
        Real values[N];
#pragma unroll
        for (int at = 0; at < N; at++) values[at] = Real(sums[at]);
        finish(r, values);
        if constexpr (std::is_integral_v<T> && std::is_same_v<Real, double>) {
            if (tiling.metric.finish == GK_WHOLE_DOT)
                with_totals(r, values,
                            [&](double &value, const gk_row_totals *a, const gk_row_totals *b) {
                                value = gk_whole_dot(&tiling.metric, value, a, b);
                            });
        }
        deliver(r, wanted, values);
    }

    template <class T, int N>
    __device__ __forceinline__ void apply(int r, unsigned wanted, const T (&sums)[N]) const {
        // Integer sums are finished in the result's precision, except that GK_WHOLE_DOT needs
        // float64. A float64 sum is finished before it is narrowed, because only its root may fit a
        // float.
        using Narrow = decltype(T() + 0.0f);
        constexpr bool WHOLE = std::is_integral_v<T>;
        const bool exact = tiling.metric.finish == GK_WHOLE_DOT;
        const bool narrow = !WHOLE || (tiling.epilogue.single && !exact);
        if (route == SIMPLE && (WHOLE || !exact)) {
            if (narrow) return finish_in<Narrow>(r, wanted, sums);
            if constexpr (WHOLE) finish_in<double>(r, wanted, sums);
        } else if (route == SUMS) {
            double earlier[N] = {};
            if (share.joins || tiling.epilogue.joins)
                for_each_place<N>(tiling.epilogue.sums, r, wanted,
                                  [&](int at, double &place) { earlier[at] = place; });
            for_each_place<N>(tiling.epilogue.sums, r, wanted, [&](int at, double &place) {
                place = gk_join(tiling.metric.step, share.which, earlier[at],
                                share.scale * double(sums[at]));
            });
        } else {
            for_each_bit(wanted, sums, [&](int at, T sum) {
                const int64_t row = i + r + at / 4, column = j + 32 * (at % 4);
                if (narrow)
                    epilogue_of_sum(tiling, row, column, Narrow(sum));
                else
                    epilogue_of_sum(tiling, row, column, double(sum));
            });
        }
    }
};
