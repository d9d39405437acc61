// The process's worker threads. They start on first use, and afresh in a forked child.
#pragma once

#include "core/call.h"

GK_BEGIN_C

// `worker` is below the `threads` given to gk_parallel, and no two running tasks share one. The
// calling thread is worker 0.
typedef void (*gk_task)(void *context, int64_t index, int worker);

// Runs tasks [0, count), started in order, on up to `threads` threads, the caller's among them.
// The caller polls between its tasks, so tasks should take milliseconds at most; after a failed
// poll no more are started. Any number of threads may be in here at once, tasks included.
gk_status gk_parallel(gk_call *call, int threads, int64_t count, gk_task task, void *context);

GK_END_C
