// The GPU's table of rates. It is plain C, so that a device can be chosen before CUDA is started.
#include "core/distance/plan/plan.h"

// clang-format off
static const gk_step_costs STEPS[] = {
    [GK_DOUBLE_LOOP] = {
        .of = {[GK_ABS] = 1, [GK_SQUARE] = 1, [GK_CUBE] = 1.5f, [GK_FOURTH] = 1.5f,
               [GK_WHOLE_POWER] = 5, [GK_POWER] = 35, [GK_MAX] = 1.5f, [GK_UNEQUAL] = 1,
               [GK_COSINE_SUMS] = 2, [GK_CORRELATION_SUMS] = 4, [GK_CANBERRA] = 8,
               [GK_BRAYCURTIS] = 2, [GK_DICE] = 3, [GK_OVERLAP] = 2, [GK_NOT_BOTH] = 1,
               [GK_TRUTH_TABLE] = 3, [GK_DIVERGENCE] = 45, [GK_SPLIT_SQUARE] = 3, [GK_PRODUCT] = 1,
               [GK_KING_COUNTS] = 4},
        .weighted = 0.25f, .skipping = 0.5f},
    [GK_FLOAT_LOOP] = {
        .of = {[GK_ABS] = 1, [GK_SQUARE] = 1, [GK_CUBE] = 1.5f, [GK_FOURTH] = 1.5f,
               [GK_WHOLE_POWER] = 6, [GK_POWER] = 9, [GK_MAX] = 1, [GK_UNEQUAL] = 1,
               [GK_COSINE_SUMS] = 2, [GK_CORRELATION_SUMS] = 4, [GK_CANBERRA] = 4.5f,
               [GK_BRAYCURTIS] = 2, [GK_OVERLAP] = 2, [GK_NOT_BOTH] = 1, [GK_TRUTH_TABLE] = 3,
               [GK_DIVERGENCE] = 10},
        .weighted = 0.25f, .skipping = 0.7f},
};

static const gk_rates H100 = {
    .loops = {
        [GK_DOUBLE_LOOP] =       {.rate = 7e12,    .launch_seconds = 10e-6, .pack_seconds = 4e-12,
                                  .granule = 16,   .pair_features = 16},
        [GK_FLOAT_LOOP] =        {.rate = 13.2e12, .launch_seconds = 10e-6, .pack_seconds = 2e-12,
                                  .granule = 16,   .pair_features = 16},
        [GK_BYTE_ABS_LOOP] =     {.rate = 57e12,   .launch_seconds = 10e-6, .pack_seconds = 1.2e-12,
                                  .granule = 64,   .pair_features = 100},
        [GK_BYTE_SQUARE_LOOP] =  {.rate = 600e12,  .launch_seconds = 15e-6, .pack_seconds = 1.2e-12,
                                  .granule = 128,  .pair_features = 1100},
        [GK_BITS_LOOP] =         {.rate = 4800e12, .launch_seconds = 15e-6, .pack_seconds = 0.8e-12,
                                  .granule = 1024, .pair_features = 9000},
        [GK_SHORT_SQUARE_LOOP] = {.rate = 150e12,  .launch_seconds = 15e-6, .pack_seconds = 4e-12,
                                  .granule = 128,  .pair_features = 450},
        [GK_TABLE_LOOP] =        {.rate = 600e12,  .launch_seconds = 80e-6, .pack_seconds = 3e-12,
                                  .granule = 128,  .pair_features = 1100},
        [GK_GRAM_FLOAT_LOOP] =   {.rate = 100e12,  .launch_seconds = 55e-6, .pack_seconds = 7e-12,
                                  .granule = 128,  .pair_features = 250},
        [GK_GRAM_DOUBLE_LOOP] =  {.rate = 25e12,   .launch_seconds = 55e-6, .pack_seconds = 8e-12,
                                  .granule = 16,   .pair_features = 120},
    },
    .steps = STEPS,
    .panel = 128,
    .pass_seconds = 0.2,
    .inspect_seconds = 35e-6,
    .guard_seconds = 20e-6,
    .measure_seconds = 30e-6,
    .row_seconds = 0.2e-9,
    .meeting_seconds = 7e-12,
    .recode_seconds = {5e-12, 1e-12},
    .split_k = {.tile_seconds = 2e-6, .lone_tile_factor = 1.3, .fold_seconds = 6e-6,
                .fold_bytes_per_second = 1.5e12},
    .thin = {.share = 0.85, .launch_seconds = 5e-6, .byte_seconds = 0.3e-12,
             .value_seconds = 2e-12, .k_tile_seconds = {12e-6, 2e-6}, .skipping = 3.5f},
};
// clang-format on

// Terms a second of the bits loop on an H100 that counts bits without its tensor cores.
static const double POPULATION_COUNT_RATE = 105e12;

gk_rates gk_gpu_rates(const gk_card *card) {
    const gk_card_speed speed = gk_speed_of(card);
    const int sm = gk_architecture_of(card);
    // Turing's tensor cores have no 1-bit AND and no float64, and Blackwell's emulate the first.
    const bool has_bits = sm >= 80 && sm < 100, has_doubles = sm >= 80 && card->fast_float64;
    const double counting = speed.float32 * POPULATION_COUNT_RATE / H100.loops[GK_BITS_LOOP].rate;
    const double shares[GK_LOOPS] = {
        [GK_DOUBLE_LOOP] = speed.float64,
        [GK_FLOAT_LOOP] = speed.float32,
        [GK_BYTE_ABS_LOOP] = speed.float32,
        [GK_BYTE_SQUARE_LOOP] = speed.tensor,
        [GK_BITS_LOOP] = has_bits ? speed.tensor : counting,
        [GK_SHORT_SQUARE_LOOP] = speed.tensor,
        [GK_TABLE_LOOP] = speed.tensor,
        [GK_GRAM_FLOAT_LOOP] = speed.tensor,
        [GK_GRAM_DOUBLE_LOOP] = has_doubles ? speed.float64 / 2 + speed.tensor / 2 : 0,
    };
    gk_rates rates = H100;
    for (int loop = 0; loop < GK_LOOPS; loop++) rates.loops[loop].rate *= shares[loop];
    return rates;
}

double gk_gpu_screen_rate(const gk_card *card, gk_screen_kind kind) {
    const gk_card_speed speed = gk_speed_of(card); // The figures are an H100's.
    if (kind == GK_COARSE_SCREEN) return 0;
    if (gk_is_of_bits(kind)) return gk_gpu_rates(card).loops[GK_BITS_LOOP].rate / 8;
    return kind == GK_HALF_SCREEN ? 600e12 * speed.tensor : 45e12 * speed.float32;
}
