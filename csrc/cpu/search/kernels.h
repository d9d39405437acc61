// The screen's kernels, which are compiled once for each instruction set (simd/screen.h).
//
// Both sides are packed as [panel][word][row]. A panel of queries is what a microkernel keeps in
// registers against one panel of rows, which is two vectors of words.
#pragma once

#include "core/distance/search/scan_bits.h"

// A strip is some queries against one panel of rows. Its pairs are numbered query by query.
enum { GK_STRIP_QUERIES = 64, GK_STRIP_PAIRS = GK_STRIP_QUERIES * 32, GK_MOST_PANEL_QUERIES = 8 };

typedef struct {
    _Alignas(64) float scores[GK_STRIP_PAIRS];
    // By gk_side: the pairs that are within the limit of their query, and of their row.
    int64_t counts[2];
    uint16_t hits[2][GK_STRIP_PAIRS + 2]; // Two more are written than are counted.

    // What is asked for. The first query and the first position are multiples of their panels.
    bool two_way; // Also find the queries that are candidates of the rows.
    int64_t query, queries, position;
} gk_strip;

typedef struct {
    int64_t panel; // Of rows; a power of two.
    // Rounds and packs `row`, which is a lone one with its map, or padding if it has no `count`.
    gk_rounding (*pack)(const gk_screen *screen, const gk_screen_side *side, int64_t position,
                        const gk_rows *row);
    void (*screen)(const gk_screen *screen, gk_strip *strip);
} gk_screen_kernels;
