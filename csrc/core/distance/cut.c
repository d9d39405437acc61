// The budget is five equal shares: fetched inputs, packed inputs, results, and two for sums.
#include "core/distance/cut.h"

#include <math.h>

enum { SHARES = 5, LEAST_DEPTH = 16, GOOD_DEPTH = 1024 };

// Two buffers of half this size hide the fixed costs of a transfer, and start the overlap early.
static const double STREAMED_BYTES = 256 << 20;

// What one row of a block takes from the fetched or the packed share, whichever is more.
static double row_bytes(const gk_demand *demand, int64_t depth) {
    return fmax(8 * (double)depth, 2 * (demand->value_bytes * (double)depth + demand->row_bytes));
}

static double result_bytes(const gk_demand *demand) {
    return (double)demand->rows *
           ((double)demand->columns * demand->result_pair_bytes + demand->result_row_bytes);
}

// The share that would let the job run as one block.
static double ideal_share(const gk_demand *demand, double rows) {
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

static gk_status too_small(const gk_demand *demand, int64_t budget, double least_share) {
    return gk_fail(GK_NO_MEMORY,
                   "the smallest block of this job needs %.0f bytes of working memory, but only "
                   "%lld can be used: raise memory_limit, or free some memory",
                   SHARES * least_share + demand->fixed_bytes, (long long)budget);
}

static int64_t cut_features(const gk_demand *demand, const gk_cut *cut, double share) {
    const double rows = cut->hold ? 0 : (double)(cut->rows + cut->columns);
    const double each = 2 * (rows * demand->value_bytes + demand->feature_bytes);
    // Every block of features adds into the sums, so it should be no smaller than they are.
    const double sums = demand->lazy ? 0 : 16 * (double)cut->rows * (double)cut->columns;
    const double taken = cut->hold ? demand->input_bytes : 2 * rows * demand->row_bytes;
    const double bytes = fmin(share - taken, fmax(STREAMED_BYTES, sums));
    if (each * (double)demand->features <= bytes) return demand->features;
    const double most = fmax(bytes / each, LEAST_DEPTH);
    const bool chunked = demand->grain > 0 && (double)demand->grain <= most;
    return fit(most, demand->features, chunked ? demand->grain : LEAST_DEPTH);
}

// A stored array that would fit one block is still read in parts, between its chunks if possible.
static void halve_stored(const gk_demand *demand, gk_cut *cut) {
    const int64_t unit = gk_max(demand->grain, LEAST_DEPTH);
    if (cut->features < demand->features) return;
    if (demand->features > unit) {
        cut->features = gk_round_up(demand->features / 2, unit);
        return;
    }
    cut->rows = gk_min(cut->rows, gk_ceil_div(demand->rows, 2));
    cut->columns = gk_min(cut->columns, gk_ceil_div(demand->columns, 2));
}

gk_status gk_plan_cut(gk_call *call, const gk_demand *demand, gk_cut *cut) {
    const int64_t panel = demand->panel;
    const double all_rows =
        (double)(gk_round_up(demand->rows, panel) + gk_round_up(demand->columns, panel));
    const double wanted = SHARES * ideal_share(demand, all_rows) + demand->fixed_bytes;
    int64_t budget;
    GK_TRY(gk_budget(call, (int64_t)fmin(wanted, 0x1p50), &budget));
    const double share = floor(((double)budget - demand->fixed_bytes) / SHARES);

    const double least = fmax(2 * (double)panel * row_bytes(demand, LEAST_DEPTH),
                              demand->result_row_bytes + demand->result_pair_bytes);
    if (share < least) return too_small(demand, budget, least);

    // Deep blocks amortise their sums and tall ones their packing: a small budget gets neither.
    int64_t depth = GOOD_DEPTH;
    while (depth > LEAST_DEPTH &&
           (depth >= 2 * demand->features ||
            share / row_bytes(demand, depth) < fmin(all_rows, (double)gk_max(2 * panel, depth))))
        depth /= 2;
    const double room = floor(share / row_bytes(demand, depth) / (double)panel) * (double)panel;

    // Small blocks of results overlap well, but each may mean fetching the inputs again, and
    // beyond a handful they only interrupt the transfer.
    const double enough = fmax(4 * demand->input_bytes, result_bytes(demand) / 8);
    const double result_share =
        demand->result_moves ? fmin(share, fmax(STREAMED_BYTES, enough)) : share;
    double pairs = fmin(demand->most_pairs, 2 * share / (3 * 8 * demand->sums));
    double rows = (double)demand->rows;
    const double parts = demand->result_pair_bytes > 0 && demand->result_row_bytes > 0 ? 2 : 1;
    if (demand->result_pair_bytes > 0)
        pairs = fmin(pairs, result_share / parts / demand->result_pair_bytes);
    if (demand->result_row_bytes > 0) rows = result_share / parts / demand->result_row_bytes;

    // Start from a square, and let each side take what the other leaves.
    cut->rows = fit(fmin(rows, fmin(room / 2, sqrt(pairs))), demand->rows, panel);
    cut->columns =
        fit(fmin(room - (double)gk_round_up(cut->rows, panel), pairs / (double)cut->rows),
            demand->columns, panel);
    rows = fmin(rows, room - (double)gk_round_up(cut->columns, panel));
    cut->rows = fit(fmin(rows, pairs / (double)cut->columns), demand->rows, panel);

    const bool revisited = cut->rows < demand->rows || cut->columns < demand->columns;
    cut->hold = !demand->lazy && demand->input_bytes + 1024 <= share &&
                (revisited || demand->input_bytes <= STREAMED_BYTES);
    cut->features = cut_features(demand, cut, share);
    if (demand->lazy) halve_stored(demand, cut);
    cut->pack_bytes = (int64_t)share;
    cut->sum_bytes = 2 * (int64_t)share;
    return GK_OK;
}
