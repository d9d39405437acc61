// Several sums of bits over short rows, made and finished together.
//
// In most tiles a pair has room for one sum, so its sums would meet in memory, and with few
// features that takes longer than making them. Here a warp takes only 16 x 32 pairs. It reads its
// fragments straight from the packed rows, which are [panel][plane][fragment][TILE][32 bytes].
#include "distance/integer.cuh"

constexpr int ROWS = 16, COLUMNS = 32, WARPS = THREADS / 32;
constexpr int ROW_PAIRS = GK_FRAGMENT_BITS / 64; // Of words, in a fragment's row.

// Adds the products of 16 rows with 8 columns, in the layout of tensor.cuh.
static __device__ __forceinline__ void multiply(int *s, const uint2 *a, const uint2 *b) {
    const int lane = int(threadIdx.x % 32);
#if __CUDA_ARCH__ >= 800 && __CUDA_ARCH__ < 1000
    const uint2 upper = __ldg(a + lane), lower = __ldg(a + 32 + lane), column = __ldg(b + lane);
    asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc"
        " {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},{%0,%1,%2,%3};"
        : "+r"(s[0]), "+r"(s[1]), "+r"(s[2]), "+r"(s[3])
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(column.x), "r"(column.y));
#else
#pragma unroll
    for (int at = 0; at < 4 * ROW_PAIRS; at++) {
        const uint2 x = __ldg(a + (lane / 4 + at % 4 / 2 * 8) * ROW_PAIRS + at / 4),
                    y = __ldg(b + (lane % 4 * 2 + at % 2) * ROW_PAIRS + at / 4);
        s[at % 4] += __popc(x.x & y.x) + __popc(x.y & y.y);
    }
#endif
}

// One sum of the pairs from (top, left) on. `rows` and `columns` are their first fragments.
static __device__ __forceinline__ void make_sum(const integer_job &job, int fragments, int64_t top,
                                                int64_t left, const uint2 *rows,
                                                const uint2 *columns, int (&s)[16]) {
    const gk_product &product = job.product;
    constexpr int PITCH = TILE * ROW_PAIRS;
#pragma unroll 1
    for (int term = 0; term < product.terms; term++) {
        const uint2 *a = rows + product.places[GK_A][term] * fragments * PITCH,
                    *b = columns + product.places[GK_B][term] * fragments * PITCH;
#pragma unroll 2
        for (int k = 0; k < fragments; k++, a += PITCH, b += PITCH) {
#pragma unroll
            for (int n = 0; n < COLUMNS / 8; n++) multiply(s + 4 * n, a, b + 8 * n * ROW_PAIRS);
        }
        if (term + 1 != product.level_ends[0]) continue;
#pragma unroll
        for (int &value : s) value *= job.ratio;
    }
    if (!job.norms[GK_A]) return;
    const int *a_norms = (const int *)job.norms[GK_A] + top + threadIdx.x % 32 / 4,
              *b_norms = (const int *)job.norms[GK_B] + left + threadIdx.x % 4 * 2;
#pragma unroll
    for (int i = 0; i < 16; i++)
        s[i] = a_norms[i % 4 / 2 * 8] + b_norms[i / 4 * 8 + i % 2] - 2 * s[i];
}

// Widens a bound by the error of a finish in float32, relative or absolute. It is for distances
// that are never negative.
static __device__ __forceinline__ float loosen(double bound) {
    constexpr float SLACK = 3e-5f;
    return bound < 0 ? -1 : fmaf(float(bound), 1 + SLACK, SLACK);
}

// A bit for each of a lane's pairs that a search may want, which are few. float32 holds the sums
// exactly, and rules most out sooner. `bounds` are those of the lane's column, and of row `lane`.
template <class Read>
static __device__ __forceinline__ unsigned near_pairs(const gk_metric &metric, float2 bounds,
                                                      Read read) {
    unsigned near = 0;
    const auto test = [&](auto is_within) {
#pragma unroll 4
        for (int r = 0; r < ROWS; r++) {
            float s[GK_MAX_SUMS];
            read(r, s);
            const float bound = fmaxf(bounds.x, __shfl_sync(ALL_LANES, bounds.y, r));
            near |= unsigned(is_within(s, bound)) << r;
        }
    };
    // The commonest finishes are tested without the branches of gk_finish and of its divisions.
    if (gk_is_plain_finish(metric.finish)) {
        const float total = float(metric.weights.total);
        bounds = {gk_sum_within(&metric, bounds.x), gk_sum_within(&metric, bounds.y)};
        test([&](const float *s, float most) {
            return s[0] * total <= most * (!metric.rescale ? total : metric.weighted ? s[2] : s[1]);
        });
    } else if (metric.step == GK_COSINE_SUMS) {
        test([](const float *s, float bound) { return 1 - s[0] * rsqrtf(s[1] * s[2]) <= bound; });
    } else if (metric.step == GK_CORRELATION_SUMS) {
        test([](const float *s, float bound) {
            const float a = gk_determinant(s[5], s[1], s[3], s[3]),
                        b = gk_determinant(s[5], s[2], s[4], s[4]);
            return 1 - gk_determinant(s[5], s[0], s[3], s[4]) * rsqrtf(a * b) <= bound;
        });
    } else {
        const gk_row_totals unused = {};
        test([&](const float *s, float bound) {
            return gk_finish(&metric, s, &unused, &unused) <= bound;
        });
    }
    return near;
}

