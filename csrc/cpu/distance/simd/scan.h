// The kernels that pass over rows once: inspecting, comparing, measuring and projecting.
#pragma once

#include "cpu/distance/simd/lines.h"
#include "cpu/distance/simd/vectors.h"

// The first of the lines that cover `rows`, and then each next one; after the last, count is 0.
GK_INLINE line first_line(const gk_rows *rows, int64_t features) {
    const bool down = gk_reads_down(rows, features);
    return (line){rows, 0, 0, gk_min(down ? rows->count : features, GK_LINE), down};
}

GK_INLINE line next_line(line at, int64_t features) {
    const int64_t length = at.down ? at.rows->count : features;
    int64_t along = (at.down ? at.row : at.feature) + at.count;
    int64_t across = at.down ? at.feature : at.row;
    if (along == length) along = 0, across++;
    const bool done = across == (at.down ? features : at.rows->count);
    return (line){at.rows, at.down ? along : across, at.down ? across : along,
                  done ? 0 : gk_min(length - along, GK_LINE), at.down};
}

GK_INLINE void inspect_bytes(const line *at, byte_reading reading, gk_profile *profile) {
    uint8_t buffer[GK_LINE];
    const uint8_t *from = read_bytes(at, buffer);
    const uint8_t bias = at->rows->type == GK_I8 && !reading.truth ? 128 : 0;
    const uint8_t can_miss = reading.has_sentinel ? UINT8_MAX : 0;
    uint8_t lowest = UINT8_MAX, highest = 0;
    for (int64_t i = 0; i < at->count; i++) {
        const uint8_t missing = from[i] == reading.sentinel ? can_miss : 0, value = from[i] ^ bias;
        const uint8_t low = value | missing, high = value & ~missing;
        lowest = low < lowest ? low : lowest;
        highest = high > highest ? high : highest;
    }
    if (lowest > highest) return;
    const double low = reading.truth ? lowest != 0 : lowest - bias;
    const double high = reading.truth ? highest != 0 : highest - bias;
    if (low < profile->lowest) profile->lowest = low;
    if (high > profile->highest) profile->highest = high;
}

enum { PROFILE_LANES = 4 * DOUBLES };

typedef struct {
    double lowest[PROFILE_LANES], highest[PROFILE_LANES];
} lane_ranges;

// Returns zero for a value that is whole or missing.
GK_INLINE int64_t inspect_value(lane_ranges *seen, int64_t lane, double value) {
    seen->lowest[lane] = value < seen->lowest[lane] ? value : seen->lowest[lane];
    seen->highest[lane] = value > seen->highest[lane] ? value : seen->highest[lane];
    // Adding 2^52 rounds a fraction away. Infinity and NaN leave a NaN.
    const double size = fabs(value), lift = size < 0x1p52 ? 0x1p52 : 0;
    return ((size + lift - lift - size != 0) & !gk_is_absent(value)) ? -1 : 0;
}

GK_INLINE bool are_whole(const double *restrict values, int64_t count, lane_ranges *restrict seen) {
    int64_t i = 0, broken[PROFILE_LANES] = {0};
    for (; i + PROFILE_LANES <= count; i += PROFILE_LANES) {
#pragma GCC unroll 4
        for (int lane = 0; lane < PROFILE_LANES; lane++)
            broken[lane] |= inspect_value(seen, lane, values[i + lane]);
    }
    int64_t any = 0;
    for (int lane = 0; lane < count - i; lane++) any |= inspect_value(seen, lane, values[i + lane]);
    for (int lane = 0; lane < PROFILE_LANES; lane++) any |= broken[lane];
    return !any;
}

static void inspect(const gk_metric *metric, const gk_rows *rows, int64_t features,
                    gk_profile *profile) {
    double buffer[GK_LINE];
    lane_ranges seen;
    for (int lane = 0; lane < PROFILE_LANES; lane++)
        seen.lowest[lane] = INFINITY, seen.highest[lane] = -INFINITY;
    line at = first_line(rows, features);
    const byte_reading reading = byte_reading_of(metric, &at);
    for (; at.count > 0 && profile->whole; at = next_line(at, features)) {
        if (reading.applies)
            inspect_bytes(&at, reading, profile);
        else
            profile->whole = are_whole(read_doubles(metric, &at, buffer), at.count, &seen);
    }
    for (int lane = 0; lane < PROFILE_LANES; lane++) {
        if (seen.lowest[lane] < profile->lowest) profile->lowest = seen.lowest[lane];
        if (seen.highest[lane] > profile->highest) profile->highest = seen.highest[lane];
    }
}

static bool equal(const gk_rows *a, const gk_rows *b, int64_t features) {
    double buffers[2][GK_LINE];
    for (line at = first_line(a, features); at.count > 0; at = next_line(at, features)) {
        line twin = at;
        twin.rows = b;
        const double *x = read_raw(&at, buffers[0]), *y = read_raw(&twin, buffers[1]);
        int64_t unequal = 0;
        for (int64_t i = 0; i < at.count; i++)
            unequal |= (x[i] != y[i]) & !(isnan(x[i]) && isnan(y[i]));
        if (unequal) return false;
    }
    return true;
}

// So many lanes that none adds more than 32 terms of a line, whatever the instruction set.
enum { MOMENT_LANES = GK_LINE / 32 };

