// How a thread block reads codes: in patches that are long in the direction of memory.
#pragma once

#include "distance/codes.cuh"

constexpr int PATCH_LINES = 1024;                 // Rows x lines of codes in a patch.
constexpr int LINES_EACH = PATCH_LINES / THREADS; // For a thread.
constexpr int MOST_PATCH_ROWS = TILE;

// One-byte values that lie by feature are read four rows to a word, so a warp needs 128 rows to
// read a whole cache line. That tall patch suits short rows too. Any other is 32 rows x one chunk.
struct gk_patches {
    bool by_fours, tall;

    __host__ __device__ int rows() const { return tall ? MOST_PATCH_ROWS : 32; }
    __host__ __device__ int line_bits() const { return tall ? 3 : 5; }
    __host__ __device__ int features() const { return BYTE_LINE << line_bits(); }
};
static_assert(PATCH_LINES / 32 * BYTE_LINE == CHUNK && LINES_EACH == 4);

// Launches a kernel that takes the source, its patches, and then the other arguments. The patches
// cover whole chunks, unless the rows are `SHORT`.
template <bool SHORT = false, class Kernel, class... Arguments>
static gk_status gk_launch_patches(gk_call *call, Kernel kernel, const gk_source &from,
                                   Arguments... arguments) {
    const gk_rows &rows = from.rows;
    const bool by_fours = !gk_is_row_major(&rows) && rows.row_stride == 1 && !rows.mask;
    const gk_patches patches = {by_fours, by_fours || SHORT};
    const int64_t along = gk_round_up(from.features, SHORT ? patches.features() : CHUNK);
    const int64_t blocks = gk_panels(rows) * (TILE / patches.rows()) * (along / patches.features());
    kernel<<<unsigned(blocks), THREADS, 0, gk_stream(call)>>>(from, patches, arguments...);
    return gk_launched();
}

struct gk_patch {
    int64_t top, first; // Its first row and feature.

    // The thread block's own.
    __device__ gk_patch(const gk_source &from, gk_patches patches) {
        const unsigned groups = unsigned(gk_round_up(from.rows.count, TILE)) / patches.rows();
        top = int64_t(blockIdx.x % groups) * patches.rows();
        first = int64_t(blockIdx.x / groups) * patches.features();
    }
};

// The `count` bytes from any address, through the aligned words that hold them.
static __device__ __forceinline__ void load_ragged(const char *at, int count,
                                                   unsigned (&words)[8]) {
    const int offset = int(uintptr_t(at) % 4);
    unsigned loaded[9];
#pragma unroll
    for (int i = 0; i < 9; i++)
        loaded[i] = count > 0 && 4 * i < offset + count ? ((const unsigned *)(at - offset))[i] : 0;
#pragma unroll
    for (int i = 0; i < 8; i++) words[i] = __funnelshift_r(loaded[i], loaded[i + 1], 8 * offset);
}

// Zeroes the codes after the first `count`. Returns a bit for each of those kept, as to_codes does.
static __device__ __forceinline__ unsigned keep_first(int count, unsigned (&codes)[8]) {
    unsigned kept = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const unsigned mask = __funnelshift_lc(~0U, 0, 8 * max(count - 4 * i, 0));
        codes[i] &= mask;
        kept |= mask & 0x01010101U << i;
    }
    return kept;
}

// Transposes the 32 x 32 bytes that a warp's lanes hold, by swapping blocks of each size.
static __device__ __forceinline__ void transpose_bytes(unsigned (&words)[8]) {
#pragma unroll
    for (int at = 0; at < 3 * 8; at++) {
        const int size = 4 >> at / 8, i = at % 8; // In words.
        if (i & size) continue;
        const bool upper = threadIdx.x & 4 * size;
        const unsigned other =
            __shfl_xor_sync(ALL_LANES, upper ? words[i] : words[i + size], 4 * size);
        words[i] = upper ? other : words[i], words[i + size] = upper ? words[i + size] : other;
    }
    const unsigned halves = threadIdx.x & 2 ? 0x3276 : 0x5410,
                   bytes = threadIdx.x & 1 ? 0x3715 : 0x6240;
#pragma unroll
    for (unsigned &word : words) {
        word = __byte_perm(word, __shfl_xor_sync(ALL_LANES, word, 2), halves);
        word = __byte_perm(word, __shfl_xor_sync(ALL_LANES, word, 1), bytes);
    }
}

