// A search in progress, and the way by which its sorted lists reach the caller.
#pragma once

#include "core/distance/operand/operand.h"
#include "core/distance/plan/plan.h"
#include "core/distance/search/lists.h"

// The plan for skipping rows (skip_plan.c).
typedef struct {
    gk_engine engine; // GK_KD_TREE or GK_SKIPPING_SCREEN; or if no rows are skipped, GK_ANY_ENGINE.
    int64_t visits;   // The rows that a query is expected to visit.
    double allowance; // The visits at which it gives up: in all if it descends, else for a query.
    bool kept;        // The tree is an index's.
} gk_skipping;

typedef struct {
    gk_call *call;
    gk_operand *const *operands; // By gk_side: the queries, and the rows.
    const gk_job *job;           // They and their metric, as they were given.
    gk_result result;
    int64_t queries, rows;
    int64_t answered; // Queries are answered in order.
    gk_skipping skips;

    const int32_t *labels[2]; // The job's, on the back end.

    int64_t k;                   // 0 for a radius.
    double radius;               // Infinite with a `k`.
    const double *radii;         // On the host, if each query has its own instead; else NULL.
    const gk_array *nearest[2];  // With a `k`: the distances and the indices.
    const gk_within *within;     // Otherwise.
    gk_double_buffer buffers[4]; // Of the two results, and of the labels.
} gk_search;

// A selection whose list 0 belongs to query `row`, for a block that starts at row 0.
gk_selection gk_selection_at(const gk_search *search, gk_lists lists, int64_t row);

// Has the block at (row, column) offer its pairs to `lists`, whose first is that of query `origin`.
// If the block is of a triangle, they serve its columns too.
void gk_select_block(const gk_search *search, const gk_lists *lists, int64_t origin, int64_t row,
                     int64_t column, gk_epilogue *epilogue);

// Sets the bounds of a band to the radii of the queries from `row` on.
gk_status gk_bound_by_radius(const gk_search *search, gk_band *band, int64_t row);

// Gives the sorted lists [first, end) of a band to the caller, as the next queries' results.
gk_status gk_deliver(gk_search *search, gk_band *band, int64_t first, int64_t end);

// The same without lists: a kernel is to write the next `count` queries' nearest `to` their
// destination, before they are sent.
gk_status gk_open_nearest(gk_search *search, int64_t count, gk_destination *to);
gk_status gk_send_results(gk_search *search);

// The working memory that a query's results take on their way home, if it has `length` of them.
int64_t gk_delivery_bytes(const gk_search *search, int64_t length);

// The entries for each list: as `wanted`, or fewer if a band of a useful size would not fit.
gk_status gk_afford_entries(const gk_search *search, int64_t wanted, int64_t *entries);

// The entries for each list, if one band of all queries takes the plan's share for results. 0 if a
// pair cannot serve both of its rows in this search.
int64_t gk_mutual_entries(const gk_search *search, const gk_plan *plan);

// The result that the driver is to plan for, if each query has a list of so many `entries`, of
// which `delivered` are sent home.
gk_status gk_lists_result(const gk_search *search, int64_t entries, int64_t delivered,
                          gk_result *result);
