#define USE gk_use_avx_vnni
#define DPBUSD _mm256_dpbusd_avx_epi32
#include "cpu/distance/isa/vnni.h"
