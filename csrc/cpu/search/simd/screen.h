// The screen's packing and microkernel, for each kind of screen. The including file has defined
// count_bits, and DPBUSD if it compiles GK_COARSE_SCREEN.
#pragma once

#include "cpu/distance/simd/microkernel.h"
#include "cpu/distance/simd/product.h"
#include "cpu/search/simd/round.h"

// Queries in a panel. The epilogue needs more spare registers than the product loop's does.
enum { QUERIES = VECTOR == 64 ? GK_MOST_PANEL_QUERIES : 4 };
static_assert(GK_STRIP_QUERIES % QUERIES == 0 && GK_STRIP_QUERIES * 2 * FLOATS <= GK_STRIP_PAIRS,
              "a strip is whole panels, and has room for their pairs");

#define SCREEN_WORD(kind) ((kind) == GK_HALF_SCREEN || (kind) == GK_COARSE_SCREEN ? 4 : 8)
#define SCREEN_PANEL(kind) (2 * VECTOR / SCREEN_WORD(kind))

GK_INLINE int64_t words_of(gk_screen_kind kind, const gk_screen *screen) {
    return gk_ceil_div(screen->metric.features * gk_value_bits(kind), 8 * SCREEN_WORD(kind));
}

GK_INLINE gk_rounding pack_for_screen(gk_screen_kind kind, const gk_screen *screen,
                                      const gk_screen_side *side, int64_t position,
                                      const gk_rows *row) {
    const int64_t word = SCREEN_WORD(kind), words = words_of(kind, screen);
    const int64_t features = screen->metric.features;
    const bool of_queries = side == &screen->queries;
    _Alignas(VECTOR) float framed[GK_MOST_SCREENED_FEATURES + PADDING];
    _Alignas(VECTOR) uint64_t packed[GK_MOST_SCREENED_FEATURES / 4];
    static_assert(sizeof packed >= GK_MOST_SCREENED_BITS / 8, "it holds a row of bits too");

    gk_rounding sums = {.nans = 1};
    side->scales[position] = 0, side->sums[position] = 0;
    if (row->count && gk_is_of_bits(kind)) {
        sums = row_to_bits(screen, row, packed);
    } else if (row->count && frame_row(screen, side, row, framed)) {
        // Adding 128 makes bytes unsigned: both sides for cityblock, the queries for a product.
        const int offset = kind == GK_BYTE_SCREEN || (kind == GK_COARSE_SCREEN && of_queries);
        const float scale = side->scales[position] = scale_of(kind, framed, features);
        sums =
            round_row(kind, framed, features, scale, 128 * offset, packed, side->sums + position);
    } else {
        memset(packed, 0, words * word);
    }

    // With words of eight bytes, a panel's two vectors take its rows in turn: see scores_of.
    const int64_t panel = of_queries ? QUERIES : SCREEN_PANEL(kind), own = position % panel;
    const int64_t place = of_queries || word == 4 ? own : own % 2 * DOUBLES + own / 2;
    char *to = side->values + ((position - own) * words + place) * word;
    for (int64_t k = 0; k < words; k++)
        memcpy(to + k * panel * word, (const char *)packed + k * word, word);
    return sums;
}

GK_INLINE void add_to_score(gk_screen_kind kind, running_sum *sum, longs x, longs y) {
    if (gk_is_of_squares(kind))
        add_product(kind == GK_HALF_SCREEN ? IN_SHORTS : IN_BYTES, sum, x, y);
    else
        add_term(kind == GK_BYTE_SCREEN ? GK_BYTE_ABS : GK_BITS_AND, sum, x, y);
}

// A query's two vectors of sums give two vectors of scores, or one if its lanes are twice as wide.
GK_INLINE floats scores_of(gk_screen_kind kind, const running_sum *sums, int64_t half) {
    const ints whole =
        gk_is_of_squares(kind) ? sums[half].ints : (ints)(sums[0].longs | sums[1].longs << 32);
    const floats sum = __builtin_convertvector(whole, floats);
    return gk_is_of_bits(kind) ? -sum : sum;
}

// Lists pair `first + i` for each set bit i. Few are set, so two places are always written, whether
// or not they count. The loop's branch is then rarely mispredicted.
GK_INLINE int64_t list_hits(uint64_t bits, int64_t first, uint16_t *hits, int64_t count) {
    const int64_t end = count + __builtin_popcountll(bits);
    do {
#pragma GCC unroll 2
        for (int i = 0; i < 2; i++, bits &= bits - 1)
            hits[count++] = (uint16_t)(first + __builtin_ctzll(bits | UINT64_C(1) << 63));
    } while (bits);
    return end;
}

GK_INLINE uint64_t candidates(gk_screen_kind kind, floats score, floats low, floats slope,
                              floats limit) {
    return lanes_below(gk_is_of_bits(kind) ? fma_floats(slope, low, score) : score + low, limit);
}

