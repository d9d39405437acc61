// Sums by group on the CPU. Each sum belongs to one task, which reads the block from the cache.
#include "core/sums/sums.h"

#include "cpu/pool.h"

enum { WIDTH = 512, HEIGHT = 4, PAIRS_PER_THREAD = 1 << 16 };
enum { RUN = 2048 }; // The most rows that are added in a row, which bounds the rounding error.

typedef struct {
    gk_sum_block block;
    gk_sums sums;
    gk_groups groups;
} work;

GK_INLINE double distance_at(const gk_sum_block *block, int64_t i, int64_t j) {
    const double distance = gk_get_distance(block->distances, block->single, i * block->pitch + j);
    return !isnan(block->undefined) && isnan(distance) ? block->undefined : distance;
}

GK_INLINE void prefetch(const gk_sum_block *block, int64_t i, int64_t j) {
    __builtin_prefetch((char *)block->distances + (i * block->pitch + j) * (block->single ? 4 : 8));
}

static void down_task(void *context, gk_cell cell) {
    const gk_sum_block block = ((work *)context)->block;
    const gk_sorted rows = block.rows;
    double run[WIDTH] = {0};
    for (int64_t place = 0; place < rows.count; place++) {
        const int64_t i = rows.members[place], next = gk_min(place + 1, rows.count - 1);
        for (int64_t j = 0; j < cell.columns; j += 8)
            prefetch(&block, rows.members[next], cell.column + j);
        for (int64_t j = 0; j < cell.columns; j++)
            run[j] += distance_at(&block, i, cell.column + j);
        if (next > place && rows.groups[next] == rows.groups[place] && next % RUN) continue;
        double *sums = gk_sum_of(((work *)context)->sums, cell.column, rows.groups[place]);
        for (int64_t j = 0; j < cell.columns; j++) sums[j] += run[j], run[j] = 0;
    }
}

// A few rows at a time, so that their additions overlap.
static void across_task(void *context, gk_cell cell) {
    const gk_sum_block block = ((work *)context)->block;
    const gk_sorted columns = block.columns;
    for (int64_t i = cell.column, end = i + cell.columns; i < end; i += HEIGHT)
        for (int64_t segment = 0, place = 0; segment < columns.segments; segment++) {
            double *sums = gk_sum_of(((work *)context)->sums, i, columns.groups[place]);
            double run[HEIGHT] = {0};
            for (; place < columns.starts[segment + 1]; place++) {
                prefetch(&block, i + HEIGHT, place * HEIGHT);
                for (int r = 0; r < HEIGHT; r++)
                    run[r] += distance_at(&block, gk_min(i + r, end - 1), columns.members[place]);
            }
            for (int r = 0; r < HEIGHT; r++)
                if (i + r < end) sums[r] += run[r];
        }
}

static void contrast_task(void *context, gk_cell cell) {
    const gk_groups groups = ((work *)context)->groups;
    const int64_t band = ((work *)context)->sums.group_stride;
    double *sums = ((work *)context)->sums.data + cell.column, own[WIDTH], least[WIDTH];
    for (int64_t j = 0; j < cell.columns; j++) {
        double *of_own = sums + groups.labels[cell.column + j] * band + j;
        own[j] = *of_own;
        least[j] = *of_own = INFINITY;
    }
    for (int64_t group = 0; group < groups.count; group++)
        for (int64_t j = 0; j < cell.columns; j++)
            least[j] = gk_least_mean(least[j], sums[group * band + j] * groups.shares[group]);
    for (int64_t j = 0; j < cell.columns; j++) sums[j] = own[j], sums[band + j] = least[j];
}

// Shares the queries out among the threads, as the columns of cells.
static gk_status share(gk_call *call, int64_t queries, int64_t terms,
                       void (*task)(void *context, gk_cell cell), work shared) {
    const int threads = (int)gk_min(call->threads, queries * terms / PAIRS_PER_THREAD + 1);
    const int64_t each = gk_min(gk_round_up(gk_ceil_div(queries, threads), 16), WIDTH);
    return gk_parallel_in_cells(call, threads, (gk_grid){1, queries, 1, each}, task, &shared);
}

static gk_status add_across(gk_call *call, const gk_sum_block *strip, gk_sums sums) {
    return share(call, strip->rows.count, strip->columns.count, across_task,
                 (work){*strip, sums, {0}});
}

static gk_status add_down(gk_call *call, const gk_sum_block *block, gk_sums sums) {
    return share(call, block->columns.count, block->rows.count, down_task,
                 (work){*block, sums, {0}});
}

static gk_status contrast(gk_call *call, gk_sums sums, int64_t queries, const gk_groups *groups) {
    return share(call, queries, groups->count, contrast_task, (work){{0}, sums, *groups});
}

const gk_group_ops gk_cpu_groups = {add_across, add_down, contrast};
