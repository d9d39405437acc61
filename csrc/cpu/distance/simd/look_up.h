// The kernels for bits where there is no population count, by table look-ups.
//
// A panel is [plane][byte][row], so that a vector holds the same eight features of many rows. A
// nibble from each of two neighbouring rows of `a` chooses a table of 16 entries, and each row of
// `b` indexes it with its own nibble. An entry holds two counts of four bits each: with the even
// row of `a` in its low half, and with the odd row in its high half. One look-up thus counts 256
// pairs of bits, with none of count_bits' masking and shifting.
#pragma once

#include "cpu/distance/kernels.h"
#include "cpu/distance/simd/vectors.h"

typedef uint16_t offsets __attribute__((vector_size(VECTOR)));

enum {
    ADDED_AT_ONCE = 3, // Entries that can be added before either of their counts overflows.
    CHUNK = 30,        // The bytes of a row that are counted together. Their count fits in a byte.
    NIBBLES = 2 * CHUNK,
};
static_assert(4 * ADDED_AT_ONCE < 16 && 8 * CHUNK < 256 && NIBBLES % ADDED_AT_ONCE == 0,
              "no count wraps around");
static_assert(8 * GK_RUN_BYTES <= INT16_MAX, "a run's count fits in a short");

// For each term: [nibble of the odd row][of the even row][of the row of `b`].
static _Alignas(64) uint8_t and_tables[4096], xor_tables[4096], abs_tables[4096];

// GK_CODE_ABS for two features. A nibble has their bits of the first plane, then of the second.
static int differences(int x, int y) {
    int sum = 0;
    for (int feature = 0; feature < 2; feature++, x >>= 1, y >>= 1) {
        const int own = (x & 1) | (x >> 1 & 2), other = (y & 1) | (y >> 1 & 2);
        sum += own && other ? (int)gk_abs(own - other) : 0;
    }
    return sum;
}

static void fill_count_tables(void) {
    for (int at = 0; at < 4096; at++) {
        const int odd = at >> 8, even = at >> 4 & 15, b = at & 15;
        and_tables[at] = __builtin_popcount(even & b) + 16 * __builtin_popcount(odd & b);
        xor_tables[at] = __builtin_popcount(even ^ b) + 16 * __builtin_popcount(odd ^ b);
        abs_tables[at] = differences(even, b) + 16 * differences(odd, b);
    }
}

// Some bytes of one panel of `a` and of up to two of `b`, cut into nibbles.
typedef struct {
    offsets tables[NIBBLES]; // Where each two rows of `a` have their table.
    bytes indices[NIBBLES][2];
    int64_t nibbles;
} chunk;

// Byte k of a panel's rows. If `mixed`, each of its nibbles has two features of both planes.
GK_INLINE longs read_byte(bool mixed, const gk_run *run, const char *panel, int64_t k) {
    const char *from = panel + (mixed ? k / 2 : k) * VECTOR;
    const char *other = from + mixed * 4 * run->words * VECTOR;
    __builtin_prefetch((k % 2 ? other : from) + (int64_t)CHUNK * VECTOR);
    if (!mixed) return load(from);
    const uint64_t low = 0x3333333333333333;
    return k % 2 ? (load(from) >> 2 & low) | (load(other) & ~low)
                 : (load(from) & low) | (load(other) << 2 & ~low);
}

GK_INLINE void cut_chunk(bool mixed, int64_t panels, const gk_run *run, const char *a,
                         int64_t first, chunk *restrict to) {
    const int64_t count = gk_min(CHUNK, 8 * run->words - first);
    for (int64_t k = 0; k < count; k++) {
        const offsets both = (offsets)read_byte(mixed, run, a, first + k);
        to->tables[2 * k] = (both << 4 & 0x00f0) | (both & 0x0f00);
        to->tables[2 * k + 1] = (both & 0x00f0) | (both >> 4 & 0x0f00);
        for (int64_t p = 0; p < panels; p++) {
            const longs b = read_byte(mixed, run, run->b + p * run->column_bytes, first + k);
            to->indices[2 * k][p] = (bytes)b & 15;
            to->indices[2 * k + 1][p] = (bytes)(b >> 4) & 15;
        }
    }
    for (to->nibbles = 2 * count; to->nibbles % ADDED_AT_ONCE; to->nibbles++) {
        to->tables[to->nibbles] = (offsets){0};
        to->indices[to->nibbles][0] = to->indices[to->nibbles][1] = (bytes){0};
    }
}

