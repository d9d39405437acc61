// hamming asks only whether values are equal. So if a block has few distinct values, such as the
// letters of DNA, each can be given a small code, whatever their type or range.
//
// Threads number the values as they meet them. No sum depends on that order.
#pragma once

#include "core/distance/backend.h"

// Starts zeroed. The code of keys[i] is i + 1, and that of a missing value is 0.
struct gk_alphabet {
    uint64_t keys[GK_MAX_CODES];
    uint64_t overflowed; // There are more values than codes, or a NaN, which equals nothing.
};

// Equal values have equal keys, and only a missing value has the key 0.
GK_INLINE uint64_t gk_letter_key(double value) {
    return gk_bits_of(value == 0 ? 0 : value) ^ GK_ABSENT_BITS;
}

// The code of a value, which joins the alphabet if it is new. Also 0 if it cannot.
GK_INLINE int gk_letter_code(gk_alphabet *alphabet, double value) {
    const uint64_t key = gk_letter_key(value);
    if (!key) return 0;
    for (int place = 0; place < GK_MAX_CODES && !isnan(value); place++)
        if (gk_claim(alphabet->keys + place, key) == key) return place + 1;
    gk_note(&alphabet->overflowed, 1);
    return 0;
}

// Codes are kept in lines that are padded to a multiple of so many.
enum { GK_CODE_PITCH = 32 };

// Gives the block codes in place of its values, and finds their profile, which is not `whole` if
// the alphabet overflowed. They lie in `*memory`, which the caller releases on any outcome.
gk_status gk_recode(gk_call *call, gk_block *block, char **memory, gk_profile *profile);
