// Counting the calls of listed pairs of samples, which tell one kind of relative from another.
#include "cpu/genotypes/genotypes.h"
#include "cpu/pool.h"

// A .bed has 00 and 11 for the homozygotes, 10 for a heterozygote, and 01 for a missing call.
static const uint64_t low_bits = UINT64_C(0x5555555555555555);

typedef struct {
    const gk_calls *calls;
    uint64_t *words;
    int64_t width;
} gathering;

// Whole bytes are gathered from a .bed, 8 lines to a word, so that one shift picks 8 calls.
GK_INLINE uint64_t word_of(const uint8_t *const *lines, uint64_t sample, bool is_bed) {
    static const uint8_t code_of[4] = {3, 2, 0, 1};
    uint64_t word = 0;
    GK_UNROLL(4)
    for (int part = 0; part < 4; part++) {
        uint64_t bytes = 0;
        GK_UNROLL(8)
        for (int k = 0; k < 8; k++) {
            const uint8_t *line = lines[4 * k + part];
            bytes |= (uint64_t)(is_bed ? line[sample / 4] : code_of[line[sample] & 3]) << 8 * k;
        }
        bytes >>= is_bed ? 2 * (sample % 4) : 0;
        word |= (bytes & UINT64_C(0x0303030303030303)) << 2 * part;
    }
    return word;
}

static void gather(void *context, gk_cell cell) {
    const gathering work = *(gathering *)context;
    const gk_calls calls = *work.calls;
    for (int64_t column = cell.column; column < cell.column + cell.columns; column++) {
        const uint8_t *lines[GK_WORD_CALLS];
        uint64_t exchanged = 0, padding = 0;
        for (int64_t k = 0, variant = column * GK_WORD_CALLS; k < GK_WORD_CALLS; k++, variant++) {
            const int64_t line = gk_min(variant, calls.variants - 1);
            lines[k] = calls.lines[line];
            exchanged |= (uint64_t)calls.exchanged[line] << 2 * k;
            padding |= (uint64_t)(line < variant) << 2 * k;
        }
        for (int64_t row = cell.row; row < cell.row + cell.rows; row++) {
            uint64_t word = calls.is_bed ? word_of(lines, calls.samples[row], true)
                                         : word_of(lines, calls.samples[row], false);
            word ^= 3 * (exchanged & ~(word ^ word >> 1));
            work.words[row * work.width + column] = (word | padding) & ~(padding << 1);
        }
    }
}

void gk_gather_calls(int threads, const gk_calls *calls, uint64_t *words) {
    gathering work = {calls, words, gk_ceil_div(calls->variants, GK_WORD_CALLS)};
    const gk_grid grid = {calls->sample_count, work.width, 1024, 8};
    (void)gk_parallel_in_cells(&(gk_call){0}, threads, grid, gather, &work);
}

typedef struct {
    const uint64_t *a, *b;
    int64_t width;
    const int64_t (*pairs)[2];
    int64_t (*counts)[3];
} counting;

// How many calls have their low bit set. The builtin is a slow function call in portable code.
GK_INLINE int64_t count_low_bits(uint64_t word) {
    word &= low_bits;
    word = (word + (word >> 2)) & UINT64_C(0x3333333333333333);
    word = (word + (word >> 4)) & UINT64_C(0x0f0f0f0f0f0f0f0f);
    return (int64_t)(word * UINT64_C(0x0101010101010101) >> 56);
}

static void count_pair(void *context, int64_t pair) {
    const counting work = *(counting *)context;
    int64_t shared = 0, hethet = 0, ibs0 = 0;
    for (int64_t i = 0; i < work.width; i++) {
        const uint64_t x = work.a[work.pairs[pair][0] * work.width + i];
        const uint64_t y = work.b[work.pairs[pair][1] * work.width + i];
        shared += count_low_bits((~x | x >> 1) & (~y | y >> 1));
        hethet += count_low_bits(~(x | y) & (x & y) >> 1);
        ibs0 += count_low_bits((x ^ y) & (x ^ y) >> 1 & ~(x ^ x >> 1));
    }
    work.counts[pair][0] += shared, work.counts[pair][1] += hethet, work.counts[pair][2] += ibs0;
}

void gk_count_calls(int threads, const uint64_t *a, const uint64_t *b, int64_t width,
                    const int64_t (*pairs)[2], int64_t pair_count, int64_t (*counts)[3]) {
    (void)gk_parallel_in_batches(&(gk_call){0}, threads, pair_count, (1 << 15) / width + 1,
                                 count_pair, &(counting){a, b, width, pairs, counts});
}
