// The parts of the GPU's distance table (core/distance/backend.h), and what their launchers share.
#pragma once

#include "common.cuh"
#include "core/distance/backend.h"
#include "core/double_buffer.h"

gk_status gk_cuda_inspect(gk_call *call, const gk_metric *metric, const gk_rows *rows,
                          int64_t features, gk_findings *found);
gk_status gk_cuda_compare(gk_call *call, const gk_rows *a, const gk_rows *b, int64_t features,
                          gk_findings *found);
gk_status gk_cuda_recode(gk_call *call, const gk_metric *metric, const gk_rows *rows,
                         int64_t features, gk_alphabet *alphabet, uint8_t *codes);
gk_status gk_cuda_summarise(gk_call *call, const gk_summary *summary);
gk_status gk_cuda_measure(gk_call *call, const gk_metric *metric, const gk_rows *rows,
                          int64_t features, const double *weights, gk_moments *moments);
gk_status gk_cuda_project(gk_call *call, const gk_rows *rows, int64_t features,
                          const double *matrix, int64_t pitch, int64_t columns, gk_wide *out);
gk_status gk_cuda_finish(gk_call *call, const gk_metric *metric, const double *sums,
                         const gk_epilogue *epilogue);
gk_status gk_cuda_mirror(gk_call *call, void *matrix, int64_t n, int64_t itemsize,
                         bool zero_diagonal);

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
