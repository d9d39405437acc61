// The distance kernels for any processor, on the compiler's own 16-byte vectors.
#define VECTOR 16
#include "cpu/distance/simd/vectors.h"

GK_INLINE floats fma_floats(floats x, floats y, floats z) {
    return x * y + z;
}

GK_INLINE doubles fma_doubles(doubles x, doubles y, doubles z) {
    return x * y + z;
}

GK_INLINE longs sum_bytes(longs x) {
    x = (x & 0x00ff00ff00ff00ff) + (x >> 8 & 0x00ff00ff00ff00ff);
    x += x >> 16;
    return (x + (x >> 32)) & 0xffff;
}

GK_INLINE longs sum_gaps(bytes x, bytes y) {
    const bytes negative = (bytes)(x < y);
    return sum_bytes((longs)(((x - y) ^ negative) - negative));
}

GK_INLINE ints sum_squares(shorts x) {
    typedef uint16_t unsigned_shorts __attribute__((vector_size(VECTOR)));
    const ints squares = (ints)((unsigned_shorts)x * (unsigned_shorts)x);
    return (squares & 0xffff) + (squares >> 16 & 0xffff);
}

GK_INLINE ints sum_small_squares(bytes difference) {
    const shorts odd = (shorts)difference >> 8, even = (shorts)((longs)difference << 8) >> 8;
    return sum_squares(odd) + sum_squares(even);
}

GK_INLINE longs count_bits(longs x) {
    x -= x >> 1 & 0x5555555555555555;
    x = (x & 0x3333333333333333) + (x >> 2 & 0x3333333333333333);
    x = (x + (x >> 4)) & 0x0f0f0f0f0f0f0f0f;
    x += x >> 8;
    x += x >> 16;
    return (x + (x >> 32)) & 0xff;
}

GK_INLINE bytes look_up(const uint8_t *table, bytes index) {
    bytes found = {0};
#pragma GCC unroll 16
    for (uint8_t entry = 0; entry < 16; entry++)
        if (table[entry]) found |= (bytes)(index == entry) & table[entry];
    return found;
}

#define KERNELS gk_portable_kernels
#define RATES 3.5e9, 9.5e9, 4.8e9, 9.5e9, 10e9, 50e9
#include "cpu/distance/simd/table.h"
