// Sums, windows and selection: the operations, and the blocks of them that a back end runs.
//
// A planner sorts and merges the axes, cuts the work to fit, and hands over jobs whose arrays are
// resident and not empty.
#pragma once

#include "core/call.h"

GK_BEGIN_C

// Sums `x`, or its squares, over the axes whose bits are set. `out` has the other axes, with or
// without ones in place of those. An integer `out` takes integers and wraps.
gk_status gk_sum(gk_call *call, const gk_array *x, uint32_t axes, bool square, const gk_array *out);

// out[i] = sum of (a[j] - b[j])^2 for j in [i, i + width) along `axis`. `a` and `b` have one shape.
gk_status gk_window(gk_call *call, const gk_array *a, const gk_array *b, int64_t width, int axis,
                    const gk_array *out);

// out = mask ? if_true : if_false, all of one shape, reading only what is chosen. A branch is
// converted to the type of `out` if both are real; otherwise it has that type already.
gk_status gk_select(gk_call *call, const gk_array *mask, const gk_array *if_true,
                    const gk_array *if_false, const gk_array *out);

// The byte offset of the `index`-th position, in C order, of axes [first, last).
GK_INLINE int64_t gk_offset(const gk_array *array, int first, int last, int64_t index) {
    if (first == last) return 0;
    int64_t offset = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int axis = last - 1; axis > first; axis--) {
        const int64_t rest = index / array->shape[axis];
        offset += (index - rest * array->shape[axis]) * array->strides[axis];
        index = rest;
    }
    return offset + index * array->strides[first];
}

// The number of positions in axes [first, last).
GK_INLINE int64_t gk_extent(const gk_array *array, int first, int last) {
    int64_t extent = 1;
    for (int axis = first; axis < last; axis++) extent *= array->shape[axis];
    return extent;
}

// Sums ------------------------------------------------------------------------------------------

typedef union {
    double real;
    uint64_t whole;
} gk_number;

// Adds to a sum that keeps its rounding errors in `low` (Knuth's two-sum).
GK_INLINE void gk_add_exactly(double *high, double *low, double term) {
    const double sum = *high + term, taken = sum - *high;
    *low += (*high - (sum - taken)) + (term - taken);
    *high = sum;
}

// After an infinity or a NaN the errors mean nothing.
GK_INLINE double gk_settle(double high, double low) {
    return low * 0 == 0 ? high + low : high;
}

typedef struct {
    gk_number high;
    double low;
} gk_carry;

typedef struct {
    gk_array x;   // The axes of `out`, then at least one to reduce.
    gk_array out; // float32, float64 or a 64-bit integer. A lone total may lie on the host.
    bool square;
    bool across; // Neighbours in memory belong to different totals.

    // With more than one part, each total is left in pieces: partials[part][total].
    int64_t parts;
    gk_number *partials;

    // For totals that span blocks: all but the first block add to `carry`, and the last fills
    // `out`.
    gk_carry *carry;
    bool first, last;
} gk_sum_job;

// Puts one part of total number `index` of `count` where it belongs.
GK_INLINE void gk_sum_store(const gk_sum_job *job, int64_t index, int64_t count, int64_t part,
                            gk_number sum) {
    if (job->parts > 1) {
        job->partials[part * count + index] = sum;
        return;
    }
    const bool whole = gk_is_integer(job->out.type);
    if (job->carry) {
        gk_carry carry = {{0}, 0};
        if (!job->first) carry = job->carry[index];
        if (whole) {
            sum.whole = carry.high.whole += sum.whole;
        } else {
            gk_add_exactly(&carry.high.real, &carry.low, sum.real);
            sum.real = gk_settle(carry.high.real, carry.low);
        }
        job->carry[index] = carry;
        if (!job->last) return;
    }
    char *at = job->out.data + gk_offset(&job->out, 0, job->out.ndim, index);
    if (job->out.type == GK_F32)
        *(float *)at = (float)sum.real;
    else
        *(gk_number *)at = sum;
}

