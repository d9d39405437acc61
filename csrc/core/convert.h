// Converting one element, the same way on both back ends.
//
// Between integers a value travels as 64 bits and wraps; otherwise it travels as a double.
#pragma once

#include <math.h>

#include "core/element.h"

GK_INLINE bool gk_converts_as_bits(gk_type to, gk_type from) {
    return gk_is_integer(from) && gk_is_integer(to) && to != GK_BOOL;
}

// Rounds to nearest, ties to even.
GK_INLINE uint16_t gk_double_to_half(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint16_t sign = (uint16_t)(bits >> 48 & 0x8000);
    const double magnitude = fabs(value);
    if (!(magnitude < 65520)) return sign | (magnitude >= 65520 ? 0x7c00 : 0x7e00);
    if (magnitude < 0x1p-14) return sign | (uint16_t)rint(magnitude * 0x1p24);
    bits = (bits << 1 >> 1) + ((1ULL << 41) - 1) + (bits >> 42 & 1);
    return sign | (uint16_t)((bits >> 42) - ((1023 - 15) << 10));
}

// Truncates. What no 64-bit integer holds becomes INT64_MIN, as on x86.
GK_INLINE uint64_t gk_double_to_bits(double value) {
    if (!(value >= -0x1p63 && value < 0x1p64)) return 1ULL << 63;
    return value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value;
}

// These take an aligned element in native byte order, as gk_load does.
GK_INLINE uint64_t gk_load_bits(const void *at, gk_type type) {
    switch (type) {
    case GK_BOOL: return *(const uint8_t *)at != 0;
    case GK_I8: return (uint64_t) * (const int8_t *)at;
    case GK_U8: return *(const uint8_t *)at;
    case GK_I16: return (uint64_t) * (const int16_t *)at;
    case GK_U16: return *(const uint16_t *)at;
    case GK_I32: return (uint64_t) * (const int32_t *)at;
    case GK_U32: return *(const uint32_t *)at;
    default: return *(const uint64_t *)at;
    }
}

GK_INLINE void gk_store_bits(void *at, gk_type type, uint64_t bits) {
    switch (type) {
    case GK_I8:
    case GK_U8: *(uint8_t *)at = (uint8_t)bits; break;
    case GK_I16:
    case GK_U16: *(uint16_t *)at = (uint16_t)bits; break;
    case GK_I32:
    case GK_U32: *(uint32_t *)at = (uint32_t)bits; break;
    default: *(uint64_t *)at = bits;
    }
}

GK_INLINE void gk_store_double(void *at, gk_type type, double value) {
    switch (type) {
    case GK_BOOL: *(uint8_t *)at = value != 0; break;
    case GK_F16: *(uint16_t *)at = gk_double_to_half(value); break;
    case GK_F32: *(float *)at = (float)value; break;
    case GK_F64: *(double *)at = value; break;
    default: gk_store_bits(at, type, gk_double_to_bits(value));
    }
}
