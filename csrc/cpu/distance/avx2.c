// The distance kernels for AVX2 with FMA.
#include <immintrin.h>

#define VECTOR 32
#include "cpu/distance/simd/vectors.h"

GK_INLINE floats fma_floats(floats x, floats y, floats z) {
    return _mm256_fmadd_ps(x, y, z);
}

GK_INLINE doubles fma_doubles(doubles x, doubles y, doubles z) {
    return _mm256_fmadd_pd(x, y, z);
}

GK_INLINE longs sum_gaps(bytes x, bytes y) {
    return (longs)_mm256_sad_epu8((__m256i)x, (__m256i)y);
}

GK_INLINE ints sum_squares(shorts x) {
    return (ints)_mm256_madd_epi16((__m256i)x, (__m256i)x);
}

GK_INLINE ints sum_small_squares(bytes difference) {
    const __m256i gap = _mm256_abs_epi8((__m256i)difference);
    return (ints)_mm256_madd_epi16(_mm256_maddubs_epi16(gap, gap), _mm256_set1_epi16(1));
}

GK_INLINE bytes look_up(const uint8_t *table, bytes index) {
    const __m256i tables = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
    return (bytes)_mm256_shuffle_epi8(tables, (__m256i)index);
}

#define KERNELS gk_avx2_kernels
#define RATES 8e9, 26e9, 14e9, 115e9, 55e9, 310e9
#include "cpu/distance/simd/nibbles.h"
#include "cpu/distance/simd/table.h"