typedef int16_t row_counts[2][VECTOR]; // Of one row of `a`, with the rows of each panel.

GK_INLINE void add_bytes(bytes found, int16_t *restrict to) {
    for (int64_t i = 0; i < VECTOR; i++) to[i] += found[i];
}

// Separates sums of entries into the counts of their two rows of `a`. `plain` has added whole
// entries, and wrapped around. `shifted` has added them shifted right by four as shorts, which
// brings each high half down, but also an odd byte's low half on top of the even byte's.
GK_INLINE void separate(bytes plain, bytes shifted, int16_t *low, int16_t *high) {
    const bytes odd_row = shifted - (bytes)((offsets)plain >> 4 & 0x00f0);
    add_bytes(odd_row, high);
    add_bytes(plain - (bytes)((offsets)odd_row << 4 & 0xf0f0), low);
}

// Adds a chunk's counts for the strip of `a` from `row` on.
GK_INLINE void count_strip(int64_t panels, const uint8_t *tables, const chunk *cut, int64_t row,
                           row_counts *restrict totals) {
    enum { TWOS = GK_STRIP / 2 };
    bytes plain[2 * TWOS] = {0}, shifted[2 * TWOS] = {0};
    for (int64_t k = 0; k < cut->nibbles; k += ADDED_AT_ONCE) {
#pragma GCC unroll 4
        for (int64_t v = 0; v < panels * TWOS; v++) {
            bytes sum = {0};
#pragma GCC unroll 3
            for (int64_t at = k; at < k + ADDED_AT_ONCE; at++)
                sum += look_up(tables + cut->tables[at][row / 2 + v / panels],
                               cut->indices[at][v % panels]);
            plain[v] += sum;
            shifted[v] += (bytes)((offsets)sum >> 4);
        }
    }
#pragma GCC unroll 4
    for (int64_t v = 0; v < panels * TWOS; v++) {
        row_counts *two = totals + row + 2 * (v / panels);
        separate(plain[v], shifted[v], two[0][v % panels], two[1][v % panels]);
    }
}

GK_INLINE void count_by_look_ups(int64_t panels, const uint8_t *tables, const gk_run *run) {
    const double factor = run->factor;
    for (int64_t top = 0; top < run->rows; top += VECTOR) {
        const int64_t rows = gk_round_up(gk_min(VECTOR, run->rows - top), GK_STRIP);
        const char *a = run->a + top / VECTOR * run->panel_bytes;
        chunk cut;
        _Alignas(VECTOR) row_counts totals[VECTOR];
        memset(totals, 0, rows * sizeof *totals);
        for (int64_t first = 0; first < 8 * run->words; first += CHUNK) {
            cut_chunk(tables == abs_tables, panels, run, a, first, &cut);
            for (int64_t row = 0; row < rows; row += GK_STRIP)
                count_strip(panels, tables, &cut, row, totals);
        }
        for (int64_t row = 0; row < rows; row++) {
            double *restrict to = run->sums + (top + row) * run->pitch;
            const int16_t *found = (const int16_t *)totals[row];
            for (int64_t i = 0; i < panels * VECTOR; i++)
                to[i] = __builtin_fma(factor, found[i], to[i]);
        }
    }
}

static void look_up_kernel(const uint8_t *tables, const gk_run *run) {
    if (run->columns > VECTOR)
        count_by_look_ups(2, tables, run);
    else
        count_by_look_ups(1, tables, run);
}

static void look_up_and(const gk_run *run) {
    look_up_kernel(and_tables, run);
}

static void look_up_xor(const gk_run *run) {
    look_up_kernel(xor_tables, run);
}

static void look_up_abs(const gk_run *run) {
    look_up_kernel(abs_tables, run);
}

static void use_look_ups(gk_cpu_kernels *kernels) {
    if (!xor_tables[1]) fill_count_tables(); // Several tables of kernels share them.
    kernels->looks_up_bits = true;
    kernels->terms[GK_BITS_AND] = look_up_and;
    kernels->terms[GK_BITS_XOR] = look_up_xor;
    kernels->terms[GK_CODE_ABS] = look_up_abs;
}
