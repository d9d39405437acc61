// A sum that keeps what its additions round away (Knuth's two-sum).
#pragma once

#include <math.h>

#include "core/common.h"

typedef struct {
    double high, low;
} gk_wide;

GK_INLINE void gk_wide_add(gk_wide *sum, double term) {
    const double high = sum->high + term, taken = high - sum->high;
    sum->low += (sum->high - (high - taken)) + (term - taken);
    sum->high = high;
}

GK_INLINE void gk_wide_add_product(gk_wide *sum, double x, double y) {
    const double product = x * y;
    gk_wide_add(sum, product);
    sum->low += fma(x, y, -product);
}

// After an infinity or a NaN, `low` means nothing.
GK_INLINE double gk_wide_value(gk_wide sum) {
    return sum.low * 0 == 0 ? sum.high + sum.low : sum.high;
}
