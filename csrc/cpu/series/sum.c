// Cuts a sum into tasks. The cut depends on the shape alone, so the bits do not depend on how many
// threads there are.
#include "cpu/series/tasks.h"

enum {
    BUSY_TASKS = 256,
    // Terms added plainly before an exact addition: 32 to each chain along a row, 16 abreast.
    STRETCH_ALONG = 512,
    STRETCH_ABREAST = 16,
    FEWEST_ABREAST = 16,
};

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
                                       : gk_min(GK_SUM_LANES, GK_TASK_TERMS / length);
    tasks.groups = gk_ceil_div(width, most);
    tasks.lanes = gk_ceil_div(width, tasks.groups);
    tasks.groups = gk_ceil_div(width, tasks.lanes);
    tasks.tasks = tasks.totals / width * tasks.groups;
    return tasks;
}

int64_t gk_cpu_sum_parts(const gk_sum_job *job) {
    const gk_sum_tasks tasks = plan_sum(job);
    const int64_t parts = gk_min(gk_size(&job->x) / GK_TASK_TERMS, BUSY_TASKS) / tasks.tasks;
    return gk_max(gk_min(parts, tasks.stretches / 2), 1);
}

gk_status gk_cpu_sum(gk_call *call, const gk_sum_job *job) {
    gk_sum_tasks tasks = plan_sum(job);
    return gk_run_in_batches(call, tasks.tasks * job->parts, gk_size(&job->x),
                             gk_tasks_of(call)->sum, &tasks);
}
