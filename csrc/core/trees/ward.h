// The stages of ward linkage, which ward.c explains.
#pragma once

#include <float.h>

#include "core/distance/squareform.h"
#include "core/trees/forest.h"

// A query's target is at most this many times the least, or its lift would swamp its distances.
enum { GK_TARGET_RANGE = 64 };

// A merge costs the squared distance between two means, divided by the sum of the two shares.
GK_INLINE double gk_share_of(const gk_node *node) {
    return 0.5 / node->size;
}

GK_INLINE double gk_merge_cost(const gk_forest *forest, int32_t a, int32_t b) {
    const int64_t width = forest->width;
    const double *x = gk_mean_at(forest, a), *y = gk_mean_at(forest, b);
    double sums[4] = {0};
    for (const double *end = x + width; x < end; x += 4, y += 4)
        for (int i = 0; i < 4; i++) {
            const double difference = (x[i] - y[i]) + (x[width + i] - y[width + i]);
            sums[i] += difference * difference;
        }
    return (sums[0] + sums[1] + sums[2] + sums[3]) /
           (gk_share_of(forest->nodes + a) + gk_share_of(forest->nodes + b));
}

// Points the link to the cluster that now has its end. False if either cluster has grown since the
// cost was measured.
GK_INLINE bool gk_still_holds(const gk_forest *forest, int32_t from, gk_link *link) {
    const int32_t before = link->stamp;
    link->to = gk_root_of(forest->parents, link->to);
    link->stamp = forest->nodes[from].size + forest->nodes[link->to].size;
    return link->stamp == before;
}

// Measures the links that have changed, and keeps the cheapest GK_LISTED. The floor is lowered to
// cover those that are dropped.
GK_INLINE void gk_relist(const gk_forest *forest, int32_t at) {
    gk_node *node = forest->nodes + at;
    gk_link *links = forest->links + at * forest->room;
    GK_EACH(i, 2 * GK_LISTED) {
        if (links[i].to != at && !gk_still_holds(forest, at, links + i) && links[i].to != at)
            links[i].cost = gk_merge_cost(forest, at, links[i].to);
    }
    if (!GK_LEADS()) return;
    gk_link sorted[2 * GK_LISTED];
    int count = 0;
    for (int i = 0; i < 2 * GK_LISTED; i++) {
        bool repeats = links[i].to == at;
        for (int j = 0; j < count && !repeats; j++) repeats = sorted[j].to == links[i].to;
        if (repeats) continue;
        int place = count++;
        for (; place > 0 && links[i].cost < sorted[place - 1].cost; place--)
            sorted[place] = sorted[place - 1];
        sorted[place] = links[i];
    }
    if (count && !(sorted[count - 1].cost < INFINITY)) gk_note(forest->undefined, GK_OVERFLOWED);
    if (count > GK_LISTED) node->floor = fmin(node->floor, sorted[GK_LISTED].cost);
    const gk_link none = {INFINITY, at, 2 * node->size};
    for (int i = 0; i < 2 * GK_LISTED; i++)
        links[i] = i < count && i < GK_LISTED ? sorted[i] : none;
    node->nearest = links[0];
}

// A merged cluster is never cheaper to join than the cheaper of its parts was. So a list needs
// measuring again only if its nearest link has changed.
GK_INLINE void gk_refresh(const gk_forest *forest, int32_t at) {
    gk_link nearest = forest->nodes[at].nearest;
    if (GK_GET(forest->parents + at) == at && !gk_still_holds(forest, at, &nearest))
        gk_relist(forest, at);
}

GK_INLINE double gk_target_of(const gk_growth *growth, int32_t at) {
    return fmin(growth->forest.nodes[at].nearest.cost, GK_TARGET_RANGE * growth->least_target);
}

// A query's x. Its y is 0.
GK_INLINE double gk_query_lift(const gk_growth *growth, int32_t at) {
    const double least = growth->least_target;
    return least > 0 ? -growth->radius * (gk_target_of(growth, at) / least) : 0;
}

// Sets the x and the y that a cluster has as one of the searched rows.
GK_INLINE void gk_lift_row(const gk_growth *growth, int32_t at) {
    const double x = 1 - gk_share_of(growth->forest.nodes + at) / growth->greatest_share;
    double *lift = gk_mean_at(&growth->forest, at) - GK_LIFTS;
    lift[0] = growth->radius * x, lift[1] = growth->radius * sqrt((1 - x) * (1 + x));
}

