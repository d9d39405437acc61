#include "core/backend.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "core/distance/backend.h"
#include "core/distance/search/backend.h"
#include "core/distance/squareform.h"
#include "core/gpu.h"
#include "core/series/series.h"
#include "core/sums/sums.h"
#include "core/trees/chain.h"

const gk_backend gk_cpu_backend = {&gk_cpu_memory, &gk_cpu_distance,  &gk_cpu_search,
                                   &gk_cpu_series, gk_cpu_squareform, &gk_cpu_trees,
                                   &gk_cpu_groups};

#ifdef GK_CUDA_ARCHS
const gk_backend gk_cuda_backend = {&gk_cuda_memory, &gk_cuda_distance,  &gk_cuda_search,
                                    &gk_cuda_series, gk_cuda_squareform, &gk_cuda_trees,
                                    &gk_cuda_groups};
#else
static gk_status find_none(int *count, int *current) {
    *count = *current = 0;
    return gk_fail(GK_CUDA_ERROR, "this gpukern was built without CUDA; reinstall it on Linux, "
                                  "with GPUKERN_CUDA unset");
}

const gk_backend gk_cuda_backend = {0};
const gk_gpu_ops gk_gpu = {.find = find_none};
#endif

static atomic_bool gpu_started;

gk_status gk_gpu_enter(int device) {
    int count, current;
    GK_TRY(gk_gpu.enter ? gk_gpu.enter(device) : gk_gpu.find(&count, &current));
    atomic_store_explicit(&gpu_started, true, memory_order_relaxed);
    return GK_OK;
}

bool gk_gpu_has_started(void) {
    return gpu_started;
}

bool gk_gpu_is_present(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible && (visible[0] == '\0' || visible[0] == '-')) return false;
    return access("/dev/nvidiactl", F_OK) == 0 || access("/usr/lib/wsl/lib/libcuda.so", F_OK) == 0;
}

gk_isa gk_supported_isa(void) {
#ifdef __x86_64__
#define HAS __builtin_cpu_supports
    if (!HAS("avx2") || !HAS("fma")) return 0;
    unsigned a, b, c, d; // Clang before 18 has no name for AVX-VNNI.
    const bool vnni = __get_cpuid_count(7, 1, &a, &b, &c, &d) && a & bit_AVXVNNI;
    const gk_isa narrow = GK_AVX2 | (vnni ? GK_AVX_VNNI : 0);
    if (!HAS("avx512f") || !HAS("avx512bw") || !HAS("avx512dq") || !HAS("avx512vl")) return narrow;
    return narrow | GK_AVX512 | (HAS("avx512vnni") ? GK_AVX512_VNNI : 0) |
           (HAS("avx512vpopcntdq") ? GK_AVX512_VPOPCNTDQ : 0);
#else
    return 0;
#endif
}
