// Every distance kernel, for AVX-512.
#define AVX512
#include "cpu/distance/isa/x86.h"
#include "cpu/distance/simd/table.h"

void gk_use_avx512(gk_cpu_kernels *kernels) {
    *kernels = every_kernel;
    kernels->general_float = &gk_avx512_float_steps;
    kernels->rates = (gk_cpu_loop_rates){.of = {[GK_FLOAT_LOOP] = 34e9,
                                                [GK_DOUBLE_LOOP] = 18e9,
                                                [GK_BYTE_ABS_LOOP] = 150e9,
                                                [GK_BYTE_SQUARE_LOOP] = 70e9,
                                                [GK_BITS_LOOP] = 400e9,
                                                [GK_GRAM_FLOAT_LOOP] = 54e9,
                                                [GK_GRAM_DOUBLE_LOOP] = 27e9},
                                         .byte_product = 100e9};
}
