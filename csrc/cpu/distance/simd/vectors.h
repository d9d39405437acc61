// Vector types of VECTOR bytes. An instruction set's file defines VECTOR, includes this, defines
// the operations that are declared here, and then includes table.h, which compiles all kernels.
#pragma once

#include "core/common.h"

typedef float floats __attribute__((vector_size(VECTOR)));
typedef double doubles __attribute__((vector_size(VECTOR)));
typedef uint8_t bytes __attribute__((vector_size(VECTOR)));
typedef int16_t shorts __attribute__((vector_size(VECTOR)));
typedef int32_t ints __attribute__((vector_size(VECTOR)));
typedef uint64_t longs __attribute__((vector_size(VECTOR)));

enum { DOUBLES = VECTOR / 8 };

// x y + z, rounded once or twice.
GK_INLINE floats fma_floats(floats x, floats y, floats z);
GK_INLINE doubles fma_doubles(doubles x, doubles y, doubles z);

// For each lane of the result, over the narrower lanes that it covers:
GK_INLINE longs sum_gaps(bytes x, bytes y);         // the sum of |x - y|;
GK_INLINE ints sum_squares(shorts x);               // the sum of x^2, for |x| < 256;
GK_INLINE ints sum_small_squares(bytes difference); // the same of signed bytes above -128;
GK_INLINE longs count_bits(longs x);                // the number of bits set.

// table[index] for an index below 16, and 0 for one above 127.
GK_INLINE bytes look_up(const uint8_t *table, bytes index);

GK_INLINE longs load(const void *from) {
    longs vector;
    __builtin_memcpy(&vector, from, sizeof vector);
    return vector;
}

GK_INLINE void store(void *to, longs vector) {
    __builtin_memcpy(to, &vector, sizeof vector);
}
