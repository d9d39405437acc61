// The parts of the CPU's search table (core/distance/search/backend.h), and what they share.
#pragma once

#include "cpu/distance/kernels.h"

// lists.c
GK_ENTRY(gk_cpu_search.sort) gk_cpu_sort_lists;
GK_ENTRY(gk_cpu_search.write) gk_cpu_write_lists;
GK_ENTRY(gk_cpu_search.pick) gk_cpu_pick;
// Moves the k nearest of at least so many entries to the front, with the farthest of them last.
void gk_cpu_select_nearest(gk_neighbour *entries, int64_t count, int64_t k);

// measure.c

typedef struct {
    const gk_cpu_kernels *kernels;
    const gk_screen *screen;
} gk_measurer;

enum { GK_MEASURED_AT_ONCE = 16 };

static inline double gk_measuring_seconds(int64_t features) {
    return 20 * gk_cpu.pair_seconds + (double)features * gk_cpu.value_seconds;
}

// One of `rows` by itself. If the metric maps it, this finds the map and keeps it in `map`.
gk_rows gk_mapped_row(const gk_measurer *measurer, const gk_rows *rows, int64_t row,
                      gk_row_map *map);
// The distances from one lone row to at most GK_MEASURED_AT_ONCE others, as they are returned.
void gk_measure_rows(const gk_measurer *measurer, const gk_rows *one, const gk_rows *others,
                     int64_t count, double *distances);
GK_ENTRY(gk_cpu_search.scan) gk_cpu_scan;

// pack.c
GK_ENTRY(gk_cpu_search.find_frame) gk_cpu_frame_screen;
GK_ENTRY(gk_cpu_search.pack) gk_cpu_pack_screen;

// candidates.c

// The lists of a fused walk. Each holds first its measured rows, and then its candidates.
typedef struct {
    gk_measurer measurer;
    const gk_screen *screen;
    const gk_selection *selection;
    int64_t k;
    int32_t *ends; // Of each query's candidates, by its position.
} gk_candidates;

// Sets the limit of the query at a position from its bound, before any of a chunk's rows are seen.
void gk_open_list(const gk_candidates *all, int64_t query);
// Lists the hits of a strip of `panel` rows, and returns how many pairs it had to measure. They are
// `mutual` if those rows are queries too, and no other tile has the same pairs reversed.
int64_t gk_list_hits(const gk_candidates *all, const gk_strip *strip, int64_t panel, bool mutual);
// Measures the candidates that still wait at the end of a chunk, and keeps the k nearest rows.
void gk_settle_list(const gk_candidates *all, int64_t query);

// kd_tree.c
GK_ENTRY(gk_cpu_search.kd_stage) gk_cpu_kd_stage;

// fuse.c
GK_ENTRY(gk_cpu_search.screen_rate) gk_cpu_screen_rate;
GK_ENTRY(gk_cpu_search.fuse) gk_cpu_fuse;
