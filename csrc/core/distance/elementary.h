// Logarithms and powers for the loops over features. A GPU has its own; on the host, the C
// library's cannot be vectorised, so these are written without branches or tables.
#pragma once

#include <math.h>

#include "core/common.h"

#ifdef __CUDACC__

GK_INLINE double gk_log(double x) {
    return log(x);
}

GK_INLINE double gk_power(double x, double p) {
    return pow(x, p);
}

#else

typedef union {
    double value;
    uint64_t bits;
} gk_double_bits;

GK_INLINE double gk_multiply_add(double x, double y, double z) {
#ifdef FP_FAST_FMA
    return fma(x, y, z);
#else
    return x * y + z;
#endif
}

// The sum of c[i] x^i for i < 12, as two chains that overlap.
GK_INLINE double gk_polynomial(const double *c, double x) {
    double even = c[10], odd = c[11];
#pragma GCC unroll 5
    for (int i = 8; i >= 0; i -= 2) {
        even = gk_multiply_add(even, x * x, c[i]);
        odd = gk_multiply_add(odd, x * x, c[i + 1]);
    }
    return gk_multiply_add(odd, x, even);
}

// Writes x >= 0 as m 2^exponent, with m^2 between 1/2 and 2, and returns log(m). For 0, infinity
// and NaN, the exponent is the logarithm.
GK_INLINE double gk_split_log(double x, double *exponent) {
    static const double series[] = {2.0,      2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11,
                                    2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21, 2.0 / 23};
    const gk_double_bits least = {M_SQRT1_2}, one = {1}, whole = {0x1p52};
    const bool subnormal = x < 0x1p-1022;
    const uint64_t bits =
        (gk_double_bits){x * (subnormal ? 0x1p54 : 1)}.bits + one.bits - least.bits;
    const double m = (gk_double_bits){.bits = (bits << 12 >> 12) + least.bits}.value;
    const double biased = (gk_double_bits){.bits = whole.bits | bits >> 52}.value - whole.value;
    const double finite = biased - (subnormal ? 1023 + 54 : 1023), other = x == 0 ? -INFINITY : x;
    *exponent = (x > 0) & (x < INFINITY) ? finite : other;
    const double s = (m - 1) / (m + 1); // log(m) = 2 atanh(s)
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
    return (gk_double_bits){.bits = (gk_double_bits){n + (0x1p52 + 1023)}.bits << 52}.value;
}

GK_INLINE double gk_nearest_whole(double x) {
    return x + 0x1.8p52 - 0x1.8p52;
}

// For x >= 0 or NaN. The relative error is about (2 + |p log x|) 4e-16 at worst, which a p-th root
// divides by p; and |log x| < 745.
GK_INLINE double gk_power(double x, double p) {
    static const double series[] = {1.0,          1.0 / 2,       1.0 / 6,        1.0 / 24,
                                    1.0 / 120,    1.0 / 720,     1.0 / 5040,     1.0 / 40320,
                                    1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600};
    double exponent;
    const double rest = gk_split_log(x, &exponent);
    double y = p * gk_multiply_add(rest, M_LOG2E, exponent);
    y = (x == 1) | (p == 0) ? 0 : y;
    y = y < -1100 ? -1100 : y;
    y = y > 1100 ? 1100 : y;
    // 2^y = e^r 2^n, and 2^n comes in halves so that it can overflow and underflow.
    const double n = gk_nearest_whole(y), half = gk_nearest_whole(n / 2), r = (y - n) * M_LN2;
    return gk_multiply_add(r, gk_polynomial(series, r), 1) * gk_two_to(half) * gk_two_to(n - half);
}

#endif
