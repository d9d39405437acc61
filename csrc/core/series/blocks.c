#include "core/series/blocks.h"

#include <inttypes.h>

// Larger blocks would only delay the first overlap of copying with computing.
enum { STREAM_BYTES = 256 << 20 };

void gk_move_axis(gk_array *arrays, int count, int from, int to) {
    const int direction = to > from ? 1 : -1;
    for (gk_array *array = arrays; array < arrays + count; array++) {
        const int64_t length = array->shape[from], stride = array->strides[from];
        for (int axis = from; axis != to; axis += direction) {
            array->shape[axis] = array->shape[axis + direction];
            array->strides[axis] = array->strides[axis + direction];
        }
        array->shape[to] = length;
        array->strides[to] = stride;
    }
}

gk_status gk_insert_axis(gk_array *arrays, int count, int at) {
    const int end = arrays->ndim;
    if (end == GK_MAX_DIMS)
        return gk_fail(GK_INVALID, "expected fewer than %d axes longer than one", GK_MAX_DIMS);
    for (gk_array *array = arrays; array < arrays + count; array++) {
        array->shape[end] = 1;
        array->strides[end] = 0;
        array->ndim++;
    }
    gk_move_axis(arrays, count, end, at);
    return GK_OK;
}

static void remove_axis(gk_array *arrays, int count, int axis) {
    gk_move_axis(arrays, count, axis, arrays->ndim - 1);
    for (int i = 0; i < count; i++) arrays[i].ndim--;
}

int64_t gk_spacing(const gk_array *array, int axis) {
    return array->strides[axis] ? gk_abs(array->strides[axis]) : INT64_MAX;
}

static bool continues(const gk_array *arrays, int count, int axis) {
    for (const gk_array *array = arrays; array < arrays + count; array++)
        if (array->strides[axis - 1] != array->shape[axis] * array->strides[axis]) return false;
    return true;
}

int gk_merge_axes(gk_array *arrays, int count, int first, int last) {
    for (int axis = last - 1; axis >= first; axis--) {
        if (arrays->shape[axis] != 1) continue;
        remove_axis(arrays, count, axis);
        last--;
    }
    for (int axis = first + 1; axis < last; axis++) {
        int to = axis;
        while (to > first && gk_spacing(arrays, to - 1) < gk_spacing(arrays, axis)) to--;
        gk_move_axis(arrays, count, axis, to);
    }
    for (int axis = last - 1; axis > first; axis--) {
        if (!continues(arrays, count, axis)) continue;
        for (int i = 0; i < count; i++) arrays[i].shape[axis] *= arrays[i].shape[axis - 1];
        remove_axis(arrays, count, axis - 1);
        last--;
    }
    return last;
}

void gk_longest_last(gk_array *arrays, int count, int first, int last) {
    int longest = last - 1;
    for (int axis = first; axis < last; axis++)
        if (arrays->shape[axis] > arrays->shape[longest]) longest = axis;
    gk_move_axis(arrays, count, longest, last - 1);
}

gk_blocks gk_blocks_over(const gk_array *array) {
    gk_blocks blocks = {.ndim = array->ndim};
    for (int axis = 0; axis < array->ndim; axis++)
        blocks.shape[axis] = blocks.block[axis] = array->shape[axis];
    return blocks;
}

int64_t gk_block_size(const gk_blocks *blocks, int axes) {
    int64_t size = 1;
    for (int axis = 0; axis < axes; axis++) size *= blocks->block[axis];
    return size;
}

void gk_cut_blocks(gk_blocks *blocks, const gk_array *guide, int axes, int64_t limit) {
    while (gk_block_size(blocks, axes) > gk_max(limit, 1)) {
        int outermost = -1;
        for (int axis = 0; axis < axes; axis++)
            if (blocks->block[axis] > 1 &&
                (outermost < 0 || gk_spacing(guide, axis) > gk_spacing(guide, outermost)))
                outermost = axis;
        blocks->block[outermost] = gk_ceil_div(blocks->block[outermost], 2);
    }
}

gk_array gk_current_block(const gk_blocks *blocks, const gk_array *array, int axes) {
    gk_array block = *array;
    for (int axis = 0; axis < axes; axis++) {
        block.data += blocks->start[axis] * array->strides[axis];
        block.shape[axis] = gk_min(blocks->block[axis], blocks->shape[axis] - blocks->start[axis]);
    }
    return block;
}

bool gk_next_block(gk_blocks *blocks) {
    for (int axis = blocks->ndim - 1; axis >= 0; axis--) {
        blocks->start[axis] += blocks->block[axis];
        if (blocks->start[axis] < blocks->shape[axis]) return true;
        blocks->start[axis] = 0;
    }
    return false;
}

int64_t gk_checkpoint_size(const gk_call *call) {
    return INT64_C(1) << (call->device == GK_HOST ? 26 : 30);
}

int64_t gk_buffer_cost(const gk_call *call, const gk_array *array, gk_type type) {
    if (array->type == type && gk_is_resident(call, array)) return 0;
    return 2 * (type == GK_OPAQUE ? array->itemsize : gk_itemsize(type));
}

static double scaled_to_card(const void *h100_seconds, const gk_card *card) {
    return *(const double *)h100_seconds * gk_h100.multiprocessors / card->multiprocessors;
}

gk_status gk_series_begin(gk_call *call, gk_cost cost, double h100_seconds) {
    cost.gpu_seconds = scaled_to_card;
    cost.work = &h100_seconds;
    return gk_begin(call, &cost);
}

double gk_host_bytes(const gk_array *array) {
    if (array->device != GK_HOST) return 0;
    double bytes = (double)array->itemsize;
    for (int axis = 0; axis < array->ndim; axis++)
        if (array->strides[axis]) bytes *= (double)array->shape[axis];
    return bytes;
}

gk_status gk_stream_budget(gk_call *call, int64_t count, int64_t cost, int64_t least,
                           int64_t *bytes) {
    const int64_t wanted = cost && count > STREAM_BYTES / cost ? STREAM_BYTES : count * cost;
    *bytes = 0;
    if (wanted == 0) return GK_OK;
    GK_TRY(gk_budget(call, gk_max(wanted, least), bytes));
    if (*bytes >= least) return GK_OK;
    return gk_fail(GK_NO_MEMORY,
                   "this call needs %" PRId64 " bytes of working memory and may take %" PRId64
                   ": raise memory_limit, or free some memory",
                   least, *bytes);
}
