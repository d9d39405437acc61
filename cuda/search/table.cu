// The GPU's table of search operations.
#include "search/search.cuh"

static double screen_rate(const gk_call *call, gk_screen_kind kind) {
    const gk_card *card = gk_card_of(call);
    const gk_card_speed speed = gk_speed_of(card); // The figures are an H100's.
    if (kind == GK_COARSE_SCREEN) return 0;
    if (gk_is_of_bits(kind)) return gk_gpu_rates(card).loops[GK_BITS_LOOP].rate / 8;
    return kind == GK_HALF_SCREEN ? 600e12 * speed.tensor : 45e12 * speed.float32;
}

extern "C" const gk_search_ops gk_cuda_search = {
    gk_cuda_sort_lists,  gk_cuda_write_lists, screen_rate,     gk_cuda_scan,   gk_cuda_frame_screen,
    gk_cuda_pack_screen, gk_cuda_bound,       gk_cuda_collect, gk_cuda_refine, nullptr};
