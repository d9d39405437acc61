// What surrounds a tile loop: its grid, making doubtful sums again, and adding the splits in a
// fixed order.
#include "core/distance/epilogue/rooted.h"
#include "distance/tiles.cuh"

// A thread takes so many rows of one column, so that several loads are in flight together.
static constexpr int fold_rows(int sums) {
    return sums <= 2 ? 4 : sums <= 4 ? 2 : 1;
}

// The first sum of pair (i, j) over all splits, if they cannot simply be added. It takes in the
// earlier passes' sum too, and leaves 0 in its place.
static __device__ __attribute__((noinline)) double fold_powers(const gk_metric &metric,
                                                               const double *sums, int splits,
                                                               const gk_epilogue &epilogue,
                                                               int64_t i, int64_t j) {
    const int64_t area = epilogue.rows * epilogue.columns;
    double total = 0;
    for (int split = 0; split < splits + epilogue.joins; split++)
        total = gk_join_powers(&metric, total,
                               split < splits
                                   ? sums[split * metric.sums * area + i * epilogue.columns + j]
                                   : *gk_sum_at(&epilogue, 0, i, j));
    if (epilogue.joins) *gk_sum_at(&epilogue, 0, i, j) = 0;
    return total;
}

// `SUMS` is at least the metric's, and `ROOTS` is its `may_leave_range`.
template <int SUMS, bool ROOTS, int ROWS = fold_rows(SUMS)>
static __global__ void __launch_bounds__(THREADS, 4)
    fold(const __grid_constant__ gk_metric metric, const double *first, int splits,
         const __grid_constant__ gk_epilogue epilogue) {
    const int64_t area = epilogue.rows * epilogue.columns;
    const int64_t top = gk_thread_index() / epilogue.columns * ROWS;
    const int64_t j = gk_thread_index() - top / ROWS * epilogue.columns;
    const int rows =
        int(gk_max(gk_min(gk_min(epilogue.rows, j + 1 - epilogue.skip) - top, ROWS), 0));
    if (rows == 0) return;

    double totals[ROWS][GK_MAX_SUMS] = {};
    unsigned rooted = 0; // A bit for each row.
    const double *sums = first + top * epilogue.columns + j;
#pragma unroll(SUMS == 1 ? 4 : 1)
    for (int split = 0; split < splits; split++, sums += metric.sums * area) {
#pragma unroll
        for (int at = 0; at < ROWS * SUMS; at++) {
            const int r = at / SUMS, which = at % SUMS;
            const double sum =
                r < rows && which < metric.sums ? sums[which * area + r * epilogue.columns] : 0;
            totals[r][which] = gk_join(metric.step, which, totals[r][which], sum);
            if (ROOTS && which == 0) rooted |= unsigned(__double2hiint(sum) < 0) << r;
        }
    }
#pragma unroll 1
    for (int r = 0; r < rows; r++) {
        if constexpr (ROOTS) {
            const double earlier = epilogue.joins ? *gk_sum_at(&epilogue, 0, top + r, j) : 0;
            if (rooted >> r & 1 || !gk_can_add(&metric, earlier, totals[0][0]))
                totals[0][0] = fold_powers(metric, first, splits, epilogue, top + r, j);
        }
        gk_apply_epilogue(&metric, &epilogue, 0, top + r, j, totals[0]);
        // Shift, so that every index is a constant and the totals stay in registers.
#pragma unroll
        for (int at = 0; at < (ROWS - 1) * SUMS; at++)
            totals[at / SUMS][at % SUMS] = totals[at / SUMS + 1][at % SUMS];
    }
}

// The fold takes a pair's splits one after another, which is slow if pairs are few and splits many.
// So they are first joined in groups, whose sums take the places of the first splits.
constexpr int SPLIT_GROUPS = 16;

