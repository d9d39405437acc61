#include "core/array.h"

int64_t gk_itemsize(gk_type type) {
#define SIZE(type, bytes) [type] = (bytes),
    static const int64_t sizes[] = {
        [GK_LONGDOUBLE] = sizeof(long double), [GK_OPAQUE] = 1, GK_REAL_TYPES(SIZE)};
#undef SIZE
    return gk_is_coded(type) ? 0 : sizes[type];
}

int64_t gk_size(const gk_array *array) {
    return gk_extent(array, 0, array->ndim);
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

gk_array gk_dense(void *data, gk_type type, int device, int ndim, const int64_t *shape) {
    gk_array like = {.type = type, .ndim = ndim, .itemsize = gk_itemsize(type)};
    for (int axis = 0; axis < ndim; axis++) like.shape[axis] = shape[axis];
    return gk_dense_like(&like, data, device);
}

gk_array gk_slice(const gk_array *array, int axis, int64_t start, int64_t count) {
    gk_array slice = *array;
    slice.data += start * array->strides[axis];
    slice.shape[axis] = count;
    return slice;
}

bool gk_is_plain(const gk_array *array) {
    if (array->type == GK_OPAQUE) return true;
    uintptr_t offsets = (uintptr_t)array->data;
    for (int axis = 0; axis < array->ndim; axis++)
        if (array->shape[axis] > 1) offsets |= (uintptr_t)array->strides[axis];
    return !array->swapped && array->type != GK_LONGDOUBLE && offsets % array->itemsize == 0;
}
