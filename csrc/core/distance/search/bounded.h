// Takes queries a band at a time, for a radius or the screen. A collector sets each query's bound
// and fills its list; this walk sizes the lists, repeats those that overflow, and delivers them.
#pragma once

#include "core/distance/search/answers.h"

enum { GK_RADIUS_CAPACITY = 512 }; // A radius search's first guess at the length of a list.

// Up to this many candidates are always measured, since that is quicker than changing the method.
enum { GK_FEW_CANDIDATES = 1 << 20 };

typedef struct gk_collector gk_collector;
struct gk_collector {
    int64_t band;     // Queries at a time.
    int64_t panel;    // `collect` may start at any multiple of this, and end at one or at the last.
    int64_t capacity; // Of a list, at first.
    int64_t preview;  // If not 0, a first pass counts over one row in so many, to size the lists.
    int64_t bytes;    // The working memory in use, apart from the lists' entries.
    int64_t patches;  // If at most so many lists overflow, only their panels are collected again.
    // If a band's candidates are more than this share of its pairs, the walk is given up there.
    double dearest_share;
    bool notes;   // `collect` notes any overflow, and the lengths are read only after one.
    bool whole;   // Set for `collect`: all the band's lists are being filled, from all the rows.
    bool gave_up; // `collect` may set this too, and leave its lists unfinished.

    // Prepares the band of queries from `row` on, whose lists are empty, and sets their bounds.
    gk_status (*start)(gk_collector *self, gk_band *band, int64_t row);
    // Fills some of its lists, from number `first` on, from one row in `stride`.
    gk_status (*collect)(gk_collector *self, int64_t first, int64_t stride,
                         const gk_selection *selection);
    // Measures the candidates in complete lists. NULL if `collect` lists distances.
    gk_status (*refine)(gk_collector *self, int64_t first, const gk_selection *selection,
                        int64_t longest);
};

gk_status gk_search_bounded(gk_search *search, gk_collector *collector);
