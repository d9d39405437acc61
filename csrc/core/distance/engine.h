// Chooses the loop for a block from its metric, its values and the device.
#pragma once

#include "core/distance/block.h"

// The loop of the `direct` engine, which serves any values.
gk_loop gk_direct_loop(const gk_metric *metric, gk_type a, gk_type b, bool single);

// Inspects the block if that may pay, and sets its loop. `stretch` is how many of its features
// one run of that loop may take, with `room` bytes to pack into.
gk_status gk_choose_loop(gk_call *call, const gk_traits *traits, int64_t room, gk_block *block,
                         int64_t *stretch);
