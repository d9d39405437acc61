// What planning needs to know of a GPU. Plain data, so a card can be described without being there.
#pragma once

#include "core/common.h"

typedef struct {
    char name[256];
    int major, minor, multiprocessors;
    int shared_bytes;  // The most that a block can opt in to.
    bool fast_float64; // At least a quarter of the float32 rate.
    int64_t total_bytes;
    // The architecture that the running kernels were compiled for, such as 90. It is older than
    // the card's if the driver compiled them from PTX, and 0 before the card is used.
    int compiled_for;
    bool has_wgmma; // They were compiled for sm_90a.
} gk_card;

// The card on which the GPU's rates were measured.
extern const gk_card gk_h100;

// The card's arithmetic rates as shares of an H100's, from NVIDIA's published throughputs.
typedef struct {
    double float32, float64, tensor;
} gk_card_speed;

// `compiled_for`, or the card's own architecture while that is unknown.
int gk_architecture_of(const gk_card *card);

gk_card_speed gk_speed_of(const gk_card *card);
