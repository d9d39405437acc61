// The GPUs themselves: finding them, and the streams, events and memory that outlive a call.
//
// Everything below `leave` needs a device entered. A build without CUDA has only `find`.
#pragma once

#include "core/card.h"
#include "core/status.h"

typedef struct {
    // Starts the driver and gives the number of GPUs and the calling thread's current one.
    // Failing, it gives the cause and the cure.
    gk_status (*find)(int *count, int *current);
    gk_status (*describe)(int device, gk_card *card);
    gk_status (*versions)(int *driver, int *runtime);
    gk_status (*select)(int device);
    // The GPU that holds `pointer`, or GK_HOST for memory that none can reach.
    gk_status (*locate)(const void *pointer, int *device);

    // Makes a device current until `leave`, which restores the caller's. They nest.
    gk_status (*enter)(int device);
    void (*leave)(void);

    gk_status (*free_bytes)(int64_t *bytes);
    gk_status (*synchronize)(void);
    // Gives the memory that is pooled but unused back to the driver.
    gk_status (*trim)(int device);
    gk_status (*allocate_pinned)(int64_t bytes, void **memory);
    void (*release_pinned)(void *memory);

    gk_status (*create_stream)(void **stream);
    void (*destroy_stream)(void *stream);
    gk_status (*await_stream)(void *stream);
    // Makes what is queued on `later` from now on wait for what is on `earlier` now.
    gk_status (*order_streams)(void *earlier, void *later);

    gk_status (*create_event)(bool timing, void **event);
    void (*destroy_event)(void *event);
    gk_status (*record_event)(void *event, void *stream);
    gk_status (*follow_event)(void *event, void *stream);
    gk_status (*await_event)(void *event);
    gk_status (*query_event)(void *event, bool *passed);
    gk_status (*time_events)(void *start, void *end, float *milliseconds);
} gk_gpu_ops;

GK_EXTERN const gk_gpu_ops gk_gpu;

// Finds the GPUs and enters one. Unlike the table's entries, it may be called in any build.
gk_status gk_gpu_enter(int device);

// Whether the process has entered a GPU before, and so has paid for starting CUDA.
bool gk_gpu_has_started(void);

// Whether the machine has an NVIDIA GPU that the user has not hidden. Does not start CUDA.
bool gk_gpu_is_present(void);
