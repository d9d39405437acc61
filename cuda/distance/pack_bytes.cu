// Packs planes of signed bytes, for the exact products on int8 tensor cores.
#include "distance/patches.cuh"

// A strip is 16 features of one slab and the same 16 of the next. Eight lanes have the strips of a
// row's two slabs, so each of their stores fills a cache line.
static __device__ __forceinline__ void store_strip(const gk_plane_storage &to, int64_t row,
                                                   int plane, int64_t k, const unsigned (&w)[8]) {
    uint4 *at = (uint4 *)to.at(row, plane, k / SLAB_ROW, int(k % SLAB_ROW));
    if (k / SLAB_ROW < to.slabs) *at = {w[0], w[1], w[2], w[3]};
    if (k / SLAB_ROW + 1 < to.slabs) at[SLAB / sizeof *at] = {w[4], w[5], w[6], w[7]};
}

// Calls `change(k, codes, present)` for the lines of the patch, and then, by way of shared memory,
// `use(row, k, codes)` for its strips.
template <class Change, class Use>
static __device__ __forceinline__ void for_each_strip(const gk_source &from, gk_patches patches,
                                                      gk_patch at, Change change, Use use) {
    __shared__ uint4 staged[2 * PATCH_LINES + MOST_PATCH_ROWS];
    const int lines = 1 << patches.line_bits(), pitch = 2 * lines + 1;
    gk_for_each_line(from, patches, at, [&](int row, int line, unsigned(&w)[8], unsigned present) {
        change(at.first + line * BYTE_LINE, w, present);
        staged[row * pitch + 2 * line] = {w[0], w[1], w[2], w[3]};
        staged[row * pitch + 2 * line + 1] = {w[4], w[5], w[6], w[7]};
    });
    __syncthreads();
    const int k = int(threadIdx.x & (lines - 1)) / 8 * 2 * SLAB_ROW + int(threadIdx.x % 8) * 16;
#pragma unroll 1
    for (int strip = int(threadIdx.x); strip < PATCH_LINES; strip += THREADS) {
        const int row = strip >> patches.line_bits();
        unsigned codes[8];
        load_aligned((const uint8_t *)(staged + row * pitch) + k, codes, SLAB_ROW);
        use(row, at.first + k, codes);
    }
}

// Adds to a sum in shared memory that belongs to the strip's row.
static __device__ __forceinline__ void add_for_row(int *sum, int term) {
    for (int offset = 4; offset > 0; offset /= 2) term += __shfl_xor_sync(ALL_LANES, term, offset);
    if (threadIdx.x % 8 == 0) atomicAdd(sum, term);
}

static __device__ __forceinline__ int dot(const unsigned (&a)[8], const unsigned (&b)[8]) {
    int sum = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) sum = __dp4a(int(a[i]), int(b[i]), sum);
    return sum;
}

static __global__ void __launch_bounds__(THREADS, 3)
    pack_bytes(const __grid_constant__ gk_source from, gk_patches patches, gk_plane_storage to) {
    __shared__ int norms[MOST_PATCH_ROWS];
    if (threadIdx.x < MOST_PATCH_ROWS) norms[threadIdx.x] = 0;
    const gk_patch at(from, patches);
    for_each_strip(
        from, patches, at,
        [&](int64_t k, unsigned(&codes)[8], unsigned) { keep_selected(from, k, codes); },
        [&](int row, int64_t k, const unsigned(&codes)[8]) {
            store_strip(to, at.top + row, 0, k, codes);
            add_for_row(norms + row, dot(codes, codes));
        });
    __syncthreads();
    if (threadIdx.x < patches.rows())
        atomicAdd((int *)to.norms + at.top + threadIdx.x, norms[threadIdx.x]);
}

gk_status gk_pack_bytes(gk_call *call, const gk_block *block, gk_side side, char *frame,
                        gk_plane_storage to) {
    const int middle = (block->top + 1) / 2;
    const gk_source from = gk_source_of(block, side, block->lowest + middle, frame);
    return gk_launch_patches(call, pack_bytes, from, to);
}

// `selectors` has the four codes of each word as the nibbles that __byte_perm takes.
static __device__ __forceinline__ void
look_up(const gk_table &table, const unsigned (&selectors)[8], unsigned (&words)[8]) {
    uint2 entries;
    static_assert(sizeof table == sizeof entries);
    memcpy(&entries, &table, sizeof entries);
#pragma unroll
    for (int i = 0; i < 8; i++) words[i] = __byte_perm(entries.x, entries.y, selectors[i]);
}

// Bytes of -1, 0 or 1 times bytes below 128. For -1, (w ^ 0x7f) + 1 = 128 - w carries into no other
// byte, and flipping its top bit leaves -w.
static __device__ __forceinline__ unsigned times(unsigned signs, unsigned weights) {
    const unsigned negative = signs >> 1 & 0x01010101U,
                   kept = weights & (signs & 0x01010101U) * 0x7f;
    return ((kept ^ negative * 0x7f) + negative) ^ negative << 7;
}

