// Takes one block of pairs through every feature: fetch, choose a loop, run, and finish once.
#include "core/distance/engine.h"
#include "core/distance/pairs.h"

// Runs add into one level of sums, and so many of them together into the next, which bounds the
// rounding error however finely the features are cut.
enum { RUNS_IN_A_LEVEL = 1024 };

typedef struct {
    gk_pairs *pairs;
    const gk_sink *sink;
    int64_t wanted; // Pairs.
    int64_t runs;
} progress;

static int64_t wanted_pairs(const gk_sink *sink) {
    // Row i loses its first i + skip columns.
    const int64_t first = gk_min(gk_max(-sink->skip, 0), sink->rows);
    const int64_t cut = gk_max(gk_min(sink->rows, sink->columns - sink->skip) - first, 0);
    return first * sink->columns + cut * (sink->columns - sink->skip - first) - cut * (cut - 1) / 2;
}

static int64_t level_bytes(const gk_pairs *pairs) {
    return pairs->cut.rows * pairs->cut.columns * pairs->problem->metric.sums * 8;
}

static gk_status sink_to_level(const progress *state, int level, bool joins, gk_sink *sink) {
    gk_pairs *pairs = state->pairs;
    if (!pairs->sums[level])
        GK_TRY(gk_allocate(pairs->call, level_bytes(pairs), &pairs->sums[level]));
    *sink = *state->sink;
    sink->sums = pairs->sums[level];
    sink->joins = joins;
    return GK_OK;
}

static gk_status finish(const gk_pairs *pairs, int level, const gk_sink *sink) {
    gk_call *call = pairs->call;
    return call->backend->distance->finish(call, &pairs->problem->metric, pairs->sums[level], sink);
}

static gk_status carry(const progress *state) {
    gk_sink upper;
    GK_TRY(sink_to_level(state, 1, state->runs > RUNS_IN_A_LEVEL, &upper));
    return finish(state->pairs, 0, &upper);
}

static gk_status run(progress *state, gk_block *block) {
    gk_pairs *pairs = state->pairs;
    gk_call *call = pairs->call;
    if (pairs->started) GK_TRY(gk_checkpoint(call));
    pairs->started = true;
    if (block->features < block->metric.features) {
        const bool joins = state->runs % RUNS_IN_A_LEVEL > 0;
        if (!joins && state->runs > 0) GK_TRY(carry(state));
        GK_TRY(sink_to_level(state, 0, joins, &block->sink));
        state->runs++;
    }
    const int levels = !pairs->sums[0] ? 0 : pairs->sums[1] ? 2 : 1;
    block->spare = pairs->cut.sum_bytes - levels * level_bytes(pairs);
    GK_TRY(call->backend->distance->run(call, block));
    gk_advance(call, state->wanted * gk_max(block->features, 1));
    return GK_OK;
}

static gk_status run_span(progress *state, gk_span a, gk_span b) {
    gk_pairs *pairs = state->pairs;
    gk_block whole = {
        .metric = pairs->problem->metric, .features = a.features, .sink = *state->sink};
    whole.nested = pairs->self && a.row == b.row && a.rows <= b.rows;
    GK_TRY(gk_pairs_fetch(pairs, &pairs->b, b, &whole.b));
    if (whole.nested)
        whole.a = gk_subrows(whole.b, 0, a.rows, 0);
    else
        GK_TRY(gk_pairs_fetch(pairs, &pairs->a, a, &whole.a));
    GK_TRY(gk_pairs_weights(pairs, a, &whole.weights));
    int64_t stretch;
    GK_TRY(gk_choose_loop(pairs->call, &pairs->traits, pairs->cut.pack_bytes, &whole, &stretch));

    int64_t feature = 0;
    do {
        gk_block block = whole;
        block.features = gk_min(stretch, whole.features - feature);
        block.a = gk_subrows(whole.a, 0, a.rows, feature);
        block.b = gk_subrows(whole.b, 0, b.rows, feature);
        if (block.weights) block.weights += feature;
        GK_TRY(run(state, &block));
        feature += block.features;
    } while (feature < whole.features);
    return GK_OK;
}

gk_status gk_pairs_run(gk_pairs *pairs, int64_t row, int64_t column, const gk_sink *sink) {
    const int64_t features = pairs->problem->metric.features;
    progress state = {pairs, sink, wanted_pairs(sink), 0};
    if (state.wanted == 0) return GK_OK;
    int64_t feature = 0;
    do {
        const int64_t count = gk_min(pairs->cut.features, features - feature);
        GK_TRY(run_span(&state, (gk_span){row, sink->rows, feature, count},
                        (gk_span){column, sink->columns, feature, count}));
        feature += count;
    } while (feature < features);

    if (state.runs == 0) return GK_OK;
    if (state.runs <= RUNS_IN_A_LEVEL) return finish(pairs, 0, sink);
    GK_TRY(carry(&state));
    return finish(pairs, 1, sink);
}
