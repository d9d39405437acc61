// Completes results that the tile loops left: sums added over blocks, and half of a square.
#include "cpu/distance/kernels.h"
#include "cpu/pool.h"

enum { TASK_RESULTS = 1 << 16 };

typedef struct {
    const gk_cpu_kernels *kernels;
    const gk_metric *metric;
    const double *sums;
    const gk_epilogue *epilogue;
} finishing;

static void finish_task(void *context, gk_cell cell) {
    const finishing *work = context;
    const int64_t pitch = work->epilogue->columns, area = work->epilogue->rows * pitch;
    double *sums = (double *)work->sums + cell.row * pitch + cell.column;
    const gk_cpu_tile tile = {cell.row, cell.column, cell.rows, cell.columns, area, pitch, sums};
    work->kernels->apply_epilogue(work->metric, work->epilogue, &tile);
}

gk_status gk_cpu_finish(gk_call *call, const gk_metric *metric, const double *sums,
                        const gk_epilogue *epilogue) {
    const int64_t rows = epilogue->rows, columns = epilogue->columns;
    if (columns == 0) return GK_OK;
    const gk_grid grid = {rows, columns, gk_ceil_div(TASK_RESULTS, columns), TASK_RESULTS};
    const int threads = gk_threads_for(call, (double)(rows * columns) * gk_cpu.pair_seconds);
    finishing work = {gk_kernels_of(call), metric, sums, epilogue};
    return gk_parallel_in_cells(call, threads, grid, finish_task, &work);
}

// A task fills a patch of the lower triangle, a square at a time.
enum { MIRROR_ROWS = 64, MIRROR_COLUMNS = 4096, MIRROR_SQUARE = 8 };

typedef struct {
    char *matrix;
    int64_t n, itemsize;
    bool zero_diagonal;
} mirroring;

GK_INLINE void mirror_patch(const mirroring *work, int64_t size, gk_cell patch) {
    char *const matrix = work->matrix;
    const int64_t n = work->n, top = patch.row, bottom = top + patch.rows;
    const int64_t left = patch.column, right = gk_min(left + patch.columns, bottom);
    for (int64_t first = left; first < right; first += MIRROR_SQUARE)
        for (int64_t i = top; i < bottom; i++)
            for (int64_t j = first; j < gk_min(first + MIRROR_SQUARE, i); j++)
                memcpy(matrix + (i * n + j) * size, matrix + (j * n + i) * size, size);
    if (work->zero_diagonal && left == 0)
        for (int64_t i = top; i < bottom; i++) memset(matrix + (i * n + i) * size, 0, size);
}

static void mirror_task(void *context, gk_cell patch) {
    const mirroring *work = context;
    if (work->itemsize == 4)
        mirror_patch(work, 4, patch);
    else
        mirror_patch(work, 8, patch);
}

gk_status gk_cpu_mirror(gk_call *call, void *matrix, int64_t n, int64_t itemsize,
                        bool zero_diagonal) {
    return gk_parallel_in_cells(call,
                                gk_threads_for(call, (double)(n * n) / 2 * gk_cpu.pair_seconds),
                                (gk_grid){n, n, MIRROR_ROWS, MIRROR_COLUMNS}, mirror_task,
                                &(mirroring){matrix, n, itemsize, zero_diagonal});
}
