// A query's descent through a k-d tree, nearer children first. Both back ends compile this.
//
// Rows and boxes are measured by the same code, a row being a box of no width. Rounding keeps
// numbers in order, so no row comes out nearer than its box. Hence even a tied box can be skipped.
#pragma once

#include "core/distance/search/kd_tree.h"

GK_INLINE double gk_nearest_in(double x, double low, double high) {
    const double raised = x > low ? x : low;
    return raised < high ? raised : high;
}

// From the point `x`, and rounded to the result's type.
GK_INLINE double gk_distance_to(const gk_kd_job *job, gk_step_kind step, const double *x,
                                const double *low, const double *high) {
    const gk_metric *metric = &job->screen.metric;
    const int features = (int)metric->features;
    const bool powers = step == GK_POWER || step == GK_WHOLE_POWER;
    double sum[GK_MAX_SUMS] = {0};
    GK_UNROLL(1)
    for (int f = 0; f < features; f++)
        gk_step(step, sum, x[f], low == high ? low[f] : gk_nearest_in(x[f], low[f], high[f]),
                gk_kd_weight(job, f), gk_exponent_of(metric->p));
    double distance = powers                       ? gk_root(*sum, metric->p)
                      : step != GK_SQUARE          ? *sum
                      : metric->finish == GK_ROOT  ? sqrt(*sum)
                      : metric->finish == GK_ANGLE ? gk_unit_angle(*sum)
                                                   : *sum;
    if (metric->may_leave_range && gk_needs_rooting(metric, *sum, true)) {
        distance = 0;
        for (int f = 0; f < features; f++) {
            const double y = gk_nearest_in(x[f], low[f], high[f]);
            const double term = gk_root_of_term(x[f], y, job->screen.weights, f, metric->p);
            distance = fabs(gk_join_powers(metric, 0 - distance, 0 - term));
        }
    }
    return job->screen.single ? (float)distance : distance;
}

// Puts `found` in place of the farthest entry of a heap.
GK_INLINE void gk_replace_farthest(gk_neighbour *heap, int k, gk_neighbour found) {
    int at = 0;
    for (int child = 1; child < k; at = child, child = 2 * at + 1) {
        child += child + 1 < k && gk_precedes(heap[child], heap[child + 1]);
        if (gk_precedes(heap[child], found)) break;
        heap[at] = heap[child];
    }
    heap[at] = found;
}

// Pushes a node's two children with their distances, the nearer last. A NaN, as between two
// infinities, rules nothing out.
GK_INLINE void gk_push_children(const gk_kd_job *job, gk_step_kind step, const double *x,
                                int64_t node, gk_neighbour *stack) {
    const int64_t features = job->screen.metric.features;
    const double *box = job->tree.boxes + 4 * node * features;
    const double left = gk_distance_to(job, step, x, box, box + features);
    const double right = gk_distance_to(job, step, x, box + 2 * features, box + 3 * features);
    const gk_neighbour children[2] = {{left > 0 ? left : 0, 2 * node},
                                      {right > 0 ? right : 0, 2 * node + 1}};
    stack[0] = left <= right ? children[1] : children[0];
    stack[1] = left <= right ? children[0] : children[1];
}

// Leaves the query's list unsorted, and with vacant places if fewer than k rows are at a distance.
GK_INLINE void gk_descend(const gk_kd_job *job, gk_step_kind step, int64_t position) {
    const gk_kd_tree *tree = &job->tree;
    const gk_lists *lists = &job->selection.lists;
    const gk_exclusion *excluded = &job->selection.excluded;
    const int64_t features = job->screen.metric.features, i = job->queries.order[position];
    const double *x = job->queries.points + position * features;
    const int k = (int)job->k, label = excluded->rows ? excluded->queries[i] : 0;
    const gk_neighbour vacant = {INFINITY, GK_VACANT}, root = {0, 1};
    gk_neighbour *entries = gk_list_entries(lists, i), farthest = {lists->bounds[i], GK_VACANT};
    for (int at = 0; at < k; at++) entries[at] = vacant;

    gk_neighbour stack[32]; // At most one for each level.
    stack[0] = root;
    int top = 1, visits = 0, length = k;
    for (int64_t f = 0; f < features; f++) // A NaN makes all its distances NaN.
        if (isnan(x[f]) && (step != GK_MAX || gk_kd_weight(job, f) > 0)) top = 0;
    while (top > 0) {
        int64_t leaf = -1; // Finding the next in a loop of its own keeps a warp's lanes together.
        while (top > 0 && leaf < 0) {
            const int64_t node = stack[--top].index;
            const gk_neighbour at_best = {stack[top].distance, tree->lowest[node]};
            if (!gk_precedes(at_best, farthest) || tree->labels[node] == label) continue;
            leaf = node - (1LL << tree->depth), visits += leaf < 0 ? 2 : GK_POINT_LEAF;
            if (leaf < 0) gk_push_children(job, step, x, node, stack + top), top += 2;
        }
        const int64_t end = gk_min((leaf + 1) * GK_POINT_LEAF, tree->rows.count);
        for (int64_t at = leaf * GK_POINT_LEAF; leaf >= 0 && at < end; at++) {
            const double *y = tree->points + at * features;
            const gk_neighbour found = {gk_distance_to(job, step, x, y, y), tree->order[at]};
            if (!gk_precedes(found, farthest) || gk_excludes(excluded, i, found.index)) continue;
            if (k) gk_replace_farthest(entries, k, found);
            if (k && entries->index != GK_VACANT) farthest = *entries;
            if (!k && length++ < gk_list_capacity(lists, i)) entries[length - 1] = found;
        }
        if (visits < 1024) continue; // Counting fewer at a time would make threads queue.
        if ((double)gk_list_reserve(&job->spent, 0, visits) > job->allowance) break;
        visits = 0;
    }
    lists->lengths[i] = length;
}

GK_INLINE void gk_run_descent(const gk_kd_job *job, int64_t position) {
    switch (job->screen.metric.step) {
    case GK_ABS: gk_descend(job, GK_ABS, position); break;
    case GK_SQUARE: gk_descend(job, GK_SQUARE, position); break;
    case GK_MAX: gk_descend(job, GK_MAX, position); break;
    case GK_POWER: gk_descend(job, GK_POWER, position); break;
    default: gk_descend(job, GK_WHOLE_POWER, position);
    }
}
