// A metric on a few whole numbers, rewritten as counts of bits that two rows both have set.
//
// A value's code is its distance above the lowest value. A plane holds one bit for each feature,
// set where the code belongs to the plane's set. With `dot` the population count of a AND b,
// summed over planes, and each of the first `lead` planes counted `ratio` times:
//
//     sum = scale * dot(a, b)                              in general
//     sum = scale * (dot(a, a) + dot(b, b) - 2 dot(a, b))  if `differs`: the count of a XOR b
#pragma once

#include "core/distance/metric/metric.h"

enum { GK_MAX_CODES = 16, GK_MAX_PLANES = 32 };

typedef struct {
    int planes, lead, ratio;
    bool differs; // Then the two lists of sets are equal.
    bool counts;  // It counts shared features, even those of weight 0. Other sums leave those out.
    double scale;
    // Bit c says whether code c belongs. Missing values and padding belong to no set.
    uint16_t a[GK_MAX_PLANES], b[GK_MAX_PLANES];
} gk_planes;

// Fills one gk_planes for each of the metric's sums, for codes 0..top. False if there is no way.
// Any weights must be 0 or 1.
GK_EXTERN bool gk_plan_planes(const gk_metric *metric, int top, gk_planes *sums);
