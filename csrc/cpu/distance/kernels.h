// What the parts of the CPU's distance back end share.
//
// tiles.c cuts a block into tiles of pairs and a tile's features into runs. For each run it has
// both sides packed into panels, and calls a kernel for each panel of `b`. Everything that touches
// single elements is compiled once for each instruction set, and reached through gk_cpu_kernels.
// product.c is the other tile loop, for squared distances between many rows.
#pragma once

#include <assert.h>
#include <fenv.h>

#include "core/distance/backend.h"
#include "core/distance/epilogue/rooted.h"
#include "cpu/distance/product.h"
#include "cpu/distance/rates.h"
#include "cpu/distance/run.h"
#include "cpu/search/kernels.h"

enum {
    GK_LINE = 512,      // The most values that are read, or added in one run, at a time.
    GK_MOST_ROWS = 256, // The most rows that are packed at a time.
    GK_NO_CODE = 255,   // Stands for padding and, among bits, for a missing value.
    GK_ALL_PLANES = GK_MAX_PLANES + GK_MAX_SUMS,
    GK_UNWEIGHTED = 1 << GK_MAX_CODES, // Marks the set of a plane that keeps features of weight 0.
};

// A panel is [plane][word][row]. A word holds `granule` consecutive features of one row.
typedef struct {
    int64_t item;    // Bytes of a value: 8 for a double, 4 for a float, 1 for a code.
    int64_t word;    // Bytes of a word: 4 or 8.
    int64_t granule; // Features in a word.
    int64_t panel;   // Rows in a panel: two vectors of words, or 1 for the thin kernels.
    int64_t planes;  // 1, but for bits.
    bool by_byte;    // For look-ups: the panel is one vector of bytes wide, and [plane][byte][row].
} gk_packing;

// A row of doubles at a time, for the thin kernels.
extern const gk_packing gk_thin_packing;

// The kernels that need no gk_step.
typedef enum {
    GK_FLOAT_ABS,
    GK_FLOAT_SQUARE,
    GK_DOUBLE_ABS,
    GK_DOUBLE_SQUARE,
    GK_BYTE_ABS,
    GK_BYTE_SQUARE,
    GK_SMALL_SQUARE, // Codes below 128.
    GK_BITS_AND,
    GK_BITS_XOR,
    GK_BITS_EITHER, // GK_BITS_AND, where no bit is set in both halves of the words.
    GK_CODE_ABS,    // |x - y| for codes 0..2, or 0 if either is missing. Two planes hold code + 1.
    GK_TERMS,
} gk_term;

// Unfinished sums of the pairs from (row, column) on: [metric.sums][area].
typedef struct {
    int64_t row, column, rows, columns;
    int64_t area, pitch;
    double *sums;
} gk_cpu_tile;

// The first column that is wanted in row `r` of the tile, given the epilogue's `skip`.
static inline int64_t gk_first_wanted(const gk_cpu_tile *tile, int64_t skip, int64_t r) {
    return gk_max(0, tile->row + r + skip - tile->column);
}

static inline int64_t gk_wanted_pairs(const gk_cpu_tile *tile, int64_t skip) {
    return gk_count_pairs(tile->rows, tile->columns, tile->row + skip - tile->column);
}

