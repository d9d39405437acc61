// Cuts rows x rows x features into blocks that fit a memory budget.
//
// The budget is five equal shares: fetched inputs, packed inputs, results, and two for sums.
// Inputs that are kept whole come out of it first, and may take up to two thirds.
#include <math.h>

#include "core/choice.h"
#include "core/distance/operand/operand.h"
#include "core/distance/plan/plan.h"

enum { SHARES = 5, LEAST_DEPTH = 16, GOOD_DEPTH = 1024 };

// Two buffers of half this size hide the fixed costs of a transfer, and start the overlap early.
static const double STREAMED_BYTES = 256 << 20;

// What one more span of features costs: the ramp of its transfer, its inspection and its launches.
static const double SPAN_SECONDS = 600e-6;

// What a job asks of memory.
typedef struct {
    int64_t rows, columns, features; // Of the whole job.
    int64_t panel;
    double most_pairs; // In a block, so that it can be interrupted.
    int sums;
    bool self;
    // Bytes for one copy of the inputs on the back end; all 0 if they are there already.
    double value_bytes, row_bytes, feature_bytes;
    double input_bytes;             // All of it.
    double streamed_bytes;          // Enough of it for both buffers.
    bool twice;                     // It is read to measure its rows, and again for their pairs.
    bool lazy[2];                   // A side is read into host memory first.
    int64_t grain;                  // The features in a chunk of such a side, or 1.
    double fixed_bytes, kept_bytes; // Outside the shares. The first includes the second.
    gk_result result;
} job_demand;

static bool is_lazy(const gk_matrix *matrix) {
    return matrix->read && !matrix->bed && !matrix->held;
}

static bool may_measure_rows(const gk_job *job) {
    gk_metric formula;
    return gk_maps_rows(&job->metric) || job->metric.is_dot || gk_totals_formula(job, &formula);
}

static void demand_inputs(const gk_call *call, const gk_job *job, job_demand *demand) {
    const gk_matrix *a = &job->a, *b = &job->b;
    const double a_bytes = gk_fetch_bytes(call, a);
    const double b_bytes = gk_fetch_bytes(call, b);
    const double sides = job->self ? 0 : 1, features = (double)job->metric.features;
    demand->value_bytes = fmax(a_bytes, b_bytes);
    demand->input_bytes =
        a_bytes * (double)gk_size(&a->values) + sides * b_bytes * (double)gk_size(&b->values);
    demand->feature_bytes = job->metric.weighted ? 8 : 0;
    demand->lazy[GK_A] = is_lazy(a), demand->lazy[GK_B] = is_lazy(b);
    demand->grain = is_lazy(b) ? b->chunk[1] : is_lazy(a) ? a->chunk[1] : 1;
    // Inputs that travel as two-bit codes get larger blocks. The link to a GPU waits while each
    // block's first codes are made, and narrowed values fill little of their buffers.
    const bool coded = demand->input_bytes > STREAMED_BYTES / 2 &&
                       (b->bed || gk_travels_narrowed(call, &job->metric, b));
    demand->streamed_bytes = STREAMED_BYTES * (coded ? 4 : 1);
    demand->twice = !coded && may_measure_rows(job); // Codes are kept otherwise (gk_rereads).
    demand->kept_bytes = (double)b->kept_bytes + sides * (double)a->kept_bytes;
    demand->fixed_bytes = demand->kept_bytes + demand->result.fixed_bytes;
    // Moments are not counted: they are measured while the other shares are still empty.
    if (may_measure_rows(job)) demand->row_bytes = sizeof(gk_row_map) + sizeof(gk_row_totals);
    if (!job->projection) return;

    const double stored = (double)a->values.shape[1];
    demand->row_bytes = demand->value_bytes * stored;
    demand->value_bytes = 8;
    demand->streamed_bytes = INFINITY; // Each span of features would read the whole rows again.
    demand->input_bytes += 8 * features * ((double)demand->rows + sides * (double)demand->columns);
    demand->grain = 1;
    if (!gk_reads_host(call)) demand->fixed_bytes += 4 * stored * features;
}

