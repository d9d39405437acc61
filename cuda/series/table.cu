#include "series/series.cuh"

// Eight lanes of float32 fill a 32-byte sector.
const gk_series_ops gk_cuda_series = {
    gk_cuda_sum_parts, gk_cuda_sum, WINDOW_TERMS, 8, gk_cuda_window, gk_cuda_row_switch,
};
