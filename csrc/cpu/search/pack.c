// Finds the screen's frame, and packs a side within it.
#include "cpu/pool.h"
#include "cpu/search/search.h"

static double median(const double *sample) {
    gk_neighbour entries[GK_FRAME_ROWS];
    for (int i = 0; i < GK_FRAME_ROWS; i++) entries[i] = (gk_neighbour){sample[i], i};
    gk_cpu_select_nearest(entries, GK_FRAME_ROWS, GK_FRAME_ROWS / 2 + 1);
    return entries[GK_FRAME_ROWS / 2].distance;
}

gk_status gk_cpu_frame_screen(gk_call *call, const gk_screen *screen) {
    const gk_measurer measurer = {gk_kernels_of(call), screen};
    const gk_rows *given = &screen->rows.given;
    gk_rows rows[GK_FRAME_ROWS];
    gk_row_map maps[GK_FRAME_ROWS];
    for (int i = 0; i < GK_FRAME_ROWS; i++)
        rows[i] = gk_mapped_row(&measurer, given, gk_frame_row(given, i), maps + i);

    double largest[GK_FRAME_ROWS] = {0}, greatest = 0;
    for (int64_t k = 0; k < screen->metric.features; k++) {
        double values[GK_FRAME_ROWS];
        for (int i = 0; i < GK_FRAME_ROWS; i++) {
            const double value = gk_read(&screen->metric, rows + i, 0, k);
            values[i] = isfinite(value) ? value : 0;
        }
        const double centre = gk_centres_of(screen)[k] = screen->metric.is_dot ? 0 : median(values);
        const double factor = gk_factors_of(screen)[k] =
            screen->weights ? gk_weight_factor(screen->kind, screen->weights[k]) : 1;
        for (int i = 0; i < GK_FRAME_ROWS; i++)
            largest[i] = fmax(largest[i], fabs(values[i] - centre) * factor);
    }
    for (int i = 0; i < GK_FRAME_ROWS; i++) greatest = fmax(greatest, largest[i]);
    screen->frame[0] = gk_screen_scale(screen->kind, median(largest), greatest);
    return gk_poll(call);
}

typedef struct {
    gk_measurer measurer;
    const gk_screen_side *side;
} packing;

// Rows are packed in a scrambled order, which the hardware's prefetcher cannot follow.
static void prefetch_row(const gk_rows *rows, int64_t row, int64_t features) {
    const int64_t stride = rows->feature_stride;
    const int64_t bytes = gk_min(features * stride >> gk_place_shift(rows->type), GK_LINE * stride);
    for (int64_t at = 0; stride <= 8 && at < bytes; at += 64)
        __builtin_prefetch(gk_byte_at(rows, gk_place_of(rows, row, 0)) + at);
}

static void pack_task(void *context, int64_t at) {
    const packing *work = context;
    const gk_screen *screen = work->measurer.screen;
    const gk_screen_side *side = work->side;
    const gk_screen_kernels *kernels = work->measurer.kernels->screens[screen->kind];
    const int64_t row = gk_row_at(side, at);
    gk_rows lone = {0};
    if (at + 1 < side->given.count)
        prefetch_row(&side->given, gk_row_at(side, at + 1), screen->metric.features);
    if (at < side->given.count)
        lone =
            gk_mapped_row(&work->measurer, &side->given, row, side->maps ? side->maps + at : NULL);
    gk_note_row(screen, side, at, row, kernels->pack(screen, side, at, &lone));
}

gk_status gk_cpu_pack_screen(gk_call *call, const gk_screen *screen, const gk_screen_side *side) {
    packing work = {{gk_kernels_of(call), screen}, side};
    const double seconds =
        (double)side->given.count * gk_measuring_seconds(screen->metric.features);
    return gk_parallel_in_batches(call, gk_threads_for(call, seconds), side->positions,
                                  GK_SCREEN_PANEL, pack_task, &work);
}
