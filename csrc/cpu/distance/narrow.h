// The kernel that turns host values into two-bit codes, for whichever back end is to have them.
#pragma once

#include "core/call.h"
#include "core/distance/operand/rows.h"

// Writes the codes of the first `count` features of one row, and returns their highest value, or
// GK_STRAY if one has no code.
typedef int (*gk_narrower)(const gk_metric *metric, const gk_rows *row, int64_t count, uint8_t *to);

gk_narrower gk_cpu_narrower(const gk_call *call);