// Follows a search, whose farthest neighbour was at the lifted distance `reach`. No unlisted
// cluster is nearer than that, which gives a floor under its cost, whatever its share.
GK_INLINE void gk_raise_floor(const gk_growth *growth, int32_t at, double reach, bool leads) {
    const gk_forest *forest = &growth->forest;
    gk_node *node = forest->nodes + at;
    const double own = gk_share_of(node), target = gk_target_of(growth, at);
    if (leads) {
        for (int64_t i = 0; i < forest->width; i++) // The search saw rounded means.
            reach -= fabs(gk_mean_at(forest, at)[i]) * DBL_EPSILON;
        const double lift = gk_query_lift(growth, at), radius = growth->radius;
        const double excess = reach * fabs(reach) - lift * lift - radius * radius -
                              target * (own + growth->greatest_share);
        const double other = excess < 0 ? growth->least_share : growth->greatest_share;
        // Rounding could leave the floor just under a tied link, and block its merge. So it is
        // raised by a factor that is far within the contract.
        node->floor = fmax(node->floor, (target + excess / (own + other)) * (1 + 0x1p-44));
    }
    gk_relist(forest, at);
    if (leads && node->nearest.cost >= target) node->floor = fmax(node->floor, target);
}

// Whether a cluster's nearest link is certain to be the cheapest of both its ends.
GK_INLINE bool gk_may_merge(const gk_forest *forest, int32_t at) {
    const gk_link link = forest->nodes[at].nearest;
    return forest->parents[at] == at && link.cost < INFINITY &&
           link.cost <= forest->nodes[at].floor &&
           link.cost <= gk_least_cost(forest->nodes + link.to);
}

// Merges a cluster into its nearest, which takes its links too.
GK_INLINE void gk_merge_nearest(const gk_forest *forest, int32_t at) {
    const gk_node gone = forest->nodes[at];
    const int32_t to = gone.nearest.to;
    gk_node *kept = forest->nodes + to;
    const double a = gone.size, b = kept->size, *from = gk_mean_at(forest, at);
    double *mean = gk_mean_at(forest, to), *rest = mean + forest->width;
    GK_EACH(i, forest->width) {
        const double difference = (from[i] - mean[i]) + (from[forest->width + i] - rest[i]);
        gk_wide moved = {mean[i], 0};
        gk_wide_add(&moved, rest[i] + difference * (a / (a + b)));
        mean[i] = moved.high, rest[i] = moved.low;
    }
    GK_EACH(i, GK_LISTED) {
        forest->links[to * forest->room + GK_LISTED + i] = forest->links[at * forest->room + i];
    }
    if (!GK_LEADS()) return;
    // Lance and Williams's formula on the two floors. It is least for a third cluster of one row.
    const double share = 1 / (a + b + 1), cost = gone.nearest.cost;
    kept->floor = (a + 1) * share * gone.floor + (b + 1) * share * kept->floor - share * cost;
    kept->size += gone.size;
    const gk_merge merge = {at, to, sqrt(cost)};
    gk_graft(forest, at, to, merge);
}

// Tied merges may share a cluster. So each bids for both of its own, and the highest bid wins.
GK_INLINE void gk_claim_merge(const gk_forest *forest, int32_t at) {
    if (!gk_may_merge(forest, at)) return;
    gk_note(forest->claims + at, gk_shuffle(at + 1));
    gk_note(forest->claims + forest->nodes[at].nearest.to, gk_shuffle(at + 1));
}

GK_INLINE void gk_merge_if_won(const gk_forest *forest, int32_t at) {
    const uint64_t bid = gk_shuffle(at + 1);
    if (forest->claims[at] == bid && forest->claims[forest->nodes[at].nearest.to] == bid)
        gk_merge_nearest(forest, at);
}

// Stores the height at which a cluster would merge with each earlier one.
GK_INLINE void gk_fill_row(const gk_growth *growth, int32_t at) {
    double *heights = (double *)growth->matrix.data;
    GK_EACH(i, at) {
        heights[gk_condensed_index(growth->matrix.n, i, at)] =
            sqrt(gk_merge_cost(&growth->forest, at, (int32_t)i));
    }
}
