#include "common.cuh"

gk_status gk_cuda_fail(cudaError_t error) {
    return gk_fail(GK_CUDA_ERROR, "%s", cudaGetErrorName(error));
}

const gk_card *gk_card_of(const gk_call *) {
    return nullptr;
}
