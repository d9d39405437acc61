// Takes one block of pairs through every feature: fetch, choose a loop, pack, multiply, and finish.
#include "core/distance/driver/driver.h"
#include "core/distance/search/lists.h"

// A block that takes several passes keeps its sums in two levels. Each pass adds to level 0, which
// is added to level 1 after this many passes. That bounds the rounding error however finely the
// features are cut.
enum { PASSES_IN_A_LEVEL = 1024 };

typedef struct {
    gk_driver *driver;
    const gk_epilogue *epilogue;
    gk_block_place place;
    int64_t wanted;  // Pairs.
    int64_t passes;  // How many have added to the sums so far.
    int64_t carried; // How many of those have been moved up to level 1.
} progress;

static int64_t level_bytes(const gk_driver *driver) {
    return driver->plan.rows * driver->plan.columns * driver->job->metric.sums * 8;
}

// Makes an epilogue that leaves the block's sums unfinished, in one of the two levels. If it
// `joins`, it adds to what is there.
static gk_status accumulate_into(const progress *state, int level, bool joins,
                                 gk_epilogue *epilogue) {
    gk_driver *driver = state->driver;
    if (!driver->sums[level])
        GK_TRY(gk_allocate(driver->call, level_bytes(driver), &driver->sums[level]));
    *epilogue = *state->epilogue;
    epilogue->kind = GK_ACCUMULATE;
    epilogue->sums = driver->sums[level];
    epilogue->joins = joins;
    return GK_OK;
}

static gk_status finish(const gk_driver *driver, int level, const gk_epilogue *epilogue) {
    gk_call *call = driver->call;
    return call->backend->distance->finish(call, &driver->job->metric, driver->sums[level],
                                           epilogue);
}

static gk_status carry(progress *state) {
    gk_epilogue upper;
    GK_TRY(accumulate_into(state, 1, state->carried > 0, &upper));
    state->carried = state->passes;
    return finish(state->driver, 0, &upper);
}

static gk_status pack_and_multiply(progress *state, const gk_block *block, gk_outcome *outcome) {
    gk_driver *driver = state->driver;
    gk_call *call = driver->call;
    const gk_distance_ops *ops = call->backend->distance;
    *outcome = (gk_outcome){.loop = block->loop};
    if (!ops->pack) return ops->multiply(call, block, NULL, NULL, outcome);
    const gk_format format = ops->format(call, block);
    gk_packed sides[2];
    GK_TRY(gk_pack_block(call, &driver->packed, &state->place, block, &format, sides));
    return ops->multiply(call, block, &format, sides, outcome);
}

// A pass that gives up leaves the sums, and the count of passes, as they were.
static gk_status make_pass(progress *state, gk_block *block, int64_t feature, bool *gave_up) {
    gk_driver *driver = state->driver;
    gk_call *call = driver->call;
    if (driver->started) GK_TRY(gk_checkpoint(call));
    driver->started = true;
    const bool accumulates = block->features < block->metric.features;
    if (accumulates) {
        const bool joins = state->passes % PASSES_IN_A_LEVEL > 0;
        if (!joins && state->carried < state->passes) GK_TRY(carry(state));
        GK_TRY(accumulate_into(state, 0, joins, &block->epilogue));
    }
    const int levels = !driver->sums[0] ? 0 : driver->sums[1] ? 2 : 1;
    block->spare = driver->plan.sum_bytes - levels * level_bytes(driver);
    state->place.feature = feature;

    gk_outcome outcome;
    GK_TRY(pack_and_multiply(state, block, &outcome));
    *gave_up = outcome.gave_up;
    if (outcome.gave_up)
        return block->epilogue.kind == GK_SELECT
                   ? gk_roll_back(call, &block->epilogue.selection.lists)
                   : GK_OK;
    state->passes += accumulates;
    call->engines |= 1U << gk_engine_of(outcome.loop);
    call->loops |= 1U << outcome.loop;
    gk_advance(call, state->wanted * gk_max(block->features, 1));
    return GK_OK;
}

static gk_block some_features(const gk_block *block, int64_t first, int64_t count) {
    gk_block part = *block;
    part.features = gk_min(count, block->features - first);
    part.a = gk_subrows(block->a, 0, block->a.count, first);
    part.b = gk_subrows(block->b, 0, block->b.count, first);
    if (part.weights) part.weights += first;
    return part;
}

// Takes the block, which starts at `feature`, in as many passes as its best loop needs. A pass that
// is given up is planned again without that loop, down to the float64 one that takes anything. So
// are the features after it, which would most likely fare the same.
static gk_status make_passes(progress *state, gk_block *block, int64_t feature,
                             const gk_profile *profile, unsigned excluded) {
    const gk_choice choice = gk_plan_engine(&state->driver->plan, profile, excluded, block);
    int64_t first = 0;
    do {
        gk_block part = some_features(block, first, choice.pass_features);
        bool gave_up;
        GK_TRY(make_pass(state, &part, feature + first, &gave_up));
        if (gave_up) {
            part = some_features(block, first, block->features);
            return make_passes(state, &part, feature + first, profile,
                               excluded | 1U << choice.loop);
        }
        first += part.features;
    } while (first < block->features);
    return GK_OK;
}

