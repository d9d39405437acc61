// The functions of core/distance/metric/elementary.h in float32, without branches or tables so
// that they vectorise. They take over its names, for step.h to be compiled with.
//
// docs/internals/rounding.md adds up their errors, in units of u = 2^-24.
#pragma once

#include "core/distance/metric/elementary.h"

GK_INLINE uint32_t bits_of(float value) {
    uint32_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

GK_INLINE float from_bits(uint32_t bits) {
    float value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

GK_INLINE float multiply_add(float x, float y, float z) {
#if defined(__FMA__) || defined(__ARM_FEATURE_FMA)
    return fmaf(x, y, z);
#else
    return x * y + z;
#endif
}

GK_INLINE float larger(float a, float b) {
    const int32_t x = (int32_t)bits_of(a), y = (int32_t)bits_of(b); // SSE2 compares with signs.
    return from_bits((uint32_t)(y > x ? y : x));
}

GK_INLINE float add_if_unequal(float x, float y, float term, float sum) {
    return sum + (x != y ? term : 0);
}

// The sum of c[i] x^i for i < count.
GK_INLINE float polynomial(const float *c, int count, float x) {
    float sum = c[count - 1];
    GK_UNROLL(7)
    for (int i = count - 2; i >= 0; i--) sum = multiply_add(sum, x, c[i]);
    return sum;
}

// Writes a normal x > 0 as m 2^exponent, with m^2 between 1/2 and 2. Returns log2(m), to 3u.
GK_INLINE float split_log2(float x, float *exponent) {
    const float first = (float)(2 * M_LOG2E);
    const float series[] = {first, first / 3, first / 5, first / 7, first / 9};
    const uint32_t least = bits_of((float)M_SQRT1_2), bits = bits_of(x) + bits_of(1) - least;
    const float m = from_bits((bits << 9 >> 9) + least), s = (m - 1) / (m + 1);
    *exponent = (float)((int32_t)(bits >> 23) - 127);
    return s * polynomial(series, 5, s * s); // log(m) = 2 atanh(s)
}

// For x >= 0 or NaN, to (3 + 4 p) u. The exponent times `p.high` is exact, so the size of x adds no
// error. Zero, subnormals, infinity and NaN pass as they are.
GK_INLINE float power(float x, gk_exponent p) {
    const float series[] = {1,         1,          1.0f / 2,   1.0f / 6,
                            1.0f / 24, 1.0f / 120, 1.0f / 720, 1.0f / 5040};
    float exponent;
    const float mantissa = split_log2(x, &exponent), most = p.high * exponent;
    const float rest = multiply_add(p.high + p.low, mantissa, p.low * exponent);
    const float n = most + rest + 0x1.8p23f - 0x1.8p23f, r = (most - n + rest) * (float)M_LN2;
    const float clamped = n < -127 ? -127 : n > 128 ? 128 : n; // Those give 0 and infinity.
    const float scale = from_bits(bits_of(clamped + (0x1p23f + 127)) << 23);
    return ((x >= 0x1p-126f) & (x < INFINITY)) ? polynomial(series, 8, r) * scale : x;
}

// A size that overflows gives NaN, for the guard to find.
GK_INLINE float relative_difference(float x, float y) {
    const float size = fabsf(x) + fabsf(y);
    return multiply_add(size, 0, fabsf(x - y) / (size == 0 ? 1 : size));
}

// x log2(x), and 0 for 0.
GK_INLINE float entropy_term(float x) {
    float exponent;
    const float mantissa = split_log2(x, &exponent);
    return x * (exponent + mantissa);
}

GK_INLINE float add_divergence(float x, float y, float sum) {
    const float t = fabsf(x - y) / (x + y), bits = entropy_term(1 + t) + entropy_term(1 - t);
    return sum + (((x > 0) | (y > 0)) ? (x + y) * bits : 0);
}

#define GK_REAL_IS_FLOAT
#define fabs fabsf
#define gk_multiply_add multiply_add
#define gk_is_absent(value) (bits_of(value) == GK_ABSENT_FLOAT_BITS)
#define gk_larger larger
#define gk_add_if_unequal add_if_unequal
#define gk_power power
#define gk_relative_difference relative_difference
#define gk_add_divergence add_divergence
