// The methods of a search. Each answers queries in order, from the first that is still unanswered.
// docs/internals/search.md explains them.
#pragma once

#include "core/distance/search/answers.h"
#include "core/distance/search/kd_tree.h"

// skip_plan.c: sets `skips`, given the search's screen, or NULL if it has none.
gk_status gk_plan_skipping(gk_search *search, const gk_screen_kind *screen);
// Whether an index keeps a k-d tree of the job's rows, in place of rounded ones.
bool gk_keeps_tree(const gk_call *call, const gk_job *job);

// descend.c: answers all the queries, unless the tree does not fit or proves too slow.
gk_status gk_search_descending(gk_search *search);
// What gk_prepare_rows does for such an index.
gk_status gk_keep_tree(gk_search *search, int64_t *bytes, char *memory);

// screen.c: answers as many queries as it is worth screening, which may be none.
gk_status gk_search_screened(gk_search *search);

// few.c: answers all the rest, if `k` and the rows are few beside the queries.
bool gk_has_few_rows(const gk_search *search);
gk_status gk_search_few(gk_search *search);

// nearest.c and within.c: answer all the rest, as consumers of the driver's blocks.
gk_status gk_search_nearest(gk_search *search);
gk_status gk_search_within(gk_search *search);

// kd_tree.c: what the searches that skip rows share.

// These take `job->tree`, of which `rows`, `given_labels` and `leaf` are set. The first returns its
// bytes, and points its arrays into `memory` unless that is NULL.
int64_t gk_place_tree(gk_kd_job *job, char *memory);
// Unless the tree was placed, its `order` is then the caller's to release, on any outcome, and
// takes the other arrays with it.
gk_status gk_build_tree(gk_call *call, gk_kd_job *job);
// The most memory that this takes for each row.
int64_t gk_tree_bytes(int64_t features, int64_t leaf);
// Runs a stage for `count` items, each of which reads about so many rows.
gk_status gk_stage_of(gk_call *call, gk_kd_job *job, gk_stage stage, int64_t count, int64_t rows);
