// What a back end does for searches, beyond computing distances. All pointers are to its own
// memory.
#pragma once

#include "core/call.h"
#include "core/distance/epilogue/selection.h"
#include "core/distance/operand/rows.h"

// A place in a list that holds no pair. It sorts last.
#define GK_VACANT INT64_MAX

// Nearest first, and ties to the lower index.
GK_INLINE bool gk_precedes(gk_neighbour a, gk_neighbour b) {
    return a.distance < b.distance || (a.distance == b.distance && a.index < b.index);
}

// What sorting does to lists, none of which has overflowed.
typedef struct {
    int64_t longest; // At least the length of each.
    // Unless 0, each list is cut to k and marked. One that has not grown since its mark is skipped.
    int64_t k;
    bool ties; // A full list's bound becomes its k-th distance; if false, the double just below.
    double relative, absolute; // With `ties`, the bound is wider by these errors.
} gk_sorting;

// Records that list i now holds the first `length` of `sorted`.
GK_INLINE void gk_mark_sorted(const gk_lists *lists, gk_sorting sorting, int64_t i,
                              const gk_neighbour *sorted, int64_t length) {
    lists->lengths[i] = lists->marks[i] = length;
    if (!sorting.k || length < sorting.k) return;
    const double last = sorted[length - 1].distance;
    const double wider = fmax(last, last + sorting.relative * fabs(last) + sorting.absolute);
    lists->bounds[i] = sorting.ties ? wider : nextafter(last, -(double)INFINITY);
}

// Where sorted lists go.
typedef struct {
    bool single;
    void *distances;
    int64_t *indices;
    // List i goes to offsets[i]. With a `k` it goes to i * k instead, and a short one is filled up
    // with NaN and the lowest indices that it lacks, other than the excluded.
    const int64_t *offsets;
    int64_t k;
    gk_exclusion excluded;
    int64_t longest; // At least the length of each.
} gk_destination;

GK_INLINE void gk_write_neighbour(const gk_destination *to, int64_t at, gk_neighbour neighbour) {
    gk_set_distance(to->distances, to->single, at, neighbour.distance);
    to->indices[at] = neighbour.index;
}

// Writes every `step`-th entry of list i, from `first` on.
GK_INLINE void gk_write_list(const gk_lists *lists, const gk_destination *to, int64_t i,
                             int64_t first, int64_t step) {
    const gk_neighbour *entries = gk_list_entries(lists, i);
    const int64_t length = lists->lengths[i], start = to->k ? i * to->k : to->offsets[i];
    for (int64_t at = first; at < length; at += step)
        gk_write_neighbour(to, start + at, entries[at]);
}

// Pads the written result of list i to k neighbours. The rows that a short list lacks are at a
// distance of NaN, and the lowest of them are taken. The list's entries serve as scratch.
GK_INLINE void gk_fill_up(const gk_lists *lists, const gk_destination *to, int64_t i) {
    const int64_t k = to->k, start = i * k;
    char *listed = (char *)gk_list_entries(lists, i); // For k indices at a time.
    for (int64_t first = 0, length = lists->lengths[i]; length < k; first += k) {
        for (int64_t at = 0; at < k; at++) listed[at] = false;
        for (int64_t at = start; at < start + length; at++)
            if ((uint64_t)(to->indices[at] - first) < (uint64_t)k)
                listed[to->indices[at] - first] = true;
        for (gk_neighbour lacked = {NAN, first}; lacked.index < first + k && length < k;
             lacked.index++)
            if (!listed[lacked.index - first] && !gk_excludes(&to->excluded, i, lacked.index))
                gk_write_neighbour(to, start + length++, lacked);
    }
}

// What rows are rounded to, and what a pair's score is (bounds.h).
typedef enum {
    GK_HALF_SCREEN,  // For sums of squares: float16, or on the CPU int16 with a scale for each row.
    GK_BYTE_SCREEN,  // int8, for cityblock.
    GK_BIT_SCREEN,   // Bits, for distances that grow with the count of differing ones...
    GK_RATIO_SCREEN, // ...or with that count over the sum of the two rows' counts.
    GK_COARSE_SCREEN, // For sums of squares on the CPU: int8 with a scale for each row.
    GK_SCREEN_KINDS,
} gk_screen_kind;