// Windows ---------------------------------------------------------------------------------------

// A tile is `span` consecutive terms of each of `lanes` signals. Cut into periods, it has at each
// position a suffix (that term and the rest of its period) and a prefix (the terms before it).
typedef enum {
    GK_WHOLE_WINDOWS, // Period `width`:  out[i] = suffix[i] + prefix[i + width]
    GK_PIECES, // Period `span`:   out[2k], out[2k + 1] = prefix[width], suffix[width] of tile k
    GK_JOINED_WINDOWS // Period `span`:   out[i] = suffix[i] + middles[k] + the far tile's prefix[i]
} gk_window_form;

// The last axis of every array runs along the signals, and the one before it across the lanes.
typedef struct {
    gk_window_form form;
    bool plain;  // The terms are `a` itself, not (a - b)^2.
    bool across; // Neighbours in memory belong to different signals.
    int width;   // At most `span`.
    int span, lanes;
    int advance;                   // From one tile's first term to the next's.
    uint32_t along, groups, tiles; // Tiles along a signal, across the signals, and in all.
    gk_array a, b;
    gk_array far_a, far_b; // The last element of each window. A far tile starts one further on.
    gk_array middles;      // float64.
    gk_array out;          // float32 or float64.
} gk_window_job;

typedef struct {
    int64_t outer, lane, number; // Which of the leading positions, the first lane, and k.
    int lanes, terms, results;
} gk_window_tile;

// Tiles are numbered so that neighbours in memory run together.
GK_INLINE gk_window_tile gk_window_tile_at(const gk_window_job *job, uint32_t index) {
    const int axis = job->out.ndim - 1;
    const uint32_t fast = job->across ? job->groups : job->along, each = job->groups * job->along;
    const uint32_t outer = index < each ? 0 : index / each, inner = index - outer * each;
    const uint32_t major = inner < fast ? 0 : inner / fast, minor = inner - major * fast;
    gk_window_tile tile;
    tile.outer = outer;
    tile.lane = (job->across ? minor : major) * (int64_t)job->lanes;
    tile.number = job->across ? major : minor;
    const int64_t start = tile.number * job->advance;
    tile.lanes = (int)gk_min(job->lanes, job->out.shape[axis - 1] - tile.lane);
    tile.terms = (int)gk_min(job->span, job->a.shape[axis] - start);
    tile.results =
        job->form == GK_PIECES ? 2 : (int)gk_min(job->advance, job->out.shape[axis] - start);
    return tile;
}

// Element `position` of the tile's first lane.
GK_INLINE char *gk_window_corner(const gk_array *array, const gk_window_tile *tile,
                                 int64_t position) {
    const int axis = array->ndim - 1;
    return array->data + gk_offset(array, 0, axis - 1, tile->outer) +
           tile->lane * array->strides[axis - 1] + position * array->strides[axis];
}

// Selection -------------------------------------------------------------------------------------

// The arrays have one shape, of at least two axes. The items of all but the mask are aligned units
// of 1, 2, 4, 8 or 16 bytes.
typedef struct {
    gk_array mask, if_true, if_false, out;
} gk_select_job;

// The bits of which any one makes a mask value true: all but a float's sign.
GK_INLINE uint64_t gk_truth_bits(const gk_array *mask) {
    return UINT64_MAX >> (64 - 8 * mask->itemsize + !gk_is_integer(mask->type));
}

// The back ends ---------------------------------------------------------------------------------

struct gk_series_ops {
    // The parts that would keep the device busy. It depends on the shape alone, as the bits do.
    int64_t (*sum_parts)(const gk_sum_job *job);
    gk_status (*sum)(gk_call *call, const gk_sum_job *job);

    int window_terms; // The most that a tile holds.
    int window_lanes; // The fewest that read memory well when it runs across them.
    gk_status (*window)(gk_call *call, const gk_window_job *job);

    gk_status (*select)(gk_call *call, const gk_select_job *job);
};

extern const struct gk_series_ops gk_cpu_series, gk_cuda_series;

GK_END_C