static __global__ void __launch_bounds__(THREADS)
    join_groups(const __grid_constant__ gk_tiling tiling) {
    const gk_metric &metric = tiling.metric;
    const gk_epilogue &epilogue = tiling.epilogue;
    const int64_t area = epilogue.rows * epilogue.columns, pair = gk_thread_index();
    if (pair >= area || pair % epilogue.columns < pair / epilogue.columns + epilogue.skip) return;
    const int which = int(blockIdx.z);
    double *first = epilogue.sums + (blockIdx.y * metric.sums + which) * area + pair;
    const int64_t stride = SPLIT_GROUPS * metric.sums * area;
    const int count = int(tiling.grid.y - blockIdx.y + SPLIT_GROUPS - 1) / SPLIT_GROUPS;
    double total = 0;
    bool rooted = false;
#pragma unroll 8
    for (int n = 0; n < count; n++) {
        total = gk_join(metric.step, which, total, first[n * stride]);
        rooted |= first[n * stride] < 0;
    }
    if (metric.may_leave_range && which == 0 && (rooted || !gk_can_add(&metric, total, 0))) {
        total = 0;
#pragma unroll 1
        for (int n = 0; n < count; n++) total = gk_join_powers(&metric, total, first[n * stride]);
    }
    *first = total;
}

template <bool ROOTS>
static auto fold_of(int sums) {
    return sums == 1   ? fold<1, ROOTS>
           : sums == 2 ? fold<2, ROOTS>
           : sums <= 4 ? fold<4, ROOTS>
                       : fold<GK_MAX_SUMS, false>; // No metric of so many sums takes a root.
}

static gk_status launch_fold(gk_call *call, const gk_metric &metric, const double *sums, int splits,
                             const gk_epilogue &epilogue) {
    const int64_t blocks =
        gk_ceil_div(epilogue.columns * gk_ceil_div(epilogue.rows, fold_rows(metric.sums)), THREADS);
    const auto kernel =
        metric.may_leave_range ? fold_of<true>(metric.sums) : fold_of<false>(metric.sums);
    kernel<<<unsigned(blocks), THREADS, 0, gk_stream(call)>>>(metric, sums, splits, epilogue);
    return gk_launched();
}

gk_status gk_cuda_finish(gk_call *call, const gk_metric *metric, const double *sums,
                         const gk_epilogue *epilogue) {
    return launch_fold(call, *metric, sums, 1, *epilogue);
}

// A warp for each doubt, straight from the input. A lane takes two features at a time, because
// GK_SPLIT_SQUARE needs them together. No guarded step takes a maximum.
static __global__ void __launch_bounds__(THREADS)
    settle_doubts(const __grid_constant__ gk_tiling tiling, const __grid_constant__ gk_rows a,
                  const __grid_constant__ gk_rows b, int64_t features, const double *weights,
                  int64_t count) {
    const gk_metric *metric = &tiling.metric;
    for (int64_t at = gk_thread_index() / 32; at < count; at += gk_thread_count() / 32) {
        const gk_doubt doubt = tiling.guard.doubts[at];
        const int64_t start = doubt.split * tiling.split_features;
        const int64_t end = gk_min(start + tiling.split_features, features);
        gk_wide totals[GK_MAX_SUMS] = {};
        bool differ = false;
        for (int64_t first = start + threadIdx.x % 32 * 2; first < end; first += 64) {
            double s[GK_MAX_SUMS] = {};
#pragma unroll 1
            for (int64_t k = first; k < gk_min(first + 2, end); k++) {
                const double x = gk_read(metric, &a, doubt.row, k),
                             y = gk_read(metric, &b, doubt.column, k);
                gk_any_step(metric, s, x, y, weights ? weights[k] : 1);
                differ |= fabs(x - y) > 0;
            }
#pragma unroll
            for (int which = 0; which < GK_MAX_SUMS; which++)
                if (which < metric->sums) gk_wide_add(totals + which, s[which]);
        }
        double sums[GK_MAX_SUMS] = {};
#pragma unroll
        for (int which = 0; which < GK_MAX_SUMS; which++)
            if (which < metric->sums) sums[which] = gk_warp_sum(gk_wide_value(totals[which]));
        if (metric->may_leave_range &&
            gk_needs_rooting(metric, sums[0], __any_sync(ALL_LANES, differ))) {
            const gk_pair pair = {&a, &b, doubt.row, doubt.column, start, end, weights};
            sums[0] = gk_rooted_sum(metric, metric->p, &pair, int(threadIdx.x % 32), 32);
        }
        if (threadIdx.x % 32 == 0)
            gk_apply_epilogue(metric, &tiling.epilogue, doubt.split, doubt.row, doubt.column, sums);
    }
}

