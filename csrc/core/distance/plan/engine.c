// Chooses the tile loop for a block, from its metric, its values and the rates.
#include "core/distance/plan/plan.h"
#include "core/distance/plan/several_sums.h"
#include "core/distance/plan/thin.h"
#include "core/distance/plan/tiles.h"

static const struct {
    gk_engine engine;
    double bytes; // Of a packed value; for bits and tables, of each plane.
    // The most that one pass takes, or one split (tiles.h): for accuracy, or before a sum
    // overflows.
    int64_t features;
} LOOPS[GK_LOOPS] = {
    [GK_DOUBLE_LOOP] = {GK_DIRECT, 8, 1 << 22},
    [GK_FLOAT_LOOP] = {GK_DIRECT, 4, 1 << 22},
    [GK_BYTE_ABS_LOOP] = {GK_BYTES, 1, 1 << 30},
    [GK_BYTE_SQUARE_LOOP] = {GK_BYTES, 1, 1 << 30},
    [GK_BITS_LOOP] = {GK_BITS, 0.125, 1 << 29},
    [GK_SHORT_SQUARE_LOOP] = {GK_BYTES, 2, GK_MOST_SPLIT_FEATURES},
    [GK_TABLE_LOOP] = {GK_BYTES, 1, GK_MOST_SPLIT_FEATURES},
    [GK_GRAM_FLOAT_LOOP] = {GK_GRAM, 4, GK_MOST_SPLIT_FEATURES},
    [GK_GRAM_DOUBLE_LOOP] = {GK_GRAM, 8, 1 << 22},
};

gk_engine gk_engine_of(gk_loop loop) {
    return LOOPS[loop].engine;
}

typedef struct {
    const gk_plan *plan;
    gk_block *block; // Receives the codes and the guard that are weighed.
    unsigned excluded;
} chooser;

// What a loop would do for each feature of this block.
typedef struct {
    double cost; // Its time, relative to the loop's rate: a step's cost, or a number of products.
    int planes;  // How many values are packed.
    int growth;  // The most that is added to an integer sum.
    double extra_seconds; // For each pass.
    int meetings;         // Sums and limbs that meet in memory.
} effort;

static const gk_choice UNABLE = {.seconds = INFINITY};

// How many of a loop's longest splits one pass may take. Their sums must fit beside the block's own
// two tiers (driver/block.c). A block of many pairs keeps the card busy even in short passes.
static double most_splits(const gk_plan *plan, const gk_block *block, gk_loop loop, double pairs) {
    const double enough_pairs = 1 << 24, bytes = 8 * block->metric.sums;
    if (!gk_bounds_splits(loop) || plan->rates.split_k.tile_seconds == 0) return 1;
    const double spare = (double)plan->sum_bytes - 2 * (double)(plan->rows * plan->columns) * bytes;
    const double fitting = spare / ((double)block->a.count * (double)block->b.count * bytes);
    return fmax(floor(fmin(fitting, enough_pairs / pairs)), 1);
}

