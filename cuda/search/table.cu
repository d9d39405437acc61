// The GPU's table of search operations.
#include "core/distance/plan/plan.h"
#include "search/search.cuh"

static double screen_rate(const gk_call *call, gk_screen_kind kind) {
    return gk_gpu_screen_rate(gk_card_of(call), kind);
}

const gk_search_ops gk_cuda_search = {
    gk_cuda_sort_lists,  gk_cuda_write_lists, screen_rate,     gk_cuda_scan,   gk_cuda_frame_screen,
    gk_cuda_pack_screen, gk_cuda_bound,       gk_cuda_collect, gk_cuda_refine, nullptr,
    gk_cuda_assign,      gk_cuda_pick,        gk_cuda_kd_stage};
