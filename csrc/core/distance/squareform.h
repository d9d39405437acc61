// Between the condensed and the square form of a distance matrix, for items of any type.
#pragma once

#include <math.h>

#include "core/call.h"

// Both arrays are plain and resident, with any strides.
struct gk_square_job {
    gk_array square, condensed;
    bool expands; // From the condensed form, not to it.
    bool checks;
};

// Each clears the host flag `valid` if gk_convert_item fails for some pair.
gk_status gk_cpu_squareform(gk_call *call, const gk_square_job *job, bool *valid);
GK_EXTERN gk_status gk_cuda_squareform(gk_call *call, const gk_square_job *job, bool *valid);

// Converts in the direction that the ranks say, where the arrays lie.
gk_status gk_squareform(gk_call *call, const gk_array *to, const gk_array *from, bool checks);

// Where row i starts in the condensed form of n rows.
GK_INLINE int64_t gk_condensed_start(int64_t n, int64_t i) {
    return i * n - i * (i + 1) / 2;
}

// Where pair (i, j) lies in it, for i < j.
GK_INLINE int64_t gk_condensed_index(int64_t n, int64_t i, int64_t j) {
    return gk_condensed_start(n, i) + j - i - 1;
}

GK_INLINE char *gk_square_item(const gk_array *square, int64_t i, int64_t j) {
    return square->data + i * square->strides[0] + j * square->strides[1];
}

GK_INLINE char *gk_condensed_item(const gk_array *condensed, int64_t n, int64_t i, int64_t j) {
    return condensed->data + gk_condensed_index(n, i, j) * condensed->strides[0];
}

// Copies an item of `array`'s type, or without a source zeroes it.
GK_INLINE void gk_move_item(const gk_array *array, char *to, const char *from) {
    const int64_t words = array->type == GK_OPAQUE ? 0 : array->itemsize; // Those are aligned.
    if (words == 8)
        *(uint64_t *)to = from ? *(const uint64_t *)from : 0;
    else if (words == 4)
        *(uint32_t *)to = from ? *(const uint32_t *)from : 0;
    else
        for (int64_t byte = 0; byte < array->itemsize; byte++) to[byte] = from ? from[byte] : 0;
}

// Whether a real item equals its mirror image, or both are NaN. On the diagonal it must be zero.
GK_INLINE bool gk_is_mirrored(const gk_array *square, int64_t i, int64_t j) {
    const char *item = gk_square_item(square, i, j), *image = gk_square_item(square, j, i);
    if (i == j) return gk_load(item, square->type) == 0;
    if (square->type == GK_I64 || square->type == GK_U64)
        return *(const int64_t *)item == *(const int64_t *)image;
    const double a = gk_load(item, square->type), b = gk_load(image, square->type);
    return a == b || (isnan(a) && isnan(b));
}

// The two flags are the job's. To condense, i <= j. False if the pair fails a check.
GK_INLINE bool gk_convert_item(const gk_square_job *job, bool expands, bool checks, int64_t i,
                               int64_t j) {
    const gk_array *square = &job->square;
    const int64_t n = square->shape[0];
    if (expands) {
        const int64_t low = gk_min(i, j), high = gk_max(i, j);
        gk_move_item(square, gk_square_item(square, i, j),
                     i == j ? NULL : gk_condensed_item(&job->condensed, n, low, high));
        return true;
    }
    if (i < j)
        gk_move_item(square, gk_condensed_item(&job->condensed, n, i, j),
                     gk_square_item(square, i, j));
    return !checks || gk_is_mirrored(square, i, j);
}
