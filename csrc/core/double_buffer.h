// Carries blocks of an array to the back end and results away from it.
//
// A block that kernels can use where it lies is passed through. Any other goes through one of two
// alternating buffers, so that moving one block overlaps with computing on another: a planner
// budgets twice the largest block for each double buffer that gk_is_resident says will copy.
#pragma once

#include "core/call.h"

// Starts zeroed. Use each for inputs (fetch, take) or for results (open, send), never for both.
typedef struct {
    struct {
        void *memory;
        int64_t capacity;
        gk_fence fence;
    } slots[2];
    int turn;
    bool streams; // Its user expects several inputs of about one size.
    // Results: the block being computed, and the one still to be sent.
    struct {
        gk_array home, buffer;
    } open, pending;
} gk_double_buffer;

// Whether the call's kernels read host memory.
static inline bool gk_reads_host(const gk_call *call) {
    return call->device == GK_HOST && !call->staged;
}

// Whether the call's kernels can use the array in place: it is plain and on their device.
bool gk_is_resident(const gk_call *call, const gk_array *array);

// The type in which kernels receive values of `type`: they cannot read longdouble.
static inline gk_type gk_fetched_type(gk_type type) {
    return type == GK_LONGDOUBLE ? GK_F64 : type;
}

// A resident view of `block` as `type`, valid for work queued before the next fetch. A copy is
// dense, keeps the order of the block's axes in memory and its zero strides, and holds longdouble
// as float64. If a host block was copied, its memory is free to be reused on return.
gk_status gk_buffer_fetch_as(gk_call *call, gk_double_buffer *buffers, const gk_array *block,
                             gk_type type, gk_array *resident);

static inline gk_status gk_buffer_fetch(gk_call *call, gk_double_buffer *buffers,
                                        const gk_array *block, gk_array *resident) {
    return gk_buffer_fetch_as(call, buffers, block, block->type, resident);
}

// Memory on the back end, which may be written once `after` has passed (gk_memory_ops).
typedef struct {
    void *memory;
    gk_fence after;
} gk_fill_target;

// In place of a fetch: room for a block that the caller is about to fill.
gk_status gk_buffer_take(gk_call *call, gk_double_buffer *buffers, int64_t bytes,
                         gk_fill_target *to);

// A resident array of `type` in which to compute `block`: the block itself if it is resident and
// of that type, else a buffer laid out like a fetched copy.
gk_status gk_buffer_open(gk_call *call, gk_double_buffer *buffers, const gk_array *block,
                         gk_type type, gk_array *resident);

// Call this once the work that fills the open block is queued. It copies the previous block to its
// place in the output (its `home`), so that the copy overlaps with that work.
gk_status gk_buffer_send(gk_call *call, gk_double_buffer *buffers);

// Sends the last block home if `status` is GK_OK, frees the buffers, and returns the outcome.
// Results bound for the host have arrived on return.
gk_status gk_buffer_close(gk_call *call, gk_double_buffer *buffers, gk_status status);
