// The elementwise tile loop, which knows neither types nor metrics.
#include "cpu/distance/tiling.h"
#include "cpu/pool.h"

// One side of a block. If several tiles share its rows, it is packed ahead, as [run][panel];
// otherwise each tile packs what it needs just before use.
typedef struct {
    const gk_rows *rows;
    const uint32_t *sets;
    int64_t padded;
    char *packed;
} side;

// One run of some rows.
typedef struct {
    const char *data;
    int64_t stride; // From a panel to the next.
    int64_t ahead;  // From this run to the next, if the side is packed ahead.
} panels;

// One split of one tile, followed by its sums.
typedef struct {
    int64_t tile, first;
    double sums[];
} partial;

typedef struct {
    gk_call *call;
    const gk_block *block;
    gk_cpu_tiling tiling;
    side a, b;
    int64_t batch;  // Tiles in a task, when each is one split.
    char *partials; // Otherwise, one for each task of a wave.
    int64_t partial_bytes, partial_count;
    gk_wide *totals; // Of the tile whose splits are being joined.
} tile_loop;

static void pack_run(const tile_loop *work, const side *from, int64_t row, int64_t count,
                     int64_t first, char *to) {
    const gk_cpu_tiling *tiling = &work->tiling;
    const gk_rows rows = gk_subrows(*from->rows, row, count, first);
    tiling->kernels->pack(work->block, &tiling->layout, from->sets, &rows,
                          gk_min(tiling->run, work->block->features - first),
                          work->block->weights ? work->block->weights + first : NULL, to);
}

// Where a side that is packed ahead keeps the run from feature `first`, for the rows from `row`.
static char *packed_at(const tile_loop *work, const side *from, int64_t row, int64_t first) {
    const gk_packing *layout = &work->tiling.layout;
    const int64_t features = gk_min(work->tiling.run, work->block->features - first);
    return from->packed + from->padded * gk_packed_bytes(layout, first) +
           row * gk_packed_bytes(layout, features);
}

typedef struct {
    const tile_loop *work;
    const side *from;
} packing;

// A cell's rows are features, in whole runs, and its columns are rows of the side.
static void pack_cell(void *context, gk_cell cell) {
    const packing *task = context;
    const tile_loop *work = task->work;
    for (int64_t first = cell.row; first < cell.row + cell.rows; first += work->tiling.run)
        pack_run(work, task->from, cell.column, cell.columns, first,
                 packed_at(work, task->from, cell.column, first));
}

// Packs a side ahead if that fits in `*allowance`, and takes it out.
static gk_status pack_ahead(gk_call *call, const tile_loop *work, side *from, int64_t *allowance) {
    const int64_t features = work->block->features, count = from->rows->count;
    const int64_t bytes = from->padded * gk_packed_bytes(&work->tiling.layout, features);
    if (bytes == 0 || bytes > *allowance) return GK_OK;
    *allowance -= bytes;
    GK_TRY(gk_allocate(call, bytes, &from->packed));
    const int64_t height =
        features < 256 || gk_reads_down(from->rows, features) ? GK_MOST_ROWS : 32;
    const gk_grid grid = {features, count, gk_round_up((1 << 16) / height, work->tiling.run),
                          height};
    return gk_parallel_in_cells(call, gk_threads_for_values(call, count * features), grid,
                                pack_cell, &(packing){work, from});
}

// Tiles are numbered row by row. Returns whether this one has a wanted pair.
static bool find_tile(const tile_loop *work, int64_t index, double *sums, gk_cpu_tile *tile) {
    const gk_cpu_tiling *tiling = &work->tiling;
    const int64_t row = index / tiling->across * tiling->rows;
    const int64_t column = index % tiling->across * tiling->columns;
    *tile = (gk_cpu_tile){.row = row,
                          .column = column,
                          .rows = gk_min(tiling->rows, work->block->a.count - row),
                          .columns = gk_min(tiling->columns, work->block->b.count - column),
                          .area = tiling->rows * tiling->columns,
                          .pitch = tiling->columns,
                          .sums = sums};
    return column + tile->columns > row + work->block->epilogue.skip;
}

