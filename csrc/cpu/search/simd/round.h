// Rounds a row for the screen, as bounds.h asks.
#pragma once

#include "core/distance/search/bounds.h"
#include "cpu/distance/simd/lines.h"
#include "cpu/distance/simd/vectors.h"

// A row is padded with zeros to whole vectors and whole words.
enum { FLOATS = VECTOR / 4, PADDING = FLOATS > 8 ? FLOATS : 8 };

// Centres, weighs and scales a row, and pads it. False if it has a NaN.
GK_INLINE bool frame_row(const gk_screen *screen, const gk_screen_side *side, const gk_rows *row,
                         float *restrict framed) {
    const int64_t features = screen->metric.features;
    const double scale =
        side->exponent ? ldexp(screen->frame[0], side->exponent) : screen->frame[0];
    int64_t nans = 0;
    for (int64_t first = 0; first < features; first += GK_LINE) {
        double buffer[GK_LINE];
        const line at = {row, 0, first, gk_min(GK_LINE, features - first), false};
        const double *x = read_doubles(&screen->metric, &at, buffer);
        const double *centres = gk_centres_of(screen) + first;
        const double *factors = gk_factors_of(screen) + first;
        for (int64_t k = 0; k < at.count; k++) {
            framed[first + k] = (float)(gk_weigh_for_screen(x[k] - centres[k], factors[k]) * scale);
            nans += x[k] != x[k];
        }
    }
    memset(framed + features, 0, PADDING * sizeof *framed);
    return nans == 0;
}

// The value of one step of a row's integers. An int16 row must fit in each element, and its norm
// must stay under 2^15.5, so that no dot product of two rows overflows int32.
GK_INLINE float scale_of(gk_screen_kind kind, const float *framed, int64_t features) {
    if (!gk_is_of_squares(kind)) return 1;
    float largest[FLOATS] = {0}, squares[FLOATS] = {0};
    for (int64_t k = 0; k < features; k += FLOATS) {
#pragma GCC unroll 1 // Unrolled first, it would not be vectorised.
        for (int lane = 0; lane < FLOATS; lane++) {
            const float size = fabsf(gk_clamp_for_screen(kind, framed[k + lane]));
            largest[lane] = size > largest[lane] ? size : largest[lane];
            squares[lane] += size * size;
        }
    }
    const float tiny = 0x1p-40f; // Keeps the scale of a row of zeros from being 0.
    const float largest_short = 32000, largest_norm = 46000; // Both leave room for rounding.
    float most = tiny, norm = 0;
    for (int lane = 0; lane < FLOATS; lane++) {
        most = largest[lane] > most ? largest[lane] : most;
        norm += squares[lane];
    }
    return kind == GK_COARSE_SCREEN ? most / 127
                                    : fmaxf(most / largest_short, sqrtf(norm) / largest_norm);
}

// Turns a framed row into int16 or int8, each plus `offset`, and gives their sum without it.
GK_INLINE gk_rounding round_row(gk_screen_kind kind, const float *framed, int64_t features,
                                float scale, int offset, void *restrict to, int32_t *sum) {
    const float inverse = 1 / scale, magic = 0x1.8p23f; // Adding it rounds to a whole number.
    float norms[FLOATS] = {0}, errors[FLOATS] = {0}, sums[FLOATS] = {0};
    for (int64_t k = 0; k < gk_round_up(features, PADDING); k += FLOATS) {
        float units[FLOATS];
#pragma GCC unroll 1
        for (int lane = 0; lane < FLOATS; lane++) {
            const float value = framed[k + lane];
            units[lane] = (gk_clamp_for_screen(kind, value) * inverse + magic) - magic;
            gk_rounding rounding = {norms[lane], errors[lane], 0};
            gk_note_rounding(kind, &rounding, value, units[lane] * scale);
            norms[lane] = rounding.norm, errors[lane] = rounding.error;
            sums[lane] += units[lane];
        }
        typedef int16_t short_lanes __attribute__((vector_size(2 * FLOATS)));
        typedef uint8_t byte_lanes __attribute__((vector_size(FLOATS)));
        const ints whole = __builtin_convertvector((floats)load(units), ints) + offset;
        const short_lanes as_shorts = __builtin_convertvector(whole, short_lanes);
        const byte_lanes as_bytes = __builtin_convertvector(whole, byte_lanes);
        if (kind == GK_HALF_SCREEN)
            memcpy((int16_t *)to + k, &as_shorts, sizeof as_shorts);
        else
            memcpy((uint8_t *)to + k, &as_bytes, sizeof as_bytes);
    }
    gk_rounding total = {0, 0, 0};
    float units = 0;
    for (int lane = 0; lane < FLOATS; lane++)
        total.norm += norms[lane], total.error += errors[lane], units += sums[lane];
    *sum = (int32_t)units;
    return total;
}

// One bit for each value that is not zero, in an order that depends only on the features.
GK_INLINE gk_rounding row_to_bits(const gk_screen *screen, const gk_rows *row, uint64_t *to) {
    const gk_metric truth = {.preparation = GK_TRUTH};
    const int64_t features = screen->metric.features;
    int64_t count = 0;
    for (int64_t first = 0; first < features; first += GK_LINE) {
        uint64_t codes[GK_LINE / 8];
        const line at = {row, 0, first, gk_min(GK_LINE, features - first), false};
        if (at.count < GK_LINE) memset(codes, 0, sizeof codes);
        read_codes(&truth, &at, 0, (uint8_t *)codes);
        for (int64_t word = 0; word < gk_ceil_div(at.count, 64); word++) {
            uint64_t bits = 0;
            for (int shift = 0; shift < 8; shift++) bits |= codes[8 * word + shift] << shift;
            to[first / 64 + word] = bits;
            count += __builtin_popcountll(bits);
        }
    }
    return (gk_rounding){.norm = (float)count};
}
