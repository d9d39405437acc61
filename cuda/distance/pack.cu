// Packs for the loops that take one feature, or one word of codes, at a time.
#include "distance/pack.cuh"

#include "distance/codes.cuh"

// A thread packs eight levels of one row, and a warp's rows are neighbours.
template <class T>
static __global__ void __launch_bounds__(THREADS)
    pack_levels(const __grid_constant__ source from, int64_t depth, int64_t items, T *packed) {
    const int64_t panels = gk_ceil_div(from.rows.count, TILE);
    for (int64_t item = gk_thread_index(); item < items; item += gk_thread_count()) {
        const int64_t group = item / TILE, runs = depth / RUN;
        const bool along = gk_is_row_major(&from.rows); // Neighbouring groups read neighbours.
        const int64_t panel = along ? group / runs : group % panels;
        const int64_t level = (along ? group % runs : group / panels) * RUN;
        const int64_t row = panel * TILE + item % TILE;
        T *to = packed + (panel * depth + level) * TILE + item % TILE;
        if constexpr (T(0.5) == 0) {
            unsigned codes[8];
            read_codes(from, row, 4 * level, codes);
#pragma unroll
            for (int i = 0; i < RUN; i++) to[i * TILE] = codes[i];
        } else {
            double values[RUN] = {};
            if (row < from.rows.count && level < from.features)
                read_run(from.metric, from.rows, row, level, from.features, values);
#pragma unroll
            for (int i = 0; i < RUN; i++)
                to[i * TILE] = level + i < from.features ? T(values[i]) : 0;
        }
    }
}

template <class T>
static gk_status pack_sides(gk_call *call, const gk_block *block, int64_t depth,
                            gk_packed<T> *packed) {
    GK_TRY(packed->allocate(block, block->nested, depth * TILE));
    const auto pack = [&](const gk_rows &rows, T *to) {
        const int64_t items = gk_panels(rows) * TILE * depth / RUN;
        pack_levels<<<gk_blocks_for(call, items, THREADS), THREADS, 0, gk_stream(call)>>>(
            source{block->metric, rows, block->features, block->lowest, block->top}, depth, items,
            to);
    };
    pack(block->b, packed->b.data);
    if (!block->nested) pack(block->a, packed->a());
    return gk_launched();
}

gk_status gk_pack(gk_call *call, const gk_block *block, int64_t depth, gk_packed<float> *packed) {
    return pack_sides(call, block, depth, packed);
}

gk_status gk_pack(gk_call *call, const gk_block *block, int64_t depth, gk_packed<double> *packed) {
    return pack_sides(call, block, depth, packed);
}

gk_status gk_pack(gk_call *call, const gk_block *block, int64_t depth,
                  gk_packed<unsigned> *packed) {
    return pack_sides(call, block, depth, packed);
}
