// Sums along single rows, which some metrics need before they form pairs.
#include "distance/patches.cuh"

// Of the first `count` values, about `centre`. `PLAIN` values have no gaps and no weights.
template <bool PLAIN>
static __device__ __forceinline__ gk_moments moments_of_line(const double (&values)[LINE],
                                                             int count, double centre,
                                                             const double *weights) {
    double first[LINE], second[LINE], weight[LINE];
    int negatives = 0;
#pragma unroll
    for (int i = 0; i < LINE; i++) {
        const bool present = i < count && (PLAIN || !gk_is_absent(values[i]));
        const double y = present ? values[i] - centre : 0;
        weight[i] = PLAIN ? 1 : !present ? 0 : weights ? weights[SLOTS * i] : 1;
        first[i] = weight[i] * y;
        second[i] = weight[i] * (y * y);
        negatives += values[i] < 0 && present;
    }
    return {sum_of_line(first), sum_of_line(second), double(negatives), sum_of_line(weight)};
}

// A thread block takes one piece (blockIdx.y) of the features of 32 rows, and leaves their moments
// as [piece][row]. The order of additions does not depend on the rows' layout or number.
template <bool PLAIN>
static __global__ void __launch_bounds__(READER_THREADS, 2)
    find_moments(const __grid_constant__ gk_metric metric, const __grid_constant__ gk_rows rows,
                 const gk_row_map *maps, int64_t features, int64_t piece, const double *weights,
                 gk_moments *moments) {
    __shared__ gk_moments shares[SLOTS][32];
    const gk_reader own(gk_is_row_major(&rows) ? SLOTS : 1);
    const int64_t top = int64_t(blockIdx.x) * 32, row = top + own.row;
    const int64_t start = blockIdx.y * piece, end = gk_min(start + piece, features);
    gk_wide_moments share = {};
    if (row < rows.count) {
        const double centre = maps ? maps[row].shift : 0;
        for (int64_t k = start + own.slot; k < end; k += SLOTS * LINE) {
            double values[LINE];
            const int count = read_spaced<SLOTS>(metric, rows, row, k, end, values);
            gk_add_moments(&share, moments_of_line<PLAIN>(values, count, centre,
                                                          weights ? weights + k : nullptr));
        }
    }
    if (PLAIN) share.weight = {}; // Nothing needs it.
    shares[own.slot][own.row] = gk_moments_value(share);
    __syncthreads();
    if (threadIdx.x >= 32 || top + threadIdx.x >= rows.count) return;
    gk_wide_moments total = {};
    for (int slot = 0; slot < SLOTS && start + slot < end; slot++)
        gk_add_moments(&total, shares[slot][threadIdx.x]);
    moments[blockIdx.y * rows.count + top + threadIdx.x] = gk_moments_value(total);
}

// A warp for each row.
static __global__ void join_pieces(const gk_moments *parts, int pieces, gk_moments *moments) {
    gk_wide_moments share = {};
#pragma unroll 4
    for (int piece = int(threadIdx.x); piece < pieces; piece += 32)
        gk_add_moments(&share, parts[piece * int64_t(gridDim.x) + blockIdx.x]);
    const gk_moments own = gk_moments_value(share);
    moments[blockIdx.x] = {gk_warp_sum(own.first), gk_warp_sum(own.second),
                           gk_warp_sum(own.negatives), gk_warp_sum(own.weight)};
}

// Long rows are cut into pieces, so that even a few of them fill the card.
static gk_status measure_in_pieces(gk_call *call, const gk_metric &metric, gk_rows rows,
                                   int64_t features, const double *weights, gk_moments *moments) {
    constexpr int64_t LEAST_PIECE = 4096, MOST_PIECES = 256, MOST_PART_BYTES = 8 << 20;
    const int64_t piece = gk_round_up(gk_ceil_div(gk_max(features, 1), MOST_PIECES), LEAST_PIECE);
    const int pieces = int(gk_ceil_div(gk_max(features, 1), piece));
    const gk_row_map *maps = rows.maps;
    rows.maps = nullptr; // Values are centred, but not scaled.

    int64_t batch = rows.count;
    gk_scratch<gk_moments> parts(call);
    if (pieces > 1) {
        const int64_t limit = call->memory_limit > 0 ? call->memory_limit / 4 : MOST_PART_BYTES;
        batch = gk_min(batch, 1 + gk_min(limit, MOST_PART_BYTES) / parts.bytes(pieces));
        GK_TRY(parts.allocate(batch * pieces));
    }
    for (int64_t top = 0; top < rows.count; top += batch) {
        const gk_rows some = gk_subrows(rows, top, gk_min(batch, rows.count - top), 0);
        const unsigned groups = unsigned(gk_ceil_div(some.count, 32));
        const auto kernel = metric.skips || weights ? find_moments<false> : find_moments<true>;
        kernel<<<dim3(groups, pieces), READER_THREADS, 0, gk_stream(call)>>>(
            metric, some, maps ? maps + top : nullptr, features, piece, weights,
            pieces > 1 ? parts.data : moments + top);
        if (pieces > 1)
            join_pieces<<<unsigned(some.count), 32, 0, gk_stream(call)>>>(parts.data, pieces,
                                                                          moments + top);
    }
    return gk_launched();
}

// Within gk_for_each_line, adds to a sum in shared memory that belongs to the line's row.
static __device__ __forceinline__ void add_for_row(const gk_source &from, int *sum, int term) {
    if (gk_is_row_major(&from.rows)) {
        term = gk_warp_sum(term);
        if (threadIdx.x % 32 > 0) return;
    }
    atomicAdd(sum, term);
}

