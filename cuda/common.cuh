// What every CUDA file needs: errors as statuses, and the call's stream and card.
#pragma once

#include <cuda_runtime.h>

#include "core/call.h"
#include "core/gpu.h"

constexpr unsigned ALL_LANES = 0xffffffffU;

// The failure as a status, under CUDA's name for it. Running out of memory is GK_NO_MEMORY.
gk_status gk_cuda_fail(cudaError_t error);

static inline gk_status gk_cuda_check(cudaError_t error) {
    return error == cudaSuccess ? GK_OK : gk_cuda_fail(error);
}

#define GK_CUDA_TRY(expression) GK_TRY(gk_cuda_check(expression))

static inline gk_status gk_launched() {
    return gk_cuda_check(cudaGetLastError());
}

static inline cudaStream_t gk_stream(const gk_call *call) {
    return static_cast<cudaStream_t>(call->stream);
}

const gk_card *gk_card_of(const gk_call *call);
