// Vector types of VECTOR bytes. An instruction set's file defines VECTOR, includes this, defines
// the operations that are declared here, and then includes the kernels that it is to compile.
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
GK_INLINE longs sum_differences(bytes x, bytes y); // the sum of |x - y|;
GK_INLINE ints sum_products(shorts x, shorts y);   // the sum of x y;
GK_INLINE ints sum_small_squares(bytes x);         // the sum of x^2, for signed x above -128.

// Half a vector of floats.
GK_INLINE doubles load_widened(const float *from);

// Bit i is set if x < y in lane i.
GK_INLINE uint32_t lanes_below(floats x, floats y);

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

GK_INLINE ints sum_squares(shorts x) {
    return sum_products(x, x);
}

GK_INLINE longs broadcast(const char *from, int64_t word) {
    int32_t narrow;
    uint64_t wide;
    if (word == 4) {
        __builtin_memcpy(&narrow, from, 4);
        return (longs)((ints){0} + narrow);
    }
    __builtin_memcpy(&wide, from, 8);
    return (longs){0} + wide;
}

// A kernel uses one member. Casting a single one instead makes compilers spill registers.
typedef struct {
    floats floats;
    doubles doubles;
    ints ints;
    longs longs;
} running_sum;

// These three add a vector of sums to as many doubles.
GK_INLINE void add_doubles(double *to, doubles sums) {
    store(to, (longs)((doubles)load(to) + sums));
}

typedef double widened __attribute__((vector_size(2 * VECTOR)));
typedef union {
    widened both;
    doubles half[2];
} halves;

GK_INLINE void add_floats(double *to, floats sums) {
    const halves wide = {__builtin_convertvector(sums, widened)};
    add_doubles(to, wide.half[0]);
    add_doubles(to + DOUBLES, wide.half[1]);
}

GK_INLINE void add_ints(double *to, ints sums) {
    const halves wide = {__builtin_convertvector(sums, widened)};
    add_doubles(to, wide.half[0]);
    add_doubles(to + DOUBLES, wide.half[1]);
}
