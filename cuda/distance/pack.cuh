// Packing: rows of any type and strides become panels of TILE rows, padded with zeros.
#pragma once

#include "distance/tiles.cuh"

// The packed forms of a block's two sides. When `a` is the start of `b`, one form serves both.
template <class T>
struct gk_packed {
    gk_scratch<T> own_a, b;

    explicit gk_packed(gk_call *call) : own_a(call), b(call) {}
    T *a() const { return own_a.data ? own_a.data : b.data; }

    gk_status allocate(const gk_block *block, bool shared, int64_t per_panel) {
        GK_TRY(b.allocate(gk_panels(block->b) * per_panel));
        return shared ? GK_OK : own_a.allocate(gk_panels(block->a) * per_panel);
    }
};

// [panel][depth][TILE], where `depth` is a multiple of 8: floats, doubles, or words of four codes.
gk_status gk_pack(gk_call *call, const gk_block *block, int64_t depth, gk_packed<float> *packed);
gk_status gk_pack(gk_call *call, const gk_block *block, int64_t depth, gk_packed<double> *packed);
gk_status gk_pack(gk_call *call, const gk_block *block, int64_t depth, gk_packed<unsigned> *packed);

// Tensor cores take slabs of TILE rows x 128 bytes. Within a row, the 16-byte pieces are permuted
// so that eight rows never meet in a bank of shared memory.
constexpr int SLAB_ROW = 128, SLAB = TILE * SLAB_ROW;

static __device__ __forceinline__ int gk_in_slab(int row, int byte) {
    return row * SLAB_ROW + (byte ^ row % 8 * 16);
}

// Integer products are packed, and split into parts, in chunks of this many features.
constexpr int CHUNK = 8 * SLAB_ROW;

// One side of an integer product, as [panel][plane][slab].
struct gk_integer_form {
    bool bits; // Else one plane of bytes, centred on zero.
    gk_planes planes;
    bool second; // Use the planes' sets for `b`.
    int slabs;   // In a plane.
    int chunks_per_part;
    char *packed;
    int *norms; // [part][padded rows]: each row's dot with itself. Zeroed by the caller; or NULL.
};

gk_status gk_pack_integers(gk_call *call, const gk_block *block, const gk_rows &rows,
                           const gk_integer_form &form);