// The run from feature `first`, packed into `scratch` unless it is to be had already.
static panels fetch(const tile_loop *work, const side *from, int64_t row, int64_t count,
                    int64_t first, char *scratch) {
    const gk_packing *layout = &work->tiling.layout;
    const gk_rows *rows = from->rows;
    if (layout->panel == 1 && gk_needs_no_packing(&work->block->metric, rows))
        return (panels){gk_subrows(*rows, row, count, first).data, rows->row_stride, 0};
    const int64_t features = gk_min(work->tiling.run, work->block->features - first);
    const int64_t row_bytes = gk_packed_bytes(layout, features), stride = layout->panel * row_bytes;
    if (from->packed)
        return (panels){packed_at(work, from, row, first), stride, from->padded * row_bytes};
    pack_run(work, from, row, count, first, scratch);
    return (panels){scratch, stride, 0};
}

// Adds the run from feature `first` to the tile's sums, given its two sides' panels.
static void add_run(const tile_loop *work, const gk_cpu_tile *tile, int64_t first, panels a,
                    panels b) {
    const gk_block *block = work->block;
    const gk_cpu_tiling *tiling = &work->tiling;
    const gk_packing *layout = &tiling->layout;
    const int64_t words =
        gk_ceil_div(gk_min(tiling->run, block->features - first), layout->granule);
    const int64_t plane_bytes = words * layout->word * layout->panel;
    const bool at_once = layout->panel == 1 && block->epilogue.skip == GK_ALL_PAIRS;
    const int64_t taken = at_once ? tile->columns : gk_panels_at_once(layout);
    gk_run run = {.column_bytes = b.stride,
                  .panel_bytes = a.stride,
                  .a_ahead = a.ahead,
                  .b_ahead = b.ahead,
                  .count = block->metric.sums,
                  .area = tile->area,
                  .pitch = tile->pitch,
                  .weights = block->weights ? block->weights + first : gk_ones,
                  .p = gk_exponent_of(block->metric.p)};
    for (int64_t j = 0; j < tile->columns; j += run.columns, b.data += taken * b.stride) {
        run.columns = gk_min(taken * layout->panel, tile->columns - j);
        const int64_t end = tile->column + j + run.columns;
        run.rows = gk_min(tile->rows, end - block->epilogue.skip - tile->row);
        int64_t offset = 0;
        for (const gk_plane_group *group = tiling->groups;
             group < tiling->groups + tiling->group_count; group++) {
            run.a = a.data + offset;
            run.b = b.data + offset;
            run.words = group->planes * words;
            run.sums = tile->sums + group->sum * tile->area + j;
            run.factor = group->factor;
            group->kernel(&run);
            offset += group->planes * plane_bytes;
        }
    }
}

// Sets the tile's sums to those of the split from feature `start`. Returns how many terms that was.
static int64_t sum_split(const tile_loop *work, const gk_cpu_tile *tile, int64_t start) {
    _Alignas(64) char scratch[GK_TILE_BYTES];
    const gk_cpu_tiling *tiling = &work->tiling;
    const int64_t end = gk_min(start + tiling->split, work->block->features);
    const bool diagonal = tiling->alike && tile->row == tile->column && tile->rows <= tile->columns;
    char *const after_b =
        scratch + tiling->columns * gk_packed_bytes(&tiling->layout, gk_min(tiling->run, end));
    const int64_t used = gk_min(gk_round_up(tile->rows, GK_STRIP), tiling->rows) * tile->pitch;
    for (int which = 0; which < work->block->metric.sums; which++)
        memset(tile->sums + which * tile->area, 0, used * sizeof(double));

    const bool watches_range = work->block->metric.may_leave_range && tiling->layout.item == 8;
    if (watches_range) (void)gk_has_left_range();
    for (int64_t first = start; first < end; first += tiling->run) {
        const panels b = fetch(work, &work->b, tile->column, tile->columns, first, scratch);
        const panels a =
            diagonal ? b : fetch(work, &work->a, tile->row, tile->rows, first, after_b);
        add_run(work, tile, first, a, b);
    }
    if (watches_range) gk_cpu_keep_in_range(work->block, tile, start, end);
    if (work->block->guarded && tiling->layout.item == 4)
        gk_cpu_settle_doubts(tiling->kernels, work->block, tile, start, end);
    return gk_wanted_pairs(tile, work->block->epilogue.skip) * (end - start);
}

