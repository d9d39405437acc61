// The product loop's microkernel and packing, for each form that its operands take.
#pragma once

#include "cpu/distance/simd/lines.h"
#include "cpu/distance/simd/vectors.h"

// Codes are widened to shorts, unless the including file defines DPBUSD. That takes `a` unsigned
// and `b` signed, so `b` is packed less 128.
typedef enum { IN_FLOATS, IN_DOUBLES, IN_SHORTS, IN_BYTES } product_form;

// Two vectors of `b` and 2 MR of sums leave one or two of 16 registers for `a`; AVX-512 has 32.
enum { MR = VECTOR == 64 ? GK_MOST_MR : 6, PIECE = GK_LINE / 2 };
static_assert(GK_MC % MR == 0 && GK_MC % (VECTOR / 2) == 0 && GK_NC % (VECTOR / 2) == 0,
              "tiles and packing tasks are whole panels");

#define WORD_OF(form) ((form) == IN_DOUBLES ? 8 : 4)
#define GRANULE_OF(form) ((form) == IN_BYTES ? 4 : (form) == IN_SHORTS ? 2 : 1)
#define NR_OF(form) (2 * VECTOR / WORD_OF(form))

GK_INLINE void add_product(product_form form, running_sum *sum, longs x, longs y) {
    if (form == IN_FLOATS) sum->floats = fma_floats((floats)x, (floats)y, sum->floats);
    if (form == IN_DOUBLES) sum->doubles = fma_doubles((doubles)x, (doubles)y, sum->doubles);
    if (form == IN_SHORTS) sum->ints += sum_products((shorts)x, (shorts)y);
#ifdef DPBUSD
    if (form == IN_BYTES) sum->ints = (ints)DPBUSD((integers)sum->ints, (integers)x, (integers)y);
#endif
}

GK_INLINE void product_microkernel(product_form form, const char *a, const char *b, int64_t words,
                                   double *to, const char *ahead) {
    enum { AHEAD_BYTES = GK_SUBRUN * 2 * VECTOR / (GK_MC / MR) };
    const int64_t word = WORD_OF(form);
    running_sum sums[2 * MR];
    floats earlier[2 * MR]; // The total of the finished subruns.
#pragma GCC unroll 24
    for (int v = 0; v < 2 * MR; v++) sums[v] = (running_sum){0}, earlier[v] = (floats){0};
    for (; words > 0; words -= GK_SUBRUN, ahead += AHEAD_BYTES) {
        for (int offset = 0; offset < AHEAD_BYTES; offset += 64)
            __builtin_prefetch(ahead + offset, 0, 2);
        const char *const end = b + gk_min(words, GK_SUBRUN) * 2 * VECTOR;
#pragma GCC unroll 2
        do {
            const longs left = load(b), right = load(b + VECTOR);
            if (VECTOR == 64) { // These panels together overflow the first cache.
                __builtin_prefetch(a + 512);
                __builtin_prefetch(b + 1024);
                __builtin_prefetch(b + 1024 + VECTOR);
            }
#pragma GCC unroll 12
            for (int64_t r = 0; r < MR; r++) {
                const longs x = broadcast(a + r * word, word);
                add_product(form, &sums[2 * r], x, left);
                add_product(form, &sums[2 * r + 1], x, right);
            }
            a += MR * word, b += (int64_t)2 * VECTOR;
        } while (b < end);
        if (form != IN_FLOATS) continue;
#pragma GCC unroll 24
        for (int v = 0; v < 2 * MR; v++) earlier[v] += sums[v].floats, sums[v].floats = (floats){0};
    }
#pragma GCC unroll 24
    for (int64_t v = 0; v < (int64_t)2 * MR; v++) {
        double *at = to + v / 2 * GK_NC + v % 2 * (VECTOR / word);
        if (form == IN_DOUBLES)
            add_doubles(at, sums[v].doubles);
        else if (form == IN_FLOATS)
            add_floats(at, earlier[v]);
        else
            add_ints(at, sums[v].ints);
    }
}

// A line as the form's items. Floating-point values are centred before they are rounded.
GK_INLINE void read_operand(product_form form, const gk_product_packing *job, line at,
                            void *restrict items) {
    const gk_metric *metric = &job->block->metric;
    const int64_t first = at.feature, count = at.count, step = !at.down;
    if (form == IN_SHORTS || form == IN_BYTES) {
        uint8_t codes[PIECE];
        read_codes(metric, &at, job->block->lowest, codes);
        // NOLINTBEGIN(clang-analyzer-core.*): read_codes has filled all `count`.
        for (int64_t i = 0; job->weights && i < count; i++)
            codes[i] = job->weights[first + i * step] == 0 ? 0 : codes[i];
        const uint8_t sign = job->side == GK_B ? 128 : 0;
        for (int64_t i = 0; i < count; i++) {
            if (form == IN_SHORTS) ((int16_t *)items)[i] = codes[i];
            if (form == IN_BYTES) ((uint8_t *)items)[i] = codes[i] ^ sign;
        }
        // NOLINTEND(clang-analyzer-core.*)
        return;
    }
    double buffer[GK_LINE], centred[PIECE];
    const double *centres = job->frame.centres + first, *factors = job->frame.factors + first;
    const int parts = gk_parts_of(metric);
    at.feature *= parts, at.count *= parts;
    const double *x = read_doubles(metric, &at, buffer);
    for (int64_t i = 0; parts == 2 && i < count; i++)
        centred[i] = x[2 * i] - centres[i] + x[2 * i + 1];
    for (int64_t i = 0; i < count; i++) {
        const double value =
            (parts == 2 ? centred[i] : x[i] - centres[i * step]) * factors[i * step];
        if (form == IN_FLOATS) ((float *)items)[i] = (float)value;
        if (form == IN_DOUBLES) ((double *)items)[i] = value;
    }
}

