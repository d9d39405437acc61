// Makes again the sums that a loop may have got wrong: by subtracting in float64, or with a scale.
#include "core/distance/metric/guard.h"
#include "cpu/distance/kernels.h"

double gk_cpu_sum_in_range(const gk_metric *metric, const gk_pair *pair, double sum,
                           bool suspected) {
    return gk_needs_rooting(metric, sum, suspected) ? gk_rooted_sum(metric, metric->p, pair, 0, 1)
                                                    : sum;
}

// Whether the sums are all safe or 0. It subtracts their bits, which vectorises on any processor.
static bool are_safe(gk_interval safe, const double *sums, int64_t count) {
    const uint64_t least = gk_bits_of(safe.least), greatest = gk_bits_of(safe.greatest);
    uint64_t signs = 0;
    for (int64_t c = 0; c < count; c++) {
        const uint64_t sum = gk_bits_of(sums[c]);
        signs |= (greatest - sum) | ((sum - least) & ~(sum - 1));
    }
    return !(signs >> 63);
}

void gk_cpu_keep_in_range(const gk_block *block, const gk_cpu_tile *tile, int64_t start,
                          int64_t end) {
    const bool suspected = gk_has_left_range();
    if (!suspected && !block->metric.skips) return; // Only rescaling could still leave the range.
    for (int64_t r = 0; r < tile->rows; r++) {
        double *row = tile->sums + r * tile->pitch;
        if (!suspected && are_safe(block->metric.safe_sums, row, tile->columns)) continue;
        for (int64_t c = gk_first_wanted(tile, block->epilogue.skip, r); c < tile->columns; c++) {
            if (!gk_needs_rooting(&block->metric, row[c], suspected)) continue;
            const gk_pair pair = {&block->a, &block->b, tile->row + r, tile->column + c,
                                  start,     end,       block->weights};
            row[c] = gk_cpu_sum_in_range(&block->metric, &pair, row[c], suspected);
        }
    }
}

// Sets `sums` for one pair, over features [start, end).
static void sum_again(const gk_cpu_kernels *kernels, const gk_block *block, int64_t i, int64_t j,
                      int64_t start, int64_t end, double *sums) {
    const gk_metric *metric = &block->metric;
    double a[GK_LINE], b[GK_LINE];
    gk_wide totals[GK_MAX_SUMS] = {0};
    gk_run run = {.a = (const char *)a,
                  .b = (const char *)b,
                  .rows = 1,
                  .columns = 1,
                  .sums = sums,
                  .count = metric->sums,
                  .area = 1,
                  .p = gk_exponent_of(metric->p)};
    for (int64_t first = start; first < end; first += run.words) {
        run.words = gk_min(GK_LINE, end - first);
        run.weights = block->weights ? block->weights + first : gk_ones;
        const gk_rows of_a = gk_subrows(block->a, i, 1, first),
                      of_b = gk_subrows(block->b, j, 1, first);
        kernels->pack(block, &gk_thin_packing, NULL, &of_a, run.words, NULL, (char *)a);
        kernels->pack(block, &gk_thin_packing, NULL, &of_b, run.words, NULL, (char *)b);
        for (int which = 0; which < metric->sums; which++) sums[which] = 0;
        kernels->thin[metric->step][metric->skips](&run);
        for (int which = 0; which < metric->sums; which++) gk_wide_add(totals + which, sums[which]);
    }
    for (int which = 0; which < metric->sums; which++) sums[which] = gk_wide_value(totals[which]);
    if (!metric->may_leave_range || !gk_needs_rooting(metric, *sums, true)) return;
    const gk_pair pair = {&block->a, &block->b, i, j, start, end, block->weights};
    *sums = gk_cpu_sum_in_range(metric, &pair, *sums, gk_has_left_range());
}

static bool is_out_of_range(const gk_block *block, const double *sum, int64_t area) {
    if (block->metric.step_sums == 1) return !gk_is_trusted(GK_SQUARE, sum, block->least_sum);
    double sums[GK_MAX_SUMS] = {0};
    for (int which = 0; which < block->metric.step_sums; which++) sums[which] = sum[which * area];
    return !gk_is_trusted(block->metric.step, sums, block->least_sum);
}

// The first doubt in a row of a tile from column `c` on, or else the row's end.
static int64_t next_doubt(const gk_block *block, const gk_cpu_tile *tile, const double *row,
                          int64_t c) {
    // Sums that are not negative order as their bits do, so four are tested at once. Of a product's
    // sums, only a doubt is negative.
    const bool product = block->loop != GK_FLOAT_LOOP;
    const uint64_t least = product ? 0 : gk_bits_of(block->least_sum);
    const uint64_t greatest = product ? INT64_MAX : gk_bits_of(GK_GREATEST_SUM);
    for (; block->metric.step_sums == 1 && c + 4 <= tile->columns; c += 4) {
        uint64_t signs = 0;
        for (int lane = 0; lane < 4; lane++)
            signs |= (gk_bits_of(row[c + lane]) - least) | (greatest - gk_bits_of(row[c + lane]));
        if (signs >> 63) break;
    }
    while (c < tile->columns &&
           !(product ? row[c] == GK_DOUBT : is_out_of_range(block, row + c, tile->area)))
        c++;
    return c;
}

// A maximum is never guarded, so all the sums here are added.
void gk_cpu_settle_doubts(const gk_cpu_kernels *kernels, const gk_block *block,
                          const gk_cpu_tile *tile, int64_t start, int64_t end) {
    for (int64_t r = 0; r < tile->rows; r++) {
        double *row = tile->sums + r * tile->pitch;
        int64_t c = gk_first_wanted(tile, block->epilogue.skip, r);
        for (; (c = next_doubt(block, tile, row, c)) < tile->columns; c++) {
            double sums[GK_MAX_SUMS] = {0};
            sum_again(kernels, block, tile->row + r, tile->column + c, start, end, sums);
            for (int which = 0; which < block->metric.sums; which++)
                row[which * tile->area + c] = sums[which];
        }
    }
}
