// Which panels of rows a panel of queries must visit in the screen. Both back ends compile this.
#pragma once

#include "core/distance/search/kd_tree.h"

GK_INLINE double gk_add_term(const gk_kd_job *job, double sum, double difference, int64_t feature) {
    const double w = gk_kd_weight(job, feature);
    return w > 0 ? sum + w * fabs(difference) *
                             (job->screen.metric.step == GK_ABS ? 1 : fabs(difference))
                 : sum;
}

GK_INLINE double gk_norm_of(const gk_kd_job *job, double sum) {
    return job->screen.metric.step == GK_ABS ? sum : sqrt(sum);
}

// The ball around the rows of a leaf or a leaf's parent, about the mean of their finite values.
GK_INLINE void gk_find_ball(const gk_kd_job *job, int64_t item, gk_lanes of) {
    const gk_kd_tree *tree = &job->tree;
    const int64_t leaves = 1LL << tree->depth, node = 2 * leaves - 1 - item,
                  joined = node < leaves ? 2 : 1;
    const int64_t first = (node * joined - leaves) * tree->leaf;
    const int64_t end = gk_min(first + joined * tree->leaf, tree->rows.count);
    GK_FOR_FEATURES (f) {
        double sum = 0, count = 0;
        GK_UNROLL(8)
        for (int64_t at = first; at < end; at++) {
            const double value = gk_kd_value(job, tree->order[at], f);
            if (isfinite(value)) sum += value, count++;
        }
        *gk_box_at(job, tree, node, 2, f) = sum / fmax(count, 1.0);
    }
    double greatest = 0;
    for (int64_t at = first; at < end; at++) {
        double sum = 0;
        GK_FOR_FEATURES (f)
            sum = gk_add_term(
                job, sum, gk_kd_value(job, tree->order[at], f) - *gk_box_at(job, tree, node, 2, f),
                f);
        greatest = fmax(greatest, gk_join_lanes(GK_ABS, sum, of.lanes));
    }
    if (of.lane == 0) *gk_box_at(job, tree, node, 3, 0) = gk_norm_of(job, greatest);
}

// The least size (bounds.h) of a pair from two nodes. If they overlap, it is instead a negative
// number that grows with the distance between their centres.
GK_INLINE double gk_least_size(const gk_kd_job *job, int64_t own, int64_t other) {
    const double *a = gk_box_at(job, &job->queries, own, 0, 0),
                 *b = gk_box_at(job, &job->tree, other, 0, 0);
    const int64_t a_step = gk_box_at(job, &job->queries, own, 0, 1) - a,
                  a_part = a_step * job->screen.metric.features;
    const int64_t b_step = gk_box_at(job, &job->tree, other, 0, 1) - b,
                  b_part = b_step * job->screen.metric.features;
    double gaps = 0, apart = 0;
    GK_UNROLL(4)
    for (int f = 0; f < (int)job->screen.metric.features; f++, a += a_step, b += b_step) {
        const double above = *a - b[b_part], below = *b - a[a_part];
        gaps = gk_add_term(job, gaps, above > 0 ? above : below > 0 ? below : 0, f);
        apart = gk_add_term(job, apart, a[2 * a_part] - b[2 * b_part], f);
    }
    // The centres are taken to be a little nearer, to make up for all rounding.
    apart = gk_norm_of(job, fmin(apart, DBL_MAX)) * (1 - 0x1p-30);
    const double between = apart - a[2 * a_part] - b[2 * b_part];
    const double least = fmax(gk_norm_of(job, gaps), between) * job->screen.frame[0];
    return least == 0 ? -1 / apart : job->screen.kind == GK_BYTE_SCREEN ? least : least * least / 2;
}

// Lists one panel of rows for one panel of queries, a node of `level`; unless all have one label.
GK_INLINE void gk_rank(const gk_kd_job *job, int64_t item) {
    const gk_lists *visits = &job->screen.visits;
    const int64_t i = item / GK_RANKED_TOGETHER % visits->count;
    const int64_t panel =
        item / GK_RANKED_TOGETHER / visits->count * GK_RANKED_TOGETHER + item % GK_RANKED_TOGETHER;
    if (panel >= visits->capacity) return;
    const int64_t own = i + (1LL << job->level), other = panel + (1LL << job->tree.depth);
    const int32_t label = job->queries.labels[own];
    gk_neighbour entry = {INFINITY, GK_VACANT};
    if (label == GK_MIXED || label != job->tree.labels[other])
        entry.distance = gk_least_size(job, own, other), entry.index = panel;
    gk_list_entries(visits, i)[panel] = entry;
    if (panel == 0) visits->lengths[i] = visits->capacity;
}

// At least the size that a query's limit admits.
GK_INLINE double gk_size_admitted(gk_limit limit, float low) {
    if (low == GK_NEVER) return 0;
    return limit.limit >= GK_NO_LIMIT
               ? INFINITY
               : (double)limit.limit + low + fabsf(limit.limit) * FLT_EPSILON;
}

// Has a GPU's panel of queries visit its `k` nearest panels, and if `level` is set, all that its
// limits admit. With both, the bound step is next, and is to find the visits' least sizes anew.
GK_INLINE void gk_cut_visits(const gk_kd_job *job, int64_t i, gk_lanes of) {
    const gk_screen *screen = &job->screen;
    double reach = 0, count = 0;
    for (int64_t at = i * GK_QUERY_PANEL + of.lane; job->level && at < (i + 1) * GK_QUERY_PANEL;
         at += of.lanes)
        reach = fmax(reach, gk_size_admitted(screen->limits[screen->queries.origins[at]],
                                             screen->queries.low[at]));
    reach = gk_join_lanes(GK_MAX, reach, of.lanes);
    for (int64_t at = of.lane; at < screen->visits.marks[i]; at += of.lanes)
        count += at < job->k ||
                 (job->level && gk_list_entries(&screen->visits, i)[at].distance <= reach);
    count = gk_join_lanes(GK_ABS, count, of.lanes);
    if (of.lane == 0) screen->visits.lengths[i] = (int64_t)count;
    for (int64_t at = of.lane; job->k && job->level && at < (int64_t)count; at += of.lanes)
        gk_list_entries(&screen->visits, i)[at].distance = INFINITY;
}

GK_INLINE void gk_run_stage(const gk_kd_job *job, int64_t item, gk_lanes of) {
    if (job->stage == GK_MAP) gk_map_row(job, item, of);
    if (job->stage == GK_AIM) gk_aim(job, item, of);
    if (job->stage == GK_KEY) gk_find_key(job, item, of);
    if (job->stage == GK_ENCLOSE) gk_enclose(job, item, of);
    if (job->stage == GK_BALL) gk_find_ball(job, item, of);
    if (job->stage == GK_RANK) gk_rank(job, item);
    if (job->stage == GK_CUT) gk_cut_visits(job, item, of);
}
