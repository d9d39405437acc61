// Selection. A block takes consecutive units of one plane (the last two axes), however they fall
// into rows. Each thread reads its masks, then only the chosen units, and then writes them.
#include "series.cuh"

namespace {

constexpr __host__ __device__ int loads(int64_t unit) {
    return unit == 16 ? 4 : 8;
}

struct Planes {
    int64_t count;
    Divisor columns; // Meaningful if a row is shorter than a block's share.
};

template <typename Unit>
__global__ void __launch_bounds__(THREADS)
    select_kernel(const __grid_constant__ gk_select_job job, const Planes planes) {
    constexpr int LOADS = loads(sizeof(Unit)), SHARE = LOADS * THREADS;
    const int axis = job.out.ndim - 2;
    // A step of the planner has at most 2^30 units.
    const auto rows = static_cast<unsigned>(job.out.shape[axis]);
    const auto columns = static_cast<unsigned>(job.out.shape[axis + 1]);
    const unsigned share = blockIdx.x / static_cast<unsigned>(planes.count);
    const unsigned plane = blockIdx.x - share * static_cast<unsigned>(planes.count);
    const unsigned first_row = share * SHARE / columns, first_column = share * SHARE % columns;

    unsigned row[LOADS], column[LOADS];
#pragma unroll
    for (int j = 0; j < LOADS; j++) {
        const unsigned ahead = first_column + j * THREADS + threadIdx.x;
        const unsigned down =
            columns < SHARE ? planes.columns.quotient(static_cast<int>(ahead)) : ahead >= columns;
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
    gather(masks, job.mask.itemsize, [&](int j, const char **at) {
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
        if (moves[j]) units[j] = *reinterpret_cast<const Unit *>(from);
    }
#pragma unroll
    for (int j = 0; j < LOADS; j++)
        if (moves[j]) *reinterpret_cast<Unit *>(out + offset(job.out, j)) = units[j];
}

} // namespace

gk_status gk_cuda_select(gk_call *call, const gk_select_job *job) {
    const gk_array *out = &job->out;
    const int axis = out->ndim - 2, share = loads(out->itemsize) * THREADS;
    const Planes planes = {gk_extent(out, 0, axis),
                           Divisor(static_cast<int>(gk_min(out->shape[axis + 1], share)))};
    const int64_t blocks = planes.count * gk_ceil_div(gk_extent(out, axis, out->ndim), share);
    const auto kernel = out->itemsize == 16  ? select_kernel<uint4>
                        : out->itemsize == 8 ? select_kernel<uint64_t>
                        : out->itemsize == 4 ? select_kernel<uint32_t>
                        : out->itemsize == 2 ? select_kernel<uint16_t>
                                             : select_kernel<uint8_t>;
    kernel<<<static_cast<unsigned>(blocks), THREADS, 0, gk_stream(call)>>>(*job, planes);
    return gk_cuda_check(cudaGetLastError());
}
