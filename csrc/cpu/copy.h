// Copies between host arrays of one shape: any strides, alignment, byte order and real types.
#pragma once

#include "core/call.h"

// On the calling thread.
GK_EXTERN void gk_copy_here(const gk_array *to, const gk_array *from);

// On the call's threads.
GK_EXTERN gk_status gk_copy_threaded(gk_call *call, const gk_array *to, const gk_array *from);
