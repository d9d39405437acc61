// Whether host data is worth sending to a GPU.
#pragma once

#include "core/call.h"

GK_BEGIN_C

// The thread's current GPU if that would be faster than the CPU, and otherwise GK_HOST.
gk_status gk_choose_device(const gk_cost *cost, int threads, int *device);

// The seconds that the card, once started, would save over `threads` threads, transfers counted;
// negative if it would lose.
double gk_gpu_saving(const gk_cost *cost, int threads, const gk_card *card);

// Whether to pay for starting CUDA, given all that calls so far could have saved with it.
bool gk_is_worth_starting(double forgone_seconds);

GK_END_C
