// Estimates a job's time on each back end, by planning it as one block with that back end's rates.
#include "core/choice.h"
#include "core/distance/operand/operand.h"
#include "core/distance/plan/plan.h"
#include "core/distance/plan/thin.h"
#include "core/distance/plan/tiles.h"

// Measuring one of a screen's candidates takes as long as screening so many pairs.
static const double PAIRS_PER_CANDIDATE = 500;
// On the CPU, testing a pair's score takes as long as screening so many more bytes.
static const double CPU_TEST_BYTES = 24;

typedef struct {
    const gk_job *job;
    const gk_result *result;
    const gk_screen_kind *screen; // NULL unless the job is a search that can be screened.
    int64_t k;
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
    if (matrix->bits.data) return elements(matrix) / 8;
    return elements(matrix) * (matrix->bed ? 0.25 : (double)matrix->values.itemsize);
}

// Chooses the loop for the whole job, as if memory were no object.
static gk_choice plan_block(const estimate *work, gk_rates rates, gk_block *block) {
    const gk_job *job = work->job;
    gk_plan plan = gk_start_plan(job, work->result, rates, GK_ANY_ENGINE);
    plan.pack_bytes = plan.sum_bytes = INT64_MAX;
    // Of the values, only their type is known: take bytes for genotypes, and others for fractions.
    const gk_profile guess = {.whole = job->a.values.itemsize == 1 && job->b.values.itemsize == 1,
                              .highest = 2};
    gk_metric metric = job->metric;
    gk_exact_formula(&job->metric, &guess, &metric);
    *block = gk_as_one_block(&plan, job, &metric);
    return gk_plan_engine(&plan, &guess, 0, block);
}

// A query meets every row. With a `k` it also meets a sample, and measures the candidates that the
// sample's bound leaves; at the best size of sample, those two take equally long.
static double screened_pairs(const estimate *work) {
    const double rows = (double)work->job->b.values.shape[0];
    return (double)work->job->a.values.shape[0] *
           (rows + 2 * sqrt(PAIRS_PER_CANDIDATE * (double)work->k * rows));
}

static int64_t screened_row_bytes(const estimate *work) {
    return gk_ceil_div(work->job->metric.features * gk_value_bits(*work->screen), 8);
}

static double screened_bytes_on_card(const estimate *work) {
    return screened_pairs(work) * (double)gk_round_up(screened_row_bytes(work), GK_SCREEN_K_TILE);
}

// Among a set's own rows, the CPU scores each pair once.
static double screen_seconds_on_cpu(const estimate *work, const gk_call *call) {
    if (!work->screen) return INFINITY;
    const double bytes = (double)screened_row_bytes(work) + CPU_TEST_BYTES;
    return screened_pairs(work) / (work->job->self ? 2 : 1) * bytes /
           gk_cpu_search.screen_rate(call, *work->screen);
}

static double seconds_at(const estimate *work, gk_rates rates, double screen_seconds) {
    gk_block block;
    return fmin(plan_block(work, rates, &block).seconds, screen_seconds) +
           over_inputs(work->job, elements) * rates.read_seconds +
           work->result->host_bytes * rates.write_seconds;
}

static double seconds_on_card(const void *work, const gk_card *card) {
    const gk_screen_kind *screen = ((const estimate *)work)->screen;
    const double screened =
        screen ? screened_bytes_on_card(work) / gk_gpu_screen_rate(card, *screen) : INFINITY;
    const gk_rates rates = gk_gpu_rates(card);
    return seconds_at(work, rates, screened) + rates.inspect_seconds;
}

// Records how the card would make the job's first pass, if one thread block took each tile.
static void record_plan(const estimate *work, gk_dry_run *run) {
    gk_block block;
    const gk_choice choice = plan_block(work, gk_gpu_rates(&run->card), &block);
    block.features = gk_min(block.features, choice.pass_features);
    run->loop = (int)choice.loop;
    run->pass_features = block.features;
    if (choice.thin) {
        const gk_thin_tile tile = gk_plan_thin_tile(&block, block.loop);
        run->split_features = gk_plan_thin_split(&run->card, &block, &tile);
        run->splits = (int)gk_ceil_div(block.features, run->split_features);
        return;
    }
    const gk_tile_plan tiles = gk_plan_tiles(&run->card, &block, 1);
    run->breadth = tiles.breadth;
    run->splits = tiles.splits;
    run->split_features = tiles.split_features;
}

static gk_status choose(gk_call *call, const estimate *work) {
    if (gk_current_dry_run && work->result->pairs > 0) record_plan(work, gk_current_dry_run);
    const gk_call one_thread = {.threads = 1, .isa = call->isa};
    gk_rates rates = gk_cpu_distance.rates(&one_thread);
    if (gk_min(work->job->a.values.shape[0], work->job->b.values.shape[0]) <= rates.thin_rows)
        rates.panel = rates.thin_rows; // Its thin kernels have no panels.
    const gk_cost cost = {.cpu_seconds =
                              seconds_at(work, rates, screen_seconds_on_cpu(work, &one_thread)),
                          .bytes_in = over_inputs(work->job, host_bytes),
                          .bytes_out = work->result->host_bytes,
                          .gpu_seconds = seconds_on_card,
                          .work = work};
    return gk_begin(call, &cost);
}

gk_status gk_plan_device(gk_call *call, gk_job *job, const gk_result *result,
                         const gk_screen_kind *screen, int64_t k) {
    const bool chooses = call->device == GK_ANY_DEVICE;
    if (chooses && job->metric.weighted) gk_guess_weights(job);
    GK_TRY(chooses ? choose(call, &(estimate){job, result, screen, k}) : gk_begin(call, NULL));
    return gk_weigh(call, job);
}

double gk_job_seconds(const gk_call *call, const gk_job *job, const gk_result *result,
                      const gk_screen_kind *screen, int64_t k) {
    const estimate work = {job, result, screen, k};
    const double screened =
        call->device == GK_HOST || !screen
            ? screen_seconds_on_cpu(&work, call) / call->threads
            : screened_bytes_on_card(&work) / call->backend->search->screen_rate(call, *screen);
    gk_block block;
    return fmin(plan_block(&work, call->backend->distance->rates(call), &block).seconds, screened);
}
