// Whole numbers of a small range, read as one-byte codes.
#pragma once

#include "distance/read.cuh"

struct source {
    gk_metric metric;
    gk_rows rows;
    int64_t features;
    double origin; // A code is a value less this, modulo 256.
    int top;
};

// The codes of features [k, k + 32), four to a word, and 0 where missing or past the end. Returns
// a bit for each of the others: bit 8 b + i for byte b of word i.
static __device__ __forceinline__ unsigned read_codes(const source &from, int64_t row, int64_t k,
                                                      unsigned (&codes)[8]) {
    unsigned absent[8], present = 0;
    if (row < from.rows.count &&
        read_bytes(from.metric, from.rows, row, k, from.features, codes, absent)) {
        const unsigned origin = in_each_byte(from.origin);
#pragma unroll
        for (int i = 0; i < 8; i++) {
            codes[i] = __vsub4(codes[i], origin) & ~absent[i];
            present |= ~absent[i] & 0x01010101U << i;
        }
        return present;
    }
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
