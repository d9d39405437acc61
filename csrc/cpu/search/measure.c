// Measures pairs by subtracting in float64: the screen's candidates, or every pair of a scan.
#include "cpu/pool.h"
#include "cpu/search/search.h"

gk_rows gk_mapped_row(const gk_measurer *measurer, const gk_rows *rows, int64_t row,
                      gk_row_map *map) {
    const gk_metric *metric = &measurer->screen->metric;
    const double *weights = measurer->screen->weights;
    gk_rows lone = gk_subrows(*rows, row, 1, 0);
    if (metric->finish != GK_ANGLE) return lone;
    gk_moments moments;
    *map = (gk_row_map){0, 0, 1};
    lone.maps = map;
    measurer->kernels->measure(metric, &lone, metric->features, weights, &moments);
    if (metric->preparation != GK_UNIT_LENGTH) {
        map->shift = moments.first / metric->weights.total;
        measurer->kernels->measure(metric, &lone, metric->features, weights, &moments);
    }
    *map = gk_unit_map(metric, map->shift, moments);
    return lone;
}

void gk_measure_rows(const gk_measurer *measurer, const gk_rows *one, const gk_rows *others,
                     int64_t count, double *distances) {
    const gk_screen *screen = measurer->screen;
    const gk_metric *metric = &screen->metric;
    measurer->kernels->refine(screen, one, others, count, distances);
    bool suspected = false;
    for (int64_t i = 0; i < count; i++) {
        if (metric->may_leave_range && gk_needs_rooting(metric, distances[i], true)) {
            const gk_pair pair = {one, others + i, 0, 0, 0, metric->features, screen->weights};
            suspected |= gk_has_left_range();
            distances[i] = gk_cpu_sum_in_range(metric, &pair, distances[i], suspected);
        }
        distances[i] = gk_refined_distance(screen, distances[i]);
    }
}

typedef struct {
    gk_measurer measurer;
    const gk_selection *selection;
    int64_t stride; // From one measured row to the next.
    gk_rows queries[GK_MOST_SCANNED_QUERIES];
    gk_row_map maps[GK_MOST_SCANNED_QUERIES];
    gk_bit_queries bits; // In their place, if the rows are packed bits.
} scan;

static void spell_queries(scan *work) {
    const gk_screen *screen = work->measurer.screen;
    for (int line = 0; line <= work->selection->lists.count; line++) {
        int count = 0;
        for (int bit = 0; bit < gk_round_up(screen->metric.features, 8); bit++) {
            const bool set = gk_spell_bit(screen, line, bit);
            work->bits.lines[line][bit / 64] |= (uint64_t)set << bit % 64;
            count += set;
        }
        if (line > 0) gk_limit_bits(screen, work->selection, &work->bits, line - 1, count);
    }
}

static void scan_bits_task(void *context, int64_t index) {
    const scan *work = context;
    work->measurer.kernels->scan_bits(work->measurer.screen, work->selection, &work->bits,
                                      index * work->stride);
}

static void scan_task(void *context, int64_t index) {
    const scan *work = context;
    const gk_screen *screen = work->measurer.screen;
    const int64_t count = work->selection->lists.count, row = index * work->stride;
    gk_row_map map;
    double distances[GK_MOST_SCANNED_QUERIES];
    const gk_rows lone = gk_mapped_row(&work->measurer, &screen->rows.given, row, &map);
    gk_measure_rows(&work->measurer, &lone, work->queries, count, distances);
    for (int64_t i = 0; i < count; i++) gk_select_pair(work->selection, i, row, distances[i]);
}

gk_status gk_cpu_scan(gk_call *call, const gk_screen *screen, int64_t stride,
                      const gk_selection *selection) {
    scan work = {{gk_kernels_of(call), screen}, selection, .stride = stride};
    const bool bits = gk_is_of_bits(screen->kind);
    if (bits) spell_queries(&work);
    for (int64_t i = 0; !bits && i < selection->lists.count; i++)
        work.queries[i] = gk_mapped_row(&work.measurer, &screen->queries.given, i, work.maps + i);
    const int64_t rows = gk_ceil_div(screen->rows.given.count, stride);
    const double row_seconds = gk_measuring_seconds(screen->metric.features / (bits ? 32 : 1));
    const int64_t batch = 1 + (int64_t)(gk_cpu.scarce_split_seconds / row_seconds);
    return gk_parallel_in_batches(call, gk_threads_for(call, (double)rows * row_seconds), rows,
                                  batch, bits ? scan_bits_task : scan_task, &work);
}
