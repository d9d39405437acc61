// The guarded product to float32's accuracy, on int8 tensor cores.
//
// A row is scaled to 24-bit integers q = 2^16 h + 2^8 m + l, in three signed bytes. Six of the
// nine products of bytes are summed, exactly; what the other three could add is bounded.
#include "distance/gram.cuh"

enum { HIGH, MIDDLE, LOW, LIMBS };
constexpr float LARGEST_Q = 8.3e6f;    // Just under 127 in every byte.
constexpr float WIDEST_VALUE = 1e15f;  // Squares between this and its inverse fit float32.
constexpr double ANGLE_ERROR = 5.8e-6; // A row's share of an angle's absolute bound.

struct row_sums {
    unsigned largest;           // The high bits of a double, which order as the magnitudes do.
    unsigned excused;           // Nonzero if the row is not owed exact results (may_be_owed).
    unsigned long long squares; // Of q.
    unsigned long long small;   // Of m and of l.
};

// The terms are those of docs/internals/guard.md, in its order.
static __device__ gk_row_terms<float> row_terms(const row_sums &sums, double scale, double features,
                                                const gk_centred &from) {
    const double unit = scale * scale, norm = unit * double(sums.squares);
    const double error =
        unit * (2.6e5 * features + 257 * double(sums.small) + 0x1p23) + 6 * 0x1p-24 * norm;
    // An angle's bound is absolute, which the threshold alone does not keep for opposite rows.
    const bool usable = scale > 0 && (from.metric.finish != GK_ANGLE || error <= ANGLE_ERROR);
    const double threshold = usable ? error / from.tolerance : NAN;
    if (!from.metric.is_dot) return {float(scale * 0x1p12), float(norm), float(threshold)};
    const bool zeros = !sums.excused && !sums.largest;
    return {float(scale * 0x1p12), 0, float(gk_dot_threshold(threshold, norm, zeros))};
}

static __global__ void __launch_bounds__(READER_THREADS, 2)
    pack_limbs(const __grid_constant__ gk_centred from, gk_plane_storage to) {
    __shared__ row_sums rows[32];
    static_assert(SLOTS * LINE == SLAB_ROW, "a line lies together in its slab, in every row alike");
    const gk_reader own(gk_is_row_major(&from.rows) ? SLOTS : 4); // Four lanes store a sector.
    const int height = 32 / from.teams, first = own.row / height * SLAB_ROW + own.slot;
    row_sums &sums = rows[own.row % height];
    const int64_t row = int64_t(blockIdx.x) * height + own.row % height;
    const int64_t start = blockIdx.y * from.split_features;
    const int64_t end = gk_min(start + from.split_features, int64_t(to.slabs) * SLAB_ROW);
    if (first == 0) sums = {};
    __syncthreads();

    double values[LINE];
    bool owed = may_be_owed(from);
    unsigned largest = 0;
    for (int64_t k = start + first; k < end; k += from.teams * SLAB_ROW) {
        read_centred(from, row, k, end, values, &owed);
#pragma unroll
        for (const double value : values)
            largest = max(largest, unsigned(__double2hiint(value)) & 0x7fffffffU);
    }
    atomicMax(&sums.largest, largest);
    if (!owed) atomicOr(&sums.excused, 1U);
    __syncthreads();

    // Outside this range, the float32 arithmetic on the results could overflow or underflow.
    const double size = __hiloint2double(int(sums.largest), -1);
    const bool usable = size > 1 / WIDEST_VALUE && size < WIDEST_VALUE && sums.excused;
    const double scale = usable ? size / LARGEST_Q : 0, inverse = usable ? 1 / scale : 0;
    unsigned long long squares = 0;
    int small = 0;
    for (int64_t k = start + first; k < end; k += from.teams * SLAB_ROW) {
        read_centred(from, row, k, end, values, &owed);
        unsigned bytes[LINE];
#pragma unroll
        for (int i = 0; i < LINE; i++) {
            const int q = __double2loint(fma(values[i], inverse, 0x1.8p52)); // Rounds it.
            squares += (long long)q * q;
            bytes[i] = q + 0x808080U; // Each 128 too high, so that none borrows from the next.
        }

#pragma unroll
        for (int limb = 0; limb < LIMBS; limb++) {
            const auto two = [&](int i) {
                return __byte_perm(bytes[i], bytes[i + 1], 0x62 - 0x11 * limb);
            };
            const int x = int(__byte_perm(two(0), two(2), 0x5410) ^ 0x80808080U);
            const int y = int(__byte_perm(two(4), two(6), 0x5410) ^ 0x80808080U);
            *(int2 *)to.at(row, limb, k / SLAB_ROW, own.slot * LINE) = make_int2(x, y);
            if (limb != HIGH) small = __dp4a(x, x, __dp4a(y, y, small));
        }
    }
    atomicAdd(&sums.squares, squares);
    atomicAdd(&sums.small, (unsigned long long)small);
    __syncthreads();
    if (first == 0)
        ((gk_row_terms<float> *)to.norms)[row * gridDim.y + blockIdx.y] =
            row_terms(sums, scale, double(gk_min(end, from.features) - start), from);
}

// One set of sums serves all six products, least significant first, shifted down between levels.
template <int BREADTH>
static __global__ void __launch_bounds__(THREADS, 2 / BREADTH)
    limb_tiles(const __grid_constant__ gk_tiling tiling, const __grid_constant__ gk_gram_job job) {
    if constexpr (GK_HAS_BREADTH(BREADTH)) {
        gk_tile tile;
        if (!gk_find_tile<BREADTH>(tiling, &tile)) return;
        int sums[64 * BREADTH] = {};
        gk_low_bytes<64 * BREADTH> dropped;
        const auto shift = [&](int level) {
            if (level == 1) return dropped.take(sums);
#pragma unroll
            for (int &sum : sums) sum = (sum + 128) >> 8;
        };
        if (!gk_multiply_tile<false>(tiling, tile, job.product, sums, shift)) return;
#pragma unroll 1
        for (int panel = 0; panel < BREADTH; panel++)
            gk_guarded_epilogue<float>(tiling, job, tile.row, tile.column + panel, [&](int i) {
                return fmaf(float(gk_of_panel(sums, panel, i)), 256, float(dropped.of(panel, i)));
            });
    }
}

static gk_status launch(gk_call *call, const gk_tiling &tiling, gk_gram_job job) {
    // h l, m m and l h; then h m and m h; then h h.
    for (int level = LOW; level >= HIGH; level--) {
        for (int limb = HIGH; limb <= level; limb++) gk_add_term(&job.product, limb, level - limb);
        if (level > HIGH) job.product.level_ends[LOW - level] = job.product.terms;
    }
    return gk_launch_product(call, limb_tiles<1>, limb_tiles<2>, tiling, job);
}

const gk_gram_kernels gk_float_gram = {pack_limbs, launch, SLAB_ROW, LIMBS,
                                       sizeof(gk_row_terms<float>)};
