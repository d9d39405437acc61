// The sums of one row with a few others: by subtracting in float64, or by counting packed bits.
#pragma once

#include "core/distance/search/scan_bits.h"
#include "cpu/distance/simd/lines.h"
#include "cpu/distance/simd/vectors.h"

// A line of the one row as doubles, and of another as it lies: floats if `narrow`, else doubles.
typedef struct {
    const double *x, *weights;
    const char *y, *ahead; // Meanwhile, `ahead` is prefetched as far as `y` is read.
    gk_row_map map;        // For `y`.
    int64_t count;
} line_pair;

GK_INLINE double sum_line(bool narrow, gk_step_kind step, bool maps, const line_pair *given) {
    enum { STEP = 16 }; // Features, which fill a cache line if they are floats.
    const line_pair pair = *given;
    doubles sums[STEP / DOUBLES] = {0};
    int64_t k = 0;
    while (k + STEP <= pair.count) {
        __builtin_prefetch(pair.ahead + k * (narrow ? 4 : 8));
        if (!narrow) __builtin_prefetch(pair.ahead + k * 8 + 64);
#pragma GCC unroll 8
        for (int v = 0; v < STEP / DOUBLES; v++, k += DOUBLES) {
            doubles y = narrow ? load_widened((const float *)pair.y + k)
                               : (doubles)load((const double *)pair.y + k);
            if (maps) y = ((y - pair.map.shift) - pair.map.residual) * pair.map.scale;
            const doubles x = (doubles)load(pair.x + k), delta = x - y;
            const doubles term = step == GK_PRODUCT  ? -x * y
                                 : step == GK_SQUARE ? delta * delta
                                                     : (doubles)((longs)delta & INT64_MAX);
            sums[v] = fma_doubles((doubles)load(pair.weights + k), term, sums[v]);
        }
    }
    double sum = 0;
    for (int v = 1; v < STEP / DOUBLES; v++) sums[0] += sums[v];
    for (int lane = 0; lane < DOUBLES; lane++) sum += sums[0][lane];
    for (; k < pair.count; k++) {
        const double y = narrow ? ((const float *)pair.y)[k] : ((const double *)pair.y)[k];
        const double delta = pair.x[k] - (maps ? gk_map_value(pair.map, y) : y);
        const double size = step == GK_SQUARE ? delta * delta : fabs(delta);
        sum += pair.weights[k] * (step == GK_PRODUCT ? -pair.x[k] * y : size);
    }
    return sum;
}

GK_INLINE double sum_any_line(bool narrow, const gk_metric *metric, const line_pair *pair) {
    if (metric->step == GK_ABS) return sum_line(narrow, GK_ABS, false, pair);
    if (metric->step == GK_PRODUCT) return sum_line(narrow, GK_PRODUCT, false, pair);
    return metric->finish == GK_ANGLE ? sum_line(narrow, GK_SQUARE, true, pair)
                                      : sum_line(narrow, GK_SQUARE, false, pair);
}

static void refine(const gk_screen *screen, const gk_rows *one, const gk_rows *others,
                   int64_t count, double *sums) {
    const gk_metric *metric = &screen->metric;
    _Alignas(VECTOR) double buffers[2][GK_LINE];
    for (int64_t i = 0; i < count; i++) sums[i] = 0;
    for (int64_t first = 0; first < metric->features; first += GK_LINE) {
        line_pair pair = {.weights = screen->weights ? screen->weights + first : gk_ones,
                          .count = gk_min(GK_LINE, metric->features - first)};
        pair.x = read_doubles(metric, &(line){one, 0, first, pair.count, false}, buffers[0]);
        for (int64_t i = 0; i < count; i++) {
            const line at = {others + i, 0, first, pair.count, false};
            pair.ahead = start_of(&(line){others + gk_min(i + 1, count - 1), 0, first, 0, false});
            if (others[i].maps) pair.map = *others[i].maps;
            if (others[i].type == GK_F32 && stride_of(&at) == 4) {
                pair.y = start_of(&at);
                sums[i] += sum_any_line(true, metric, &pair);
            } else {
                pair.y = (const char *)read_raw(&at, buffers[1]);
                sums[i] += sum_any_line(false, metric, &pair);
            }
        }
    }
}

GK_INLINE int count_common(const uint64_t *x, const uint64_t *y, int64_t words) {
    int64_t count = 0;
#pragma GCC unroll 4
    for (int64_t word = 0; word < words; word++) count += __builtin_popcountll(x[word] & y[word]);
    return (int)count;
}

static void scan_bits(const gk_screen *screen, const gk_selection *selection,
                      const gk_bit_queries *queries, int64_t row) {
    const uint64_t *own = gk_words_of(&screen->rows.given, row);
    const int64_t words = gk_ceil_div(screen->metric.features, 64);
    const int count = count_common(own, queries->lines[0], words);
    for (int i = 0; i < selection->lists.count; i++) {
        const int common = count_common(own, queries->lines[1 + i], words);
        if (gk_is_bit_candidate(queries, i, count, common))
            gk_offer_bits(screen, selection, queries, i, row, count, common);
    }
}
