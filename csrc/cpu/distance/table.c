// The CPU's table of distance operations.
#include "cpu/distance/tiling.h"

const double gk_ones[GK_LINE] = {[0 ... GK_LINE - 1] = 1};

const gk_distance_ops gk_cpu_distance = {
    .rates = gk_cpu_rates,
    .inspect = gk_cpu_inspect,
    .multiply = gk_cpu_multiply,
    .finish = gk_cpu_finish,
    .mirror = gk_cpu_mirror,
    .measure = gk_cpu_measure,
    .summarise = gk_cpu_summarise,
    .compare = gk_cpu_compare,
    .project = gk_cpu_project,
    .recode = gk_cpu_recode,
    .tally = gk_cpu_tally,
};
