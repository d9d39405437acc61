#include "core/distance/engine.h"

static const struct {
    gk_engine engine;
    double bytes;     // Of a packed value; for bits, of each plane.
    int64_t features; // The most that one run takes, for accuracy or before a sum can overflow.
} LOOPS[GK_LOOPS] = {
    [GK_GENERAL_LOOP] = {GK_DIRECT, 8, 1 << 22},    [GK_FLOAT_LOOP] = {GK_DIRECT, 4, 1 << 22},
    [GK_DOUBLE_LOOP] = {GK_DIRECT, 8, 1 << 22},     [GK_BYTE_ABS_LOOP] = {GK_BYTES, 1, 1 << 30},
    [GK_BYTE_SQUARE_LOOP] = {GK_BYTES, 1, 1 << 30}, [GK_BITS_LOOP] = {GK_BITS, 0.125, 1 << 30},
    [GK_GRAM_FLOAT_LOOP] = {GK_GRAM, 4, 1 << 15},   [GK_GRAM_DOUBLE_LOOP] = {GK_GRAM, 8, 1 << 22},
};

gk_loop gk_direct_loop(const gk_metric *metric, gk_type a, gk_type b, bool single) {
    if (metric->weighted || metric->skips || !gk_is_tuned(metric->step)) return GK_GENERAL_LOOP;
    // Rounding to float32 must lose nothing, unless the bound is absolute and rows have length 1.
    const bool narrow = metric->finish == GK_ANGLE || (gk_fits_float(a) && gk_fits_float(b));
    return single && narrow ? GK_FLOAT_LOOP : GK_DOUBLE_LOOP;
}

typedef struct {
    gk_loop loop;
    double seconds; // Infinite if the loop cannot run.
    int64_t stretch;
} candidate;

typedef struct {
    const gk_traits *traits;
    int64_t room;
    gk_engine forced;
    const gk_block *block;
} choice;

// `planes` is 1 but for bits; `growth` is the most that one feature adds to an integer sum.
static candidate weigh(const choice *choosing, gk_loop loop, int planes, int growth) {
    const gk_traits *traits = choosing->traits;
    const gk_block *block = choosing->block;
    const candidate unable = {loop, INFINITY, 0};
    double rate = traits->loops[loop].rate / planes;
    if (rate == 0) return unable;
    if (loop == GK_GENERAL_LOOP) rate /= gk_step_cost(&block->metric);

    const double rows = (double)gk_round_up(block->a.count, traits->panel);
    const double columns = (double)gk_round_up(block->b.count, traits->panel);
    const double pairs = rows * columns - (block->sink.skip >= 0 ? rows * rows / 2 : 0);
    const int64_t granule = traits->loops[loop].granule, unit = gk_max(granule, 16);
    const int64_t features = gk_round_up(block->features, granule);

    double most = (double)choosing->room / ((rows + columns) * LOOPS[loop].bytes * planes);
    if (most < (double)gk_min(features, unit) && LOOPS[loop].engine != GK_DIRECT) return unable;
    if (traits->step_seconds > 0) most = fmin(most, traits->step_seconds * rate / pairs);
    int64_t stretch = (int64_t)fmin(most, (double)LOOPS[loop].features / growth);
    if (stretch < features) { // Equal runs of whole granules.
        const int64_t runs = gk_ceil_div(features, gk_max(stretch / unit, 1) * unit);
        stretch = gk_round_up(gk_ceil_div(features, runs), unit);
    }

    const double terms = pairs * ((double)features + (double)traits->loops[loop].lead_in / planes);
    const double values = (block->nested ? columns : rows + columns) * (double)features;
    const double seconds = traits->loops[loop].seconds * (double)gk_ceil_div(features, stretch) +
                           traits->loops[loop].packing * values + terms / rate;
    const double favour = LOOPS[loop].engine == choosing->forced ? 1e-12 : 1;
    return (candidate){loop, seconds * favour, stretch};
}

static candidate faster(candidate a, candidate b) {
    return b.seconds < a.seconds ? b : a;
}

// The best integer loop for codes 0..top. Leaves the planes for bits in `planes`.
static candidate weigh_integers(const choice *choosing, int top, gk_planes *planes) {
    const gk_metric *metric = &choosing->block->metric;
    candidate best = {GK_BITS_LOOP, INFINITY, 0};
    if (gk_plan_planes(metric, top, planes)) {
        int count = 0;
        for (int which = 0; which < metric->sums; which++) count += planes[which].planes;
        best = weigh(choosing, GK_BITS_LOOP, count, planes->planes * (int)gk_abs(planes->ratio));
    }
    if (metric->skips) return best;
    if (metric->step == GK_ABS) return faster(best, weigh(choosing, GK_BYTE_ABS_LOOP, 1, top));
    if (metric->step != GK_SQUARE) return best;
    return faster(best, weigh(choosing, GK_BYTE_SQUARE_LOOP, 1, top * top));
}