static gk_choice weigh(const chooser *choosing, gk_loop loop, effort work) {
    const gk_plan *plan = choosing->plan;
    const gk_block *block = choosing->block;
    const gk_loop_rates *rates = &plan->rates.loops[loop];
    const bool on_gpu = plan->rates.split_k.tile_seconds > 0;
    // A GPU's tile sums the shared weight too, which halves the pairs that a thread can hold.
    if (on_gpu && loop == GK_FLOAT_LOOP && block->metric.sums == block->metric.step_sums + 2)
        work.cost += 1;
    const double rate = rates->rate / work.cost;
    if (rate == 0 || choosing->excluded >> loop & 1) return UNABLE;
    // Of a GPU's tiles, only the thin one takes gk_one_pass_formula.
    if (on_gpu && block->metric.step == GK_COSINE_SUMS && !block->metric.skips) return UNABLE;

    const int64_t panel = gk_max(plan->rates.panel, rates->panel);
    const double rows = (double)gk_round_up(block->a.count, panel);
    const double columns = (double)gk_round_up(block->b.count, panel);
    // A GPU computes the tiles on the diagonal whole.
    const double below = rows * (rows - (on_gpu ? (double)panel : 0)) / 2;
    const double pairs = rows * columns - (block->epilogue.skip >= 0 ? below : 0);
    const int64_t depth =
        block->features / (gk_engine_of(loop) == GK_GRAM ? gk_parts_of(&block->metric) : 1);
    const int64_t unit = gk_max(rates->granule, 16);
    const int64_t features = gk_round_up(block->features, rates->granule);

    double most = (double)plan->pack_bytes / ((rows + columns) * LOOPS[loop].bytes * work.planes);
    if (most < (double)gk_min(features, unit) && gk_engine_of(loop) != GK_DIRECT) return UNABLE;
    if (plan->rates.pass_seconds > 0) most = fmin(most, plan->rates.pass_seconds * rate / pairs);
    const double splits = most_splits(plan, block, loop, rows * columns);
    int64_t in_pass = (int64_t)fmin(most, splits * (double)LOOPS[loop].features / work.growth);
    if (in_pass < features) { // Equal passes of whole granules.
        const int64_t passes = gk_ceil_div(features, gk_max(in_pass / unit, 1) * unit);
        in_pass = gk_round_up(gk_ceil_div(features, passes), unit);
    }

    const double passes = (double)gk_ceil_div(features, in_pass);
    double packed = block->nested ? columns : rows + columns;
    // A GPU keeps packed rows for later blocks. A small last block is charged the same packing for
    // each pair as the others, so that it chooses their loop and finds those rows.
    if (on_gpu && plan->revisits)
        packed = fmin(packed, pairs / (double)gk_round_up(plan->rows, panel) +
                                  pairs / (double)gk_round_up(plan->columns, panel));
    const double seconds = passes * (rates->launch_seconds + work.extra_seconds +
                                     pairs * work.meetings * plan->rates.meeting_seconds) +
                           packed * (double)features * rates->pack_seconds +
                           pairs * (double)gk_round_up(depth, rates->granule) / rate +
                           pairs * (double)rates->pair_features / rates->rate;
    const double favour = gk_engine_of(loop) == plan->forced ? 1e-12 : 1;
    return (gk_choice){loop, seconds * favour, in_pass, work.cost, false};
}

static gk_choice faster(gk_choice a, gk_choice b) {
    return b.seconds < a.seconds ? b : a;
}

// A thin tile reads the rows again for each tile of the other side, but packs and pads nothing.
static gk_choice weigh_thin(const chooser *choosing, gk_loop loop, effort work) {
    enum { MOST_FEW_ROWS = 512, MOST_FEATURES = 1 << 24 }; // It counts features in float32.
    const gk_plan *plan = choosing->plan;
    const gk_rates *rates = &plan->rates;
    const gk_block *block = choosing->block;
    const gk_metric *metric = &block->metric;
    const int64_t few = gk_min(block->a.count, block->b.count);
    const bool forced = plan->forced == GK_THIN;
    const bool fits = // Items are converted in their values' places.
        (double)gk_max(gk_itemsize(block->a.type), gk_itemsize(block->b.type)) <= LOOPS[loop].bytes;
    const double cost = work.cost + (metric->skips ? rates->thin.skipping : 0);
    const double rate = rates->loops[loop].rate * rates->thin.share / cost;
    if (rate == 0 || few == 0 || block->features == 0 || choosing->excluded >> loop & 1 ||
        metric->step == GK_SPLIT_SQUARE || !fits ||
        !(forced || (plan->forced == GK_ANY_ENGINE && few <= MOST_FEW_ROWS)))
        return UNABLE;

    const gk_thin_tile tile = gk_plan_thin_tile(block, loop);
    const bool ready = gk_is_ready(block, loop);
    const double reading =
        ready ? LOOPS[loop].bytes * rates->thin.byte_seconds : rates->thin.value_seconds;
    // However idle the card is, a thread block takes its k-tiles one after another.
    const int64_t in_turn = gk_min(gk_ceil_div(block->features, tile.depth), GK_THIN_LEAST_K_TILES);
    const double latency =
        rates->thin.launch_seconds + (double)in_turn * rates->thin.k_tile_seconds[ready];
    const double down = (double)tile.tiles_down, across = (double)tile.tiles_across;
    const double tiles =
        down * across - (block->epilogue.skip >= 0 ? (down - 1) * (across - 1) / 2 : 0);
    const double terms = (double)GK_THIN_THREADS / tile.slices * tile.height * tile.width;
    const double feature_seconds =
        tiles * (terms / rate + (tile.pitch - 1) * tile.height * reading);
    const double most = fmin(MOST_FEATURES, 1 + rates->pass_seconds / feature_seconds);
    const int64_t passes = gk_ceil_div(block->features, (int64_t)most);
    const double finishing = (double)block->a.count * (double)block->b.count *
                             (double)rates->loops[loop].pair_features / rates->loops[loop].rate;
    const double seconds = (double)passes * (latency + work.extra_seconds + finishing) +
                           (double)block->features * feature_seconds;
    return (gk_choice){loop, seconds * (forced ? 1e-12 : 1), gk_ceil_div(block->features, passes),
                       cost, true};
}

