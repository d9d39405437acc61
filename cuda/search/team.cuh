// Reading whole rows accurately. A team is a few lanes of a warp, which share one row's lines.
//
// Its sums are added in an order that depends on its size alone, so equal rows give equal results.
// All teams of a warp must make the same calls.
#pragma once

#include <cuda_fp16.h>
#include <type_traits>

#include "core/distance/epilogue/rooted.h"
#include "distance/read.cuh"
#include "search/search.cuh"

constexpr int TEAM_THREADS = 128; // In a thread block.

using gk_line = double[LINE];

static inline int gk_team_size(int64_t features) {
    return int(gk_min(gk_power_of_two_from(gk_ceil_div(features, LINE)), 32));
}

// The index of feature k + i in an interleaved array, where k starts a line. Each lane has a line
// of its own, so interleaving makes neighbouring lanes read neighbouring doubles.
static __device__ __forceinline__ int gk_interleaved(int features, int k, int i) {
    return i * ((features + LINE - 1) / LINE) + k / LINE;
}

// Kernels are compiled for whole, aligned and unweighted lines of each narrow floating type, and
// once more for any rows at all.
constexpr gk_type ANY_ROWS = GK_OPAQUE;

static inline gk_type gk_line_type(const gk_screen *screen, const gk_rows &rows) {
    const bool dense = !screen->weights && screen->metric.features % LINE == 0 &&
                       rows.feature_stride == gk_itemsize(rows.type) &&
                       (uintptr_t(rows.data) | uintptr_t(rows.row_stride)) % 16 == 0;
    return dense ? rows.type : ANY_ROWS;
}

// The kernel that `choose` gives for the type as a constant.
template <class Choose>
static auto gk_kernel_for(gk_type line_type, Choose choose) {
    switch (line_type) {
    case GK_F32: return choose(std::integral_constant<gk_type, GK_F32>());
    case GK_F16: return choose(std::integral_constant<gk_type, GK_F16>());
    case GK_BF16: return choose(std::integral_constant<gk_type, GK_BF16>());
    default: return choose(std::integral_constant<gk_type, ANY_ROWS>());
    }
}

// A dense line as it lies in memory.
template <gk_type TYPE>
struct dense_line {
    static constexpr int VECTORS = TYPE == GK_F32 ? 2 : 1;
    uint4 vectors[VECTORS];

    __device__ __forceinline__ void load(const char *row, int k) {
#pragma unroll
        for (int i = 0; i < VECTORS; i++)
            vectors[i] = __ldg((const uint4 *)row + k / LINE * VECTORS + i);
    }
    __device__ __forceinline__ double operator[](int i) const {
        const int at = i * VECTORS / 2;
        const uint4 vector = vectors[at / 4];
        const unsigned words[4] = {vector.x, vector.y, vector.z, vector.w}, word = words[at % 4];
        if (TYPE == GK_F16) return __half2float(__ushort_as_half(word >> i % 2 * 16));
        return __uint_as_float(TYPE == GK_F32 ? word : i % 2 ? word & 0xffff0000U : word << 16);
    }
};

static __device__ __attribute__((noinline)) double
rooted_sum(const gk_screen &screen, int64_t query, int64_t row, int lanes) {
    const gk_pair pair = {&screen.queries.given,  &screen.rows.given, query, row, 0,
                          screen.metric.features, screen.weights};
    return gk_rooted_sum(&screen.metric, 2, &pair, int(threadIdx.x) & (lanes - 1), lanes);
}

// The sum that a team of so many lanes has measured; or if it is out of range, the rooted one.
static __device__ __forceinline__ double in_range(const gk_screen &screen, int64_t query,
                                                  int64_t row, int lanes, double sum) {
    const bool safe =
        !screen.metric.may_leave_range || !gk_needs_rooting(&screen.metric, sum, true);
    return safe ? sum : rooted_sum(screen, query, row, lanes);
}

template <gk_type TYPE = ANY_ROWS>
struct gk_team {
    static constexpr bool DENSE = TYPE != ANY_ROWS;

    const gk_screen &screen;
    int size, lane, features;

    __device__ gk_team(const gk_screen &of, int lanes)
        : screen(of), size(lanes), lane(int(threadIdx.x) & (lanes - 1)),
          features(int(of.metric.features)) {}

    // Its number in the grid, and how many there are.
    __device__ int64_t index() const { return gk_thread_index() >> (__ffs(size) - 1); }
    __device__ int64_t count() const { return gk_thread_count() >> (__ffs(size) - 1); }

    __device__ bool maps() const { return screen.metric.finish == GK_ANGLE; }
    __device__ bool centres() const { return screen.metric.preparation == GK_CENTRED_UNIT_LENGTH; }

    template <class T>
    __device__ T sum(T value) const {
        for (int offset = size / 2; offset > 0; offset /= 2)
            value += __shfl_xor_sync(ALL_LANES, value, offset);
        return value;
    }

