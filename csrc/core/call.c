#include "core/call.h"

#include <stdatomic.h>
#include <time.h>

#include "core/choice.h"
#include "core/gpu.h"

static const double report_interval = 0.05;

static atomic_bool gpu_started;
static _Atomic int64_t forgone_microseconds; // What a running GPU would have saved so far.
static _Atomic int64_t allocations_to_failure;

double gk_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

gk_isa gk_best_isa(void) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return GK_PORTABLE;
    const bool wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
    return wide ? GK_AVX512 : GK_AVX2;
#else
    return GK_PORTABLE;
#endif
}

gk_status gk_gpu_enter(int device) {
    int count, current;
    GK_TRY(gk_gpu.enter ? gk_gpu.enter(device) : gk_gpu.find(&count, &current));
    atomic_store_explicit(&gpu_started, true, memory_order_relaxed);
    return GK_OK;
}

static gk_status enter_gpu(gk_call *call, int device) {
    GK_TRY(gk_gpu_enter(device));
    call->device = device;
    call->backend = &gk_cuda_backend;
    return GK_OK;
}

// Enters the thread's current GPU if that would be faster than the CPU.
static gk_status consider_gpu(gk_call *call, const gk_cost *cost) {
    const double saving = gk_gpu_saving(cost, call->threads, 1);
    if (!(saving > 0)) return GK_OK;
    if (!gpu_started) {
        const int64_t more = (int64_t)(1e6 * (saving < 1e3 ? saving : 1e3));
        const int64_t total = atomic_fetch_add(&forgone_microseconds, more) + more;
        if (!gk_is_worth_starting(1e-6 * (double)total)) return GK_OK;
    }
    int count, device;
    gk_card card;
    GK_TRY(gk_gpu.find(&count, &device));
    GK_TRY(gk_gpu.describe(device, &card));
    const double slowdown = 132.0 / card.multiprocessors * (card.fast_float64 ? 1 : 4);
    return gk_gpu_saving(cost, call->threads, slowdown) > 0 ? enter_gpu(call, device) : GK_OK;
}

gk_status gk_begin(gk_call *call, const gk_cost *cost) {
    if (call->backend) return GK_OK;
    call->reported_at = gk_seconds();
    if (call->device >= 0) return enter_gpu(call, call->device);
    const bool may_choose = call->device == GK_ANY_DEVICE && cost && !call->staged;
    call->device = GK_HOST;
    call->backend = &gk_cpu_backend;
    if (may_choose && consider_gpu(call, cost) != GK_OK) call->fell_back = gk_gpu_is_present();
    return GK_OK;
}

void gk_end(gk_call *call) {
    if (!call->backend) return;
    if (call->previous_step) call->backend->memory->discard(call->previous_step);
    if (call->device != GK_HOST) gk_gpu.leave();
    call->previous_step = NULL;
    call->backend = NULL;
}

gk_status gk_budget(gk_call *call, int64_t wanted, int64_t *bytes) {
    if (call->memory_limit > 0) wanted = gk_min(wanted, call->memory_limit);
    return call->backend->memory->available(call, wanted, bytes);
}

void gk_advance(gk_call *call, int64_t amount) {
    __atomic_fetch_add(&call->done, amount, __ATOMIC_RELAXED);
}

gk_status gk_poll(gk_call *call) {
    if (!call->report || gk_seconds() - call->reported_at < report_interval) return GK_OK;
    const int64_t done = __atomic_load_n(&call->done, __ATOMIC_RELAXED);
    const gk_status status = call->report(call->context, gk_min(done, call->total), call->total);
    call->reported_at = gk_seconds();
    return status;
}

gk_status gk_checkpoint(gk_call *call) {
    const gk_memory_ops *memory = call->backend->memory;
    if (call->previous_step) GK_TRY(memory->wait(call, call->previous_step));
    GK_TRY(memory->mark(call, &call->previous_step));
    return gk_poll(call);
}

int64_t gk_fail_allocation(int64_t nth) {
    return gk_max(atomic_exchange(&allocations_to_failure, nth), 0);
}

static gk_status allocate(const gk_memory_ops *ops, gk_call *call, int64_t bytes, void *pointer) {
    void *memory = NULL;
    const bool doomed =
        allocations_to_failure > 0 && atomic_fetch_sub(&allocations_to_failure, 1) == 1;
    const gk_status status =
        doomed ? gk_fail(GK_NO_MEMORY, "a test refused %lld bytes", (long long)bytes)
               : ops->allocate(call, gk_max(bytes, 1), &memory);
    memcpy(pointer, (const void *)&memory, sizeof memory);
    return status;
}

gk_status gk_allocate(gk_call *call, int64_t bytes, void *pointer_to_pointer) {
    return allocate(call->backend->memory, call, bytes, pointer_to_pointer);
}

gk_status gk_allocate_host(gk_call *call, int64_t bytes, void *pointer_to_pointer) {
    return allocate(&gk_cpu_memory, call, bytes, pointer_to_pointer);
}
