// Exact products of whole numbers on the tensor cores: planes of bits (metric/planes.h), planes
// looked up from tables (metric/tables.h), or the codes themselves in one byte or two, whose
// squared distance has the same form as a count of differing bits.
#include "distance/integer.cuh"

// Turns dot products into sums, and applies the epilogue. `dot(panel, i)` is as in tensor.cuh.
template <int BREADTH, class T, class Dot>
static __device__ __forceinline__ void exact_epilogue(const gk_tiling &tiling, const gk_tile &tile,
                                                      const integer_job &job, Dot dot,
                                                      int limbs = 1) {
    using Wrapping = std::make_unsigned_t<T>; // Terms may wrap round, as long as the total fits.
    const unsigned split = blockIdx.y / limbs, limb = blockIdx.y % limbs;
    // The sums are exact, so the first split can add norms that cover them all.
    const bool adds_norms = job.norms[GK_A] && (job.split_stride || split == 0);
    const auto norm = [&](gk_side side, int64_t row) -> Wrapping {
        if (!adds_norms || row >= job.product.panels[side] * int64_t(TILE)) return 0;
        const T *norms = (const T *)job.norms[side] + limb;
        return norms[row * job.norm_stride + split * job.split_stride];
    };
    // Lane r holds the norm of the warp's row r.
    const Wrapping row_norm =
        norm(GK_A, tile.row * TILE + threadIdx.x / 32 * WARP_ROWS + threadIdx.x % WARP_ROWS);
    const Wrapping factor = job.norms[GK_A] ? -2 : 1;
#pragma unroll 1
    for (int panel = 0; panel < BREADTH; panel++) {
        gk_warp_epilogue warp(tiling, tile.row, tile.column + panel, job.share);
        if (limb > 0) warp.share.scale = ldexp(job.share.scale, GK_LIMB_BITS * limb);
        Wrapping column_norms[4];
#pragma unroll
        for (int c = 0; c < 4; c++) column_norms[c] = norm(GK_B, warp.j + 32 * c);
        gk_for_each_fragment_row<T>(
            [&](int i) { return dot(panel, i); },
            [&](int r, T(&values)[AT_ONCE<T>]) {
#pragma unroll
                for (int n = 0; n < AT_ONCE<T> / 4; n++) {
                    const Wrapping own = __shfl_sync(ALL_LANES, row_norm, r + n);
#pragma unroll
                    for (int c = 0; c < 4; c++)
                        values[4 * n + c] =
                            job.sign * T(own + column_norms[c] + factor * values[4 * n + c]);
                }
                warp.apply(r, warp.wanted<AT_ONCE<T>>(r), values);
            });
    }
}

// A product whose planes of `a` are those of a later limb, which follow the first one's.
struct limb_product {
    const gk_product &first;
    int limb, terms, level_ends[LEVELS - 1];

    __device__ const char *slab(const gk_tiling &tiling, const gk_tile &tile, gk_side side,
                                int64_t panel, int k_tile) const {
        return first.slab(tiling, tile, side, panel, k_tile) +
               (side == GK_A ? int64_t(limb) * tiling.k_tiles * SLAB : 0);
    }
};

// blockIdx.z is the sum. blockIdx.y runs through the limbs of one split after another, so that they
// share the planes of `b` in L2. The fold adds limbs as it adds splits.
template <bool BITS, int BREADTH>
static __global__ void __launch_bounds__(THREADS, 2 / BREADTH)
    integer_tiles(const __grid_constant__ gk_tiling tiling,
                  const __grid_constant__ integer_jobs jobs) {
    if constexpr (GK_HAS_BREADTH(BREADTH)) {
        gk_tile tile;
        if (!gk_find_tile<BREADTH>(tiling, &tile)) return;
        const int limbs = BITS ? 1 : jobs.limbs, limb = int(blockIdx.y % limbs);
        tile.first = int(blockIdx.y / limbs) * tiling.k_tiles_per_split;
        tile.k_tiles = min(tiling.k_tiles - tile.first, tiling.k_tiles_per_split);
        const integer_job &job = jobs.of[blockIdx.z];
        const int terms = limb > 0 && job.share.which == jobs.count_sum ? 0 : job.product.terms;
        int sums[64 * BREADTH] = {};
        const limb_product product = {
            job.product, limb, terms, {BITS ? job.product.level_ends[0] : 0}};
        gk_multiply_tile<BITS>(tiling, tile, product, sums, [&](int) {
#pragma unroll
            for (int &sum : sums) sum *= BITS ? job.ratio : 1;
        });
        const auto dot = [&](int panel, int i) { return gk_of_panel(sums, panel, i); };
        exact_epilogue<BREADTH, int>(tiling, tile, job, dot, limbs);
    }
}

