// Packs planes of bits. Codes are first sliced into their binary digits, from which any set of them
// is a few ANDs.
#include "core/distance/plan/several_sums.h"
#include "distance/patches.cuh"

constexpr int CODE_BITS = 4, PRESENT = CODE_BITS;
static_assert(1 << CODE_BITS == GK_MAX_CODES && PATCH_LINES * BYTE_LINE == TILE * GK_FRAGMENT_BITS);

// `SHORT` rows are packed for fragments.cu. A patch of them is one fragment of a panel.
template <bool SHORT>
static __global__ void __launch_bounds__(THREADS, 3)
    pack_bits(const __grid_constant__ gk_source from, gk_patches patches,
              const __grid_constant__ gk_bit_planes planes, gk_plane_storage to) {
    __shared__ unsigned slices[CODE_BITS + 1][PATCH_LINES + MOST_PATCH_ROWS]; // Rows are padded.
    const int lines = 1 << patches.line_bits();
    // Once sliced, a thread takes one line of several rows.
    const int line = int(threadIdx.x) & (lines - 1),
              top = int(threadIdx.x >> patches.line_bits()) * LINES_EACH;
    const unsigned headroom = in_each_byte(INT8_MAX - from.top);
    unsigned strays = 0;
    int norms[LINES_EACH] = {};

    const gk_patch at(from, patches);
    gk_for_each_line<SHORT>(from, patches, at,
                            [&](int row, int own, const unsigned(&codes)[8], unsigned present) {
                                const int place = row * (lines + 1) + own;
                                slices[PRESENT][place] = present;
#pragma unroll
                                for (const unsigned word : codes)
                                    strays |= word | (word + headroom);
#pragma unroll
                                for (int digit = 0; digit < CODE_BITS; digit++)
                                    if (from.top >> digit)
                                        slices[digit][place] = slice_codes(codes, digit);
                            });
    __syncthreads();

    unsigned digits[LINES_EACH][CODE_BITS + 1], selected = ~0U;
#pragma unroll
    for (int i = 0; i < LINES_EACH; i++) {
#pragma unroll
        for (int digit = 0; digit <= CODE_BITS; digit++)
            digits[i][digit] = digit == PRESENT || from.top >> digit
                                   ? slices[digit][(top + i) * (lines + 1) + line]
                                   : 0;
    }
    if (from.limbs) {
        unsigned weights[8];
        load_aligned(from.limbs + at.first + line * BYTE_LINE, weights);
        selected = slice_codes(weights, 0);
    }
    const int byte = int(at.first % CHUNK / 8) + 4 * line;
    for (int plane = 0; plane < planes.count; plane++) {
        unsigned words[LINES_EACH] = {};
        for (unsigned set = planes.of[plane].set; set; set &= set - 1) {
            const int code = __ffs(int(set)) - 1;
#pragma unroll
            for (int i = 0; i < LINES_EACH; i++) {
                unsigned matches = digits[i][PRESENT];
#pragma unroll
                for (int digit = 0; digit < CODE_BITS; digit++)
                    matches &= digits[i][digit] ^ ((code >> digit & 1) - 1U);
                words[i] |= matches;
            }
        }
        char *slab = to.at(at.top / TILE * TILE, plane, at.first / CHUNK, 0);
        const int64_t fragment =
            (at.top / TILE * to.planes + plane) * to.slabs + at.first / GK_FRAGMENT_BITS;
#pragma unroll
        for (int i = 0; i < LINES_EACH; i++) {
            if (!planes.of[plane].counts) words[i] &= selected;
            if (SHORT)
                ((unsigned *)to.values)[fragment * PATCH_LINES + (top + i) * lines + line] =
                    words[i];
            else
                *(unsigned *)(slab + gk_in_slab(int(at.top % TILE) + top + i, byte)) = words[i];
            norms[i] += __popc(words[i]) * planes.of[plane].norm_weight;
        }
    }

    if (from.strays && strays & 0x80808080U) gk_note(&from.strays->stray, 1);
    int own = 0; // Neighbouring lanes add the norms, in one request.
#pragma unroll
    for (int i = 0; i < LINES_EACH; i++) {
        if (patches.tall)
            for (int offset = 1; offset < 8; offset *= 2)
                norms[i] += __shfl_xor_sync(ALL_LANES, norms[i], offset);
        else
            norms[i] = gk_warp_sum(norms[i]);
        if (line == i) own = norms[i];
    }
    if (own) atomicAdd((int *)to.norms + at.top + top + line, own);
}

gk_status gk_pack_bits(gk_call *call, const gk_block *block, gk_side side, char *frame,
                       const gk_bit_planes &planes, gk_plane_storage to) {
    const gk_source from = gk_source_of(block, side, block->lowest, frame);
    return gk_suits_fragments(block)
               ? gk_launch_patches<true>(call, pack_bits<true>, from, planes, to)
               : gk_launch_patches(call, pack_bits<false>, from, planes, to);
}