static gk_choice weigh_both_tiles(const chooser *choosing, gk_loop loop, effort work) {
    return faster(weigh(choosing, loop, work), weigh_thin(choosing, loop, work));
}

static bool has_unit_rows(const gk_metric *metric) {
    const gk_preparation how = metric->preparation;
    return how == GK_UNIT_LENGTH || how == GK_CENTRED_UNIT_LENGTH || how == GK_UNIT_SUM;
}

// Whether float32 is accurate enough, as long as the sums stay within its range.
static bool can_use_floats(const gk_block *block, const gk_profile *profile) {
    const gk_metric *metric = &block->metric;
    // It holds a count of one pass's features exactly, and a difference of small whole numbers. So
    // those serve a float64 result too.
    const bool exact = metric->step == GK_MAX
                           ? profile->whole && profile->highest - profile->lowest < 0x1p24
                           : metric->step == GK_UNEQUAL && gk_is_selection(metric);
    if (!(block->epilogue.single || exact) || metric->finish == GK_WHOLE_DOT) return false;
    const double widest = 0x1p20; // Of the weights, as GK_GREATEST_SUM assumes.
    if (!(metric->weights.least >= 1 / widest && metric->weights.greatest <= widest)) return false;
    // A root of a power below 1 magnifies errors, and a shared weight adds a second sum's.
    const double least_p = metric->weighted && metric->skips ? 1 : 0.4;
    if (metric->step == GK_POWER && !(metric->p >= least_p && metric->p <= 16)) return false;
    // Rounding the values must lose nothing, unless the bound is absolute and rows have length 1.
    return has_unit_rows(metric) || metric->preparation == GK_TRUTH ||
           (gk_fits_float(block->a.type) && gk_fits_float(block->b.type)) ||
           (profile->whole && profile->lowest > -0x1p24 && profile->highest < 0x1p24);
}

// Sets whether the float32 loop must be guarded (metric/guard.h), and the least sum to trust.
static void plan_guard(const gk_profile *profile, gk_block *block) {
    const gk_metric *metric = &block->metric;
    const gk_step_kind step = metric->step;
    const bool linear = step == GK_ABS || step == GK_BRAYCURTIS; // In the difference.
    const double power = metric->finish == GK_POWER_ROOT ? metric->p : linear ? 1 : 2;
    const bool whole = profile->whole && !has_unit_rows(metric);
    const bool bounded = whole && fmax(fabs(profile->lowest), fabs(profile->highest)) < 0x1p20;
    // Each term may lose 2^-126 times its weight, and a subnormal difference its whole power.
    const bool underflows = !whole && step != GK_CANBERRA && (power != 1 || metric->weighted);
    const double lost = exp2(-126 * fmin(power, 1)) * fmax(metric->weights.greatest, 1);
    block->least_sum = underflows ? (float)(0x1p24 * lost * (double)block->features) : 0;

    // A plain sum of differences overflows only if the distance does. The others here are bounded.
    const bool plain =
        step == GK_ABS && metric->finish == GK_SUM && !metric->weighted && !metric->skips;
    const bool counts = step == GK_MAX || step == GK_UNEQUAL || step == GK_OVERLAP ||
                        metric->preparation == GK_TRUTH;
    const bool normalised = has_unit_rows(metric) && !metric->skips && !metric->weighted;
    block->guarded =
        !(plain || counts || normalised || (bounded && power <= 2 && metric->step_sums <= 2));
}