// A code is 256 h + l, so a product is l l + 256 (h l + l h) + 65536 h h. One set of sums takes
// those three levels in that order. Between levels it is shifted down a byte, and the byte that
// falls out is kept for the end.
template <int BREADTH>
static __global__ void __launch_bounds__(THREADS, 2 / BREADTH)
    short_tiles(const __grid_constant__ gk_tiling tiling, const __grid_constant__ integer_job job) {
    if constexpr (GK_HAS_BREADTH(BREADTH)) {
        gk_tile tile;
        if (!gk_find_tile<BREADTH>(tiling, &tile)) return;
        int sums[64 * BREADTH] = {};
        gk_low_bytes<64 * BREADTH> lowest, middle;
        gk_multiply_tile<false>(tiling, tile, job.product, sums, [&](int level) {
            if (level == 0)
                lowest.take(sums);
            else
                middle.take(sums);
        });
        exact_epilogue<BREADTH, long long>(tiling, tile, job, [&](int panel, int i) {
            return gk_of_panel(sums, panel, i) * 65536LL +
                   (middle.of(panel, i) << 8 | lowest.of(panel, i));
        });
    }
}

// Bits.

static int place_of(const gk_bit_planes &planes, uint16_t set, bool counts) {
    int place = 0;
    while (place < planes.count &&
           (planes.of[place].set != set || planes.of[place].counts != counts))
        place++;
    return place;
}

// The planes of each of a block's sums, and the distinct ones that each side is packed as.
struct bit_plan {
    gk_planes sums[GK_MAX_SUMS];
    gk_bit_planes sides[2] = {};
    bool symmetric = true; // `b` has every plane that `a` needs, so both are packed as `b`.

    explicit bit_plan(const gk_block *block) {
        gk_plan_planes(&block->metric, block->top, sums);
        for (gk_planes *sum = sums; sum < sums + block->metric.sums; sum++) {
            sum->counts &= block->weights != nullptr; // Else its planes are like any others.
            add(*sum, sum->a, &sides[GK_A]);
            add(*sum, sum->b, &sides[GK_B]);
        }
        const gk_bit_planes &a = sides[GK_A], &b = sides[GK_B];
        for (int plane = 0; plane < a.count; plane++)
            symmetric &= place_of(b, a.of[plane].set, a.of[plane].counts) < b.count;
        if (symmetric) sides[GK_A] = b;
    }

    static void add(const gk_planes &sum, const uint16_t *sets, gk_bit_planes *planes) {
        for (int plane = 0; plane < sum.planes; plane++) {
            const int place = place_of(*planes, sets[plane], sum.counts);
            if (place == planes->count) planes->of[planes->count++] = {sets[plane], sum.counts, 0};
            if (sum.differs) planes->of[place].norm_weight += plane < sum.lead ? sum.ratio : 1;
        }
    }
};

// Tables.

// Finds the table among the planes, adding it if it is new. Returns its first plane.
static int place_of(gk_table_planes *planes, const gk_table &table, bool weighted) {
    int place = 0, index = 0;
    for (; index < planes->count; place += planes->of[index++].weighted ? planes->limbs : 1)
        if (planes->of[index].weighted == weighted &&
            !memcmp(&planes->of[index].table, &table, sizeof table))
            return place;
    planes->of[planes->count++] = {table, weighted};
    return place;
}

// The tables of each of a block's sums, and the distinct ones that both sides are packed as.
struct table_plan {
    gk_limbs limbs;
    gk_tables sums[GK_MAX_SUMS];
    gk_table_planes planes = {};
    int count = 0; // Of packed planes.

    explicit table_plan(const gk_block *block)
        : limbs(gk_plan_limbs(&block->metric, block->epilogue.single)) {
        gk_plan_tables(&block->metric, block->lowest, block->top, sums);
        planes.limbs = limbs.count;
        for (const gk_tables *sum = sums; sum < sums + block->metric.sums; sum++) {
            for (int plane = 0; plane < sum->planes; plane++) {
                place_of(&planes, sum->a[plane], !sum->counts);
                place_of(&planes, sum->b[plane], false);
                for (int code = 0; sum->differs && code < GK_TABLE_CODES; code++)
                    planes.norm.of[code] += sum->a[plane].of[code] * sum->b[plane].of[code];
            }
        }
        for (int index = 0; index < planes.count; index++)
            count += planes.of[index].weighted ? planes.limbs : 1;
    }
};

