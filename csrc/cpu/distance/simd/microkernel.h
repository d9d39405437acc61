// The tuned kernels: one register tile of GK_STRIP rows by two vectors, and a term for each.
// The including file has defined count_bits, for the number of bits set in each lane of longs.
#pragma once

#include "cpu/distance/kernels.h"
#include "cpu/distance/simd/vectors.h"

GK_INLINE int64_t word_of(gk_term term) {
    const bool narrow = term == GK_FLOAT_ABS || term == GK_FLOAT_SQUARE || term == GK_BYTE_SQUARE ||
                        term == GK_SMALL_SQUARE;
    return narrow ? 4 : 8;
}

// Absolute differences are added by a multiply-add with 1. Where a processor has separate adders
// and multipliers, that leaves the adders free for the subtractions.
GK_INLINE void add_term(gk_term term, running_sum *sum, longs x, longs y) {
    const floats narrow = (floats)x - (floats)y;
    const doubles wide = (doubles)x - (doubles)y;
    const floats narrow_size = (floats)((ints)narrow & INT32_MAX);
    const doubles wide_size = (doubles)((longs)wide & INT64_MAX);
    const shorts even = ((shorts)x & 255) - ((shorts)y & 255);
    const shorts odd = ((shorts)(x >> 8) & 255) - ((shorts)(y >> 8) & 255);
    switch (term) {
    case GK_FLOAT_ABS: sum->floats = fma_floats(narrow_size, (floats){0} + 1, sum->floats); break;
    case GK_FLOAT_SQUARE: sum->floats = fma_floats(narrow, narrow, sum->floats); break;
    case GK_DOUBLE_ABS:
        sum->doubles = fma_doubles(wide_size, (doubles){0} + 1, sum->doubles);
        break;
    case GK_DOUBLE_SQUARE: sum->doubles = fma_doubles(wide, wide, sum->doubles); break;
    case GK_BYTE_ABS: sum->longs += sum_differences((bytes)x, (bytes)y); break;
    case GK_BYTE_SQUARE: sum->ints += sum_squares(even) + sum_squares(odd); break;
    case GK_SMALL_SQUARE: sum->ints += sum_small_squares((bytes)x - (bytes)y); break;
    case GK_BITS_AND: sum->longs += count_bits(x & y); break;
    default: sum->longs += count_bits(x ^ y);
    }
}

// Adds a vector of a run's sums to the tile's.
GK_INLINE void flush(gk_term term, running_sum sum, double factor, double *to) {
    if (term == GK_FLOAT_ABS || term == GK_FLOAT_SQUARE)
        add_floats(to, sum.floats);
    else if (word_of(term) == 4)
        add_ints(to, sum.ints);
    else if (term == GK_DOUBLE_ABS || term == GK_DOUBLE_SQUARE)
        add_doubles(to, sum.doubles);
    else // A count becomes the low bits of 2^52.
        add_doubles(to, ((doubles)(sum.longs | 0x4330000000000000) - 0x1p52) * factor);
}

// Into the second-level cache. The address may lie beyond the array. Kernels with narrower vectors
// are too slow to wait for memory, and would only pay for the instruction.
GK_INLINE void fetch_ahead(const char *from, int64_t ahead) {
    if (VECTOR == 64) __builtin_prefetch((const void *)((uintptr_t)from + ahead), 0, 2);
}

// A row's runs lie too far apart for the processor's own prefetching, so each run fetches the next.
// Every strip reads all of `b`'s panel, and the strips share the fetching of its successor.
GK_INLINE void tuned_microkernel(gk_term term, const gk_run *given) {
    const gk_run run = *given;
    const int64_t word = word_of(term), lanes = VECTOR / word, panel = 2 * lanes;
    const int64_t words = term == GK_BITS_EITHER ? run.words / 2 : run.words,
                  half = words * panel * word;
    int64_t b_ahead = run.b_ahead;
    for (int64_t i = 0; i < run.rows; i += GK_STRIP) {
        const char *a = run.a + i / panel * run.panel_bytes + i % panel * word, *b = run.b;
        running_sum sums[GK_STRIP][2];
#pragma GCC unroll 4
        for (int r = 0; r < GK_STRIP; r++) sums[r][0] = sums[r][1] = (running_sum){0};
        for (int64_t k = 0; k < words; k++, a += panel * word, b += panel * word) {
            fetch_ahead(a, run.a_ahead);
            if (term == GK_BITS_EITHER) fetch_ahead(a + half, run.a_ahead);
            fetch_ahead(run.b, b_ahead);
            b_ahead += VECTOR / 2;
            const longs left = load(b), right = load(b + VECTOR);
#pragma GCC unroll 4
            for (int r = 0; r < GK_STRIP; r++) {
                const longs x = broadcast(a + r * word, word);
                if (term == GK_BITS_EITHER) { // One count serves two words.
                    const longs other = broadcast(a + half + r * word, word);
                    sums[r][0].longs += count_bits((x & left) | (other & load(b + half)));
                    sums[r][1].longs += count_bits((x & right) | (other & load(b + half + VECTOR)));
                    continue;
                }
                add_term(term, &sums[r][0], x, left);
                add_term(term, &sums[r][1], x, right);
            }
        }
#pragma GCC unroll 4
        for (int r = 0; r < GK_STRIP; r++) {
            double *to = run.sums + (i + r) * run.pitch;
            flush(term, sums[r][0], run.factor, to);
            flush(term, sums[r][1], run.factor, to + lanes);
        }
    }
}

// clang-format off
#define BIT_TERMS(X) X(GK_BITS_AND) X(GK_BITS_XOR) X(GK_BITS_EITHER)
#define TERMS(X)                                                                                   \
    X(GK_FLOAT_ABS) X(GK_FLOAT_SQUARE) X(GK_DOUBLE_ABS) X(GK_DOUBLE_SQUARE) X(GK_BYTE_ABS)         \
    X(GK_BYTE_SQUARE) X(GK_SMALL_SQUARE) BIT_TERMS(X)

#define DEFINE_TERM(term) static void term##_kernel(const gk_run *run) { tuned_microkernel(term, run); }
// clang-format on
