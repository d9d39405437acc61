// Copies between host arrays of one shape: any strides, alignment, byte order and real types.
#pragma once

#include "core/call.h"

GK_BEGIN_C

// On the calling thread.
void gk_copy_here(const gk_array *to, const gk_array *from);

// On the call's threads.
gk_status gk_copy_threaded(gk_call *call, const gk_array *to, const gk_array *from);

GK_END_C