static __global__ void __launch_bounds__(THREADS, 3)
    pack_tables(const __grid_constant__ gk_source from, gk_patches patches,
                const __grid_constant__ gk_table_planes planes, gk_plane_storage to) {
    __shared__ int norms[GK_MAX_LIMBS][MOST_PATCH_ROWS];
    for (int at = int(threadIdx.x); at < GK_MAX_LIMBS * MOST_PATCH_ROWS; at += THREADS)
        norms[at / MOST_PATCH_ROWS][at % MOST_PATCH_ROWS] = 0;
    const int64_t limb_bytes = gk_round_up(from.features, CHUNK);
    const gk_patch at(from, patches);
    const auto mark_gaps = [](int64_t, unsigned(&codes)[8], unsigned present) {
#pragma unroll
        for (int i = 0; i < 8; i++) codes[i] |= (~present >> i & 0x01010101U) * GK_TABLE_CODES;
    };
    for_each_strip(from, patches, at, mark_gaps,
                   [&](int row, int64_t k, const unsigned(&codes)[8]) {
                       unsigned selectors[8], entries[8], weights[8];
#pragma unroll
                       for (int i = 0; i < 8; i++)
                           selectors[i] = __byte_perm(codes[i] | codes[i] >> 4, 0, 0x4420);
                       look_up(planes.norm, selectors, entries);
#pragma unroll 1
                       for (int limb = 0; limb < planes.limbs && !from.metric.skips; limb++) {
                           load_aligned(from.limbs + limb * limb_bytes + k, weights, SLAB_ROW);
                           add_for_row(&norms[limb][row], dot(entries, weights));
                       }
#pragma unroll 1
                       for (int table = 0, plane = 0; table < planes.count; table++) {
                           look_up(planes.of[table].table, selectors, entries);
                           if (!planes.of[table].weighted) {
                               store_strip(to, at.top + row, plane++, k, entries);
                               continue;
                           }
#pragma unroll 1
                           for (int limb = 0; limb < planes.limbs; limb++) {
                               load_aligned(from.limbs + limb * limb_bytes + k, weights, SLAB_ROW);
#pragma unroll
                               for (int i = 0; i < 8; i++)
                                   weights[i] = times(entries[i], weights[i]);
                               store_strip(to, at.top + row, plane++, k, weights);
                           }
                       }
                   });
    __syncthreads();
    if (threadIdx.x >= patches.rows() || from.metric.skips) return; // Gaps allow no norms.
    const int64_t split = at.first / planes.split_features;
    int *own = (int *)to.norms + ((at.top + threadIdx.x) * planes.splits + split) * planes.limbs;
    for (int limb = 0; limb < planes.limbs; limb++) atomicAdd(own + limb, norms[limb][threadIdx.x]);
}

gk_status gk_pack_tables(gk_call *call, const gk_block *block, gk_side side, char *frame,
                         const gk_table_planes &planes, gk_plane_storage to) {
    const gk_source from = gk_source_of(block, side, block->lowest, frame);
    return gk_launch_patches(call, pack_tables, from, planes, to);
}

// A thread block takes 32 rows (a lane each) x one slab (a line for each warp, twice over).
static __global__ void __launch_bounds__(THREADS)
    pack_shorts(const __grid_constant__ gk_source from, gk_plane_storage to) {
    const int64_t row = int64_t(blockIdx.x) * 32 + threadIdx.x % 32;
    long long norm = 0;
    for (int64_t slab = blockIdx.y; slab < to.slabs; slab += gridDim.y) {
        const int byte = int(threadIdx.x / 32) * 2 * LINE;
        static_assert(THREADS / 32 * 2 * LINE == SLAB_ROW);
        unsigned high[4] = {}, low[4] = {};
#pragma unroll
        for (int half = 0; half < 2; half++) {
            const int64_t k = slab * SLAB_ROW + byte + half * LINE;
            if (row >= from.rows.count || k >= from.features) continue;
            double values[LINE];
            read_line(from.metric, from.rows, row, k, from.features, values);
#pragma unroll
            for (int i = 0; i < LINE; i++) {
                const bool kept = k + i < from.features && (!from.limbs || from.limbs[k + i]);
                const int code = kept ? int(values[i] - from.origin) : 0;
                const unsigned bytes = (code + 0x80) ^ 0x80; // Signed bytes, without a carry.
                norm += (long long)code * code;
                high[2 * half + i / 4] |= (bytes >> 8 & 0xff) << i % 4 * 8;
                low[2 * half + i / 4] |= (bytes & 0xff) << i % 4 * 8;
            }
        }
        *(uint4 *)to.at(row, 0, slab, byte) = make_uint4(high[0], high[1], high[2], high[3]);
        *(uint4 *)to.at(row, 1, slab, byte) = make_uint4(low[0], low[1], low[2], low[3]);
    }
    atomicAdd((unsigned long long *)to.norms + row, (unsigned long long)norm);
}

gk_status gk_pack_shorts(gk_call *call, const gk_block *block, gk_side side, char *frame,
                         gk_plane_storage to) {
    // Two signed bytes hold the 65,536 codes up to this.
    constexpr int LARGEST = 256 * INT8_MAX + INT8_MAX;
    const double origin = block->lowest + double(gk_max(block->top / 2, block->top - LARGEST));
    const gk_source from = gk_source_of(block, side, origin, frame);
    const int64_t groups = gk_panels(from.rows) * (TILE / 32);
    const int64_t shares = gk_ceil_div(gk_blocks_for(call, groups * to.slabs, 1), groups);
    pack_shorts<<<dim3(unsigned(groups), unsigned(shares)), THREADS, 0, gk_stream(call)>>>(from,
                                                                                           to);
    return gk_launched();
}
