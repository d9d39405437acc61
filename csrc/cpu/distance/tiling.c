#include "cpu/distance/tiling.h"

// The panel is left to the instruction set, and the planes to the block.
static const gk_packing LAYOUTS[GK_BITS_LOOP + 1] = {
    [GK_GENERAL_LOOP] = {.item = 8, .word = 8, .granule = 1},
    [GK_FLOAT_LOOP] = {.item = 4, .word = 4, .granule = 1},
    [GK_DOUBLE_LOOP] = {.item = 8, .word = 8, .granule = 1},
    [GK_BYTE_ABS_LOOP] = {.item = 1, .word = 8, .granule = 8},
    [GK_BYTE_SQUARE_LOOP] = {.item = 1, .word = 4, .granule = 4},
    [GK_BITS_LOOP] = {.item = 1, .word = 8, .granule = 64},
};

static const double PACK_SECONDS = 0.3e-9; // For a value.
static const double PAIR_SECONDS = 1e-9;   // To clear, join and finish its sums.

// A float64 sum is a run of at most 64 terms in a lane, at most 512 runs in a slice, and slices
// added without loss. That is at most 7e-14 of the sum of magnitudes.
enum { SLICE_RUNS = 512 };

void gk_cpu_describe(const gk_call *call, gk_traits *traits) {
    const gk_cpu_kernels *kernels = gk_kernels_of(call);
    *traits =
        (gk_traits){.panel = 2 * kernels->vector / 4, .inspect_seconds = 0.3e-6, .thin_rows = 4};
    for (int loop = 0; loop <= GK_BITS_LOOP; loop++) {
        traits->loops[loop].rate = kernels->rates[loop] * call->threads;
        traits->loops[loop].seconds = LAYOUTS[loop].item == 1 ? 1e-6 : 0.5e-6;
        traits->loops[loop].granule = LAYOUTS[loop].granule;
        traits->loops[loop].lead_in = (int64_t)(kernels->rates[loop] * PAIR_SECONDS);
    }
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

// A processor has XOR, so sums that differ need no row's dot with itself.
static void plan_bits(const gk_block *block, gk_tiling *tiling) {
    tiling->passes = 0;
    int64_t planes = 0;
    for (int which = 0; which < block->metric.sums; which++) {
        const gk_planes *sum = block->planes + which;
        const gk_kernel kernel = tiling->kernels->terms[sum->differs ? GK_BITS_XOR : GK_BITS_AND];
        if (sum->lead > 0)
            tiling->pass[tiling->passes++] =
                (gk_pass){kernel, sum->lead, which, sum->scale * sum->ratio};
        tiling->pass[tiling->passes++] =
            (gk_pass){kernel, sum->planes - sum->lead, which, sum->scale};
        for (int plane = 0; plane < sum->planes; plane++, planes++) {
            tiling->sets[0][planes] = sum->a[plane];
            tiling->sets[1][planes] = sum->b[plane];
            tiling->alike &= sum->a[plane] == sum->b[plane];
        }
    }
    tiling->layout.planes = gk_max(planes, 1);
    if (planes == 0) tiling->sets[0][0] = tiling->sets[1][0] = 0;
}

// Sets the kernels and the layout for the block's own loop. Returns the seconds for a term.
static double plan_panels(const gk_block *block, gk_tiling *tiling) {
    const gk_cpu_kernels *kernels = tiling->kernels;
    const gk_metric *metric = &block->metric;
    gk_packing *layout = &tiling->layout;
    *layout = LAYOUTS[block->loop];
    layout->panel = 2 * kernels->vector / layout->word;
    layout->planes = 1;
    tiling->bits = block->loop == GK_BITS_LOOP;
    tiling->alike = block->nested;
    tiling->passes = 1;
    tiling->pass[0] = (gk_pass){.planes = 1, .factor = 1};
    double cost = 1;
    if (tiling->bits) {
        plan_bits(block, tiling);
        cost = (double)layout->planes;
    } else if (block->loop == GK_GENERAL_LOOP) {
        tiling->pass[0].kernel = kernels->general[metric->step][metric->skips];
        cost = gk_step_cost(metric);
    } else {
        tiling->pass[0].kernel = kernels->terms[term_of(block)];
    }
    tiling->run = GK_RUN_BYTES / (layout->word * layout->planes) * layout->granule;
    return cost / kernels->rates[block->loop];
}

static double thin_seconds(const gk_block *block, const gk_tiling *tiling) {
    return gk_step_cost(&block->metric) / tiling->kernels->rates[GK_GENERAL_LOOP];
}

// With few rows on a side, panels would be mostly padding. The thin kernels have none, and are as
// accurate as any loop.
static bool is_thin_faster(const gk_call *call, const gk_block *block, const gk_tiling *tiling,
                           double term_seconds) {
    const gk_metric *metric = &block->metric;
    const int64_t a = block->a.count, b = block->b.count, panel = tiling->layout.panel;
    const bool forced = call->engine == GK_BYTES || call->engine == GK_BITS;
    if (gk_min(a, b) > 8 || metric->step == GK_SPLIT_SQUARE || forced) return false;
    const gk_rows *longer = a > b ? &block->a : &block->b;
    // Short rows are taken a value at a time, which only beats packing them for a single use.
    if (block->features < 16)
        return gk_min(a, b) == 1 && gk_step_cost(metric) <= 2 &&
               gk_needs_no_packing(metric, longer);
    if (longer->count > 8 && gk_reads_down(longer, block->features)) return false;

    const double pairs = (double)(a * b) / (block->nested && a == b ? 2 : 1);
    const double thin =
        pairs * (thin_seconds(block, tiling) + 4 * PAIR_SECONDS / (double)block->features) +
        (double)(a + b) * PACK_SECONDS / 2;
    const double pack_seconds = PACK_SECONDS / (tiling->layout.item == 1 ? 3 : 1);
    const double tiled = (double)(gk_round_up(a, GK_STRIP) * gk_round_up(b, panel)) * term_seconds +
                         (double)(gk_round_up(a, panel) + gk_round_up(b, panel)) * pack_seconds;
    return thin <= tiled;
}

static double plan_thin(const gk_block *block, gk_tiling *tiling) {
    const gk_metric *metric = &block->metric;
    tiling->layout = (gk_packing){.item = 8, .word = 8, .granule = 1, .panel = 1, .planes = 1};
    tiling->bits = false;
    tiling->alike = block->nested;
    tiling->passes = 1;
    tiling->pass[0] = (gk_pass){tiling->kernels->thin[metric->step][metric->skips], 1, 0, 1};
    tiling->run = GK_LINE / 2;
    return thin_seconds(block, tiling);
}

// The most whole panels within `limit` rows that `count` rows can use.
static int64_t fit(int64_t count, int64_t limit, int64_t panel) {
    return gk_min(count + panel - 1, gk_min(limit, GK_BAND)) & -panel;
}

void gk_plan_tiles(const gk_call *call, const gk_block *block, gk_tiling *tiling) {
    tiling->kernels = gk_kernels_of(call);
    double term_seconds = plan_panels(block, tiling);
    if (is_thin_faster(call, block, tiling, term_seconds)) term_seconds = plan_thin(block, tiling);

    // Square where it can be; the side that is short leaves its room to the other.
    const int64_t a = block->a.count, b = block->b.count, panel = tiling->layout.panel;
    const int64_t features = gk_max(block->features, 1), area = GK_TILE_SUMS / block->metric.sums;
    const int64_t room =
        GK_TILE_BYTES / gk_packed_bytes(&tiling->layout, gk_min(features, tiling->run));
    const int64_t rows = fit(a, gk_min(area / 64, room / 2), panel);
    tiling->columns = fit(b, gk_min(area / rows, room - rows), panel);
    tiling->rows = fit(a, gk_min(area / tiling->columns, room - tiling->columns), panel);
    tiling->down = gk_ceil_div(a, tiling->rows);
    tiling->across = gk_ceil_div(b, tiling->columns);

    // Slices keep tasks short enough to interrupt, and shorter still if tiles are too few to share.
    const double pairs = (double)(gk_min(a + GK_STRIP - 1, tiling->rows) * tiling->columns);
    const double tiles = (double)(tiling->down * tiling->across);
    const double feature_seconds =
        pairs * term_seconds + (double)(tiling->rows + tiling->columns) * PACK_SECONDS;
    const double runs = (tiles < 64 ? 0.25e-3 : 4e-3) / (feature_seconds * (double)tiling->run);
    tiling->slice = gk_min((int64_t)runs + 1, SLICE_RUNS) * tiling->run;
    tiling->slice_seconds =
        (double)gk_min(features, tiling->slice) * feature_seconds + pairs * PAIR_SECONDS;
    tiling->seconds = tiles * ((double)features * feature_seconds + pairs * PAIR_SECONDS);
}
