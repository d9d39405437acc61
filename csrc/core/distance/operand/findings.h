// What passes over the rows find out for the plan. Findings gather on the back end, so that one
// read-back brings home those of any number of kernels.
#pragma once

#include "core/atomic.h"
#include "core/distance/metric/elementary.h"

// What has been seen of some values, missing ones aside.
typedef struct {
    bool whole; // Finite whole numbers only. Once false, the range means nothing.
    double lowest, highest;
} gk_profile;

GK_INLINE gk_profile gk_empty_profile(void) {
    const gk_profile empty = {true, INFINITY, -INFINITY};
    return empty;
}

GK_INLINE void gk_widen_profile(gk_profile *profile, const gk_profile *other) {
    profile->whole &= other->whole;
    profile->lowest = fmin(profile->lowest, other->lowest);
    profile->highest = fmax(profile->highest, other->highest);
}

// Every field starts at zero and only grows, by gk_note, so threads may note them in any order.
typedef struct {
    uint64_t highest, negated_lowest; // Of the values, as keys.
    uint64_t fraction;                // Some value is not a finite whole number.
    uint64_t stray;                   // Packing met a value outside the range of its codes.
    uint64_t differs;                 // The rows that were compared are not equal.
    uint64_t indivisible;             // Some row's sum cannot serve as a divisor.
    uint64_t cancels;                 // Some row's spread is lost beside its mean.
} gk_findings;

// Keys are integers that order as their doubles do. The key 0 stands for a NaN.
GK_INLINE uint64_t gk_key_of(double value) {
    const uint64_t bits = gk_bits_of(value);
    return bits >> 63 ? ~bits : bits | 1ULL << 63;
}

GK_INLINE double gk_from_key(uint64_t key) {
    return gk_from_bits(key >> 63 ? key ^ 1ULL << 63 : ~key);
}

GK_INLINE void gk_note_profile(gk_findings *found, gk_profile seen) {
    gk_note(&found->fraction, !seen.whole);
    if (!seen.whole) return;
    gk_note(&found->highest, gk_key_of(seen.highest));
    gk_note(&found->negated_lowest, gk_key_of(-seen.lowest));
}

// If no value was seen, the lowest is above the highest.
GK_INLINE gk_profile gk_profile_of(const gk_findings *found) {
    const gk_profile profile = {!found->fraction,
                                fmin(HUGE_VAL, -gk_from_key(found->negated_lowest)),
                                fmax(-HUGE_VAL, gk_from_key(found->highest))};
    return profile;
}
