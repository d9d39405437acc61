// Selection in the epilogue: each query has a bound, and a list of the pairs found within it.
//
// Threads append to a list in any order. Sorting it afterwards makes the result repeatable.
#pragma once

#include <math.h>

#include "core/atomic.h"

typedef struct __attribute__((aligned(16))) {
    double distance; // Rounded to the result's type, and never NaN.
    int64_t index;
} gk_neighbour;

// One list for each query of a band.
typedef struct {
    int64_t count;
    gk_neighbour *entries;
    int64_t capacity;      // Of each list, unless there are `starts`.
    const int64_t *starts; // Where each list begins, and the last one ends; or NULL.
    int64_t *lengths;      // How many pairs were offered. Those beyond the capacity are lost.
    int64_t *marks;        // The lengths before the current block: see gk_roll_back.
    double *bounds;
} gk_lists;

// The rows that are no neighbours of query i, however near: its own, and those with its label.
typedef struct {
    int64_t own_index;             // Its own row is i + own_index; GK_ALL_PAIRS for none.
    const int32_t *queries, *rows; // Their labels, or NULL.
    int64_t stride;                // Index j is row j * stride. It is 1, except in a sample.
} gk_exclusion;

GK_INLINE bool gk_excludes(const gk_exclusion *excluded, int64_t i, int64_t index) {
    const int64_t row = index * excluded->stride;
    return excluded->rows ? excluded->rows[row] == excluded->queries[i]
                          : row == i + excluded->own_index;
}

// Row i of a block has list i.
typedef struct {
    gk_lists lists;
    int64_t first_index; // Of the block's first column.
    gk_exclusion excluded;
    // The block is of a set's own rows, above the diagonal, and each pair serves its column too.
    bool mutual;
    int64_t *overflowed; // If not NULL, it counts the lists that overflow.
} gk_selection;

GK_INLINE gk_neighbour *gk_list_entries(const gk_lists *lists, int64_t i) {
    return lists->entries + (lists->starts ? lists->starts[i] : i * lists->capacity);
}

GK_INLINE int64_t gk_list_capacity(const gk_lists *lists, int64_t i) {
    return lists->starts ? lists->starts[i + 1] - lists->starts[i] : lists->capacity;
}

// Lengthens list i by `count`, from any thread, and returns the first of the new places.
GK_INLINE int64_t gk_list_reserve(const gk_lists *lists, int64_t i, int64_t count) {
    return gk_add_atomically(lists->lengths + i, count);
}

// The same for one place. Where a list takes most pairs, a warp's lanes would queue for its length,
// so those that arrive together with the same list reserve their places at once.
GK_INLINE int64_t gk_list_reserve_one(const gk_lists *lists, int64_t i) {
#ifdef __CUDA_ARCH__
    const unsigned peers = __match_any_sync(__activemask(), (int)i);
    const int rank = __popc(peers & ((1U << threadIdx.x % 32) - 1));
    const int64_t first = rank == 0 ? gk_list_reserve(lists, i, __popc(peers)) : 0;
    return __shfl_sync(peers, first, __ffs((int)peers) - 1) + rank;
#else
    return gk_list_reserve(lists, i, 1);
#endif
}

// Row i wants a pair if `distance <= bound`, the distance being rounded to the result's type. So
// NaN is never wanted. The bound may be infinite or negative, and is constant during a pass.
GK_INLINE double gk_selection_bound(const gk_selection *selection, int64_t i) {
    return selection->lists.bounds[i];
}

// The list of column j of a mutual selection.
GK_INLINE int64_t gk_column_list(const gk_selection *selection, int64_t j) {
    return selection->first_index - selection->excluded.own_index + j;
}

// The bound of that list. Unless the selection is mutual, columns have no lists and want no pairs.
GK_INLINE double gk_column_bound(const gk_selection *selection, int64_t j) {
    return selection->mutual ? gk_selection_bound(selection, gk_column_list(selection, j))
                             : -(double)INFINITY;
}

// Offers a pair, whose distance is rounded to the result's type. It is tested against the bounds
// here, so a caller's own test may be loose. Offer each pair at most once.
GK_INLINE void gk_select_pair(const gk_selection *selection, int64_t i, int64_t j,
                              double distance) {
    const gk_lists *lists = &selection->lists;
    const bool for_row = distance <= gk_selection_bound(selection, i);
    const bool for_column = selection->mutual && distance <= gk_column_bound(selection, j);
    if (!(for_row || for_column) ||
        gk_excludes(&selection->excluded, i, selection->first_index + j))
        return;
    GK_UNROLL(1)
    for (int column = !for_row; column <= for_column; column++) {
        const int64_t list = column ? gk_column_list(selection, j) : i;
        const gk_neighbour found = {distance, column ? selection->excluded.own_index + i
                                                     : selection->first_index + j};
        const int64_t at = gk_list_reserve_one(lists, list);
        if (at < gk_list_capacity(lists, list))
            gk_list_entries(lists, list)[at] = found;
        else if (at == gk_list_capacity(lists, list) && selection->overflowed)
            gk_add_atomically(selection->overflowed, 1);
    }
}
