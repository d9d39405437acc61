// A query's list in a fused walk. Its limit comes from a heap of the k least upper scores so far.
// Candidates wait in the list unmeasured, since later ones rule most of them out; a waiting entry
// holds the pair's score and the row's position.
#include "cpu/search/search.h"

static gk_screen_terms terms_at(const gk_screen_side *side, int64_t position) {
    return (gk_screen_terms){side->low[position], side->high[position]};
}

static gk_limit limit_for(const gk_screen *screen, int64_t query, double size) {
    return gk_limit_for(screen->kind, size, terms_at(&screen->queries, query));
}

static float *heap_of(const gk_candidates *all, int64_t query) {
    return all->screen->minima + query * all->k;
}

void gk_open_list(const gk_candidates *all, int64_t query) {
    const gk_screen *screen = all->screen;
    const gk_lists *lists = &all->selection->lists;
    const int64_t i = screen->queries.origins[query];
    const bool padding = i >= lists->count;
    screen->limits[query] =
        limit_for(screen, query, padding ? 0 : gk_size_at(screen, lists->bounds[i]));
    all->ends[query] = padding || !all->k ? 0 : (int32_t)lists->lengths[i];
    for (int64_t at = 0; at < all->k; at++) heap_of(all, query)[at] = GK_NEVER;
}

// Admits only the rows within `size`, unless the limit is tighter already.
static void tighten(const gk_screen *screen, int64_t query, double size) {
    const gk_limit limit = limit_for(screen, query, size);
    if (limit.limit < screen->limits[query].limit) screen->limits[query] = limit;
}

// Puts `upper` in place of the heap's greatest.
static void replace_top(float *heap, int64_t k, float upper) {
    int64_t at = 0;
    for (int64_t child = 1; child < k; at = child, child = 2 * at + 1) {
        child += heap[child] < heap[gk_min(child + 1, k - 1)];
        if (heap[child] <= upper) break;
        heap[at] = heap[child];
    }
    heap[at] = upper;
}

static float upper_score(const gk_screen *screen, int64_t query, gk_neighbour waiting) {
    return gk_upper_score(screen->kind, (float)waiting.distance, screen->rows.high[waiting.index],
                          screen->queries.high[query]);
}

// Drops the candidates that are no longer within the limit, and returns how many are left. Testing
// many before moving any keeps the loads independent of the stores.
static int64_t prune(const gk_screen *screen, int64_t query, gk_neighbour *waiting, int64_t count) {
    const gk_limit limit = screen->limits[query];
    int64_t left = 0;
    for (int64_t first = 0; first < count; first += 64) {
        uint64_t kept = 0;
        for (int64_t at = gk_min(first + 64, count) - 1; at >= first; at--) {
            const float lower =
                limit.slope * screen->rows.low[waiting[at].index] + (float)waiting[at].distance;
            kept = 2 * kept + (lower < limit.limit);
        }
        for (; kept; kept &= kept - 1) waiting[left++] = waiting[first + __builtin_ctzll(kept)];
    }
    return left;
}

// Moves the candidates with the k least upper scores to the front, and returns how many they are.
static int64_t promote(const gk_candidates *all, int64_t query, gk_neighbour *waiting,
                       int64_t count) {
    int64_t promoted = 0;
    for (int64_t at = 0; at < count; at++) {
        const gk_neighbour entry = waiting[at];
        if (upper_score(all->screen, query, entry) > heap_of(all, query)[0]) continue;
        waiting[at] = waiting[promoted];
        waiting[promoted++] = entry;
    }
    return promoted;
}

static gk_rows row_at(const gk_screen_side *side, int64_t position) {
    gk_rows row = gk_subrows(side->given, side->origins[position], 1, 0);
    if (side->maps) row.maps = side->maps + position;
    return row;
}

// Needs no rows: the score of bits is exact, and the `high` terms hold the rows' counts of ones.
static double distance_of_bits(const gk_screen *screen, int64_t query, gk_neighbour waiting) {
    const float terms = screen->queries.high[query] + screen->rows.high[waiting.index];
    const int common = (int)-waiting.distance;
    const int both = (int)(screen->kind == GK_BIT_SCREEN ? 2 * terms : terms);
    return gk_distance_of_bits(screen, both - 2 * common, common);
}

// Measures candidates, writes those within the bound to `to`, and returns how many. `to` may
// overlap `waiting`, if it starts no later.
static int64_t measure(const gk_candidates *all, int64_t query, const gk_neighbour *waiting,
                       int64_t count, gk_neighbour *to) {
    const gk_screen *screen = all->screen;
    const gk_rows own = row_at(&screen->queries, query);
    const double bound = gk_selection_bound(all->selection, screen->queries.origins[query]);
    const bool bits = gk_is_of_bits(screen->kind);
    int64_t kept = 0;
    for (int64_t first = 0; first < count; first += GK_MEASURED_AT_ONCE) {
        const int64_t batch = gk_min(GK_MEASURED_AT_ONCE, count - first);
        gk_rows rows[GK_MEASURED_AT_ONCE];
        double distances[GK_MEASURED_AT_ONCE];
        for (int64_t at = 0; at < batch; at++) {
            if (bits)
                distances[at] = distance_of_bits(screen, query, waiting[first + at]);
            else
                rows[at] = row_at(&screen->rows, waiting[first + at].index);
        }
        if (!bits) gk_measure_rows(&all->measurer, &own, rows, batch, distances);
        for (int64_t at = 0; at < batch; at++) {
            const int64_t row = screen->rows.origins[waiting[first + at].index];
            if (distances[at] <= bound)
                to[kept++] = (gk_neighbour){distances[at], all->selection->first_index + row};
        }
    }
    return kept;
}

