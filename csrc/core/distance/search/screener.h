// What the screen's plan (screen_plan.c) and its walk (screen.c) share.
#pragma once

#include "core/distance/search/bounded.h"
#include "core/distance/search/search.h"

typedef enum {
    GK_SCAN,     // A few queries skip the rounding, and measure every row in one pass.
    GK_IN_STEPS, // Bound, collect and refine, each for a whole band.
    GK_ASSIGN,   // The three in one kernel, for the nearest few of a few rows.
    GK_FUSED,    // The three in one walk, a chunk of rows at a time.
} gk_screen_method;

typedef struct {
    gk_collector collector;
    gk_search *search;
    const gk_search_ops *ops;
    gk_screen screen;

    gk_screen_method method;
    bool kept;      // The rows were rounded beforehand, by an index.
    int64_t k;      // For the bound step: the search's k, plus one if a query meets its own row.
    int64_t stride; // One row in so many is sampled for the bound.
    int64_t chunk;  // The rows that are fetched and packed together: all, unless fused.
    bool folds;     // One band holds a set's own rows, and each pair is to be screened once.
    bool copies;    // The rows may be strided, and are copied to make each contiguous.
    // What a position takes for its values; that with its terms; and what a query takes beside
    // that.
    int64_t value_bytes, position_bytes, query_bytes;

    gk_rows band;         // The current band's queries.
    gk_band ranking;      // The memory of `screen.ranking`.
    bool folded;          // The latest lists came from a fold, which has refined them too.
    gk_fused_walk fused;  // Its credit lasts through the whole search.
    gk_cursor cursors[2]; // By gk_side.
    char *memory;         // Of the packed queries.

    bool skips;           // It visits only some tiles.
    gk_kd_job trees[2];   // By gk_side.
    gk_band visits;       // The memory of `screen.visits`.
    const gk_band *lists; // Those of the current band.
    int64_t row;          // Its first query.
} gk_screener;

// What a chunk's rounded rows take, with their frame.
static inline int64_t gk_rounded_bytes(const gk_screener *self) {
    return gk_round_up(self->chunk, GK_SCREEN_PANEL) * self->position_bytes +
           8 * gk_frame_doubles(self->screen.metric.features);
}

// False if there is no screen for the job.
bool gk_choose_screen(const gk_job *job, gk_screen_kind *kind);

// The screen for which an index rounds the job's rows, whatever its queries. False if there is
// none.
bool gk_choose_kept_screen(const gk_call *call, const gk_job *job, gk_screen_kind *kind);

// The bytes of all the rows once rounded for `screen.kind`; or 0 if they are too many to keep.
int64_t gk_plan_kept_rows(gk_screener *self);

// Plans the search for `screen.kind`. Leaves `collector.band` at 0 if that screen does not pay, or
// if the rows do not fit in memory.
gk_status gk_plan_screen(gk_screener *self);

// visits.c, for a screen that skips. Orders a side, which is then to be packed.
gk_status gk_order_side(gk_screener *self, gk_side which);
// Orders the queries, once the rows are packed, and lists their visits.
gk_status gk_list_visits(gk_screener *self);
// A GPU's bound step, which also cuts the lists of visits. It gives up if those stay too long.
gk_status gk_bound_visits(gk_screener *self, double *bounds);
