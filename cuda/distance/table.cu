// The GPU's table of distance operations.
#include "core/distance/plan/plan.h"
#include "distance/distance.cuh"

static gk_rates rates(const gk_call *call) {
    return gk_gpu_rates(gk_card_of(call));
}

static const gk_cuda_loop &loop_of(const gk_block *block) {
    const gk_engine engine = gk_engine_of(block->loop);
    if (engine == GK_DIRECT || block->loop == GK_BYTE_ABS_LOOP) return gk_elementwise_loop;
    return engine == GK_GRAM ? gk_gram_loop : gk_integer_loop;
}

static gk_format format(const gk_call *call, const gk_block *block) {
    gk_format result = {};
    result.loop = block->loop;
    result.lowest = block->lowest;
    result.top = block->top;
    result.symmetric = true;
    loop_of(block).complete_format(call, block, &result);
    return result;
}

static gk_status find_frame(gk_call *call, const gk_block *block, const gk_format *format,
                            char *frame) {
    return loop_of(block).find_frame(call, block, format, frame);
}

static gk_status pack(gk_call *call, const gk_block *block, const gk_format *format, gk_side side,
                      const gk_packed *packed) {
    return loop_of(block).pack(call, block, format, side, packed);
}

static gk_status multiply(gk_call *call, const gk_block *block, const gk_format *format,
                          const gk_packed *sides, gk_outcome *outcome) {
    if (block->thin) return gk_multiply_thin(call, block, outcome);
    return loop_of(block).multiply(call, block, format, sides, outcome);
}

const gk_distance_ops gk_cuda_distance = {
    rates,           gk_cuda_inspect, format,         find_frame,      pack,
    multiply,        gk_cuda_finish,  gk_cuda_mirror, gk_cuda_measure, gk_cuda_summarise,
    gk_cuda_compare, gk_cuda_project, gk_cuda_recode, gk_cuda_tally};
