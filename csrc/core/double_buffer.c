#include "core/double_buffer.h"

#include "core/axes.h"

bool gk_is_resident(const gk_call *call, const gk_array *array) {
    if (call->staged && array->device == GK_HOST) return false;
    return array->device == call->device && gk_is_plain(array);
}

// The array with each broadcast axis reduced to its one element.
static gk_array distinct(const gk_array *array) {
    gk_array view = *array;
    for (int axis = 0; axis < view.ndim; axis++)
        if (view.strides[axis] == 0) view.shape[axis] = gk_min(view.shape[axis], 1);
    return view;
}

// Lays out a dense stand-in for `block` in the slot whose turn it is, growing the slot if need be.
// `grew` says that the memory is new, and so not yet usable ahead of the work already queued.
static gk_status lay_out(gk_call *call, gk_double_buffer *buffers, const gk_array *block,
                         gk_type type, gk_array *buffer, bool *grew) {
    *buffer = *block;
    buffer->device = call->device;
    buffer->swapped = false;
    buffer->type = gk_fetched_type(type);
    if (type != GK_OPAQUE) buffer->itemsize = gk_itemsize(buffer->type);
    const int64_t bytes = gk_lay_out_like(buffer, block);

    void **memory = &buffers->slots[buffers->turn].memory;
    int64_t *capacity = &buffers->slots[buffers->turn].capacity;
    *grew = !*memory || bytes > *capacity;
    if (*grew) {
        gk_release(call, *memory);
        GK_TRY(gk_allocate(call, bytes, (void *)memory));
        *capacity = bytes;
    }
    buffer->data = *memory;
    return GK_OK;
}

// Notes that all the work which uses the other slot has been queued.
static gk_status mark_other_slot(gk_call *call, gk_double_buffer *buffers) {
    if (!buffers->slots[!buffers->turn].memory) return GK_OK;
    return call->backend->memory->mark(call, &buffers->slots[!buffers->turn].fence);
}

// Gives the next slot to an incoming `block`. It may be written once `*after` has passed.
static gk_status take_slot(gk_call *call, gk_double_buffer *buffers, const gk_array *block,
                           gk_type type, gk_array *buffer, gk_fence *after) {
    bool grew;
    GK_TRY(lay_out(call, buffers, block, type, buffer, &grew));
    const int own = buffers->turn;
    // If it were allocated later, filling the other slot would wait for the work on this one.
    if (buffers->streams && !buffers->slots[!own].memory) {
        buffers->slots[!own].capacity = buffers->slots[own].capacity;
        GK_TRY(gk_allocate(call, buffers->slots[own].capacity, &buffers->slots[!own].memory));
    }
    GK_TRY(mark_other_slot(call, buffers));
    *after = grew ? NULL : buffers->slots[own].fence;
    buffers->turn = !own;
    return GK_OK;
}

gk_status gk_buffer_fetch_as(gk_call *call, gk_double_buffer *buffers, const gk_array *block,
                             gk_type type, gk_array *resident) {
    if (gk_is_resident(call, block) && block->type == type) {
        *resident = *block;
        return GK_OK;
    }
    gk_array buffer;
    gk_fence after;
    GK_TRY(take_slot(call, buffers, block, type, &buffer, &after));
    const gk_array to = distinct(&buffer), from = distinct(block);
    GK_TRY(gk_upload(call, &to, &from, after));
    *resident = buffer;
    return GK_OK;
}

gk_status gk_buffer_take(gk_call *call, gk_double_buffer *buffers, int64_t bytes,
                         gk_fill_target *to) {
    const gk_array block = gk_dense(NULL, GK_U8, GK_HOST, 1, &bytes);
    gk_array buffer;
    GK_TRY(take_slot(call, buffers, &block, GK_U8, &buffer, &to->after));
    to->memory = buffer.data;
    return GK_OK;
}

gk_status gk_buffer_open(gk_call *call, gk_double_buffer *buffers, const gk_array *block,
                         gk_type type, gk_array *resident) {
    if (buffers->pending.buffer.data) GK_TRY(mark_other_slot(call, buffers));
    buffers->open.buffer.data = NULL;
    if (gk_is_resident(call, block) && block->type == type) {
        *resident = *block;
        return GK_OK;
    }
    gk_array buffer;
    bool grew;
    GK_TRY(lay_out(call, buffers, block, type, &buffer, &grew));
    buffers->open.home = *block;
    buffers->open.buffer = *resident = buffer;
    return GK_OK;
}

static gk_status send_pending(gk_call *call, gk_double_buffer *buffers, gk_fence after) {
    if (!buffers->pending.buffer.data) return GK_OK;
    const gk_array to = distinct(&buffers->pending.home), from = distinct(&buffers->pending.buffer);
    buffers->pending.buffer.data = NULL;
    return call->backend->memory->copy(call, &to, &from, after);
}

gk_status gk_buffer_send(gk_call *call, gk_double_buffer *buffers) {
    GK_TRY(send_pending(call, buffers, buffers->slots[!buffers->turn].fence));
    if (!buffers->open.buffer.data) return GK_OK;
    buffers->pending = buffers->open;
    buffers->open.buffer.data = NULL;
    buffers->turn = !buffers->turn;
    return GK_OK;
}

gk_status gk_buffer_close(gk_call *call, gk_double_buffer *buffers, gk_status status) {
    if (status == GK_OK) status = send_pending(call, buffers, NULL);
    for (int slot = 0; slot < 2; slot++) {
        gk_release(call, buffers->slots[slot].memory);
        if (buffers->slots[slot].fence) call->backend->memory->discard(buffers->slots[slot].fence);
    }
    memset(buffers->slots, 0, sizeof buffers->slots);
    buffers->open.buffer.data = buffers->pending.buffer.data = NULL;
    return status;
}
