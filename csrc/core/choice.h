// Whether host data is worth sending to a GPU.
#pragma once

#include "core/call.h"

// The thread's current GPU if that would be faster than the CPU, and otherwise GK_HOST.
gk_status gk_choose_device(const gk_cost *cost, int threads, int *device);

double gk_upload_seconds(double bytes, int threads);

// Whether to pay for starting CUDA, given all that calls so far could have saved with it.
bool gk_is_worth_starting(double forgone_seconds);

// For tests: what an operation would do on a card that is only described.
typedef struct {
    gk_card card;
    bool reached;  // An operation has got as far as choosing its device.
    double saving; // The seconds that the card would save, once started; negative if it would lose.
    int loop, breadth, splits; // For distances: a gk_loop, and as in gk_tile_plan.
    int64_t pass_features, split_features;
} gk_dry_run;

// While this is set, the thread's operations fill it in and fail, in place of choosing a device.
extern _Thread_local gk_dry_run *gk_current_dry_run;

gk_status gk_end_dry_run(const gk_cost *cost, int threads);
