// The arithmetic of the screen, which both back ends compile. docs/internals/search.md derives it.
//
// Rows are centred, scaled and rounded to 16 or 8 bits, or else are bits. A pair's size is the
// exact quantity that its distance grows with: the sum of absolute differences for cityblock, and
// otherwise half the sum of squares. Its score is what the screen computes from the rounded rows:
// their distance for cityblock, and otherwise minus their dot product. Each row has two terms,
// `low` and `high`, which take in its norm and its rounding errors, such that
//
//     (score + low + low') / stretch  <  size  <=  (score + high + high') * stretch.
//
// For GK_RATIO_SCREEN both terms are the row's count, and the size is 1 + 2 score / (low + low').
// For negative_dot, rows are not centred, and the size is the distance, which may be negative. The
// terms hold only errors, and the bounds hold without the stretch.
#pragma once

#include "core/distance/operand/moments.h"
#include "core/distance/search/backend.h"

// The epsilon of docs/internals/search.md. The bounds hold for any positive value, and are tightest
// if it is near the ratio of two rows' rounding errors to their distance.
GK_INLINE double gk_epsilon(gk_screen_kind kind) {
    return kind == GK_COARSE_SCREEN ? 0x1.8p-7 : 0x1p-10;
}

GK_INLINE double gk_stretch(gk_screen_kind kind) {
    const double rounding = 0x1p-16; // Room for the float32 arithmetic of the bounds themselves.
    return 1 + gk_epsilon(kind) + rounding;
}

// Raises a size of either sign by that share.
GK_INLINE double gk_stretched(gk_screen_kind kind, double size) {
    return size * (size < 0 ? 2 - gk_stretch(kind) : gk_stretch(kind));
}

// Stand-ins for infinity, which keep NaN out of the comparisons. No score comes near them.
#define GK_NEVER 1e30f     // Both terms of a padding or NaN row; and a `high` that overflowed.
#define GK_NO_LIMIT 1e28f  // Admits every row but padding and NaN rows.
#define GK_ALWAYS (-1e25f) // The `low` of a row whose terms overflowed: always a candidate.

// Sums over a row's features. They start at zero.
typedef struct {
    float norm;  // Of rounded values squared; for cityblock, of what clamping took off.
    float error; // Of rounding errors, squared unless for cityblock.
    float nans;
} gk_rounding;

typedef struct {
    float low, high;
} gk_screen_terms;

// Keeps every score far below the stand-ins. NaN becomes a number too.
GK_INLINE float gk_clamp_for_screen(gk_screen_kind kind, float value) {
    const float largest = gk_is_of_squares(kind) ? 65504 : 127;
    const float raised = value > -largest ? value : -largest;
    return raised < largest ? raised : largest;
}

// On a CPU without the instruction, fmaf would be a call to the library.
GK_INLINE float gk_add_square(float sum, float value) {
#ifdef __CUDA_ARCH__
    return fmaf(value, value, sum);
#else
    return sum + value * value;
#endif
}

GK_INLINE void gk_note_rounding(gk_screen_kind kind, gk_rounding *sums, float value,
                                float rounded) {
    if (gk_is_of_squares(kind)) {
        sums->norm = gk_add_square(sums->norm, rounded);
        sums->error = gk_add_square(sums->error, value - rounded);
    } else { // Clamping can only shorten a distance, so it widens only the upper bound.
        const float clamped = gk_clamp_for_screen(kind, value);
        sums->norm += fabsf(value - clamped);
        sums->error += fabsf(clamped - rounded);
    }
}

GK_INLINE gk_screen_terms gk_terms_of(const gk_screen *screen, gk_rounding sums) {
    const gk_screen_kind kind = screen->kind;
    gk_screen_terms terms = {GK_NEVER, GK_NEVER};
    if (sums.nans > 0) return terms;
    if (kind == GK_RATIO_SCREEN) {
        terms.low = terms.high = sums.norm;
    } else if (kind == GK_BIT_SCREEN) {
        const float margin = 0.125f; // Sizes are exact halves. This makes the lower bound strict.
        terms.high = sums.norm / 2;
        terms.low = terms.high - margin;
    } else if (gk_is_of_squares(kind)) {
        const float product = (float)(screen->metric.features + 16) * FLT_EPSILON * sums.norm;
        const float underflow = 1e-12f; // More than all that tiny values can lose.
        const float slack = (float)(1 / gk_epsilon(kind) + 2) * sums.error + product + underflow;
        const bool dot = screen->metric.is_dot;
        terms.high = (dot ? (float)gk_epsilon(kind) / 4 * sums.norm : sums.norm / 2) + slack;
        terms.low = dot ? -terms.high : sums.norm / 2 - slack;
    } else {
        terms.low = -(sums.error * (float)gk_stretch(kind) + 1);
        terms.high = sums.norm * (float)gk_stretch(kind) - terms.low;
    }
    if (!(terms.high < -GK_ALWAYS)) terms.low = GK_ALWAYS, terms.high = GK_NEVER;
    return terms;
}

// Records the row that was packed at a position.
GK_INLINE void gk_note_row(const gk_screen *screen, const gk_screen_side *side, int64_t position,
                           int64_t row, gk_rounding sums) {
    const gk_screen_terms terms = gk_terms_of(screen, sums);
    side->low[position] = terms.low;
    side->high[position] = terms.high;
    side->origins[position] = (int32_t)row;
    if (side->labels)
        side->labels[position] = row < side->given.count ? side->given_labels[row] : 0;
}

