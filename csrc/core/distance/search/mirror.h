// Halves a radius search among a set's own rows. A pair that a band finds with a later row is kept
// on the host and put into that row's list, whose band can then skip the earlier rows.
#pragma once

#include "core/distance/search/lists.h"

typedef struct {
    int64_t query, index;
    double distance;
} gk_mirrored_pair;

// Zeroed, it keeps nothing, and no rows are skipped.
typedef struct {
    int64_t rows; // Rows that later bands can skip, since all their pairs with those are kept.
    gk_mirrored_pair *pairs;
    int64_t count, room;  // Of the pairs.
    gk_neighbour *staged; // Lists on their way to or from the back end, `room` entries in all.
    int64_t *lengths;     // One for each query of a band.
} gk_mirror;

// Takes at most `bytes`, and nothing if those are too few for lists of this capacity. Close follows
// on any outcome.
gk_status gk_mirror_open(gk_call *call, gk_mirror *mirror, int64_t bytes, int64_t band,
                         int64_t capacity);
void gk_mirror_close(gk_call *call, gk_mirror *mirror);

// These two take a band's lists of one capacity, the first being that of query `row`.

// Starts the empty lists with their pairs among the first `mirror->rows`.
gk_status gk_mirror_recall(gk_call *call, gk_mirror *mirror, const gk_lists *lists, int64_t row);
// Keeps the complete lists' pairs with later bands. Once a band's do not fit, no more are kept.
gk_status gk_mirror_keep(gk_call *call, gk_mirror *mirror, const gk_lists *lists, int64_t row,
                         int64_t longest);