// The loop.

// The bytes of a row that lie together in a packed plane: a slab's, or a fragment's.
static int k_tile_bytes(const gk_block *block) {
    const bool fragments = block->loop == GK_BITS_LOOP && gk_suits_fragments(block);
    return fragments ? GK_FRAGMENT_BITS / 8 : SLAB_ROW;
}

static int k_tiles_in_plane(const gk_block *block) {
    const int per_byte = block->loop == GK_BITS_LOOP ? 8 : 1;
    return int(gk_ceil_div(block->features, k_tile_bytes(block) * per_byte));
}

// One launch makes all the sums, and all the limbs if each has room for sums of its own. Together,
// they fill the card with fewer splits.
static gk_tiling plan_launch(const gk_call *call, gk_block block) {
    constexpr int64_t MOST_BYTES = 256 << 20;
    if (block.loop ==
        GK_BITS_LOOP) { // The first sum has most planes, and the others fill its gaps.
        gk_tiling tiling = gk_tiling_of(
            call, &block, int(gk_max(int(block.cost) / bit_plan(&block).sums->planes, 1)));
        tiling.grid.z = block.metric.sums;
        return tiling;
    }
    if (block.loop != GK_TABLE_LOOP) return gk_tiling_of(call, &block);
    const int sums = block.metric.sums,
              limbs = gk_plan_limbs(&block.metric, block.epilogue.single).count;
    const int64_t room = gk_min(block.spare, MOST_BYTES) / limbs;
    if (gk_ceil_div(block.features, GK_MOST_SPLIT_FEATURES) >
        room / (8 * block.a.count * block.b.count * sums))
        return gk_tiling_of(call, &block);
    block.spare = room;
    gk_tiling tiling = gk_tiling_of(call, &block, sums * limbs);
    tiling.grid = dim3(tiling.grid.x, tiling.splits * limbs, sums);
    return tiling;
}

static void complete_format(const gk_call *call, const gk_block *block, gk_format *format) {
    int planes = block->loop == GK_SHORT_SQUARE_LOOP ? 2 : 1;
    format->term_bytes = planes * sizeof(int);
    format->frame_bytes = gk_code_frame_bytes(block);
    if (block->loop == GK_BITS_LOOP) {
        const bit_plan plan(block);
        format->symmetric = plan.symmetric;
        format->fragments = gk_suits_fragments(block);
        planes = int(gk_max(plan.sides[GK_A].count, plan.sides[GK_B].count));
    } else if (block->loop == GK_TABLE_LOOP) {
        const gk_tiling tiling = plan_launch(call, *block);
        const table_plan plan(block);
        planes = plan.count;
        format->split_features = tiling.split_features;
        format->term_bytes = tiling.splits * plan.limbs.count * sizeof(int);
    }
    format->value_bytes = int64_t(planes) * k_tiles_in_plane(block) * k_tile_bytes(block);
}

static int planes_in_panel(const gk_block *block, const gk_format *format) {
    return int(format->value_bytes / k_tile_bytes(block) / k_tiles_in_plane(block));
}

static gk_status pack(gk_call *call, const gk_block *block, const gk_format *format, gk_side side,
                      const gk_packed *packed) {
    const int64_t rows = gk_panels(gk_rows_of(block, side)) * TILE;
    GK_TRY(call->backend->memory->zero(call, packed->terms, rows * format->term_bytes));
    const gk_plane_storage to = {packed->values, planes_in_panel(block, format),
                                 k_tiles_in_plane(block), packed->terms};
    switch (block->loop) {
    case GK_BITS_LOOP:
        return gk_pack_bits(call, block, side, packed->frame, bit_plan(block).sides[side], to);
    case GK_BYTE_SQUARE_LOOP: return gk_pack_bytes(call, block, side, packed->frame, to);
    case GK_SHORT_SQUARE_LOOP: return gk_pack_shorts(call, block, side, packed->frame, to);
    default: {
        gk_table_planes planes = table_plan(block).planes;
        planes.split_features = format->split_features;
        planes.splits = int(gk_ceil_div(block->features, format->split_features));
        return gk_pack_tables(call, block, side, packed->frame, planes, to);
    }
    }
}

template <bool BITS>
static gk_status launch(gk_call *call, const gk_tiling &tiling, const integer_jobs &jobs) {
    return gk_launch_product(call, integer_tiles<BITS, 1>, integer_tiles<BITS, 2>, tiling, jobs);
}

