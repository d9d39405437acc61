// Every distance kernel, for AVX2.
#include "cpu/distance/isa/x86.h"
#include "cpu/distance/simd/look_up.h"
#include "cpu/distance/simd/table.h"

void gk_use_avx2(gk_cpu_kernels *kernels) {
    *kernels = every_kernel;
    kernels->general_float = &gk_avx2_float_steps;
    kernels->rates = (gk_cpu_loop_rates){.of = {[GK_FLOAT_LOOP] = 26e9,
                                                [GK_DOUBLE_LOOP] = 14e9,
                                                [GK_BYTE_ABS_LOOP] = 115e9,
                                                [GK_BYTE_SQUARE_LOOP] = 55e9,
                                                [GK_BITS_LOOP] = 560e9,
                                                [GK_GRAM_FLOAT_LOOP] = 44e9,
                                                [GK_GRAM_DOUBLE_LOOP] = 22e9},
                                         .byte_product = 80e9};
    use_look_ups(kernels);
}
