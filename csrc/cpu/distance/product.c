// The product loop: exact on codes, and guarded on floating-point values (docs/internals/guard.md).
//
// Both sides are packed whole, as [run][panel], before any tile starts. No result depends on the
// size of the tiles, and so none on the number of threads.
#include "core/distance/metric/guard.h"
#include "cpu/distance/kernels.h"
#include "cpu/pool.h"

// Any centre gives the same distances; one near the data keeps the norms, and so the errors, small.
// It is the mean of so many rows. negative_dot has none.
enum { CENTRE_ROWS = 32 };

typedef struct {
    const gk_rows *rows;
    int64_t padded, height, tasks; // Rows in whole panels; in a packing task; and how many such.
    char *values;
    gk_row_terms terms;
} operand;

typedef struct {
    gk_call *call;
    const gk_block *block;
    const gk_cpu_kernels *kernels;
    const gk_product_kernels *product;
    int64_t features, words; // Of a row. A value in two parts counts as one feature.
    double *centres, *factors;
    operand sides[2];
} product_loop;

static double rate_of(const gk_cpu_kernels *kernels, const gk_block *block) {
    return block->guarded ? kernels->rates.of[block->loop] : kernels->rates.byte_product;
}

// Of a value in two parts, the first holds its size and the last its weight.
static void frame_task(void *context, int64_t index) {
    const product_loop *work = context;
    const gk_block *block = work->block;
    const int64_t parts = gk_parts_of(&block->metric), first = index * GK_KC;
    const int64_t count = gk_min(GK_KC, work->features - first);
    double values[2 * GK_KC], *centres = work->centres + first;
    for (int64_t k = 0; k < count; k++) {
        centres[k] = 0;
        work->factors[first + k] =
            block->weights ? sqrt(block->weights[(first + k + 1) * parts - 1]) : 1;
    }
    for (int64_t sample = 0; !block->metric.is_dot && sample < CENTRE_ROWS; sample++) {
        const gk_rows row =
            gk_subrows(block->b, sample * block->b.count / CENTRE_ROWS, 1, first * parts);
        work->kernels->pack(block, &gk_thin_packing, NULL, &row, count * parts, NULL,
                            (char *)values);
        for (int64_t k = 0; k < count; k++)
            centres[k] += isfinite(values[k * parts]) ? values[k * parts] / CENTRE_ROWS : 0;
    }
}

// The run from word `first`, of the panel that starts at `row`.
static char *panel_at(const product_loop *work, gk_side side, int64_t row, int64_t first) {
    const operand *of = work->sides + side;
    const int64_t words = gk_min(GK_KC, work->words - first);
    return of->values + (first * of->padded + row * words) * work->product->word;
}

// Plain sums of whole numbers of up to 16 bits are owed exact results, which no threshold gives.
static bool is_owed_exactness(const gk_block *block, const gk_rows *rows, int64_t row) {
    if (block->metric.weighted || rows->maps) return false;
    for (int64_t k = 0; k < block->features; k++) {
        const double value = gk_raw(rows, row, k);
        if (!(fabs(value) <= UINT16_MAX) || value != (int)value) return false;
    }
    return true;
}

static void set_thresholds(const product_loop *work, const operand *of, int64_t row, int64_t end) {
    const gk_block *block = work->block;
    const bool narrow = block->loop == GK_GRAM_FLOAT_LOOP;
    // The roundings that one term can pass through, in the product's own precision.
    const int64_t run = gk_min(work->words, GK_KC);
    const int64_t depth =
        narrow ? gk_min(run, GK_SUBRUN) + (run - 1) / GK_SUBRUN : run + (work->words - 1) / GK_KC;
    const double tolerance = gk_product_tolerance(&block->metric, block->epilogue.single);
    for (; row < end; row++) {
        const bool owed = is_owed_exactness(block, of->rows, row);
        const double norm = of->terms.norms[row];
        double threshold = owed ? NAN : gk_product_error(narrow, depth, norm) / tolerance;
        if (block->metric.is_dot) { // No partial sum of two rows exceeds the greater norm.
            threshold = gk_dot_threshold(threshold, norm, owed && (!narrow || norm < 0x1p24));
            of->terms.norms[row] = 0;
        }
        of->terms.thresholds[row] = threshold;
    }
}

static void pack_task(void *context, int64_t index) {
    const product_loop *work = context;
    const gk_block *block = work->block;
    const gk_side side = index < work->sides[GK_B].tasks ? GK_B : GK_A;
    const operand *of = work->sides + side;
    const int64_t row = (side == GK_B ? index : index - work->sides[GK_B].tasks) * of->height;
    const int64_t count = gk_min(of->height, of->rows->count - row);
    const int64_t granule = work->product->granule, run = GK_KC * granule;
    double norms[GK_MC];
    gk_wide totals[GK_MC] = {0};
    for (int64_t first = 0; first < work->features; first += run) {
        gk_product_packing job = {
            .block = block,
            .side = side,
            .rows = gk_subrows(*of->rows, row, count, first * gk_parts_of(&block->metric)),
            .features = gk_min(run, work->features - first),
            .weights = block->weights ? block->weights + first : NULL,
            .panels = panel_at(work, side, row, first / granule),
            .norms = norms};
        if (block->guarded) job.frame = (gk_frame){work->centres + first, work->factors + first};
        work->product->pack(&job);
        for (int64_t r = 0; r < count; r++) gk_wide_add(totals + r, norms[r]);
    }
    for (int64_t r = 0; r < count; r++) {
        of->terms.norms[row + r] = gk_wide_value(totals[r]);
        of->terms.thresholds[row + r] = 0;
    }
    if (block->guarded) set_thresholds(work, of, row, row + count);
}

