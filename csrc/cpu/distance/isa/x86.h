// The vector operations in AVX2 with FMA, or in AVX-512 (F, BW, DQ and VL) where the including
// file defines AVX512.
#pragma once

#include <immintrin.h>

#ifdef AVX512
#define VECTOR 64
#define INTRINSIC(name) _mm512_##name
typedef __m512i integers;
#else
#define VECTOR 32
#define INTRINSIC(name) _mm256_##name
typedef __m256i integers;
#endif

#include "cpu/distance/simd/vectors.h"

GK_INLINE floats fma_floats(floats x, floats y, floats z) {
    return INTRINSIC(fmadd_ps)(x, y, z);
}

GK_INLINE doubles fma_doubles(doubles x, doubles y, doubles z) {
    return INTRINSIC(fmadd_pd)(x, y, z);
}

GK_INLINE longs sum_differences(bytes x, bytes y) {
    return (longs)INTRINSIC(sad_epu8)((integers)x, (integers)y);
}

GK_INLINE ints sum_products(shorts x, shorts y) {
    return (ints)INTRINSIC(madd_epi16)((integers)x, (integers)y);
}

GK_INLINE ints sum_small_squares(bytes x) {
    const integers delta = INTRINSIC(abs_epi8)((integers)x);
    return sum_products((shorts)INTRINSIC(maddubs_epi16)(delta, delta), (shorts){0} + 1);
}

GK_INLINE bytes look_up(const uint8_t *table, bytes index) {
    const __m128i entries = _mm_loadu_si128((const __m128i *)table);
#if VECTOR == 64
    return (bytes)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(entries), (integers)index);
#else
    return (bytes)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(entries), (integers)index);
#endif
}

GK_INLINE uint32_t lanes_below(floats x, floats y) {
#if VECTOR == 64
    return _mm512_cmp_ps_mask(x, y, _CMP_LT_OQ);
#else
    return _mm256_movemask_ps(_mm256_cmp_ps(x, y, _CMP_LT_OQ));
#endif
}

GK_INLINE doubles load_widened(const float *from) {
    float __attribute__((vector_size(VECTOR / 2))) half;
    __builtin_memcpy(&half, from, sizeof half);
    return INTRINSIC(cvtps_pd)(half);
}

#if defined(AVX512) && defined(__AVX512VPOPCNTDQ__)
GK_INLINE longs count_bits(longs x) {
    return (longs)_mm512_popcnt_epi64((integers)x);
}
#else
// With 4 + its count for a byte's low half and 4 - its count for the high half, the difference
// between the two is the byte's count.
GK_INLINE longs count_bits(longs x) {
    static const uint8_t above[16] = {4, 5, 5, 6, 5, 6, 6, 7, 5, 6, 6, 7, 6, 7, 7, 8};
    static const uint8_t below[16] = {4, 3, 3, 2, 3, 2, 2, 1, 3, 2, 2, 1, 2, 1, 1, 0};
    return sum_differences(look_up(above, (bytes)x & 15), look_up(below, (bytes)(x >> 4) & 15));
}
#endif
