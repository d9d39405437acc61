// The process's worker threads. They start on first use, and afresh in a forked child.
#pragma once

#include "core/call.h"

typedef void (*gk_task)(void *context, int64_t index);

// Runs tasks [0, count), started in order, on up to `threads` threads, the caller's among them.
// The caller polls between its tasks, so tasks should take milliseconds at most; after a failed
// poll no more are started. Any number of threads may be in here at once, tasks included.
GK_EXTERN gk_status gk_parallel(gk_call *call, int threads, int64_t count, gk_task task,
                                void *context);

// The same for shorter tasks, of which a thread takes `batch` at a time.
gk_status gk_parallel_in_batches(gk_call *call, int threads, int64_t count, int64_t batch,
                                 gk_task task, void *context);

typedef struct {
    int64_t row, rows, column, columns;
} gk_cell;

typedef struct {
    int64_t rows, columns, cell_rows, cell_columns;
} gk_grid;

// Cells are numbered row by row. Those at the grid's edges may be smaller.
int64_t gk_count_cells(gk_grid grid);
gk_cell gk_cell_at(gk_grid grid, int64_t index);

// As gk_parallel, with a task for each cell.
gk_status gk_parallel_in_cells(gk_call *call, int threads, gk_grid grid,
                               void (*task)(void *context, gk_cell cell), void *context);

// Within a task: a number below `threads` that no other running task of its job has.
GK_EXTERN int gk_seat(void);
