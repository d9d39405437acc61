// The table through which the core reaches the CPU or a GPU.
//
// A GPU's functions queue work on the call's stream and may return before it has run. They are
// entered with the call's device current.
#pragma once

#include "core/array.h"
#include "core/status.h"

typedef struct gk_call gk_call;
typedef struct gk_square_job gk_square_job; // core/distance/squareform.h

// Marks a point in a call's queue of work: a CUDA event. It is NULL until it is first marked, and
// always on the CPU, which queues nothing.
typedef void *gk_fence;

// Writes to `piece` the bytes [offset, offset + bytes) of something. Called from any thread.
typedef void (*gk_filler)(void *context, int64_t offset, int64_t bytes, char *piece);

typedef struct {
    // Working memory, aligned to 256 bytes. Release is ordered after the work queued so far.
    gk_status (*allocate)(gk_call *call, int64_t bytes, void **memory);
    void (*release)(gk_call *call, void *memory);
    // How much of `wanted` a call may take without a limit from the user. Cheap when it is little.
    gk_status (*available)(gk_call *call, int64_t wanted, int64_t *bytes);
    // The bytes allocated now, and the most since this was last asked.
    gk_status (*usage)(gk_call *call, int64_t *current, int64_t *peak);

    // Copies between arrays of one shape that do not overlap: any strides, alignment and byte
    // order, from and to the host or the call's device, converting real types as C does. Starts
    // once `after` has passed, or without one after all queued work; later work waits for it.
    // The host array is free to be reused on return, unless it is pinned and the call is
    // `detached`.
    gk_status (*copy)(gk_call *call, const gk_array *to, const gk_array *from, gk_fence after);
    // Like `copy` from the host, but with no source array: the call's threads run `filler` to
    // produce the bytes, a piece at a time.
    gk_status (*fill)(gk_call *call, void *memory, int64_t bytes, gk_filler filler, void *context,
                      gk_fence after);
    gk_status (*zero)(gk_call *call, void *memory, int64_t bytes);

    // Moves `*fence` to the end of the queue, creating it if NULL.
    gk_status (*mark)(gk_call *call, gk_fence *fence);
    // Blocks until `fence` has passed, or without one until the queue is empty.
    gk_status (*wait)(gk_call *call, gk_fence fence);
    void (*discard)(gk_fence fence);
} gk_memory_ops;

GK_EXTERN const gk_memory_ops gk_cpu_memory, gk_cuda_memory;

typedef struct {
    const gk_memory_ops *memory;
    const struct gk_distance_ops *distance; // core/distance/backend.h
    const struct gk_search_ops *search;     // core/distance/search/backend.h
    const struct gk_series_ops *series;     // core/series/series.h: windows, sums and row switch
    gk_status (*squareform)(gk_call *call, const gk_square_job *job, bool *valid);
    const struct gk_tree_ops *trees;   // core/trees/chain.h
    const struct gk_group_ops *groups; // core/sums/sums.h
} gk_backend;

extern const gk_backend gk_cpu_backend, gk_cuda_backend;

// Declares a function as an entry of one of the tables, whose signature and contract it has.
#define GK_ENTRY(entry) __typeof__(*(entry))

// Instruction sets, as bits: a processor may have nearly any combination. Portable C needs none.
typedef unsigned gk_isa;
enum {
    GK_AVX2 = 1,   // With FMA.
    GK_AVX512 = 2, // F, BW, DQ and VL.
    GK_AVX_VNNI = 4,
    GK_AVX512_VNNI = 8,
    GK_AVX512_VPOPCNTDQ = 16,
    GK_EVERY_ISA = 31,
};

// Those that the processor and the operating system support.
gk_isa gk_supported_isa(void);