// So many pairs that the slowest engine takes them through a few hundred features in one pass.
static double most_pairs(const gk_metric *metric, const gk_rates *rates) {
    if (rates->pass_seconds == 0) return INFINITY;
    const double depth = (double)gk_min(metric->features + 16, 256) *
                         gk_step_cost(rates->steps + GK_DOUBLE_LOOP, metric);
    return rates->pass_seconds * rates->loops[GK_DOUBLE_LOOP].rate / depth;
}

// What one row of a block takes from the fetched or the packed share, whichever is more.
static double row_bytes(const job_demand *demand, int64_t depth) {
    return fmax(8 * (double)depth, 2 * (demand->value_bytes * (double)depth + demand->row_bytes));
}

static double result_bytes(const job_demand *demand) {
    return (double)demand->rows *
           ((double)demand->columns * demand->result.pair_bytes + demand->result.row_bytes);
}

// The share that would let the job run as one block.
static double ideal_share(const job_demand *demand, double rows) {
    const double pairs = (double)demand->rows * (double)demand->columns;
    const double sums = pairs * 8 * demand->sums;
    const double split_sums = fmin(sums * (double)demand->features / 64, STREAMED_BYTES);
    const int64_t depth = gk_round_up(gk_max(demand->features, 1), GOOD_DEPTH);
    const double inputs =
        rows * row_bytes(demand, depth) + 2 * demand->feature_bytes * (double)depth;
    return fmax(fmax(inputs, result_bytes(demand)), 1.5 * sums + split_sums) + 4096;
}

// A block's extent of at most `most`, in whole panels and about equal parts of `whole`.
static int64_t fit(double most, int64_t whole, int64_t panel) {
    if (most >= (double)whole) return whole;
    if (most < (double)panel) return gk_max((int64_t)most, 1);
    const int64_t parts = gk_ceil_div(whole, (int64_t)most / panel * panel);
    return gk_round_up(gk_ceil_div(whole, parts), panel);
}

static gk_status too_small(const job_demand *demand, int64_t budget, double least_share) {
    return gk_fail(GK_NO_MEMORY,
                   "the smallest block of this job needs %.0f bytes of working memory, but only "
                   "%lld can be used: raise memory_limit, or free some memory",
                   SHARES * least_share + demand->fixed_bytes, (long long)budget);
}

static bool has_lazy_side(const job_demand *demand) {
    return demand->lazy[GK_A] || demand->lazy[GK_B];
}

// Features are cut at multiples of this, if possible: between a store's chunks.
static int64_t unit_of(const job_demand *demand) {
    return demand->grain >= LEAST_DEPTH ? demand->grain : LEAST_DEPTH * gk_max(demand->grain, 1);
}

static int64_t cut_features(const job_demand *demand, const gk_plan *plan, double share) {
    const double rows = plan->hold ? 0 : (double)(plan->rows + plan->columns);
    const double each = 2 * (rows * demand->value_bytes + demand->feature_bytes);
    // Every block of features adds into the sums, so it should be no smaller than they are.
    const double sums = has_lazy_side(demand) ? 0 : 16 * (double)plan->rows * (double)plan->columns;
    const double taken = plan->hold ? demand->input_bytes : 2 * rows * demand->row_bytes;
    const double bytes = fmin(share - taken, fmax(demand->streamed_bytes, sums));
    if (each * (double)demand->features <= bytes) return demand->features;
    const double most = fmax(bytes / each, LEAST_DEPTH);
    return fit(most, demand->features,
               (double)unit_of(demand) <= most ? unit_of(demand) : LEAST_DEPTH);
}

// Where a store meets a few rows in one block, it is read once however its own rows are cut. So
// rather than cut through its chunks, take fewer of its rows.
static void widen_to_chunks(const job_demand *demand, double share, gk_plan *plan) {
    const bool of_b =
        demand->lazy[GK_B] && plan->rows == demand->rows && demand->rows < demand->columns;
    const bool of_a =
        demand->lazy[GK_A] && plan->columns == demand->columns && demand->columns < demand->rows;
    if (plan->features >= demand->grain || !(of_a || of_b)) return;
    const double few = (double)(of_b ? plan->rows : plan->columns), depth = (double)demand->grain;
    const double bytes = fmin(share, demand->streamed_bytes) / 2 - demand->feature_bytes * depth;
    const double most = bytes / (demand->value_bytes * depth + demand->row_bytes) - few;
    if (most < few) return;
    int64_t *many = of_b ? &plan->columns : &plan->rows;
    *many = fit(fmin(most, (double)*many), of_b ? demand->columns : demand->rows, demand->panel);
    plan->features = demand->grain;
    plan->revisits = true;
}

