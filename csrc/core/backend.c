#include "core/backend.h"

#include <stdlib.h>
#include <unistd.h>

#include "core/distance/block.h"
#include "core/distance/squareform.h"
#include "core/gpu.h"
#include "core/series/series.h"

const gk_backend gk_cpu_backend = {&gk_cpu_memory, &gk_cpu_distance, &gk_cpu_series,
                                   &gk_cpu_squareform};

#ifdef GK_CUDA_ARCHS
const gk_backend gk_cuda_backend = {&gk_cuda_memory, &gk_cuda_distance, &gk_cuda_series,
                                    &gk_cuda_squareform};
#else
static gk_status find_none(int *count, int *current) {
    *count = *current = 0;
    return gk_fail(GK_CUDA_ERROR, "this gpukern was built without CUDA; reinstall it on Linux, "
                                  "with GPUKERN_CUDA unset");
}

const gk_backend gk_cuda_backend = {0};
const gk_gpu_ops gk_gpu = {.find = find_none};
#endif

bool gk_gpu_is_present(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && (visible[0] == '\0' || visible[0] == '-')) return false;
    return access("/dev/nvidiactl", F_OK) == 0 || access("/usr/lib/wsl/lib/libcuda.so", F_OK) == 0;
}
