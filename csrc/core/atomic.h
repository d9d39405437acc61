// Atomic operations that both back ends compile. None of them orders other reads or writes.
#pragma once

#include "core/common.h"

// NOLINTBEGIN(readability-non-const-parameter): it does not see that builtins write.

GK_INLINE uint64_t gk_peek(const uint64_t *place) {
#ifdef __CUDA_ARCH__
    return *(const volatile uint64_t *)place;
#else
    return __atomic_load_n(place, __ATOMIC_RELAXED);
#endif
}

// An atomic maximum. Zeroed memory can thus gather a flag, a greatest value or, from values with
// their bits inverted, a least one.
GK_INLINE void gk_note(uint64_t *place, uint64_t value) {
#ifdef __CUDA_ARCH__
    if (gk_peek(place) < value) atomicMax((unsigned long long *)place, (unsigned long long)value);
#else
    for (uint64_t known = gk_peek(place); known < value;)
        if (__atomic_compare_exchange_n(place, &known, value, true, __ATOMIC_RELAXED,
                                        __ATOMIC_RELAXED))
            break;
#endif
}

// Stores the key if the place is still zero. Returns what it then holds.
GK_INLINE uint64_t gk_claim(uint64_t *place, uint64_t key) {
    uint64_t held = gk_peek(place);
#ifdef __CUDA_ARCH__
    if (!held) held = atomicCAS((unsigned long long *)place, 0, (unsigned long long)key);
#else
    if (!held) held = __sync_val_compare_and_swap(place, 0, key);
#endif
    return held ? held : key;
}

// Returns what the counter held.
GK_INLINE int64_t gk_add_atomically(int64_t *counter, int64_t count) {
#ifdef __CUDA_ARCH__
    return (int64_t)atomicAdd((unsigned long long *)counter, (unsigned long long)count);
#else
    return __atomic_fetch_add(counter, count, __ATOMIC_RELAXED);
#endif
}

// NOLINTEND(readability-non-const-parameter)
