// The CPU's table of distance operations.
#include "cpu/distance/tiling.h"

const double gk_ones[GK_LINE] = {[0 ... GK_LINE - 1] = 1};

const gk_distance_ops gk_cpu_distance = {
    .describe = gk_cpu_describe,
    .inspect = gk_cpu_inspect,
    .run = gk_cpu_run,
    .finish = gk_cpu_finish,
    .mirror = gk_cpu_mirror,
    .nearest = gk_cpu_nearest,
    .measure = gk_cpu_measure,
    .compare = gk_cpu_compare,
    .project = gk_cpu_project,
};