static gk_cpu_tile tile_at(const product_loop *work, int64_t row, int64_t column, int64_t rows,
                           int64_t columns, double *sums) {
    return (gk_cpu_tile){.row = row,
                         .column = column,
                         .rows = gk_min(rows, work->block->a.count - row),
                         .columns = gk_min(columns, work->block->b.count - column),
                         .area = (int64_t)GK_MC * GK_NC,
                         .pitch = GK_NC,
                         .sums = sums};
}

// Sets the tile's sums to squared distances or GK_DOUBT, and returns how many are doubts.
static int64_t multiply_tile(const product_loop *work, const gk_cpu_tile *tile) {
    const gk_product_kernels *product = work->product;
    const int64_t mr = product->panel[GK_A], nr = product->panel[GK_B];
    const int64_t skip = work->block->epilogue.skip;
    memset(tile->sums, 0, gk_round_up(tile->rows, mr) * GK_NC * sizeof(double));
    for (int64_t first = 0; first < work->words; first += GK_KC) {
        const int64_t words = gk_min(GK_KC, work->words - first), bytes = words * product->word;
        const char *a = panel_at(work, GK_A, tile->row, first);
        const char *b = panel_at(work, GK_B, tile->column, first);
        const int64_t share = nr * bytes / (GK_MC / mr);
        for (int64_t j = 0; j < tile->columns; j += nr, b += nr * bytes) {
            const int64_t rows = gk_min(tile->rows, tile->column + j + nr - skip - tile->row);
            const char *next = b + nr * bytes;
            if (j + nr >= tile->columns && first + GK_KC < work->words)
                next = panel_at(work, GK_B, tile->column, first + GK_KC);
            for (int64_t i = 0; i < rows; i += mr, next += share)
                product->multiply(a + i * bytes, b, words, tile->sums + i * GK_NC + j, next);
        }
    }
    return work->kernels->expand_squares(tile, skip, work->block->metric.step == GK_PRODUCT ? 1 : 2,
                                         work->sides[GK_A].terms, work->sides[GK_B].terms);
}

static void tile_task(void *context, gk_cell cell) {
    _Alignas(64) double sums[GK_MC * GK_NC];
    const product_loop *work = context;
    const gk_block *block = work->block;
    const gk_cpu_tile tile = tile_at(work, cell.row, cell.column, cell.rows, cell.columns, sums);
    const int64_t pairs = gk_wanted_pairs(&tile, block->epilogue.skip);
    if (pairs == 0) return;
    if (multiply_tile(work, &tile) > 0)
        gk_cpu_settle_doubts(work->kernels, block, &tile, 0, block->features);
    work->kernels->apply_epilogue(&block->metric, &block->epilogue, &tile);
    gk_advance(work->call, pairs * block->features);
}

// Whether, in register tiles scattered evenly over the block, doubts cost more than the product
// saves. Nothing has been written yet, so the pass can still be given up.
static bool has_too_many_doubts(const product_loop *work) {
    _Alignas(64) double sums[GK_MOST_MR * GK_NC];
    const int64_t mr = work->product->panel[GK_A], nr = work->product->panel[GK_B];
    const int64_t down = work->sides[GK_A].padded / mr, across = work->sides[GK_B].padded / nr;
    int64_t pairs = 0, doubts = 0;
    for (int64_t n = 1; n <= gk_min(4 + down * across / 64, 64); n++) {
        // Multiples of two irrational fractions fill the square without holes or a period.
        const double y = fmod((double)n * 0.7548776662, 1), x = fmod((double)n * 0.5698402910, 1);
        const gk_cpu_tile tile = tile_at(work, (int64_t)(y * (double)down) * mr,
                                         (int64_t)(x * (double)across) * nr, mr, nr, sums);
        pairs += gk_wanted_pairs(&tile, work->block->epilogue.skip);
        doubts += multiply_tile(work, &tile);
    }
    return (double)doubts > (double)pairs * gk_cpu.most_doubts;
}

// Halves the tiles until each thread has several.
static gk_grid cut_tiles(const gk_block *block, int64_t threads) {
    const int64_t a = block->a.count, b = block->b.count;
    int64_t rows = GK_MC, columns = GK_NC;
    for (int cuts = 0; cuts < 4 && threads > 1; cuts++) {
        if (gk_ceil_div(a, rows) * gk_ceil_div(b, columns) >= 8 * threads) break;
        *(cuts % 2 ? &rows : &columns) /= 2;
    }
    return (gk_grid){a, b, rows, columns};
}

