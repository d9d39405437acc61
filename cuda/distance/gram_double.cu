// The guarded product in float64, on the tensor cores that Ampere introduced.
#include "distance/gram.cuh"
#include "distance/runs.cuh"

constexpr int GRAM_RUN = 1024; // Features that the tensor cores add in a row.

// A slab is [feature][row], with rows permuted so that a fragment's four features meet in no bank.
static __device__ __forceinline__ int in_slab(int feature, int row) {
    return feature * TILE + (row ^ feature % 4 * 4);
}

static __global__ void __launch_bounds__(PACK_THREADS)
    pack_centred(const __grid_constant__ gk_centred from, int steps, char *packed,
                 gk_row_terms<double> *terms) {
    __shared__ double norms[SLOTS][32];
    __shared__ bool fractions[SLOTS][32];
    const int lane = int(threadIdx.x % 32), slot = int(threadIdx.x / 32);
    const int64_t row = int64_t(blockIdx.x) * 32 + lane, depth = int64_t(steps) * DOUBLE_GRAM_STEP;
    const int64_t start = blockIdx.y * from.features_per_part;
    const int64_t end = gk_min(start + from.features_per_part, depth);
    bool fraction = false;
    gk_wide squares = {0, 0};
    for (int64_t k = start + slot * RUN; k < end; k += SLOTS * RUN) {
        double values[RUN], run = 0;
        read_centred(from, row, k, values, &fraction);
        double *to = (double *)packed + (row / TILE * depth + k) * TILE;
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            to[in_slab(i, int(row % TILE))] = values[i];
            run = fma(values[i], values[i], run);
        }
        gk_wide_add(&squares, run);
    }
    norms[slot][lane] = gk_wide_value(squares);
    fractions[slot][lane] = fraction;
    __syncthreads();
    if (slot > 0) return;

    double norm = 0;
    for (int other = 0; other < SLOTS; other++) {
        norm += norms[other][lane];
        fraction |= fractions[other][lane];
    }
    const bool usable = norm > 1e-280 && norm < 1e300 && may_be_inexact(from, fraction);
    const double error =
        double(gk_min(end - start, GRAM_RUN) + 64) * 0x1p-53 * norm; // docs/guard.md
    terms[int64_t(blockIdx.y) * gridDim.x * 32 + row] = {1, norm, usable ? error / 7e-13 : NAN};
}

// Sixteen rows x eight columns x eight features.
static __device__ __forceinline__ void multiply([[maybe_unused]] double *s,
                                                [[maybe_unused]] const double (&a)[4],
                                                [[maybe_unused]] const double (&b)[2]) {
#if __CUDA_ARCH__ >= 900
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0,%1,%2,%3},{%4,%5,%6,%7},{%8,%9},"
        "{%0,%1,%2,%3};"
        : "+d"(s[0]), "+d"(s[1]), "+d"(s[2]), "+d"(s[3])
        : "d"(a[0]), "d"(a[1]), "d"(a[2]), "d"(a[3]), "d"(b[0]), "d"(b[1]));
#elif __CUDA_ARCH__ >= 800
#pragma unroll
    for (int i = 0; i < 4; i++)
        asm("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1},{%2},{%3},{%0,%1};"
            : "+d"(s[i % 2 * 2]), "+d"(s[i % 2 * 2 + 1])
            : "d"(a[i]), "d"(b[i / 2]));
#else
    __trap(); // gk_cuda_rate keeps Turing's code from here.
#endif
}

static __global__ void __launch_bounds__(THREADS, 1)
    double_tiles(const __grid_constant__ gk_tiling tiling,
                 const __grid_constant__ gk_gram_job<double> job) {
    constexpr int RUN_STEPS = GRAM_RUN / DOUBLE_GRAM_STEP;
    gk_tile tile;
    if (!gk_find_tile(tiling, &tile) || gk_given_up(job.guard)) return;
    const int feature = int(threadIdx.x % 4), line = int(threadIdx.x % 32 / 4);
    const int row = int(threadIdx.x / 32) * WARP_ROWS + line;
    double sums[64] = {};
    gk_totals<double> totals;
    gk_pipeline<SLAB, TENSOR_STAGES>(
        tile.steps,
        [&](int step) {
            return gk_slabs{job.packed.a + (tile.row * tiling.steps + tile.first + step) * SLAB,
                            job.packed.b + (tile.column * tiling.steps + tile.first + step) * SLAB};
        },
        [&](int step, gk_slabs slabs) {
            if (step > 0 && step % RUN_STEPS == 0) totals.end_run(sums, step == RUN_STEPS);
#pragma unroll
            for (int k = 0; k < DOUBLE_GRAM_STEP; k += 8) {
                const double *x = (const double *)slabs.a + k * TILE;
                const double *y = (const double *)slabs.b + k * TILE;
                const int upper = in_slab(feature, row), lower = in_slab(feature, row + 8);
                const double a[4] = {x[upper], x[lower], x[upper + 4 * TILE], x[lower + 4 * TILE]};
#pragma unroll
                for (int n = 0; n < TILE / 8; n++) {
                    const int at = in_slab(feature, n % 2 * 8 + line) + n / 2 * 16;
                    multiply(sums + 4 * n, a, {y[at], y[at + 4 * TILE]});
                }
            }
        });
    if (tile.steps > RUN_STEPS) totals.add_to(sums);
    gk_emit_guarded(tiling, tile, job, [&](int i) { return sums[i]; });
}

gk_status gk_gram_double(gk_call *call, const gk_block *block, const gk_tiling &tiling,
                         gk_centred source, const gk_guard &guard) {
    return gk_run_gram<double>(call, block, tiling, source, guard, 1, pack_centred, double_tiles);
}
