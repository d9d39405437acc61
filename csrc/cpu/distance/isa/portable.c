// Every distance kernel, for any processor, on the compiler's own 16-byte vectors.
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

GK_INLINE longs sum_differences(bytes x, bytes y) {
    const bytes negative = (bytes)(x < y);
    return sum_bytes((longs)(((x - y) ^ negative) - negative));
}

GK_INLINE ints sum_products(shorts x, shorts y) {
    typedef uint32_t words __attribute__((vector_size(VECTOR)));
    const ints even_x = (ints)((words)x << 16) >> 16, even_y = (ints)((words)y << 16) >> 16;
    return even_x * even_y + ((ints)x >> 16) * ((ints)y >> 16);
}

GK_INLINE ints sum_small_squares(bytes x) {
    const shorts odd = (shorts)x >> 8, even = (shorts)((longs)x << 8) >> 8;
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

GK_INLINE doubles load_widened(const float *from) {
    return (doubles){from[0], from[1]};
}

GK_INLINE uint32_t lanes_below(floats x, floats y) {
    const ints bits = (x < y) & (ints){1, 2, 4, 8};
    return bits[0] | bits[1] | bits[2] | bits[3];
}

#include "cpu/distance/simd/table.h"

void gk_use_portable(gk_cpu_kernels *kernels) {
    *kernels = every_kernel;
    kernels->general_float = &gk_portable_float_steps;
    kernels->rates = (gk_cpu_loop_rates){.of = {[GK_FLOAT_LOOP] = 9.5e9,
                                                [GK_DOUBLE_LOOP] = 4.8e9,
                                                [GK_BYTE_ABS_LOOP] = 9.5e9,
                                                [GK_BYTE_SQUARE_LOOP] = 10e9,
                                                [GK_BITS_LOOP] = 50e9,
                                                [GK_GRAM_FLOAT_LOOP] = 15e9,
                                                [GK_GRAM_DOUBLE_LOOP] = 7.5e9},
                                         .byte_product = 14e9};
}
