// The passes over rows that come before any pair is formed, spread over threads.
#include "core/distance/operand/alphabet.h"
#include "core/distance/operand/tally.h"
#include "cpu/distance/kernels.h"
#include "cpu/pool.h"

enum { PATCH_VALUES = 1 << 16 };

// Rows x features, cut into patches that are long in the direction of memory.
static gk_grid patches_of(int64_t rows, int64_t features, bool down) {
    const int64_t length = gk_min(down ? rows : features, PATCH_VALUES / 8);
    const int64_t breadth = PATCH_VALUES / length;
    return (gk_grid){rows, features, down ? length : breadth, down ? breadth : length};
}

static gk_rows rows_in(const gk_rows *rows, gk_cell cell) {
    return gk_subrows(*rows, cell.row, cell.rows, cell.column);
}

// Compares `rows` with `others`, or if there are none inspects them.
typedef struct {
    const gk_cpu_kernels *kernels;
    const gk_metric *metric;
    const gk_rows *rows, *others;
    gk_findings *found;
    gk_grid patches;
} scan;

// A fraction or a difference ends the scan.
static bool is_settled(const scan *work) {
    return gk_peek(work->others ? &work->found->differs : &work->found->fraction);
}

static void scan_patch(void *context, int64_t index) {
    const scan *work = context;
    if (is_settled(work)) return;
    const gk_cell patch = gk_cell_at(work->patches, index);
    const gk_rows rows = rows_in(work->rows, patch);
    if (work->others) {
        const gk_rows others = rows_in(work->others, patch);
        gk_note(&work->found->differs, !work->kernels->equal(&rows, &others, patch.columns));
    } else {
        gk_profile seen = gk_empty_profile();
        work->kernels->inspect(work->metric, &rows, patch.columns, &seen);
        gk_note_profile(work->found, seen);
    }
}

static gk_status scan_patches(gk_call *call, int64_t features, scan work) {
    const int64_t count = work.rows->count;
    if (count == 0 || features == 0) return GK_OK;
    work.kernels = gk_kernels_of(call);
    work.patches = patches_of(count, features, gk_reads_down(work.rows, features));
    const int64_t last = gk_count_cells(work.patches) - 1;
    scan_patch(&work, last); // It goes first, alone: most scans are settled by any one patch.
    if (last == 0 || is_settled(&work)) return GK_OK;
    return gk_parallel(call, gk_threads_for_values(call, count * features), last, scan_patch,
                       &work);
}

gk_status gk_cpu_inspect(gk_call *call, const gk_metric *metric, const gk_rows *rows,
                         int64_t features, gk_findings *found) {
    return scan_patches(call, features, (scan){.metric = metric, .rows = rows, .found = found});
}

gk_status gk_cpu_compare(gk_call *call, const gk_rows *a, const gk_rows *b, int64_t features,
                         gk_findings *found) {
    return scan_patches(call, features, (scan){.rows = a, .others = b, .found = found});
}

typedef struct {
    const gk_metric *metric;
    const gk_rows *rows;
    gk_alphabet *alphabet;
    uint8_t *codes;
    int64_t pitch;
} recoding;

// Searching the alphabet would mispredict a branch for most values. So their codes are cached: by
// hash, or for one-byte values by that byte.
static void recode_cell(void *context, gk_cell cell) {
    const recoding work = *(const recoding *)context;
    const gk_metric metric = *work.metric;
    const gk_rows rows = rows_in(work.rows, cell);
    const bool bytes = gk_is_byte(rows.type) && !rows.mask;
    uint64_t keys[1024] = {0};
    uint8_t codes[1024] = {0};
    for (int64_t row = 0; row < cell.rows && !gk_peek(&work.alphabet->overflowed); row++) {
        const uint8_t *from = bytes ? (const uint8_t *)rows.data + row * rows.row_stride : NULL;
        uint8_t *to = work.codes + (cell.row + row) * work.pitch + cell.column;
        for (int64_t k = 0; k < cell.columns; k++) {
            const uint64_t key = bytes ? from[k * rows.feature_stride] + 1U
                                       : gk_letter_key(gk_read(&metric, &rows, row, k));
            const uint64_t slot = bytes ? key : (key ^ key >> 32) * 0x9e3779b97f4a7c15U >> 54;
            if (keys[slot] != key) {
                keys[slot] = key;
                codes[slot] =
                    (uint8_t)gk_letter_code(work.alphabet, gk_read(&metric, &rows, row, k));
            }
            to[k] = codes[slot];
        }
    }
}

// NOLINTBEGIN(readability-non-const-parameter): the tasks write the codes.
gk_status gk_cpu_recode(gk_call *call, const gk_metric *metric, const gk_rows *rows,
                        int64_t features, gk_alphabet *alphabet, uint8_t *codes) {
    // NOLINTEND(readability-non-const-parameter)
    recoding work = {metric, rows, alphabet, codes, gk_round_up(features, GK_CODE_PITCH)};
    return gk_parallel_in_cells(call, gk_threads_for_values(call, rows->count * features),
                                patches_of(rows->count, features, false), recode_cell, &work);
}

// A task measures one segment of a group of rows.
enum { GROUP_ROWS = 64, SEGMENT = 1 << 14, WAVE_MOMENTS = 32 * GROUP_ROWS };

