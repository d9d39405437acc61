// The nearest-neighbour chain on the CPU.
//
// A cluster's distances to those before it lie in a column of the condensed matrix, each in a cache
// line of its own. So the chain works on contiguous copies of the rows that it has used lately. A
// row is gathered once, scanned and merged in its copy, and written back only if it has changed and
// its place is needed.
#include "core/trees/chain.h"

#include <stdlib.h>

#include "core/trees/stages.h"
#include "cpu/pool.h"

enum { MOST_COPIES = 32, MOST_TASKS = 64, CHECKED_PER_TASK = 1 << 18, GROWN_PER_TASK = 1024 };
enum { AHEAD = 32 }; // How many clusters ahead a cache line is asked for, so that misses overlap.

// The least clusters that are worth a task, in a pass over the matrix and in one over copies.
enum { MATRIX_GRAIN = 1024, COPY_GRAIN = 8192 };

typedef struct {
    double *distances; // To every cluster. Those to itself and to any that are gone mean nothing.
    int32_t cluster;
    bool changed;    // The matrix is out of date.
    int64_t used_at; // The step that used it last.
} row_copy;

typedef struct walker walker;

// A pass's work on the live clusters [first, last), which may find the nearest of them.
typedef gk_bid (*pass)(const walker *state, const int32_t *first, const int32_t *last);

struct walker {
    gk_call *call;
    const gk_clusters *clusters;
    gk_chain *chain;
    int32_t *live; // The clusters that are not gone, in order.
    int64_t live_count, step;
    row_copy copies[MOST_COPIES]; // Those in use come first.
    int used, capacity;

    // The pass under way.
    pass run;
    const row_copy *row, *gone;
    int64_t tasks;
    gk_bid found[MOST_TASKS];
};

static gk_bid scan(const walker *state, const int32_t *first, const int32_t *last) {
    const row_copy row = *state->row;
    gk_bid best = gk_no_bid();
    for (const int32_t *i = first; i < last; i++)
        if (__builtin_expect(row.distances[*i] < best.distance, 0) && *i != row.cluster)
            best = (gk_bid){row.distances[*i], *i};
    return best;
}

// Between a copy and the matrix.
GK_INLINE void transfer(const walker *state, const int32_t *first, const int32_t *last,
                        bool to_matrix) {
    const gk_condensed matrix = state->clusters->matrix;
    const row_copy row = *state->row;
    const int64_t itemsize = matrix.single ? 4 : 8;
    for (const int32_t *i = first; i < last; i++) {
        if (last - i > AHEAD && i[AHEAD] < row.cluster)
            __builtin_prefetch((char *)matrix.data +
                               gk_position(&matrix, i[AHEAD], row.cluster) * itemsize);
        const int64_t position = gk_position(&matrix, *i, row.cluster);
        if (!to_matrix)
            row.distances[*i] =
                *i == row.cluster ? 0 : gk_get_distance(matrix.data, matrix.single, position);
        else if (*i != row.cluster)
            gk_set_distance(matrix.data, matrix.single, position, row.distances[*i]);
    }
}

// Copies a row from the matrix, corrects it from the copies that have not been written back yet,
// and scans it while it is in the cache.
static gk_bid gather(const walker *state, const int32_t *first, const int32_t *last) {
    const row_copy *row = state->row;
    transfer(state, first, last, false);
    for (const row_copy *other = state->copies; other < state->copies + state->used; other++)
        if (other->changed && *first <= other->cluster && other->cluster <= last[-1])
            row->distances[other->cluster] = other->distances[row->cluster];
    return scan(state, first, last);
}

static gk_bid write_back(const walker *state, const int32_t *first, const int32_t *last) {
    transfer(state, first, last, true);
    return gk_no_bid();
}

static gk_bid update(const walker *state, const int32_t *first, const int32_t *last) {
    const gk_clusters clusters = *state->clusters;
    const gk_chain chain = *state->chain;
    double *kept = state->row->distances;
    const double *gone = state->gone->distances;
    for (const int32_t *i = first; i < last; i++)
        kept[*i] = gk_merged_distance(&clusters, &chain, clusters.sizes[*i], gone[*i], kept[*i]);
    return gk_no_bid();
}

static void run_task(void *context, int64_t index) {
    walker *state = context;
    state->found[index] = state->run(state, state->live + state->live_count * index / state->tasks,
                                     state->live + state->live_count * (index + 1) / state->tasks);
}

static gk_status run_pass(walker *state, pass run, const row_copy *row, int64_t grain) {
    state->run = run;
    state->row = row;
    state->tasks = gk_min(gk_ceil_div(state->live_count, grain), MOST_TASKS);
    return gk_parallel(state->call, state->call->threads, state->tasks, run_task, state);
}

