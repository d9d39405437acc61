#include "cpu/series/tasks.h"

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

gk_status gk_run_in_batches(gk_call *call, int64_t count, int64_t terms, gk_task task,
                            void *context) {
    task_batches batches = {task, context, count,
                            gk_ceil_div(count, gk_ceil_div(terms, GK_TASK_TERMS))};
    return gk_parallel(call, call->threads, gk_ceil_div(count, batches.each), run_batch, &batches);
}
