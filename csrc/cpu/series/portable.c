#define TASKS gk_series_portable
#include "cpu/series/simd/table.h"
