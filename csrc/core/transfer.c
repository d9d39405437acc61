#include "core/transfer.h"

#include "core/axes.h"

gk_transfer gk_simplify(const gk_array *to, const gk_array *from, const gk_array *leader) {
    gk_array arrays[2] = {*leader, leader == to ? *from : *to};
    for (gk_array *array = arrays; array < arrays + 2; array++) {
        for (int axis = 0; axis < leader->ndim; axis++) {
            if (leader->strides[axis] >= 0) continue;
            array->data += (array->shape[axis] - 1) * array->strides[axis];
            array->strides[axis] = -array->strides[axis];
        }
    }
    if (gk_merge_axes(arrays, 2, 0, leader->ndim) == 0)
        for (gk_array *array = arrays; array < arrays + 2; array++)
            array->ndim = 1, array->shape[0] = 1, array->strides[0] = array->itemsize;
    return (gk_transfer){arrays[leader != to], arrays[leader == to]};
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
        int64_t widest_reach = -1;
        for (int axis = 0; axis < a->ndim; axis++) {
            const int64_t reach = cut.shape[axis] * shorter_stride(a, b, axis);
            if (cut.shape[axis] == 1 || reach <= widest_reach) continue;
            widest = axis;
            widest_reach = reach;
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
