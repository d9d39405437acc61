// What the kernels for sums, windows and row switch share.
#pragma once

#include "common.cuh"
#include "core/series/series.h"

constexpr int THREADS = 256;

// An odd number for each thread, so that their runs start in different banks of shared memory.
constexpr int WINDOW_TERMS = 9 * THREADS;

GK_ENTRY(gk_cuda_series.sum_parts) gk_cuda_sum_parts;
GK_ENTRY(gk_cuda_series.sum) gk_cuda_sum;
GK_ENTRY(gk_cuda_series.window) gk_cuda_window;
GK_ENTRY(gk_cuda_series.row_switch) gk_cuda_row_switch;

// Divides by multiplying. Exact while dividend and divisor are at most 4095.
struct gk_divisor {
    int value;
    unsigned inverse;

    gk_divisor() = default;
    explicit gk_divisor(int divisor) : value(divisor), inverse((1u << 24) / divisor + 1) {}

    __device__ unsigned quotient(unsigned dividend) const {
        return __umulhi(dividend << 8, inverse);
    }
};

template <class Bits, int N, class Where>
static __device__ __forceinline__ void gather_as(uint64_t (&bits)[N], Where where) {
#pragma unroll
    for (int j = 0; j < N; j++) {
        const char *at;
        bits[j] = where(j, sizeof(Bits), &at) ? *(const Bits *)at : 0;
    }
}

// Starts N loads of elements whose size is known only at run time, and waits for none of them.
// `where(j, itemsize, &at)` gives an address, or returns false for a zero.
template <int N, class Where>
static __device__ __forceinline__ void gather(uint64_t (&bits)[N], int64_t itemsize, Where where) {
    if (itemsize == 8)
        gather_as<uint64_t>(bits, where);
    else if (itemsize == 4)
        gather_as<uint32_t>(bits, where);
    else if (itemsize == 2)
        gather_as<uint16_t>(bits, where);
    else
        gather_as<uint8_t>(bits, where);
}
