// The parts of the GPU's search table (core/distance/search/backend.h).
#pragma once

#include "core/distance/search/bounds.h"
#include "distance/distance.cuh"

GK_ENTRY(gk_cuda_search.sort) gk_cuda_sort_lists;
GK_ENTRY(gk_cuda_search.write) gk_cuda_write_lists;
GK_ENTRY(gk_cuda_search.pick) gk_cuda_pick;
GK_ENTRY(gk_cuda_search.scan) gk_cuda_scan;
GK_ENTRY(gk_cuda_search.find_frame) gk_cuda_frame_screen;
GK_ENTRY(gk_cuda_search.pack) gk_cuda_pack_screen;
GK_ENTRY(gk_cuda_search.bound) gk_cuda_bound;
GK_ENTRY(gk_cuda_search.collect) gk_cuda_collect;
GK_ENTRY(gk_cuda_search.refine) gk_cuda_refine;
GK_ENTRY(gk_cuda_search.assign) gk_cuda_assign;
GK_ENTRY(gk_cuda_search.kd_stage) gk_cuda_kd_stage;

// bits.cu
gk_status gk_cuda_scan_bits(gk_call *call, const gk_screen *screen, int64_t stride,
                            const gk_selection *selection);
gk_status gk_cuda_pack_bits(gk_call *call, const gk_screen *screen, const gk_screen_side *side);
gk_status gk_cuda_refine_bits(gk_call *call, const gk_screen *screen, int64_t first,
                              const gk_selection *selection, dim3 grid);

// A query's size for the ranking, with room for the rounding of a measured distance and of a ratio.
static __device__ __forceinline__ double gk_reach(gk_screen_kind kind, double size,
                                                  gk_limit limit) {
    if (limit.limit == GK_NO_LIMIT) return INFINITY;
    return gk_stretched(kind, size) + (kind == GK_RATIO_SCREEN) * 0x1p-18;
}

// The candidates of the query at a position, as they await refining.
struct gk_candidate_list {
    const gk_screen &screen;
    const gk_selection &selection;
    int query, i, length; // Its position, the number of its list, and the candidates in that.
    gk_neighbour *entries;

    __device__ gk_candidate_list(const gk_screen &of, const gk_selection &to, int64_t first,
                                 int64_t place)
        : screen(of), selection(to), query(int(first + place)),
          i(of.queries.origins[query] - int(first)),
          length(int(gk_min((of.folded ? to.lists.marks : to.lists.lengths)[i],
                            gk_list_capacity(&to.lists, i)))),
          entries(gk_list_entries(&to.lists, i)) {}

    // Replaces entry `at`, which held the row at `position`, by the pair or by a vacant place.
    __device__ __forceinline__ void settle(int64_t at, int position, double distance) const {
        const int row = screen.rows.origins[position];
        const bool wanted = distance <= gk_selection_bound(&selection, i) &&
                            !gk_excludes(&selection.excluded, i, row);
        entries[at] = {wanted ? distance : INFINITY, wanted ? row : GK_VACANT};
        // A folded screen offers the pair to the earlier row too. Within one panel of queries, that
        // row has met this one itself.
        if (screen.folded && position / GK_QUERY_PANEL < query / GK_QUERY_PANEL &&
            gk_size_at(&screen, distance) <= screen.ranking.entries[position].distance)
            gk_select_pair(&selection, row, i, distance);
    }
};

static inline int64_t gk_power_of_two_from(int64_t least) {
    int64_t power = 1;
    while (power < least) power *= 2;
    return power;
}

// A grid with `blocks` along x. Along y, thread blocks share the entries of a list of up to
// `longest`. There are few of those, since most lists may be far shorter and would leave them idle.
static inline dim3 gk_grid_over_lists(int64_t blocks, int64_t longest, int64_t per_block) {
    const int64_t most = gk_min(gk_ceil_div(1 << 19, blocks), 1 << 12);
    return {unsigned(blocks), unsigned(gk_max(gk_min(gk_ceil_div(longest, per_block), most), 1))};
}
