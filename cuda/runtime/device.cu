// Finding GPUs, saying why they cannot be used, and making one current.
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/runtime.cuh"

// The runtime can only switch devices, and switching back would create a context on a device that
// the caller never used. The driver can push and pop. Its error codes equal the runtime's.
static struct {
    int (*get_device)(int *handle, int ordinal);
    int (*retain_primary_context)(void **context, int handle);
    int (*push_context)(void *context);
    int (*pop_context)(void **context);
} driver;

static struct {
    gk_card card;
    void *context;
    bool described, open;
    cudaError_t fault; // Why it can never be opened.
} gpus[GK_MAX_GPUS];

static int gpu_count;
static cudaError_t discovery;
static bool forked;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// How many times a GPU has been entered and not yet left: by all threads, and by each one.
static intptr_t entries;
static pthread_key_t own_entries;

static void count_entries(intptr_t change) {
    pthread_setspecific(own_entries, (void *)(intptr_t(pthread_getspecific(own_entries)) + change));
    __atomic_fetch_add(&entries, change, __ATOMIC_SEQ_CST);
}

static void forget_entries(void *of_ended_thread) {
    __atomic_fetch_sub(&entries, intptr_t(of_ended_thread), __ATOMIC_SEQ_CST);
}

// exit() takes CUDA's runtime apart, which would crash a daemon thread that is still in a call.
// Python ends such a thread at its next poll, so wait for that, though not for ever.
static void await_calls() {
    const double deadline = gk_seconds() + 2;
    while (!forked && __atomic_load_n(&entries, __ATOMIC_SEQ_CST) > 0 && gk_seconds() < deadline)
        usleep(1000);
}

static const char *const SPAWN =
    "CUDA cannot be used in a process forked after it started; start workers with "
    "multiprocessing's 'spawn' or 'forkserver' method";

static const char *cure_for(cudaError_t error) {
    switch (error) {
    case cudaErrorInsufficientDriver:
    case cudaErrorCallRequiresNewerDriver:
    case cudaErrorUnsupportedPtxVersion:
        return "update the NVIDIA driver, or rebuild gpukern with an older CUDA toolkit";
    case cudaErrorStubLibrary: return "take CUDA's stubs folder out of LD_LIBRARY_PATH";
    case cudaErrorNoDevice: return "check nvidia-smi and CUDA_VISIBLE_DEVICES";
    case cudaErrorSystemDriverMismatch:
    case cudaErrorCompatNotSupportedOnDevice:
        return "libcuda and the kernel module differ: reboot, or reinstall the driver";
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidDeviceFunction:
        return "rebuild gpukern with this card in GPUKERN_CUDA_ARCHS (7.5 is the oldest)";
    case cudaErrorDevicesUnavailable: return "another process has the GPU in exclusive mode";
    case cudaErrorInitializationError: return SPAWN;
    case cudaErrorMemoryAllocation: return "free some of the GPU's memory";
    case cudaErrorIllegalAddress:
    case cudaErrorMisalignedAddress:
    case cudaErrorIllegalInstruction:
    case cudaErrorLaunchFailure:
        return "a kernel in this process faulted, and CUDA cannot recover: restart it";
    default: return nullptr;
    }
}

gk_status gk_cuda_fail(cudaError_t error) {
    cudaGetLastError(); // Or the next launch would be blamed.
    const char *cure = cure_for(error);
    return gk_fail(error == cudaErrorMemoryAllocation ? GK_NO_MEMORY : GK_CUDA_ERROR, "%s: %s%s%s",
                   cudaGetErrorName(error), cudaGetErrorString(error), cure ? "; " : "",
                   cure ? cure : "");
}

template <class Function>
static bool load(void *library, const char *name, Function *function) {
    *function = Function(dlsym(library, name));
    return *function != nullptr;
}

static void discover() {
    discovery = cudaGetDeviceCount(&gpu_count);
    if (discovery != cudaSuccess) return;
    gpu_count = (int)gk_min(gpu_count, GK_MAX_GPUS);
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    if (pthread_key_create(&own_entries, forget_entries)) discovery = cudaErrorOperatingSystem;
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library || !load(library, "cuDeviceGet", &driver.get_device) ||
        !load(library, "cuDevicePrimaryCtxRetain", &driver.retain_primary_context) ||
        !load(library, "cuCtxPushCurrent_v2", &driver.push_context) ||
        !load(library, "cuCtxPopCurrent_v2", &driver.pop_context))
        discovery = cudaErrorSharedObjectSymbolNotFound;
}

