#define TASKS gk_series_avx512
#include "cpu/series/simd/table.h"
