#define TASKS gk_series_avx2
#include "cpu/series/simd/table.h"
