#define USE gk_use_avx512_vnni
#define DPBUSD _mm512_dpbusd_epi32
#define AVX512
#include "cpu/distance/isa/vnni.h"
