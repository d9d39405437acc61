// A metric is a step, which adds one feature of a pair to a few sums, and a finish, which turns
// the sums into a distance. Both back ends compile these two functions into their loops.
#pragma once

#include <math.h>

#include "core/distance/elementary.h"
#include "core/status.h"

GK_BEGIN_C

enum { GK_MAX_SUMS = 4 };

// X(step, how many sums it keeps). These steps can skip missing values...
#define GK_SKIPPING_STEPS(X)                                                                       \
    X(GK_ABS, 1) X(GK_SQUARE, 1) X(GK_POWER, 1) X(GK_WHOLE_POWER, 1) X(GK_MAX, 1) X(GK_UNEQUAL, 1)
// ...and these cannot.
#define GK_OTHER_STEPS(X)                                                                          \
    X(GK_CANBERRA, 1)                                                                              \
    X(GK_BRAYCURTIS, 2)                                                                            \
    X(GK_DICE, 2)                                                                                  \
    X(GK_OVERLAP, 2)                                                                               \
    X(GK_NOT_BOTH, 1)                                                                              \
    X(GK_TRUTH_TABLE, 4)                                                                           \
    X(GK_DIVERGENCE, 2)                                                                            \
    X(GK_SPLIT_SQUARE, 1)                                                                          \
    X(GK_PRODUCT, 1)

#define GK_STEP_NAME(step, sums) step,
typedef enum { GK_SKIPPING_STEPS(GK_STEP_NAME) GK_OTHER_STEPS(GK_STEP_NAME) } gk_step_kind;
#undef GK_STEP_NAME

// Whether the step has loops of its own, beside the one that serves every step.
GK_INLINE bool gk_is_tuned(gk_step_kind step) {
    return step == GK_ABS || step == GK_SQUARE;
}

typedef enum {
    GK_SUM,
    GK_ROOT,
    GK_POWER_ROOT,
    GK_MEAN,
    GK_RATIO,
    GK_ANGLE,
    GK_JACCARD,
    GK_DICE_RATIO,
    GK_ROGERSTANIMOTO,
    GK_SOKALSNEATH,
    GK_YULE,
    GK_JENSENSHANNON,
} gk_finish_kind;

// What is done to each row before its pairs are formed.
typedef enum {
    GK_AS_IS,
    GK_TRUTH, // Nonzero becomes 1.
    GK_UNIT_LENGTH,
    GK_CENTRED,
    GK_CENTRED_UNIT_LENGTH,
    GK_UNIT_SUM,
} gk_preparation;

typedef struct {
    gk_step_kind step;
    gk_finish_kind finish;
    gk_preparation preparation;
    int sums; // When skipping: the step's sum, the shared count and, if weighted, shared weight.
    bool weighted;
    bool skips;        // Pairs use only the features that both rows have.
    bool has_sentinel; // Values equal to `sentinel`, which may be NaN, are missing.
    bool rescale;
    double sentinel;
    double p;
    double total_weight;
    int64_t features;
} gk_metric;

// Completes a metric whose other fields are set, given SciPy's name for it and its host weights.
gk_status gk_define_metric(gk_metric *metric, const char *name, const double *weights);

// How many times longer than the plainest its step takes in a general loop.
double gk_step_cost(const gk_metric *metric);

// A missing value, once read: a NaN that arithmetic and narrower types never produce.
#define GK_ABSENT_BITS INT64_C(0x7ffa5e17a5e17a5e)

