// Completes results that the tile loops left: sums added over blocks, and half of a square.
#include "cpu/distance/kernels.h"
#include "cpu/pool.h"

typedef struct {
    const gk_cpu_kernels *kernels;
    const gk_metric *metric;
    const double *sums;
    const gk_epilogue *epilogue;
    int64_t rows, across; // Rows in a task, and tasks to a row.
} finishing;

static void finish_task(void *context, int64_t index, int worker) {
    (void)worker;
    const finishing *work = context;
    const gk_epilogue *epilogue = work->epilogue;
    const int64_t row = index / work->across * work->rows;
    const int64_t column = index % work->across * GK_TASK_RESULTS;
    const gk_cpu_tile tile = {.row = row,
                              .column = column,
                              .rows = gk_min(work->rows, epilogue->rows - row),
                              .columns = gk_min(GK_TASK_RESULTS, epilogue->columns - column),
                              .area = epilogue->rows * epilogue->columns,
                              .pitch = epilogue->columns,
                              .sums = (double *)work->sums + row * epilogue->columns + column};
    work->kernels->apply_epilogue(work->metric, epilogue, &tile);
}

gk_status gk_cpu_finish(gk_call *call, const gk_metric *metric, const double *sums,
                        const gk_epilogue *epilogue) {
    if (epilogue->columns == 0) return GK_OK;
    finishing work = {gk_kernels_of(call),
                      metric,
                      sums,
                      epilogue,
                      gk_ceil_div(GK_TASK_RESULTS, epilogue->columns),
                      gk_ceil_div(epilogue->columns, GK_TASK_RESULTS)};
    const int threads = gk_threads_for_results(call, epilogue->rows * epilogue->columns);
    return gk_parallel(call, threads, gk_ceil_div(epilogue->rows, work.rows) * work.across,
                       finish_task, &work);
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

gk_status gk_cpu_mirror(gk_call *call, void *matrix, int64_t n, int64_t itemsize,
                        bool zero_diagonal) {
    mirroring work = {matrix, n, itemsize, gk_ceil_div(n, MIRROR_COLUMNS), zero_diagonal};
    return gk_parallel(call, gk_threads_for_results(call, n * n / 2),
                       gk_ceil_div(n, MIRROR_ROWS) * work.across, mirror_task, &work);
}
