// Whether a search should skip rows. A query must visit about those that lie within its reach plus
// the radius of a leaf. A few queries' distances to a sample of the rows tell how many those are.
#include "core/distance/search/search.h"

enum { PROBES = 16, LEAST_SAMPLE = 256, MOST_SAMPLE = 1 << 13 }; // Of the queries, and of the rows.
enum { MOST_FEATURES = 1024 };                                   // For the accuracy of a plain sum.
enum { MOST_KEPT_FEATURES = 6, LEAST_KEPT_ROWS = 4096 };
// The sample may take this share of the time of a search that skips nothing.
static const double SAMPLE_SHARE = 0.02, SAMPLED_PAIR_SECONDS = 5e-9;
// The sample tells less about panels, so building their tree may take only this share of that time.
static const double RISKED_SHARE = 0.08;

// Terms are those of the back end's float64 loop.
static const struct costs {
    double sample_seconds, level_seconds; // The fixed costs of the sample, and of a tree's level.
    double split_terms, value_terms;      // To split a row, and for each value that a stage reads.
    double least_queries;                 // Fewer descend in the same time.
} CPU = {20e-6, 0, 60, 8, 1}, GPU = {100e-6, 60e-6, 2000, 25, 20000};

static bool has_boxes(const gk_job *job) {
    const gk_metric *metric = &job->metric;
    const bool sums = metric->step == GK_ABS || metric->step == GK_MAX;
    return (sums || metric->step == GK_SQUARE || metric->finish == GK_POWER_ROOT) &&
           !metric->skips && !isnan(metric->weights.least) && metric->p > 0 &&
           metric->features >= gk_max(metric->min_shared, 1) && metric->features <= MOST_FEATURES &&
           job->b.values.shape[0] <= INT32_MAX / 2;
}

// A tree takes over three times the bytes of float32 rows, which is more than an index may add.
bool gk_keeps_tree(const gk_call *call, const gk_job *job) {
    return has_boxes(job) && job->metric.features <= MOST_KEPT_FEATURES &&
           job->b.values.itemsize == 8 && job->b.values.shape[0] >= LEAST_KEPT_ROWS &&
           gk_fetch_bytes(call, &job->b) == 0;
}

// Measures one query in strides[GK_A] against one row in strides[GK_B]. That is a call of its own,
// so that it counts neither as progress nor among the engines that finished work.
static gk_status measure_sample(const gk_search *search, const int64_t *strides,
                                const gk_array *out) {
    gk_call own = *search->call;
    gk_job job = *search->job;
    job.a.values.shape[0] = out->shape[GK_A], job.a.values.strides[0] *= strides[GK_A];
    job.b.values.shape[0] = out->shape[GK_B], job.b.values.strides[0] *= strides[GK_B];
    job.self = false, own.report = NULL, own.engine = GK_ANY_ENGINE;
    const gk_status status = gk_pairwise(&own, &job, GK_RECTANGLE, out, NULL);
    search->call->last_checkpoint = own.last_checkpoint;
    return status;
}

// How many rows query i visits, if it looks beyond its reach by so many `radii` of a leaf. It has
// distances to `count` of the rows; with none, the rows are taken to be spread evenly.
static double visits_of(const gk_search *search, int64_t i, const double *distances, int64_t count,
                        double leaf, double radii) {
    const gk_job *job = search->job;
    const int64_t stride = search->rows / gk_max(count, 1);
    const double root = 1 / (double)job->metric.features;
    const double radius = search->radii ? search->radii[i] : search->k ? 0 : search->radius;
    const double power = job->metric.step == GK_SQUARE && job->metric.finish != GK_ROOT ? 2 : 1;
    double nearest = INFINITY, within = 0;
    for (int64_t j = 0; j < count; j++)
        if (distances[j] > 0 && distances[j] < nearest &&
            !(job->labels[GK_B] && job->labels[GK_A][i] == job->labels[GK_B][j * stride]))
            nearest = distances[j];
    // In units of the distance to the nearest of all the rows.
    const double unit = pow(nearest, 1 / power) / pow((double)stride, root);
    const double reach = radii * pow(leaf, root) +
                         fmax(pow(radius, 1 / power) / unit, pow((double)search->k, root)),
                 limit = pow(reach * unit, power);
    for (int64_t j = 0; j < count; j++) within += distances[j] >= nearest && distances[j] <= limit;
    return fmin(pow(reach, 1 / root), within > 0 ? within * (double)stride : (double)search->rows);
}

