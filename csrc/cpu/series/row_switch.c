// Copies each unit from the branch that its mask value names.
#include "cpu/series/tasks.h"

enum { TASK_BYTES = 1 << 19 };

GK_INLINE bool is_true(const char *at, int64_t itemsize, uint64_t truth) {
    if (itemsize == 1) return *at != 0;
    if (itemsize == 2) return *(const uint16_t *)at & truth;
    return (itemsize == 4 ? *(const uint32_t *)at : *(const uint64_t *)at) & truth;
}

enum { MASK, IF_TRUE, IF_FALSE, OUT, OPERANDS };

typedef struct {
    char *at[OPERANDS];
    int64_t strides[OPERANDS];
} switch_line;

// Switches `count` items of `size` bytes, each under its own mask value.
GK_INLINE void switch_items(const gk_array *mask, switch_line line, int64_t count, int64_t size) {
    const int64_t itemsize = mask->itemsize;
    const uint64_t truth = gk_truth_bits(mask);
    for (int64_t i = 0; i < count; i++) {
        // Indexing, unlike a branch, cannot be mispredicted.
        const char *const branches[] = {line.at[IF_FALSE], line.at[IF_TRUE]};
        const char *from = branches[is_true(line.at[MASK], itemsize, truth)];
        if (size <= 16)
            memmove(line.at[OUT], from, (size_t)size);
        else if (from != line.at[OUT])
            memcpy(line.at[OUT], from, (size_t)size);
        for (int k = 0; k < OPERANDS; k++) line.at[k] += line.strides[k];
    }
}

static void switch_sized(const gk_array *mask, switch_line line, int64_t count, int64_t size) {
    switch (size) {
    case 1: switch_items(mask, line, count, 1); break;
    case 2: switch_items(mask, line, count, 2); break;
    case 4: switch_items(mask, line, count, 4); break;
    case 8: switch_items(mask, line, count, 8); break;
    case 16: switch_items(mask, line, count, 16); break;
    default: switch_items(mask, line, count, size);
    }
}

// A task takes one cell of one plane.
typedef struct {
    const gk_switch_job *job;
    gk_grid grid;
    int64_t cells;
} switch_tasks;

static void switch_task(void *context, int64_t index) {
    const switch_tasks *tasks = context;
    const gk_switch_job *job = tasks->job;
    const gk_array *arrays[] = {&job->mask, &job->if_true, &job->if_false, &job->out};
    const int axis = job->out.ndim - 2;
    const int64_t unit = job->out.itemsize, plane = index / tasks->cells;
    const gk_cell cell = gk_cell_at(tasks->grid, index % tasks->cells);

    switch_line down, along;
    bool whole_rows = true;
    for (int k = 0; k < OPERANDS; k++) {
        down.strides[k] = arrays[k]->strides[axis];
        along.strides[k] = arrays[k]->strides[axis + 1];
        down.at[k] = arrays[k]->data + gk_offset(arrays[k], 0, axis, plane) +
                     cell.row * down.strides[k] + cell.column * along.strides[k];
        whole_rows &= along.strides[k] == (k == MASK ? 0 : unit);
    }
    if (whole_rows) {
        switch_sized(&job->mask, down, cell.rows, cell.columns * unit);
        return;
    }
    for (int64_t i = 0; i < cell.rows; i++) {
        for (int k = 0; k < OPERANDS; k++) along.at[k] = down.at[k] + i * down.strides[k];
        switch_sized(&job->mask, along, cell.columns, unit);
    }
}

gk_status gk_cpu_row_switch(gk_call *call, const gk_switch_job *job) {
    const gk_array *out = &job->out;
    const int axis = out->ndim - 2;
    const int64_t units = TASK_BYTES / gk_max(out->itemsize, 4);
    const int64_t columns = gk_min(out->shape[axis + 1], units);
    const gk_grid grid = {out->shape[axis], out->shape[axis + 1], units / columns, columns};
    switch_tasks tasks = {job, grid, gk_count_cells(grid)};
    return gk_run_in_batches(call, gk_extent(out, 0, axis) * tasks.cells,
                             gk_size(out) * (GK_TASK_TERMS / units), switch_task, &tasks);
}
