// Passes over the input for the plan: its range and its weights', and whether two inputs are equal.
#include "core/distance/operand/tally.h"
#include "distance/bytes.cuh"
#include "distance/read.cuh"

constexpr int INSPECT_THREADS = 256;

static __global__ void __launch_bounds__(INSPECT_THREADS, 3)
    find_range(const __grid_constant__ gk_metric metric, const __grid_constant__ gk_rows rows,
               int64_t features, int64_t items, bool interleaves, gk_findings *found) {
    const gk_byte_gap gap(metric, rows);
    const unsigned bias = rows.type == GK_I8 ? 0x80808080U : 0; // Makes signed bytes unsigned.
    unsigned low_bytes = ~0U, high_bytes = 0;
    double lowest = INFINITY, highest = -INFINITY;
    bool whole = !gk_peek(&found->fraction);
    for (int64_t at = gk_thread_index(); whole && at < rows.count * items;
         at += gk_thread_count()) {
        const int64_t row = rows.count == 1 ? 0 : at / items;
        int64_t start = (at - row * items) * BYTE_LINE, end = features;
        gk_rows own = rows;
        if (interleaves) end = gk_interleave(&own, start, features), start = 0;
        unsigned words[8];
        if (load_bytes(own, row, start, end, words)) {
            prepare_bytes(metric, rows, words);
#pragma unroll
            for (const unsigned word : words) {
                const unsigned absent = gap.occurs ? __vcmpeq4(word, gap.word) : 0;
                low_bytes = __vminu4(low_bytes, (word ^ bias) | absent);
                high_bytes = __vmaxu4(high_bytes, (word ^ bias) & ~absent);
            }
            continue;
        }
#pragma unroll 1
        for (int64_t k = start; whole && k < gk_min(start + BYTE_LINE, end); k += LINE) {
            double values[LINE];
            read_line(metric, own, row, k, end, values);
#pragma unroll
            for (const double value : values) {
                if (gk_is_absent(value)) continue;
                whole &= value - floor(value) == 0; // NaN for what is not finite.
                lowest = value < lowest ? value : lowest;
                highest = value > highest ? value : highest;
            }
        }
    }
    for (int shift = 0; shift < 32; shift += 8) {
        const int low = int(low_bytes >> shift & 0xff), high = int(high_bytes >> shift & 0xff);
        if (low > high) continue;
        lowest = fmin(lowest, double(low - int(bias & 0xff)));
        highest = fmax(highest, double(high - int(bias & 0xff)));
    }

    __shared__ double2 ranges[INSPECT_THREADS / 32];
    lowest = gk_over_warp(lowest, [](double a, double b) { return fmin(a, b); });
    highest = gk_over_warp(highest, [](double a, double b) { return fmax(a, b); });
    if (threadIdx.x % 32 == 0) ranges[threadIdx.x / 32] = {lowest, highest};
    whole = __syncthreads_and(whole);
    if (threadIdx.x > 0) return;
    for (const double2 range : ranges)
        lowest = fmin(lowest, range.x), highest = fmax(highest, range.y);
    gk_note_profile(found, {whole, lowest, highest});
}

// The order of values does not matter here. So transpose the view if that makes its rows run along
// memory, and treat it as one long row if there are no holes between them.
static void straighten(gk_rows *rows, int64_t *features) {
    const gk_rows given = *rows;
    if (*features == 1 || !gk_is_row_major(rows)) {
        rows->count = *features, *features = given.count;
        rows->row_stride = given.feature_stride, rows->feature_stride = given.row_stride;
        rows->mask_row_stride = given.mask_feature_stride;
        rows->mask_feature_stride = given.mask_row_stride;
    }
    if (!rows->mask && rows->row_stride == rows->feature_stride * *features) {
        *features *= rows->count;
        rows->count = 1;
    }
}

gk_status gk_cuda_inspect(gk_call *call, const gk_metric *metric, const gk_rows *rows,
                          int64_t features, gk_findings *found) {
    gk_rows lines = *rows;
    straighten(&lines, &features);
    const bool interleaves = !gk_is_dense(&lines) && features >= 32 * BYTE_LINE;
    const int64_t items = gk_round_up(gk_ceil_div(features, BYTE_LINE), interleaves ? 32 : 1);
    find_range<<<gk_blocks_for(call, lines.count * items, INSPECT_THREADS), INSPECT_THREADS, 0,
                 gk_stream(call)>>>(*metric, lines, features, items, interleaves, found);
    return gk_launched();
}

static __global__ void find_difference(gk_rows a, gk_rows b, int64_t features, gk_findings *found) {
    const bool along = gk_is_row_major(&a);
    for (int64_t at = gk_thread_index(); at < a.count * features; at += gk_thread_count()) {
        const int64_t row = along ? at / features : at % a.count;
        const int64_t k = along ? at % features : at / a.count;
        const double x = gk_raw(&a, row, k), y = gk_raw(&b, row, k);
        if (x == y || (isnan(x) && isnan(y))) continue;
        gk_note(&found->differs, 1);
        return;
    }
}

gk_status gk_cuda_compare(gk_call *call, const gk_rows *a, const gk_rows *b, int64_t features,
                          gk_findings *found) {
    find_difference<<<gk_blocks_for(call, a->count * features, INSPECT_THREADS), INSPECT_THREADS, 0,
                      gk_stream(call)>>>(*a, *b, features, found);
    return gk_launched();
}

static __global__ void tally_weights(const double *weights, int64_t count, gk_tally *parts) {
    __shared__ gk_tally seen[INSPECT_THREADS];
    seen[threadIdx.x] = {};
    for (int64_t run = gk_thread_index(); run * GK_TALLY_RUN < count; run += gk_thread_count())
        gk_tally_run(seen + threadIdx.x, weights, run * GK_TALLY_RUN, count);
    for (unsigned half = INSPECT_THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) gk_join_tallies(seen + threadIdx.x, seen[threadIdx.x + half]);
    }
    if (threadIdx.x == 0) parts[blockIdx.x] = seen[0];
}

gk_status gk_cuda_tally(gk_call *call, const double *weights, int64_t count, gk_tally *parts) {
    gk_scratch<gk_tally> found(call);
    GK_TRY(found.allocate(GK_TALLIES));
    tally_weights<<<GK_TALLIES, INSPECT_THREADS, 0, gk_stream(call)>>>(weights, count, found.data);
    GK_TRY(gk_launched());
    return gk_copy_words(call, parts, GK_HOST, found.data, call->device,
                         found.bytes(GK_TALLIES) / 8);
}
