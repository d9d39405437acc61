#include "core/choice.h"

#include <math.h>
#include <stdatomic.h>

#include "core/gpu.h"

static const double startup_seconds = 0.4; // The driver, a context and the pinned buffers.
static const double call_seconds = 60e-6;  // Allocations, launches and the final wait.
static const double wake_seconds = 10e-6;  // Gathering the pool's threads.
static const double thread_efficiency = 0.75;

// Bytes a second: for each staging thread, and for the link.
static const double thread_up = 5e9, link_up = 35e9;
static const double thread_down = 2e9, link_down = 25e9;

double gk_gpu_saving(const gk_cost *cost, int threads, double slowdown) {
    const double speedup = 1 + thread_efficiency * (threads - 1);
    const double cpu = fmin(cost->cpu_seconds, wake_seconds + cost->cpu_seconds / speedup);
    const double transfers = cost->bytes_in / fmin(threads * thread_up, link_up) +
                             cost->bytes_out / fmin(threads * thread_down, link_down);
    return cpu - (call_seconds + transfers + cost->gpu_seconds * slowdown);
}

// Renting until the rent would have bought: never more than twice the cost of knowing the future.
bool gk_is_worth_starting(double forgone_seconds) {
    return forgone_seconds >= startup_seconds;
}

gk_status gk_choose_device(const gk_cost *cost, int threads, int *device) {
    static _Atomic int64_t forgone_microseconds; // What a running GPU would have saved so far.
    *device = GK_HOST;
    const double saving = gk_gpu_saving(cost, threads, 1);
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
    const double slowdown = 132.0 / card.multiprocessors * (card.fast_float64 ? 1 : 4);
    if (gk_gpu_saving(cost, threads, slowdown) > 0) *device = current;
    return GK_OK;
}