static void tiles_task(void *context, int64_t index) {
    const tile_loop *work = context;
    _Alignas(64) double sums[work->tiling.rows * work->tiling.columns * work->block->metric.sums];
    const int64_t end = gk_min((index + 1) * work->batch, work->tiling.down * work->tiling.across);
    int64_t terms = 0;
    for (int64_t at = index * work->batch; at < end; at++) {
        gk_cpu_tile tile;
        if (!find_tile(work, at, sums, &tile)) continue;
        terms += sum_split(work, &tile, 0);
        work->tiling.kernels->apply_epilogue(&work->block->metric, &work->block->epilogue, &tile);
    }
    gk_advance(work->call, terms);
}

static gk_status compute_whole_tiles(gk_call *call, tile_loop *work, int threads) {
    const gk_cpu_tiling *tiling = &work->tiling;
    const double task_seconds = fmin(gk_cpu.batch_seconds, tiling->seconds / (16 * threads));
    work->batch = 1 + (int64_t)(task_seconds / tiling->split_seconds);
    return gk_parallel(call, threads, gk_ceil_div(tiling->down * tiling->across, work->batch),
                       tiles_task, work);
}

static partial *partial_at(const tile_loop *work, int64_t index) {
    return (partial *)(work->partials + index * work->partial_bytes);
}

static void split_task(void *context, int64_t index) {
    const tile_loop *work = context;
    partial *split = partial_at(work, index);
    gk_cpu_tile tile;
    find_tile(work, split->tile, split->sums, &tile);
    gk_advance(work->call, sum_split(work, &tile, split->first));
}

static void join_powers(const gk_metric *metric, gk_wide *total, double sum) {
    if (gk_can_add(metric, total->high, sum))
        gk_wide_add(total, sum);
    else
        *total = (gk_wide){gk_join_powers(metric, gk_wide_value(*total), sum), 0};
}

// Adds a strip of a split to the totals, and emits it if the split is its tile's last.
static void join_strip(const tile_loop *work, partial *split, int64_t row) {
    const gk_metric *metric = &work->block->metric;
    gk_cpu_tile strip;
    find_tile(work, split->tile, split->sums + row * work->tiling.columns, &strip);
    strip.row += row;
    strip.rows = gk_min(GK_STRIP, strip.rows - row);
    const int64_t used = strip.rows * strip.pitch;
    const bool last = split->first + work->tiling.split >= work->block->features;
    for (int which = 0; which < metric->sums; which++) {
        gk_wide *to = work->totals + which * strip.area + row * strip.pitch;
        double *sums = strip.sums + which * strip.area;
        if (split->first == 0)
            for (int64_t i = 0; i < used; i++) to[i] = (gk_wide){sums[i], 0};
        else if (metric->step == GK_MAX && which == 0)
            for (int64_t i = 0; i < used; i++) to[i].high = gk_join(GK_MAX, 0, to[i].high, sums[i]);
        else if (metric->may_leave_range && which == 0)
            for (int64_t i = 0; i < used; i++) join_powers(metric, to + i, sums[i]);
        else
            for (int64_t i = 0; i < used; i++) gk_wide_add(to + i, sums[i]);
        if (last)
            for (int64_t i = 0; i < used; i++) sums[i] = gk_wide_value(to[i]);
    }
    if (last) work->tiling.kernels->apply_epilogue(metric, &work->block->epilogue, &strip);
}

static void join_task(void *context, int64_t index) {
    const tile_loop *work = context;
    for (int64_t at = 0; at < work->partial_count; at++)
        join_strip(work, partial_at(work, at), index * GK_STRIP);
}