GK_INLINE bool gk_is_of_bits(gk_screen_kind kind) {
    return kind == GK_BIT_SCREEN || kind == GK_RATIO_SCREEN;
}

GK_INLINE bool gk_is_of_squares(gk_screen_kind kind) {
    return kind == GK_HALF_SCREEN || kind == GK_COARSE_SCREEN;
}

GK_INLINE int64_t gk_value_bits(gk_screen_kind kind) {
    return gk_is_of_bits(kind) ? 1 : kind == GK_HALF_SCREEN ? 16 : 8;
}

// The limits of the `scan` and `assign` operations below.
enum { GK_MOST_SCANNED_QUERIES = 3 };
enum { GK_MOST_ASSIGNED_ROWS = 4096, GK_LEAST_ASSIGNED_QUERIES = 1 << 14 };

// The product's own rounding grows with the features, and loosens the screen; for bits, so does
// gk_stretch. Beyond these limits, the engines do as well.
enum { GK_MOST_SCREENED_FEATURES = 8192, GK_MOST_SCREENED_BITS = 1 << 16 };

// A row is a query's candidate if `score + slope * low < limit`.
typedef struct {
    float slope, limit;
} gk_limit;

// Rows are packed in panels. The rows that pad a panel are never candidates (GK_NEVER).
enum { GK_SCREEN_PANEL = 128, GK_QUERY_PANEL = 256, GK_SCREEN_K_TILE = 128 /* bytes */ };

// Queries or rows, as given and as packed for the screen (bounds.h).
typedef struct {
    gk_rows given;    // Without maps.
    gk_row_map *maps; // For each position, if the metric is cosine or correlation; else NULL.
    // Position p holds row p * scramble % count, so that any run of positions is a fair
    // sample, however the rows are ordered.
    int64_t scramble, positions;
    int exponent;         // Its values are scaled by 2 to this power, beyond the frame's scale.
    const int32_t *order; // If not NULL, the row at each position instead.
    char *values;
    float *low, *high; // For each position.
    int32_t *origins;  // The row at each position.
    // If the search has labels: that of each row, and that of each position. Else both are NULL.
    const int32_t *given_labels;
    int32_t *labels;
    // For a fused search: what a position's integers are worth, and their sum.
    float *scales;
    int32_t *sums;
} gk_screen_side;

// Padding gives a number past the last row.
GK_INLINE int64_t gk_row_at(const gk_screen_side *side, int64_t position) {
    if (position >= side->given.count) return position;
    return side->order ? side->order[position] : position * side->scramble % side->given.count;
}

typedef struct {
    gk_metric metric;
    gk_screen_kind kind;
    const double *weights;
    bool single;
    gk_screen_side queries, rows;
    int64_t k_tiles;  // In a packed row.
    double *frame;    // The scale, and each feature's centre and weight: see gk_frame_doubles.
    gk_limit *limits; // For each query; in a fused search, for each query position.

    // For a search that takes each pair once, the bound step fills this one list with each query
    // and its reach: the size that it admits. In order of reach, a query admits every pair that an
    // earlier one wants. So if the screen is `folded`, both sides are the queries in that order, a
    // panel of queries meets no later rows, and `refine` offers each pair to the earlier row too.
    gk_lists ranking;
    bool folded;

    // The bound step looks at the first `sample_panels` of the rows. Each run of `bin_panels` is
    // cut into GK_PANEL_BINS bins, and a query notes its least upper score in each bin.
    int64_t sample_panels, bin_panels, bins;
    float *minima; // [queries][bins]. A fused search keeps its k least scores there.

    // If tiles are skipped, a list for each panel of queries: the rows' panels, each with the least
    // size of its pairs, nearest first. Those before the list's mark are visited. Else all zero.
    gk_lists visits;
} gk_screen;

enum { GK_PANEL_BINS = 4, GK_MOST_BINS = 8192, GK_FRAME_ROWS = 32 };

GK_INLINE int64_t gk_frame_doubles(int64_t features) {
    return 1 + 2 * gk_round_up(features, GK_SCREEN_K_TILE);
}

