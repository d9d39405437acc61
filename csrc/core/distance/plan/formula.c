// Faster formulas for the same distance, which some values allow. They change what the sums mean,
// so one is chosen for the whole job.
#include "core/distance/plan/plan.h"

bool gk_exact_formula(const gk_metric *metric, const gk_profile *profile, gk_metric *exact) {
    const bool angle = metric->finish == GK_ANGLE || metric->finish == GK_SHARED_ANGLE;
    if (!angle && !(metric->is_dot && metric->step == GK_PRODUCT)) return false;
    const double largest = fmax(fabs(profile->lowest), fabs(profile->highest));
    // No sum may be rounded: not even a squared distance, which can be four times a row's squares.
    if (!profile->whole || !(4 * largest * largest * (double)metric->features < 0x1p53))
        return false;
    // Rows that are not centred lose more to rounded weights than the contract allows.
    if (!gk_is_selection(metric) || metric->features == 0) return false;
    // Without centring, a mean far from zero could make a row's variance pass for rounding.
    if (metric->skips && largest >= GK_MAX_CODES) return false;
    *exact = *metric;
    exact->preparation = GK_AS_IS;
    if (!metric->skips) gk_set_formula(exact, GK_SQUARE, GK_WHOLE_DOT);
    return true;
}

bool gk_prefers_exact(const gk_plan *plan, const gk_job *job, const gk_profile *profile,
                      double extra_seconds) {
    gk_metric exact;
    if (!gk_exact_formula(&job->metric, profile, &exact)) return false;
    const gk_choice choice = gk_plan_as_one_block(plan, job, &exact, profile);
    return gk_engine_of(choice.loop) != GK_DIRECT &&
           choice.seconds + (plan->forced == GK_ANY_ENGINE ? extra_seconds : 0) <
               gk_plan_as_one_block(plan, job, &job->metric, NULL).seconds;
}

// With S features that differ and rows that sum to T, (T - S) / 2 features are true in both.
bool gk_totals_formula(const gk_job *job, gk_metric *formula) {
    const gk_metric *metric = &job->metric;
    const bool booleans = job->a.values.type == GK_BOOL && job->b.values.type == GK_BOOL;
    *formula = *metric;
    switch (metric->finish) {
    case GK_RATIO: gk_set_formula(formula, GK_ABS, GK_OVER_TOTALS); return true;
    case GK_DICE_RATIO:
        if (!booleans) return false; // dice multiplies values, so only these give counts.
        break;
    case GK_JACCARD:
        formula->over_totals.own_share = 0.5, formula->over_totals.empty_is_zero = true;
        break;
    case GK_SOKALSNEATH: formula->over_totals.own_share = 0.75; break;
    case GK_YULE: // It subtracts totals, so even float32 must hold them exactly.
        gk_set_formula(formula, GK_UNEQUAL, GK_YULE_OF_TOTALS);
        return gk_is_selection(metric) && metric->features < 1 << 23;
    default: return false;
    }
    // On 0 and 1 the two steps agree, and only squares have a product for any weights.
    gk_set_formula(formula, gk_is_selection(metric) ? GK_UNEQUAL : GK_SQUARE, GK_OVER_TOTALS);
    return true;
}

bool gk_prefers_totals(const gk_plan *plan, const gk_job *job) {
    gk_metric formula;
    const double rows = (double)(job->b.values.shape[0] + (job->self ? 0 : job->a.values.shape[0]));
    // Totals are kept for all rows at once, so they must be small beside the memory for a block.
    if (!(job->metric.is_dot || gk_totals_formula(job, &formula)) ||
        rows * sizeof(gk_row_totals) > (double)plan->pack_bytes / 2)
        return false;
    const double values =
        (double)gk_size(&job->b.values) + (job->self ? 0 : (double)gk_size(&job->a.values));
    const double measuring =
        plan->rates.measure_seconds + rows * plan->rates.row_seconds +
        values * fmax(plan->rates.read_seconds, plan->rates.loops[GK_BITS_LOOP].pack_seconds);
    const double inspecting = values * plan->rates.loops[GK_DOUBLE_LOOP].pack_seconds;
    if (job->metric.is_dot) // In the best case, which is values of 0 and 1.
        return gk_prefers_exact(plan, job, &(gk_profile){true, 0, 1}, measuring + inspecting);
    if (plan->forced == GK_BITS || plan->forced == GK_BYTES || plan->forced == GK_GRAM) return true;
    return gk_plan_as_one_block(plan, job, &formula, NULL).seconds + measuring <
           gk_plan_as_one_block(plan, job, &job->metric, NULL).seconds;
}

void gk_one_pass_formula(const gk_call *call, const gk_job *job, gk_metric *metric) {
    const gk_array *a = &job->a.values, *b = &job->b.values;
    if (call->engine != GK_ANY_ENGINE) return;
    if (metric->finish != GK_ANGLE || metric->preparation != GK_UNIT_LENGTH) return;
    if (metric->weighted || metric->min_shared > 0 || metric->features == 0) return;
    const bool narrow = gk_fits_float(a->type) && gk_fits_float(b->type);
    const int64_t most_rows = call->device == GK_HOST ? 2 : narrow ? 32 : 8;
    if (gk_min(a->shape[0], b->shape[0]) > most_rows || gk_is_integer(a->type) ||
        gk_is_integer(b->type))
        return;
    metric->preparation = GK_AS_IS;
    gk_set_formula(metric, GK_COSINE_SUMS, GK_SHARED_ANGLE);
}