// Gives a cluster's row, gathered if need be in the place of the one that was used longest ago.
// If it `scans`, it leaves the nearest cluster of each task in `found`.
static gk_status fetch(walker *state, int32_t cluster, bool scans, row_copy **result) {
    row_copy *const copies = state->copies, *row = copies, *oldest = copies;
    for (; row < copies + state->used && row->cluster != cluster; row++)
        if (row->used_at < oldest->used_at) oldest = row;
    if (row == copies + state->used) {
        if (state->used < state->capacity)
            state->used++;
        else
            row = oldest;
        if (row->changed) GK_TRY(run_pass(state, write_back, row, MATRIX_GRAIN));
        *row = (row_copy){.distances = row->distances, .cluster = cluster};
        GK_TRY(run_pass(state, gather, row, MATRIX_GRAIN));
    } else if (scans) {
        GK_TRY(run_pass(state, scan, row, COPY_GRAIN));
    }
    row->used_at = state->step++;
    *result = row;
    return GK_OK;
}

static gk_status find_nearest(walker *state, gk_bid *nearest) {
    const gk_chain *chain = state->chain;
    row_copy *row;
    GK_TRY(fetch(state, chain->top, true, &row));
    *nearest = chain->below == GK_NO_CLUSTER
                   ? gk_no_bid()
                   : gk_bid_of(chain, chain->below, row->distances[chain->below]);
    for (int64_t i = 0; i < state->tasks; i++) *nearest = gk_nearer(*nearest, state->found[i]);
    return GK_OK;
}

static int by_number(const void *a, const void *b) {
    return *(const int32_t *)a - *(const int32_t *)b;
}

static gk_status merge(walker *state) {
    row_copy *gone, *kept;
    GK_TRY(fetch(state, state->chain->gone, false, &gone));
    GK_TRY(fetch(state, state->chain->kept, false, &kept));
    int32_t *at = bsearch(&gone->cluster, state->live, state->live_count, sizeof *at, by_number);
    memmove(at, at + 1, (state->live + --state->live_count - at) * sizeof *at);
    state->gone = gone;
    GK_TRY(run_pass(state, update, kept, COPY_GRAIN));
    kept->changed = true;
    for (row_copy *other = state->copies; other < state->copies + state->used; other++)
        other->distances[kept->cluster] = kept->distances[other->cluster];

    const row_copy unused = {.distances = gone->distances};
    *gone = state->copies[--state->used];
    state->copies[state->used] = unused;
    gk_advance(state->call, 1);
    return GK_OK;
}

static gk_status follow(walker *state) {
    const gk_clusters *clusters = state->clusters;
    gk_chain *chain = state->chain;
    while (!gk_has_ended(clusters, chain)) {
        gk_bid nearest;
        GK_TRY(find_nearest(state, &nearest));
        gk_follow_chain(clusters, chain, nearest, gk_size_of(clusters, chain, chain->top),
                        gk_size_of(clusters, chain, chain->below), true);
        if (chain->just_merged) GK_TRY(merge(state));
        GK_TRY(gk_poll(state->call));
    }
    return GK_OK;
}

static gk_status walk(gk_call *call, const gk_clusters *clusters, gk_chain *chain) {
    const int64_t n = clusters->matrix.n, row_bytes = n * sizeof(double);
    walker state = {.call = call, .clusters = clusters, .chain = chain, .live_count = n};
    int64_t budget;
    GK_TRY(gk_budget(call, 2 * gk_min(n, MOST_COPIES) * row_bytes, &budget));
    state.capacity = (int)gk_max(budget / 2 / row_bytes, 2); // Half is left for the other arrays.
    double *memory;
    GK_TRY(gk_allocate(call, state.capacity * row_bytes + n * sizeof *state.live, &memory));
    for (int i = 0; i < state.capacity; i++) state.copies[i].distances = memory + i * n;
    state.live = (int32_t *)(memory + state.capacity * n);
    for (int32_t i = 0; i < n; i++) state.live[i] = i;
    const gk_status status = follow(&state);
    gk_release(call, memory);
    return status;
}

typedef struct {
    gk_condensed matrix;
    int64_t count;
    uint64_t from_end; // Of the first distance that is not finite; 0 for none.
} checking;

static void check_task(void *context, int64_t index) {
    checking *work = context;
    const gk_condensed matrix = work->matrix;
    const int64_t end = gk_min((index + 1) * CHECKED_PER_TASK, work->count);
    int64_t at = index * CHECKED_PER_TASK;
    while (at < end && isfinite(gk_get_distance(matrix.data, matrix.single, at))) at++;
    if (at < end) gk_note(&work->from_end, work->count - at);
}

static gk_status find_non_finite(gk_call *call, const gk_condensed *matrix, int64_t *position) {
    checking work = {*matrix, gk_condensed_start(matrix->n, matrix->n), 0};
    const int64_t tasks = gk_ceil_div(work.count, CHECKED_PER_TASK);
    GK_TRY(gk_parallel(call, call->threads, tasks, check_task, &work));
    *position = work.count - (int64_t)work.from_end;
    return GK_OK;
}

// Without a matrix, the CPU only shares out the stages of core/trees/stages.h.
static void grow_task(void *growth, gk_cell items) {
    for (int64_t i = 0; i < items.columns; i++)
        gk_run_forest_stage(growth, (int32_t)(items.column + i));
}

static gk_status grow(gk_call *call, const gk_growth *growth, int64_t items) {
    return gk_parallel_in_cells(call, call->threads, (gk_grid){1, items, 1, GROWN_PER_TASK},
                                grow_task, (void *)growth);
}

const gk_tree_ops gk_cpu_trees = {find_non_finite, walk, grow};
