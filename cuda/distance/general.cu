// The float64 loop that serves every step, with weights and missing values.
//
// Steps are long enough to hide their loads, so this loop reads the packed rows through L1. A
// thread block takes a quarter (blockIdx.z) of a tile, and a thread 4 x 4 pairs of that.
#include "distance/pack.cuh"

constexpr int STEP = 16;          // Features; parts are whole steps.
constexpr int GENERAL_RUN = 1024; // Features added in a row, before they join the total.

template <gk_step_kind KIND, int SUMS, bool SKIPS>
static __global__ void __launch_bounds__(THREADS, SUMS <= 2 ? 2 : 1)
    general_tiles(const __grid_constant__ gk_tiling tiling, const double *__restrict__ a,
                  const double *__restrict__ b, const double *__restrict__ weights, int features) {
    gk_tile tile;
    if (!gk_find_tile(tiling, &tile)) return;
    const int top = int(blockIdx.z / 2 * 64 + threadIdx.x / 16 * 4);
    const int left = int(blockIdx.z % 2 * 64 + threadIdx.x % 16);
    const int64_t i = tile.row * TILE + top, j = tile.column * TILE + left;
    const gk_sink &sink = tiling.sink;
    if (i >= sink.rows || j >= sink.columns || j + 48 < i + sink.skip) return;
    a += tile.row * tiling.steps * STEP * TILE + top;
    b += tile.column * tiling.steps * STEP * TILE + left;

    double totals[16][SUMS] = {};
    const int end = min((tile.first + tile.steps) * STEP, features);
    for (int start = tile.first * STEP; start < end; start += GENERAL_RUN) {
        double sums[16][GK_MAX_SUMS] = {};
#pragma unroll 1
        for (int k = start; k < min(start + GENERAL_RUN, end); k++) {
            const double2 *x = (const double2 *)(a + int64_t(k) * TILE);
            const double *y = b + int64_t(k) * TILE;
            const double xs[4] = {x[0].x, x[0].y, x[1].x, x[1].y};
            const double ys[4] = {y[0], y[16], y[32], y[48]}, w = weights ? weights[k] : 1;
#pragma unroll
            for (int pair = 0; pair < 16; pair++) {
                if (SKIPS)
                    gk_step_if_shared(KIND, sums[pair], xs[pair / 4], ys[pair % 4], w,
                                      tiling.metric.p);
                else
                    gk_step(KIND, sums[pair], xs[pair / 4], ys[pair % 4], w, tiling.metric.p);
            }
        }
#pragma unroll
        for (int at = 0; at < 16 * SUMS; at++) {
            double &total = totals[at / SUMS][at % SUMS];
            total = gk_join(KIND, at % SUMS, total, sums[at / SUMS][at % SUMS]);
        }
    }

#pragma unroll 1
    for (int pair = 0; pair < 16; pair++) {
        const int64_t row = i + pair / 4, column = j + pair % 4 * 16;
        const double *s = totals[pair];
        if (row < sink.rows && column < sink.columns && column >= row + sink.skip)
            gk_emit_pair(&tiling, int(blockIdx.y), row, column, s[0], s[1 % SUMS], s[2 % SUMS],
                         s[3 % SUMS]);
    }
}

using general_kernel = void (*)(gk_tiling, const double *, const double *, const double *, int);

static general_kernel kernel_for(const gk_metric &metric) {
#define SKIPPING(step, sums)                                                                       \
    case step:                                                                                     \
        return metric.skips ? general_tiles<step, 3, true> : general_tiles<step, sums, false>;
#define OTHER(step, sums)                                                                          \
    case step: return general_tiles<step, sums, false>;
    switch (metric.step) {
        GK_SKIPPING_STEPS(SKIPPING)
        GK_OTHER_STEPS(OTHER)
    }
    return nullptr;
}

gk_status gk_cuda_general(gk_call *call, const gk_block *block) {
    const int steps = int(gk_ceil_div(block->features, STEP));
    gk_packed<double> packed(call);
    gk_scratch<double> partial(call);
    gk_tiling tiling;
    GK_TRY(gk_pack(call, block, int64_t(steps) * STEP, &packed));
    GK_TRY(gk_plan_tiles(call, block, steps, false, &partial, &tiling));
    const dim3 quarters(tiling.grid.x, tiling.grid.y, 4);
    kernel_for(block->metric)<<<quarters, THREADS, 0, gk_stream(call)>>>(
        tiling, packed.a(), packed.b.data, block->weights, int(block->features));
    GK_TRY(gk_launched());
    return gk_fold_parts(call, block, tiling, partial.data);
}
