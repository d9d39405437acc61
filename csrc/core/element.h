// Element types, and reading one element of any of them.
#pragma once

#include <string.h>

#include "core/common.h"

typedef enum {
    GK_BOOL,
    GK_I8,
    GK_U8,
    GK_I16,
    GK_U16,
    GK_I32,
    GK_U32,
    GK_I64,
    GK_U64,
    GK_F16,
    GK_F32,
    GK_F64,
    GK_BF16,       // For distances only.
    GK_LONGDOUBLE, // On the host only.
    GK_OPAQUE,     // Records, complex numbers, text: moved, never computed with.
    GK_TWO_BIT,    // Four to a byte, in the distances' rows only (distance/operand/rows.h).
    GK_ONE_BIT,    // Booleans, eight to a byte; likewise.
} gk_type;

// X(type, bytes) for each type that kernels read, for a switch that settles it outside a loop.
// clang-format off
#define GK_REAL_TYPES(X)                                                                           \
    X(GK_BOOL, 1) X(GK_I8, 1) X(GK_U8, 1) X(GK_I16, 2) X(GK_U16, 2) X(GK_I32, 4) X(GK_U32, 4)      \
    X(GK_I64, 8) X(GK_U64, 8) X(GK_F16, 2) X(GK_F32, 4) X(GK_F64, 8) X(GK_BF16, 2)
// clang-format on

GK_INLINE bool gk_is_byte(gk_type type) {
    return type == GK_BOOL || type == GK_I8 || type == GK_U8;
}

// Whether several values share a byte, as codes.
GK_INLINE bool gk_is_coded(gk_type type) {
    return type == GK_TWO_BIT || type == GK_ONE_BIT;
}

GK_INLINE bool gk_is_boolean(gk_type type) {
    return type == GK_BOOL || type == GK_ONE_BIT;
}

GK_INLINE bool gk_is_integer(gk_type type) {
    return gk_is_byte(type) || type == GK_I16 || type == GK_U16 || type == GK_I32 ||
           type == GK_U32 || type == GK_I64 || type == GK_U64;
}

// Whether the type holds only whole numbers of at most 16 bits.
GK_INLINE bool gk_fits_short(gk_type type) {
    return gk_is_byte(type) || type == GK_I16 || type == GK_U16 || gk_is_coded(type);
}

// Whether float32 holds every value of the type.
GK_INLINE bool gk_fits_float(gk_type type) {
    return gk_fits_short(type) || type == GK_F16 || type == GK_F32 || type == GK_BF16;
}

GK_INLINE float gk_half_to_float(uint16_t half) {
    // Moved into a float's fields, the value is 2^112 too small, subnormals included.
    uint32_t bits = (uint32_t)(half & 0x7fff) << 13;
    if ((half & 0x7c00) == 0x7c00) bits |= 0x7f800000;
    bits |= (uint32_t)(half & 0x8000) << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value * 0x1p112f;
}

// A bfloat16 is the upper half of a float.
GK_INLINE float gk_bfloat16_to_float(uint16_t upper) {
    const uint32_t bits = (uint32_t)upper << 16;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Reads an aligned element in native byte order.
GK_INLINE double gk_load(const void *at, gk_type type) {
    switch (type) {
    case GK_BOOL: return *(const uint8_t *)at != 0;
    case GK_I8: return *(const int8_t *)at;
    case GK_U8: return *(const uint8_t *)at;
    case GK_I16: return *(const int16_t *)at;
    case GK_U16: return *(const uint16_t *)at;
    case GK_I32: return *(const int32_t *)at;
    case GK_U32: return *(const uint32_t *)at;
    case GK_I64: return (double)*(const int64_t *)at;
    case GK_U64: return (double)*(const uint64_t *)at;
    case GK_F16: return gk_half_to_float(*(const uint16_t *)at);
    case GK_BF16: return gk_bfloat16_to_float(*(const uint16_t *)at);
    case GK_F32: return *(const float *)at;
    default: return *(const double *)at;
    }
}

// Element `at` of a dense array of distances, which are float32 if `single` and otherwise float64.
GK_INLINE double gk_get_distance(const void *distances, bool single, int64_t at) {
    return single ? ((const float *)distances)[at] : ((const double *)distances)[at];
}

GK_INLINE void gk_set_distance(void *distances, bool single, int64_t at, double value) {
    if (single)
        ((float *)distances)[at] = (float)value;
    else
        ((double *)distances)[at] = value;
}