static gk_status compute(gk_call *call, product_loop *work, gk_outcome *outcome) {
    const gk_block *block = work->block;
    const double pairs = (double)block->a.count * (double)block->b.count;
    const double features = (double)work->features;
    if (block->guarded)
        GK_TRY(gk_parallel(call, gk_threads_for_values(call, CENTRE_ROWS * work->features),
                           gk_ceil_div(work->features, GK_KC), frame_task, work));

    int threads = gk_threads_for(call, (double)(block->a.count + block->b.count) * features *
                                           gk_cpu.product_pack_seconds);
    for (gk_side side = GK_A; side <= GK_B; side++) {
        operand *of = work->sides + side;
        const int64_t share = gk_ceil_div(of->padded, 2 * (int64_t)threads);
        of->height = gk_min(gk_round_up(share, work->product->panel[side]), GK_MC);
        of->tasks = gk_ceil_div(of->padded, of->height);
    }
    GK_TRY(gk_parallel(call, threads, work->sides[GK_A].tasks + work->sides[GK_B].tasks, pack_task,
                       work));

    // Tests force `gram` in order to reach the guard with the hardest data.
    outcome->gave_up = block->guarded && call->engine != GK_GRAM && has_too_many_doubts(work);
    if (outcome->gave_up) return GK_OK;
    threads = gk_threads_for(
        call, pairs * (features / rate_of(work->kernels, block) + gk_cpu.pair_seconds));
    return gk_parallel_in_cells(call, threads, cut_tiles(block, threads), tile_task, work);
}

// Divides `memory` among the loop's arrays, unless it is NULL. Returns the bytes that they take.
static int64_t lay_out(product_loop *work, char *memory) {
    const int64_t frame = work->block->guarded ? 8 * work->features : 0;
    int64_t bytes = gk_round_up(2 * frame, 64);
    if (memory) work->centres = (double *)memory, work->factors = (double *)(memory + frame);
    for (operand *of = work->sides; of <= work->sides + GK_B; of++) {
        const int64_t terms = gk_round_up(8 * of->padded, 64);
        if (memory) {
            of->terms =
                (gk_row_terms){(double *)(memory + bytes), (double *)(memory + bytes + terms)};
            of->values = memory + bytes + 2 * terms;
        }
        bytes += 2 * terms + gk_round_up(of->padded * work->words * work->product->word, 64);
    }
    return bytes;
}

static product_loop plan_product(gk_call *call, const gk_block *block) {
    product_loop work = {.call = call, .block = block, .kernels = gk_kernels_of(call)};
    work.product = work.kernels->products[block->loop];
    work.features = block->features / gk_parts_of(&block->metric);
    work.words = gk_ceil_div(work.features, work.product->granule);
    for (gk_side side = GK_A; side <= GK_B; side++) {
        const gk_rows *rows = side == GK_A ? &block->a : &block->b;
        work.sides[side] =
            (operand){.rows = rows, .padded = gk_round_up(rows->count, work.product->panel[side])};
    }
    return work;
}

// Whether the packed sides fit what the planner has set aside.
static bool fits(product_loop *work) {
    const gk_block *block = work->block;
    const int64_t item = block->guarded ? work->product->word : 1;
    const int64_t planned = (block->a.count + block->b.count) * block->features * item;
    return lay_out(work, NULL) <= planned + block->spare;
}

bool gk_cpu_prefers_product(gk_call *call, const gk_block *block) {
    if (block->loop == GK_GRAM_FLOAT_LOOP || block->loop == GK_GRAM_DOUBLE_LOOP) return true;
    if (block->loop != GK_BYTE_SQUARE_LOOP) return false;
    // Few rows, or few features, do not repay packing them ahead and adding their norms.
    product_loop work = plan_product(call, block);
    const gk_cpu_loop_rates *rates = &work.kernels->rates;
    const double a = (double)block->a.count, b = (double)block->b.count;
    const double pairs = a * b - (block->epilogue.skip >= 0 ? a * a / 2 : 0);
    const double saved = pairs * (1 / rates->of[block->loop] - 1 / rates->byte_product);
    const double spent = (a + b) * gk_cpu.product_pack_seconds * gk_cpu.code_share +
                         pairs * gk_cpu.product_pair_seconds / (double)block->features;
    const bool forced = call->engine == GK_BYTES && fmin(a, b) >= 16; // Tests then reach both.
    return (forced || saved > spent) && fits(&work);
}

gk_status gk_cpu_product(gk_call *call, const gk_block *block, gk_outcome *outcome) {
    product_loop work = plan_product(call, block);
    outcome->gave_up = !fits(&work);
    if (outcome->gave_up) return GK_OK;
    char *memory;
    GK_TRY(gk_allocate(call, lay_out(&work, NULL), &memory));
    lay_out(&work, memory);
    const gk_status status = compute(call, &work, outcome);
    gk_release(call, memory);
    return status;
}
