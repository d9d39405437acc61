#include "core/distance/metric.h"

#include <string.h>

#include "core/wide.h"

static const struct {
    const char *name;
    gk_step_kind step;
    gk_finish_kind finish;
    gk_preparation preparation;
} METRICS[] = {
    {"braycurtis", GK_BRAYCURTIS, GK_RATIO, GK_AS_IS},
    {"canberra", GK_CANBERRA, GK_SUM, GK_AS_IS},
    {"chebyshev", GK_MAX, GK_SUM, GK_AS_IS},
    {"cityblock", GK_ABS, GK_SUM, GK_AS_IS},
    {"correlation", GK_SQUARE, GK_ANGLE, GK_CENTRED_UNIT_LENGTH},
    {"cosine", GK_SQUARE, GK_ANGLE, GK_UNIT_LENGTH},
    {"dice", GK_DICE, GK_DICE_RATIO, GK_AS_IS},
    {"euclidean", GK_SQUARE, GK_ROOT, GK_AS_IS},
    {"hamming", GK_UNEQUAL, GK_MEAN, GK_AS_IS},
    {"jaccard", GK_OVERLAP, GK_JACCARD, GK_TRUTH},
    {"jensenshannon", GK_DIVERGENCE, GK_JENSENSHANNON, GK_UNIT_SUM},
    {"mahalanobis", GK_SPLIT_SQUARE, GK_ROOT, GK_AS_IS}, // On projected rows.
    {"minkowski", GK_POWER, GK_POWER_ROOT, GK_AS_IS},
    {"rogerstanimoto", GK_UNEQUAL, GK_ROGERSTANIMOTO, GK_TRUTH},
    {"russellrao", GK_NOT_BOTH, GK_MEAN, GK_TRUTH},
    {"seuclidean", GK_SQUARE, GK_ROOT, GK_AS_IS}, // Weighted by 1 / V.
    {"sokalsneath", GK_OVERLAP, GK_SOKALSNEATH, GK_TRUTH},
    {"sqeuclidean", GK_SQUARE, GK_SUM, GK_AS_IS},
    {"yule", GK_TRUTH_TABLE, GK_YULE, GK_TRUTH},
    // No distance: between columns, it gives the covariance behind the default VI.
    {"scatter", GK_PRODUCT, GK_SUM, GK_CENTRED},
};

#define SUMS_OF(step, sums) [step] = (sums),
static const int SUMS[] = {GK_SKIPPING_STEPS(SUMS_OF) GK_OTHER_STEPS(SUMS_OF)};

static double total_weight(const gk_metric *metric, const double *weights) {
    if (!metric->weighted) return (double)metric->features;
    gk_wide total = {0, 0};
    for (int64_t k = 0; k < metric->features; k++) gk_wide_add(&total, weights[k]);
    return gk_wide_value(total);
}

double gk_step_cost(const gk_metric *metric) {
    switch (metric->step) {
    case GK_POWER:
    case GK_DIVERGENCE: return 64;
    case GK_WHOLE_POWER:
    case GK_CANBERRA: return 3;
    default: return metric->sums;
    }
}

gk_status gk_define_metric(gk_metric *metric, const char *name, const double *weights) {
    metric->total_weight = total_weight(metric, weights);
    for (size_t i = 0; i < sizeof METRICS / sizeof *METRICS; i++) {
        if (strcmp(name, METRICS[i].name) != 0) continue;
        gk_step_kind step = METRICS[i].step;
        // SciPy's weighted dice counts features, where the unweighted one multiplies values.
        if (step == GK_DICE && metric->weighted) step = GK_OVERLAP;
        if (step == GK_POWER && metric->p > 0 && metric->p < 16 && metric->p == floor(metric->p))
            step = GK_WHOLE_POWER;
        metric->step = step;
        metric->finish = METRICS[i].finish;
        metric->preparation = METRICS[i].preparation;
        metric->sums = metric->skips ? 2 + metric->weighted : SUMS[step];
        return GK_OK;
    }
    return gk_fail(GK_INVALID, "Unknown Distance Metric: %s", name);
}