GK_INLINE double gk_absent(void) {
    const int64_t bits = GK_ABSENT_BITS;
    double value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

GK_INLINE bool gk_is_absent(double value) {
    int64_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits == GK_ABSENT_BITS;
}

// x^p for a whole p below 16.
GK_INLINE double gk_whole_power(double x, int p) {
    const double x2 = x * x, x4 = x2 * x2;
    return (p & 1 ? x : 1) * (p & 2 ? x2 : 1) * ((p & 4 ? x4 : 1) * (p & 8 ? x4 * x4 : 1));
}

// Adds a feature of weight `w` (1 if unweighted) to the sums `s`, which start at zero. A loop
// takes features in order, in runs of even length, and keeps GK_MAX_SUMS values for each pair.
GK_INLINE void gk_step(gk_step_kind step, double *s, double x, double y, double w, double p) {
    const double gap = fabs(x - y);
    switch (step) {
    case GK_ABS: s[0] += w * gap; break;
    case GK_SQUARE: s[0] += w * (gap * gap); break;
    case GK_POWER: s[0] += w * gk_power(gap, p); break;
    case GK_WHOLE_POWER: s[0] += w * gk_whole_power(gap, (int)p); break;
    case GK_MAX: s[0] = (w > 0) & (gap > s[0]) ? gap : s[0]; break; // Skips NaN, as SciPy does.
    case GK_UNEQUAL: s[0] += x != y ? w : 0; break;
    case GK_CANBERRA: {
        const double size = fabs(x) + fabs(y);
        s[0] += w * gap / (size == 0 ? 1 : size);
        break;
    }
    case GK_BRAYCURTIS:
        s[0] += w * gap;
        s[1] += w * fabs(x + y);
        break;
    case GK_DICE:
        s[0] += x * (1 - y) + y * (1 - x);
        s[1] += x * y;
        break;
    case GK_OVERLAP:
        s[0] += x != y ? w : 0;
        s[1] += (x != 0) & (y != 0) ? w : 0;
        break;
    case GK_NOT_BOTH: s[0] += w * (1 - x * y); break;
    case GK_TRUTH_TABLE:
        s[0] += w * x * y;
        s[1] += w * x * (1 - y);
        s[2] += w * (1 - x) * y;
        s[3] += w * (1 - x) * (1 - y);
        break;
    case GK_DIVERGENCE: {
        const double mean = (x + y) / 2;
        const double of_x = x * gk_log(x / mean), of_y = y * gk_log(y / mean);
        s[0] += (x > 0 ? of_x : 0) + (y > 0 ? of_y : 0);
        s[1] += (x < 0) | (y < 0) ? 1 : 0;
        break;
    }
    case GK_SPLIT_SQUARE: {
        // Each value comes as two features, a high part of weight zero and then a low part. s[1]
        // carries the first difference to the second, and is no sum.
        const double whole = s[1] + (x - y);
        s[0] += w * (whole * whole);
        s[1] = w == 0 ? whole : 0;
        break;
    }
    case GK_PRODUCT: s[0] += x * y; break;
    }
}

// The step of a metric that skips missing values.
GK_INLINE void gk_step_if_shared(gk_step_kind step, double *s, double x, double y, double w,
                                 double p) {
    const bool shared = (int)!gk_is_absent(x) & (int)!gk_is_absent(y);
    double stepped[GK_MAX_SUMS] = {s[0], 0, 0, 0};
    gk_step(step, stepped, x, y, w, p);
    s[0] = shared ? stepped[0] : s[0];
    s[1] += shared ? 1 : 0;
    s[2] += shared ? w : 0;
}

// Joins sum number `which` of two stretches of features.
GK_INLINE double gk_join(gk_step_kind step, int which, double a, double b) {
    return step == GK_MAX && which == 0 ? (a > b ? a : b) : a + b;
}

GK_INLINE double gk_finish(const gk_metric *metric, const double *s) {
    double sum = s[0], weight = metric->total_weight;
    if (metric->skips) {
        const double shared = metric->weighted ? s[2] : s[1];
        const bool is_sum = metric->step != GK_MAX && metric->finish != GK_MEAN;
        if (s[1] == 0 && (metric->rescale || !is_sum)) return NAN;
        if (is_sum && metric->rescale && shared != weight) sum = sum * weight / shared;
        weight = shared;
    }
    switch (metric->finish) {
    case GK_SUM: return sum;
    case GK_ROOT: return sqrt(sum);
    case GK_POWER_ROOT: return pow(sum, 1 / metric->p);
    case GK_MEAN: return sum / weight;
    case GK_RATIO: return sum / s[1];
    // Between unit vectors, 1 - cos is half the squared distance, which does not cancel.
    case GK_ANGLE: return metric->features == 0 ? NAN : sum > 4 ? 2 : sum / 2;
    case GK_JACCARD: return sum == 0 ? 0 : sum / (sum + s[1]);
    case GK_DICE_RATIO: return sum / (2 * s[1] + sum);
    case GK_ROGERSTANIMOTO: return 2 * sum / (weight + sum);
    case GK_SOKALSNEATH: return 2 * sum / (2 * sum + s[1]);
    case GK_YULE: {
        const double crossed = s[1] * s[2];
        return crossed == 0 ? 0 : 2 * crossed / (sum * s[3] + crossed);
    }
    case GK_JENSENSHANNON:
        return s[1] > 0 || metric->features == 0 ? INFINITY : sum < 0 ? 0 : sqrt(sum / 2);
    }
    return NAN;
}

GK_END_C
