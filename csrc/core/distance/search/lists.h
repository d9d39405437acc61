// Keeps the lists that selection fills (epilogue/selection.h).
#pragma once

#include "core/distance/epilogue/epilogue.h"
#include "core/distance/search/backend.h"

// The lists of a band of queries, and their memory. Starts zeroed.
typedef struct {
    gk_lists lists;
    int64_t room;              // Entries allocated.
    int64_t *starts, *offsets; // On the back end, for uneven lists and for their results.
    int64_t *overflowed;       // On the back end: for a selection to count in. Emptying zeroes it.
    int64_t *lengths, *needs;  // On the host: as last read; and the sizes for gk_band_fit.
    int64_t *staged;           // On the host: what is on its way to the back end.
} gk_band;

// What a band takes for each query, beside the entries.
enum { GK_BAND_BYTES = 72, GK_ENTRY_BYTES = sizeof(gk_neighbour) };

typedef struct {
    int64_t longest, total;
} gk_lengths;

// A length that a list rarely exceeds, if its bound is the k-th distance to one row in `stride`.
int64_t gk_likely_length(int64_t k, int64_t stride);

// For up to `count` lists. Close follows on any outcome.
gk_status gk_band_open(gk_call *call, gk_band *band, int64_t count);
void gk_band_close(gk_call *call, gk_band *band);

// Makes `count` empty lists of one capacity. The bounds stay.
gk_status gk_band_reset(gk_call *call, gk_band *band, int64_t count, int64_t capacity);
// Empties the lists, giving those in [first, end) the room that `needs` says, and the others none.
gk_status gk_band_fit(gk_call *call, gk_band *band, int64_t first, int64_t end);

// Sets every bound to `bound`, or to its own from the host if there are `bounds`.
gk_status gk_band_bound(gk_call *call, gk_band *band, double bound, const double *bounds);

// Waits for the lengths of lists [first, end), and leaves them in `lengths`.
gk_status gk_band_measure(gk_call *call, gk_band *band, int64_t first, int64_t end,
                          gk_lengths *lengths);

// Lists [first, end), counted from 0 again.
gk_lists gk_some_lists(const gk_lists *lists, int64_t first, int64_t end);

// Marking records the lists' lengths, which a search does before each block. Rolling back restores
// them, so that a block or a pass can be repeated without listing its pairs twice.
gk_status gk_mark_lists(gk_call *call, const gk_lists *lists);
gk_status gk_roll_back(gk_call *call, const gk_epilogue *epilogue);
