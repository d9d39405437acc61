// The k nearest rows of one query, kept as a heap with the farthest on top.
#pragma once

#include "core/distance/block.h"

typedef struct {
    double distance;
    int64_t index;
} gk_neighbour;

typedef struct {
    void *distances;
    int64_t *indices;
    bool single;
} gk_heap;

GK_INLINE gk_heap gk_heap_of(const gk_nearest *nearest, bool single, int64_t query) {
    const int64_t start = query * nearest->k;
    const gk_heap heap = {(char *)nearest->distances + start * (single ? 4 : 8),
                          nearest->indices + start, single};
    return heap;
}

// Nearest first, NaN last, ties to the lower index.
GK_INLINE bool gk_precedes(gk_neighbour a, gk_neighbour b) {
    if (a.distance < b.distance) return true;
    if (a.distance > b.distance) return false;
    const bool a_nan = isnan(a.distance), b_nan = isnan(b.distance);
    return a_nan == b_nan ? a.index < b.index : b_nan;
}

GK_INLINE gk_neighbour gk_heap_get(gk_heap heap, int64_t at) {
    const gk_neighbour found = {heap.single ? ((const float *)heap.distances)[at]
                                            : ((const double *)heap.distances)[at],
                                heap.indices[at]};
    return found;
}

GK_INLINE void gk_heap_set(gk_heap heap, int64_t at, gk_neighbour neighbour) {
    if (heap.single)
        ((float *)heap.distances)[at] = (float)neighbour.distance;
    else
        ((double *)heap.distances)[at] = neighbour.distance;
    heap.indices[at] = neighbour.index;
}

// Fills the heap with places that any real row takes.
GK_INLINE void gk_heap_start(gk_heap heap, int64_t k) {
    const gk_neighbour vacant = {NAN, INT64_MAX};
    for (int64_t at = 0; at < k; at++) gk_heap_set(heap, at, vacant);
}

// Drops the top in favour of `entrant`.
GK_INLINE void gk_heap_replace(gk_heap heap, int64_t k, gk_neighbour entrant) {
    int64_t at = 0;
    for (int64_t child = 1; child < k; child = 2 * at + 1) {
        gk_neighbour farther = gk_heap_get(heap, child);
        if (child + 1 < k && gk_precedes(farther, gk_heap_get(heap, child + 1)))
            farther = gk_heap_get(heap, ++child);
        if (!gk_precedes(entrant, farther)) break;
        gk_heap_set(heap, at, farther);
        at = child;
    }
    gk_heap_set(heap, at, entrant);
}

GK_INLINE void gk_heap_sort(gk_heap heap, int64_t k) {
    for (int64_t end = k - 1; end > 0; end--) {
        const gk_neighbour moved = gk_heap_get(heap, end);
        gk_heap_set(heap, end, gk_heap_get(heap, 0));
        gk_heap_replace(heap, end, moved);
    }
}