static gk_status check_driver() {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, discover);
    if (forked) return gk_fail(GK_CUDA_ERROR, "%s", SPAWN);
    int version = 0;
    if (discovery == cudaErrorInsufficientDriver && cudaDriverGetVersion(&version) == cudaSuccess &&
        version == 0)
        return gk_fail(GK_CUDA_ERROR,
                       "no NVIDIA driver was found; a GPU needs one for CUDA %d or later, and a "
                       "container needs --gpus",
                       CUDART_VERSION / 1000);
    return gk_cuda_check(discovery);
}

gk_status gk_cuda_find(int *count, int *current) {
    GK_TRY(check_driver());
    *count = gpu_count;
    return gk_cuda_check(cudaGetDevice(current));
}

static gk_status check_number(int device) {
    GK_TRY(check_driver());
    if (device >= 0 && device < gpu_count) return GK_OK;
    return gk_fail(GK_CUDA_ERROR, "cudaErrorInvalidDevice: there is no cuda:%d, only %d GPU%s",
                   device, gpu_count, gpu_count == 1 ? "" : "s");
}

// Runs `prepare` under the lock, until it has once succeeded.
static gk_status ensure(bool *done, gk_status (*prepare)(int device), int device) {
    if (__atomic_load_n(done, __ATOMIC_ACQUIRE)) return GK_OK;
    pthread_mutex_lock(&lock);
    const gk_status status = *done ? GK_OK : prepare(device);
    __atomic_store_n(done, status == GK_OK, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
    return status;
}

static gk_status read_card(int device) {
    cudaDeviceProp properties;
    int ratio;
    GK_CUDA_TRY(cudaGetDeviceProperties(&properties, device));
    GK_CUDA_TRY(
        cudaDeviceGetAttribute(&ratio, cudaDevAttrSingleToDoublePrecisionPerfRatio, device));
    gk_card *card = &gpus[device].card;
    memcpy(card->name, properties.name, sizeof card->name);
    card->major = properties.major;
    card->minor = properties.minor;
    card->multiprocessors = properties.multiProcessorCount;
    card->shared_bytes = (int)properties.sharedMemPerBlockOptin;
    card->fast_float64 = ratio <= 4;
    card->total_bytes = (int64_t)properties.totalGlobalMem;
    return GK_OK;
}

gk_status gk_cuda_describe(int device, gk_card *card) {
    GK_TRY(check_number(device));
    GK_TRY(ensure(&gpus[device].described, read_card, device));
    pthread_mutex_lock(&lock); // Opening the device sets its `compiled_for`.
    *card = gpus[device].card;
    pthread_mutex_unlock(&lock);
    return GK_OK;
}

const gk_card *gk_card_of(const gk_call *call) {
    return &gpus[call->device].card;
}

// An empty kernel, which loads only if this build has code for the card. Its launch bound differs
// in sm_90a code, which is how the host learns whether wgmma is available.
constexpr int WGMMA_BOUND = 64;
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
static __global__ void __launch_bounds__(WGMMA_BOUND) probe() {}
#else
static __global__ void __launch_bounds__(2 * WGMMA_BOUND) probe() {}
#endif

static gk_status push_context(int device) {
    GK_CUDA_TRY((cudaError_t)driver.push_context(gpus[device].context));
    count_entries(1);
    return GK_OK;
}

static gk_status open_device(int device) {
    auto *gpu = &gpus[device];
    GK_CUDA_TRY(gpu->fault);
    int handle;
    GK_CUDA_TRY((cudaError_t)driver.get_device(&handle, device));
    if (!gpu->context)
        GK_CUDA_TRY((cudaError_t)driver.retain_primary_context(&gpu->context, handle));
    GK_TRY(push_context(device));
    cudaFuncAttributes attributes;
    cudaError_t error = cudaFuncGetAttributes(&attributes, probe);
    if (error == cudaSuccess) {
        gpu->card.compiled_for = attributes.ptxVersion;
        gpu->card.has_wgmma = attributes.maxThreadsPerBlock == WGMMA_BOUND;
        error = gk_cuda_create_pool(device, &gpu->card);
    }
    gk_cuda_leave();
    if (error == cudaSuccess) (void)atexit(await_calls); // After CUDA's own, so that it runs first.
    if (error != cudaErrorMemoryAllocation) gpu->fault = error;
    return gk_cuda_check(error);
}

gk_status gk_cuda_enter(int device) {
    GK_TRY(check_number(device));
    GK_TRY(ensure(&gpus[device].described, read_card, device));
    GK_TRY(ensure(&gpus[device].open, open_device, device));
    return push_context(device);
}

void gk_cuda_leave() {
    void *context;
    driver.pop_context(&context);
    count_entries(-1);
}

gk_status gk_cuda_select(int device) {
    GK_TRY(check_number(device));
    return gk_cuda_check(cudaSetDevice(device));
}
