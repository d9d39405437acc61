// Row switch reads the mask first and then only what it chooses.
#include "series/series.cuh"

static constexpr __host__ __device__ int loads(int64_t unit) {
    return unit == 16 ? 4 : 8;
}

struct switch_planes {
    int64_t count;
    gk_divisor columns; // Meaningful if a row is shorter than a block's share.
};

// A block takes consecutive units of one plane (the last two axes), however they fall into rows.
template <class Unit>
static __global__ void __launch_bounds__(THREADS)
    switch_units_kernel(const __grid_constant__ gk_switch_job job, const switch_planes planes) {
    constexpr int LOADS = loads(sizeof(Unit)), SHARE = LOADS * THREADS;
    const int axis = job.out.ndim - 2;
    // The planner's blocks have at most 2^30 units, so 32 bits are enough.
    const unsigned rows = unsigned(job.out.shape[axis]);
    const unsigned columns = unsigned(job.out.shape[axis + 1]);
    const unsigned share = blockIdx.x / unsigned(planes.count);
    const unsigned plane = blockIdx.x - share * unsigned(planes.count);
    const unsigned first_row = share * SHARE / columns, first_column = share * SHARE % columns;

    unsigned row[LOADS], column[LOADS];
#pragma unroll
    for (int j = 0; j < LOADS; j++) {
        const unsigned ahead = first_column + j * THREADS + threadIdx.x;
        const unsigned down = columns < SHARE ? planes.columns.quotient(ahead) : ahead >= columns;
        row[j] = first_row + down;
        column[j] = ahead - down * columns;
    }
    const auto origin = [&](const gk_array &array) {
        return array.data + gk_offset(&array, 0, axis, plane);
    };
    const auto offset = [&](const gk_array &array, int j) {
        return row[j] * array.strides[axis] + column[j] * array.strides[axis + 1];
    };

    uint64_t masks[LOADS];
    const char *mask = origin(job.mask);
    gather(masks, job.mask.itemsize, [&](int j, int, const char **at) {
        *at = mask + offset(job.mask, j);
        return row[j] < rows;
    });

    const uint64_t truth = gk_truth_bits(&job.mask);
    const char *if_true = origin(job.if_true), *if_false = origin(job.if_false);
    char *out = origin(job.out);
    Unit units[LOADS];
    bool moves[LOADS]; // What is chosen from `out` itself stays where it is.
#pragma unroll
    for (int j = 0; j < LOADS; j++) {
        const char *from = masks[j] & truth ? if_true + offset(job.if_true, j)
                                            : if_false + offset(job.if_false, j);
        moves[j] = row[j] < rows && from != out + offset(job.out, j);
        if (moves[j]) units[j] = *(const Unit *)from;
    }
#pragma unroll
    for (int j = 0; j < LOADS; j++)
        if (moves[j]) *(Unit *)(out + offset(job.out, j)) = units[j];
}

constexpr int WARP_BYTES = 32 * loads(16) * 16;

// Long contiguous rows of any length go 16 bytes at a time. A warp takes a stretch of one row, and
// the first warp also the bytes before the first aligned vector and after the last.
static __global__ void __launch_bounds__(THREADS)
    switch_rows_kernel(const __grid_constant__ gk_switch_job job, unsigned warps_in_row) {
    const unsigned lane = threadIdx.x % 32, warp = blockIdx.x * (THREADS / 32) + threadIdx.x / 32;
    const unsigned row = warp / warps_in_row, stretch = warp % warps_in_row;
    if (row >= job.out.shape[0]) return;
    uint64_t mask[1];
    gather(mask, job.mask.itemsize, [&](int, int, const char **at) {
        *at = job.mask.data + row * job.mask.strides[0];
        return true;
    });
    const char *from = mask[0] & gk_truth_bits(&job.mask)
                           ? job.if_true.data + row * job.if_true.strides[0]
                           : job.if_false.data + row * job.if_false.strides[0];
    char *to = job.out.data + row * job.out.strides[0];
    if (from == to) return;

    const unsigned bytes = unsigned(job.out.shape[1] * job.out.itemsize);
    const unsigned head = -uintptr_t(to) % 16, tail = bytes - (bytes - head) % 16;
    const unsigned first = head + stretch * WARP_BYTES + lane * 16;
    const unsigned end = lane < 16 ? lane : tail + lane - 16;
    const bool has_end = stretch == 0 && end < (lane < 16 ? head : bytes);
    const char byte = has_end ? from[end] : 0;
    uint4 vectors[loads(16)];
#pragma unroll
    for (unsigned j = 0, at = first; j < loads(16); j++, at += 32 * 16)
        if (at < tail) vectors[j] = *(const uint4 *)(from + at);
#pragma unroll
    for (unsigned j = 0, at = first; j < loads(16); j++, at += 32 * 16)
        if (at < tail) *(uint4 *)(to + at) = vectors[j];
    if (has_end) to[end] = byte;
}

// Whether the array's rows are contiguous, and each lies as far from alignment as that of `out`.
static bool has_rows_like(const gk_array &array, const gk_array &out) {
    const uintptr_t shift = uintptr_t(array.data) - uintptr_t(out.data);
    return array.strides[1] == out.itemsize && shift % 16 == 0 &&
           (array.strides[0] - out.strides[0]) % 16 == 0;
}

static gk_status switch_units(gk_call *call, const gk_switch_job *job) {
    const gk_array *out = &job->out;
    const int axis = out->ndim - 2, share = loads(out->itemsize) * THREADS;
    const switch_planes planes = {gk_extent(out, 0, axis),
                                  gk_divisor(int(gk_min(out->shape[axis + 1], share)))};
    const int64_t blocks = planes.count * gk_ceil_div(gk_extent(out, axis, out->ndim), share);
    const auto kernel = out->itemsize == 16  ? switch_units_kernel<uint4>
                        : out->itemsize == 8 ? switch_units_kernel<uint64_t>
                        : out->itemsize == 4 ? switch_units_kernel<uint32_t>
                        : out->itemsize == 2 ? switch_units_kernel<uint16_t>
                                             : switch_units_kernel<uint8_t>;
    kernel<<<unsigned(blocks), THREADS, 0, gk_stream(call)>>>(*job, planes);
    return gk_launched();
}

gk_status gk_cuda_row_switch(gk_call *call, const gk_switch_job *job) {
    const gk_array &out = job->out;
    const int64_t bytes = out.shape[1] * out.itemsize;
    // Shorter rows leave lanes idle, which costs more the wider the units are that could fill them.
    const bool long_rows = out.ndim == 2 && bytes >= (out.itemsize < 4 ? 256 : WARP_BYTES / 2);
    if (!long_rows || job->mask.strides[1] != 0 || !has_rows_like(out, out) ||
        !has_rows_like(job->if_true, out) || !has_rows_like(job->if_false, out))
        return switch_units(call, job);
    const unsigned warps_in_row = unsigned(gk_ceil_div(bytes, WARP_BYTES));
    const auto blocks = unsigned(gk_ceil_div(out.shape[0] * warps_in_row, THREADS / 32));
    switch_rows_kernel<<<blocks, THREADS, 0, gk_stream(call)>>>(*job, warps_in_row);
    return gk_launched();
}
