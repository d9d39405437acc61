#include "cpu/distance/tiling.h"

const gk_packing gk_packings[GK_LOOPS] = {
    [GK_FLOAT_LOOP] = {.item = 4, .word = 4, .granule = 1},
    [GK_DOUBLE_LOOP] = {.item = 8, .word = 8, .granule = 1},
    [GK_BYTE_ABS_LOOP] = {.item = 1, .word = 8, .granule = 8},
    [GK_BYTE_SQUARE_LOOP] = {.item = 1, .word = 4, .granule = 4},
    [GK_BITS_LOOP] = {.item = 1, .word = 8, .granule = 64},
};

const gk_packing gk_thin_packing = {.item = 8, .word = 8, .granule = 1, .panel = 1, .planes = 1};

// A float64 sum is a run of at most 64 terms in a lane, at most 512 runs in a split, and splits
// added without loss. That is at most 7e-14 of the sum of magnitudes.
enum { SPLIT_RUNS = 512 };

static bool is_tuned(const gk_metric *metric) {
    return (metric->step == GK_ABS || metric->step == GK_SQUARE) && !metric->weighted &&
           !metric->skips;
}

static gk_term term_of(const gk_block *block) {
    const bool square = block->metric.step == GK_SQUARE;
    switch (block->loop) {
    case GK_FLOAT_LOOP: return square ? GK_FLOAT_SQUARE : GK_FLOAT_ABS;
    case GK_DOUBLE_LOOP: return square ? GK_DOUBLE_SQUARE : GK_DOUBLE_ABS;
    case GK_BYTE_ABS_LOOP: return GK_BYTE_ABS;
    default: return block->top < 128 ? GK_SMALL_SQUARE : GK_BYTE_SQUARE;
    }
}

// Whether the planes come in pairs of which a feature can count in only one.
static bool pair_up(const gk_planes *sum, int first, int end) {
    for (int plane = first; plane + 1 < end; plane += 2)
        if (sum->a[plane] & sum->a[plane + 1]) return false;
    return !sum->differs && (end - first) % 2 == 0;
}

// Adds planes [first, end) of a sum to the `*planes` that are there. A processor has XOR, so sums
// that differ need no row's dot with itself.
static void add_group(const gk_planes *sum, int which, int first, int end, int64_t *planes,
                      gk_cpu_tiling *tiling) {
    const int count = end - first;
    const bool paired = !tiling->layout.by_byte && pair_up(sum, first, end);
    const gk_term term = sum->differs ? GK_BITS_XOR : paired ? GK_BITS_EITHER : GK_BITS_AND;
    const double factor = sum->scale * (first < sum->lead ? sum->ratio : 1);
    tiling->groups[tiling->group_count++] =
        (gk_plane_group){tiling->kernels->terms[term], count, which, factor};
    for (int i = 0; i < count; i++) {
        const int64_t place = *planes + (paired ? i / 2 + i % 2 * (count / 2) : i);
        tiling->sets[0][place] = sum->a[first + i] | (sum->counts ? GK_UNWEIGHTED : 0);
        tiling->sets[1][place] = sum->b[first + i] | (sum->counts ? GK_UNWEIGHTED : 0);
        tiling->alike &= sum->a[first + i] == sum->b[first + i];
    }
    *planes += count;
}

// Among three codes with gaps, a sum of |x - y| or (x - y)^2 starts with four planes of thresholds.
// A look-up does their work from the two bits of each code. Returns how many planes that replaced.
static int add_code_group(const gk_block *block, const gk_planes *sum, int64_t *planes,
                          gk_cpu_tiling *tiling) {
    const gk_metric *metric = &block->metric;
    const bool thresholds = metric->step == GK_ABS || metric->step == GK_SQUARE;
    if (!tiling->layout.by_byte || !thresholds || !metric->skips || block->top != 2) return 0;
    const double factor = sum->scale * sum->ratio;
    tiling->groups[tiling->group_count++] =
        (gk_plane_group){tiling->kernels->terms[GK_CODE_ABS], 2, 0, factor};
    for (gk_side side = GK_A; side <= GK_B; side++) {
        tiling->sets[side][0] = 1 << 0 | 1 << 2; // The codes for which bit 0 of code + 1 is set,
        tiling->sets[side][1] = 1 << 1 | 1 << 2; // and bit 1.
    }
    *planes = 2;
    return 4;
}

