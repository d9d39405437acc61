// The kernels for bits, with AVX-512's own population count.
#define AVX512
#include "cpu/distance/isa/x86.h"
#include "cpu/search/simd/screen.h"

BIT_TERMS(DEFINE_TERM)
DEFINE_SCREEN(GK_BIT_SCREEN)

void gk_use_avx512_vpopcntdq(gk_cpu_kernels *kernels) {
#define USE_TERM(term) kernels->terms[term] = term##_kernel;
    BIT_TERMS(USE_TERM)
    kernels->screens[GK_BIT_SCREEN] = kernels->screens[GK_RATIO_SCREEN] = &GK_BIT_SCREEN_kernels;
    kernels->rates.of[GK_BITS_LOOP] = 600e9;
}
