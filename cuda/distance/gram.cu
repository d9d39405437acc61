// What both guarded products share: their centre, and their launches.
#include "distance/gram.cuh"

// Any centre gives the same distances; one near the data keeps the norms, and so the errors,
// small. It is the mean of this many rows of the first block, taken in groups of neighbours, which
// share their sectors if the rows lie by feature. negative_dot has none.
constexpr int SAMPLE = 32, GROUP = 4;

// Less than GK_FLOAT_PRODUCT_SHARE, to leave room for rounding the rows to integers.
constexpr double FLOAT_SHARE = 7e-6;

// A warp has 32 features of eight rows at a time. With GK_SPLIT_SQUARE a value is two features: the
// centre is found from the first (the high part), and the weight is that of the second.
static __global__ void find_centre(const __grid_constant__ gk_metric metric,
                                   const __grid_constant__ gk_rows rows, int64_t features,
                                   const double *weights, double2 *frame) {
    const int parts = gk_parts_of(&metric), lane = int(threadIdx.x % 32);
    const int64_t padded = features + SLOTS * LINE; // For a last line that is read whole.
    for (int64_t own = gk_thread_index(); own - lane < padded; own += gk_thread_count()) {
        const int64_t k = gk_min(own - lane + lane % 4, features - 1);
        double values[LINE], sums[LINE] = {}, centre = 0;
#pragma unroll 1
        for (int sample = lane / 4; sample < SAMPLE; sample += 8) {
            const int64_t row = (sample / GROUP * GROUP + GROUP / 2) * rows.count / SAMPLE;
            read_spaced<4>(metric, rows, (row + sample % GROUP) % rows.count, k, features, values);
#pragma unroll
            for (int i = 0; i < LINE; i++) sums[i] += isfinite(values[i]) ? values[i] / SAMPLE : 0;
        }
#pragma unroll
        for (int i = 0; i < LINE; i++) {
            for (int offset = 4; offset < 32; offset *= 2)
                sums[i] += __shfl_xor_sync(ALL_LANES, sums[i], offset);
            if (lane / 4 == i && !metric.is_dot) centre = sums[i];
        }
        if (own < padded && lane % parts == 0)
            frame[own / parts] = {centre,
                                  weights ? sqrt(weights[gk_min(own + parts, features) - 1]) : 1};
    }
}

static const gk_gram_kernels &kernels_of(const gk_block *block) {
    return block->loop == GK_GRAM_FLOAT_LOOP ? gk_float_gram : gk_double_gram;
}

static int64_t values_in_row(const gk_block *block) {
    return block->features / gk_parts_of(&block->metric);
}

static void complete_format(const gk_call *call, const gk_block *block, gk_format *format) {
    const gk_tiling tiling = gk_tiling_of(call, block);
    format->split_features = tiling.split_features;
    format->value_bytes = int64_t(tiling.k_tiles) * kernels_of(block).planes * SLAB_ROW;
    format->term_bytes = tiling.grid.y * kernels_of(block).term_bytes;
    format->frame_bytes = (values_in_row(block) + SLOTS * LINE) * sizeof(double2);
}

static gk_status find_frame(gk_call *call, const gk_block *block, const gk_format *, char *frame) {
    find_centre<<<gk_blocks_for(call, block->features, THREADS), THREADS, 0, gk_stream(call)>>>(
        block->metric, block->a, block->features, block->weights, (double2 *)frame);
    return gk_launched();
}

static gk_status pack(gk_call *call, const gk_block *block, const gk_format *format, gk_side side,
                      const gk_packed *packed) {
    const gk_gram_kernels &kernels = kernels_of(block);
    // Long splits are few, so it takes more thread blocks for each to fill the card evenly.
    const int teams = format->split_features >= 2048 ? 4 : 1;
    const gk_centred from = {block->metric,
                             gk_rows_of(block, side),
                             values_in_row(block),
                             format->split_features / gk_parts_of(&block->metric),
                             (const double2 *)packed->frame,
                             block->epilogue.single ? FLOAT_SHARE : GK_DOUBLE_PRODUCT_SHARE,
                             teams};
    const gk_plane_storage to = {packed->values, kernels.planes,
                                 int(gk_ceil_div(from.features, kernels.k_tile)), packed->terms};
    const dim3 grid(unsigned(gk_panels(from.rows) * (TILE / 32) * teams),
                    unsigned(gk_ceil_div(from.features, from.split_features)));
    kernels.pack<<<grid, READER_THREADS, 0, gk_stream(call)>>>(from, to);
    return gk_launched();
}

static gk_status multiply(gk_call *call, const gk_block *block, const gk_format *,
                          const gk_packed *sides, gk_outcome *outcome) {
    const gk_gram_kernels &kernels = kernels_of(block);
    gk_pass pass(call, block, gk_tiling_of(call, block));
    GK_TRY(pass.begin(false));
    GK_TRY(kernels.launch(
        call, pass.tiling,
        {gk_product_of(block, sides, kernels.planes), {sides[GK_A].terms, sides[GK_B].terms}}));
    return pass.end(outcome);
}

const gk_cuda_loop gk_gram_loop = {complete_format, find_frame, pack, multiply};
