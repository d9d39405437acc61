// Whole numbers of a small range, read as one-byte codes.
#pragma once

#include "distance/bytes.cuh"
#include "distance/read.cuh"

struct source {
    gk_metric metric;
    gk_rows rows;
    int64_t features;
    double origin; // A code is a value less this, modulo 256.
    int top;
};

// Turns loaded bytes into codes. Returns a bit for each one that is not missing: bit 8 b + i for
// byte b of word i. The others mean nothing.
static __device__ __forceinline__ unsigned to_codes(const source &from, unsigned (&words)[8]) {
    prepare_bytes(from.metric, from.rows, words);
    unsigned present = ~0U;
    if (from.metric.has_sentinel) {
#pragma unroll
        for (int i = 0; i < 8; i++)
            present &= ~(absent_in(from.metric, words[i]) & 0x01010101U << i);
    }
    if (const unsigned origin = in_each_byte(from.origin)) {
#pragma unroll
        for (unsigned &word : words) word = __vsub4(word, origin);
    }
    return present;
}

// The codes of features [k, k + BYTE_RUN) of any type, and 0 past the end. Returns as to_codes.
static __device__ __forceinline__ unsigned read_codes(const source &from, int64_t row, int64_t k,
                                                      unsigned (&codes)[8]) {
    if (row < from.rows.count && load_bytes(from.rows, row, k, from.features, codes))
        return to_codes(from, codes);
    unsigned present = 0;
#pragma unroll
    for (unsigned &word : codes) word = 0;
#pragma unroll 1
    for (int run = 0; run < BYTE_RUN / RUN; run++, k += RUN) {
#pragma unroll
        for (int i = 0; i < 6; i++) codes[i] = codes[i + 2]; // Runs enter from the far end.
        codes[6] = codes[7] = 0;
        if (row >= from.rows.count || k >= from.features) continue;
        double values[RUN];
        read_run(from.metric, from.rows, row, k, from.features, values);
#pragma unroll
        for (int i = 0; i < RUN; i++) {
            if (k + i >= from.features || gk_is_absent(values[i])) continue;
            codes[6 + i / 4] |= (unsigned(int(values[i] - from.origin)) & 0xff) << i % 4 * 8;
            present |= 1U << (i % 4 * 8 + 2 * run + i / 4);
        }
    }
    return present;
}
