#include "cpu/genotypes/genotypes.h"
#include "cpu/pool.h"

enum { TASK_SITES = 1 << 18, BASE = 15, VALID = 16 };

#define LETTER(upper, bits) [upper] = VALID | (bits), [(upper) - 'A' + 'a'] = VALID | (bits)
static const uint8_t bits_of[256] = {LETTER('A', 1), LETTER('C', 2), LETTER('G', 4), LETTER('T', 8),
                                     LETTER('U', 8), LETTER('N', 0), LETTER('R', 0), LETTER('Y', 0),
                                     LETTER('S', 0), LETTER('W', 0), LETTER('K', 0), LETTER('M', 0),
                                     LETTER('B', 0), LETTER('D', 0), LETTER('H', 0), LETTER('V', 0),
                                     LETTER('X', 0), ['-'] = VALID,  ['.'] = VALID,  ['?'] = VALID};

static void in_tasks(int threads, int64_t records, int64_t sites, void (*task)(void *, gk_cell),
                     void *work) {
    const gk_grid grid = {records, sites, TASK_SITES / (sites + 1) + 1, TASK_SITES};
    (void)gk_parallel_in_cells(&(gk_call){0}, threads, grid, task, work);
}

typedef struct {
    const char *const *letters;
    uint8_t *packed;
    int64_t row_bytes;
    uint8_t valid; // Shared by the threads.
} packing;

static void pack(void *context, gk_cell cell) {
    packing *work = context;
    uint8_t valid = VALID;
    for (int64_t row = cell.row; row < cell.row + cell.rows; row++) {
        const uint8_t *from = (const uint8_t *)work->letters[row] + cell.column;
        uint8_t *to = work->packed + row * work->row_bytes + cell.column / 2;
        for (int64_t i = 0; i < cell.columns; i += 2) {
            const uint8_t low = bits_of[from[i]];
            const uint8_t high = i + 1 < cell.columns ? bits_of[from[i + 1]] : VALID;
            valid &= low & high;
            *to++ = (uint8_t)((low & BASE) | high << 4);
        }
    }
    __atomic_and_fetch(&work->valid, valid, __ATOMIC_RELAXED);
}

bool gk_pack_bases(int threads, const char *const *letters, int64_t records, int64_t sites,
                   uint8_t *packed) {
    packing work = {letters, packed, gk_ceil_div(sites, 2), VALID};
    in_tasks(threads, records, sites, pack, &work);
    return work.valid;
}

typedef struct {
    const uint8_t *const *rows;
    const int64_t *listed;
    int64_t first, count;
    int8_t *values;
} unpacking;

// Takes 1, 2, 4, 8 and 0 to 0, 1, 2, 3 and -1.
GK_INLINE int8_t value_of(uint8_t bits) {
    return (int8_t)((bits >> 1) - (bits >> 3) - (bits == 0));
}

static void unpack(void *context, gk_cell cell) {
    const unpacking work = *(unpacking *)context;
    for (int64_t row = cell.row; row < cell.row + cell.rows; row++) {
        const uint8_t *from = work.rows[row];
        int8_t *restrict to = work.values + row * work.count;
        for (int64_t i = cell.column, end = i + cell.columns; i < end;) {
            const int64_t site = work.listed ? work.listed[i] : work.first + i;
            const int64_t whole_bytes = work.listed || site % 2 ? 0 : (end - i) / 2;
            for (int64_t k = 0; k < whole_bytes; k++) {
                to[i + 2 * k] = value_of(from[site / 2 + k] & BASE);
                to[i + 2 * k + 1] = value_of(from[site / 2 + k] >> 4);
            }
            i += 2 * whole_bytes;
            if (whole_bytes == 0) to[i++] = value_of(from[site / 2] >> 4 * (site % 2) & BASE);
        }
    }
}

void gk_unpack_bases(int threads, const uint8_t *const *rows, int64_t records, int64_t first,
                     const int64_t *listed, int64_t count, int8_t *values) {
    in_tasks(threads, records, count, unpack, &(unpacking){rows, listed, first, count, values});
}
