// One call of a public function: where it runs, what it may use, and how it is interrupted.
#pragma once

#include "core/backend.h"
#include "core/card.h"

enum { GK_ANY_DEVICE = -2 };

typedef enum {
    GK_ANY_ENGINE,
    GK_DIRECT,
    GK_BYTES,
    GK_BITS,
    GK_GRAM,
    GK_SCREEN,             // For searches only.
    GK_OVERFLOWING_SCREEN, // For tests to force: the screen, with lists that are too short.
    GK_THIN,               // GK_DIRECT in a GPU's thin tile.
    GK_KD_TREE,            // For searches: each query descends a k-d tree.
    GK_SKIPPING_SCREEN,    // The screen, on only those tiles that a k-d tree leaves.
} gk_engine;

struct gk_call {
    // What the caller asks for.
    int device;           // GK_HOST, a GPU's number, or GK_ANY_DEVICE until gk_begin.
    void *stream;         // A CUDA stream; never 0 (the legacy stream is 1).
    int threads;          // At least 1.
    int64_t memory_limit; // Bytes of working memory; 0 leaves it to the back end.
    bool detached;        // Copies of pinned host memory may still be queued when the call ends.
    // Called now and then on the calling thread; a failure ends the call. May be NULL.
    gk_status (*report)(void *context, int64_t done, int64_t total);
    void *context;

    // What tests and benchmarks can force.
    gk_isa isa;       // The instruction sets to use; the processor has them.
    gk_engine engine; // Taken wherever it can keep the numerical contract.
    bool staged;      // The CPU treats host arrays as a GPU must, and copies them block by block.

    // Set as the call runs.
    const gk_backend *backend;
    bool fell_back;   // A GPU was wanted, and one is present but unusable.
    unsigned engines; // Bit `1 << engine` for each engine that finished a block.
    unsigned loops;   // The same for each gk_loop.
    // How many input values were inspected, and packed by `pack` (so none on the CPU).
    int64_t inspected, packed;
    int64_t terms; // Pairs times features that the engines computed, each time that they did.
    // How often the host waited for the GPU, and how many kernels were launched.
    int64_t waits, launches;
    int64_t uploaded;    // Bytes sent to the GPU, or that would have been if the call is `staged`.
    int64_t done, total; // Progress, in the operation's own unit.
    int64_t reported;    // The most that was said to be done.
    double reported_at;
    gk_fence last_checkpoint;
};

// What an operation expects to cost, for the choice of device.
typedef struct {
    double cpu_seconds;         // On one thread.
    double bytes_in, bytes_out; // Host data that a GPU would have to read, and to write.
    // The time of the kernels alone on a card, given `work`.
    double (*gpu_seconds)(const void *work, const gk_card *card);
    const void *work;
} gk_cost;

// Settles `device` and `backend` and makes the device current. Every operation begins with it;
// whoever made the call ends it, on any outcome.
gk_status gk_begin(gk_call *call, const gk_cost *cost);
void gk_end(gk_call *call);

// The working memory to plan for: at most `wanted`, the user's limit, and what is to spare.
gk_status gk_budget(gk_call *call, int64_t wanted, int64_t *bytes);

// Adds to `done`, from any thread.
GK_EXTERN void gk_advance(gk_call *call, int64_t amount);

// Reports, if some time has passed since the last report. For the calling thread only.
GK_EXTERN gk_status gk_poll(gk_call *call);

// Goes between the steps of a long call: waits for the step before last, so that the queue stays
// short enough to interrupt and the device stays busy, then polls.
GK_EXTERN gk_status gk_checkpoint(gk_call *call);

// Working memory on the call's device, and on the host. Failing, they leave NULL.
GK_EXTERN gk_status gk_allocate(gk_call *call, int64_t bytes, void *pointer_to_pointer);
GK_EXTERN gk_status gk_allocate_host(gk_call *call, int64_t bytes, void *pointer_to_pointer);

// The back end's `copy`, for an input on its way into working memory.
gk_status gk_upload(gk_call *call, const gk_array *to, const gk_array *from, gk_fence after);

// The same for dense memory, each side being on the host or on the call's device.
gk_status gk_copy_bytes(gk_call *call, void *to, int to_device, const void *from, int from_device,
                        int64_t bytes);
// For a few items of eight bytes, which are not worth waking other threads for.
GK_EXTERN gk_status gk_copy_words(gk_call *call, void *to, int to_device, const void *from,
                                  int from_device, int64_t count);

// Accepts NULL.
static inline void gk_release(gk_call *call, void *memory) {
    if (memory) call->backend->memory->release(call, memory);
}

static inline void gk_release_host(gk_call *call, void *memory) {
    if (memory) gk_cpu_memory.release(call, memory);
}

// For tests: makes the process's nth allocation from now fail, or none for 0. Returns what was
// left of the previous count, which is 0 if that allocation was reached.
int64_t gk_fail_allocation(int64_t nth);

// A steady clock.
GK_EXTERN double gk_seconds(void);