// With no weights but 0 and 1, the moments of one-byte values are whole numbers below 2^53, so any
// order adds them exactly.
static __global__ void __launch_bounds__(THREADS, 3)
    find_byte_moments(const __grid_constant__ gk_source from, gk_patches patches,
                      gk_moments *moments) {
    __shared__ int sums[3][MOST_PATCH_ROWS];
    const gk_patch at(from, patches);
    if (at.first >= from.features) return;
    if (threadIdx.x < MOST_PATCH_ROWS)
        sums[0][threadIdx.x] = sums[1][threadIdx.x] = sums[2][threadIdx.x] = 0;
    __syncthreads();
    const bool is_signed = from.rows.type == GK_I8;
    gk_for_each_line(from, patches, at, [&](int row, int line, unsigned(&codes)[8], unsigned) {
        keep_selected(from, at.first + line * BYTE_LINE, codes);
        int first = 0, second = 0, negatives = 0;
#pragma unroll
        for (const unsigned word : codes) {
            first = int(__dp4a(word, 0x01010101U, unsigned(first)));
            second = is_signed ? __dp4a(int(word), int(word), second)
                               : int(__dp4a(word, word, unsigned(second)));
            negatives += is_signed ? __popc(word & 0x80808080U) : 0;
        }
        add_for_row(from, &sums[0][row], first - 256 * negatives);
        add_for_row(from, &sums[1][row], second);
        if (is_signed) add_for_row(from, &sums[2][row], negatives);
    });
    __syncthreads();
    if (threadIdx.x >= patches.rows() || at.top + threadIdx.x >= from.rows.count) return;
    gk_moments *own = moments + at.top + threadIdx.x;
    atomicAdd(&own->first, double(sums[0][threadIdx.x]));
    atomicAdd(&own->second, double(sums[1][threadIdx.x]));
    if (sums[2][threadIdx.x]) atomicAdd(&own->negatives, double(sums[2][threadIdx.x]));
}

gk_status gk_cuda_measure(gk_call *call, const gk_metric *metric, const gk_rows *rows,
                          int64_t features, const double *weights, gk_moments *moments) {
    if ((gk_is_byte(rows->type) || gk_is_coded(rows->type)) && !rows->maps && !metric->skips &&
        gk_is_selection(metric) && features >= BYTE_LINE) {
        gk_block block = {};
        block.features = features, block.weights = weights;
        gk_scratch<char> frame(call);
        if (weights) GK_TRY(frame.allocate(gk_code_frame_bytes(&block)));
        if (weights) GK_TRY(gk_find_code_frame(call, &block, nullptr, frame.data));
        const gk_source from = {*metric, *rows, features, 0, UINT8_MAX, (uint8_t *)frame.data,
                                nullptr};
        GK_TRY(call->backend->memory->zero(call, moments, rows->count * int64_t(sizeof *moments)));
        return gk_launch_patches(call, find_byte_moments, from, moments);
    }
    return measure_in_pieces(call, *metric, *rows, features, weights, moments);
}

static __global__ void summarise(const __grid_constant__ gk_summary summary) {
    for (int64_t row = gk_thread_index(); row < summary.rows; row += gk_thread_count())
        gk_summarise_row(&summary, row);
}

gk_status gk_cuda_summarise(gk_call *call, const gk_summary *summary) {
    summarise<<<gk_blocks_for(call, summary->rows, THREADS), THREADS, 0, gk_stream(call)>>>(
        *summary);
    return gk_launched();
}

// A warp takes 32 columns of so many rows. Its lanes read 32 features of each, and pass them round.
constexpr int PROJECTED_ROWS = 8;

static __global__ void project(gk_rows rows, int64_t features, const double *matrix, int64_t pitch,
                               int64_t columns, gk_wide *out) {
    const int64_t across = gk_ceil_div(columns, 32), warp = gk_thread_index() / 32;
    const int64_t top = warp / across * PROJECTED_ROWS, lane = threadIdx.x % 32;
    const int64_t column = warp % across * 32 + lane;
    gk_wide sums[PROJECTED_ROWS] = {};
    double values[PROJECTED_ROWS];
    for (int64_t k = 0; k < features; k++) {
        const double entry = column < columns ? matrix[k * pitch + column] : 0;
#pragma unroll
        for (int r = 0; r < PROJECTED_ROWS && k % 32 == 0; r++)
            values[r] =
                gk_raw(&rows, gk_min(top + r, rows.count - 1), gk_min(k + lane, features - 1));
#pragma unroll
        for (int r = 0; r < PROJECTED_ROWS; r++)
            gk_wide_add_product(sums + r, __shfl_sync(ALL_LANES, values[r], int(k % 32)), entry);
    }
#pragma unroll
    for (int r = 0; r < PROJECTED_ROWS; r++)
        if (top + r < rows.count && column < columns) out[(top + r) * columns + column] = sums[r];
}

gk_status gk_cuda_project(gk_call *call, const gk_rows *rows, int64_t features,
                          const double *matrix, int64_t pitch, int64_t columns, gk_wide *out) {
    const int64_t warps = gk_ceil_div(rows->count, PROJECTED_ROWS) * gk_ceil_div(columns, 32);
    if (warps == 0) return GK_OK;
    project<<<unsigned(gk_ceil_div(warps, 4)), 4 * 32, 0, gk_stream(call)>>>(
        *rows, features, matrix, pitch, columns, out);
    return gk_launched();
}
