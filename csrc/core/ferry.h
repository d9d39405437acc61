// Carries blocks of an array to the back end and results away from it.
//
// A block that kernels can use where it lies is passed through. Any other goes through one of two
// alternating buffers, so that moving one block overlaps with computing on another: a planner
// budgets twice the largest block for each ferry that gk_is_resident says will copy.
#pragma once

#include "core/call.h"

GK_BEGIN_C

// Starts zeroed. Serves one direction.
typedef struct {
    struct {
        void *memory;
        int64_t capacity;
        gk_fence fence;
    } slots[2];
    int turn;
    // Results: the block being computed, and the one still to be sent.
    struct {
        gk_array home, buffer;
    } open, pending;
} gk_ferry;

// Whether the call's kernels can use the array in place: it is plain and on their device.
bool gk_is_resident(const gk_call *call, const gk_array *array);

// A resident view of `block`, valid for work queued before the next fetch. A copy is dense, keeps
// the order of the block's axes in memory and its zero strides, and has the block's type, except
// that longdouble becomes float64. Host memory behind a copied block is done with on return.
gk_status gk_ferry_fetch(gk_call *call, gk_ferry *ferry, const gk_array *block, gk_array *resident);

// A resident array of `type` in which to compute `block`: the block itself if it is resident and
// of that type, else a buffer laid out like a fetched copy.
gk_status gk_ferry_open(gk_call *call, gk_ferry *ferry, const gk_array *block, gk_type type,
                        gk_array *resident);

// Says that the work which fills the open block is queued, and sends the block before it home.
gk_status gk_ferry_send(gk_call *call, gk_ferry *ferry);

// Sends the last block home if `status` is GK_OK, frees the buffers, and returns the outcome.
// Results bound for the host have arrived on return.
gk_status gk_ferry_close(gk_call *call, gk_ferry *ferry, gk_status status);

GK_END_C