typedef struct {
    int64_t vector; // Bytes.
    gk_cpu_loop_rates rates;

    gk_microkernel terms[GK_TERMS];
    bool looks_up_bits; // By simd/look_up.h, with GK_CODE_ABS in place of GK_BITS_EITHER.
    // A general kernel has a pair in each lane. A thin one has the features of one pair, and is for
    // blocks with too few rows to fill the lanes.
    gk_step_kernels general, thin;
    const gk_step_kernels *general_float;

    const gk_product_kernels *products[GK_LOOPS]; // NULL for a loop that is no product.
    // Turns each wanted dot product into both norms less `factor` times itself, or into GK_DOUBT.
    // Returns how many are doubts.
    int64_t (*expand_squares)(const gk_cpu_tile *tile, int64_t skip, double factor, gk_row_terms a,
                              gk_row_terms b);

    const gk_screen_kernels *screens[GK_SCREEN_KINDS]; // NULL for one that would not pay.
    // The sums of a lone row with each of `count` others.
    void (*refine)(const gk_screen *screen, const gk_rows *one, const gk_rows *others,
                   int64_t count, double *sums);
    // Offers one row of packed bits to each query of a scan.
    void (*scan_bits)(const gk_screen *screen, const gk_selection *selection,
                      const gk_bit_queries *queries, int64_t row);

    // Writes the two-bit codes of the first `count` features of one row, for either back end.
    // Returns their highest value, or GK_STRAY if one has no code.
    int (*narrow)(const gk_metric *metric, const gk_rows *row, int64_t count, uint8_t *to);
    // Packs one run of at most GK_MOST_ROWS rows. `sets` has each plane's codes; NULL but for bits.
    void (*pack)(const gk_block *block, const gk_packing *layout, const uint32_t *sets,
                 const gk_rows *rows, int64_t features, const double *weights, char *panels);
    void (*apply_epilogue)(const gk_metric *metric, const gk_epilogue *epilogue,
                           const gk_cpu_tile *tile);

    // As in gk_distance_ops, on one thread.
    void (*inspect)(const gk_metric *metric, const gk_rows *rows, int64_t features,
                    gk_profile *profile);
    bool (*equal)(const gk_rows *a, const gk_rows *b, int64_t features);
    void (*measure)(const gk_metric *metric, const gk_rows *rows, int64_t features,
                    const double *weights, gk_moments *moments);
    void (*project)(const gk_rows *row, int64_t features, const double *matrix, int64_t pitch,
                    int64_t columns, gk_wide *out);
} gk_cpu_kernels;

// dispatch.c
const gk_cpu_kernels *gk_kernels_of(const gk_call *call);

// Whether this thread's arithmetic has overflowed or underflowed since it last asked.
static inline bool gk_has_left_range(void) {
    const int raised = fetestexcept(FE_OVERFLOW | FE_UNDERFLOW);
    if (raised) feclearexcept(raised);
    return raised;
}

// Whether gk_read is gk_raw.
static inline bool gk_is_raw(const gk_metric *metric, const gk_rows *rows) {
    return !rows->mask && !rows->maps && !metric->has_sentinel && metric->preparation != GK_TRUTH;
}

// Whether the thin kernels can read the rows where they lie.
static inline bool gk_needs_no_packing(const gk_metric *metric, const gk_rows *rows) {
    return rows->type == GK_F64 && rows->feature_stride == 8 && gk_is_raw(metric, rows);
}

// Whether to read one feature of many rows at a time, rather than many features of one row.
static inline bool gk_reads_down(const gk_rows *rows, int64_t features) {
    if (gk_min(rows->count, features) < 8) return rows->count > features;
    return gk_abs(rows->row_stride) < gk_abs(rows->feature_stride);
}

static inline int gk_threads_for_values(const gk_call *call, int64_t values) {
    return gk_threads_for(call, (double)values * gk_cpu.value_seconds);
}

// The weights of a line that has none.
extern const double gk_ones[GK_LINE];

// tiles.c
GK_ENTRY(gk_cpu_distance.multiply) gk_cpu_multiply;

// product.c
bool gk_cpu_prefers_product(gk_call *call, const gk_block *block);
gk_status gk_cpu_product(gk_call *call, const gk_block *block, gk_outcome *outcome);

// guard.c

// A pair's sum of powers as it is, or rooted if gk_needs_rooting says so.
double gk_cpu_sum_in_range(const gk_metric *metric, const gk_pair *pair, double sum,
                           bool suspected);
// The same for each sum that the float64 loop has made of features [start, end), since the thread
// last asked gk_has_left_range.
void gk_cpu_keep_in_range(const gk_block *block, const gk_cpu_tile *tile, int64_t start,
                          int64_t end);
// Makes the tile's doubtful sums again in float64, over features [start, end).
void gk_cpu_settle_doubts(const gk_cpu_kernels *kernels, const gk_block *block,
                          const gk_cpu_tile *tile, int64_t start, int64_t end);

// finish.c
GK_ENTRY(gk_cpu_distance.finish) gk_cpu_finish;
GK_ENTRY(gk_cpu_distance.mirror) gk_cpu_mirror;

// scans.c
GK_ENTRY(gk_cpu_distance.inspect) gk_cpu_inspect;
GK_ENTRY(gk_cpu_distance.compare) gk_cpu_compare;
GK_ENTRY(gk_cpu_distance.recode) gk_cpu_recode;
GK_ENTRY(gk_cpu_distance.tally) gk_cpu_tally;
GK_ENTRY(gk_cpu_distance.summarise) gk_cpu_summarise;
GK_ENTRY(gk_cpu_distance.measure) gk_cpu_measure;
GK_ENTRY(gk_cpu_distance.project) gk_cpu_project;
