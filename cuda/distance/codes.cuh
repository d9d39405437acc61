// Whole numbers of a small range, read as one-byte codes.
#pragma once

#include "distance/bytes.cuh"
#include "distance/pack.cuh"
#include "distance/read.cuh"

struct gk_source {
    gk_metric metric;
    gk_rows rows;
    int64_t features;
    double origin; // A code is a value less this, modulo 256.
    int top;
    const uint8_t *limbs; // Of the weights, as in the frame (pack.cuh); or NULL.
    gk_findings *strays;  // As in gk_block.
    gk_byte_gap gap{metric, rows};
    unsigned origin_bytes = in_each_byte(int64_t(origin));
};

// `frame` is NULL if the codes are not weighted.
static inline gk_source gk_source_of(const gk_block *block, gk_side side, double origin,
                                     const char *frame) {
    return {block->metric, gk_rows_of(block, side), block->features, origin,
            block->top,    (const uint8_t *)frame,  block->strays};
}

// Turns loaded bytes into codes. Returns a bit for each one that is not missing: bit 8 b + i for
// byte b of word i. The codes of the others are 0.
static __device__ __forceinline__ unsigned to_codes(const gk_source &from, unsigned (&words)[8]) {
    prepare_bytes(from.metric, from.rows, words);
    const unsigned origin = from.origin_bytes;
    unsigned present = ~0U;
    if (from.gap.occurs) {
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const unsigned absent = __vcmpeq4(words[i], from.gap.word);
            present &= ~(absent & 0x01010101U << i);
            words[i] = (words[i] & ~absent) | (origin & absent);
        }
    }
    if (origin) {
#pragma unroll
        for (unsigned &word : words) word = __vsub4(word, origin);
    }
    return present;
}

// The codes of features [k, k + BYTE_LINE) of any type, and 0 past the end. Returns as to_codes.
static __device__ __forceinline__ unsigned read_codes(const gk_source &from, int64_t row, int64_t k,
                                                      unsigned (&codes)[8]) {
    if (row < from.rows.count && load_bytes(from.rows, row, k, from.features, codes))
        return to_codes(from, codes);
    unsigned present = 0;
#pragma unroll
    for (unsigned &word : codes) word = 0;
    if (row >= from.rows.count || k >= from.features) return 0;
#pragma unroll 1
    for (int line = 0; line < BYTE_LINE / LINE; line++, k += LINE) {
#pragma unroll
        // Shift, so that every index is a constant.
        for (int i = 0; i < 6; i++) codes[i] = codes[i + 2];
        codes[6] = codes[7] = 0;
        if (k >= from.features) continue;
        double values[LINE];
        read_line(from.metric, from.rows, row, k, from.features, values);
#pragma unroll
        for (int i = 0; i < LINE; i++) {
            if (k + i >= from.features || gk_is_absent(values[i])) continue;
            unsigned code = unsigned(int(values[i] - from.origin)) & 0xff;
            if (from.strays && values[i] != from.origin + code) code = 0xff;
            codes[6 + i / 4] |= code << i % 4 * 8;
            present |= 1U << (i % 4 * 8 + 2 * line + i / 4);
        }
    }
    return present;
}

// Bit `digit` of each code, in the order of to_codes.
static __device__ __forceinline__ unsigned slice_codes(const unsigned (&codes)[8], int digit) {
    unsigned bits = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) bits |= (codes[i] >> digit & 0x01010101U) << i;
    return bits;
}

// In the line that starts at feature k, zeroes the codes whose weight is 0. Weights must be 0 or 1.
static __device__ __forceinline__ void keep_selected(const gk_source &from, int64_t k,
                                                     unsigned (&codes)[8]) {
    if (!from.limbs) return;
    unsigned weights[8];
    load_aligned(from.limbs + k, weights);
#pragma unroll
    for (int i = 0; i < 8; i++) codes[i] &= weights[i] * 0xff;
}
