#include "core/card.h"

const gk_card gk_h100 = {.major = 9, .multiprocessors = 132, .fast_float64 = true, .code = 90};

int gk_code_of(const gk_card *card) {
    return card->code ? card->code : 10 * card->major + card->minor;
}

gk_card_speed gk_speed_of(const gk_card *card) {
    // Results per clock cycle per multiprocessor. An H100 has 128 in float32 and 64 in float64.
    const bool narrow = card->major < 8 || (card->major == 8 && card->minor == 0); // Up to A100.
    const double float32 = narrow ? 64 : 128, float64 = card->fast_float64 ? float32 / 2 : 2;
    const double size = (double)card->multiprocessors / gk_h100.multiprocessors;
    // Only Hopper's own code has wgmma, and consumer cards have smaller tensor cores.
    const double tensor = gk_code_of(card) == 90 ? 1 : card->fast_float64 ? 0.4 : 0.2;
    return (gk_card_speed){size * float32 / 128, size * float64 / 64, size * tensor};
}