GK_INLINE gk_moments add_moment(gk_moments sum, double x, double centre, double w) {
    const double y = x - centre;
    return (gk_moments){sum.first + w * y, sum.second + w * y * y, sum.negatives + (x < 0 ? 1 : 0),
                        0};
}

GK_INLINE double sum_lanes(const double *s) {
    double quarter[4];
    for (int i = 0; i < 4; i++) quarter[i] = (s[i] + s[i + 4]) + (s[i + 8] + s[i + 12]);
    return (quarter[0] + quarter[2]) + (quarter[1] + quarter[3]);
}

GK_INLINE gk_moments measure_line(const double *x, int64_t count, double centre, const double *w) {
    _Static_assert(MOMENT_LANES == 16, "as sum_lanes expects");
    gk_moments total = {0};
    int64_t k = 0;
    if (count >= MOMENT_LANES) {
        double first[MOMENT_LANES], second[MOMENT_LANES], negatives[MOMENT_LANES];
        for (int lane = 0; lane < MOMENT_LANES; lane += DOUBLES) {
            store(first + lane, (longs){0});
            store(second + lane, (longs){0});
            store(negatives + lane, (longs){0});
        }
        for (; k + MOMENT_LANES <= count; k += MOMENT_LANES) {
#pragma GCC unroll 4
            for (int lane = 0; lane < MOMENT_LANES; lane++) {
                const gk_moments before = {first[lane], second[lane], negatives[lane], 0};
                const gk_moments sum = add_moment(before, x[k + lane], centre, w[k + lane]);
                first[lane] = sum.first, second[lane] = sum.second, negatives[lane] = sum.negatives;
            }
        }
        total = (gk_moments){sum_lanes(first), sum_lanes(second), sum_lanes(negatives), 0};
    }
    for (; k < count; k++) total = add_moment(total, x[k], centre, w[k]);
    return total;
}

// Rows too short to fill the lanes go down instead, adding in the same order.
GK_INLINE void measure_short(const gk_rows *rows, int64_t features, const double *weights,
                             gk_moments *moments) {
    double buffer[GK_MOST_ROWS];
    memset(moments, 0, rows->count * sizeof *moments);
    for (int64_t k = 0; k < features; k++) {
        const double *x = read_raw(&(line){rows, 0, k, rows->count, true}, buffer);
        for (int64_t row = 0; row < rows->count; row++)
            moments[row] = add_moment(moments[row], x[row], rows->maps ? rows->maps[row].shift : 0,
                                      weights ? weights[k] : 1);
    }
}

// The same with each missing value taken for the centre, at weight 0.
static gk_moments measure_present(const gk_metric *metric, line at, double centre,
                                  const double *w) {
    double buffer[GK_LINE], values[GK_LINE], weights[GK_LINE], weight = 0;
    gk_rows unmapped = *at.rows;
    unmapped.maps = NULL;
    at.rows = &unmapped;
    const double *x = read_doubles(metric, &at, buffer);
    for (int64_t k = 0; k < at.count; k++) {
        values[k] = gk_is_absent(x[k]) ? centre : x[k];
        weight += weights[k] = gk_is_absent(x[k]) ? 0 : w[k];
    }
    gk_moments moments = measure_line(values, at.count, centre, weights);
    moments.weight = weight;
    return moments;
}

// For at most GK_MOST_ROWS rows. Taking them in turn for each line serves either layout.
static void measure(const gk_metric *metric, const gk_rows *rows, int64_t features,
                    const double *weights, gk_moments *moments) {
    const bool truth = metric->preparation == GK_TRUTH;
    if (features < MOMENT_LANES && !metric->skips && !truth) {
        measure_short(rows, features, weights, moments);
        return;
    }
    double buffer[GK_LINE];
    gk_wide_moments sums[GK_MOST_ROWS];
    memset(sums, 0, rows->count * sizeof *sums);
    for (int64_t first = 0; first < features; first += GK_LINE) {
        for (int64_t row = 0; row < rows->count; row++) {
            const line at = {rows, row, first, gk_min(GK_LINE, features - first), false};
            if (row + 4 < rows->count) prefetch((line){rows, row + 4, first, at.count, false});
            const double centre = rows->maps ? rows->maps[row].shift : 0;
            const double *w = weights ? weights + first : gk_ones;
            gk_add_moments(sums + row, metric->skips
                                           ? measure_present(metric, at, centre, w)
                                           : measure_line(truth ? read_doubles(metric, &at, buffer)
                                                                : read_raw(&at, buffer),
                                                          at.count, centre, w));
        }
    }
    for (int64_t row = 0; row < rows->count; row++) moments[row] = gk_moments_value(sums[row]);
}

// For one row and at most GK_MOST_ROWS columns.
static void project(const gk_rows *row, int64_t features, const double *matrix, int64_t pitch,
                    int64_t columns, gk_wide *out) {
    double high[GK_MOST_ROWS], low[GK_MOST_ROWS];
    for (int64_t c = 0; c < columns; c++) high[c] = low[c] = 0;
    for (int64_t k = 0; k < features; k++) {
        const double x = gk_raw(row, 0, k);
        for (int64_t c = 0; c < columns; c++) {
            gk_wide sum = {high[c], low[c]};
            gk_wide_add_product(&sum, x, matrix[k * pitch + c]);
            high[c] = sum.high, low[c] = sum.low;
        }
    }
    for (int64_t c = 0; c < columns; c++) out[c] = (gk_wide){high[c], low[c]};
}
