// The stages of a linkage without a matrix, which both back ends compile. forest.h says what each
// is for. A stage runs for all its items at once, and its result does not depend on their order.
#pragma once

#include "core/trees/ward.h"

// Equal values have equal keys, 0 and -0 included. A NaN equals nothing, as hamming has it.
GK_INLINE uint64_t gk_value_key(const gk_growth *growth, int64_t row, int64_t feature) {
    const double value = gk_raw(&growth->rows, row, feature);
    return isnan(value) ? ~(uint64_t)row : gk_bits_of(value + 0.0);
}

// Finds the slot of `claims` that a row shares with its duplicates, by linear probing. The slot
// ends up holding the lowest of those rows, inverted.
GK_INLINE void gk_hash_row(const gk_growth *growth, int32_t row) {
    const gk_forest *forest = &growth->forest;
    uint64_t slot = 0;
    for (int64_t i = 0; i < growth->features; i++)
        slot = gk_shuffle(slot + gk_value_key(growth, row, i) + 1);
    for (int64_t equal = -1; equal < growth->features;) {
        slot = (slot + 1) % (2 * forest->count);
        const uint64_t held = gk_claim(forest->claims + slot, ~(uint64_t)row);
        if (held == ~(uint64_t)row) break;
        for (equal = 0; equal < growth->features; equal++)
            if (gk_value_key(growth, row, equal) != gk_value_key(growth, ~held, equal)) break;
    }
    gk_note(forest->claims + slot, ~(uint64_t)row);
    forest->nodes[row].noted = (int32_t)slot;
}

// Row 1 is never merged here. If all rows are equal, one distance is then still measured, which
// reveals whether it is NaN.
GK_INLINE void gk_join_equal(const gk_forest *forest, int32_t row) {
    const gk_merge merge = {row, (int32_t)~forest->claims[forest->nodes[row].noted], 0};
    if (merge.b == row || row == 1) return;
    GK_ADD(&forest->nodes[merge.b].size, 1);
    gk_graft(forest, row, merge.b, merge);
}

// Boruvka's round, in three stages. A root's first claim is the least cost that a link out of its
// cluster can have, and its second is the lowest row that lists such a link. Both are inverted.
GK_INLINE void gk_offer_link(const gk_forest *forest, int32_t row) {
    gk_node *node = forest->nodes + row;
    const int32_t root = node->noted = gk_root_of(forest->parents, row);
    const gk_link none = {INFINITY, row, 0};
    for (int next = node->nearest.stamp + 1;
         node->nearest.to != row && gk_root_of(forest->parents, node->nearest.to) == root; next++)
        node->nearest = next < forest->room ? forest->links[row * forest->room + next] : none;
    gk_note(forest->claims + 2 * root, ~gk_key_of(gk_least_cost(node)));
}

GK_INLINE void gk_choose_link(const gk_forest *forest, int32_t row) {
    const gk_node *node = forest->nodes + row;
    uint64_t *claims = forest->claims + 2 * node->noted;
    if (claims[0] == ~gk_key_of(node->nearest.cost)) gk_note(claims + 1, ~(uint64_t)row);
}

// A cluster joins the other only if that has no link to follow, or has a cheaper one; a hash breaks
// ties. So no cycle can form, even where rounding makes the two directions of a link differ.
GK_INLINE void gk_hook(const gk_forest *forest, int32_t root) {
    const uint64_t *own = forest->claims + 2 * root;
    if (!own[1]) return;
    const gk_link link = forest->nodes[~own[1]].nearest;
    const gk_merge merge = {(int32_t)~own[1], link.to, link.cost};
    const int32_t to = forest->nodes[link.to].noted;
    const uint64_t *other = forest->claims + 2 * to;
    if (!other[1] || (other[0] == own[0] ? gk_shuffle(to) < gk_shuffle(root) : other[0] > own[0]))
        gk_graft(forest, root, to, merge);
}

