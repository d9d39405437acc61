// Packs slabs of bytes or of bits for the exact products.
#include "distance/codes.cuh"
#include "distance/pack.cuh"

// A thread block packs GROUP rows x one chunk: GROUP x GROUP runs of bytes.
constexpr int GROUP = 32, CODE_BITS = 4;
constexpr int EACH = GROUP * GROUP / THREADS; // Runs for a thread.
static_assert(GROUP * BYTE_RUN == CHUNK && 1 << CODE_BITS == GK_MAX_CODES);

struct patch {
    int64_t top, chunk; // Its first row, and its chunk.
    int64_t padded_rows;

    __device__ explicit patch(const source &from)
        : padded_rows(gk_round_up(from.rows.count, TILE)) {
        const unsigned groups = unsigned(padded_rows / GROUP);
        top = int64_t(blockIdx.x % groups) * GROUP;
        chunk = blockIdx.x / groups;
    }
    __device__ char *slab(const gk_integer_form &form, int plane, int64_t index) const {
        return form.packed +
               ((top / TILE * form.planes.planes + plane) * form.slabs + index) * SLAB;
    }
    __device__ int *norms(const gk_integer_form &form) const {
        return form.norms + unsigned(chunk) / form.chunks_per_part * padded_rows + top;
    }
};

// Calls `use(row, run, codes, present)` for the patch's runs, with lanes along the input's memory.
template <class Use>
static __device__ __forceinline__ void each_run(const source &from, const patch &at, Use use) {
    const int thread = int(threadIdx.x);
    const int64_t first = at.chunk * CHUNK;
    const bool along = gk_is_row_major(&from.rows);
    const bool by_fours = !along && from.rows.row_stride == 1 && !from.rows.mask;
    if (by_fours) {
        const int top = EACH * thread % GROUP, run = EACH * thread / GROUP;
        unsigned codes[EACH][8];
        if (load_bytes(from.rows, at.top + top, first + int64_t(run) * BYTE_RUN, from.features,
                       codes)) {
#pragma unroll
            for (int i = 0; i < EACH; i++) use(top + i, run, codes[i], to_codes(from, codes[i]));
            return;
        }
    }
#pragma unroll 1
    for (int i = 0; i < EACH; i++) {
        const int item = by_fours ? EACH * thread + i : thread + i * THREADS;
        const int row = along ? item / GROUP : item % GROUP,
                  run = along ? item % GROUP : item / GROUP;
        unsigned codes[8];
        use(row, run, codes,
            read_codes(from, at.top + row, first + int64_t(run) * BYTE_RUN, codes));
    }
}

static __global__ void __launch_bounds__(THREADS, 4)
    pack_bytes(const __grid_constant__ source from, const __grid_constant__ gk_integer_form form) {
    __shared__ int squares[GROUP][GROUP + 1];
    const patch at(from);
    each_run(from, at, [&](int row, int run, const unsigned(&codes)[8], unsigned) {
        int sum = 0;
#pragma unroll
        for (const unsigned word : codes) sum = __dp4a(int(word), int(word), sum);
        squares[row][run] = sum;
        const int byte = run * BYTE_RUN, row_of_slab = int(at.top % TILE) + row;
        const int64_t index = at.chunk * (CHUNK / SLAB_ROW) + byte / SLAB_ROW;
        if (index >= form.slabs) return;
#pragma unroll
        for (int half = 0; half < 2; half++)
            *(uint4 *)(at.slab(form, 0, index) +
                       gk_in_slab(row_of_slab, byte % SLAB_ROW + 16 * half)) =
                make_uint4(codes[4 * half], codes[4 * half + 1], codes[4 * half + 2],
                           codes[4 * half + 3]);
    });
    __syncthreads();
    for (int row = int(threadIdx.x / 32); row < GROUP; row += THREADS / 32) {
        const int sum = gk_warp_sum(squares[row][threadIdx.x % 32]);
        if (threadIdx.x % 32 == 0) atomicAdd(at.norms(form) + row, sum);
    }
}

// Codes are first sliced into their binary digits, from which any set of them is a few ANDs.
static __global__ void __launch_bounds__(THREADS, 4)
    pack_bits(const __grid_constant__ source from, const __grid_constant__ gk_integer_form form) {
    __shared__ unsigned slices[CODE_BITS + 1][GROUP][GROUP + 1];
    const patch at(from);
    each_run(from, at, [&](int row, int run, const unsigned(&codes)[8], unsigned present) {
        slices[CODE_BITS][row][run] = present;
#pragma unroll
        for (int digit = 0; digit < CODE_BITS; digit++) {
            if (from.top >> digit == 0) break;
            unsigned slice = 0;
#pragma unroll
            for (int i = 0; i < 8; i++) slice |= (codes[i] >> digit & 0x01010101U) << i;
            slices[digit][row][run] = slice;
        }
    });
    __syncthreads();

    // A warp takes EACH rows together, and so works out what a code matches once for them all.
    const int run = int(threadIdx.x % 32), top = int(threadIdx.x / 32) * EACH;
    unsigned digits[EACH][CODE_BITS + 1];
#pragma unroll
    for (int i = 0; i < EACH; i++) {
#pragma unroll
        for (int digit = 0; digit <= CODE_BITS; digit++)
            digits[i][digit] =
                digit == CODE_BITS || from.top >> digit ? slices[digit][top + i][run] : 0;
    }
    const uint16_t *sets = form.second ? form.planes.b : form.planes.a;
    char *slab = at.slab(form, 0, at.chunk);
    int norms[EACH] = {};
    for (int plane = 0; plane < form.planes.planes; plane++, slab += int64_t(form.slabs) * SLAB) {
        unsigned words[EACH] = {};
        for (unsigned set = sets[plane]; set; set &= set - 1) {
            const int code = __ffs(int(set)) - 1;
#pragma unroll
            for (int i = 0; i < EACH; i++) {
                unsigned matches = digits[i][CODE_BITS];
#pragma unroll
                for (int digit = 0; digit < CODE_BITS; digit++)
                    matches &= digits[i][digit] ^ ((code >> digit & 1) - 1U);
                words[i] |= matches;
            }
        }
#pragma unroll
        for (int i = 0; i < EACH; i++) {
            *(unsigned *)(slab + gk_in_slab(int(at.top % TILE) + top + i, 4 * run)) = words[i];
            norms[i] += __popc(words[i]) * (plane < form.planes.lead ? form.planes.ratio : 1);
        }
    }
    if (!form.norms) return;
#pragma unroll
    for (int i = 0; i < EACH; i++) {
        const int norm = gk_warp_sum(norms[i]);
        if (run == 0) atomicAdd(at.norms(form) + top + i, norm);
    }
}

gk_status gk_pack_integers(gk_call *call, const gk_block *block, const gk_rows &rows,
                           const gk_integer_form &form) {
    const double origin = block->lowest + (form.bits ? 0 : (block->top + 1) / 2);
    const source from = {block->metric, rows, block->features, origin, block->top};
    const unsigned blocks =
        unsigned(gk_panels(rows) * (TILE / GROUP) * gk_ceil_div(block->features, CHUNK));
    (form.bits ? pack_bits : pack_bytes)<<<blocks, THREADS, 0, gk_stream(call)>>>(from, form);
    return gk_launched();
}
