// The fused walk: tiles of queries x rows go through the screen, in rounds.
//
// While bounds tighten, no two tiles of a round share a query, so lists need no locks. A query's
// rounds do not depend on the threads, and so neither does the moment of giving up.
#include "core/distance/search/visits.h"
#include "cpu/pool.h"
#include "cpu/search/search.h"

enum {
    TILE_BYTES = 1 << 18, // Of a tile's packed rows, which stay in the second cache.
    LEAST_BLOCKS = 64,    // Of a symmetric walk; a round has half as many tiles.
    ABREAST = 64,         // The tiles of a round, for one strip of queries with fixed bounds.
    LISTS_IN_TASK = 32,
};

typedef struct {
    gk_candidates lists;
    const gk_screen_kernels *kernels;
    int64_t queries, rows; // The positions that are not padding.
    int64_t down, across;  // The queries and the rows of a tile.
    int64_t blocks, round; // How many blocks of `down` queries there are; the current round.
    int64_t abreast;       // The tiles that each block has in a round.
    bool symmetric;
    int64_t measured;
} walker;

static gk_loop loop_of(gk_screen_kind kind) {
    return kind == GK_COARSE_SCREEN ? GK_BYTE_SQUARE_LOOP
           : kind == GK_HALF_SCREEN ? GK_SHORT_SQUARE_LOOP
           : kind == GK_BYTE_SCREEN ? GK_BYTE_ABS_LOOP
                                    : GK_BITS_LOOP;
}

double gk_cpu_screen_rate(const gk_call *call, gk_screen_kind kind) {
    const gk_cpu_kernels *kernels = gk_kernels_of(call);
    if (!kernels->screens[kind]) return 0;
    if (gk_is_of_squares(kind)) return kernels->rates.byte_product;
    return kernels->rates.of[loop_of(kind)] * (double)gk_value_bits(kind) / 8;
}

// Takes block `index` of the queries through `count` rows from `first` on.
static void screen_tile(walker *work, int64_t index, int64_t first, int64_t count, bool mutual) {
    const int64_t last_query = gk_min((index + 1) * work->down, work->queries);
    const int64_t last_row = gk_min(first + count, work->rows);
    int64_t measured = 0;
    gk_strip strip;
    strip.two_way = mutual && work->lists.k;
    for (strip.query = index * work->down; strip.query < last_query;
         strip.query += GK_STRIP_QUERIES) {
        strip.queries = gk_min(GK_STRIP_QUERIES, last_query - strip.query);
        for (strip.position = first; strip.position < last_row;
             strip.position += work->kernels->panel) {
            work->kernels->screen(work->lists.screen, &strip);
            measured += gk_list_hits(&work->lists, &strip, work->kernels->panel, mutual);
        }
    }
    gk_add_atomically(&work->measured, measured);
}

// In a symmetric walk, round r pairs the blocks whose numbers add up to r, as in a tournament.
static void tile_task(void *context, int64_t tile) {
    walker *work = context;
    const int64_t index = tile % work->blocks;
    const int64_t block = work->symmetric ? (work->round + work->blocks - index) % work->blocks
                                          : work->round * work->abreast + tile / work->blocks;
    if (work->symmetric && block < index) return;
    screen_tile(work, index, block * work->across, work->across, work->symmetric && block != index);
}

// A round takes the next panels of a block's list of visits, as long as any of its limits admits
// them.
static void visit_task(void *context, int64_t index) {
    walker *work = context;
    const gk_screen *screen = work->lists.screen;
    const int64_t each = work->across / GK_SCREEN_PANEL,
                  end = gk_min((work->round + 1) * each, screen->visits.lengths[index]);
    for (int64_t at = work->round * each; at < end; at++) {
        const gk_neighbour next = gk_list_entries(&screen->visits, index)[at];
        int64_t query = index * work->down, last = query + work->down;
        while (query < last &&
               gk_size_admitted(screen->limits[query], screen->queries.low[query]) < next.distance)
            query++;
        if (query == last) return;
        screen_tile(work, index, next.index * GK_SCREEN_PANEL, GK_SCREEN_PANEL, false);
    }
}

static void settle_task(void *lists, int64_t query) {
    gk_settle_list(lists, query);
}

static void cut_tiles(walker *work, int threads) {
    const int64_t row_bytes = work->lists.screen->k_tiles * GK_SCREEN_K_TILE;
    work->across = gk_round_up(TILE_BYTES / row_bytes, GK_SCREEN_PANEL);
    work->abreast = 1;
    if (work->symmetric) {
        const int64_t share = gk_ceil_div(work->rows, LEAST_BLOCKS);
        work->down = work->across = gk_min(work->across, gk_round_up(share, GK_SCREEN_PANEL));
    } else if (work->lists.screen->visits.count) {
        work->down = GK_SCREEN_PANEL;
    } else if (!work->lists.k && work->queries <= GK_STRIP_QUERIES) {
        work->down = GK_STRIP_QUERIES, work->abreast = ABREAST;
    } else {
        const int64_t share = gk_ceil_div(work->queries, threads);
        work->down = gk_min(gk_round_up(share, GK_MOST_PANEL_QUERIES), GK_STRIP_QUERIES);
    }
    work->blocks = gk_ceil_div(work->queries, work->down);
}

gk_status gk_cpu_fuse(gk_call *call, const gk_screen *screen, gk_fused_walk *walk,
                      const gk_selection *selection) {
    walker work = {.lists = {{gk_kernels_of(call), screen}, screen, selection, walk->k, walk->ends},
                   .kernels = gk_kernels_of(call)->screens[screen->kind],
                   .queries = screen->queries.given.count,
                   .rows = gk_min(walk->panels * GK_SCREEN_PANEL, screen->rows.given.count),
                   .symmetric = walk->symmetric};
    for (int64_t query = 0; query < screen->queries.positions; query++)
        gk_open_list(&work.lists, query);
    cut_tiles(&work, call->threads);

    const double queries = (double)work.queries, rate = gk_cpu_screen_rate(call, screen->kind);
    const double pair_seconds = (double)(screen->k_tiles * GK_SCREEN_K_TILE) / rate;
    const int64_t width = work.across * work.abreast, tiles = work.blocks * work.abreast;
    for (; work.round * width < work.rows; work.round++) {
        const int64_t rows = gk_min(width, work.rows - work.round * width);
        const double pairs = queries * (double)rows;
        work.measured = 0;
        GK_TRY(gk_parallel(call, gk_threads_for(call, pairs * pair_seconds), tiles,
                           screen->visits.count ? visit_task : tile_task, &work));
        walk->credit += pairs * walk->earning - (double)work.measured;
        if (walk->credit < 0) return GK_OK;
        gk_advance(call, work.queries * rows * screen->metric.features);
        GK_TRY(gk_poll(call));
    }
    call->loops |= 1U << loop_of(screen->kind);
    const double seconds =
        queries * (double)walk->k * gk_measuring_seconds(screen->metric.features);
    return gk_parallel_in_batches(call, gk_threads_for(call, seconds), work.queries, LISTS_IN_TASK,
                                  settle_task, &work.lists);
}
