// What the planners of sums, windows and row switch share: arranging axes, and visiting blocks.
#pragma once

#include "core/double_buffer.h"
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
} gk_blocks;

// Starts with one block that covers the array.
gk_blocks gk_blocks_over(const gk_array *array);

// The elements of a full block in its first `axes` axes.
int64_t gk_block_size(const gk_blocks *blocks, int axes);

// Halves blocks along the first `axes` axes, outermost in `guide`'s memory first, until they have
// at most `limit` elements there, or one.
void gk_cut_blocks(gk_blocks *blocks, const gk_array *guide, int axes, int64_t limit);

// The current block of `array`, cut in the first `axes` axes.
gk_array gk_current_block(const gk_blocks *blocks, const gk_array *array, int axes);

// Moves on; false after the last block.
bool gk_next_block(gk_blocks *blocks);

// The most elements to take between checkpoints.
int64_t gk_checkpoint_size(const gk_call *call);

// The working memory that each element of a block takes to reach the kernels as `type`.
int64_t gk_buffer_cost(const gk_call *call, const gk_array *array, gk_type type);

// For the choice of device: terms or bytes a second, on one core and on an H100.
static const struct {
    double cpu_sum_terms, cpu_sum_bytes, h100_sum_bytes;
    double cpu_window_terms, h100_window_terms;
    double cpu_switch_bytes, h100_switch_bytes;
} gk_series_rates = {.cpu_sum_terms = 8e9,
                     .cpu_sum_bytes = 15e9,
                     .h100_sum_bytes = 2.5e12,
                     .cpu_window_terms = 4e8,
                     .h100_window_terms = 1e11,
                     .cpu_switch_bytes = 5e9,
                     .h100_switch_bytes = 1.3e12};

// Begins a call whose kernels take `h100_seconds`, and as much longer on another card as it is
// smaller: these operations are bound by memory, not by arithmetic.
gk_status gk_series_begin(gk_call *call, gk_cost cost, double h100_seconds);

// The bytes of the array that a GPU would have to carry over the link.
double gk_host_bytes(const gk_array *array);

// Working memory for `count` elements of `cost` bytes each: as much as speeds up a stream of
// blocks. Fails if there is less than `least`.
gk_status gk_stream_budget(gk_call *call, int64_t count, int64_t cost, int64_t least,
                           int64_t *bytes);
