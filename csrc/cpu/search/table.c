// The CPU's table of search operations.
#include "cpu/search/search.h"

const gk_search_ops gk_cpu_search = {
    .sort = gk_cpu_sort_lists,
    .write = gk_cpu_write_lists,
    .screen_rate = gk_cpu_screen_rate,
    .scan = gk_cpu_scan,
    .find_frame = gk_cpu_frame_screen,
    .pack = gk_cpu_pack_screen,
    .fuse = gk_cpu_fuse,
    .pick = gk_cpu_pick,
    .kd_stage = gk_cpu_kd_stage,
};