static gk_choice weigh_elementwise(const chooser *choosing, const gk_profile *profile) {
    const gk_rates *rates = &choosing->plan->rates;
    gk_block *block = choosing->block;
    const double cost = gk_step_cost(rates->steps + GK_DOUBLE_LOOP, &block->metric);
    const gk_choice wide = weigh_both_tiles(choosing, GK_DOUBLE_LOOP, (effort){cost, 1, 1, 0, 0});
    if (!can_use_floats(block, profile)) return wide;
    plan_guard(profile, block);
    const effort work = {gk_step_cost(rates->steps + GK_FLOAT_LOOP, &block->metric), 1, 1,
                         block->guarded ? rates->guard_seconds : 0,
                         block->epilogue.single ? 0 : block->metric.sums};
    const gk_choice narrow = weigh_both_tiles(choosing, GK_FLOAT_LOOP, work);
    // Tests force these engines in order to reach the float32 loop at any size.
    const bool forced = choosing->plan->forced == (narrow.thin ? GK_THIN : GK_DIRECT);
    return forced && narrow.seconds < INFINITY ? narrow : faster(wide, narrow);
}

static gk_choice weigh_bits(const chooser *choosing) {
    const gk_block *block = choosing->block;
    gk_planes sums[GK_MAX_SUMS];
    if (!gk_plan_planes(&block->metric, block->top, sums)) return UNABLE;
    int planes = 0, growth = 1;
    for (const gk_planes *sum = sums; sum < sums + block->metric.sums; sum++) {
        planes += sum->planes;
        growth = (int)gk_max(growth, sum->planes * gk_abs(sum->ratio));
    }
    effort work = {planes, planes, growth, 0, block->metric.sums > 1 ? block->metric.sums : 0};
    if (choosing->plan->rates.meeting_seconds > 0 && gk_suits_fragments(block)) {
        // A fragment takes as long as a tile's whole granule, and the finish as one meeting.
        const int64_t granule = choosing->plan->rates.loops[GK_BITS_LOOP].granule;
        work.cost *= (double)gk_ceil_div(block->features, GK_FRAGMENT_BITS) /
                     (double)gk_ceil_div(block->features, granule);
        work.meetings = 1;
    } else if (gk_suits_gap_tiles(block)) {
        work.meetings = 0;
    }
    return weigh(choosing, GK_BITS_LOOP, work);
}

static gk_choice weigh_tables(const chooser *choosing) {
    const gk_block *block = choosing->block;
    const gk_metric *metric = &block->metric;
    if (!metric->weighted || choosing->plan->rates.loops[GK_TABLE_LOOP].rate == 0) return UNABLE;
    const int limbs = gk_plan_limbs(metric, block->epilogue.single).count;
    gk_tables sums[GK_MAX_SUMS];
    if (limbs == 0 || !gk_plan_tables(metric, block->lowest, block->top, sums)) return UNABLE;
    int products = 0, planes = 0;
    for (const gk_tables *sum = sums; sum < sums + metric->sums; sum++) {
        products += sum->planes * (sum->counts ? 1 : limbs);
        planes += sum->planes;
    }
    planes = (int)gk_max(products + planes, 1);
    if (block->nested && block->a.count == block->b.count)
        planes -= planes / 2; // They are one side.
    const effort work = {gk_max(products, 1), planes, 1, 0, metric->sums * limbs};
    return weigh(choosing, GK_TABLE_LOOP, work);
}

