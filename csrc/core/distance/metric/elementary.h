// The special functions of the steps, in float64. The C library's cannot be vectorised, so these
// are written without branches or tables. elementary_float.h has them for float32.
#pragma once

#include <math.h>

#include "core/common.h"

// An exponent, in each form that a step may want.
typedef struct {
    double value;
    int whole;
    float high, low; // Their sum is `value`, and `high` has at most 16 significant bits.
} gk_exponent;

GK_INLINE uint64_t gk_bits_of(double value) {
    uint64_t bits;
    __builtin_memcpy(&bits, &value, sizeof bits);
    return bits;
}

GK_INLINE double gk_from_bits(uint64_t bits) {
    double value;
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

GK_INLINE gk_exponent gk_exponent_of(double p) {
    const double high = gk_from_bits(gk_bits_of(p) >> 37 << 37);
    const gk_exponent forms = {p, p > 0 && p < 16 ? (int)p : 0, (float)high, (float)(p - high)};
    return forms;
}

// x y + z, rounded once wherever the processor can.
GK_INLINE double gk_multiply_add(double x, double y, double z) {
#if defined(FP_FAST_FMA) || defined(__CUDA_ARCH__)
    return fma(x, y, z);
#else
    return x * y + z;
#endif
}

// The larger of two numbers that are not negative, or NaN if either is. Their bits are in the same
// order as they are, with NaN at the top.
GK_INLINE double gk_larger(double a, double b) {
#if defined(__CUDA_ARCH__)
    const unsigned high = max(unsigned(__double2hiint(a)), unsigned(__double2hiint(b)));
    return __hiloint2double(int(high), __double2loint(b > a ? b : a));
#elif defined(__AVX512F__)
    return gk_from_bits(gk_bits_of(b) > gk_bits_of(a) ? gk_bits_of(b) : gk_bits_of(a));
#else // Without a maximum of 64-bit integers. Two opposite comparisons stop GCC 13 vectorising.
    return ((b > a) | (b != b)) ? b : a;
#endif
}

GK_INLINE double gk_add_if_unequal(double x, double y, double term, double sum) {
    return sum + (x != y ? term : 0);
}

// x / y, for a y between 2^-900 and 2^900 and an x no larger. A GPU's own division branches for
// every rare case, and takes several times as long for an x of 0.
GK_INLINE double gk_tame_quotient(double x, double y) {
#ifdef __CUDA_ARCH__
    double inverse;
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(y));
    const double error = fma(-y, inverse, 1.0); // Under 2^-19, and cubed by the next line.
    inverse = fma(inverse, fma(error, error, error), inverse);
    const double quotient = x * inverse;
    return fma(fma(-y, quotient, x), inverse, quotient);
#else
    return x / y;
#endif
}

// difference / size, for a difference no larger than the size; 0 if both are 0.
GK_INLINE double gk_share(double difference, double size) {
    size = size == 0 ? 1 : size;
#ifdef __CUDA_ARCH__
    if (unsigned(__double2hiint(size) >> 20) - (1023 - 900) < 1800)
        return gk_tame_quotient(difference, size);
#endif
    return difference / size;
}

// The sum of c[i] x^i for i < 12, as two chains that overlap.
GK_INLINE double gk_polynomial(const double *c, double x) {
    double even = c[10], odd = c[11];
    GK_UNROLL(5)
    for (int i = 8; i >= 0; i -= 2) {
        even = gk_multiply_add(even, x * x, c[i]);
        odd = gk_multiply_add(odd, x * x, c[i + 1]);
    }
    return gk_multiply_add(odd, x, even);
}

// Writes x >= 0 as m 2^exponent, with m^2 between 1/2 and 2, and returns log(m). For 0, infinity
// and NaN, the exponent is the logarithm.
GK_INLINE double gk_split_log(double x, double *exponent) {
    const double series[] = {2.0,      2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11,
                             2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21, 2.0 / 23};
    const bool subnormal = x < 0x1p-1022;
    const uint64_t least = gk_bits_of(M_SQRT1_2);
    const uint64_t bits = gk_bits_of(x * (subnormal ? 0x1p54 : 1)) + gk_bits_of(1) - least;
    const double m = gk_from_bits((bits << 12 >> 12) + least);
    const double biased = gk_from_bits(gk_bits_of(0x1p52) | bits >> 52) - 0x1p52;
    const double finite = biased - (subnormal ? 1023 + 54 : 1023), other = x == 0 ? -INFINITY : x;
    *exponent = ((x > 0) & (x < INFINITY)) ? finite : other;
    const double s = gk_tame_quotient(m - 1, m + 1); // log(m) = 2 atanh(s)
    return s * gk_polynomial(series, s * s);
}

// For x >= 0 or NaN, to a few units in the last place.
GK_INLINE double gk_log(double x) {
    double exponent;
    const double rest = gk_split_log(x, &exponent);
    return gk_multiply_add(exponent, M_LN2, rest);
}

// 2^n for a whole n from -1022 to 1023.
GK_INLINE double gk_two_to(double n) {
    return gk_from_bits(gk_bits_of(n + (0x1p52 + 1023)) << 52);
}

GK_INLINE double gk_nearest_whole(double x) {
    return x + 0x1.8p52 - 0x1.8p52;
}

// For x >= 0 or NaN. The relative error is about (2 + |p log x|) 4e-16 at worst, which a p-th root
// divides by p; and |log x| < 745.
GK_INLINE double gk_power(double x, gk_exponent p) {
    const double series[] = {1.0,          1.0 / 2,       1.0 / 6,        1.0 / 24,
                             1.0 / 120,    1.0 / 720,     1.0 / 5040,     1.0 / 40320,
                             1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600};
    double exponent;
    const double rest = gk_split_log(x, &exponent);
    double y = p.value * gk_multiply_add(rest, M_LOG2E, exponent);
    y = ((x == 1) | (p.value == 0)) ? 0 : y;
    y = y < -1100 ? -1100 : y;
    y = y > 1100 ? 1100 : y;
    // 2^y = e^r 2^n, and 2^n comes in halves so that it can overflow and underflow.
    const double n = gk_nearest_whole(y), half = gk_nearest_whole(n / 2), r = (y - n) * M_LN2;
    return gk_multiply_add(r, gk_polynomial(series, r), 1) * gk_two_to(half) * gk_two_to(n - half);
}

GK_INLINE double gk_root(double x, double p) {
    return pow(x, 1 / p);
}

// |x - y| / (|x| + |y|), and 0 for two zeros.
GK_INLINE double gk_relative_difference(double x, double y) {
    return gk_share(fabs(x - y), fabs(x) + fabs(y));
}

// Adds 2 (x log2(x / m) + y log2(y / m)) for the mean m, if either is positive. With
// t = |x - y| / (x + y), the two ratios are 1 + t and 1 - t; the mean itself could underflow.
GK_INLINE double gk_add_divergence(double x, double y, double sum) {
    const double t = gk_share(fabs(x - y), x + y), less = (1 - t) * gk_log(1 - t);
    const double bits = M_LOG2E * ((1 + t) * gk_log(1 + t) + (t >= 1 ? 0 : less));
    return sum + (((x > 0) | (y > 0)) ? (x + y) * bits : 0);
}

#ifdef __CUDACC__
#include "core/distance/metric/elementary_float.h"
#endif
