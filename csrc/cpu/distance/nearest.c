// Keeps each query's nearest rows in a heap, as blocks of distances go by.
#include "core/distance/heap.h"
#include "cpu/distance/kernels.h"
#include "cpu/pool.h"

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

gk_status gk_cpu_nearest(gk_call *call, const gk_sink *block, const gk_nearest *nearest) {
    if (nearest->k == 0) return GK_OK;
    selecting work = {.block = block, .nearest = nearest};
    do {
        work.first = work.end;
        work.end = gk_min(work.first + 4 * (int64_t)GK_TASK_RESULTS, block->columns);
        const int64_t effort = work.end - work.first + 64 * nearest->k;
        work.batch = gk_ceil_div(GK_TASK_RESULTS, effort);
        const int threads = gk_threads_for_results(call, block->rows * effort);
        GK_TRY(
            gk_parallel(call, threads, gk_ceil_div(block->rows, work.batch), select_task, &work));
        GK_TRY(gk_poll(call));
    } while (work.end < block->columns);
    return GK_OK;
}
