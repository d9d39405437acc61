// A view of someone else's memory, on the host or on a GPU.
#pragma once

#include "core/element.h"

enum { GK_MAX_DIMS = 32, GK_HOST = -1 };

typedef struct {
    char *data;
    gk_type type;
    bool swapped; // The bytes of each element are in the other order.
    int device;   // GK_HOST, or a GPU's number.
    int ndim;
    int64_t itemsize;
    int64_t shape[GK_MAX_DIMS];
    int64_t strides[GK_MAX_DIMS]; // In bytes; may be zero or negative.
} gk_array;

// 0 for codes, of which several share a byte.
GK_EXTERN int64_t gk_itemsize(gk_type type);

GK_EXTERN int64_t gk_size(const gk_array *array);

// A C-ordered view of `data`.
GK_EXTERN gk_array gk_dense(void *data, gk_type type, int device, int ndim, const int64_t *shape);

// A C-ordered array with the shape and the type of `like`, in native byte order.
GK_EXTERN gk_array gk_dense_like(const gk_array *like, void *data, int device);

// Elements [start, start + count) along one axis.
gk_array gk_slice(const gk_array *array, int axis, int64_t start, int64_t count);

// Whether kernels can read the array as it is: aligned, in native byte order, not longdouble.
GK_EXTERN bool gk_is_plain(const gk_array *array);

// The byte offset of the `index`-th position, in C order, of axes [first, last).
GK_INLINE int64_t gk_offset(const gk_array *array, int first, int last, int64_t index) {
    if (first == last) return 0;
    int64_t offset = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int axis = last - 1; axis > first; axis--) {
        const int64_t rest = index / array->shape[axis];
        offset += (index - rest * array->shape[axis]) * array->strides[axis];
        index = rest;
    }
    return offset + index * array->strides[first];
}

// The number of positions in axes [first, last).
GK_INLINE int64_t gk_extent(const gk_array *array, int first, int last) {
    int64_t extent = 1;
    for (int axis = first; axis < last; axis++) extent *= array->shape[axis];
    return extent;
}
