// What the files of the CUDA runtime layer use of each other.
#pragma once

#include "common.cuh"
#include "core/transfer.h"

constexpr int GK_MAX_GPUS = 64;

// device.cu
gk_status gk_cuda_find(int *count, int *current);
gk_status gk_cuda_describe(int device, gk_card *card);
gk_status gk_cuda_select(int device);
gk_status gk_cuda_enter(int device);
void gk_cuda_leave();

// memory.cu. The pool is created once, with the device current.
cudaError_t gk_cuda_create_pool(int device, const gk_card *card);
gk_status gk_cuda_trim(int device);

// copy.cu: queues a simplified transfer between arrays that kernels can reach, or a flat one.
cudaError_t gk_cuda_queue_copy(const gk_transfer *transfer, cudaStream_t stream);

// staging.cu: a copy with one side on the host.
gk_status gk_cuda_stage(gk_call *call, const gk_array *to, const gk_array *from, cudaEvent_t after);
gk_status gk_cuda_fill(gk_call *call, void *memory, int64_t bytes, gk_filler filler, void *context,
                       gk_fence after);

// mailbox.cu: a cache line of pinned host memory. A kernel that writes a small answer straight into
// one saves an allocation and a copy.
gk_status gk_take_mailbox(char **mailbox);
void gk_return_mailbox(char *mailbox);
