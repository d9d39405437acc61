// Brings a job's weights to where they are used, and has their range found there.
#include "core/distance/operand/operand.h"
#include "core/distance/operand/tally.h"

// The host tallies so many weights of its own in less time than it would wait for a GPU.
enum { FEW_WEIGHTS = 1 << 14 };
// Weights are held whole if they take at most this share of the memory. Otherwise they travel.
enum { HELD_SHARE = 16 };

static gk_weight_range range_of(gk_tally all) {
    const double total = gk_wide_value(all.total);
    if (all.most[GK_ANY_NEGATIVE] || !isfinite(total))
        return (gk_weight_range){total, NAN, NAN, NAN};
    if (total == 0) return (gk_weight_range){total, 1, 1, 1};
    return (gk_weight_range){total, gk_from_bits(-all.most[GK_LIGHTEST] & INT64_MAX),
                             gk_from_bits(all.most[GK_HEAVIEST]),
                             gk_from_bits(-all.most[GK_FINEST] & INT64_MAX)};
}

void gk_guess_weights(gk_job *job) {
    gk_tally first = {0};
    gk_tally_run(&first, (const double *)job->given_weights.data, 0, job->metric.features);
    gk_set_weight_range(&job->metric, range_of(first));
}

gk_status gk_weigh(gk_call *call, gk_job *job) {
    gk_vector *weights = &job->weights;
    if (!job->metric.weighted || weights->width) return GK_OK;
    const gk_array *given = &job->given_weights;
    const int64_t count = given->shape[0], wanted = HELD_SHARE * 8 * gk_max(count, 1);
    int64_t budget = 0;
    if (!gk_reads_host(call) && (given->device != GK_HOST || count > FEW_WEIGHTS))
        GK_TRY(gk_budget(call, wanted, &budget));
    *weights = (gk_vector){(double *)given->data, .width = 1, .resident = budget == wanted};
    if (weights->resident && call->memory_limit) call->memory_limit -= 8 * count;
    if (weights->resident || given->device != GK_HOST) {
        GK_TRY(gk_vector_allocate(call, weights, count));
        const int device = weights->resident ? call->device : GK_HOST;
        const gk_array to = gk_dense(weights->data, GK_F64, device, 1, &count);
        GK_TRY(gk_upload(call, &to, given, NULL));
    }

    gk_tally parts[GK_TALLIES] = {0};
    const gk_backend *owner = weights->resident ? call->backend : &gk_cpu_backend;
    GK_TRY(owner->distance->tally(call, weights->data, count, parts));
    for (int i = 1; i < GK_TALLIES; i++) gk_join_tallies(parts, parts[i]);
    if (job->weight_check >= GK_NOT_NEGATIVE && parts->most[GK_ANY_NEGATIVE])
        return gk_fail(GK_INVALID, "the weights w must all be non-negative");
    if (job->weight_check >= GK_FINITE_TOO && parts->most[GK_FIRST_NOT_FINITE])
        return gk_fail(GK_INVALID, "w is not finite for feature %lld, so no distance is defined",
                       (long long)(INT64_MAX - parts->most[GK_FIRST_NOT_FINITE]));
    gk_set_weight_range(&job->metric, range_of(parts[0]));
    return GK_OK;
}
