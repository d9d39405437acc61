// Floating-point sums go in runs. Adding a run to its total leaves behind what that rounded away,
// so the error does not grow with the number of runs.
#pragma once

#include <float.h>

#include "distance/tiles.cuh"

template <class T>
struct alignas(16) gk_vector {
    static constexpr int WIDTH = 16 / sizeof(T);
    T at[WIDTH];
};

// The totals of a thread's 64 sums. They are seldom touched, so they belong in local memory:
// hiding their address keeps the compiler from giving them the loop's registers.
template <class T>
struct gk_totals {
    static constexpr int WIDTH = gk_vector<T>::WIDTH;
    gk_vector<T> storage[64 / WIDTH];

    __device__ gk_vector<T> *hidden() {
        gk_vector<T> *address = storage;
        asm volatile("" : "+l"(address));
        return address;
    }
    __device__ void end_run(T (&run)[64], bool first) {
        constexpr T LEAST = sizeof(T) == 4 ? -FLT_MAX : -DBL_MAX;
        gk_vector<T> *totals = hidden();
#pragma unroll
        for (int v = 0; v < 64 / WIDTH; v++) {
            gk_vector<T> total = {};
            if (!first) total = totals[v];
#pragma unroll
            for (int e = 0; e < WIDTH; e++) {
                T &sum = run[v * WIDTH + e];
                const T before = total.at[e];
                total.at[e] += sum;
                sum = fmax(sum - (total.at[e] - before), LEAST); // An infinite total stays so.
            }
            totals[v] = total;
        }
    }
    __device__ void add_to(T (&run)[64]) {
        const gk_vector<T> *totals = hidden();
#pragma unroll
        for (int v = 0; v < 64 / WIDTH; v++) {
            const gk_vector<T> total = totals[v];
#pragma unroll
            for (int e = 0; e < WIDTH; e++) run[v * WIDTH + e] += total.at[e];
        }
    }
};
