#include "core/card.h"

#include <string.h>

const gk_card gk_h100 = {
    .major = 9, .multiprocessors = 132, .fast_float64 = true, .compiled_for = 90};

int gk_architecture_of(const gk_card *card) {
    return card->compiled_for ? card->compiled_for : 10 * card->major + card->minor;
}

// Turing's two smallest chips run the tensor cores' instructions without having any, at about a
// hundredth of Hopper's rate. CUDA tells them from the other chips only by name.
static bool lacks_tensor_cores(const gk_card *card) {
    static const char *const names[] = {"GTX",  "MX",   "T400",  "T500",  "T550",
                                        "T600", "30HX", "T1000", "T1200", "T2000"};
    for (size_t i = 0; card->major == 7 && i < sizeof names / sizeof *names; i++)
        if (strstr(card->name, names[i])) return true;
    return false;
}

gk_card_speed gk_speed_of(const gk_card *card) {
    // Results per clock cycle per multiprocessor. An H100 has 128 in float32 and 64 in float64.
    const bool narrow = card->major < 8 || (card->major == 8 && card->minor == 0); // Up to A100.
    const double float32 = narrow ? 64 : 128, float64 = card->fast_float64 ? float32 / 2 : 2;
    const double size = (double)card->multiprocessors / gk_h100.multiprocessors;
    // Only Hopper's own code has wgmma, and consumer cards have smaller tensor cores.
    const double tensor = gk_architecture_of(card) == 90 ? 1
                          : card->fast_float64           ? 0.4
                          : lacks_tensor_cores(card)     ? 0.01
                                                         : 0.2;
    return (gk_card_speed){size * float32 / 128, size * float64 / 64, size * tensor};
}
