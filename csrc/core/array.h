// A view of someone else's memory, on the host or on a GPU.
#pragma once

#include "core/element.h"

GK_BEGIN_C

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

int64_t gk_itemsize(gk_type type);

int64_t gk_size(const gk_array *array);

// A C-ordered view of `data`.
gk_array gk_dense(void *data, gk_type type, int device, int ndim, const int64_t *shape);

// Elements [start, start + count) along one axis.
gk_array gk_slice(const gk_array *array, int axis, int64_t start, int64_t count);

// Whether kernels can read the array as it is: aligned, in native byte order, not longdouble.
bool gk_is_plain(const gk_array *array);

GK_END_C
