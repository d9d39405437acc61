// Takes one block of pairs through every feature: fetch, choose a loop, pack, multiply, and finish.
#include "core/distance/driver/driver.h"
#include "core/distance/operand/alphabet.h"

// A block that takes several passes keeps its sums in two tiers. Each pass adds to tier 0, which
// is added to tier 1 after this many passes. That bounds the rounding error however finely the
// features are cut.
enum { PASSES_IN_A_TIER = 1024 };

typedef struct {
    gk_driver *driver;
    const gk_consumer *consumer;
    const gk_epilogue *epilogue;
    gk_block_place place;
    int64_t wanted;  // Pairs.
    int64_t passes;  // How many have added to the sums so far.
    int64_t carried; // How many of those have been moved up to tier 1.
    gk_span next[2]; // By gk_side: what fetch_next may fetch, unless it has no features.
    bool fetched_next;
    unsigned gave_up; // A bit for each loop that has.
} progress;

static int64_t tier_bytes(const gk_driver *driver) {
    return driver->plan.rows * driver->plan.columns * driver->job.metric.sums * 8;
}

// Makes an epilogue that leaves the block's sums unfinished, in one of the two tiers. If it
// `joins`, it adds to what is there.
static gk_status accumulate_into(const progress *state, int tier, bool joins,
                                 gk_epilogue *epilogue) {
    gk_driver *driver = state->driver;
    if (!driver->sums[tier])
        GK_TRY(gk_allocate(driver->call, tier_bytes(driver), &driver->sums[tier]));
    *epilogue = *state->epilogue;
    epilogue->kind = GK_ACCUMULATE;
    epilogue->sums = driver->sums[tier];
    epilogue->joins = joins;
    return GK_OK;
}

static gk_status finish(const gk_driver *driver, int tier, const gk_epilogue *epilogue) {
    gk_call *call = driver->call;
    return call->backend->distance->finish(call, &driver->job.metric, driver->sums[tier], epilogue);
}

static gk_status carry(progress *state) {
    gk_epilogue upper;
    GK_TRY(accumulate_into(state, 1, state->carried > 0, &upper));
    state->carried = state->passes;
    return finish(state->driver, 0, &upper);
}

// Gives the block's sides in the format of its loop, packing what the operands do not have packed.
static gk_status pack(progress *state, const gk_block *block, int64_t feature, gk_format *format,
                      gk_packed *sides) {
    gk_driver *driver = state->driver;
    *format = driver->call->backend->distance->format(driver->call, block);
    state->place.feature = feature;
    return gk_pack_block(driver->call, &driver->operands[GK_B]->packed, &state->place, block,
                         format, sides);
}

// The host drives uploads, so it sends the next span before it waits for a guard. That goes to each
// cursor's other buffer, and leaves the span at hand where it is.
static gk_status fetch_next(void *context) {
    progress *state = context;
    gk_driver *driver = state->driver;
    gk_rows rows;
    for (gk_side side = GK_A; side <= GK_B; side++) {
        if (state->next[side].features == 0 || driver->operands[side]->matrix.held) continue;
        state->fetched_next = true;
        driver->cursors[side].plain = true; // Failing to narrow would take both buffers.
        GK_TRY(gk_operand_fetch(driver->call, driver->operands[side], &driver->cursors[side],
                                state->next[side], &rows));
    }
    return GK_OK;
}

