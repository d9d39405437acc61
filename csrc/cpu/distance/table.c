// The CPU's table of distance operations, and those of them that work on results.
#include "core/distance/heap.h"
#include "cpu/distance/tiling.h"
#include "cpu/pool.h"

const double gk_ones[GK_LINE] = {[0 ... GK_LINE - 1] = 1};

static const double RESULT_SECONDS = 1e-9;

enum { TASK_RESULTS = 1 << 16 };

typedef struct {
    const gk_cpu_kernels *kernels;
    const gk_metric *metric;
    const double *sums;
    const gk_sink *sink;
    int64_t rows, across; // Rows in a task, and tasks to a row.
} finishing;

static void finish_task(void *context, int64_t index, int worker) {
    (void)worker;
    const finishing *work = context;
    const gk_sink *sink = work->sink;
    const int64_t row = index / work->across * work->rows;
    const int64_t column = index % work->across * TASK_RESULTS;
    const gk_tile tile = {.row = row,
                          .column = column,
                          .rows = gk_min(work->rows, sink->rows - row),
                          .columns = gk_min(TASK_RESULTS, sink->columns - column),
                          .area = sink->rows * sink->columns,
                          .pitch = sink->columns,
                          .sums = (double *)work->sums + row * sink->columns + column};
    work->kernels->emit(work->metric, sink, &tile);
}

static gk_status finish(gk_call *call, const gk_metric *metric, const double *sums,
                        const gk_sink *sink) {
    if (sink->columns == 0) return GK_OK;
    finishing work = {gk_kernels_of(call),
                      metric,
                      sums,
                      sink,
                      gk_ceil_div(TASK_RESULTS, sink->columns),
                      gk_ceil_div(sink->columns, TASK_RESULTS)};
    const int threads = gk_threads_for(call, (double)(sink->rows * sink->columns) * RESULT_SECONDS);
    return gk_parallel(call, threads, gk_ceil_div(sink->rows, work.rows) * work.across, finish_task,
                       &work);
}

// A task fills a patch of the lower triangle, a square at a time.
enum { MIRROR_ROWS = 64, MIRROR_COLUMNS = 4096, MIRROR_SQUARE = 8 };

typedef struct {
    char *matrix;
    int64_t n, itemsize, across;
    bool zero_diagonal;
} mirroring;

GK_INLINE void mirror_patch(const mirroring *work, int64_t size, int64_t top, int64_t left) {
    char *const matrix = work->matrix;
    const int64_t n = work->n, bottom = gk_min(top + MIRROR_ROWS, n);
    const int64_t right = gk_min(left + MIRROR_COLUMNS, bottom);
    for (int64_t first = left; first < right; first += MIRROR_SQUARE)
        for (int64_t i = top; i < bottom; i++)
            for (int64_t j = first; j < gk_min(first + MIRROR_SQUARE, i); j++)
                memcpy(matrix + (i * n + j) * size, matrix + (j * n + i) * size, size);
    if (work->zero_diagonal && left == 0)
        for (int64_t i = top; i < bottom; i++) memset(matrix + (i * n + i) * size, 0, size);
}

static void mirror_task(void *context, int64_t index, int worker) {
    (void)worker;
    const mirroring *work = context;
    const int64_t top = index / work->across * MIRROR_ROWS;
    const int64_t left = index % work->across * MIRROR_COLUMNS;
    if (work->itemsize == 4)
        mirror_patch(work, 4, top, left);
    else
        mirror_patch(work, 8, top, left);
}

static gk_status mirror(gk_call *call, void *matrix, int64_t n, int64_t itemsize,
                        bool zero_diagonal) {
    mirroring work = {matrix, n, itemsize, gk_ceil_div(n, MIRROR_COLUMNS), zero_diagonal};
    return gk_parallel(call, gk_threads_for(call, (double)(n * n) / 2 * RESULT_SECONDS),
                       gk_ceil_div(n, MIRROR_ROWS) * work.across, mirror_task, &work);
}

// A task offers columns [first, end) to the heaps of `batch` queries.
typedef struct {
    const gk_sink *block;
    const gk_nearest *nearest;
    int64_t first, end, batch;
} selecting;

enum { GLANCE = 32 };

// Whether all of GLANCE distances lie beyond `limit`, as nearly all do once a heap has settled.
GK_INLINE bool all_beyond(const void *distances, bool single, int64_t at, double limit) {
    int32_t beyond = 0;
    if (single)
        for (int j = 0; j < GLANCE; j++)
            beyond += ((const float *)distances)[at + j] > (float)limit;
    else
        for (int j = 0; j < GLANCE; j++) beyond += ((const double *)distances)[at + j] > limit;
    return beyond == GLANCE;
}

GK_INLINE void select_for(const selecting *work, bool single, int64_t query) {
    const gk_nearest *nearest = work->nearest;
    const gk_heap heap = gk_heap_of(nearest, single, query);
    const void *distances = work->block->out;
    const int64_t start = gk_row_start(work->block, query);
    if (nearest->first && work->first == 0) gk_heap_start(heap, nearest->k);
    gk_neighbour farthest = gk_heap_get(heap, 0);
    for (int64_t first = work->first; first < work->end; first += GLANCE) {
        const int64_t end = gk_min(first + GLANCE, work->end);
        if (end - first == GLANCE &&
            all_beyond(distances, single, start + first, farthest.distance))
            continue;
        for (int64_t j = first; j < end; j++) {
            const gk_neighbour entrant = {single ? ((const float *)distances)[start + j]
                                                 : ((const double *)distances)[start + j],
                                          nearest->first_index + j};
            if (!gk_precedes(entrant, farthest) || j == query + nearest->own_column) continue;
            gk_heap_replace(heap, nearest->k, entrant);
            farthest = gk_heap_get(heap, 0);
        }
    }
    if (nearest->last && work->end == work->block->columns) gk_heap_sort(heap, nearest->k);
}

static void select_task(void *context, int64_t index, int worker) {
    (void)worker;
    const selecting *work = context;
    const int64_t end = gk_min((index + 1) * work->batch, work->block->rows);
    for (int64_t query = index * work->batch; query < end; query++) {
        if (work->block->single)
            select_for(work, true, query);
        else
            select_for(work, false, query);
    }
}

static gk_status select_nearest(gk_call *call, const gk_sink *block, const gk_nearest *nearest) {
    if (nearest->k == 0) return GK_OK;
    selecting work = {.block = block, .nearest = nearest};
    do {
        work.first = work.end;
        work.end = gk_min(work.first + 4 * (int64_t)TASK_RESULTS, block->columns);
        const int64_t effort = work.end - work.first + 64 * nearest->k;
        work.batch = gk_ceil_div(TASK_RESULTS, effort);
        const int threads = gk_threads_for(call, (double)(block->rows * effort) * RESULT_SECONDS);
        GK_TRY(
            gk_parallel(call, threads, gk_ceil_div(block->rows, work.batch), select_task, &work));
        GK_TRY(gk_poll(call));
    } while (work.end < block->columns);
    return GK_OK;
}

const gk_distance_ops gk_cpu_distance = {
    .describe = gk_cpu_describe,
    .inspect = gk_cpu_inspect,
    .run = gk_cpu_run,
    .finish = finish,
    .mirror = mirror,
    .nearest = select_nearest,
    .measure = gk_cpu_measure,
    .compare = gk_cpu_compare,
    .project = gk_cpu_project,
};