static void plan_bits(const gk_block *block, gk_cpu_tiling *tiling) {
    gk_planes sums[GK_MAX_SUMS];
    gk_plan_planes(&block->metric, block->top, sums);
    tiling->group_count = 0;
    int64_t planes = 0;
    for (int which = 0; which < block->metric.sums; which++) {
        const gk_planes *sum = sums + which;
        const int first = which == 0 ? add_code_group(block, sum, &planes, tiling) : 0;
        if (first < sum->lead) add_group(sum, which, 0, sum->lead, &planes, tiling);
        const int rest = (int)gk_max(first, sum->lead);
        if (rest < sum->planes) add_group(sum, which, rest, sum->planes, &planes, tiling);
    }
    tiling->layout.planes = gk_max(planes, 1);
    if (planes == 0) tiling->sets[0][0] = tiling->sets[1][0] = 0;
}

// Sets the kernels and the layout for the block's own loop. Returns the seconds for a term.
static double plan_panels(const gk_block *block, gk_cpu_tiling *tiling) {
    const gk_cpu_kernels *kernels = tiling->kernels;
    const gk_metric *metric = &block->metric;
    gk_packing *layout = &tiling->layout;
    *layout = gk_packings[block->loop];
    tiling->bits = block->loop == GK_BITS_LOOP;
    layout->by_byte = tiling->bits && kernels->looks_up_bits;
    layout->panel = layout->by_byte ? kernels->vector : 2 * kernels->vector / layout->word;
    layout->planes = 1;
    tiling->alike = block->nested;
    tiling->group_count = 1;
    tiling->groups[0] = (gk_plane_group){.planes = 1, .factor = 1};

    if (tiling->bits) {
        plan_bits(block, tiling);
    } else if (block->loop == GK_DOUBLE_LOOP && !is_tuned(metric)) {
        tiling->groups[0].kernel = kernels->general[metric->step][metric->skips];
    } else if (block->loop == GK_FLOAT_LOOP && !is_tuned(metric)) {
        tiling->groups[0].kernel = (*kernels->general_float)[metric->step][metric->skips];
    } else {
        tiling->groups[0].kernel = kernels->terms[term_of(block)];
    }
    tiling->run = GK_RUN_BYTES / (layout->word * layout->planes) * layout->granule;
    return block->cost / tiling->rates[block->loop];
}

static double thin_seconds(const gk_block *block, const gk_cpu_tiling *tiling) {
    const double cost = gk_step_cost(gk_cpu.steps + GK_DOUBLE_LOOP, &block->metric);
    return fmax(cost, gk_cpu.thin_cost) / tiling->rates[GK_DOUBLE_LOOP];
}

// With few rows on a side, panels would be mostly padding. The thin kernels have none, and are as
// accurate as any loop.
static bool is_thin_faster(const gk_call *call, const gk_block *block, const gk_cpu_tiling *tiling,
                           double term_seconds) {
    const gk_metric *metric = &block->metric;
    const int64_t a = block->a.count, b = block->b.count, panel = tiling->layout.panel;
    const bool forced = call->engine == GK_BYTES || call->engine == GK_BITS;
    if (gk_min(a, b) > 8 || metric->step == GK_SPLIT_SQUARE || forced) return false;
    const gk_rows *longer = a > b ? &block->a : &block->b;
    // Short rows are taken a value at a time, which only beats packing them for a single use.
    if (block->features < 16)
        return gk_min(a, b) == 1 &&
               gk_step_cost(gk_cpu.steps + GK_DOUBLE_LOOP, metric) <= 2 * gk_cpu.thin_cost &&
               gk_needs_no_packing(metric, longer);
    if (longer->count > 8 && gk_reads_down(longer, block->features)) return false;

    const double pairs = (double)(a * b) / (block->nested && a == b ? 2 : 1);
    const double thin =
        pairs * (thin_seconds(block, tiling) + 4 * gk_cpu.pair_seconds / (double)block->features) +
        (double)(a + b) * gk_cpu.value_seconds / 2;
    const double pack_seconds =
        gk_cpu.value_seconds * (tiling->layout.item == 1 ? gk_cpu.code_share : 1);
    const double tiled = (double)(gk_round_up(a, GK_STRIP) * gk_round_up(b, panel)) * term_seconds +
                         (double)(gk_round_up(a, panel) + gk_round_up(b, panel)) * pack_seconds;
    return thin <= tiled;
}

