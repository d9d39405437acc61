#include "core/call.h"

#include <stdatomic.h>
#include <time.h>

#include "core/atomic.h"
#include "core/choice.h"
#include "core/gpu.h"

static const double report_interval = 0.05;

static _Atomic int64_t allocations_to_failure;

double gk_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static gk_status enter_gpu(gk_call *call, int device) {
    GK_TRY(gk_gpu_enter(device));
    call->device = device;
    call->backend = &gk_cuda_backend;
    return GK_OK;
}

static gk_status consider_gpu(gk_call *call, const gk_cost *cost) {
    int device;
    GK_TRY(gk_choose_device(cost, call->threads, &device));
    return device == GK_HOST ? GK_OK : enter_gpu(call, device);
}

gk_status gk_begin(gk_call *call, const gk_cost *cost) {
    if (call->backend) return GK_OK;
    call->reported_at = gk_seconds();
    if (call->device >= 0) return enter_gpu(call, call->device);
    const bool may_choose = call->device == GK_ANY_DEVICE && cost && !call->staged;
    if (may_choose && gk_current_dry_run) return gk_end_dry_run(cost, call->threads);
    call->device = GK_HOST;
    call->backend = &gk_cpu_backend;
    if (may_choose && consider_gpu(call, cost) != GK_OK) call->fell_back = gk_gpu_is_present();
    return GK_OK;
}

void gk_end(gk_call *call) {
    if (!call->backend) return;
    if (call->last_checkpoint) call->backend->memory->discard(call->last_checkpoint);
    if (call->device != GK_HOST) gk_gpu.leave();
    call->last_checkpoint = NULL;
    call->backend = NULL;
}

gk_status gk_budget(gk_call *call, int64_t wanted, int64_t *bytes) {
    if (call->memory_limit > 0) wanted = gk_min(wanted, call->memory_limit);
    return call->backend->memory->available(call, wanted, bytes);
}

void gk_advance(gk_call *call, int64_t amount) {
    gk_add_atomically(&call->done, amount);
}

gk_status gk_poll(gk_call *call) {
    if (!call->report || gk_seconds() - call->reported_at < report_interval) return GK_OK;
    const int64_t done = __atomic_load_n(&call->done, __ATOMIC_RELAXED);
    // Work that is repeated lowers the count again, but a progress bar should not go back.
    call->reported = gk_max(call->reported, gk_min(done, call->total));
    const gk_status status = call->report(call->context, call->reported, call->total);
    call->reported_at = gk_seconds();
    return status;
}

gk_status gk_checkpoint(gk_call *call) {
    const gk_memory_ops *memory = call->backend->memory;
    if (call->last_checkpoint) GK_TRY(memory->wait(call, call->last_checkpoint));
    GK_TRY(memory->mark(call, &call->last_checkpoint));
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

gk_status gk_upload(gk_call *call, const gk_array *to, const gk_array *from, gk_fence after) {
    // A GPU counts its own uploads. The CPU's `copy` cannot tell them from other copies.
    if (call->staged && call->device == GK_HOST) call->uploaded += gk_size(to) * to->itemsize;
    return call->backend->memory->copy(call, to, from, after);
}

gk_status gk_copy_bytes(gk_call *call, void *to, int to_device, const void *from, int from_device,
                        int64_t bytes) {
    const gk_array target = gk_dense(to, GK_U8, to_device, 1, &bytes);
    const gk_array source = gk_dense((void *)from, GK_U8, from_device, 1, &bytes);
    return call->backend->memory->copy(call, &target, &source, NULL);
}

gk_status gk_copy_words(gk_call *call, void *to, int to_device, const void *from, int from_device,
                        int64_t count) {
    const int threads = call->threads;
    call->threads = 1;
    const gk_status status = gk_copy_bytes(call, to, to_device, from, from_device, 8 * count);
    call->threads = threads;
    return status;
}
