// Deals sums, windows and selection out to the threads. How the work is cut depends on its shape
// alone, so the bits do not depend on how many threads there are.
#include "cpu/series/tasks.h"

enum {
    TASK_TERMS = 1 << 17,
    TASK_BYTES = 1 << 19,
    BUSY_TASKS = 256,
    // Terms added plainly before an exact addition: 32 to each chain along a row, 16 abreast.
    STRETCH_ALONG = 512,
    STRETCH_ABREAST = 16,
    FEWEST_ABREAST = 16,
};

static const gk_series_tasks *tasks_for(const gk_call *call) {
#ifdef __x86_64__
    if (call->isa == GK_AVX512) return &gk_series_avx512;
    if (call->isa == GK_AVX2) return &gk_series_avx2;
#endif
    (void)call;
    return &gk_series_portable;
}

static gk_sum_tasks plan_sum(const gk_sum_job *job) {
    const int kept = job->out.ndim, axis = job->x.ndim - 1;
    const int64_t width = kept ? job->x.shape[kept - 1] : 1, length = job->x.shape[axis];
    gk_sum_tasks tasks = {
        .job = job, .rows = gk_extent(&job->x, kept, axis), .totals = gk_size(&job->out)};
    tasks.abreast = width >= FEWEST_ABREAST && (job->across || length < FEWEST_ABREAST);
    tasks.stretch = tasks.abreast ? STRETCH_ABREAST : STRETCH_ALONG;
    tasks.stretches = tasks.rows * gk_ceil_div(length, tasks.stretch);
    // Rows of several stretches go one by one, so that memory is read in order.
    const bool together = tasks.abreast || job->across || length <= STRETCH_ALONG;
    const int64_t most = !together     ? 1
                         : job->across ? GK_SUM_LANES
                                       : gk_min(GK_SUM_LANES, TASK_TERMS / length);
    tasks.groups = gk_ceil_div(width, most);
    tasks.lanes = gk_ceil_div(width, tasks.groups);
    tasks.groups = gk_ceil_div(width, tasks.lanes);
    tasks.tasks = tasks.totals / width * tasks.groups;
    return tasks;
}

static int64_t sum_parts(const gk_sum_job *job) {
    const gk_sum_tasks tasks = plan_sum(job);
    const int64_t parts = gk_min(gk_size(&job->x) / TASK_TERMS, BUSY_TASKS) / tasks.tasks;
    return gk_max(gk_min(parts, tasks.stretches / 2), 1);
}

typedef struct {
    gk_task task;
    void *context;
    int64_t count, each;
} task_batches;

static void run_batch(void *context, int64_t index, int worker) {
    const task_batches *batches = context;
    const int64_t end = gk_min((index + 1) * batches->each, batches->count);
    for (int64_t i = index * batches->each; i < end; i++)
        batches->task(batches->context, i, worker);
}

// Runs `count` tasks that cover `terms` terms, in batches that are worth handing to a thread.
static gk_status run_in_batches(gk_call *call, int64_t count, int64_t terms, gk_task task,
                                void *context) {
    task_batches batches = {task, context, count,
                            gk_ceil_div(count, gk_ceil_div(terms, TASK_TERMS))};
    return gk_parallel(call, call->threads, gk_ceil_div(count, batches.each), run_batch, &batches);
}

static gk_status sum(gk_call *call, const gk_sum_job *job) {
    gk_sum_tasks tasks = plan_sum(job);
    return run_in_batches(call, tasks.tasks * job->parts, gk_size(&job->x), tasks_for(call)->sum,
                          &tasks);
}

static gk_status window(gk_call *call, const gk_window_job *job) {
    const int64_t work = INT64_C(4) * job->tiles * job->lanes * job->span;
    return run_in_batches(call, job->tiles, work, tasks_for(call)->window, (void *)job);
}

GK_INLINE bool is_true(const char *at, int64_t itemsize, uint64_t truth) {
    if (itemsize == 1) return *at != 0;
    if (itemsize == 2) return *(const uint16_t *)at & truth;
    return (itemsize == 4 ? *(const uint32_t *)at : *(const uint64_t *)at) & truth;
}

enum { MASK, IF_TRUE, IF_FALSE, OUT, OPERANDS };

typedef struct {
    char *at[OPERANDS];
    int64_t strides[OPERANDS];
} select_line;

// Selects `count` items of `size` bytes, each under its own mask value.
GK_INLINE void select_items(const gk_array *mask, select_line line, int64_t count, int64_t size) {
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

static void select_sized(const gk_array *mask, select_line line, int64_t count, int64_t size) {
    switch (size) {
    case 1: select_items(mask, line, count, 1); break;
    case 2: select_items(mask, line, count, 2); break;
    case 4: select_items(mask, line, count, 4); break;
    case 8: select_items(mask, line, count, 8); break;
    case 16: select_items(mask, line, count, 16); break;
    default: select_items(mask, line, count, size);
    }
}

// A task takes up to `rows` by `columns` units of one plane.
typedef struct {
    const gk_switch_job *job;
    int64_t rows, columns, down, across;
} select_tasks;

static void select_task(void *context, int64_t index, int worker) {
    (void)worker;
    const select_tasks *tasks = context;
    const gk_switch_job *job = tasks->job;
    const gk_array *arrays[] = {&job->mask, &job->if_true, &job->if_false, &job->out};
    const int axis = job->out.ndim - 2;
    const int64_t unit = job->out.itemsize, plane = index / (tasks->down * tasks->across);
    const int64_t row = index / tasks->across % tasks->down * tasks->rows;
    const int64_t column = index % tasks->across * tasks->columns;
    const int64_t rows = gk_min(tasks->rows, job->out.shape[axis] - row);
    const int64_t columns = gk_min(tasks->columns, job->out.shape[axis + 1] - column);

    select_line down, along;
    bool whole_rows = true;
    for (int k = 0; k < OPERANDS; k++) {
        down.strides[k] = arrays[k]->strides[axis];
        along.strides[k] = arrays[k]->strides[axis + 1];
        down.at[k] = arrays[k]->data + gk_offset(arrays[k], 0, axis, plane) +
                     row * down.strides[k] + column * along.strides[k];
        whole_rows &= along.strides[k] == (k == MASK ? 0 : unit);
    }
    if (whole_rows) {
        select_sized(&job->mask, down, rows, columns * unit);
        return;
    }
    for (int64_t i = 0; i < rows; i++) {
        for (int k = 0; k < OPERANDS; k++) along.at[k] = down.at[k] + i * down.strides[k];
        select_sized(&job->mask, along, columns, unit);
    }
}

static gk_status select_units(gk_call *call, const gk_switch_job *job) {
    const gk_array *out = &job->out;
    const int axis = out->ndim - 2;
    const int64_t units = TASK_BYTES / gk_max(out->itemsize, 4);
    select_tasks tasks = {.job = job, .columns = gk_min(out->shape[axis + 1], units)};
    tasks.rows = units / tasks.columns;
    tasks.down = gk_ceil_div(out->shape[axis], tasks.rows);
    tasks.across = gk_ceil_div(out->shape[axis + 1], tasks.columns);
    return run_in_batches(call, gk_extent(out, 0, axis) * tasks.down * tasks.across,
                          gk_size(out) * (TASK_TERMS / units), select_task, &tasks);
}

const gk_series_ops gk_cpu_series = {
    .sum_parts = sum_parts,
    .sum = sum,
    .window_terms = GK_WINDOW_TERMS,
    .window_lanes = 16,
    .window = window,
    .row_switch = select_units,
};
