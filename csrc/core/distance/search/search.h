// A search for the k nearest rows, or for those within a radius. docs/search.md explains the
// method.
//
// Queries are answered in order, a band at a time. The screen (screen.c) takes them if it can, and
// the distance engines (exact.c) take whatever it leaves.
#pragma once

#include "core/distance/plan/plan.h"
#include "core/distance/search/lists.h"
#include "core/double_buffer.h"

typedef struct {
    gk_call *call;
    const gk_job *job;
    gk_result result;
    int64_t queries, rows;
    int64_t answered;

    int64_t k;                  // 0 for a radius.
    double radius;              // Infinite with a `k`.
    const gk_array *nearest[2]; // With a `k`: the distances and the indices.
    const gk_within *within;    // Otherwise.
    gk_double_buffer buffers[2];
} gk_search;

// search.c

// Selects into lists whose first is that of query `row`, from the first of all rows on.
gk_selection gk_selection_at(const gk_search *search, gk_lists lists, int64_t row);

// Gives the sorted lists [first, end) of a band to the caller, as the next queries' results.
gk_status gk_deliver(gk_search *search, gk_band *band, int64_t first, int64_t end);

// The working memory that a query's results take on their way home, if it has `length` of them.
int64_t gk_delivery_bytes(const gk_search *search, int64_t length);

// bounded.c: the walk for bounds that are known beforehand, or that a collector finds by itself.

enum { GK_RADIUS_CAPACITY = 512 }; // A radius search's first guess at the length of a list.

// So few candidates are cheaper than starting again, whatever their share of the pairs.
enum { GK_FEW_CANDIDATES = 1 << 20 };

typedef struct gk_collector gk_collector;
struct gk_collector {
    int64_t band;     // Queries at a time.
    int64_t panel;    // `collect` may start at any multiple of this, and end at one or at the last.
    int64_t capacity; // Of a list, at first.
    int64_t preview;  // If not 0, one row in so many is collected first, to foresee the lengths.
    int64_t bytes;    // The working memory that is taken by other things than entries.
    // If a band's candidates are more than this share of its pairs, the walk is given up there.
    double dearest_share;
    bool gave_up; // `collect` may set this too, and leave its lists unfinished.

    // Prepares the band of queries from `row` on, whose lists are empty, and sets their bounds.
    gk_status (*start)(gk_collector *self, gk_band *band, int64_t row);
    // Fills some of its lists, from number `first` on, from one row in `stride`.
    gk_status (*collect)(gk_collector *self, int64_t first, int64_t stride,
                         const gk_selection *selection);
    // Follows once no list has overflowed. If `collect` gives candidates, this makes them pairs.
    gk_status (*refine)(gk_collector *self, int64_t first, const gk_selection *selection,
                        int64_t longest);
};

gk_status gk_search_bounded(gk_search *search, gk_collector *collector);

// The length that a list rarely passes, if its bound is the k-th least among one row in `stride`.
int64_t gk_likely_length(int64_t k, int64_t stride);

// screen.c: answers as many queries as it is worth screening, which may be none.
gk_status gk_search_screened(gk_search *search);

// exact.c: answers the rest.
gk_status gk_search_exactly(gk_search *search);