// A stored array that would fit one block is still read in parts, where no chunk is then decoded
// twice.
static void halve_stored(const job_demand *demand, gk_plan *plan) {
    if (plan->features < demand->features) return;
    if (demand->features > unit_of(demand))
        plan->features = gk_round_up(demand->features / 2, unit_of(demand));
    else if (demand->lazy[GK_B] && !demand->self)
        plan->columns = gk_min(plan->columns, gk_ceil_div(demand->columns, 2));
    else if (!demand->self)
        plan->rows = gk_min(plan->rows, gk_ceil_div(demand->rows, 2));
}

static gk_status cut_job(gk_call *call, const job_demand *demand, gk_plan *plan) {
    int64_t panel = demand->panel;
    const double all_rows =
        (double)(gk_round_up(demand->rows, panel) + gk_round_up(demand->columns, panel));
    const double wanted = SHARES * ideal_share(demand, all_rows) + demand->fixed_bytes;
    int64_t budget;
    GK_TRY(gk_budget(call, (int64_t)fmin(wanted, 0x1p50), &budget));
    const double share = floor(((double)budget - demand->fixed_bytes) / SHARES);

    // The smallest block has half a panel of rows on each side, which packing pads to whole ones.
    const double panel_bytes = (double)panel * row_bytes(demand, LEAST_DEPTH);
    const double packed_bytes = 2 * (double)panel * LEAST_DEPTH * sizeof(double);
    const double least =
        fmax(fmax(panel_bytes, packed_bytes), demand->result.row_bytes + demand->result.pair_bytes);
    if (share < least) return too_small(demand, budget, least);
    plan->crowded = (double)budget < floor(wanted) && 3 * demand->kept_bytes > 2 * (double)budget;
    if (share < 2 * panel_bytes) panel /= 2;

    // Many features spread the cost of a block's sums, and many rows that of its packing. Under a
    // small budget, give up features first.
    int64_t depth = GOOD_DEPTH;
    while (depth > LEAST_DEPTH &&
           (depth >= 2 * demand->features ||
            share / row_bytes(demand, depth) < fmin(all_rows, (double)gk_max(2 * panel, depth))))
        depth /= 2;
    const double room = floor(share / row_bytes(demand, depth) / (double)panel) * (double)panel;

    // Results in several blocks let a download overlap with work. But each block may fetch its
    // inputs again, and more than a handful gain nothing.
    const double enough = fmax(4 * demand->input_bytes, result_bytes(demand) / 8);
    const double result_share =
        demand->result.moves ? fmin(share, fmax(STREAMED_BYTES, enough)) : share;
    double pairs = fmin(demand->most_pairs, 2 * share / (3 * 8 * demand->sums));
    double rows = (double)demand->rows;
    const double parts = demand->result.pair_bytes > 0 && demand->result.row_bytes > 0 ? 2 : 1;
    if (demand->result.pair_bytes > 0)
        pairs = fmin(pairs, result_share / parts / demand->result.pair_bytes);
    if (demand->result.row_bytes > 0) rows = result_share / parts / demand->result.row_bytes;
    if (demand->result.most_pairs > 0) pairs = fmin(pairs, demand->result.most_pairs);
    const double columns = demand->result.most_columns > 0 ? demand->result.most_columns : room;

    // Start from a square, and let each side take what the other leaves.
    plan->rows = fit(fmin(rows, fmin(room / 2, sqrt(pairs))), demand->rows, panel);
    const double left = fmin(columns, room - (double)gk_round_up(plan->rows, panel));
    plan->columns = fit(fmin(left, pairs / (double)plan->rows), demand->columns, panel);
    rows = fmin(rows, room - (double)gk_round_up(plan->columns, panel));
    plan->rows = fit(fmin(rows, pairs / (double)plan->columns), demand->rows, panel);

    plan->revisits = plan->rows < demand->rows || plan->columns < demand->columns;
    plan->hold = !has_lazy_side(demand) && demand->input_bytes + 1024 <= share &&
                 (plan->revisits || demand->twice || demand->input_bytes <= STREAMED_BYTES);
    plan->features = cut_features(demand, plan, share);
    if (has_lazy_side(demand)) {
        halve_stored(demand, plan);
        widen_to_chunks(demand, share, plan);
    }
    const double spare = plan->hold ? share - demand->input_bytes
                                    : 2 * (double)(plan->rows + plan->columns) * demand->row_bytes;
    plan->holds_totals =
        (double)(demand->columns + (demand->self ? 0 : demand->rows)) * demand->row_bytes <= spare;
    plan->pack_bytes = (int64_t)share;
    plan->sum_bytes = 2 * (int64_t)share;
    return GK_OK;
}

