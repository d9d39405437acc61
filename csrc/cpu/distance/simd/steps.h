// The kernels for every metric: gk_step in a loop over lanes, which the compiler vectorises.
#pragma once

#include "cpu/distance/kernels.h"
#include "cpu/distance/simd/vectors.h"

typedef struct {
    gk_step_kind kind;
    bool skips;
    int step_sums;
} step_form;

// The sums of one vector of pairs.
typedef struct {
    double of[GK_MAX_SUMS][DOUBLES];
} lane_sums;

// As gk_step_if_shared lays them out.
GK_INLINE int sums_of(step_form step) {
    return step.step_sums + (!step.skips ? 0 : step.step_sums == 1 ? 2 : 1);
}

GK_INLINE int kept_by(step_form step) {
    return sums_of(step) + (step.kind == GK_SPLIT_SQUARE);
}

GK_INLINE void take_step(step_form step, double *s, double x, double y, double w, gk_exponent p) {
    if (step.skips)
        gk_step_if_shared(step.kind, step.step_sums, s, x, y, w, p);
    else
        gk_step(step.kind, s, x, y, w, p);
}

// Clearing a whole lane_sums would keep it in memory.
GK_INLINE void clear_lanes(step_form step, lane_sums *sums) {
#pragma GCC unroll 7
    for (int which = 0; which < kept_by(step); which++) store(sums->of[which], (longs){0});
}

// `x` and `w` advance by `stride` from lane to lane: 0 or 1.
GK_INLINE void step_lanes(step_form step, lane_sums *sums, const double *x, const double *y,
                          const double *w, int64_t stride, gk_exponent p) {
#pragma GCC unroll 1 // Unrolled first, it would not be vectorised.
    for (int lane = 0; lane < DOUBLES; lane++) {
        double s[GK_MAX_SUMS] = {0};
#pragma GCC unroll 7
        for (int which = 0; which < kept_by(step); which++) s[which] = sums->of[which][lane];
        take_step(step, s, x[lane * stride], y[lane], w[lane * stride], p);
#pragma GCC unroll 7
        for (int which = 0; which < kept_by(step); which++) sums->of[which][lane] = s[which];
    }
}

GK_INLINE void join_lanes(step_form step, int which, double *restrict to,
                          const double *restrict from) {
#pragma GCC unroll 1
    for (int lane = 0; lane < DOUBLES; lane++)
        to[lane] = gk_join(step.kind, which, to[lane], from[lane]);
}

GK_INLINE void general_microkernel(step_form step, const gk_run *given) {
    const gk_run run = *given;
    const int64_t panel = 2 * (int64_t)DOUBLES, height = gk_max(GK_STRIP / kept_by(step), 1);
    const double *b = (const double *)run.b;
    for (int64_t i = 0; i < run.rows; i += height) {
        const double *a = (const double *)(run.a + i / panel * run.panel_bytes) + i % panel;
        lane_sums sums[2 * GK_STRIP];
#pragma GCC unroll 8
        for (int v = 0; v < 2 * height; v++) clear_lanes(step, sums + v);
        for (int64_t k = 0; k < run.words; k++) {
#pragma GCC unroll 8
            for (int64_t v = 0; v < 2 * height; v++)
                step_lanes(step, sums + v, a + k * panel + v / 2, b + k * panel + v % 2 * DOUBLES,
                           run.weights + k, 0, run.p);
        }
#pragma GCC unroll 8
        for (int64_t v = 0; v < 2 * height; v++) {
            double *to = run.sums + (i + v / 2) * run.pitch + v % 2 * DOUBLES;
#pragma GCC unroll 7
            for (int which = 0; which < sums_of(step); which++)
                if (which < run.count)
                    join_lanes(step, which, to + which * run.area, sums[v].of[which]);
        }
    }
}

// Adds to `s` the features of one pair that fill two vectors at a time. Returns how many.
GK_INLINE int64_t step_along(step_form step, const gk_run *run, const double *a, const double *b,
                             double *s) {
    lane_sums even, odd;
    clear_lanes(step, &even);
    clear_lanes(step, &odd);
    int64_t k = 0;
    while (k + DOUBLES + DOUBLES <= run->words) {
        step_lanes(step, &even, a + k, b + k, run->weights + k, 1, run->p);
        k += DOUBLES;
        step_lanes(step, &odd, a + k, b + k, run->weights + k, 1, run->p);
        k += DOUBLES;
    }
#pragma GCC unroll 7
    for (int which = 0; which < sums_of(step); which++) {
        join_lanes(step, which, even.of[which], odd.of[which]);
        for (int lane = 0; lane < DOUBLES; lane++)
            s[which] = gk_join(step.kind, which, s[which], even.of[which][lane]);
    }
    return k;
}

GK_INLINE void thin_microkernel(step_form step, const gk_run *given) {
    const gk_run run = *given;
    for (int64_t i = 0; i < run.rows; i++) {
        const double *a = (const double *)(run.a + i * run.panel_bytes);
        for (int64_t j = 0; j < run.columns; j++) {
            const double *b = (const double *)(run.b + j * run.column_bytes);
            double s[GK_MAX_SUMS] = {0};
            const bool in_order = step.kind == GK_SPLIT_SQUARE || run.words < 2 * DOUBLES;
            int64_t k = in_order ? 0 : step_along(step, &run, a, b, s);
#pragma GCC unroll 1
            for (; k < run.words; k++) take_step(step, s, a[k], b[k], run.weights[k], run.p);
#pragma GCC unroll 7
            for (int which = 0; which < sums_of(step); which++) {
                if (which >= run.count) break;
                double *to = run.sums + which * run.area + i * run.pitch + j;
                *to = gk_join(step.kind, which, *to, s[which]);
            }
        }
    }
}
