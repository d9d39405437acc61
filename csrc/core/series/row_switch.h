// Row switch: the operation, and the block of it that a back end runs.
#pragma once

#include "core/call.h"

// out = mask ? if_true : if_false, all of one shape, reading only what is chosen. The mask need not
// be constant along a row. A branch is converted to the type of `out` if both are real; otherwise
// it has that type already.
gk_status gk_row_switch(gk_call *call, const gk_array *mask, const gk_array *if_true,
                        const gk_array *if_false, const gk_array *out);

// The arrays have one shape, of at least two axes. The items of all but the mask are aligned units
// of 1, 2, 4, 8 or 16 bytes.
typedef struct {
    gk_array mask, if_true, if_false, out;
} gk_switch_job;

// The bits of which any one makes a mask value true: all but a float's sign.
GK_INLINE uint64_t gk_truth_bits(const gk_array *mask) {
    return UINT64_MAX >> (64 - 8 * mask->itemsize + !gk_is_integer(mask->type));
}