// What one packed item adds to its row's norm. With bytes, the product is short by 128 times the
// sum of `a`, so `a`'s norm makes up for that.
GK_INLINE int32_t square_of_code(product_form form, gk_side side, const char *items, int64_t i) {
    if (form == IN_SHORTS) return ((const int16_t *)items)[i] * ((const int16_t *)items)[i];
    const int32_t code = ((const uint8_t *)items)[i] ^ (side == GK_B ? 128 : 0);
    return side == GK_B ? code * code : code * (code - 256);
}

GK_INLINE void find_norms(product_form form, gk_side side, int64_t panel, const char *items,
                          int64_t words, double *restrict norms) {
    const int64_t granule = GRANULE_OF(form), lanes = panel * granule;
    for (int64_t r = 0; r < panel; r++) norms[r] = 0;
    if (granule > 1) {
        int32_t sums[2 * VECTOR] = {0};
        for (int64_t k = 0; k < words; k++)
#pragma GCC unroll 1
            for (int64_t i = 0; i < lanes; i++)
                sums[i] += square_of_code(form, side, items, k * lanes + i);
        for (int64_t i = 0; i < lanes; i++) norms[i / granule] += sums[i];
        return;
    }
    for (int64_t first = 0; first < words; first += GK_SUBRUN) {
        // Two words at a time, so that a panel of any height is whole vectors.
        double sums[VECTOR] = {0};
        const int64_t end = gk_min(first + GK_SUBRUN, words);
        for (int64_t k = first; k < end; k += 2) {
            const int64_t count = k + 1 < end ? 2 * panel : panel;
            for (int64_t i = 0; i < count; i++) {
                const double x = form == IN_FLOATS ? ((const float *)items)[k * panel + i]
                                                   : ((const double *)items)[k * panel + i];
                sums[i] = gk_multiply_add(x, x, sums[i]);
            }
        }
        for (int64_t r = 0; r < panel; r++) norms[r] += sums[r] + sums[panel + r];
    }
}

GK_INLINE void pack_operand(product_form form, gk_side side, const gk_product_packing *job) {
    const int64_t word = WORD_OF(form), granule = GRANULE_OF(form), item = word / granule;
    const int64_t panel = side == GK_A ? MR : NR_OF(form), count = job->rows.count;
    const int64_t words = gk_ceil_div(job->features, granule), panels = gk_ceil_div(count, panel);
    const int64_t word_bytes = panel * word, panel_bytes = words * word_bytes;
    const int padding = form == IN_BYTES && side == GK_B ? 128 : 0;
    _Alignas(VECTOR) char items[GRANULE_OF(IN_BYTES)][PIECE * 8 / GRANULE_OF(IN_BYTES)];
    char *const flat = (char *)items;

    if (gk_reads_down(&job->rows, job->features) && gk_parts_of(&job->block->metric) == 1) {
        memset(items, padding, sizeof items);
        for (int64_t k = 0; k < words; k++) {
            for (int64_t g = 0; g < granule; g++) {
                const line at = {&job->rows, 0, k * granule + g, count, true};
                if (at.feature + 8 < job->features)
                    prefetch((line){&job->rows, 0, at.feature + 8, count, true});
                if (at.feature < job->features)
                    read_operand(form, job, at, flat + g * sizeof *items);
                else
                    memset(items[g], padding, sizeof *items);
            }
            for (int64_t p = 0; p < panels; p++) {
                char *restrict to = job->panels + p * panel_bytes + k * word_bytes;
                for (int64_t r = 0; r < panel; r++)
                    for (int64_t g = 0; g < granule; g++)
                        memcpy(to + r * word + g * item,
                               flat + g * sizeof *items + (p * panel + r) * item, item);
            }
        }
    } else {
        for (int64_t row = 0; row < panels * panel; row++) {
            char *to = job->panels + row / panel * panel_bytes + row % panel * word;
            for (int64_t first = 0; first < job->features; first += PIECE) {
                const int64_t length = gk_min(PIECE, job->features - first);
                const int64_t filled = row < count ? length * item : 0;
                const int64_t taken = gk_ceil_div(length, granule);
                if (row + 2 < count) prefetch((line){&job->rows, row + 2, first, length, false});
                if (row < count)
                    read_operand(form, job, (line){&job->rows, row, first, length, false}, flat);
                if (filled < taken * word) memset(flat + filled, padding, taken * word - filled);
#pragma GCC unroll 8
                for (int64_t k = 0; k < taken; k++, to += word_bytes)
                    memcpy(to, flat + k * word, word);
            }
        }
    }
    for (int64_t p = 0; p < panels; p++)
        find_norms(form, side, panel, job->panels + p * panel_bytes, words, job->norms + p * panel);
}

// clang-format off
#define DEFINE_PRODUCT(form)                                                                       \
    static void form##_pack(const gk_product_packing *job) {                                       \
        job->side == GK_A ? pack_operand(form, GK_A, job) : pack_operand(form, GK_B, job);         \
    }                                                                                              \
    static void form##_multiply(const char *a, const char *b, int64_t words, double *sums,         \
                                const char *ahead) {                                               \
        product_microkernel(form, a, b, words, sums, ahead);                                       \
    }                                                                                              \
    static const gk_product_kernels form##_product = {                                             \
        {MR, NR_OF(form)}, WORD_OF(form), GRANULE_OF(form), form##_pack, form##_multiply};
// clang-format on
