// The functions of elementary.h in float32, on a GPU's special function unit.
//
// NVIDIA documents these errors: 2^-23 relative for a reciprocal, 2^-22 relative for a power of
// two, and for a base-2 logarithm 2^-22, absolute between 1/2 and 2 and relative elsewhere. All
// three take a subnormal for zero. docs/internals/rounding.md adds them up.
#pragma once

#include "core/common.h"

#ifdef __CUDA_ARCH__
#define GK_SPECIAL(name, instruction, exactly)                                                     \
    GK_INLINE float name(float x) {                                                                \
        asm(instruction ".approx.ftz.f32 %0, %0;" : "+f"(x));                                      \
        return x;                                                                                  \
    }
#else // The host's pass over a CUDA file only has to compile.
#define GK_SPECIAL(name, instruction, exactly)                                                     \
    GK_INLINE float name(float x) {                                                                \
        return exactly;                                                                            \
    }
#endif
GK_SPECIAL(gk_reciprocal, "rcp", 1 / x)
GK_SPECIAL(gk_log2, "lg2", log2f(x))
GK_SPECIAL(gk_exp2, "ex2", exp2f(x))
#undef GK_SPECIAL

GK_INLINE float gk_multiply_add(float x, float y, float z) {
    return fmaf(x, y, z);
}

GK_INLINE float gk_larger(float a, float b) {
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
#elif defined(__CUDA_ARCH__)
    return __uint_as_float(max(__float_as_uint(a), __float_as_uint(b)));
#else
    return float(gk_larger(double(a), double(b)));
#endif
}

GK_INLINE float gk_add_if_unequal(float x, float y, float term, float sum) {
    return fmaf(x != y ? 1 : 0, term, sum);
}

// For x >= 0 or NaN. Only the mantissa goes through the logarithm, and the exponent times `p.high`
// is exact, so the power's exponent is rounded once. Zero, subnormals, infinity and NaN pass as
// they are.
GK_INLINE float gk_power(float x, gk_exponent p) {
    uint32_t bits;
    __builtin_memcpy(&bits, &x, sizeof bits);
    const uint32_t fields[2] = {(bits & 0x007fffff) | 0x3f800000, bits >> 23 | 0x4b000000};
    float parts[2];
    __builtin_memcpy(parts, fields, sizeof parts);
    const float exponent = parts[1] - (0x1p23f + 127);
    const float rest = fmaf(p.high + p.low, gk_log2(parts[0]), p.low * exponent);
    const float power = gk_exp2(fmaf(p.high, exponent, rest));
    return fabsf(exponent) <= 126 ? power : x;
}

// Rounding 1 / p to float32 would cost up to 88 roundings in the result, so a first-order
// correction is added.
GK_INLINE float gk_root(float x, double p) {
    const float high = (float)p, inverse = 1 / high;
    const float residual = (fmaf(-high, inverse, 1) - (float)(p - high) * inverse) * inverse;
    const float root = powf(x, inverse);
    return root > 0 && root < INFINITY ? fmaf(root, residual * logf(x), root) : root;
}

// The reciprocal takes subnormals for zero, so both values are first scaled by 2^48. That is done
// in two steps, so that a value above 2^76 overflows and gives NaN, which the guard finds.
// Otherwise a huge value could have a reciprocal of 0, and give a wrong term unnoticed.
GK_INLINE float gk_relative_difference(float x, float y) {
    x = x * 0x1p52f * 0x1p-4f;
    y = y * 0x1p52f * 0x1p-4f;
    return fabsf(x - y) * gk_reciprocal((fabsf(x) + 0x1p-126f) + fabsf(y));
}

// A polynomial gives (1 + t) log2(1 + t) to 2e-7, which leaves one logarithm for the hardware.
GK_INLINE float gk_add_divergence(float x, float y, float sum) {
    const float size = x + y, t = fabsf(x - y) * gk_reciprocal(size);
    const float less = fmaxf(1 - t, 0x1p-100f);
    float more = fmaf(fmaf(-0.00394714627f, t, 0.021052493f), t, -0.0564053543f);
    more = fmaf(fmaf(fmaf(more, t, 0.114796915f), t, -0.239471266f), t, 0.721279243f);
    const float bits = fmaf(fmaf(more, t, 1.44269504f), t, less * gk_log2(less));
    return (x > 0x1p-100f) | (y > 0x1p-100f) ? fmaf(size, bits, sum) : sum;
}
