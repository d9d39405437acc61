// Estimates a job's time on each back end, by planning it as one block with that back end's rates.
#include "core/choice.h"
#include "core/distance/plan/plan.h"

typedef struct {
    const gk_job *job;
    const gk_result *result;
} estimate;

// The sum of `of` over the distinct inputs.
static double over_inputs(const gk_job *job, double (*of)(const gk_matrix *matrix)) {
    return of(&job->a) + (job->self ? 0 : of(&job->b));
}

static double elements(const gk_matrix *matrix) {
    return (double)gk_size(&matrix->values);
}

static double host_bytes(const gk_matrix *matrix) {
    if (matrix->values.device != GK_HOST) return 0;
    return elements(matrix) * (matrix->bed ? 0.25 : (double)matrix->values.itemsize);
}

static double seconds_at(const estimate *work, gk_rates rates) {
    const gk_job *job = work->job;
    const gk_plan plan = gk_start_plan(job, work->result, rates, GK_ANY_ENGINE);
    // Of the values, only their type is known: take bytes for genotypes, and others for fractions.
    const gk_profile guess = {.whole = job->a.values.itemsize == 1 && job->b.values.itemsize == 1,
                              .highest = 2};
    gk_metric metric = job->metric;
    gk_exact_formula(&job->metric, &guess, &metric);
    return gk_plan_as_one_block(&plan, job, &metric, &guess).seconds +
           over_inputs(job, elements) * rates.read_seconds +
           work->result->host_bytes * rates.write_seconds;
}

static double seconds_on_card(const void *work, const gk_card *card) {
    const gk_rates rates = gk_gpu_rates(card);
    return seconds_at(work, rates) + rates.inspect_seconds;
}

static gk_cost cost_of(const gk_call *call, const estimate *work) {
    const gk_call one_thread = {.threads = 1, .isa = call->isa};
    return (gk_cost){.cpu_seconds = seconds_at(work, gk_cpu_distance.rates(&one_thread)),
                     .bytes_in = over_inputs(work->job, host_bytes),
                     .bytes_out = work->result->host_bytes,
                     .gpu_seconds = seconds_on_card,
                     .work = work};
}

double gk_plan_saving(const gk_call *call, const gk_job *job, const gk_result *result,
                      const gk_card *card) {
    const estimate work = {job, result};
    const gk_cost cost = cost_of(call, &work);
    return gk_gpu_saving(&cost, call->threads, card);
}

gk_status gk_plan_device(gk_call *call, const gk_job *job, const gk_result *result) {
    if (call->device != GK_ANY_DEVICE) return gk_begin(call, NULL);
    const estimate work = {job, result};
    const gk_cost cost = cost_of(call, &work);
    return gk_begin(call, &cost);
}
