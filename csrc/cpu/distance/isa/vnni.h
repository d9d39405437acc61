// The product of bytes, and the int8 screen on it. VNNI multiplies four pairs and adds them in one
// instruction. The including file names its intrinsic, DPBUSD, and the function USE.
#pragma once

#include "cpu/distance/isa/x86.h"
#include "cpu/search/simd/screen.h"

DEFINE_PRODUCT(IN_BYTES)
DEFINE_SCREEN(GK_COARSE_SCREEN)

void USE(gk_cpu_kernels *kernels) {
    kernels->products[GK_BYTE_SQUARE_LOOP] = &IN_BYTES_product;
    kernels->screens[GK_COARSE_SCREEN] = &GK_COARSE_SCREEN_kernels;
    kernels->rates.byte_product = VECTOR == 64 ? 200e9 : 170e9;
}