// Neighbouring warps lie `height` above one another, and so share their columns in L1.
static __global__ void __launch_bounds__(THREADS, 4)
    fragment_sums(const __grid_constant__ gk_metric metric,
                  const __grid_constant__ gk_epilogue epilogue,
                  const __grid_constant__ integer_jobs jobs, int fragments, unsigned height) {
    const unsigned lane = threadIdx.x % 32, warp = blockIdx.x * WARPS + threadIdx.x / 32;
    const unsigned across = unsigned(gk_ceil_div(epilogue.columns, COLUMNS));
    const int64_t top = int64_t(warp / height / across * height + warp % height) * ROWS,
                  left = int64_t(warp / height % across) * COLUMNS, j = left + lane;
    if (top >= epilogue.rows || left + COLUMNS <= top + epilogue.skip) return;

    // The sums wait in shared memory, their columns permuted so that no two lanes meet in a bank.
    uint16_t *staged = (uint16_t *)gk_stages + threadIdx.x / 32 * metric.sums * ROWS * COLUMNS;
    const auto place = [&](int which, unsigned r, unsigned c) {
        return staged + (which * ROWS + r) * COLUMNS + (c ^ r / 2 % 4 * 8);
    };
    const auto first = [&](gk_side side, int64_t row) {
        const gk_product &product = jobs.of[0].product;
        return (const uint2 *)product.values[side] +
               (row / TILE * product.planes * fragments * TILE + row % TILE) * ROW_PAIRS;
    };
    const uint2 *rows = first(GK_A, top), *columns = first(GK_B, left);
#pragma unroll 1
    for (int which = 0; which < metric.sums; which++) {
        int s[16] = {};
        make_sum(jobs.of[which], fragments, top, left, rows, columns, s);
#pragma unroll
        for (int i = 0; i < 16; i += 2)
            *(unsigned *)place(which, lane / 4 + i % 4 * 4, i / 4 * 8 + lane % 4 * 2) =
                jobs.of[which].sign * (s[i] + s[i + 1] * 65536U);
    }
    __syncwarp();

    const auto read = [&](int r, auto &sums) {
#pragma unroll
        for (int which = 0; which < GK_MAX_SUMS; which++)
            sums[which] = which < 2 || which < metric.sums ? *place(which, r, lane) : 0;
    };
    const int count =
        int(gk_max(gk_min(gk_min(epilogue.rows, j + 1 - epilogue.skip) - top, ROWS), 0));
    unsigned wanted = j < epilogue.columns ? (1U << count) - 1 : 0;
    if (metric.finish == GK_POWER_ROOT || gk_needs_totals(&metric)) __builtin_unreachable();
    if (epilogue.kind == GK_SELECT) {
        const gk_selection *selection = &epilogue.selection;
        const float2 bounds = {
            loosen(gk_column_bound(selection, gk_min(j, epilogue.columns - 1))),
            loosen(gk_selection_bound(selection, gk_min(top + lane % ROWS, epilogue.rows - 1)))};
        wanted &= near_pairs(metric, bounds, read);
    }
#pragma unroll 1
    for (; wanted; wanted &= wanted - 1) {
        const int r = __ffs(int(wanted)) - 1;
        double sums[GK_MAX_SUMS];
        read(r, sums);
        gk_apply_epilogue(&metric, &epilogue, 0, top + r, j, sums);
    }
}

gk_status gk_launch_fragments(gk_call *call, const gk_block *block, const integer_jobs &jobs) {
    const int64_t down = gk_ceil_div(block->epilogue.rows, ROWS), height = gk_min(down, 4);
    const int64_t warps = gk_round_up(down, height) * gk_ceil_div(block->epilogue.columns, COLUMNS);
    const int bytes = block->metric.sums * int(sizeof(uint16_t[WARPS][ROWS][COLUMNS]));
    GK_CUDA_TRY(cudaFuncSetAttribute(fragment_sums, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                     sizeof(uint16_t[GK_MAX_SUMS][WARPS][ROWS][COLUMNS])));
    fragment_sums<<<unsigned(gk_ceil_div(warps, WARPS)), THREADS, bytes, gk_stream(call)>>>(
        block->metric, block->epilogue, jobs, int(gk_ceil_div(block->features, GK_FRAGMENT_BITS)),
        unsigned(height));
    return gk_launched();
}
