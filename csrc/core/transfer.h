// The geometry of a copy, which both back ends share: its simplest form, and cutting it up.
#pragma once

#include "core/array.h"

// Two arrays of one shape.
typedef struct {
    gk_array to, from;
} gk_transfer;

// A division into boxes of at most `shape`.
typedef struct {
    int64_t shape[GK_MAX_DIMS];
    int64_t count;
} gk_boxes;

// The same copy of a non-empty array with the fewest axes, one at least, in the order in which
// `leader` (`to` or `from`) lies in memory.
GK_EXTERN gk_transfer gk_simplify(const gk_array *to, const gk_array *from, const gk_array *leader);

// Boxes of at most `elements` that are compact in both `a` and `b`: runs where the two are in the
// same order, squares where one is the other's transpose.
GK_EXTERN gk_boxes gk_cut_into_boxes(const gk_array *a, const gk_array *b, int64_t elements);

GK_EXTERN gk_transfer gk_piece(const gk_transfer *whole, const gk_boxes *cut, int64_t index);

// Whether the elements need no conversion.
GK_EXTERN bool gk_is_verbatim(const gk_transfer *transfer);

// Whether a simplified transfer is one memcpy.
GK_EXTERN bool gk_is_flat(const gk_transfer *transfer);
