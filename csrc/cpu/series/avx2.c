#define GK_SERIES_TASKS gk_series_avx2
#include "cpu/series/loops.h"
