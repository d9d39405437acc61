// Lets the screen skip tiles: both sides go in the order of a k-d tree whose leaves are panels, and
// each panel of queries gets a list of the panels of rows, nearest first.
#include <assert.h>

#include "core/distance/search/screener.h"

static_assert(GK_QUERY_PANEL == 2 * GK_SCREEN_PANEL, "a panel of queries is a leaf or its parent");

gk_status gk_order_side(gk_screener *self, gk_side which) {
    gk_screen_side *side = which == GK_A ? &self->screen.queries : &self->screen.rows;
    gk_kd_job *job = &self->trees[which];
    gk_release(self->search->call, job->tree.order);
    *job = (gk_kd_job){self->screen,
                       .tree = {side->given, side->given_labels, .leaf = GK_SCREEN_PANEL}};
    GK_TRY(gk_build_tree(self->search->call, job));
    side->order = job->tree.order;
    return GK_OK;
}

gk_status gk_list_visits(gk_screener *self) {
    gk_call *call = self->search->call;
    gk_screen *screen = &self->screen;
    gk_kd_job *job = &self->trees[GK_B];
    const int64_t queries = screen->queries.given.count, panel = self->collector.panel;
    const int64_t lists = gk_ceil_div(queries, panel),
                  panels = gk_ceil_div(self->search->rows, GK_SCREEN_PANEL);
    const bool same = self->search->job->self && queries == self->search->rows;
    if (!same) GK_TRY(gk_order_side(self, GK_A));
    job->queries = self->trees[same ? GK_B : GK_A].tree;
    screen->queries.order = job->queries.order;
    if (!self->visits.starts)
        GK_TRY(gk_band_open(call, &self->visits, self->collector.band / panel));
    GK_TRY(gk_band_reset(call, &self->visits, lists, panels));
    screen->visits = self->visits.lists;
    job->screen = *screen, job->level = gk_max(job->queries.depth - (panel > GK_SCREEN_PANEL), 0);
    GK_TRY(gk_stage_of(call, job, GK_RANK, lists * gk_round_up(panels, GK_RANKED_TOGETHER), 4));
    return self->ops->sort(call, &screen->visits, (gk_sorting){.longest = panels});
}

// Cuts each list to its `nearest` panels; or if the queries have `limits`, to all that those admit
// if they are more.
static gk_status cut_visits(gk_screener *self, int64_t nearest, bool limits) {
    gk_kd_job *job = &self->trees[GK_B];
    job->screen = self->screen, job->k = nearest, job->level = limits;
    return gk_stage_of(self->search->call, job, GK_CUT, self->screen.visits.count, 1);
}

// A few near panels give a first bound, and all the panels within that a second, which leaves
// hardly more than k candidates. Most of those panels then turn out to have none.
gk_status gk_bound_visits(gk_screener *self, double *bounds) {
    gk_call *call = self->search->call;
    const gk_screen *screen = &self->screen;
    const int64_t k = self->search->k ? self->k : 0, nearest = screen->sample_panels;
    gk_lengths visited;
    if (k) GK_TRY(cut_visits(self, nearest, false));
    GK_TRY(self->ops->bound(call, screen, k, bounds));
    GK_TRY(cut_visits(self, nearest, true));
    GK_TRY(gk_band_measure(call, &self->visits, 0, screen->visits.count, &visited));
    self->collector.gave_up = (double)(visited.total * GK_SCREEN_PANEL) >
                              self->search->skips.allowance * (double)screen->visits.count;
    if (!k || self->collector.gave_up) return GK_OK;
    GK_TRY(self->ops->bound(call, screen, k, NULL));
    GK_TRY(self->ops->sort(call, &screen->visits, (gk_sorting){.longest = visited.longest}));
    return cut_visits(self, 0, true);
}
