// What every header needs in order to serve C, C++ and device code alike.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// What is defined in C and used in CUDA, or the other way round.
#ifdef __cplusplus
#define GK_EXTERN extern "C"
#else
#define GK_EXTERN extern
#endif

// A function that both back ends compile into their loops.
#ifdef __CUDACC__
#define GK_INLINE static __host__ __device__ __forceinline__
#else
#define GK_INLINE static inline __attribute__((always_inline))
#endif

// One whose result can also size a CUDA template.
#ifdef __CUDACC__
#define GK_CONSTEXPR constexpr GK_INLINE
#else
#define GK_CONSTEXPR GK_INLINE
#endif

#define GK_PRAGMA(text) _Pragma(#text)
#if defined(__CUDA_ARCH__)
#define GK_UNROLL(count) GK_PRAGMA(unroll count)
#elif defined(__CUDACC__)
#define GK_UNROLL(count)
#else
#define GK_UNROLL(count) GK_PRAGMA(GCC unroll count)
#endif

GK_INLINE int64_t gk_min(int64_t a, int64_t b) {
    return a < b ? a : b;
}
GK_INLINE int64_t gk_max(int64_t a, int64_t b) {
    return a > b ? a : b;
}
GK_INLINE int64_t gk_abs(int64_t a) {
    return a < 0 ? -a : a;
}
GK_INLINE int64_t gk_ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}
GK_INLINE int64_t gk_round_up(int64_t a, int64_t b) {
    return gk_ceil_div(a, b) * b;
}
