// A metric is a step (step.h), which adds one feature of a pair to a few sums, and a finish
// (finish.h), which turns the sums into a distance. Both back ends compile them into their loops.
#pragma once

#include <math.h>

#include "core/status.h"

// A step's own sums, and then the count of shared features.
enum { GK_MAX_SUMS = 7 };

// clang-format off
// X(step, how many sums it keeps). These steps may skip missing values...
#define GK_SKIPPING_STEPS(X)                                                                       \
    X(GK_ABS, 1) X(GK_SQUARE, 1) X(GK_CUBE, 1) X(GK_FOURTH, 1) X(GK_WHOLE_POWER, 1)                \
    X(GK_POWER, 1) X(GK_MAX, 1) X(GK_UNEQUAL, 1)
// ...these always do...
#define GK_SHARED_STEPS(X) X(GK_COSINE_SUMS, 3) X(GK_CORRELATION_SUMS, 6) X(GK_KING_COUNTS, 4)
// ...and these never do.
#define GK_OTHER_STEPS(X)                                                                          \
    X(GK_CANBERRA, 1) X(GK_BRAYCURTIS, 2) X(GK_DICE, 2) X(GK_OVERLAP, 2) X(GK_NOT_BOTH, 1)         \
    X(GK_TRUTH_TABLE, 4) X(GK_DIVERGENCE, 1) X(GK_SPLIT_SQUARE, 1) X(GK_PRODUCT, 1)
#define GK_ALL_STEPS(X) GK_SKIPPING_STEPS(X) GK_SHARED_STEPS(X) GK_OTHER_STEPS(X)
// clang-format on

#define GK_STEP_NAME(step, sums) step,
typedef enum { GK_ALL_STEPS(GK_STEP_NAME) } gk_step_kind;
#undef GK_STEP_NAME

#define GK_STEP_PLACE(step, sums) step##_PLACE,
enum { GK_ALL_STEPS(GK_STEP_PLACE) GK_STEPS };
#undef GK_STEP_PLACE

typedef enum {
    GK_SUM,
    GK_ROOT,
    GK_ANGLE, // Between rows of length 1.
    GK_MEAN,
    GK_POWER_ROOT,
    GK_RATIO,
    GK_JACCARD,
    GK_DICE_RATIO,
    GK_ROGERSTANIMOTO,
    GK_SOKALSNEATH,
    GK_YULE,
    GK_SHARED_ANGLE, // Over the features that a pair shares.
    GK_KING,
    GK_JENSENSHANNON,
    GK_OVER_TOTALS,    // The sum, divided by a weighted mean of itself and the two rows' total.
    GK_YULE_OF_TOTALS, // From the count of differences, and each row's total.
    GK_WHOLE_DOT, // An angle or negative_dot of whole numbers, from their exact squared distance.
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
    double total;
    double least, greatest; // Of those that are not zero; NaN if any is negative or not finite.
    double unit;            // The largest power of two of which all are multiples.
} gk_weight_range;

typedef struct {
    double least, greatest;
} gk_interval;

typedef struct {
    gk_step_kind step;
    gk_finish_kind finish;
    gk_preparation preparation;
    // A pair's sums are the step's own; then, if it skips, the count of shared features; and then,
    // if those are weighted and the step has one sum, their weight.
    int step_sums, sums;
    bool weighted;
    bool is_dot;       // It is negative_dot, by whichever formula. No other distance is negative.
    bool skips;        // Pairs use only the features that both rows have.
    bool has_sentinel; // Values equal to `sentinel`, which may be NaN, are missing.
    bool rescale;
    bool narrow_values;   // No input is wider in range than float32.
    bool may_leave_range; // A sum of powers may leave float64's range (epilogue/rooted.h).
    // If so: the sums that are safe, and the sizes of nonzero values that can give no others.
    gk_interval safe_sums, safe_values;
    double sentinel;
    struct {
        float f32, f16, bf16;
    } rounded; // The sentinel as each of the narrower floating types stores it.
    double p;
    struct {
        double own_share;   // The sum's weight in GK_OVER_TOTALS's mean.
        bool empty_is_zero; // Two rows of zeros give 0, not NaN.
    } over_totals;
    int64_t features;
    int64_t input_features;  // Before any projection.
    int64_t min_shared;      // A pair that shares fewer features is NaN.
    gk_weight_range weights; // All 1 if unweighted.
} gk_metric;

// Completes a metric whose other fields are set, given SciPy's name for it.
gk_status gk_define_metric(gk_metric *metric, const char *name);

// Until this is called, a metric takes all its weights for 1.
void gk_set_weight_range(gk_metric *metric, gk_weight_range range);

// Gives the metric another formula for the same distance.
void gk_set_formula(gk_metric *metric, gk_step_kind step, gk_finish_kind finish);

// Drops the count of shared features from the sums, if the finish can do without it.
void gk_forgo_count(gk_metric *metric);

// Whether the weights only select features, each being 0 or 1.
GK_INLINE bool gk_is_selection(const gk_metric *metric) {
    return metric->weights.least == 1 && metric->weights.greatest == 1;
}

// Whether each row is shifted or scaled as it is read.
GK_INLINE bool gk_maps_rows(const gk_metric *metric) {
    return metric->preparation != GK_AS_IS && metric->preparation != GK_TRUTH;
}

// How many features hold each value: two where rows were projected to twice float64's precision.
GK_INLINE int gk_parts_of(const gk_metric *metric) {
    return metric->step == GK_SPLIT_SQUARE ? 2 : 1;
}

// Formulas are written once, for the type `real`: a template's in CUDA, and the file's own in C.
#ifdef __cplusplus
#define GK_FORMULA                                                                                 \
    template <class real>                                                                          \
    GK_INLINE
#else
#define GK_FORMULA GK_INLINE
#ifdef GK_REAL_IS_FLOAT
typedef float real;
#else
typedef double real;
#endif
#endif
