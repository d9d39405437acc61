// The product tile loop: adds up dot products of planes of bytes or bits, on the tensor cores.
//
// A narrow tile is 128 x 128, with two thread blocks on a multiprocessor, so that one's epilogue
// overlaps the other's loop. But each operand that it reads from L2 meets only 128 others, and L2
// cannot feed Hopper's tensor cores at that rate. A wide tile is 256 x 256: each thread block of a
// cluster loads its own 128 rows, and multicasts one of the two panels of columns to both.
#pragma once

#include "distance/tensor.cuh"

constexpr int MOST_TERMS = GK_MAX_PLANES + 1; // Those of a sum, and one of a count.
constexpr int LEVELS = 3;

// A term is the product of one plane of each side. Terms come in levels, between which a kernel may
// scale its sums.
struct gk_product {
    const char *values[2]; // By gk_side, as are `panels` and `places`.
    int panels[2];
    int planes; // In a panel.
    int terms = 0;
    int level_ends[LEVELS - 1] = {};     // How many terms precede the second level, and the third.
    uint16_t places[2][MOST_TERMS] = {}; // Of each term's planes.

    // K-tiles run through the split's slabs for one term after another.
    __device__ const char *slab(const gk_tiling &tiling, const gk_tile &tile, gk_side side,
                                int64_t panel, int k_tile) const {
        const int term = k_tile / tile.k_tiles, index = tile.first + k_tile % tile.k_tiles;
        // A wide tile may reach a panel past the last. No pair of it is wanted, so any will do.
        panel = gk_min(panel, panels[side] - 1);
        return values[side] +
               ((panel * planes + places[side][term]) * tiling.k_tiles + index) * SLAB;
    }
};

static inline gk_product gk_product_of(const gk_block *block, const gk_packed *sides, int planes) {
    return {{sides[GK_A].values, sides[GK_B].values},
            {int(gk_panels(block->a)), int(gk_panels(block->b))},
            planes};
}

static inline void gk_add_term(gk_product *product, int a_place, int b_place) {
    product->places[GK_A][product->terms] = uint16_t(a_place);
    product->places[GK_B][product->terms++] = uint16_t(b_place);
}

constexpr int WIDE_STAGES = 4, WIDE_STAGE_BYTES = 3 * SLAB;
static_assert(WIDE_STAGES * WIDE_STAGE_BYTES <= MOST_HOPPER_BYTES);

template <class Job>
static gk_status gk_launch_product(gk_call *call, void (*narrow)(gk_tiling, Job),
                                   void (*wide)(gk_tiling, Job), const gk_tiling &tiling,
                                   const Job &job) {
    if (tiling.breadth == 1) return gk_launch_tiles(call, narrow, TENSOR_BYTES, tiling, job);
    constexpr int BYTES = WIDE_STAGES * WIDE_STAGE_BYTES;
    cudaLaunchAttribute cluster = {};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {2, 1, 1};
    const cudaLaunchConfig_t launch = {tiling.grid,     dim3(THREADS), BYTES,
                                       gk_stream(call), &cluster,      1};
    GK_CUDA_TRY(cudaFuncSetAttribute(wide, cudaFuncAttributeMaxDynamicSharedMemorySize, BYTES));
    return gk_cuda_check(cudaLaunchKernelEx(&launch, wide, tiling, job));
}

// Adds the tile's terms to `sums`, calling `after_level(0)` and `after_level(1)` as those levels
// end; a level without terms is passed over. False if the guard has given the pass up. Afterwards
// the shared memory is free.
template <bool BITS, class Product, class AfterLevel>
static __device__ __forceinline__ bool gk_multiply_tile(const gk_tiling &tiling,
                                                        const gk_tile &tile, const Product &product,
                                                        int (&sums)[64], AfterLevel after_level) {
    if (gk_given_up(tiling.guard)) return false;
    gk_pipeline<SLAB, TENSOR_STAGES>(
        product.terms * tile.k_tiles,
        [&](int k_tile) {
            return gk_slabs{product.slab(tiling, tile, GK_A, tile.row, k_tile),
                            product.slab(tiling, tile, GK_B, tile.column, k_tile)};
        },
        [&](int k_tile, gk_slabs slabs) {
            gk_multiply<BITS>(sums, slabs);
            if (k_tile + 1 == product.level_ends[0] * tile.k_tiles)
                after_level(0);
            else if (k_tile + 1 == product.level_ends[1] * tile.k_tiles)
                after_level(1);
        });
    return true;
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#include "distance/wide_tile.cuh"
#define GK_HAS_BREADTH(breadth) true
#else
#define GK_HAS_BREADTH(breadth) ((breadth) == 1)
#endif

// The sums of one of a tile's panels of columns, as a value for gk_for_each_fragment_row. Choosing
// between the two lets the epilogue be compiled once.
template <int COUNT>
static __device__ __forceinline__ int gk_of_panel(const int (&sums)[COUNT], int panel, int i) {
    return COUNT == 64 || panel == 0 ? sums[i] : sums[COUNT - 64 + i];
}

// The low bytes that are shifted out of a tile's sums between two levels.
template <int COUNT>
struct gk_low_bytes {
    unsigned words[COUNT / 4] = {};

    __device__ __forceinline__ void take(int (&sums)[COUNT]) {
#pragma unroll
        for (int i = 0; i < COUNT; i += 4)
            words[i / 4] = __byte_perm(__byte_perm(sums[i], sums[i + 1], 0x40),
                                       __byte_perm(sums[i + 2], sums[i + 3], 0x40), 0x5410);
#pragma unroll
        for (int &sum : sums) sum >>= 8;
    }
    __device__ __forceinline__ unsigned of(int panel, int i) const {
        const unsigned word =
            COUNT == 64 || panel == 0 ? words[i / 4] : words[(COUNT - 64 + i) / 4];
        return word >> i % 4 * 8 & 0xff;
    }
};