// Sums up to `wave` splits at a time, and then joins them in order.
static gk_status compute_splits(gk_call *call, tile_loop *work, int threads, int64_t wave) {
    const int64_t tiles = work->tiling.down * work->tiling.across;
    const int64_t strips = gk_ceil_div(work->tiling.rows, GK_STRIP);
    work->totals = (gk_wide *)partial_at(work, wave);
    int64_t index = 0, first = 0;
    while (index < tiles) {
        int64_t count = 0;
        while (count < wave && index < tiles) {
            gk_cpu_tile tile;
            if (first < work->block->features && find_tile(work, index, NULL, &tile)) {
                *partial_at(work, count++) = (partial){index, first};
                first += work->tiling.split;
            } else {
                index++, first = 0;
            }
        }
        GK_TRY(gk_parallel(call, threads, count, split_task, work));
        work->partial_count = count;
        GK_TRY(gk_parallel(call, threads, strips, join_task, work));
        GK_TRY(gk_poll(call));
    }
    return GK_OK;
}

static gk_status compute(gk_call *call, tile_loop *work) {
    const gk_block *block = work->block;
    const gk_cpu_tiling *tiling = &work->tiling;
    const int threads = gk_threads_for(call, tiling->seconds);
    // What the planner has set aside. The thin layout may be wider than the one that it expects.
    const bool thin = tiling->layout.panel == 1;
    const int64_t row_bytes =
        thin ? block->features / 8 : gk_packed_bytes(&tiling->layout, block->features);
    int64_t allowance = block->spare + (work->a.padded + work->b.padded) * row_bytes;

    int64_t wave = 0;
    if (block->features > tiling->split) {
        const int64_t sums = tiling->rows * tiling->columns * block->metric.sums;
        work->partial_bytes = gk_round_up((int64_t)sizeof(partial) + sums * 8, 64);
        // The totals take the room of two partials.
        wave = gk_min(16 * (int64_t)threads, allowance / work->partial_bytes - 2);
    }
    if (wave > 0) {
        allowance -= (wave + 2) * work->partial_bytes;
        GK_TRY(gk_allocate(call, (wave + 2) * work->partial_bytes, &work->partials));
    } else { // Only short rows leave no room for partials, and they do not need splitting.
        work->tiling.split = block->features;
    }
    if (tiling->down > 1 && !thin) GK_TRY(pack_ahead(call, work, &work->b, &allowance));
    if (tiling->alike && work->b.packed)
        work->a = work->b;
    else if (tiling->across > 1 && !thin)
        GK_TRY(pack_ahead(call, work, &work->a, &allowance));
    return wave > 0 ? compute_splits(call, work, threads, wave)
                    : compute_whole_tiles(call, work, threads);
}

static gk_status elementwise(gk_call *call, const gk_block *block, gk_outcome *outcome) {
    tile_loop work;
    const gk_cpu_tiling *tiling = &work.tiling;
    gk_cpu_plan_tiles(call, block, &work.tiling);
    if (tiling->layout.panel == 1) outcome->loop = GK_DOUBLE_LOOP;
    work.call = call;
    work.block = block;
    work.partials = NULL;
    work.a = (side){&block->a, tiling->bits ? tiling->sets[0] : NULL,
                    gk_round_up(block->a.count, tiling->layout.panel), NULL};
    work.b = (side){&block->b, tiling->bits ? tiling->sets[1] : NULL,
                    gk_round_up(block->b.count, tiling->layout.panel), NULL};
    const gk_status status = compute(call, &work);
    if (work.a.packed != work.b.packed) gk_release(call, work.a.packed);
    gk_release(call, work.b.packed);
    gk_release(call, work.partials);
    return status;
}

gk_status gk_cpu_multiply(gk_call *call, const gk_block *block, const gk_format *format,
                          const gk_packed *sides, gk_outcome *outcome) {
    (void)format, (void)sides; // Each loop packs its own rows.
    if (block->a.count == 0 || block->b.count == 0) return GK_OK;
    // Progress shows within the block, and is then left for the driver to count as a whole.
    const int64_t done = call->done;
    const gk_status status = gk_cpu_prefers_product(call, block)
                                 ? gk_cpu_product(call, block, outcome)
                                 : elementwise(call, block, outcome);
    call->done = done;
    return status;
}
