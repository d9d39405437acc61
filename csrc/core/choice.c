#include "core/choice.h"

#include <math.h>
#include <stdatomic.h>

#include "core/gpu.h"

// Fixed costs and transfer rates, taken to be the same for any GPU. Each operation has its own
// kernels' rates.
static const struct {
    double startup_seconds;   // The driver, a context and the pinned buffers.
    double call_seconds;      // Allocations, launches and the final wait.
    double wake_seconds;      // Gathering the pool's threads.
    double thread_efficiency; // What each thread after the first adds.
    struct {
        double thread, link; // Bytes a second: for each staging thread, and at most.
    } upload, download;
} HOST = {
    .startup_seconds = 0.4,
    .call_seconds = 60e-6,
    .wake_seconds = 10e-6,
    .thread_efficiency = 0.75,
    .upload = {.thread = 5e9, .link = 35e9},
    .download = {.thread = 2e9, .link = 25e9},
};

double gk_upload_seconds(double bytes, int threads) {
    return bytes / fmin(threads * HOST.upload.thread, HOST.upload.link);
}

// The seconds that the card, once started, would save over `threads` threads, transfers counted.
static double gpu_saving(const gk_cost *cost, int threads, const gk_card *card) {
    const double speedup = 1 + HOST.thread_efficiency * (threads - 1);
    const double cpu = fmin(cost->cpu_seconds, HOST.wake_seconds + cost->cpu_seconds / speedup);
    const double transfers =
        gk_upload_seconds(cost->bytes_in, threads) +
        cost->bytes_out / fmin(threads * HOST.download.thread, HOST.download.link);
    return cpu - (HOST.call_seconds + transfers + cost->gpu_seconds(cost->work, card));
}

// CUDA is started once the time that it would have saved so far exceeds the time to start it. As in
// the ski rental problem, that never wastes more than the start itself takes.
bool gk_is_worth_starting(double forgone_seconds) {
    return forgone_seconds >= HOST.startup_seconds;
}

gk_status gk_choose_device(const gk_cost *cost, int threads, int *device) {
    static _Atomic int64_t forgone_microseconds; // What a running GPU would have saved so far.
    *device = GK_HOST;
    // Only a started driver can say which card there is, so the first estimate assumes an H100.
    const double saving = gpu_saving(cost, threads, &gk_h100);
    if (!(saving > 0)) return GK_OK;
    if (!gk_gpu_has_started()) {
        const int64_t more = (int64_t)(1e6 * fmin(saving, 1e3));
        const int64_t total = atomic_fetch_add(&forgone_microseconds, more) + more;
        if (!gk_is_worth_starting(1e-6 * (double)total)) return GK_OK;
    }
    int count, current;
    gk_card card;
    GK_TRY(gk_gpu.find(&count, &current));
    GK_TRY(gk_gpu.describe(current, &card));

    if (gpu_saving(cost, threads, &card) > 0) *device = current;
    return GK_OK;
}

_Thread_local gk_dry_run *gk_current_dry_run;

gk_status gk_end_dry_run(const gk_cost *cost, int threads) {
    gk_current_dry_run->reached = true;
    gk_current_dry_run->saving = gpu_saving(cost, threads, &gk_current_dry_run->card);
    return gk_fail(GK_INVALID, "a dry run ends once its device is chosen");
}
