// Windowed squared differences: the operation, and the tiles of it that a back end runs.
#pragma once

#include "core/call.h"

// out[i] = sum of (a[j] - b[j])^2 for j in [i, i + width) along `axis`. `a` and `b` have one shape.
gk_status gk_window(gk_call *call, const gk_array *a, const gk_array *b, int64_t width, int axis,
                    const gk_array *out);

// A tile is `depth` consecutive terms of each of `lanes` signals. Cut into periods, it has at each
// position a suffix (that term and the rest of its period) and a prefix (the terms before it).
typedef enum {
    GK_WHOLE_WINDOWS, // Period `width`:  out[i] = suffix[i] + prefix[i + width]
    GK_PIECES, // Period `depth`:   out[2k], out[2k + 1] = prefix[width], suffix[width] of tile k
    GK_JOINED_WINDOWS // Period `depth`:   out[i] = suffix[i] + middles[k] + the far tile's
                      // prefix[i]
} gk_window_form;

// The last axis of every array runs along the signals, and the one before it across the lanes.
typedef struct {
    gk_window_form form;
    bool plain;  // The terms are `a` itself, not (a - b)^2.
    bool across; // Neighbours in memory belong to different signals.
    int width;   // At most `depth`.
    int depth, lanes;
    int advance;                   // From one tile's first term to the next's.
    uint32_t along, groups, tiles; // Tiles along a signal, across the signals, and in all.
    gk_array a, b;
    gk_array far_a, far_b; // The last element of each window. A far tile starts one further on.
    gk_array middles;      // float64.
    gk_array out;          // float32 or float64.
} gk_window_job;

typedef struct {
    // The tile's index in the leading axes, its first signal, and its number k along the signals.
    int64_t outer, lane, number;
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
    tile.terms = (int)gk_min(job->depth, job->a.shape[axis] - start);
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
