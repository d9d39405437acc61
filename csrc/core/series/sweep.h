// What the planners of sums, windows and row switch share: arranging axes, and visiting blocks.
#pragma once

#include "core/ferry.h"
#include "core/series/series.h"

// Each of these rearranges `count` arrays alike.

void gk_move_axis(gk_array *arrays, int count, int from, int to);

// Adds an axis of length one.
gk_status gk_insert_axis(gk_array *arrays, int count, int at);

// Sorts axes [first, last) by falling stride in the first array, drops those of length one, and
// merges neighbours wherever every array allows. Returns the new `last`.
int gk_merge_axes(gk_array *arrays, int count, int first, int last);

// Moves the longest of axes [first, last) to the end of that range.
void gk_longest_last(gk_array *arrays, int count, int first, int last);

// How far apart an axis's elements lie. A broadcast axis counts as the farthest.
int64_t gk_spacing(const gk_array *array, int axis);

// The blocks of an array, in C order.
typedef struct {
    int ndim;
    int64_t shape[GK_MAX_DIMS], block[GK_MAX_DIMS], start[GK_MAX_DIMS];
} gk_sweep;

// Starts with one block that covers the array.
gk_sweep gk_sweep_over(const gk_array *array);

// The elements of a full block in its first `axes` axes.
int64_t gk_sweep_size(const gk_sweep *sweep, int axes);

// Halves blocks along the first `axes` axes, outermost in `guide`'s memory first, until they have
// at most `limit` elements there, or one.
void gk_sweep_cut(gk_sweep *sweep, const gk_array *guide, int axes, int64_t limit);

// The current block of `array`, cut in the first `axes` axes.
gk_array gk_sweep_block(const gk_sweep *sweep, const gk_array *array, int axes);

// Moves on; false after the last block.
bool gk_sweep_next(gk_sweep *sweep);

// The most elements to take between checkpoints.
int64_t gk_step_size(const gk_call *call);

// The working memory that each element of a block takes to reach the kernels as `type`.
int64_t gk_ferry_cost(const gk_call *call, const gk_array *array, gk_type type);

// The type in which a ferry delivers the array.
static inline gk_type gk_fetched_type(const gk_array *array) {
    return array->type == GK_LONGDOUBLE ? GK_F64 : array->type;
}

// The bytes of the array that a GPU would have to carry over the link.
double gk_host_bytes(const gk_array *array);

// Working memory for `count` elements of `cost` bytes each: as much as speeds up a stream of
// blocks. Fails if there is less than `least`.
gk_status gk_stream_budget(gk_call *call, int64_t count, int64_t cost, int64_t least,
                           int64_t *bytes);
