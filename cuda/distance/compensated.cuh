// Kahan summation, a run of features at a time. When a run's sum is added to the total, what that
// addition rounds away becomes the start of the next run. So the error does not grow with the
// number of runs.
#pragma once

#include <float.h>

#include "distance/tiles.cuh"

template <class T>
struct alignas(16) gk_vector {
    static constexpr int WIDTH = 16 / sizeof(T);
    T at[WIDTH];
};

// The totals of a thread's sums. They are seldom touched, so they belong in local memory:
// hiding their address keeps the compiler from giving them the loop's registers.
template <class T, int COUNT>
struct gk_totals {
    static constexpr int WIDTH = gk_vector<T>::WIDTH;
    gk_vector<T> storage[COUNT / WIDTH];

    __device__ gk_vector<T> *hidden() {
        gk_vector<T> *address = storage;
        asm volatile("" : "+l"(address));
        return address;
    }
    __device__ void end_run(T (&run)[COUNT], bool first) {
        constexpr T LEAST = sizeof(T) == 4 ? -FLT_MAX : -DBL_MAX;
        gk_vector<T> *totals = hidden();
#pragma unroll
        for (int v = 0; v < COUNT / WIDTH; v++) {
            gk_vector<T> total = {};
            if (!first) total = totals[v];
#pragma unroll
            for (int e = 0; e < WIDTH; e++) {
                T &sum = run[v * WIDTH + e];
                const T before = total.at[e];
                total.at[e] += sum;
                // Clamping keeps the remainder finite, so an infinite total stays infinite.
                sum = fmax(sum - (total.at[e] - before), LEAST);
            }
            totals[v] = total;
        }
    }
    __device__ void add_to(T (&run)[COUNT]) {
        const gk_vector<T> *totals = hidden();
#pragma unroll
        for (int v = 0; v < COUNT / WIDTH; v++) {
            const gk_vector<T> total = totals[v];
#pragma unroll
            for (int e = 0; e < WIDTH; e++) run[v * WIDTH + e] += total.at[e];
        }
    }
};
