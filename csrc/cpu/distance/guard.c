// Settles the doubts of a guarded loop, by subtracting in float64.
#include "core/distance/metric/guard.h"
#include "cpu/distance/kernels.h"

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
    if (block->loop == GK_FLOAT_LOOP) {
        while (c < tile->columns && !is_out_of_range(block, row + c, tile->area)) c++;
        return c;
    }
    // Only a doubt is negative, so the signs of eight sums are tested at once.
    for (; c + 8 <= tile->columns; c += 8) {
        uint64_t signs = 0;
        for (int lane = 0; lane < 8; lane++) signs |= gk_bits_of(row[c + lane]);
        if (signs >> 63) break;
    }
    while (c < tile->columns && row[c] != GK_DOUBT) c++;
    return c;
}

// A maximum is never guarded, so all the sums here are added.
void gk_cpu_settle_doubts(const gk_cpu_kernels *kernels, const gk_block *block,
                          const gk_cpu_tile *tile, int64_t start, int64_t end) {
    for (int64_t r = 0; r < tile->rows; r++) {
        double *row = tile->sums + r * tile->pitch;
        int64_t c = gk_first_wanted(tile, block->epilogue.skip, r);
        for (; (c = next_doubt(block, tile, row, c)) < tile->columns; c++) {
            double sums[GK_MAX_SUMS];
            sum_again(kernels, block, tile->row + r, tile->column + c, start, end, sums);
            for (int which = 0; which < block->metric.sums; which++)
                row[which * tile->area + c] = sums[which];
        }
    }
}
