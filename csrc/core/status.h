// How failures travel: a code that every function returns, and a message kept for each thread.
#pragma once

#include "core/common.h"

typedef enum {
    GK_OK,
    GK_INVALID,    // ValueError
    GK_NO_MEMORY,  // MemoryError
    GK_CUDA_ERROR, // gpukern.CudaError
    GK_RAISED,     // A callback has set the exception already.
} gk_status;

// Records the calling thread's message and returns `status`.
GK_EXTERN gk_status gk_fail(gk_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

const char *gk_message(void);

#define GK_TRY(expression)                                                                         \
    do {                                                                                           \
        const gk_status tried = (expression);                                                      \
        if (tried != GK_OK) return tried;                                                          \
    } while (0)
