// The guarded product to float32's accuracy, on int8 tensor cores.
//
// A row is scaled to 24-bit integers q = 2^16 h + 2^8 m + l, in three signed bytes. Six of the
// nine products of bytes are summed, exactly; what the other three could add is bounded.
#include "distance/gram.cuh"

enum { HIGH, MIDDLE, LOW, LIMBS };
constexpr float LARGEST_Q = 8.3e6f; // Just under 127 in every byte.

struct row_sums {
    unsigned largest;           // The bits of a float, which order as the magnitudes do.
    unsigned fraction;          // Whether any stored value is one.
    unsigned long long squares; // Of q.
    unsigned long long small;   // Of m and of l.
};

// The terms are those of docs/guard.md, in its order.
static __device__ gk_row_terms<float> row_terms(const row_sums &sums, double scale, double features,
                                                bool usable) {
    const double unit = scale * scale, norm = unit * double(sums.squares);
    const double error =
        unit * (2.6e5 * features + 257 * double(sums.small) + 0x1p23) + 6 * 0x1p-24 * norm;
    return {float(scale * 0x1p12), float(norm), usable ? float(error / 7e-6) : NAN};
}

static __global__ void __launch_bounds__(PACK_THREADS)
    pack_limbs(const __grid_constant__ gk_centred from, int steps, char *packed,
               gk_row_terms<float> *terms) {
    __shared__ row_sums rows[32];
    row_sums &sums = rows[threadIdx.x % 32];
    const int64_t row = int64_t(blockIdx.x) * 32 + threadIdx.x % 32;
    const int64_t start = blockIdx.y * from.features_per_part;
    const int64_t end = gk_min(start + from.features_per_part, int64_t(steps) * FLOAT_GRAM_STEP);
    if (threadIdx.x < 32) sums = {};
    __syncthreads();

    double values[RUN];
    bool fraction = false;
    unsigned largest = 0;
    for (int64_t k = start + threadIdx.x / 32 * RUN; k < end; k += SLOTS * RUN) {
        read_centred(from, row, k, values, &fraction);
#pragma unroll
        for (const double value : values)
            largest = max(largest, __float_as_uint(float(value)) & 0x7fffffffU);
    }
    atomicMax(&sums.largest, largest);
    if (fraction) atomicOr(&sums.fraction, 1U);
    __syncthreads();

    // Outside this range, the float32 arithmetic on the results could overflow or underflow.
    const float size = __uint_as_float(sums.largest);
    const bool usable = size > 1e-15f && size < 1e15f && may_be_inexact(from, sums.fraction);
    const double scale = usable ? size / LARGEST_Q : 0, inverse = 1 / scale;
    unsigned long long squares = 0;
    int small = 0;
    for (int64_t k = start + threadIdx.x / 32 * RUN; k < end; k += SLOTS * RUN) {
        read_centred(from, row, k, values, &fraction);
        unsigned words[LIMBS][2] = {};
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            const int q = usable ? __double2int_rn(values[i] * inverse) : 0;
            squares += (long long)q * q;
            const unsigned limbs = (q + 0x808080) ^ 0x808080; // Signed bytes, without carries.
#pragma unroll
            for (int limb = 0; limb < LIMBS; limb++)
                words[limb][i / 4] |= (limbs >> 8 * (LOW - limb) & 0xff) << i % 4 * 8;
        }
        char *to = packed + (row / TILE * steps + k / FLOAT_GRAM_STEP) * LIMBS * SLAB +
                   gk_in_slab(int(row % TILE), int(k % FLOAT_GRAM_STEP));
#pragma unroll
        for (int limb = 0; limb < LIMBS; limb++) {
            const int x = int(words[limb][0]), y = int(words[limb][1]);
            *(int2 *)(to + limb * SLAB) = make_int2(x, y);
            if (limb != HIGH) small = __dp4a(x, x, __dp4a(y, y, small));
        }
    }
    atomicAdd(&sums.squares, squares);
    atomicAdd(&sums.small, (unsigned long long)small);
    __syncthreads();
    if (threadIdx.x < 32)
        terms[int64_t(blockIdx.y) * gridDim.x * 32 + row] =
            row_terms(sums, scale, double(gk_min(end, from.features) - start), usable);
}

// One set of sums serves all six products, least significant first, shifted down between levels.
static __global__ void __launch_bounds__(THREADS, 2)
    limb_tiles(const __grid_constant__ gk_tiling tiling,
               const __grid_constant__ gk_gram_job<float> job) {
    gk_tile tile;
    if (!gk_find_tile(tiling, &tile) || gk_given_up(job.guard)) return;
    const int depth = tile.steps;
    const gk_slabs start = {job.packed.a + (tile.row * tiling.steps + tile.first) * LIMBS * SLAB,
                            job.packed.b +
                                (tile.column * tiling.steps + tile.first) * LIMBS * SLAB};
    int sums[64] = {};
    unsigned remainders[16] = {}; // The byte that the second shift drops from each sum.
    gk_pipeline<SLAB, TENSOR_STAGES>(
        6 * depth,
        [&](int step) {
            // Level 2 is h l, m m, l h for each slab in turn; then h m, m h; then h h.
            const int level = step < 3 * depth ? 2 : step < 5 * depth ? 1 : 0;
            const int slab = level == 2   ? step / 3
                             : level == 1 ? (step - 3 * depth) / 2
                                          : step - 5 * depth;
            const int limb = level == 2 ? step % 3 : level == 1 ? (step - 3 * depth) % 2 : 0;
            return gk_slabs{start.a + (slab * LIMBS + limb) * SLAB,
                            start.b + (slab * LIMBS + level - limb) * SLAB};
        },
        [&](int step, gk_slabs slabs) {
            gk_multiply<false>(sums, slabs);
            if (step + 1 == 3 * depth) {
#pragma unroll
                for (int &sum : sums) sum = (sum + 128) >> 8;
            } else if (step + 1 == 5 * depth) {
#pragma unroll
                for (int i = 0; i < 64; i++) {
                    remainders[i / 4] |= (sums[i] & 0xffU) << i % 4 * 8;
                    sums[i] >>= 8;
                }
            }
        });
    gk_emit_guarded(tiling, tile, job, [&](int i) {
        return fmaf(float(sums[i]), 256, float(remainders[i / 4] >> i % 4 * 8 & 0xff));
    });
}

gk_status gk_gram_float(gk_call *call, const gk_block *block, const gk_tiling &tiling,
                        gk_centred source, const gk_guard &guard) {
    return gk_run_gram<float>(call, block, tiling, source, guard, LIMBS, pack_limbs, limb_tiles);
}