static bool measures_rows(const gk_plan *plan, const gk_job *job) {
    return gk_maps_rows(&job->metric) || gk_prefers_totals(plan, job);
}

// Cuts a job of one block into spans of features, so that each is computed while the next arrives.
// That hides all but one span of the shorter of the two times.
static void overlap_upload(const gk_call *call, const gk_job *job, const job_demand *demand,
                           gk_plan *plan) {
    const double upload = gk_upload_seconds(demand->input_bytes, call->threads);
    if (upload < 4 * SPAN_SECONDS || !demand->result.once || plan->revisits ||
        gk_reads_host(call) || job->a.read || job->b.read || job->projection ||
        measures_rows(plan, job) || gk_travels_narrowed(call, &job->metric, &job->b))
        return;
    gk_block block = gk_as_one_block(plan, job, &job->metric);
    const gk_profile guess = {gk_is_integer(block.b.type), 0, UINT8_MAX};
    const double work = gk_plan_engine(plan, &guess, 0, &block).seconds;
    const double each =
        SPAN_SECONDS + demand->result.pairs * demand->sums * plan->rates.meeting_seconds;
    const double hidden = fmin(upload, work);
    const int64_t best = gk_max((int64_t)sqrt(hidden / each), 1);
    gk_plan cut = *plan;
    cut.hold = false;
    cut.features = gk_min(gk_round_up(gk_ceil_div(demand->features, best), GOOD_DEPTH / 4),
                          cut_features(demand, &cut, (double)plan->pack_bytes));
    const int64_t spans = gk_ceil_div(demand->features, cut.features); // Memory may ask for more.
    if (cut.features < plan->features && hidden > (double)(spans + 1) * each) *plan = cut;
}

gk_plan gk_start_plan(const gk_job *job, const gk_result *result, gk_rates rates,
                      gk_engine forced) {
    const double rectangle = (double)job->a.values.shape[0] * (double)job->b.values.shape[0];
    return (gk_plan){.rates = rates,
                     .forced = forced,
                     .single = result->single,
                     .triangle = job->self && result->pairs < rectangle};
}

gk_status gk_plan_blocks(gk_call *call, const gk_job *job, const gk_result *result, gk_plan *plan) {
    *plan = gk_start_plan(job, result, call->backend->distance->rates(call), call->engine);
    job_demand demand = {.rows = job->a.values.shape[0],
                         .columns = job->b.values.shape[0],
                         .features = job->metric.features,
                         .panel = plan->rates.panel,
                         .most_pairs = most_pairs(&job->metric, &plan->rates),
                         .sums = job->metric.sums,
                         .self = job->self,
                         .result = *result};
    demand_inputs(call, job, &demand);
    GK_TRY(cut_job(call, &demand, plan));
    overlap_upload(call, job, &demand, plan);
    return GK_OK;
}

bool gk_rereads(const gk_call *call, const gk_job *job, const gk_plan *plan, gk_side side) {
    const gk_matrix *matrix = side == GK_A ? &job->a : &job->b;
    if (plan->hold || job->projection || gk_size(&matrix->values) == 0) return false;
    // The host reads a mapped file about as fast as a copy of it.
    if (matrix->bed && gk_reads_host(call)) return false;
    if (!matrix->read && !gk_travels_narrowed(call, &job->metric, matrix)) return false;
    const bool in_bands = plan->rows < job->a.values.shape[0],
               across = plan->columns < job->b.values.shape[0];
    const bool cuts_chunks = is_lazy(matrix) && plan->features < matrix->chunk[1];
    if (cuts_chunks || measures_rows(plan, job)) return true;
    if (job->self) return in_bands || across;
    return side == GK_B ? in_bands : across && plan->features < job->metric.features;
}