// Measures the most promising candidates, which tightens the limit, and then the rest.
static int64_t settle(const gk_candidates *all, int64_t query, int64_t count) {
    const gk_screen *screen = all->screen;
    const gk_lists *lists = &all->selection->lists;
    const int64_t i = screen->queries.origins[query], k = all->k;
    gk_neighbour *entries = gk_list_entries(lists, i);
    int64_t length = lists->lengths[i], measured = 0;
    gk_neighbour *waiting = entries + length;
    for (int64_t batch = promote(all, query, waiting, count); count > 0; batch = count) {
        length += measure(all, query, waiting, batch, entries + length);
        waiting += batch, count -= batch, measured += batch;
        if (length < k) continue;
        gk_cpu_select_nearest(entries, length, k);
        length = k;
        lists->bounds[i] = entries[k - 1].distance;
        tighten(screen, query, gk_size_at(screen, lists->bounds[i]));
        count = prune(screen, query, waiting, count);
    }
    lists->lengths[i] = length;
    all->ends[query] = (int32_t)length;
    return measured;
}

// Prunes a list, and measures what is left if that is more than `share` of its room.
static int64_t compact(const gk_candidates *all, int64_t query, double share) {
    const gk_lists *lists = &all->selection->lists;
    const int64_t i = all->screen->queries.origins[query], length = lists->lengths[i];
    const int64_t left =
        prune(all->screen, query, gk_list_entries(lists, i) + length, all->ends[query] - length);
    all->ends[query] = (int32_t)(length + left);
    return (double)left > share * (double)(lists->capacity - length) ? settle(all, query, left) : 0;
}

void gk_settle_list(const gk_candidates *all, int64_t query) {
    if (all->k) compact(all, query, 0);
}

GK_INLINE int64_t add_candidate(const gk_candidates *all, int64_t query, gk_neighbour entry) {
    const gk_screen *screen = all->screen;
    const gk_lists *lists = &all->selection->lists;
    const float upper = upper_score(screen, query, entry);
    float *heap = heap_of(all, query);
    if (upper < heap[0]) {
        replace_top(heap, all->k, upper);
        tighten(screen, query, gk_size_beyond(screen, heap[0], terms_at(&screen->queries, query)));
    }
    lists->entries[screen->queries.origins[query] * lists->capacity + all->ends[query]++] = entry;
    const double crowded = 0.75; // If pruning leaves a list fuller than this, it is measured.
    return all->ends[query] == lists->capacity ? compact(all, query, crowded) : 0;
}

static void append(const gk_lists *lists, int64_t i, gk_neighbour found) {
    const int64_t at = gk_list_reserve(lists, i, 1);
    if (at < gk_list_capacity(lists, i)) gk_list_entries(lists, i)[at] = found;
}

// For a radius, whose bound never tightens, a candidate is measured at once. All queries have the
// same bound, so a `mutual` pair goes to the lists of both its rows.
static int64_t offer_at_once(const gk_candidates *all, int64_t query, gk_neighbour entry,
                             bool mutual) {
    const int64_t i = all->screen->queries.origins[query];
    if (measure(all, query, &entry, 1, &entry) == 0) return 1;
    append(&all->selection->lists, i, entry);
    if (mutual) append(&all->selection->lists, entry.index, (gk_neighbour){entry.distance, i});
    return 1;
}

int64_t gk_list_hits(const gk_candidates *all, const gk_strip *strip, int64_t panel, bool mutual) {
    const gk_screen *screen = all->screen;
    const int64_t own = all->selection->excluded.own_index - all->selection->first_index;
    const int shift = __builtin_ctzll(panel);
    int64_t measured = 0;
    for (gk_side side = GK_A; side <= GK_B; side++) {
        for (int64_t hit = 0; hit < strip->counts[side]; hit++) {
            const int64_t pair = strip->hits[side][hit];
            const int64_t down = strip->query + (pair >> shift);
            const int64_t across = strip->position + (pair & (panel - 1));
            const int64_t query = side == GK_A ? down : across;
            const gk_neighbour entry = {strip->scores[pair], side == GK_A ? across : down};
            if (screen->rows.origins[entry.index] == screen->queries.origins[query] + own) continue;
            measured += all->k ? add_candidate(all, query, entry)
                               : offer_at_once(all, query, entry, mutual);
        }
    }
    return measured;
}
