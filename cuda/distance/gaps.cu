// One sum of bits over rows with gaps, made together with the count of shared features that
// rescales it. With weights of 0 and 1, the count is of the shared features of weight 1.
//
// A tile has one register for each pair. It makes the sum first, sets the sum's low byte aside,
// and moves the rest to the top of the register. The count then grows in the bits below.
#include "distance/integer.cuh"

// gk_finish without its branches, for GK_SUM, GK_ROOT and a rescaled GK_MEAN. With gaps, a metric
// has no other plain finish. `both` has each pair's sum and count.
template <int N>
static __device__ __forceinline__ void finish(const gk_metric &metric, const int2 (&both)[N],
                                              double (&values)[N]) {
    const double factor = metric.rescale && metric.finish != GK_MEAN ? metric.weights.total : 1;
#pragma unroll
    for (int at = 0; at < N; at++) {
        const auto [sum, count] = both[at];
        const double value = gk_ratio(sum * factor, metric.rescale ? double(count) : 1.0);
        values[at] = count < metric.min_shared ? NAN : value;
    }
    if (metric.finish == GK_ROOT) take_roots(values);
}

template <int BREADTH>
static __global__ void __launch_bounds__(THREADS, 2 / BREADTH)
    gap_tiles(const __grid_constant__ gk_tiling tiling, const __grid_constant__ integer_job job) {
    if constexpr (GK_HAS_BREADTH(BREADTH)) {
        gk_tile tile;
        if (!gk_find_tile<BREADTH>(tiling, &tile)) return;
        int sums[64 * BREADTH] = {};
        gk_low_bytes<64 * BREADTH> lowest;
        // Level 0 has the sum's leading planes (metric/planes.h), 1 its others, and 2 the count.
        gk_multiply_tile<true>(tiling, tile, job.product, sums, [&](int level) {
#pragma unroll
            for (int &sum : sums) sum *= level == 0 ? job.ratio : job.sign;
            if (level == 0) return;
            lowest.take(sums);
#pragma unroll
            for (int &sum : sums) sum = int(unsigned(sum) << GK_KEPT_COUNT_BITS);
        });
#pragma unroll 1
        for (int panel = 0; panel < BREADTH; panel++) {
            const gk_warp_epilogue warp(tiling, tile.row, tile.column + panel);
            gk_for_each_fragment_row<int2>(
                [&](int i) {
                    const unsigned word = gk_of_panel(sums, panel, i);
                    return int2{int(word >> GK_KEPT_COUNT_BITS << 8 | lowest.of(panel, i)),
                                int(word % (1 << GK_KEPT_COUNT_BITS))};
                },
                [&](int r, const int2(&both)[AT_ONCE<int2>]) {
                    double values[AT_ONCE<int2>];
                    finish(tiling.metric, both, values);
                    warp.deliver(r, warp.wanted<AT_ONCE<int2>>(r), values);
                });
        }
    }
}

gk_status gk_launch_gap_tiles(gk_call *call, const gk_tiling &tiling, const integer_jobs &jobs) {
    integer_job job = jobs.of[0];
    const gk_product &count = jobs.of[tiling.metric.sums - 1].product;
    job.product.level_ends[1] = job.product.terms;
    gk_add_term(&job.product, count.places[GK_A][0], count.places[GK_B][0]);
    return gk_launch_product(call, gap_tiles<1>, gap_tiles<2>, tiling, job);
}
