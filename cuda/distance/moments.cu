// Sums along single rows, which some metrics need before they form pairs.
#include "distance/patches.cuh"

// A thread block takes 32 rows. Whatever their layout, share s of a row is its features s, s + 32
// and so on, which fixes the order of additions.
static __global__ void __launch_bounds__(32 * 32)
    find_moments(const __grid_constant__ gk_metric metric, gk_rows rows, int64_t features,
                 const double *weights, gk_moments *moments) {
    __shared__ gk_moments shares[32][33];
    const bool along = gk_is_row_major(&rows);
    const unsigned line = along ? threadIdx.y : threadIdx.x,
                   share = along ? threadIdx.x : threadIdx.y;
    const int64_t top = int64_t(blockIdx.x) * 32, row = gk_min(top + line, rows.count - 1);
    const double centre = rows.maps ? rows.maps[row].shift : 0;
    rows.maps = nullptr;
    const bool prepares = metric.skips || metric.preparation == GK_TRUTH;
    gk_wide first = {0, 0}, second = {0, 0}, weight = {0, 0};
    double negatives = 0;
#pragma unroll 4
    for (int64_t k = share; k < features; k += 32) {
        const double x = prepares ? gk_read(&metric, &rows, row, k) : gk_raw(&rows, row, k);
        const double y = x - centre, w = weights ? weights[k] : 1;
        if (metric.skips) {
            if (gk_is_absent(x)) continue;
            gk_wide_add(&weight, w);
        }
        gk_wide_add(&first, w * y);
        gk_wide_add(&second, w * (y * y));
        negatives += x < 0;
    }
    shares[line][share] = {gk_wide_value(first), gk_wide_value(second), negatives,
                           gk_wide_value(weight)};
    __syncthreads();
    if (threadIdx.y > 0 || top + threadIdx.x >= rows.count) return;
    gk_moments total = {};
    for (int s = 0; s < 32; s++) gk_join_moments(&total, &shares[threadIdx.x][s]);
    moments[top + threadIdx.x] = total;
}

// The unweighted moments of one-byte values are whole numbers below 2^53, so any order adds them
// exactly.
static __global__ void __launch_bounds__(THREADS, 3)
    find_byte_moments(const __grid_constant__ gk_source from, gk_patches patches,
                      gk_moments *moments) {
    __shared__ int sums[3][MOST_PATCH_ROWS];
    if (threadIdx.x < MOST_PATCH_ROWS)
        sums[0][threadIdx.x] = sums[1][threadIdx.x] = sums[2][threadIdx.x] = 0;
    __syncthreads();
    const bool is_signed = from.rows.type == GK_I8;
    gk_patch at(from, patches);
    for (int repeat = 0; repeat < patches.repeats; repeat++, at.first += patches.features()) {
        gk_for_each_line(from, patches, at, [&](int row, int, const unsigned(&codes)[8], unsigned) {
            int first = 0, second = 0, negatives = 0;
#pragma unroll
            for (const unsigned word : codes) {
                first = int(__dp4a(word, 0x01010101U, unsigned(first)));
                second = is_signed ? __dp4a(int(word), int(word), second)
                                   : int(__dp4a(word, word, unsigned(second)));
                negatives += is_signed ? __popc(word & 0x80808080U) : 0;
            }
            gk_add_for_row(from, &sums[0][row], first - 256 * negatives);
            gk_add_for_row(from, &sums[1][row], second);
            gk_add_for_row(from, &sums[2][row], negatives);
        });
    }
    __syncthreads();
    if (threadIdx.x >= patches.rows() || at.top + threadIdx.x >= from.rows.count) return;
    gk_moments *own = moments + at.top + threadIdx.x;
    atomicAdd(&own->first, double(sums[0][threadIdx.x]));
    atomicAdd(&own->second, double(sums[1][threadIdx.x]));
    if (sums[2][threadIdx.x]) atomicAdd(&own->negatives, double(sums[2][threadIdx.x]));
}

gk_status gk_cuda_measure(gk_call *call, const gk_metric *metric, const gk_rows *rows,
                          int64_t features, const double *weights, gk_moments *moments) {
    if ((rows->type <= GK_U8 || rows->type == GK_TWO_BIT) && !rows->maps && !metric->skips &&
        !weights && features >= BYTE_LINE) {
        const gk_source from = {*metric, *rows, features, 0, UINT8_MAX, nullptr, nullptr};
        const gk_patches patches = gk_plan_patches(call, from);
        GK_TRY(call->backend->memory->zero(call, moments, rows->count * int64_t(sizeof *moments)));
        find_byte_moments<<<patches.blocks, THREADS, 0, gk_stream(call)>>>(from, patches, moments);
        return gk_launched();
    }
    find_moments<<<unsigned(gk_ceil_div(rows->count, 32)), dim3(32, 32), 0, gk_stream(call)>>>(
        *metric, *rows, features, weights, moments);
    return gk_launched();
}

// A thread takes one column for PROJECTED_ROWS rows, so each entry of the matrix serves them all.
constexpr int PROJECTED_ROWS = 4;

static __global__ void project(gk_rows rows, int64_t features, const double *matrix, int64_t pitch,
                               int64_t columns, gk_wide *out) {
    const int64_t items = gk_ceil_div(rows.count, PROJECTED_ROWS) * columns;
    for (int64_t at = gk_thread_index(); at < items; at += gk_thread_count()) {
        const int64_t top = at / columns * PROJECTED_ROWS, column = at % columns;
        gk_wide sums[PROJECTED_ROWS] = {};
        for (int64_t k = 0; k < features; k += LINE) {
            double entries[LINE];
#pragma unroll
            for (int i = 0; i < LINE; i++)
                entries[i] = k + i < features ? matrix[(k + i) * pitch + column] : 0;
#pragma unroll
            for (int r = 0; r < PROJECTED_ROWS; r++) {
                double values[LINE];
                read_line({}, rows, gk_min(top + r, rows.count - 1), k, features, values);
#pragma unroll
                for (int i = 0; i < LINE; i++)
                    if (k + i < features) gk_wide_add_product(sums + r, values[i], entries[i]);
            }
        }
#pragma unroll
        for (int r = 0; r < PROJECTED_ROWS; r++)
            if (top + r < rows.count) out[(top + r) * columns + column] = sums[r];
    }
}

gk_status gk_cuda_project(gk_call *call, const gk_rows *rows, int64_t features,
                          const double *matrix, int64_t pitch, int64_t columns, gk_wide *out) {
    project<<<gk_blocks_for(call, gk_ceil_div(rows->count, PROJECTED_ROWS) * columns, 256), 256, 0,
              gk_stream(call)>>>(*rows, features, matrix, pitch, columns, out);
    return gk_launched();
}