static gk_status launch_shorts(gk_call *call, const gk_tiling &tiling, integer_job job) {
    enum { HIGH, LOW };
    for (const auto [a, b] : {int2{LOW, LOW}, int2{HIGH, LOW}, int2{LOW, HIGH}, int2{HIGH, HIGH}})
        gk_add_term(&job.product, a, b);
    job.product.level_ends[0] = 1;
    job.product.level_ends[1] = 3;
    return gk_launch_product(call, short_tiles<1>, short_tiles<2>, tiling, job);
}

static integer_jobs bit_jobs(const gk_block *block, const integer_job &blank) {
    const bit_plan plan(block);
    integer_jobs jobs;
    for (int which = 0; which < block->metric.sums; which++) {
        const gk_planes &sum = plan.sums[which];
        integer_job &job = jobs.of[which] = blank;
        for (int plane = 0; plane < sum.planes; plane++)
            gk_add_term(&job.product, place_of(plan.sides[GK_A], sum.a[plane], sum.counts),
                        place_of(plan.sides[GK_B], sum.b[plane], sum.counts));
        job.product.level_ends[0] = sum.lead;
        job.ratio = sum.ratio;
        job.sign = int(sum.scale);
        job.share.which = which;
        if (!sum.differs) job.norms[GK_A] = nullptr;
    }
    return jobs;
}

static gk_status launch_tables(gk_call *call, const gk_block *block, const gk_tiling &tiling,
                               const integer_job &blank) {
    table_plan plan(block);
    gk_table_planes &planes = plan.planes;
    const bool at_once = tiling.grid.y * tiling.grid.z > unsigned(tiling.splits);
    integer_jobs jobs = {{}, planes.limbs};
    for (int which = 0; which < block->metric.sums; which++) {
        const gk_tables &sum = plan.sums[which];
        if (sum.counts) jobs.count_sum = which;
        for (int limb = 0; limb < (sum.counts || at_once ? 1 : planes.limbs); limb++) {
            integer_job &job = jobs.of[which] = blank;
            for (int plane = 0; plane < sum.planes; plane++)
                gk_add_term(&job.product, place_of(&planes, sum.a[plane], !sum.counts) + limb,
                            place_of(&planes, sum.b[plane], false));
            for (const char *&norms : job.norms)
                norms = sum.differs ? norms + limb * sizeof(int) : nullptr;
            job.norm_stride = tiling.splits * planes.limbs;
            job.split_stride = planes.limbs;
            job.share = {which, limb > 0,
                         sum.counts ? 1 : ldexp(plan.limbs.unit, GK_LIMB_BITS * limb)};
            if (!at_once) GK_TRY(launch<false>(call, tiling, {{job}}));
        }
    }
    return at_once ? launch<false>(call, tiling, jobs) : GK_OK;
}

static gk_status multiply(gk_call *call, const gk_block *block, const gk_format *format,
                          const gk_packed *sides, gk_outcome *outcome) {
    integer_job job = {gk_product_of(block, sides, planes_in_panel(block, format)),
                       {sides[GK_A].terms, sides[GK_B].terms}};
    if (format->fragments) return gk_launch_fragments(call, block, bit_jobs(block, job));
    if (block->loop == GK_BITS_LOOP && gk_suits_gap_tiles(block)) {
        gk_block whole = *block;
        if (call->engine == GK_BITS) whole.spare = 0; // So that tests reach them with few rows.
        const gk_tiling tiling = gk_tiling_of(call, &whole);
        if (tiling.splits == 1) return gk_launch_gap_tiles(call, tiling, bit_jobs(block, job));
    }

    // Any other tile makes one limb of one sum. Where a pair has several, those meet in memory.
    const bool several = block->metric.sums > 1 || block->loop == GK_TABLE_LOOP;
    gk_pass pass(call, block, plan_launch(call, *block));
    GK_TRY(pass.begin(several && block->epilogue.kind != GK_ACCUMULATE));
    switch (block->loop) {
    case GK_BITS_LOOP: GK_TRY(launch<true>(call, pass.tiling, bit_jobs(block, job))); break;
    case GK_TABLE_LOOP: GK_TRY(launch_tables(call, block, pass.tiling, job)); break;
    case GK_SHORT_SQUARE_LOOP: GK_TRY(launch_shorts(call, pass.tiling, job)); break;
    default: gk_add_term(&job.product, 0, 0); GK_TRY(launch<false>(call, pass.tiling, {{job}}));
    }
    return pass.end(outcome);
}

const gk_cuda_loop gk_integer_loop = {complete_format, gk_find_code_frame, pack, multiply};
