// Around both guarded products: the centre before them, and the safer routes after.
#include "distance/gram.cuh"

// Any centre gives the same distances; one near the data keeps the norms, and so the errors,
// small. A fixed sample of `a` makes a query's results the same in every block of `b`.
constexpr int SAMPLE = 32;

// A warp for each feature.
static __global__ void find_frame(gk_metric metric, gk_rows rows, int64_t features,
                                  const double *weights, double2 *frame) {
    for (int64_t k = gk_thread_index() / 32; k < features; k += gk_thread_count() / 32) {
        const double value = gk_read(&metric, &rows, threadIdx.x % 32 * rows.count / SAMPLE, k);
        const double mean = gk_warp_sum(isfinite(value) ? value / SAMPLE : 0);
        if (threadIdx.x % 32 == 0) frame[k] = {mean, weights ? sqrt(weights[k]) : 1};
    }
}

// A warp for each doubt, straight from the input.
static __global__ void __launch_bounds__(THREADS)
    settle_doubts(const __grid_constant__ gk_tiling tiling, gk_rows a, gk_centred b,
                  const double *weights, const gk_doubt *doubts, int64_t count) {
    for (int64_t at = gk_thread_index() / 32; at < count; at += gk_thread_count() / 32) {
        const gk_doubt doubt = doubts[at];
        const int64_t start = doubt.part * b.features_per_part;
        const int64_t end = gk_min(start + b.features_per_part, b.features);
        gk_wide wide = {0, 0};
        for (int64_t k = start + threadIdx.x % 32; k < end; k += 32) {
            const double gap =
                gk_read(&b.metric, &a, doubt.row, k) - gk_read(&b.metric, &b.rows, doubt.column, k);
            gk_wide_add(&wide, (weights ? weights[k] : 1) * (gap * gap));
        }
        const double sum = gk_warp_sum(gk_wide_value(wide));
        if (threadIdx.x % 32 == 0) gk_emit_pair(&tiling, doubt.part, doubt.row, doubt.column, sum);
    }
}

static gk_status attempt(gk_call *call, const gk_block *block, bool *done) {
    // One pair alone costs some fifty in a tile, so this many add a fifth to the direct loop.
    constexpr int64_t PAIRS_PER_DOUBT = 256;
    const bool single = block->loop == GK_GRAM_FLOAT_LOOP;
    const int step = single ? FLOAT_GRAM_STEP : DOUBLE_GRAM_STEP;
    gk_scratch<double> partial(call);
    gk_tiling tiling; // A doubtful sum must be replaceable, so it cannot join earlier ones yet.
    GK_TRY(gk_plan_tiles(call, block, int(gk_ceil_div(block->features, step)), block->sink.joins,
                         &partial, &tiling));

    const gk_sink &sink = block->sink;
    const int64_t pairs = sink.rows * sink.columns / (tiling.triangle ? 2 : 1);
    const int64_t capacity =
        (pairs / PAIRS_PER_DOUBT + gk_min(sink.rows, sink.columns)) * tiling.grid.y;
    gk_scratch<double2> frame(call);
    gk_scratch<unsigned long long> count(call);
    gk_scratch<gk_doubt> doubts(call);
    GK_TRY(frame.allocate(block->features));
    GK_TRY(count.allocate_zeroed(1));
    GK_TRY(doubts.allocate(capacity));
    const gk_guard guard = {count.data, doubts.data, (unsigned long long)capacity};
    const gk_centred source = {block->metric, block->b, block->features,
                               int64_t(tiling.steps_per_part) * step, frame.data};

    find_frame<<<gk_blocks_for(call, block->features, THREADS / 32), THREADS, 0, gk_stream(call)>>>(
        block->metric, block->a, block->features, block->weights, frame.data);
    GK_TRY((single ? gk_gram_float : gk_gram_double)(call, block, tiling, source, guard));
    unsigned long long listed;
    GK_TRY(count.download(&listed));
    *done = listed <= guard.capacity;
    if (!*done) return GK_OK;
    if (listed > 0) {
        settle_doubts<<<gk_blocks_for(call, int64_t(listed), THREADS / 32), THREADS, 0,
                        gk_stream(call)>>>(tiling, block->a, source, block->weights, doubts.data,
                                           int64_t(listed));
        GK_TRY(gk_launched());
    }
    return gk_fold_parts(call, block, tiling, partial.data);
}

gk_status gk_cuda_gram(gk_call *call, const gk_block *block) {
    bool done = false;
    GK_TRY(attempt(call, block, &done));
    if (done) return GK_OK;
    gk_block again = *block;
    again.loop = block->direct;
    call->engines |= 1U << GK_DIRECT;
    return gk_cuda_run(call, &again);
}
