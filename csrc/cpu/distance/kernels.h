// What the parts of the CPU's distance back end share.
//
// tiles.c cuts a block into tiles of pairs and a tile's features into runs. For each run it has
// both sides packed into panels, and calls a kernel for each panel of `b`. Everything that touches
// single elements is compiled once for each instruction set, and reached through gk_cpu_kernels.
#pragma once

#include "core/distance/block.h"
#include "cpu/isa.h"

enum {
    GK_STRIP = 4,       // Rows of `a` that a kernel holds in registers.
    GK_LINE = 512,      // The most values that are read, or added in one run, at a time.
    GK_BAND = 256,      // The most rows that are packed at a time.
    GK_RUN_BYTES = 512, // Of each row of a panel: 128 floats, 64 doubles, 512 codes.
    GK_NO_CODE = 255,   // Stands for padding and, among bits, for a missing value.
    GK_ALL_PLANES = GK_MAX_SUMS * GK_MAX_PLANES,
};

// A panel is [plane][word][row]. A word holds `granule` consecutive features of one row.
typedef struct {
    int64_t item;    // Bytes of a value: 8 for a double, 4 for a float, 1 for a code.
    int64_t word;    // Bytes of a word: 4 or 8.
    int64_t granule; // Features in a word.
    int64_t panel;   // Rows in a panel: two vectors of words, or 1 for the thin kernels.
    int64_t planes;  // 1, but for bits.
} gk_packing;

// A run of features, for some rows of `a` and one panel of `b`; or for a thin kernel, `columns`
// rows of `b` that lie `column_bytes` apart.
typedef struct {
    const char *a, *b;
    int64_t rows, words;
    int64_t columns, column_bytes;
    int64_t panel_bytes; // From one panel of `a` to the next.
    double *sums;        // Joined with the run's: [count][area], with `pitch` between rows.
    int64_t count, area, pitch;
    const double *weights; // For the general kernels, as is `p`.
    double p;
    double factor; // For the others: what each term is worth.
} gk_run;

typedef void (*gk_kernel)(const gk_run *run);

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
    GK_TERMS,
} gk_term;

// Unfinished sums of the pairs from (row, column) on: [metric.sums][area].
typedef struct {
    int64_t row, column, rows, columns;
    int64_t area, pitch;
    double *sums;
} gk_tile;

typedef struct {
    int64_t vector;         // Bytes.
    double rates[GK_LOOPS]; // Terms a second on one core.

    gk_kernel terms[GK_TERMS];
    // By step, then by whether it skips. A general kernel has a pair in each lane; a thin one, for
    // blocks with too few rows to fill the lanes, has the features of one pair.
    gk_kernel general[GK_PRODUCT + 1][2], thin[GK_PRODUCT + 1][2];

    // Packs one run of at most GK_BAND rows. `sets` has each plane's codes; NULL but for bits.
    void (*pack)(const gk_block *block, const gk_packing *layout, const uint16_t *sets,
                 const gk_rows *rows, int64_t features, char *panels);
    void (*emit)(const gk_metric *metric, const gk_sink *sink, const gk_tile *tile);

    // As in gk_distance_ops, on one thread.
    void (*inspect)(const gk_metric *metric, const gk_rows *rows, int64_t features,
                    gk_profile *profile);
    bool (*equal)(const gk_rows *a, const gk_rows *b, int64_t features);
    void (*measure)(const gk_rows *rows, int64_t features, const double *weights,
                    gk_moments *moments);
    void (*project)(const gk_rows *row, int64_t features, const double *matrix, int64_t pitch,
                    int64_t columns, gk_wide *out);
} gk_cpu_kernels;

extern const gk_cpu_kernels gk_portable_kernels, gk_avx2_kernels, gk_avx512_kernels;

static inline const gk_cpu_kernels *gk_kernels_of(const gk_call *call) {
    return GK_BY_ISA(call, &gk_portable_kernels, &gk_avx2_kernels, &gk_avx512_kernels);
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

// How many threads repay their waking, for work that would take one of them `seconds`.
static inline int gk_threads_for(const gk_call *call, double seconds) {
    return (int)fmin(call->threads, 1 + seconds / 60e-6);
}

// For passes over finished results, which take about a nanosecond each.
enum { GK_TASK_RESULTS = 1 << 16 };

static inline int gk_threads_for_results(const gk_call *call, int64_t results) {
    return gk_threads_for(call, (double)results * 1e-9);
}

// The weights of a line that has none.
extern const double gk_ones[GK_LINE];

typedef struct {
    gk_wide first, second;
    double negatives;
} gk_wide_moments;

static inline void gk_add_moments(gk_wide_moments *sum, gk_moments part) {
    gk_wide_add(&sum->first, part.first);
    gk_wide_add(&sum->second, part.second);
    sum->negatives += part.negatives;
}

static inline gk_moments gk_moments_value(gk_wide_moments sum) {
    return (gk_moments){gk_wide_value(sum.first), gk_wide_value(sum.second), sum.negatives};
}

// tiles.c
gk_status gk_cpu_run(gk_call *call, const gk_block *block);

// finish.c
gk_status gk_cpu_finish(gk_call *call, const gk_metric *metric, const double *sums,
                        const gk_sink *sink);
gk_status gk_cpu_mirror(gk_call *call, void *matrix, int64_t n, int64_t itemsize,
                        bool zero_diagonal);

// nearest.c
gk_status gk_cpu_nearest(gk_call *call, const gk_sink *block, const gk_nearest *nearest);

// scans.c
gk_status gk_cpu_inspect(gk_call *call, const gk_metric *metric, const gk_rows *rows,
                         int64_t features, gk_profile *profile);
gk_status gk_cpu_compare(gk_call *call, const gk_rows *a, const gk_rows *b, int64_t features,
                         bool *equal);
gk_status gk_cpu_measure(gk_call *call, const gk_rows *rows, int64_t features,
                         const double *weights, gk_moments *moments);
gk_status gk_cpu_project(gk_call *call, const gk_rows *rows, int64_t features, const double *matrix,
                         int64_t pitch, int64_t columns, gk_wide *out);
