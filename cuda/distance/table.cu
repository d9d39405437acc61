// The GPU's distance table, and how fast each loop runs on each card.
#include "distance/gram.cuh"

// Rates are measured on an H100, for one of its 132 multiprocessors. Other cards are scaled by
// what NVIDIA publishes of their instructions' throughput.
double gk_cuda_rate(const gk_call *call, gk_loop loop) {
    const gk_card *card = gk_card_of(call);
    const int code = card->code;
    const double float64 = card->fast_float64 ? 1 : 1.0 / 32, tensor = code == 90 ? 1 : 0.4;
    double rate = 0;
    switch (loop) {
    case GK_GENERAL_LOOP: rate = 20e9 * float64; break;
    case GK_FLOAT_LOOP: rate = 100e9; break;
    case GK_DOUBLE_LOOP: rate = 50e9 * float64; break;
    case GK_BYTE_ABS_LOOP: rate = 430e9; break;
    case GK_BYTE_SQUARE_LOOP: rate = 3000e9 * tensor; break;
    case GK_BITS_LOOP: rate = code >= 80 && code < 100 ? 24000e9 * tensor : 800e9; break;
    case GK_GRAM_FLOAT_LOOP: rate = 500e9 * tensor; break;
    case GK_GRAM_DOUBLE_LOOP: rate = code >= 80 && card->fast_float64 ? 190e9 * tensor : 0; break;
    case GK_LOOPS: break;
    }
    return rate * card->multiprocessors;
}

static void describe(const gk_call *call, gk_traits *traits) {
    *traits = {TILE, 0.2, 35e-6, 0, {}};
    const auto set = [&](gk_loop loop, double seconds, int64_t granule, int64_t lead_in,
                         double packing) {
        traits->loops[loop] = {gk_cuda_rate(call, loop), seconds, granule, lead_in, packing};
    };
    set(GK_GENERAL_LOOP, 10e-6, 16, 16, 4e-12);
    set(GK_FLOAT_LOOP, 10e-6, 16, 16, 2e-12);
    set(GK_DOUBLE_LOOP, 10e-6, 16, 16, 4e-12);
    set(GK_BYTE_ABS_LOOP, 10e-6, 64, 100, 1.2e-12);
    set(GK_BYTE_SQUARE_LOOP, 15e-6, SLAB_ROW, 700, 1.2e-12);
    set(GK_BITS_LOOP, 15e-6, CHUNK, 5600, 0.8e-12);
    set(GK_GRAM_FLOAT_LOOP, 55e-6, FLOAT_GRAM_STEP, 150, 10e-12);
    set(GK_GRAM_DOUBLE_LOOP, 55e-6, DOUBLE_GRAM_STEP, 120, 10e-12);
}

gk_status gk_cuda_run(gk_call *call, const gk_block *block) {
    switch (block->loop) {
    case GK_GENERAL_LOOP: return gk_cuda_general(call, block);
    case GK_BYTE_SQUARE_LOOP:
    case GK_BITS_LOOP: return gk_cuda_exact(call, block);
    case GK_GRAM_FLOAT_LOOP:
    case GK_GRAM_DOUBLE_LOOP: return gk_cuda_gram(call, block);
    default: return gk_cuda_direct(call, block);
    }
}

extern "C" const gk_distance_ops gk_cuda_distance = {
    describe,        gk_cuda_inspect, gk_cuda_run,     gk_cuda_finish, gk_cuda_mirror,
    gk_cuda_nearest, gk_cuda_measure, gk_cuda_compare, gk_cuda_project};