    // Starts a row on its way to L2, which keeps memory busy while the team works on another.
    __device__ void prefetch(const gk_rows &rows, int64_t row) const {
        if (row >= rows.count || rows.feature_stride <= 0 || rows.feature_stride > 8) return;
        if (gk_is_coded(rows.type) || lane * 128 >= features * rows.feature_stride) return;
        asm volatile(
            "prefetch.global.L2 [%0];" ::"l"(rows.data + row * rows.row_stride + lane * 128));
    }

    // Calls `use(k, values)` for each of the lane's lines of raw values, in order.
    template <class Use>
    __device__ __forceinline__ void for_each_line(const gk_rows &rows, int64_t row, Use use) const {
        constexpr int DEPTH = DENSE ? 3 : 1; // Lines whose loads are in flight together.
        const int step = size * LINE;
        for (int first = lane * LINE; first < features; first += DEPTH * step) {
            gk_line values;
            if constexpr (DENSE) {
                dense_line<TYPE> lines[DEPTH];
#pragma unroll
                for (int d = 0; d < DEPTH; d++)
                    if (first + d * step < features)
                        lines[d].load(rows.data + row * rows.row_stride, first + d * step);
#pragma unroll
                for (int d = 0; d < DEPTH; d++) {
                    if (first + d * step >= features) break;
#pragma unroll
                    for (int i = 0; i < LINE; i++) values[i] = lines[d][i];
                    use(first + d * step, values);
                }
            } else {
                read(rows, row, first, values);
                use(first, values);
            }
        }
    }

    __device__ __forceinline__ void read(const gk_rows &rows, int64_t row, int k,
                                         gk_line &values) const {
        if constexpr (DENSE) {
            dense_line<TYPE> line;
            line.load(rows.data + row * rows.row_stride, k);
#pragma unroll
            for (int i = 0; i < LINE; i++) values[i] = line[i];
        } else {
            read_line(gk_metric{}, rows, row, k, features, values);
        }
    }

    // gk_map_value, without the parts that change nothing.
    __device__ __forceinline__ void apply(gk_row_map map, gk_line &values) const {
        if (centres()) {
#pragma unroll
            for (double &value : values) value = gk_map_value(map, value);
        } else if (maps()) {
#pragma unroll
            for (double &value : values) value *= map.scale;
        }
    }

    // The weighted sum of a line's terms.
    __device__ __forceinline__ double weigh(int k, gk_line &terms) const {
        if (!DENSE && (screen.weights || k + LINE > features)) {
#pragma unroll
            for (int i = 0; i < LINE; i++)
                terms[i] = k + i >= features ? 0
                           : screen.weights  ? screen.weights[k + i] * terms[i]
                                             : terms[i];
        }
        return sum_of_line(terms);
    }

    __device__ __forceinline__ gk_row_map find_map(const gk_rows &rows, int64_t row) const {
        if (!maps()) return {0, 0, 1};
        double shift = 0, first = 0, second = 0;
        for (int pass = !centres(); pass < 2; pass++) { // For the mean, and for moments about it.
            first = second = 0;
            for_each_line(rows, row, [&](int k, gk_line &values) {
                gk_line squares;
                if (centres()) {
#pragma unroll
                    for (double &value : values) value -= shift;
                }
#pragma unroll
                for (int i = 0; i < LINE; i++) squares[i] = values[i] * values[i];
                second += weigh(k, squares);
                if (centres()) first += weigh(k, values);
            });
            if (centres()) first = sum(first);
            if (pass == 0) shift = first / screen.metric.weights.total;
        }
        return gk_unit_map(&screen.metric, shift, {first, sum(second), 0, 0});
    }

    // The metric's sum between a row and the query whose mapped lines `query(k, values)` gives.
    template <class Query>
    __device__ __forceinline__ double measure(int64_t row, gk_row_map map, Query query) const {
        double total = 0;
        for_each_line(screen.rows.given, row, [&](int k, gk_line &terms) {
            gk_line others;
            apply(map, terms);
            query(k, others);
            if (screen.metric.is_dot) {
#pragma unroll
                for (int i = 0; i < LINE; i++) terms[i] *= -others[i];
            } else if (screen.metric.step == GK_SQUARE) {
#pragma unroll
                for (int i = 0; i < LINE; i++) terms[i] -= others[i], terms[i] *= terms[i];
            } else {
#pragma unroll
                for (int i = 0; i < LINE; i++) terms[i] = fabs(terms[i] - others[i]);
            }
            total += weigh(k, terms);
        });
        return sum(total);
    }

    // The same for a query with its `own` map, and the row at a position; rooted if it is out of
    // range.
    __device__ __forceinline__ double measure_pair(int64_t query, gk_row_map own, int64_t row,
                                                   int position) const {
        const gk_row_map map = maps() ? screen.rows.maps[position] : gk_row_map{};
        return in_range(screen, query, row, size, measure(row, map, [&](int k, gk_line &values) {
                            read(screen.queries.given, query, k, values);
                            apply(own, values);
                        }));
    }
};
