// The parts of the GPU's search table (core/distance/search/backend.h).
#pragma once

#include "core/distance/search/bounds.h"
#include "distance/distance.cuh"

gk_status gk_cuda_sort_lists(gk_call *call, const gk_lists *lists, gk_sorting sorting);
gk_status gk_cuda_write_lists(gk_call *call, const gk_lists *lists, const gk_destination *to);
gk_status gk_cuda_pick(gk_call *call, void *distances, int64_t queries, int64_t rows,
                       const gk_destination *to);
gk_status gk_cuda_scan(gk_call *call, const gk_screen *screen, int64_t stride,
                       const gk_selection *selection);
gk_status gk_cuda_frame_screen(gk_call *call, const gk_screen *screen);
gk_status gk_cuda_pack_screen(gk_call *call, const gk_screen *screen, const gk_screen_side *side);
gk_status gk_cuda_bound(gk_call *call, const gk_screen *screen, int64_t k, double *bounds);
gk_status gk_cuda_collect(gk_call *call, const gk_screen *screen, int64_t first, int64_t panels,
                          const gk_lists *lists);
gk_status gk_cuda_refine(gk_call *call, const gk_screen *screen, int64_t first,
                         const gk_selection *selection, int64_t longest);
gk_status gk_cuda_kd_stage(gk_call *call, const gk_kd_job *job);

// bits.cu
gk_status gk_cuda_scan_bits(gk_call *call, const gk_screen *screen, int64_t stride,
                            const gk_selection *selection);
gk_status gk_cuda_pack_bits(gk_call *call, const gk_screen *screen, const gk_screen_side *side);
gk_status gk_cuda_refine_bits(gk_call *call, const gk_screen *screen, int64_t first,
                              const gk_selection *selection, dim3 grid);

static inline int64_t gk_power_of_two_from(int64_t least) {
    int64_t power = 1;
    while (power < least) power *= 2;
    return power;
}

// A grid with `blocks` along x. Along y, thread blocks share the entries of a list of up to
// `longest`. There are few of those, since most lists may be far shorter and would leave them idle.
static inline dim3 gk_grid_over_lists(int64_t blocks, int64_t longest, int64_t per_block) {
    const int64_t most = gk_min(gk_ceil_div(1 << 19, blocks), 1 << 12);
    return {unsigned(blocks), unsigned(gk_max(gk_min(gk_ceil_div(longest, per_block), most), 1))};
}