GK_INLINE double *gk_centres_of(const gk_screen *screen) {
    return screen->frame + 1;
}

GK_INLINE double *gk_factors_of(const gk_screen *screen) {
    return screen->frame + 1 + gk_frame_doubles(screen->metric.features) / 2;
}

// The frame is made of medians over a few rows, so that an outlier does not spoil it for the
// others.
GK_INLINE int64_t gk_frame_row(const gk_rows *rows, int sample) {
    return sample * rows->count / GK_FRAME_ROWS;
}

// One walk of a fused search over the packed rows.
typedef struct {
    int64_t k;      // 0 for a radius.
    int64_t panels; // Of the rows, from the first.
    bool symmetric; // Queries and rows are the same and in one order, so a score serves both.
    // Decides when too many pairs are candidates. Each pair that is screened adds `earning` to the
    // credit, and each that is measured takes 1. The walk gives up once the credit is negative.
    double credit, earning;
    int32_t *ends; // For each query position: where the candidates in its list end.
} gk_fused_walk;

typedef struct gk_kd_job gk_kd_job; // kd_tree.h

typedef struct gk_search_ops {
    // Sorts each list and drops its vacant places.
    gk_status (*sort)(gk_call *call, const gk_lists *lists, gk_sorting sorting);
    // May overwrite the lists, which hold at least `k` places.
    gk_status (*write)(gk_call *call, const gk_lists *lists, const gk_destination *to);

    // The screen's pairs a second, times the bytes of a packed row; 0 if there is no such screen.
    double (*screen_rate)(const gk_call *call, gk_screen_kind kind);
    // Measures every `stride`-th row against each query, without packing, and offers the pairs.
    gk_status (*scan)(gk_call *call, const gk_screen *screen, int64_t stride,
                      const gk_selection *selection);

    // The steps of a screened search, in order. Bits need no frame. A back end has either the three
    // that follow `pack`, or `fuse`.
    gk_status (*find_frame)(gk_call *call, const gk_screen *screen);
    gk_status (*pack)(gk_call *call, const gk_screen *screen, const gk_screen_side *side);
    // Sets the limits from the k-th least minimum of the bins, and makes the lists' `bounds`
    // infinite; or if `k` is 0, from those bounds. Without `bounds` it tightens earlier limits, and
    // lowers the size of each visit to the least among the candidates that those leave it.
    gk_status (*bound)(gk_call *call, const gk_screen *screen, int64_t k, double *bounds);
    // Lists the positions within the limits, among the rows' first `panels`. List 0 is that of
    // query `first`, which starts a panel of queries. It notes any overflow in the selection.
    gk_status (*collect)(gk_call *call, const gk_screen *screen, int64_t first, int64_t panels,
                         const gk_selection *selection);
    // Turns each listed position into its row and distance, or into a vacant place if the
    // selection does not want the pair. List 0 is that of query `first`. If the screen is folded,
    // the candidates end at the lists' marks, and may have overflowed.
    gk_status (*refine)(gk_call *call, const gk_screen *screen, int64_t first,
                        const gk_selection *selection, int64_t longest);
    // Bound, collect and refine in one walk, which starts from the selection's bounds and fills its
    // lists. With a `k`, bounds tighten as it goes, and no list overflows.
    gk_status (*fuse)(gk_call *call, const gk_screen *screen, gk_fused_walk *walk,
                      const gk_selection *selection);
    // The same for GK_HALF_SCREEN with no lists, straight to the result, for a `k` of up to
    // GK_PANEL_BINS. Tells the host how many pairs it has measured. May be NULL.
    gk_status (*assign)(gk_call *call, const gk_screen *screen, const gk_destination *to,
                        int64_t *measured);

    // Writes each query's `k` nearest, given its distances to all the rows in the result's type. It
    // may overwrite them.
    gk_status (*pick)(gk_call *call, void *distances, int64_t queries, int64_t rows,
                      const gk_destination *to);

    // Runs one stage of the work on a k-d tree, for all its items.
    gk_status (*kd_stage)(gk_call *call, const gk_kd_job *job);
} gk_search_ops;

GK_EXTERN const gk_search_ops gk_cpu_search, gk_cuda_search;
