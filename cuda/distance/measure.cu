// Sums along single rows, which some metrics need before they form pairs.
#include "distance/distance.cuh"

// A thread block takes 32 rows. Whatever their layout, share s of a row is its features s, s + 32
// and so on, which fixes the order of additions.
static __global__ void __launch_bounds__(32 * 32)
    find_moments(gk_rows rows, int64_t features, const double *weights, gk_moments *moments) {
    __shared__ gk_moments shares[32][33];
    const bool along = gk_is_row_major(&rows);
    const unsigned line = along ? threadIdx.y : threadIdx.x,
                   share = along ? threadIdx.x : threadIdx.y;
    const int64_t top = int64_t(blockIdx.x) * 32, row = gk_min(top + line, rows.count - 1);
    const double centre = rows.maps ? rows.maps[row].shift : 0;
    gk_wide first = {0, 0}, second = {0, 0};
    double negatives = 0;
#pragma unroll 4
    for (int64_t k = share; k < features; k += 32) {
        const double x = gk_raw(&rows, row, k), y = x - centre, w = weights ? weights[k] : 1;
        gk_wide_add(&first, w * y);
        gk_wide_add(&second, w * (y * y));
        negatives += x < 0;
    }
    shares[line][share] = {gk_wide_value(first), gk_wide_value(second), negatives};
    __syncthreads();
    if (threadIdx.y > 0 || top + threadIdx.x >= rows.count) return;
    gk_moments total = {0, 0, 0};
    for (int s = 0; s < 32; s++) {
        const gk_moments part = shares[threadIdx.x][s];
        total = {total.first + part.first, total.second + part.second,
                 total.negatives + part.negatives};
    }
    moments[top + threadIdx.x] = total;
}

gk_status gk_cuda_measure(gk_call *call, const gk_rows *rows, int64_t features,
                          const double *weights, gk_moments *moments) {
    find_moments<<<unsigned(gk_ceil_div(rows->count, 32)), dim3(32, 32), 0, gk_stream(call)>>>(
        *rows, features, weights, moments);
    return gk_launched();
}

static __global__ void project(gk_rows rows, int64_t features, const double *matrix, int64_t pitch,
                               int64_t columns, gk_wide *out) {
    for (int64_t at = gk_thread_index(); at < rows.count * columns; at += gk_thread_count()) {
        const int64_t row = at / columns, column = at % columns;
        gk_wide sum = {0, 0};
        for (int64_t k = 0; k < features; k++)
            gk_wide_add_product(&sum, gk_raw(&rows, row, k), matrix[k * pitch + column]);
        out[at] = sum;
    }
}

gk_status gk_cuda_project(gk_call *call, const gk_rows *rows, int64_t features,
                          const double *matrix, int64_t pitch, int64_t columns, gk_wide *out) {
    project<<<gk_blocks_for(call, rows->count * columns, 256), 256, 0, gk_stream(call)>>>(
        *rows, features, matrix, pitch, columns, out);
    return gk_launched();
}
