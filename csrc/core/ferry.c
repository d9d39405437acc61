#include "core/ferry.h"

#include "core/transfer.h"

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
static gk_status lay_out(gk_call *call, gk_ferry *ferry, const gk_array *block, gk_type type,
                         gk_array *buffer, bool *grew) {
    *buffer = *block;
    buffer->device = call->device;
    buffer->swapped = false;
    buffer->type = type == GK_LONGDOUBLE ? GK_F64 : type;
    if (type != GK_OPAQUE) buffer->itemsize = gk_itemsize(buffer->type);

    int axes[GK_MAX_DIMS];
    gk_order_axes(block, axes);
    int64_t bytes = buffer->itemsize;
    for (int i = block->ndim - 1; i >= 0; i--) {
        if (block->strides[axes[i]] == 0) continue;
        buffer->strides[axes[i]] = bytes;
        bytes *= block->shape[axes[i]];
    }

    void **memory = &ferry->slots[ferry->turn].memory;
    int64_t *capacity = &ferry->slots[ferry->turn].capacity;
    *grew = !*memory || bytes > *capacity;
    if (*grew) {
        gk_release(call, *memory);
        GK_TRY(gk_allocate(call, bytes, (void *)memory));
        *capacity = bytes;
    }
    buffer->data = *memory;
    return GK_OK;
}

static gk_status carry(gk_call *call, const gk_array *to, const gk_array *from, gk_fence after) {
    const gk_array target = distinct(to), source = distinct(from);
    return call->backend->memory->copy(call, &target, &source, after);
}

// Notes that all the work which uses the other slot has been queued.
static gk_status mark_other_slot(gk_call *call, gk_ferry *ferry) {
    if (!ferry->slots[!ferry->turn].memory) return GK_OK;
    return call->backend->memory->mark(call, &ferry->slots[!ferry->turn].fence);
}

gk_status gk_ferry_fetch(gk_call *call, gk_ferry *ferry, const gk_array *block,
                         gk_array *resident) {
    if (gk_is_resident(call, block)) {
        *resident = *block;
        return GK_OK;
    }
    gk_array buffer;
    bool grew;
    GK_TRY(mark_other_slot(call, ferry));
    GK_TRY(lay_out(call, ferry, block, block->type, &buffer, &grew));
    GK_TRY(carry(call, &buffer, block, grew ? NULL : ferry->slots[ferry->turn].fence));
    ferry->turn = !ferry->turn;
    *resident = buffer;
    return GK_OK;
}

gk_status gk_ferry_open(gk_call *call, gk_ferry *ferry, const gk_array *block, gk_type type,
                        gk_array *resident) {
    if (ferry->pending.buffer.data) GK_TRY(mark_other_slot(call, ferry));
    ferry->open.buffer.data = NULL;
    if (gk_is_resident(call, block) && block->type == type) {
        *resident = *block;
        return GK_OK;
    }
    gk_array buffer;
    bool grew;
    GK_TRY(lay_out(call, ferry, block, type, &buffer, &grew));
    ferry->open.home = *block;
    ferry->open.buffer = *resident = buffer;
    return GK_OK;
}

static gk_status send_pending(gk_call *call, gk_ferry *ferry, gk_fence after) {
    if (!ferry->pending.buffer.data) return GK_OK;
    const gk_status status = carry(call, &ferry->pending.home, &ferry->pending.buffer, after);
    ferry->pending.buffer.data = NULL;
    return status;
}

gk_status gk_ferry_send(gk_call *call, gk_ferry *ferry) {
    GK_TRY(send_pending(call, ferry, ferry->slots[!ferry->turn].fence));
    if (!ferry->open.buffer.data) return GK_OK;
    ferry->pending = ferry->open;
    ferry->open.buffer.data = NULL;
    ferry->turn = !ferry->turn;
    return GK_OK;
}

gk_status gk_ferry_close(gk_call *call, gk_ferry *ferry, gk_status status) {
    if (status == GK_OK) status = send_pending(call, ferry, NULL);
    for (int slot = 0; slot < 2; slot++) {
        gk_release(call, ferry->slots[slot].memory);
        if (ferry->slots[slot].fence) call->backend->memory->discard(ferry->slots[slot].fence);
    }
    memset(ferry->slots, 0, sizeof ferry->slots);
    ferry->open.buffer.data = ferry->pending.buffer.data = NULL;
    return status;
}