// The best exact loop for whole numbers. Sets the block's codes.
static gk_choice weigh_integers(const chooser *choosing, gk_profile profile) {
    gk_block *block = choosing->block;
    const gk_metric *metric = &block->metric;
    const gk_step_kind step = metric->step;
    if (profile.lowest > profile.highest) profile.lowest = profile.highest = 0; // All missing.
    if (step == GK_DICE || step == GK_OVERLAP || step == GK_KING_COUNTS ||
        metric->finish == GK_SHARED_ANGLE) {
        if (profile.lowest < 0) return UNABLE;
        profile.lowest = 0; // These steps multiply values, so the codes must be those values.
    }
    if (profile.highest - profile.lowest > UINT16_MAX || fabs(profile.lowest) > 0x1p52)
        return UNABLE;
    block->lowest = profile.lowest;
    const int top = block->top = (int)fmax(profile.highest - profile.lowest, 1);

    gk_choice best = weigh_tables(choosing);
    if (!gk_is_selection(metric)) return best;
    best = faster(best, weigh_bits(choosing));
    if (metric->skips) return best;
    if (step == GK_ABS && top <= UINT8_MAX)
        return faster(best, weigh(choosing, GK_BYTE_ABS_LOOP, (effort){1, 1, top, 0, 0}));
    if (step != GK_SQUARE) return best;
    if (top > UINT8_MAX) return weigh(choosing, GK_SHORT_SQUARE_LOOP, (effort){1, 1, 1, 0, 0});
    return faster(best, weigh(choosing, GK_BYTE_SQUARE_LOOP, (effort){1, 1, top * top, 0, 0}));
}

static gk_choice weigh_gram(const chooser *choosing) {
    const gk_block *block = choosing->block;
    const gk_metric *metric = &block->metric;
    const bool suits =
        metric->step == GK_SQUARE || metric->step == GK_SPLIT_SQUARE || metric->is_dot;
    if (!suits || metric->skips || metric->finish == GK_WHOLE_DOT || isnan(metric->weights.least))
        return UNABLE;
    const effort work = {1, 1, 1, 0, 0};
    return faster(weigh(choosing, GK_GRAM_DOUBLE_LOOP, work),
                  block->epilogue.single ? weigh(choosing, GK_GRAM_FLOAT_LOOP, work) : UNABLE);
}

// Normalised and projected values are fractions, whatever they were made from. A product of whole
// numbers reaches the exact loops only by another formula.
static bool takes_no_codes(const gk_metric *metric) {
    return gk_maps_rows(metric) || metric->step == GK_SPLIT_SQUARE || metric->step == GK_PRODUCT;
}

static bool is_boolean(const gk_block *block) {
    return block->metric.preparation == GK_TRUTH ||
           (gk_is_boolean(block->a.type) && gk_is_boolean(block->b.type));
}

// What the types alone say of the values, as far as the float32 loop's guard cares.
static gk_profile profile_of_types(const gk_block *block) {
    const bool whole = gk_fits_short(block->a.type) && gk_fits_short(block->b.type);
    return (gk_profile){whole, INT16_MIN, UINT16_MAX};
}

bool gk_is_worth_inspecting(const gk_plan *plan, gk_block *block) {
    const gk_rates *rates = &plan->rates;
    if (block->features == 0 || plan->forced == GK_DIRECT || plan->forced == GK_THIN) return false;
    if (takes_no_codes(&block->metric) || is_boolean(block)) return false;
    if (plan->forced != GK_ANY_ENGINE) return true;
    // The range of codes is known, and that of a few rows beside them soon found.
    if (gk_is_coded((block->a.count > block->b.count ? block->a : block->b).type)) return true;
    if (gk_min(block->a.count, block->b.count) <= rates->thin_rows && !gk_is_byte(block->b.type))
        return false;

    const chooser choosing = {plan, block, 0};
    const gk_profile typed = profile_of_types(block);
    const gk_choice direct = weigh_elementwise(&choosing, &typed);
    const gk_profile smallest = {true, 0, 1};
    const gk_choice gram = weigh_gram(&choosing);
    const gk_choice exact =
        faster(weigh_integers(&choosing, smallest), weigh_elementwise(&choosing, &smallest));
    // Weighted sums are owed no exactness, so the guarded product needs no inspection for them.
    const double without =
        block->metric.weighted ? fmin(direct.seconds, gram.seconds) : direct.seconds;
    const double values = (double)(block->b.count + !block->nested * block->a.count);
    const double reading =
        rates->loops[direct.loop].pack_seconds * values * (double)block->features;
    const double tries = gk_is_integer(block->b.type) ? 1 : 2; // Floats are often fractions.
    return faster(gram, exact).seconds + tries * (rates->inspect_seconds + reading) < without;
}