static double plan_thin(const gk_block *block, gk_cpu_tiling *tiling) {
    const gk_metric *metric = &block->metric;
    tiling->layout = gk_thin_packing;
    tiling->bits = false;
    tiling->alike = block->nested;
    tiling->group_count = 1;
    tiling->groups[0] =
        (gk_plane_group){tiling->kernels->thin[metric->step][metric->skips], 1, 0, 1};
    tiling->run = GK_LINE / 2;
    return thin_seconds(block, tiling);
}

// The most whole panels within `limit` rows that `count` rows can use.
static int64_t fit(int64_t count, int64_t limit, int64_t panel) {
    return gk_min(count + panel - 1, gk_min(limit, GK_MOST_ROWS)) & -panel;
}

void gk_cpu_plan_tiles(const gk_call *call, const gk_block *block, gk_cpu_tiling *tiling) {
    tiling->kernels = gk_kernels_of(call);
    tiling->rates = tiling->kernels->rates.of;
    double term_seconds = plan_panels(block, tiling);
    if (is_thin_faster(call, block, tiling, term_seconds)) term_seconds = plan_thin(block, tiling);

    // Square where it can be; the side that is short leaves its room to the other.
    const int64_t a = block->a.count, b = block->b.count, panel = tiling->layout.panel;
    const int64_t features = gk_max(block->features, 1);
    const int64_t area = gk_max(GK_TILE_AREA / block->metric.sums,
                                GK_LEAST_AREA * gk_panels_at_once(&tiling->layout));
    const int64_t room =
        GK_TILE_BYTES / gk_packed_bytes(&tiling->layout, gk_min(features, tiling->run));
    const int64_t edge = gk_max(area / 64, 32); // Of a square, for the largest and the least area.
    const int64_t rows = fit(a, gk_min(gk_max(edge, panel), room / 2), panel);
    tiling->columns = fit(b, gk_min(area / rows, room - rows), panel);
    tiling->rows = fit(a, gk_min(area / tiling->columns, room - tiling->columns), panel);
    tiling->down = gk_ceil_div(a, tiling->rows);
    tiling->across = gk_ceil_div(b, tiling->columns);

    // Splits keep tasks short enough to interrupt, and shorter still if tiles are too few to share.
    const double pairs = (double)(gk_min(a + GK_STRIP - 1, tiling->rows) * tiling->columns);
    const double tiles = (double)(tiling->down * tiling->across);
    const double feature_seconds =
        pairs * term_seconds + (double)(tiling->rows + tiling->columns) * gk_cpu.value_seconds;
    const double runs = (tiles < 64 ? gk_cpu.scarce_split_seconds : gk_cpu.split_seconds) /
                        (feature_seconds * (double)tiling->run);
    tiling->split = gk_min((int64_t)runs + 1, SPLIT_RUNS) * tiling->run;
    tiling->split_seconds =
        (double)gk_min(features, tiling->split) * feature_seconds + pairs * gk_cpu.pair_seconds;
    tiling->seconds = tiles * ((double)features * feature_seconds + pairs * gk_cpu.pair_seconds);
}