// A pass that gives up leaves the sums, and the count of passes, as they were.
static gk_status make_pass(progress *state, gk_block *block, int64_t feature, bool *gave_up) {
    gk_driver *driver = state->driver;
    gk_call *call = driver->call;
    if (driver->started) GK_TRY(gk_checkpoint(call));
    driver->started = true;
    const bool accumulates = block->features < block->metric.features;
    if (accumulates) {
        const bool joins = state->passes % PASSES_IN_A_TIER > 0;
        if (!joins && state->carried < state->passes) GK_TRY(carry(state));
        GK_TRY(accumulate_into(state, 0, joins, &block->epilogue));
    }
    const int tiers = !driver->sums[0] ? 0 : driver->sums[1] ? 2 : 1;
    block->spare = driver->plan.sum_bytes - tiers * tier_bytes(driver);
    // A loop that has given up before will likely do so again at once, with no work to overlap.
    if (!(state->gave_up >> block->loop & 1)) block->meanwhile = fetch_next, block->context = state;

    const gk_distance_ops *ops = call->backend->distance;
    gk_format format;
    gk_packed sides[2];
    gk_outcome outcome = {.loop = block->loop};
    if (ops->pack && !block->thin) GK_TRY(pack(state, block, feature, &format, sides));
    GK_TRY(ops->multiply(call, block, &format, sides, &outcome));
    call->terms += state->wanted * block->features;
    *gave_up = outcome.gave_up;
    state->gave_up |= (unsigned)outcome.gave_up << block->loop;
    if (outcome.gave_up)
        return accumulates || !state->consumer->undo ? GK_OK
                                                     : state->consumer->undo(call, state->epilogue);
    state->passes += accumulates;
    call->engines |= 1U << (block->thin ? GK_THIN : gk_engine_of(outcome.loop));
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

// Takes the part as codes from an alphabet, unless it has too many values for an exact loop.
static gk_status try_codes(progress *state, gk_block part, int64_t feature) {
    gk_driver *driver = state->driver;
    gk_packed_cache *packed = &driver->operands[GK_B]->packed;
    // Each part has an alphabet of its own, so its packed rows serve no other.
    gk_packed_cache_clear(driver->call, packed);
    state->place.revisits = false;
    char *codes;
    gk_profile profile;
    gk_status status = gk_recode(driver->call, &part, &codes, &profile);
    driver->many_values =
        status != GK_OK || !profile.whole ||
        gk_engine_of(gk_plan_engine(&driver->plan, &profile, 0, &part).loop) == GK_DIRECT;
    if (!driver->many_values) status = make_passes(state, &part, feature, &profile, 0);
    gk_packed_cache_clear(driver->call, packed);
    state->place.revisits = driver->plan.revisits;
    gk_release(driver->call, codes);
    return status;
}

// make_passes, but as codes for as long as those pay. They come out of the memory for packed rows,
// and take at most half of it.
static gk_status recode_and_pass(progress *state, gk_block *block, int64_t feature,
                                 const gk_profile *profile) {
    gk_driver *driver = state->driver;
    const int64_t rows = gk_round_up(block->b.count, GK_CODE_PITCH) +
                         !block->nested * gk_round_up(block->a.count, GK_CODE_PITCH);
    const int64_t most = driver->plan.pack_bytes / 2 / rows / GK_CODE_PITCH * GK_CODE_PITCH;
    while (!driver->many_values) {
        const gk_block part = some_features(block, 0, most);
        if (!gk_is_worth_recoding(&driver->plan, profile, part)) break;
        const int64_t bytes = rows * gk_round_up(part.features, GK_CODE_PITCH);
        driver->plan.pack_bytes -= bytes;
        const gk_status status = try_codes(state, part, feature);
        driver->plan.pack_bytes += bytes;
        GK_TRY(status);
        if (driver->many_values) break;
        if (part.features == block->features) return GK_OK;
        *block = some_features(block, part.features, block->features);
        feature += part.features;
    }
    return make_passes(state, block, feature, profile, 0);
}

// Packing reads every value anyway. So a large block is packed as bits, if a sample suggests that,
// and packing then proves the range unless it meets a stray value.
static gk_status inspect_by_packing(progress *state, gk_block block, int64_t feature,
                                    gk_profile *profile, bool *proved) {
    enum { SAMPLED_SHARE = 64 };
    gk_driver *driver = state->driver;
    gk_call *call = driver->call;
    gk_findings found[2];
    GK_TRY(gk_inspect_rows(call, driver->space, GK_B, &block.b, block.features / SAMPLED_SHARE));
    GK_TRY(gk_read_findings(call, driver->space, found));
    *profile = gk_profile_of(found + GK_B);
    *proved = !profile->whole;
    const gk_choice choice = gk_plan_engine(&driver->plan, profile, 0, &block);
    // Codes are taken modulo 256, so a value far outside the range could pass for one inside it.
    if (choice.loop != GK_BITS_LOOP || choice.pass_features < block.features ||
        block.lowest + block.top > INT8_MAX)
        return GK_OK;

    gk_format format;
    gk_packed sides[2];
    GK_TRY(gk_findings_of(call, driver->space, GK_B, &block.strays));
    GK_TRY(pack(state, &block, feature, &format, sides));
    GK_TRY(gk_read_findings(call, driver->space, found));
    *profile = (gk_profile){true, block.lowest, block.lowest + block.top};
    *proved = !found[GK_B].stray;
    if (!*proved) gk_packed_cache_clear(call, &driver->operands[GK_B]->packed);
    return GK_OK;
}

static gk_status find_profile(progress *state, const gk_block *block, int64_t feature,
                              gk_profile *profile) {
    enum { LEAST_FEATURES = 4096, LEAST_VALUES = 1 << 26 }; // To repay a second read-back.
    gk_driver *driver = state->driver;
    gk_cursor *cursors[2];
    for (gk_side side = GK_A; side <= GK_B; side++) {
        gk_operand *operand = driver->operands[side];
        gk_cursor *own = &driver->cursors[block->nested ? GK_B : side];
        cursors[side] = operand->whole.inspected ? &operand->whole : gk_cursor_of(operand, own);
    }
    const bool large =
        block->b.count * block->features >= LEAST_VALUES || driver->plan.forced == GK_BITS;
    bool proved = false;
    if (driver->call->backend->distance->pack && !driver->plan.revisits && large &&
        block->features >= LEAST_FEATURES && block->a.type == block->b.type &&
        !gk_is_coded(block->b.type) && !cursors[GK_B]->inspected)
        GK_TRY(inspect_by_packing(state, *block, feature, profile, &proved));
    return proved ? GK_OK : gk_inspect_cursors(driver->call, driver->space, cursors, profile);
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
    gk_block block = {.metric = driver->job.metric,
                      .nested = state->place.self && a.row == b.row && a.rows <= b.rows,
                      .features = a.features,
                      .epilogue = *state->epilogue};
    GK_TRY(gk_driver_fetch(driver, GK_B, b, &block.b));
    if (block.nested)
        block.a = gk_subrows(block.b, 0, a.rows, 0);
    else
        GK_TRY(gk_driver_fetch(driver, GK_A, a, &block.a));
    GK_TRY(gk_driver_weights(driver, a, &block.weights));
    const bool coded = block.a.type == GK_TWO_BIT || block.b.type == GK_TWO_BIT;
    const int64_t end = b.feature + b.features;
    const int64_t ahead =
        coded || driver->job.projection ? 0 : gk_min(b.features, block.metric.features - end);
    state->next[GK_A] = (gk_span){a.row, a.rows, end, block.nested ? 0 : ahead};
    state->next[GK_B] = (gk_span){b.row, b.rows, end, ahead};
    const bool checks = block.metric.step == GK_KING_COUNTS && block.features > 0;
    if (!checks && !gk_is_worth_inspecting(&driver->plan, &block))
        return make_passes(state, &block, a.feature, NULL, 0);

    gk_profile profile;
    GK_TRY(find_profile(state, &block, a.feature, &profile));
    if (checks) GK_TRY(check_allele_counts(&profile));
    return recode_and_pass(state, &block, a.feature, &profile);
}

gk_status gk_driver_compute(gk_driver *driver, const gk_consumer *consumer, int64_t row,
                            int64_t column, const gk_epilogue *epilogue) {
    const gk_job *job = &driver->job;
    const gk_plan *plan = &driver->plan;
    const int64_t features = job->metric.features;
    progress state = {.driver = driver,
                      .consumer = consumer,
                      .epilogue = epilogue,
                      .place = {.rows = {row, column},
                                .counts = {job->a.values.shape[0], job->b.values.shape[0]},
                                .in_block = {plan->rows, plan->columns},
                                .self = driver->operands[GK_A] == driver->operands[GK_B],
                                .revisits = plan->revisits,
                                .panel = plan->rates.panel,
                                .bytes = plan->pack_bytes},
                      .wanted = gk_count_pairs(epilogue->rows, epilogue->columns, epilogue->skip)};
    int64_t feature = 0;
    do {
        const int64_t count = gk_min(plan->features, features - feature);
        GK_TRY(compute_span(&state, (gk_span){row, epilogue->rows, feature, count},
                            (gk_span){column, epilogue->columns, feature, count}));
        // fetch_next marked this span's buffers as free while work on them was still to be queued.
        if (state.fetched_next) GK_TRY(driver->call->backend->memory->wait(driver->call, NULL));
        state.fetched_next = false;
        feature += count;
    } while (feature < features);

    if (state.passes == 0) return GK_OK;
    if (state.carried == 0) return finish(driver, 0, epilogue);
    GK_TRY(carry(&state));
    return finish(driver, 1, epilogue);
}