// read_codes. Lanes that have the lines of one chunk may read them `together` (gk_interleave).
static __device__ __forceinline__ unsigned read_codes(gk_source from, int64_t row, int64_t k,
                                                      bool together, unsigned (&codes)[8]) {
    const int count = line_length(from.features, k);
    together &= row < from.rows.count;
    if (together) from.features = gk_interleave(&from.rows, k, from.features), k = 0;
    const unsigned present = read_codes(from, row, k, codes);
    if (!together) return present;
    transpose_bytes(codes);
    if (!from.metric.skips) return keep_first(count, codes);
    unsigned flags[8];
#pragma unroll
    for (int i = 0; i < 8; i++) flags[i] = present >> i;
    transpose_bytes(flags);
    return slice_codes(flags, 0);
}

// Calls `use(row, line, codes, present)` for the thread's lines of the patch. If long rows lie
// along memory, a warp's lanes have the lines of one row, and make each call together.
template <bool SHORT = false, class Use>
static __device__ __forceinline__ void gk_for_each_line(const gk_source &from, gk_patches patches,
                                                        gk_patch at, Use use) {
    const gk_rows &rows = from.rows;
    const int lane = int(threadIdx.x % 32), warp = int(threadIdx.x / 32);
    const bool along = gk_is_row_major(&rows);
    const auto row_of = [&](int i) {
        if (SHORT) return 4 * (along ? int(threadIdx.x / 8) : lane) + i;
        return patches.by_fours ? 4 * lane + i : along ? 4 * warp + i : lane;
    };
    const auto line_of = [&](int i) {
        if (SHORT) return along ? lane % 8 : warp;
        return patches.by_fours ? warp : along ? lane : 4 * warp + i;
    };

    // All of a thread's loads are in flight together wherever the values need no widening.
    unsigned codes[LINES_EACH][8] = {};
    const int64_t top = at.top + row_of(0), k = at.first + line_of(0) * BYTE_LINE;
    const int count = line_length(from.features, k);
    const auto count_of = [&](int i) { return top + i < rows.count ? count : 0; };
    const bool dense = gk_is_byte(rows.type) && gk_is_dense(&rows) && (along || SHORT);
    bool loaded = false;
    if (patches.by_fours) {
        loaded = load_bytes(rows, top, k, from.features, codes);
    } else if (!SHORT && dense && at.first + CHUNK <= from.features &&
               (uintptr_t(rows.data) | rows.row_stride) % 16 == 0 &&
               top + LINES_EACH <= rows.count) {
#pragma unroll
        for (int i = 0; i < LINES_EACH; i++)
            load_aligned(rows.data + (top + i) * rows.row_stride + k, codes[i]);
        loaded = true;
    } else if (dense) { // The rows or features on either side keep these loads inside the array.
        loaded = (gk_abs(rows.row_stride) >= 4 && top > 0 && top + LINES_EACH < rows.count) ||
                 (at.first > 0 && at.first + patches.features() + 4 <= from.features);
#pragma unroll
        for (int i = 0; i < LINES_EACH; i++)
            load_ragged(rows.data + (top + i) * rows.row_stride + k, loaded ? count_of(i) : 0,
                        codes[i]);
    }
    if (loaded) {
#pragma unroll
        for (int i = 0; i < LINES_EACH; i++) {
            unsigned present = to_codes(from, codes[i]);
            if (count_of(i) < BYTE_LINE) present &= keep_first(count_of(i), codes[i]);
            use(row_of(i), line_of(i), codes[i], present);
        }
        return;
    }
    const bool together = !SHORT && along && !gk_is_dense(&rows);
#pragma unroll 1
    for (int i = 0; i < LINES_EACH; i++) {
        unsigned line[8];
        const unsigned present =
            read_codes(from, at.top + row_of(i), at.first + line_of(i) * BYTE_LINE, together, line);
        use(row_of(i), line_of(i), line, present);
    }
}
