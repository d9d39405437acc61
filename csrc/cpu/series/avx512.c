#define GK_SERIES_TASKS gk_series_avx512
#include "cpu/series/loops.h"