static candidate weigh_gram(const choice *choosing) {
    const gk_block *block = choosing->block;
    const candidate unable = {GK_GRAM_DOUBLE_LOOP, INFINITY, 0};
    if (block->metric.step != GK_SQUARE || block->metric.skips) return unable;
    return faster(weigh(choosing, GK_GRAM_DOUBLE_LOOP, 1, 1),
                  block->sink.single ? weigh(choosing, GK_GRAM_FLOAT_LOOP, 1, 1) : unable);
}

static gk_status inspect(gk_call *call, const gk_block *block, gk_profile *profile) {
    const gk_distance_ops *ops = call->backend->distance;
    *profile = (gk_profile){true, INFINITY, -INFINITY};
    GK_TRY(ops->inspect(call, &block->metric, &block->b, block->features, profile));
    if (profile->whole && !block->nested)
        GK_TRY(ops->inspect(call, &block->metric, &block->a, block->features, profile));
    if (profile->lowest > profile->highest) profile->lowest = profile->highest = 0; // All missing.
    return GK_OK;
}

static double price_of_inspection(const choice *choosing) {
    const gk_traits *traits = choosing->traits;
    const gk_block *block = choosing->block;
    if (choosing->forced != GK_ANY_ENGINE) return 0;
    if (gk_min(block->a.count, block->b.count) <= traits->thin_rows && block->b.type > GK_U8)
        return INFINITY;
    const double values = (double)(block->b.count + !block->nested * block->a.count);
    const double reading = traits->loops[block->direct].packing * values * (double)block->features;
    const double tries = gk_is_integer(block->b.type) ? 1 : 2; // Floats are often fractions.
    return tries * (traits->inspect_seconds + reading);
}

// Improves on `best` where the block's values allow.
static gk_status consider_values(gk_call *call, const choice *choosing, gk_block *block,
                                 candidate *best) {
    const gk_metric *metric = &block->metric;
    const candidate gram = weigh_gram(choosing);
    if (metric->weighted || block->b.maps) {
        *best = faster(*best, gram);
        return GK_OK;
    }

    gk_profile profile = {true, 0, 1};
    if (metric->preparation != GK_TRUTH && (block->a.type != GK_BOOL || block->b.type != GK_BOOL)) {
        const double hope = faster(gram, weigh_integers(choosing, 1, block->planes)).seconds;
        if (hope + price_of_inspection(choosing) >= best->seconds) return GK_OK;
        GK_TRY(inspect(call, block, &profile));
    }
    if (!profile.whole) { // Whole numbers stay off the inexact product.
        *best = faster(*best, gram);
        return GK_OK;
    }
    if (metric->step == GK_DICE) { // It multiplies values, so codes must be those values.
        if (profile.lowest < 0 || profile.highest > 1) return GK_OK;
        profile.lowest = 0;
    }
    if (profile.highest - profile.lowest > 255 || fabs(profile.lowest) > 0x1p52) return GK_OK;
    block->lowest = profile.lowest;
    block->top = (int)fmax(profile.highest - profile.lowest, 1);
    *best = faster(*best, weigh_integers(choosing, block->top, block->planes));
    return GK_OK;
}

gk_status gk_choose_loop(gk_call *call, const gk_traits *traits, int64_t room, gk_block *block,
                         int64_t *stretch) {
    const choice choosing = {traits, room, call->engine, block};
    candidate best = {GK_GENERAL_LOOP, 0, 1};
    if (block->features > 0) {
        block->direct =
            gk_direct_loop(&block->metric, block->a.type, block->b.type, block->sink.single);
        best = weigh(&choosing, block->direct, 1, 1);
        const candidate safe = best;
        if (call->engine != GK_DIRECT) GK_TRY(consider_values(call, &choosing, block, &best));
        if (call->engine != GK_ANY_ENGINE && LOOPS[best.loop].engine != call->engine) best = safe;
        // A guarded loop may hand its features back to the direct one.
        if (LOOPS[best.loop].engine == GK_GRAM) best.stretch = gk_min(best.stretch, safe.stretch);
    }
    block->loop = best.loop;
    *stretch = best.stretch;
    call->engines |= 1U << LOOPS[best.loop].engine;
    return GK_OK;
}
