// Choosing among tables that were compiled once for each vector width.
#pragma once

#include "core/call.h"

// Only the portable table exists on other processors.
#ifdef __x86_64__
#define GK_BY_ISA(call, portable, avx2, avx512)                                                    \
    ((call)->isa & GK_AVX512 ? (avx512) : (call)->isa & GK_AVX2 ? (avx2) : (portable))
#else
#define GK_BY_ISA(call, portable, avx2, avx512) ((void)(call), (portable))
#endif