GK_INLINE void gk_load_row(const gk_growth *growth, int32_t row) {
    const gk_forest *forest = &growth->forest;
    const gk_node node = {{INFINITY, row, 0}, -INFINITY, {0, 0, 0}, 1, row};
    GK_EACH(i, forest->room) forest->links[row * forest->room + i] = node.nearest;
    GK_EACH(i, forest->width) {
        gk_wide value = {i < growth->features ? gk_raw(&growth->rows, row, i) : 0, 0};
        if (growth->weights && i < growth->features) {
            const double raw = value.high, factor = sqrt(growth->weights[i]);
            value.high = raw * factor, value.low = fma(raw, factor, -value.high);
        }
        gk_mean_at(forest, row)[i] = value.high;
        gk_mean_at(forest, row)[forest->width + i] = value.low;
    }
    if (forest->width) GK_EACH(i, GK_LIFTS) gk_mean_at(forest, row)[i - GK_LIFTS] = 0;
    if (GK_LEADS()) forest->nodes[row] = node, forest->parents[row] = row;
}

GK_INLINE void gk_move_root(const gk_growth *growth, int32_t from) {
    const gk_forest *forest = &growth->forest, *older = &growth->older;
    if (GK_GET(older->parents + from) != from) return;
    const int32_t to = growth->list[from];
    GK_EACH(i, forest->room) {
        gk_link link = older->links[from * forest->room + i];
        link.to = growth->list[gk_root_of(older->parents, link.to)];
        forest->links[to * forest->room + i] = link;
    }
    const int64_t doubles = gk_doubles_of(forest);
    GK_EACH(i, doubles) forest->means[to * doubles + i] = older->means[from * doubles + i];
    if (!GK_LEADS()) return;
    forest->nodes[to] = older->nodes[from];
    forest->nodes[to].nearest.to = forest->links[to * forest->room].to;
    forest->parents[to] = to;
}

GK_INLINE void gk_gather_row(const gk_growth *growth, int32_t item) {
    const int64_t size = growth->itemsize;
    GK_EACH(i, growth->features) {
        char *to = growth->gathered + (item * growth->features + i) * size;
        const char *from = gk_subrows(growth->rows, growth->list[item], 1, i).data;
        if (i < GK_LIFTS && growth->least_target > 0)
            *(double *)to = i == 0 ? gk_query_lift(growth, growth->list[item]) : 0;
        else
            for (int64_t byte = 0; byte < size; byte++) to[byte] = from[byte];
    }
}

// Puts the neighbours that a search found at the end of a node's list, and raises its floor.
GK_INLINE void gk_adopt(const gk_growth *growth, int32_t item) {
    const gk_forest *forest = &growth->forest;
    const int32_t at = growth->list ? growth->list[item] : item;
    const int64_t k = growth->k, first = forest->room - k;
    gk_link *links = forest->links + at * forest->room + first;
    GK_EACH(i, k) {
        const gk_link link = {gk_get_distance(growth->distances, growth->single, item * k + i),
                              (int32_t)growth->indices[item * k + i],
                              forest->width ? 0 : (int32_t)(first + i)};
        if (!isfinite(link.cost))
            gk_note(forest->undefined, ~(gk_min(at, link.to) << 32 | gk_max(at, link.to)));
        links[i] = link;
    }
    const bool leads = GK_LEADS();
    const double reach = gk_get_distance(growth->distances, growth->single, item * k + k - 1);
    if (forest->width)
        gk_raise_floor(growth, at, reach, leads);
    else if (leads)
        forest->nodes[at].nearest = links[0], forest->nodes[at].floor = reach;
}

GK_INLINE void gk_run_forest_stage(const gk_growth *growth, int32_t at) {
    const gk_forest *forest = &growth->forest;
    switch (growth->stage) {
    case GK_NO_STAGE: break;
    case GK_LOAD: gk_load_row(growth, at); break;
    case GK_HASH: gk_hash_row(growth, at); break;
    case GK_JOIN_EQUAL: gk_join_equal(forest, at); break;
    case GK_GATHER: gk_gather_row(growth, at); break;
    case GK_ADOPT: gk_adopt(growth, at); break;
    case GK_MOVE: gk_move_root(growth, at); break;
    case GK_OFFER: gk_offer_link(forest, at); break;
    case GK_CHOOSE: gk_choose_link(forest, at); break;
    case GK_HOOK: gk_hook(forest, at); break;
    case GK_LIFT: gk_lift_row(growth, at); break;
    case GK_CLAIM: gk_claim_merge(forest, at); break;
    case GK_MERGE: gk_merge_if_won(forest, at); break;
    case GK_REFRESH: gk_refresh(forest, at); break;
    case GK_FILL: gk_fill_row(growth, at); break;
    }
}