gk_tiling gk_tiling_of(const gk_call *call, const gk_block *block, int strips) {
    const gk_tile_plan plan = gk_plan_tiles(gk_card_of(call), block, strips);
    gk_tiling tiling = {plan, block->metric, block->epilogue, {}, block->epilogue.skip >= 0, {}};
    int64_t launched = int64_t(plan.rows) * plan.columns;
    if (tiling.triangle) {
        const int height = SWATH / plan.breadth;
        launched = 0;
        for (int top = 0; top < gk_min(plan.rows, plan.columns); top += height)
            launched += gk_tiles_in_swath(tiling, top, height);
    }
    tiling.grid = dim3(unsigned(launched * plan.breadth), plan.splits, strips);
    return tiling;
}

gk_status gk_pass::begin(bool buffered) {
    gk_epilogue &epilogue = tiling.epilogue;
    const int64_t splits = tiling.grid.y, area = epilogue.rows * epilogue.columns;
    // A guarded pass may yet give up, so its sums cannot join earlier ones until it has ended.
    // And only the fold can join rooted sums.
    const bool waits = epilogue.joins && (block_->guarded || tiling.metric.may_leave_range);
    // The float32 loop would finish in float32, even counts that are owed a float64 result.
    const bool widens =
        block_->loop == GK_FLOAT_LOOP && !epilogue.single && epilogue.kind != GK_ACCUMULATE;
    if (splits > 1 || buffered || waits || widens) {
        GK_TRY(partial_.allocate(area * tiling.metric.sums * splits));
        epilogue.kind = GK_ACCUMULATE;
        epilogue.sums = partial_.data;
        epilogue.joins = false;
    }
    if (!block_->guarded) return GK_OK;

    // Settling a doubt costs as much as about fifty pairs of the elementwise loop. So one doubt in
    // 256 pairs costs a fifth of what that loop would.
    constexpr int64_t PAIRS_PER_DOUBT = 256;
    // Tests force `gram` to see its guard judge every pair, so it must not give up on them.
    const int64_t forced = call_->engine == GK_GRAM ? gk_min(area, 1 << 20) : 0;
    const int64_t usual = area / (tiling.triangle ? 2 : 1) / PAIRS_PER_DOUBT;
    const int64_t capacity = (forced + usual + gk_min(epilogue.rows, epilogue.columns)) * splits;
    GK_TRY(count_.allocate_zeroed(1));
    GK_TRY(doubts_.allocate(capacity));
    tiling.guard = {count_.data, doubts_.data, (unsigned long long)capacity};
    return GK_OK;
}

gk_status gk_pass::end(gk_outcome *outcome) {
    unsigned long long doubts = 0;
    if (block_->guarded && block_->meanwhile) GK_TRY(block_->meanwhile(block_->context));
    if (block_->guarded)
        GK_TRY(gk_copy_words(call_, &doubts, GK_HOST, count_.data, call_->device, 1));
    outcome->gave_up = doubts > tiling.guard.capacity;
    if (outcome->gave_up) return GK_OK;
    if (doubts > 0) {
        settle_doubts<<<gk_blocks_for(call_, int64_t(doubts), THREADS / 32), THREADS, 0,
                        gk_stream(call_)>>>(tiling, block_->a, block_->b, block_->features,
                                            block_->weights, int64_t(doubts));
        GK_TRY(gk_launched());
    }
    if (!partial_.data) return GK_OK;
    int splits = int(tiling.grid.y);
    if (splits > 4 * SPLIT_GROUPS) {
        const int64_t blocks = gk_ceil_div(tiling.epilogue.rows * tiling.epilogue.columns, THREADS);
        const dim3 grid(unsigned(blocks), SPLIT_GROUPS, tiling.metric.sums);
        join_groups<<<grid, THREADS, 0, gk_stream(call_)>>>(tiling);
        splits = SPLIT_GROUPS;
    }
    return launch_fold(call_, block_->metric, partial_.data, splits, block_->epilogue);
}
