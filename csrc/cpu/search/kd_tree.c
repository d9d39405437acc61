// Runs the stages of a k-d tree (core/distance/search/kd_tree.h).
#include "core/distance/search/descend.h"
#include "core/distance/search/visits.h"
#include "cpu/pool.h"
#include "cpu/search/search.h"

static void stage_task(void *context, int64_t item) {
    const gk_kd_job *job = context;
    const gk_lists *nodes = &job->nodes;
    if (job->stage != GK_SPLIT)
        gk_run_stage(job, item, (gk_lanes){0, 1});
    else if (nodes->lengths[item] > nodes->capacity / 2)
        gk_cpu_select_nearest(gk_list_entries(nodes, item), nodes->lengths[item],
                              nodes->capacity / 2);
}

static void descent_task(void *job, int64_t position) {
    gk_run_descent(job, position);
}

gk_status gk_cpu_kd_stage(gk_call *call, const gk_kd_job *job) {
    const double seconds = job->terms * gk_cpu.pair_seconds;
    return gk_parallel_in_batches(call, gk_threads_for(call, (double)job->count * seconds),
                                  job->count, 1 + (int64_t)(gk_cpu.scarce_split_seconds / seconds),
                                  job->stage == GK_DESCEND ? descent_task : stage_task,
                                  (void *)job);
}