// The best loop that the values allow besides the elementwise ones.
static gk_choice weigh_products(const chooser *choosing, const gk_profile *profile) {
    const gk_metric *metric = &choosing->block->metric;
    if (!profile) return metric->weighted ? weigh_gram(choosing) : UNABLE;
    if (!profile->whole) return weigh_gram(choosing);
    // Plain sums of whole numbers of up to 16 bits are owed exact results.
    const bool owed = !metric->weighted && profile->highest - profile->lowest <= UINT16_MAX;
    return faster(weigh_integers(choosing, *profile), owed ? UNABLE : weigh_gram(choosing));
}

gk_choice gk_plan_engine(const gk_plan *plan, const gk_profile *profile, unsigned excluded,
                         gk_block *block) {
    const gk_profile fractions = {.whole = false}, booleans = {true, 0, 1};
    const gk_profile typed = profile_of_types(block);
    if (takes_no_codes(&block->metric))
        profile = &fractions;
    else if (is_boolean(block))
        profile = &booleans;

    const chooser choosing = {plan, block, excluded};
    gk_choice best = {GK_DOUBLE_LOOP, 0, 1,
                      gk_step_cost(plan->rates.steps + GK_DOUBLE_LOOP, &block->metric), false};
    if (block->features > 0) {
        const gk_choice direct = weigh_elementwise(&choosing, profile ? profile : &typed);
        best = faster(direct, weigh_products(&choosing, profile));
        if (plan->forced != GK_ANY_ENGINE && gk_engine_of(best.loop) != plan->forced) best = direct;
    }
    block->loop = best.loop;
    block->cost = best.cost;
    block->thin = best.thin;
    block->guarded =
        gk_engine_of(best.loop) == GK_GRAM || (best.loop == GK_FLOAT_LOOP && block->guarded);
    if (gk_engine_of(best.loop) == GK_DIRECT || block->guarded) block->lowest = block->top = 0;
    return best;
}

bool gk_is_worth_recoding(const gk_plan *plan, const gk_profile *profile, gk_block block) {
    if (block.metric.step != GK_UNEQUAL || block.features == 0) return false;
    const gk_profile letters = {true, 1, 4}; // A guess. No narrower range is worth recoding.
    const gk_choice given = gk_plan_engine(plan, profile, 0, &block),
                    coded = gk_plan_engine(plan, &letters, 0, &block);
    if (gk_engine_of(coded.loop) == GK_DIRECT) return false;
    if (plan->forced != GK_ANY_ENGINE) return gk_engine_of(given.loop) == GK_DIRECT;
    const double rows = (double)(block.b.count + !block.nested * block.a.count);
    const double recoding =
        rows * (double)block.features * plan->rates.recode_seconds[gk_is_byte(block.b.type)];
    return coded.seconds + plan->rates.inspect_seconds + recoding < given.seconds;
}

gk_block gk_as_one_block(const gk_plan *plan, const gk_job *job, const gk_metric *metric) {
    const gk_array *a = &job->a.values, *b = &job->b.values;
    return (gk_block){
        .metric = *metric,
        .a = {.count = a->shape[0], .type = a->type},
        .b = {.count = b->shape[0], .type = b->type},
        .nested = job->self,
        .features = metric->features,
        .epilogue = {.skip = plan->triangle ? 0 : GK_ALL_PAIRS, .single = plan->single},
        .spare = INT64_MAX,
    };
}

gk_choice gk_plan_as_one_block(const gk_plan *plan, const gk_job *job, const gk_metric *metric,
                               const gk_profile *profile) {
    gk_plan roomy = *plan;
    roomy.pack_bytes = roomy.sum_bytes = INT64_MAX;
    gk_block block = gk_as_one_block(plan, job, metric);
    return gk_plan_engine(&roomy, profile, 0, &block);
}
