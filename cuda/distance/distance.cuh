// The parts of the GPU's distance table (core/distance/backend.h), and what their launchers share.
#pragma once

#include "common.cuh"
#include "core/distance/backend.h"

GK_ENTRY(gk_cuda_distance.inspect) gk_cuda_inspect;
GK_ENTRY(gk_cuda_distance.compare) gk_cuda_compare;
GK_ENTRY(gk_cuda_distance.recode) gk_cuda_recode;
GK_ENTRY(gk_cuda_distance.tally) gk_cuda_tally;
GK_ENTRY(gk_cuda_distance.summarise) gk_cuda_summarise;
GK_ENTRY(gk_cuda_distance.measure) gk_cuda_measure;
GK_ENTRY(gk_cuda_distance.project) gk_cuda_project;
GK_ENTRY(gk_cuda_distance.finish) gk_cuda_finish;
GK_ENTRY(gk_cuda_distance.mirror) gk_cuda_mirror;

// A tile loop with its packing.
struct gk_cuda_loop {
    void (*complete_format)(const gk_call *call, const gk_block *block, gk_format *format);
    decltype(gk_distance_ops::find_frame) find_frame;
    decltype(gk_distance_ops::pack) pack;
    decltype(gk_distance_ops::multiply) multiply;
};

extern const gk_cuda_loop gk_elementwise_loop, gk_integer_loop, gk_gram_loop;

gk_status gk_multiply_thin(gk_call *call, const gk_block *block, gk_outcome *outcome);

static inline const gk_rows &gk_rows_of(const gk_block *block, gk_side side) {
    return side == GK_A ? block->a : block->b;
}

// Working memory, released in stream order when it goes out of scope.
template <class T>
struct gk_scratch {
    gk_call *call;
    T *data = nullptr;

    explicit gk_scratch(gk_call *owner) : call(owner) {}
    gk_scratch(const gk_scratch &) = delete;
    gk_scratch &operator=(const gk_scratch &) = delete;
    ~gk_scratch() { gk_release(call, data); }

    gk_status allocate(int64_t count) { return gk_allocate(call, bytes(count), &data); }
    gk_status allocate_zeroed(int64_t count) {
        GK_TRY(allocate(count));
        return call->backend->memory->zero(call, data, bytes(count));
    }
    static int64_t bytes(int64_t count) { return gk_max(count, 1) * int64_t(sizeof(T)); }
};

// Enough blocks for `items`, or for a grid-stride loop over them to fill the card.
static inline unsigned gk_blocks_for(const gk_call *call, int64_t items, int64_t per_block) {
    const int64_t most = 32 * int64_t(gk_card_of(call)->multiprocessors);
    return unsigned(gk_min(gk_max(gk_ceil_div(items, per_block), 1), most));
}