typedef struct {
    const gk_cpu_kernels *kernels;
    const gk_metric *metric;
    gk_rows rows;
    const double *weights;
    gk_moments *moments; // [segments][rows]
} measuring;

static void measure_cell(void *context, gk_cell cell) {
    const measuring *work = context;
    const gk_rows rows = rows_in(&work->rows, cell);
    work->kernels->measure(work->metric, &rows, cell.columns,
                           work->weights ? work->weights + cell.column : NULL,
                           work->moments + cell.column / SEGMENT * work->rows.count + cell.row);
}

static gk_status measure_segments(gk_call *call, const gk_metric *metric, gk_rows rows,
                                  int64_t features, const double *weights, gk_moments *moments) {
    if (features == 0) memset(moments, 0, rows.count * sizeof *moments);
    const gk_grid grid = {rows.count, features, features < GK_LINE ? GK_MOST_ROWS : GROUP_ROWS,
                          SEGMENT};
    measuring work = {gk_kernels_of(call), metric, rows, weights, moments};
    const int threads = gk_threads_for_values(call, rows.count * (features + 32));
    return gk_parallel_in_cells(call, threads, grid, measure_cell, &work);
}

// For one group of rows, a wave of segments at a time.
static gk_status measure_long_rows(gk_call *call, const gk_metric *metric, gk_rows rows,
                                   int64_t features, const double *weights, gk_moments *moments) {
    gk_moments parts[WAVE_MOMENTS];
    gk_wide_moments sums[GROUP_ROWS] = {0};
    const int64_t wave = WAVE_MOMENTS / rows.count * SEGMENT;
    for (int64_t first = 0; first < features; first += wave) {
        const int64_t length = gk_min(wave, features - first);
        GK_TRY(measure_segments(call, metric, gk_subrows(rows, 0, rows.count, first), length,
                                weights ? weights + first : NULL, parts));
        for (int64_t at = 0; at < gk_ceil_div(length, SEGMENT) * rows.count; at++)
            gk_add_moments(sums + at % rows.count, parts[at]);
    }
    for (int64_t row = 0; row < rows.count; row++) moments[row] = gk_moments_value(sums[row]);
    return GK_OK;
}

gk_status gk_cpu_measure(gk_call *call, const gk_metric *metric, const gk_rows *rows,
                         int64_t features, const double *weights, gk_moments *moments) {
    if (features <= SEGMENT)
        return measure_segments(call, metric, *rows, features, weights, moments);
    for (int64_t row = 0; row < rows->count; row += GROUP_ROWS) {
        const gk_rows group = gk_subrows(*rows, row, gk_min(GROUP_ROWS, rows->count - row), 0);
        GK_TRY(measure_long_rows(call, metric, group, features, weights, moments + row));
    }
    return GK_OK;
}

static void summarise_task(void *summary, int64_t row) {
    gk_summarise_row(summary, row);
}

gk_status gk_cpu_summarise(gk_call *call, const gk_summary *summary) {
    return gk_parallel_in_batches(call, call->threads, summary->rows, 1 << 14, summarise_task,
                                  (void *)summary);
}

typedef struct {
    const gk_cpu_kernels *kernels;
    const gk_rows *rows;
    int64_t features;
    const double *matrix;
    int64_t pitch, columns;
    gk_wide *out;
} projecting;

// A cell's rows are columns of the matrix, which then stay in cache from one task to the next.
static void project_cell(void *context, gk_cell cell) {
    const projecting *work = context;
    for (int64_t i = cell.column; i < cell.column + cell.columns; i++) {
        const gk_rows row = gk_subrows(*work->rows, i, 1, 0);
        work->kernels->project(&row, work->features, work->matrix + cell.row, work->pitch,
                               cell.rows, work->out + i * work->columns + cell.row);
    }
}

gk_status gk_cpu_project(gk_call *call, const gk_rows *rows, int64_t features, const double *matrix,
                         int64_t pitch, int64_t columns, gk_wide *out) {
    projecting work = {gk_kernels_of(call), rows, features, matrix, pitch, columns, out};
    const gk_grid grid = {columns, rows->count, 64, 1 + 1024 / (features + 1)};
    const int threads = gk_threads_for_values(call, rows->count * features * columns);
    return gk_parallel_in_cells(call, threads, grid, project_cell, &work);
}

typedef struct {
    const double *weights;
    int64_t count, length; // In all, and in a part.
    gk_tally *parts;
} tallying;

static void tally_part(void *context, int64_t index) {
    const tallying *work = context;
    gk_tally seen = {0};
    for (int64_t k = index * work->length; k < gk_min((index + 1) * work->length, work->count);
         k += GK_TALLY_RUN)
        gk_tally_run(&seen, work->weights, k, work->count);
    work->parts[index] = seen;
}

gk_status gk_cpu_tally(gk_call *call, const double *weights, int64_t count, gk_tally *parts) {
    const int64_t length = gk_round_up(1 + count / GK_TALLIES, PATCH_VALUES / 2);
    return gk_parallel(call, call->threads, gk_ceil_div(count, length), tally_part,
                       &(tallying){weights, count, length, parts});
}