// What a feature's weight multiplies its values by.
GK_INLINE double gk_weight_factor(gk_screen_kind kind, double weight) {
    return gk_is_of_squares(kind) ? sqrt(weight) : weight;
}

// A value whose square overflows makes the distance NaN even if its weight is 0. So such a value
// becomes infinite here, which has its row always measured.
GK_INLINE double gk_weigh_for_screen(double centred, double factor) {
    const double squarable = 1e150;
    return fabs(centred) < squarable ? centred * factor : INFINITY;
}

// The scale for all rows. Takes the median and the greatest of the sampled rows' largest centred
// values. The bounds hold for any scale; this one leaves float16 room on either side, and uses most
// of int8. It is clamped, so that its square is in range.
GK_INLINE double gk_screen_scale(gk_screen_kind kind, double median, double greatest) {
    const double typical = median > 0 ? median : greatest > 0 ? greatest : 1;
    const double widest = 0x1p400;
    return fmin(fmax((gk_is_of_squares(kind) ? 4 : 100) / typical, 1 / widest), widest);
}

// The inverse of each finish that bits are screened for.
GK_INLINE double gk_size_of_bits(const gk_metric *metric, double distance) {
    const double features = (double)metric->features, share = fmin(distance, 1.0);
    switch (metric->finish) {
    case GK_ROOT: return distance * distance / 2;
    case GK_MEAN: return share * features / 2;
    case GK_ROGERSTANIMOTO: return share / (2 - share) * features / 2;
    case GK_DICE_RATIO: return share;
    case GK_JACCARD: return share / (2 - share);
    case GK_SOKALSNEATH: return share / (4 - 3 * share);
    default: return distance / 2;
    }
}

// The size, in the screen's units, of a pair whose distance rounds to at most `radius`.
GK_INLINE double gk_size_at(const gk_screen *screen, double radius) {
    if (gk_is_of_bits(screen->kind)) return gk_size_of_bits(&screen->metric, radius);
    const double scale = screen->frame[0], distance = radius + (screen->single ? FLT_TRUE_MIN : 0);
    if (screen->kind == GK_BYTE_SCREEN) return distance * scale;
    if (screen->metric.is_dot) // Whatever is below the type's range rounds to minus infinity.
        return fmax(distance, screen->single ? -FLT_MAX : -DBL_MAX) * scale *
               ldexp(scale, screen->queries.exponent);
    if (screen->metric.finish == GK_ROOT) return (distance * scale) * (distance * scale) / 2;
    return distance * scale * scale / (screen->metric.finish == GK_ANGLE ? 1 : 2);
}

// Orders a query's rows by the upper bound on their sizes. `own` is the query's `high`.
GK_INLINE float gk_upper_score(gk_screen_kind kind, float score, float high, float own) {
    if (kind != GK_RATIO_SCREEN) return score + high;
#ifdef __CUDA_ARCH__
    return __fdividef(score, high + own);
#else
    return score / (high + own);
#endif
}

// A size within which k rows lie, given the k-th least of their upper scores. In a float32 result
// all tiny sizes tie, as do all huge ones, so there it is widened to admit every tied row.
GK_INLINE double gk_size_beyond(const gk_screen *screen, float kth, gk_screen_terms query) {
    const double size = screen->kind == GK_RATIO_SCREEN
                            ? 1 + 2.0 * kth
                            : gk_stretched(screen->kind, (double)kth + query.high);
    if (!screen->single || gk_is_of_bits(screen->kind)) return size;
    const double least = gk_size_at(screen, FLT_MIN), most = gk_size_at(screen, FLT_MAX);
    return size >= most ? INFINITY : fabs(size) < least ? least : size < -most ? -most : size;
}

// Admits every row within `size` of the query, and those that are always candidates.
GK_INLINE gk_limit gk_limit_for(gk_screen_kind kind, double size, gk_screen_terms query) {
    const double wide = size < GK_ALWAYS / 2 ? GK_ALWAYS / 2 : gk_stretched(kind, size);
    gk_limit found = {1, (float)fmin(wide - query.low, (double)GK_NO_LIMIT)};
    if (kind == GK_RATIO_SCREEN) {
        const float rounding = 0x1p-19f; // Of the test itself, in float32.
        const float slope = (float)((1 - size * gk_stretch(kind)) / 2 - rounding);
        const bool limited = slope > rounding && query.low > 0; // An empty row has no ratio.
        found.slope = limited ? slope : 1;
        found.limit = limited ? -slope * query.low : GK_NO_LIMIT;
    }
    if (query.low == GK_NEVER) found.limit = -GK_NO_LIMIT;
    return found;
}

// A pair's distance as returned, from its weighted sum, which may be rooted.
GK_INLINE double gk_refined_distance(const gk_screen *screen, double sum) {
    const gk_finish_kind finish = screen->metric.finish;
    const double angle = gk_unit_angle(sum);
    if (sum < 0 && screen->metric.may_leave_range) return screen->single ? (float)-sum : -sum;
    const double distance = finish == GK_ROOT ? sqrt(sum) : finish == GK_ANGLE ? angle : sum;
    return screen->single ? (float)distance : distance;
}

GK_INLINE double gk_distance_of_bits(const gk_screen *screen, int differing, int common) {
    const double sums[GK_MAX_SUMS] = {(double)differing, (double)common};
    const gk_row_totals unread = {0, 0, 0};
    const double distance = gk_finish(&screen->metric, sums, &unread, &unread);
    return screen->single ? (float)distance : distance;
}
