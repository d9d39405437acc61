#include "core/distance/metric/catalogue.h"

enum { SKIPS_AND_COMPARES = GK_CAN_SKIP | GK_COMPARES };

const gk_metric_entry gk_catalogue[] = {
    {"braycurtis", "", "w", GK_BRAYCURTIS, GK_RATIO, GK_AS_IS, GK_COMPARES},
    {"canberra", "", "w", GK_CANBERRA, GK_SUM, GK_AS_IS, GK_COMPARES},
    {"chebyshev", "chebychev cheby cheb ch", "w", GK_MAX, GK_SUM, GK_AS_IS, SKIPS_AND_COMPARES},
    {"cityblock", "cblock cb c manhattan l1", "w", GK_ABS, GK_SUM, GK_AS_IS, SKIPS_AND_COMPARES},
    {"correlation", "co", "w", GK_SQUARE, GK_ANGLE, GK_CENTRED_UNIT_LENGTH, SKIPS_AND_COMPARES},
    {"cosine", "cos", "w", GK_SQUARE, GK_ANGLE, GK_UNIT_LENGTH, GK_CAN_SKIP},
    {"dice", "", "w", GK_DICE, GK_DICE_RATIO, GK_AS_IS, GK_BOOLEAN},
    {"euclidean", "euclid eu e l2 nan_euclidean", "w", GK_SQUARE, GK_ROOT, GK_AS_IS,
     SKIPS_AND_COMPARES},
    {"hamming", "matching hamm ha h", "w", GK_UNEQUAL, GK_MEAN, GK_AS_IS, SKIPS_AND_COMPARES},
    {"jaccard", "jacc ja j", "w", GK_OVERLAP, GK_JACCARD, GK_TRUTH, 0},
    {"jensenshannon", "js", "", GK_DIVERGENCE, GK_JENSENSHANNON, GK_UNIT_SUM, 0},
    {"king", "", "", GK_KING_COUNTS, GK_KING, GK_AS_IS, GK_CAN_SKIP},
    // On projected rows.
    {"mahalanobis", "mahal mah", "VI", GK_SPLIT_SQUARE, GK_ROOT, GK_AS_IS, GK_COMPARES},
    {"minkowski", "mi m pnorm", "p w", GK_POWER, GK_POWER_ROOT, GK_AS_IS, SKIPS_AND_COMPARES},
    {"negative_dot", "", "w", GK_PRODUCT, GK_SUM, GK_AS_IS, 0},
    {"rogerstanimoto", "", "w", GK_UNEQUAL, GK_ROGERSTANIMOTO, GK_TRUTH, GK_BOOLEAN},
    {"russellrao", "", "w", GK_NOT_BOTH, GK_MEAN, GK_TRUTH, GK_BOOLEAN},
    {"seuclidean", "se s", "V", GK_SQUARE, GK_ROOT, GK_AS_IS, GK_COMPARES}, // Weighted by 1 / V.
    {"sokalsneath", "", "w", GK_OVERLAP, GK_SOKALSNEATH, GK_TRUTH, GK_BOOLEAN},
    {"sqeuclidean", "sqeuclid sqe", "w", GK_SQUARE, GK_SUM, GK_AS_IS, SKIPS_AND_COMPARES},
    {"yule", "", "w", GK_TRUTH_TABLE, GK_YULE, GK_TRUTH, GK_BOOLEAN},
    // Between centred columns, it gives minus the covariance behind the default VI.
    {"scatter", NULL, NULL, GK_PRODUCT, GK_SUM, GK_CENTRED, 0},
    {0},
};

double gk_summed_power(const gk_metric_entry *entry) {
    const gk_finish_kind finish = entry->finish;
    const bool plain =
        finish == GK_SUM || finish == GK_MEAN || finish == GK_ROOT || finish == GK_POWER_ROOT;
    if (!plain || entry->preparation != GK_AS_IS) return 0;
    switch (entry->step) {
    case GK_ABS:
    case GK_UNEQUAL: return 1;
    case GK_SQUARE:
    case GK_POWER: return 2;
    case GK_MAX: return INFINITY;
    default: return 0;
    }
}