// Sets a bit for each pair of a panel of queries and one of rows whose two labels are the same.
GK_INLINE void match_labels(int64_t panel, const int32_t *queries, const int32_t *rows,
                            uint64_t *same) {
#pragma GCC unroll 16
    for (int64_t pair = 0; pair < QUERIES * panel; pair += FLOATS) {
        const ints equal = (ints)load(rows + pair % panel) == queries[pair / panel];
        const uint64_t bits = lanes_below(__builtin_convertvector(equal, floats), (floats){0});
        same[pair / 64] |= bits << pair % 64;
    }
}

GK_INLINE void screen_strip(gk_screen_kind kind, bool two_way, const gk_screen *screen,
                            gk_strip *restrict strip) {
    const int64_t word = SCREEN_WORD(kind), words = words_of(kind, screen);
    const int64_t panel = SCREEN_PANEL(kind), vectors = panel / FLOATS, position = strip->position;
    const gk_screen_side queries = screen->queries, rows = screen->rows;
    const gk_limit *limits = screen->limits;
    const floats zero = {0};
    float row_slopes[2 * FLOATS], row_limits[2 * FLOATS];
    for (int64_t i = 0; two_way && i < panel; i++)
        row_slopes[i] = limits[position + i].slope, row_limits[i] = limits[position + i].limit;

    int64_t counts[2] = {0, 0};
    const char *a = queries.values + strip->query * words * word;
    for (int64_t first = 0; first < strip->queries; first += QUERIES) {
        uint64_t same[GK_MOST_PANEL_QUERIES / 2] = {0};
        if (rows.labels)
            match_labels(panel, queries.labels + strip->query + first, rows.labels + position,
                         same);
        running_sum sums[2 * QUERIES];
#pragma GCC unroll 16
        for (int64_t v = 0; v < (int64_t)2 * QUERIES; v++) {
            sums[v] = (running_sum){0};
            if (kind == GK_COARSE_SCREEN) // Makes up for the queries' offset.
                sums[v].ints = (ints)load(rows.sums + position + v % 2 * FLOATS) * -128;
        }
        const char *b = rows.values + position * words * word, *const end = b + words * 2 * VECTOR;
        do {
            const longs left = load(b), right = load(b + VECTOR);
#pragma GCC unroll 8
            for (int64_t r = 0; r < QUERIES; r++) {
                const longs x = broadcast(a + r * word, word);
                add_to_score(kind, sums + 2 * r, x, left);
                add_to_score(kind, sums + 2 * r + 1, x, right);
            }
            a += QUERIES * word, b += (int64_t)2 * VECTOR;
        } while (b < end);

        uint64_t bits[2] = {0, 0};
#pragma GCC unroll 16
        for (int64_t v = 0; v < QUERIES * vectors; v++) {
            const int64_t query = strip->query + first + v / vectors, lane = v % vectors * FLOATS;
            const int64_t pair = first * panel + v * FLOATS, shift = v * FLOATS % 64;
            floats score = scores_of(kind, sums + v / vectors * 2, v % vectors);
            if (gk_is_of_squares(kind))
                score =
                    score * (floats)load(rows.scales + position + lane) * -queries.scales[query];
            store(strip->scores + pair, (longs)score);
            bits[GK_A] |= candidates(kind, score, (floats)load(rows.low + position + lane),
                                     limits[query].slope - zero, limits[query].limit - zero)
                          << shift;
            if (two_way)
                bits[GK_B] |=
                    candidates(kind, score, queries.low[query] - zero,
                               (floats)load(row_slopes + lane), (floats)load(row_limits + lane))
                    << shift;
            if (shift + FLOATS < 64 && v + 1 < QUERIES * vectors) continue;
#pragma GCC unroll 2
            for (int side = GK_A; side <= (two_way ? GK_B : GK_A); side++) {
                counts[side] = list_hits(bits[side] & ~same[v * FLOATS / 64], pair - shift,
                                         strip->hits[side], counts[side]);
                bits[side] = 0;
            }
        }
    }
    strip->counts[GK_A] = counts[GK_A], strip->counts[GK_B] = counts[GK_B];
}

// GK_BIT_SCREEN's kernels serve for ratios too.
// clang-format off
#define DEFINE_SCREEN(kind)                                                                        \
    static gk_rounding kind##_pack(const gk_screen *screen, const gk_screen_side *side,            \
                                   int64_t position, const gk_rows *row) {                         \
        return pack_for_screen(kind, screen, side, position, row);                                 \
    }                                                                                              \
    static void kind##_strip(const gk_screen *screen, gk_strip *strip) {                           \
        strip->two_way ? screen_strip(kind, true, screen, strip)                                 \
                         : screen_strip(kind, false, screen, strip);                               \
    }                                                                                              \
    static const gk_screen_kernels kind##_kernels = {SCREEN_PANEL(kind), kind##_pack, kind##_strip};
// clang-format on
