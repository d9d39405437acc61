// A scan of packed bits, which a few queries read where they lie. Both back ends compile this.
//
// The queries are first packed into words, in the rows' order of bits. So is a mask of all the
// features. A row's count of ones is what it shares with that mask, which leaves out its padding.
#pragma once

#include "core/distance/search/bounds.h"

enum { GK_MOST_BIT_QUERIES = 32, GK_MOST_SCANNED_WORDS = 128 };

typedef struct {
    uint64_t lines[1 + GK_MOST_BIT_QUERIES][GK_MOST_SCANNED_WORDS]; // The mask, then the queries.
    int counts[GK_MOST_BIT_QUERIES];
    gk_limit limits[GK_MOST_BIT_QUERIES];
} gk_bit_queries;

// One bit of those words. Line 0 is the mask, and line i + 1 is query i.
GK_INLINE bool gk_spell_bit(const gk_screen *screen, int line, int bit) {
    const int feature = screen->rows.given.codes.big ? bit ^ 7 : bit;
    return feature < screen->metric.features &&
           (line == 0 || gk_raw(&screen->queries.given, line - 1, feature) != 0);
}

// Records that query i has `count` ones. A row's `low` is linear in its count, so the limit is made
// to take the count itself.
GK_INLINE void gk_limit_bits(const gk_screen *screen, const gk_selection *selection,
                             gk_bit_queries *queries, int i, int count) {
    const gk_rounding own = {(float)count, 0, 0}, none = {0, 0, 0}, one = {1, 0, 0};
    const double size = gk_size_of_bits(&screen->metric, gk_selection_bound(selection, i));
    const gk_limit limit = gk_limit_for(screen->kind, size, gk_terms_of(screen, own));
    const float offset = gk_terms_of(screen, none).low;
    queries->counts[i] = count;
    queries->limits[i].slope = limit.slope * (gk_terms_of(screen, one).low - offset);
    queries->limits[i].limit = limit.limit - limit.slope * offset;
}

// These two take a row that has `count` ones, so many of them in common with query i.
GK_INLINE bool gk_is_bit_candidate(const gk_bit_queries *queries, int i, int count, int common) {
    return queries->limits[i].slope * (float)count - (float)common < queries->limits[i].limit;
}

GK_INLINE void gk_offer_bits(const gk_screen *screen, const gk_selection *selection,
                             const gk_bit_queries *queries, int i, int64_t row, int count,
                             int common) {
    const int differing = queries->counts[i] + count - 2 * common;
    gk_select_pair(selection, i, row, gk_distance_of_bits(screen, differing, common));
}

GK_INLINE const uint64_t *gk_words_of(const gk_rows *rows, int64_t row) {
    return (const uint64_t *)gk_byte_at(rows, gk_place_of(rows, row, 0));
}
