// Picks a query's nearest from its distances to all the rows, one neighbour after another. Both
// back ends compile this.
#pragma once

#include "core/distance/search/backend.h"

// Fills query i's places from `picked` on, once no finite distance is left: first with the rows at
// infinity, and then with those at NaN.
GK_INLINE void gk_pick_the_rest(const void *own, bool single, int64_t i, int rows,
                                const gk_destination *to, int64_t picked) {
    const int64_t start = i * to->k;
    int64_t place = picked;
    for (int turn = 0; turn < 2 * rows && place < to->k; turn++) {
        const gk_neighbour next = {gk_get_distance(own, single, turn % rows), turn % rows};
        bool wanted = turn < rows ? next.distance == INFINITY : isnan(next.distance);
        wanted = wanted && !gk_excludes(&to->excluded, i, next.index);
        for (int64_t at = 0; wanted && at < picked; at++)
            wanted = to->indices[start + at] != next.index;
        if (wanted) gk_write_neighbour(to, start + place++, next);
    }
}

// Writes query i's neighbours, and overwrites their distances with NaN as it goes. A power of two
// of a warp's `lanes` share the rows, each calling with its own number as `lane`. A CPU has one.
GK_INLINE void gk_pick_nearest(void *distances, bool single, int64_t i, int rows,
                               const gk_destination *to, int lane, int lanes) {
    void *own = (char *)distances + i * rows * (single ? 4 : 8);
    for (int j = lane; to->excluded.rows && j < rows; j += lanes)
        if (gk_excludes(&to->excluded, i, j)) gk_set_distance(own, single, j, NAN);
    for (int64_t place = 0; place < to->k; place++) {
        double least = INFINITY;
        int nearest = rows;
        GK_UNROLL(4)
        for (int j = lane; j < rows; j += lanes) {
            const double distance = gk_get_distance(own, single, j);
            nearest ^= (nearest ^ j) & -(int)(distance < least); // A branch would be mispredicted.
            least = distance < least ? distance : least;
        }
#ifdef __CUDA_ARCH__
        const unsigned team = ~0U >> (32 - lanes) << (threadIdx.x % 32 & -lanes);
        for (int offset = lanes / 2; offset > 0; offset /= 2) {
            const gk_neighbour other = {__shfl_xor_sync(team, least, offset),
                                        __shfl_xor_sync(team, nearest, offset)};
            if (gk_precedes(other, {least, nearest}))
                least = other.distance, nearest = int(other.index);
        }
#endif
        if (nearest == rows) {
            if (lane == 0) gk_pick_the_rest(own, single, i, rows, to, place);
            return;
        }
        const gk_neighbour found = {least, nearest};
        if (lane == 0) gk_write_neighbour(to, i * to->k + place, found);
        if (place + 1 < to->k && (nearest & (lanes - 1)) == lane)
            gk_set_distance(own, single, nearest, NAN);
    }
}
