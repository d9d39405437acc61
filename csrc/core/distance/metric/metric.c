#include "core/distance/metric/metric.h"

#include <float.h>
#include <string.h>

#include "core/distance/metric/catalogue.h"
#include "core/distance/metric/elementary.h"

#define SUMS_OF(step, sums) [step] = (sums),
static const int SUMS[] = {GK_ALL_STEPS(SUMS_OF)};

void gk_set_formula(gk_metric *metric, gk_step_kind step, gk_finish_kind finish) {
    metric->step = step;
    metric->finish = finish;
    metric->step_sums = SUMS[step];
    metric->sums =
        SUMS[step] + metric->skips + (metric->skips && metric->weighted && SUMS[step] == 1);
}

void gk_forgo_count(gk_metric *metric) {
    if (metric->finish == GK_KING && metric->min_shared == 0) metric->sums = metric->step_sums;
}

static gk_step_kind power_step(double p) {
    if (p == 3) return GK_CUBE;
    if (p == 4) return GK_FOURTH;
    return p > 0 && p < 16 && p == floor(p) ? GK_WHOLE_POWER : GK_POWER;
}

// In a safe sum, terms lost to underflow cannot show, and rescaling can neither overflow nor
// underflow. With p up to 1, a power lies between its base and 1.
void gk_set_weight_range(gk_metric *metric, gk_weight_range range) {
    const double widest = 0x1p900;
    const double spacing = 0x1p-53; // No difference is a smaller share of a value.
    metric->weights = range, metric->may_leave_range = false;
    const bool root = metric->finish == GK_ROOT || metric->finish == GK_POWER_ROOT;
    if (!root || metric->step == GK_SPLIT_SQUARE || !(metric->p > 1) || isnan(range.least)) return;
    const double light = fmin(range.least, 1), heavy = fmax(range.total, 1);
    const gk_interval sums = {heavy / widest / light, widest / heavy * light};
    const gk_interval differences = {gk_root(sums.least / light, metric->p),
                                     gk_root(sums.greatest / heavy, metric->p)};
    metric->safe_sums = sums;
    metric->safe_values = (gk_interval){differences.least / spacing, differences.greatest / 2};
    metric->may_leave_range = !metric->narrow_values || differences.least > FLT_TRUE_MIN ||
                              differences.greatest < 2.0 * FLT_MAX;
}

gk_status gk_define_metric(gk_metric *metric, const char *name) {
    for (const gk_metric_entry *entry = gk_catalogue; entry->name; entry++) {
        if (strcmp(name, entry->name) != 0) continue;
        gk_step_kind step = entry->step;
        // SciPy's weighted dice counts features, where the unweighted one multiplies values.
        if (step == GK_DICE && metric->weighted) step = GK_OVERLAP;
        if (step == GK_POWER) step = power_step(metric->p);
        metric->preparation = entry->preparation;
        metric->is_dot = step == GK_PRODUCT && entry->preparation == GK_AS_IS;
        metric->skips |= step == GK_KING_COUNTS;
        gk_finish_kind finish = entry->finish;
        if (finish == GK_MEAN && !metric->rescale) finish = GK_SUM;
        if (finish == GK_ANGLE && metric->skips) {
            step = metric->preparation == GK_UNIT_LENGTH ? GK_COSINE_SUMS : GK_CORRELATION_SUMS;
            finish = GK_SHARED_ANGLE;
        }
        gk_set_formula(metric, step, finish);
        gk_set_weight_range(metric, (gk_weight_range){(double)metric->features, 1, 1, 1});
        return GK_OK;
    }
    return gk_fail(GK_INVALID, "Unknown Distance Metric: %s", name);
}