// The rows that a query visits on average: by descending, and in the screen's panels.
static gk_status expect_visits(const gk_search *search, double affordable, double *visits) {
    gk_call *call = search->call;
    const gk_job *job = search->job;
    const int64_t most = (int64_t)fmin(affordable / PROBES, MOST_SAMPLE);
    int64_t shape[2] = {gk_min(search->queries, PROBES), gk_min(most, search->rows)};
    if (call->memory_limit) shape[GK_B] = gk_min(shape[GK_B], call->memory_limit / PROBES / 32);
    const bool evident = search->k && job->metric.features <= 3; // Even rows are about the worst.
    if (evident || shape[GK_B] < LEAST_SAMPLE || job->a.read || job->b.read) shape[GK_B] = 0;
    const int64_t strides[2] = {search->queries / shape[GK_A],
                                search->rows / gk_max(shape[GK_B], 1)};
    double *distances;
    GK_TRY(gk_allocate_host(call, 8 * shape[GK_A] * shape[GK_B], &distances));
    const gk_array out = gk_dense(distances, GK_F64, GK_HOST, 2, shape);
    const gk_status status = shape[GK_B] ? measure_sample(search, strides, &out) : GK_OK;
    for (int64_t i = 0; i < shape[GK_A] && status == GK_OK; i++)
        for (int panels = 0; panels < 2; panels++)
            visits[panels] +=
                visits_of(search, i * strides[GK_A], distances + i * shape[GK_B], shape[GK_B],
                          panels ? GK_SCREEN_PANEL : GK_POINT_LEAF, 1 + panels) /
                (double)shape[GK_A];
    gk_release_host(call, distances);
    return status;
}

gk_status gk_plan_skipping(gk_search *search, const gk_screen_kind *screen) {
    gk_call *call = search->call;
    const gk_job *job = search->job;
    const bool forced = call->engine == GK_KD_TREE || call->engine == GK_SKIPPING_SCREEN;
    if (!has_boxes(job) || !(forced || call->engine == GK_ANY_ENGINE)) return GK_OK;
    const struct costs *cost = call->device == GK_HOST ? &CPU : &GPU;
    const gk_rates rates = call->backend->distance->rates(call);
    const double features = (double)job->metric.features, queries = (double)search->queries;
    const double k = (double)search->k, rows = (double)search->rows;
    const double term = 1 / rates.loops[GK_DOUBLE_LOOP].rate;
    // Without skipping. Packing a row then takes about as long as splitting it once.
    const double seconds = gk_job_seconds(call, job, &search->result, screen, search->k) +
                           rows * cost->split_terms * term;
    const double read = (features + GK_ROW_TERMS) * cost->value_terms * term;
    const bool kept = job->b.prepared && !job->labels[GK_B] && gk_keeps_tree(call, job);
    const double ordered = !kept * rows + !job->self * queries; // By building trees.
    const double spare =
        seconds - log2(1 + ordered / GK_POINT_LEAF) *
                      (cost->level_seconds + ordered * (read + cost->split_terms * term));

    // The factors are measured. A descent also pays for the rows that pass through its heap.
    const double heap = 2 * k * log2(k + 1), breadth = fmin(features, 8) / 2;
    const double visit =
        read * fmax(gk_step_cost(rates.steps + GK_DOUBLE_LOOP, &job->metric) / 4, 1);
    const double by_all = fmax(queries, cost->least_queries) * visit * (k > 0 ? 1 : 2);
    const bool screens = screen && !gk_is_of_bits(*screen);
    const bool risks = screens && spare > (1 - RISKED_SHARE) * seconds;
    if (!forced && !risks && heap * breadth * by_all > spare) return GK_OK; // Whatever the rows.
    double visits[2] = {0, 0};
    GK_TRY(expect_visits(search,
                         (SAMPLE_SHARE * seconds - cost->sample_seconds) /
                             (SAMPLED_PAIR_SECONDS + 4 * features * term),
                         visits));

    const double descent = (visits[0] + heap) * breadth;
    // A screen that skips takes pairs from both sides, and on a GPU may take them twice for a `k`.
    const double slowdown = (job->self ? 1.5 : 1) * (k > 0 && call->device != GK_HOST ? 2 : 1);
    const double screening = screens && !kept
                                 ? seconds * slowdown * (0.03 + 2.5 * (visits[1] + 64 * k) / rows)
                                 : INFINITY;
    if (forced ? call->engine == GK_KD_TREE : descent * by_all < fmin(spare, screening))
        search->skips = (gk_skipping){GK_KD_TREE, (int64_t)descent + 1, 2 * seconds / visit, kept};
    else if (forced ? screens : risks && screening < spare)
        search->skips = (gk_skipping){GK_SKIPPING_SCREEN, (int64_t)visits[1] + 1,
                                      1.25 * rows / slowdown, false};
    if (forced) search->skips.allowance = INFINITY;
    return GK_OK;
}
