// Widening a stretch of elements to 64 bits, so that no loop after it needs to know their type.
// Compiled under the flags of whichever instruction set includes it.
#pragma once

#include "core/convert.h"

GK_INLINE void widen_strided(void *restrict to, const char *from, int64_t stride, int64_t count,
                             gk_type type, bool whole) {
    if (whole && gk_is_integer(type))
        for (int64_t i = 0; i < count; i++)
            ((uint64_t *)to)[i] = gk_load_bits(from + i * stride, type);
    else if (type == GK_BOOL) // A comparison would become a branch, which random data mispredicts.
        for (int64_t i = 0; i < count; i++)
            ((double *)to)[i] = ((uint8_t)from[i * stride] + 255) >> 8;
    else
        for (int64_t i = 0; i < count; i++) ((double *)to)[i] = gk_load(from + i * stride, type);
}

GK_INLINE const void *widen_as(void *to, const char *from, int64_t stride, int64_t count,
                               gk_type type, int64_t itemsize, bool whole) {
    if (stride != itemsize)
        widen_strided(to, from, stride, count, type, whole);
    else if (itemsize == 8 && whole == gk_is_integer(type))
        return from;
    else
        widen_strided(to, from, itemsize, count, type, whole);
    return to;
}

// Contiguous doubles or, if `whole`, 64-bit integers: the elements themselves, or copies in `to`.
static const void *widen(void *to, const char *from, int64_t stride, int64_t count, gk_type type,
                         bool whole) {
#define WIDEN(type, bytes)                                                                         \
    case type: return widen_as(to, from, stride, count, type, bytes, whole);
    switch (type) {
        GK_REAL_TYPES(WIDEN)
    default: __builtin_unreachable();
    }
#undef WIDEN
}
