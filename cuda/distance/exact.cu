// Exact products of whole numbers on the tensor cores: planes of bits (core/distance/planes.h), or
// one plane of bytes, whose squared distance has the same form as a count of differing bits.
#include "distance/tensor.cuh"

struct product {
    gk_slabs packed;
    const int *a_norms, *b_norms; // NULL unless the planes count differences.
    int slabs;                    // In a plane.
    int planes, lead, ratio, scale;
    int twist; // Plane p of `b` meets plane p ^ twist of `a`.
    int which; // Of the metric's sums.
};

template <bool BITS>
static __global__ void __launch_bounds__(THREADS, 2)
    exact_tiles(const __grid_constant__ gk_tiling tiling, const __grid_constant__ product job) {
    constexpr int SLABS_IN_CHUNK = BITS ? 1 : CHUNK / SLAB_ROW;
    gk_tile tile;
    if (!gk_find_tile(tiling, &tile)) return;
    const int first = tile.first * SLABS_IN_CHUNK;
    const int depth = min(tile.steps * SLABS_IN_CHUNK, job.slabs - first);
    const int64_t panel = int64_t(job.planes) * job.slabs;

    int sums[64] = {};
    gk_pipeline<SLAB, TENSOR_STAGES>(
        job.planes * depth,
        [&](int step) {
            const int64_t plane = BITS ? step / depth : 0,
                          slab = first + (BITS ? step % depth : step);
            return gk_slabs{job.packed.a +
                                (tile.row * panel + (plane ^ job.twist) * job.slabs + slab) * SLAB,
                            job.packed.b + (tile.column * panel + plane * job.slabs + slab) * SLAB};
        },
        [&](int step, gk_slabs slabs) {
            gk_multiply<BITS>(sums, slabs);
            if (BITS && step + 1 == job.lead * depth) {
#pragma unroll
                for (int &sum : sums) sum *= job.ratio;
            }
        });

    int row_norm = 0, column_norms[4] = {}; // Lane r holds the norm of the warp's row r.
    if (job.a_norms) {
        const int64_t a_panels = job.a_norms == job.b_norms ? tiling.columns : tiling.rows;
        row_norm = job.a_norms[(blockIdx.y * a_panels + tile.row) * TILE +
                               threadIdx.x / 32 * WARP_ROWS + threadIdx.x % WARP_ROWS];
        gk_read_staged(job.b_norms + (blockIdx.y * int64_t(tiling.columns) + tile.column) * TILE,
                       column_norms);
    }
    const int factor = job.a_norms ? -2 : 1;
    const gk_writer writer(tiling, tile, job.which);
    gk_emit_fragments<int>(
        [&](int i) { return sums[i]; },
        [&](int r, int(&values)[4]) {
            const unsigned norm = __shfl_sync(ALL_LANES, row_norm, r); // Terms wrap; sums do not.
#pragma unroll
            for (int c = 0; c < 4; c++)
                values[c] = job.scale * int(norm + column_norms[c] + unsigned(factor) * values[c]);
            writer.emit(r, values);
        });
}

// Whether the planes of `b` can serve for `a`: as they are or, with a twist of 1, swapped in pairs.
static bool are_alike(const gk_planes &planes, int twist) {
    for (int plane = 0; plane < planes.planes; plane++)
        if ((plane ^ twist) >= planes.planes || planes.a[plane] != planes.b[plane ^ twist])
            return false;
    return true;
}

static gk_status multiply(gk_call *call, const gk_block *block, const gk_tiling &tiling,
                          const gk_planes &planes, int which) {
    const bool bits = block->loop == GK_BITS_LOOP;
    const int twist = block->nested && are_alike(planes, 1);
    const bool shared = twist || (block->nested && are_alike(planes, 0));
    const int slabs = int(gk_ceil_div(block->features, bits ? CHUNK : SLAB_ROW));
    const int64_t norms_in_panel = int64_t(tiling.grid.y) * TILE;
    gk_packed<char> packed(call);
    gk_scratch<int> a_norms(call), b_norms(call);
    GK_TRY(packed.allocate(block, shared, int64_t(planes.planes) * slabs * SLAB));
    if (planes.differs) GK_TRY(b_norms.allocate_zeroed(tiling.columns * norms_in_panel));
    if (planes.differs && !shared) GK_TRY(a_norms.allocate_zeroed(tiling.rows * norms_in_panel));

    const int chunks = tiling.steps_per_part;
    GK_TRY(gk_pack_integers(call, block, block->b,
                            {bits, planes, true, slabs, chunks, packed.b.data, b_norms.data}));
    if (!shared)
        GK_TRY(gk_pack_integers(call, block, block->a,
                                {bits, planes, false, slabs, chunks, packed.a(), a_norms.data}));
    const product job = {{packed.a(), packed.b.data},
                         shared ? b_norms.data : a_norms.data,
                         b_norms.data,
                         slabs,
                         planes.planes,
                         planes.lead,
                         planes.ratio,
                         int(planes.scale),
                         twist,
                         which};
    return gk_launch_tiles(call, bits ? exact_tiles<true> : exact_tiles<false>, TENSOR_BYTES,
                           tiling, job);
}

gk_status gk_cuda_exact(gk_call *call, const gk_block *block) {
    const gk_planes squares = {1, 0, 1, true, 1, {}, {}};
    const int sums = block->metric.sums; // Each is a product of its own, so they meet in memory.
    gk_scratch<double> partial(call);
    gk_tiling tiling;
    GK_TRY(gk_plan_tiles(call, block, int(gk_ceil_div(block->features, CHUNK)),
                         sums > 1 && !block->sink.sums, &partial, &tiling));
    for (int which = 0; which < sums; which++)
        GK_TRY(multiply(call, block, tiling,
                        block->loop == GK_BITS_LOOP ? block->planes[which] : squares, which));
    return gk_fold_parts(call, block, tiling, partial.data);
}
