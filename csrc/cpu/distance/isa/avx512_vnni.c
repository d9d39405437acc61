#define USE gk_use_avx512_vnni
#define DPBUSD _mm512_dpbusd_epi32
#include "cpu/distance/isa/vnni.h"
