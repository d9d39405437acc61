// Compiles the tasks for the including file's instruction set, into the table TASKS. The order of
// additions is written out, and so is the same for every instruction set.
#pragma once

#include "cpu/series/simd/sum.h"
#include "cpu/series/simd/window.h"

const gk_series_tasks TASKS = {sum_task, window_task};
