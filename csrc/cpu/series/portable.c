#define GK_SERIES_TASKS gk_series_portable
#include "cpu/series/loops.h"
