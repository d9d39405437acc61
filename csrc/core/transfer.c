#include "core/transfer.h"

void gk_order_axes(const gk_array *array, int *axes) {
    for (int axis = 0; axis < array->ndim; axis++) {
        const int64_t stride = gk_abs(array->strides[axis]);
        int at = axis;
        for (; at > 0 && gk_abs(array->strides[axes[at - 1]]) < stride; at--)
            axes[at] = axes[at - 1];
        axes[at] = axis;
    }
}

static bool continues(const gk_array *array, int64_t length, int64_t stride) {
    return array->ndim > 0 && array->strides[array->ndim - 1] == length * stride;
}

static void append(gk_array *array, int64_t length, int64_t stride, bool merge) {
    if (!merge) array->shape[array->ndim++] = 1;
    array->shape[array->ndim - 1] *= length;
    array->strides[array->ndim - 1] = stride;
}

gk_transfer gk_simplify(const gk_array *to, const gk_array *from, const gk_array *leader) {
    int axes[GK_MAX_DIMS];
    gk_order_axes(leader, axes);
    gk_transfer simple = {*to, *from};
    simple.to.ndim = simple.from.ndim = 0;
    for (int i = 0; i < leader->ndim; i++) {
        const int64_t length = leader->shape[axes[i]];
        if (length == 1) continue;
        int64_t to_stride = to->strides[axes[i]], from_stride = from->strides[axes[i]];
        if (leader->strides[axes[i]] < 0) {
            simple.to.data += (length - 1) * to_stride;
            simple.from.data += (length - 1) * from_stride;
            to_stride = -to_stride;
            from_stride = -from_stride;
        }
        const bool merge = continues(&simple.to, length, to_stride) &&
                           continues(&simple.from, length, from_stride);
        append(&simple.to, length, to_stride, merge);
        append(&simple.from, length, from_stride, merge);
    }
    if (simple.to.ndim == 0) {
        append(&simple.to, 1, to->itemsize, false);
        append(&simple.from, 1, from->itemsize, false);
    }
    return simple;
}

// How far a step along the axis goes in the array where it goes least, broadcasts aside.
static int64_t shorter_stride(const gk_array *a, const gk_array *b, int axis) {
    const int64_t in_a = gk_abs(a->strides[axis]), in_b = gk_abs(b->strides[axis]);
    return in_a && in_b ? gk_min(in_a, in_b) : gk_max(in_a, in_b);
}

gk_boxes gk_cut_into_boxes(const gk_array *a, const gk_array *b, int64_t elements) {
    gk_boxes cut = {.count = 1};
    memcpy(cut.shape, a->shape, sizeof cut.shape);
    for (int64_t size = gk_size(a); size > gk_max(elements, 1);) {
        int widest = 0;
        int64_t widest_span = -1;
        for (int axis = 0; axis < a->ndim; axis++) {
            const int64_t span = cut.shape[axis] * shorter_stride(a, b, axis);
            if (cut.shape[axis] == 1 || span <= widest_span) continue;
            widest = axis;
            widest_span = span;
        }
        size /= cut.shape[widest];
        cut.shape[widest] = gk_ceil_div(cut.shape[widest], 2);
        size *= cut.shape[widest];
    }
    for (int axis = 0; axis < a->ndim; axis++)
        cut.count *= gk_ceil_div(a->shape[axis], cut.shape[axis]);
    return cut;
}

gk_transfer gk_piece(const gk_transfer *whole, const gk_boxes *cut, int64_t index) {
    gk_transfer piece = *whole;
    for (int axis = whole->to.ndim - 1; axis >= 0; axis--) {
        const int64_t length = whole->to.shape[axis], step = cut->shape[axis];
        const int64_t count = gk_ceil_div(length, step), start = index % count * step;
        index /= count;
        piece.to.data += start * piece.to.strides[axis];
        piece.from.data += start * piece.from.strides[axis];
        piece.to.shape[axis] = piece.from.shape[axis] = gk_min(step, length - start);
    }
    return piece;
}

gk_array gk_dense_like(const gk_array *like, void *data, int device) {
    gk_array dense = *like;
    dense.data = data;
    dense.device = device;
    dense.swapped = false;
    int64_t stride = like->itemsize;
    for (int axis = like->ndim - 1; axis >= 0; axis--) {
        dense.strides[axis] = stride;
        stride *= like->shape[axis];
    }
    return dense;
}

bool gk_is_verbatim(const gk_transfer *transfer) {
    const gk_array *to = &transfer->to, *from = &transfer->from;
    return to->type == GK_OPAQUE || from->type == GK_OPAQUE ||
           (to->type == from->type && to->swapped == from->swapped);
}

bool gk_is_flat(const gk_transfer *transfer) {
    const gk_array *to = &transfer->to, *from = &transfer->from;
    return gk_is_verbatim(transfer) && to->ndim == 1 && to->strides[0] == to->itemsize &&
           from->strides[0] == from->itemsize;
}