// Packing reads every value anyway, so a large block of bytes is first packed on the guess that a
// sample shows its range. That saves reading it twice.
static gk_status try_guess(progress *state, const gk_block *block, gk_span b, bool *done) {
    enum { SAMPLED_SHARE = 64, LEAST_VALUES = 1 << 26 };
    gk_driver *driver = state->driver;
    gk_call *call = driver->call;
    const int64_t least = driver->plan.forced == GK_BITS ? 0 : LEAST_VALUES;
    if (!call->backend->distance->pack || driver->plan.revisits || block->a.type != block->b.type ||
        block->b.type > GK_U8 || b.features < 64 * SAMPLED_SHARE || b.rows * b.features < least ||
        gk_operand_has_inspected(&driver->operands[GK_B], b))
        return GK_OK;
    gk_profile profile = gk_empty_profile();
    GK_TRY(call->backend->distance->inspect(call, &block->metric, &block->b,
                                            b.features / SAMPLED_SHARE, &profile));
    gk_block guess = *block;
    const gk_choice choice = gk_plan_engine(&driver->plan, &profile, 0, &guess);
    if (choice.loop != GK_BITS_LOOP || choice.pass_features < block->features) return GK_OK;
    // Codes are taken modulo 256, so a value far outside the range could pass for one inside it.
    if (guess.lowest + guess.top > INT8_MAX) return GK_OK;
    guess.guessed = true;
    bool gave_up;
    GK_TRY(make_pass(state, &guess, b.feature, &gave_up));
    if (gave_up) gk_packed_cache_clear(call, &driver->packed);
    *done = !gave_up;
    return GK_OK;
}

// king is defined on counts of one allele in a diploid only.
static gk_status check_allele_counts(const gk_profile *profile) {
    if (profile->whole && profile->lowest >= 0 && profile->highest <= 2) return GK_OK;
    const char *cure = "if that marks a missing call, pass it as `missing`";
    if (!profile->whole)
        return gk_fail(GK_INVALID,
                       "king takes only 0, 1 and 2, not a fraction, infinity or NaN; %s", cure);
    return gk_fail(GK_INVALID, "king takes only 0, 1 and 2, not %.17g; %s",
                   profile->lowest < 0 ? profile->lowest : profile->highest, cure);
}

static gk_status compute_span(progress *state, gk_span a, gk_span b) {
    gk_driver *driver = state->driver;
    gk_block block = {.metric = driver->job->metric,
                      .nested = driver->self && a.row == b.row && a.rows <= b.rows,
                      .features = a.features,
                      .epilogue = *state->epilogue};
    GK_TRY(gk_driver_fetch(driver, GK_B, b, &block.b));
    if (block.nested)
        block.a = gk_subrows(block.b, 0, a.rows, 0);
    else
        GK_TRY(gk_driver_fetch(driver, GK_A, a, &block.a));
    GK_TRY(gk_driver_weights(driver, a, &block.weights));
    const bool checks = block.metric.step == GK_KING_COUNTS && block.features > 0;
    if (!checks && !gk_is_worth_inspecting(&driver->plan, &block))
        return make_passes(state, &block, a.feature, NULL, 0);

    bool done = false;
    if (!checks) GK_TRY(try_guess(state, &block, b, &done));
    if (done) return GK_OK;
    gk_profile profile = gk_empty_profile();
    gk_operand *of_b = &driver->operands[GK_B];
    gk_operand *of_a = driver->self ? of_b : &driver->operands[GK_A];
    GK_TRY(gk_operand_inspect(driver->call, of_b, b, &block.b, &profile));
    if (!block.nested) GK_TRY(gk_operand_inspect(driver->call, of_a, a, &block.a, &profile));
    if (checks) GK_TRY(check_allele_counts(&profile));
    return make_passes(state, &block, a.feature, &profile, 0);
}

gk_status gk_driver_compute(gk_driver *driver, int64_t row, int64_t column,
                            const gk_epilogue *given) {
    gk_epilogue with_totals = *given, *epilogue = &with_totals;
    const int64_t features = driver->job->metric.features;
    progress state = {.driver = driver,
                      .epilogue = epilogue,
                      .place = {driver->job, &driver->plan, driver->self, {row, column}, 0},
                      .wanted = gk_count_pairs(epilogue->rows, epilogue->columns, epilogue->skip)};
    if (state.wanted == 0) return GK_OK;
    GK_TRY(gk_driver_totals(driver, row, column, epilogue));
    int64_t feature = 0;
    do {
        const int64_t count = gk_min(driver->plan.features, features - feature);
        GK_TRY(compute_span(&state, (gk_span){row, epilogue->rows, feature, count},
                            (gk_span){column, epilogue->columns, feature, count}));
        feature += count;
    } while (feature < features);

    if (state.passes == 0) return GK_OK;
    if (state.carried == 0) return finish(driver, 0, epilogue);
    GK_TRY(carry(&state));
    return finish(driver, 1, epilogue);
}
