// The guarded product in float64, on the tensor cores that Ampere introduced.
#include "distance/compensated.cuh"
#include "distance/gram.cuh"

constexpr int DOUBLE_GRAM_K_TILE = SLAB_ROW / sizeof(double);
constexpr int GRAM_RUN = 1024;        // Features that the tensor cores add in a row.
constexpr double LEAST_NORM = 1e-280; // Beside it, what underflows cannot show.

// A slab is [feature][row], with rows permuted so that a fragment's four features meet in no bank.
static __device__ __forceinline__ int in_slab(int feature, int row) {
    return feature * TILE + (row ^ feature % 4 * 4);
}

static __global__ void __launch_bounds__(READER_THREADS, 2)
    pack_centred(const __grid_constant__ gk_centred from, gk_plane_storage packed) {
    __shared__ double norms[SLOTS][32];
    __shared__ bool owing[SLOTS][32];
    const auto [own, slot] = gk_reader(gk_is_row_major(&from.rows) ? 4 : 1);
    const int height = 32 / from.teams, first = own / height * SLOTS * LINE + slot;
    const int64_t row = int64_t(blockIdx.x) * height + own % height;
    const int64_t depth = int64_t(packed.slabs) * DOUBLE_GRAM_K_TILE;
    const int64_t start = blockIdx.y * from.split_features;
    const int64_t end = gk_min(start + from.split_features, depth);
    bool owed = may_be_owed(from);
    gk_wide squares = {0, 0};
    for (int64_t k = start + first; k < end; k += from.teams * SLOTS * LINE) {
        double values[LINE], run = 0;
        read_centred(from, row, k, end, values, &owed);
        double *to = (double *)packed.values + (row / TILE * depth + k - slot) * TILE;
        static_assert(SLOTS == DOUBLE_GRAM_K_TILE, "each of a line's values lies in another slab");
#pragma unroll
        for (int i = 0; i < LINE; i++) {
            if (k + SLOTS * i < end)
                to[SLOTS * TILE * i + in_slab(slot, int(row % TILE))] = values[i];
            run = fma(values[i], values[i], run);
        }
        gk_wide_add(&squares, run);
    }
    norms[slot][own] = gk_wide_value(squares);
    owing[slot][own] = owed;
    __syncthreads();
    if (first > 0) return;

    for (int other = 1; other < from.teams * SLOTS; other++) {
        gk_wide_add(&squares, norms[other % SLOTS][other / SLOTS * height + own]);
        owed &= owing[other % SLOTS][other / SLOTS * height + own];
    }
    const double norm = gk_wide_value(squares);
    const bool usable = norm > LEAST_NORM && norm < GK_GREATEST_NORM && !owed;
    const double error =
        double(gk_min(end - start, GRAM_RUN) + 64) * 0x1p-53 * norm; // docs/internals/guard.md
    gk_row_terms<double> terms = {1, norm, usable ? error / from.tolerance : NAN};
    if (from.metric.is_dot) terms = {1, 0, gk_dot_threshold(terms.threshold, norm, owed)};
    ((gk_row_terms<double> *)packed.norms)[row * gridDim.y + blockIdx.y] = terms;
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
    __trap(); // gk_gpu_rates keeps Turing's code from here.
#endif
}

static __global__ void __launch_bounds__(THREADS, 1)
    double_tiles(const __grid_constant__ gk_tiling tiling,
                 const __grid_constant__ gk_gram_job job) {
    constexpr int RUN_K_TILES = GRAM_RUN / DOUBLE_GRAM_K_TILE;
    gk_tile tile;
    if (!gk_find_tile(tiling, &tile) || gk_given_up(tiling.guard)) return;
    const int feature = int(threadIdx.x % 4), line = int(threadIdx.x % 32 / 4);
    const int row = int(threadIdx.x / 32) * WARP_ROWS + line;
    double sums[64] = {};
    gk_totals<double, 64> totals;
    gk_pipeline<SLAB, TENSOR_STAGES>(
        tile.k_tiles,
        [&](int k_tile) {
            return gk_slabs{job.product.values[GK_A] +
                                (tile.row * tiling.k_tiles + tile.first + k_tile) * SLAB,
                            job.product.values[GK_B] +
                                (tile.column * tiling.k_tiles + tile.first + k_tile) * SLAB};
        },
        [&](int k_tile, gk_slabs slabs) {
            if (k_tile > 0 && k_tile % RUN_K_TILES == 0)
                totals.end_run(sums, k_tile == RUN_K_TILES);
#pragma unroll
            for (int k = 0; k < DOUBLE_GRAM_K_TILE; k += 8) {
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
    if (tile.k_tiles > RUN_K_TILES) totals.add_to(sums);
    gk_guarded_epilogue<double>(tiling, job, tile.row, tile.column, [&](int i) { return sums[i]; });
}

static gk_status launch(gk_call *call, const gk_tiling &tiling, gk_gram_job job) {
    return gk_launch_tiles(call, double_tiles, TENSOR_BYTES, tiling, job);
}

const gk_gram_kernels gk_double_gram = {pack_centred, launch, DOUBLE_GRAM_K_TILE, 1,
                                        sizeof(gk_row_terms<double>)};
