// Rows of any type and strides into panels (gk_packing). Padding rows hold harmless values, and a
// last word of codes is filled up with GK_NO_CODE.
#pragma once

#include "cpu/distance/simd/lines.h"
#include "cpu/distance/simd/vectors.h"

typedef struct {
    const gk_block *block;
    const gk_rows *rows;
    int64_t features;
    const double *weights; // For codes: a feature of weight 0 is packed as padding. Or NULL.
    char *panels;
} packing;

enum { LINES_AHEAD = 8 };

// A whole row; empty beyond the last.
GK_INLINE line row_line(const packing *job, int64_t row) {
    return (line){job->rows, row, 0, row < job->rows->count ? job->features : 0, false};
}

GK_INLINE line feature_line(const packing *job, int64_t feature) {
    return (line){job->rows, 0, feature, feature < job->features ? job->rows->count : 0, true};
}

// A line as values of `item` bytes, padded to `padded` of them.
GK_INLINE const char *read_items(const packing *job, bool down, int64_t index, int64_t item,
                                 int64_t padded, void *buffer) {
    const gk_block *block = job->block;
    const line at = down ? feature_line(job, index) : row_line(job, index);
    prefetch(down ? feature_line(job, index + LINES_AHEAD) : row_line(job, index + LINES_AHEAD));
    const void *values = buffer;
    if (at.count > 0 && item == 8) values = read_doubles(&block->metric, &at, buffer);
    if (at.count > 0 && item == 4) values = read_floats(&block->metric, &at, buffer);
    if (at.count > 0 && item == 1) read_codes(&block->metric, &at, block->lowest, buffer);
    if (at.count > 0 && item == 1 && job->weights)
        for (int64_t i = 0; i < at.count; i++)
            ((uint8_t *)buffer)[i] |= job->weights[down ? index : i] == 0 ? GK_NO_CODE : 0;
    if (at.count == padded) return values;
    if (values != buffer) memcpy(buffer, values, at.count * item);
    memset((char *)buffer + at.count * item, item == 1 ? GK_NO_CODE : 0,
           (padded - at.count) * item);
    return buffer;
}

// Transposes a square of 16 bytes a side, from `offset` in each of `lines`.
GK_INLINE void transpose_square(int64_t word, const char *const *lines, int64_t offset, char *to) {
    typedef uint32_t four __attribute__((vector_size(16)));
    typedef uint64_t two __attribute__((vector_size(16)));
    two rows[4];
    for (int64_t r = 0; r < 16 / word; r++) memcpy(rows + r, lines[r] + offset, 16);
    if (word == 4) {
        const four a = (four)rows[0], b = (four)rows[1], c = (four)rows[2], d = (four)rows[3];
        rows[0] = (two)(four){a[0], b[0], a[1], b[1]};
        rows[1] = (two)(four){c[0], d[0], c[1], d[1]};
        rows[2] = (two)(four){a[2], b[2], a[3], b[3]};
        rows[3] = (two)(four){c[2], d[2], c[3], d[3]};
    }
    for (int64_t k = 0; k < 16 / word; k++) {
        const two column = {rows[k & 2][k & 1], rows[(k & 2) + 1][k & 1]};
        memcpy(to + k * 2 * VECTOR, &column, 16);
    }
}

GK_INLINE void pack_along(const packing *job, int64_t item, int64_t word) {
    const int64_t panel = VECTOR / word * 2, side = 16 / word, count = job->rows->count;
    const int64_t words = gk_ceil_div(job->features * item, word);
    _Alignas(VECTOR) double buffers[4][GK_RUN_BYTES / 8];
    for (int64_t row = 0; row < gk_round_up(count, panel); row += side) {
        const char *lines[4];
        for (int64_t r = 0; r < side; r++)
            lines[r] = read_items(job, false, row + r, item, words * word / item, buffers[r]);
        char *to = job->panels + (row / panel * words * panel + row % panel) * word;
        int64_t k = 0;
        for (; k + side <= words; k += side)
            transpose_square(word, lines, k * word, to + k * panel * word);
        for (; k < words; k++)
            for (int64_t r = 0; r < side; r++)
                memcpy(to + (k * panel + r) * word, lines[r] + k * word, word);
    }
}

// Makes words of `granule` codes, one from each line.
GK_INLINE void interleave(int64_t granule, int64_t count, const uint8_t (*lines)[GK_MOST_ROWS],
                          uint8_t *restrict to) {
    for (int64_t i = 0; i < count; i++)
        for (int64_t g = 0; g < granule; g++) to[i * granule + g] = lines[g][i];
}

GK_INLINE void pack_down(const packing *job, int64_t item, int64_t word) {
    const int64_t panel = VECTOR / word * 2, granule = word / item, count = job->rows->count;
    const int64_t words = gk_ceil_div(job->features, granule), padded = gk_round_up(count, panel);
    _Alignas(VECTOR) double buffer[GK_MOST_ROWS];
    _Alignas(VECTOR) uint8_t codes[8][GK_MOST_ROWS];
    for (int64_t k = 0; k < words; k++) {
        const char *from = (const char *)buffer;
        if (item == 1) {
            for (int64_t g = 0; g < granule; g++)
                read_items(job, true, k * granule + g, 1, padded, codes[g]);
            interleave(granule, padded, codes, (uint8_t *)buffer);
        } else {
            from = read_items(job, true, k, item, padded, buffer);
        }
        for (int64_t row = 0; row < padded; row += panel) {
            char *to = job->panels + (row * words + k * panel) * word;
            store(to, load(from + row * word));
            store(to + VECTOR, load(from + row * word + VECTOR));
        }
    }
}

GK_INLINE void pack_words(const packing *job, int64_t item, int64_t word) {
    if (gk_reads_down(job->rows, job->features))
        pack_down(job, item, word);
    else
        pack_along(job, item, word);
}

static void pack_codes(const packing *job) {
    pack_words(job, 1, 8);
}

// Squeezes up to eight words of a panel of codes into one word of a plane: each gives one bit of
// every byte.
GK_INLINE void squeeze(const uint8_t *members, const char *codes, int64_t words, uint64_t selected,
                       char *to) {
    for (int64_t half = 0; half < 2; half++) {
        bytes bits = {0};
        for (int64_t k = 0; k < words; k++)
            bits += bits + look_up(members, (bytes)load(codes + (2 * k + half) * VECTOR));
        store(to + half * VECTOR, (longs)bits & selected);
    }
}

// The bits, in squeeze's order, of those of up to 64 features whose weight is not 0.
static uint64_t selected_bits(const double *weights, int64_t features) {
    uint64_t bits = 0;
    for (int64_t k = 0; k < features; k++)
        bits |= (uint64_t)(weights[k] != 0) << (k % 8 * 8 + (features - 1) / 8 - k / 8);
    return bits;
}

// Turns a word of each of a panel's rows into eight vectors, each with one byte of every row.
GK_INLINE void spread_bytes(const uint8_t *restrict words, uint8_t *restrict to) {
    for (int64_t row = 0; row < VECTOR; row++)
        for (int64_t byte = 0; byte < 8; byte++) to[byte * VECTOR + row] = words[8 * row + byte];
}

static void pack_bits(const packing *job, const gk_packing *layout, const uint32_t *sets) {
    enum { PANEL = 2 * DOUBLES }; // Of the codes. A panel of bits may be several of them.
    const int64_t planes = layout->planes, panel = layout->panel;
    _Alignas(VECTOR) char codes[64 * GK_MOST_ROWS];
    uint8_t members[GK_ALL_PLANES][GK_MAX_CODES];
    for (int64_t plane = 0; plane < planes; plane++)
        for (int code = 0; code < GK_MAX_CODES; code++)
            members[plane][code] = sets[plane] >> code & 1;

    const int64_t padded = gk_round_up(job->rows->count, PANEL);
    const int64_t words = gk_ceil_div(job->features, 64);
    const int64_t piece = gk_min(GK_MOST_ROWS / padded * 64, GK_RUN_BYTES);
    for (int64_t first = 0; first < job->features; first += piece) {
        const gk_rows rows = gk_subrows(*job->rows, 0, job->rows->count, first);
        const int64_t features = gk_min(piece, job->features - first);
        const int64_t depth = gk_ceil_div(features, 8);
        pack_codes(&(packing){job->block, &rows, features, NULL, codes});
        uint64_t selected[GK_RUN_BYTES / 64];
        for (int64_t k = 0; k < features; k += 64)
            selected[k / 64] =
                job->weights ? selected_bits(job->weights + first + k, gk_min(64, features - k))
                             : UINT64_MAX;
        for (int64_t top = 0; top < padded; top += panel) {
            _Alignas(VECTOR) char squeezed[8 * VECTOR] = {0};
            for (int64_t plane = 0; plane < planes; plane++) {
                char *to =
                    job->panels + 8 * (top * planes * words + (plane * words + first / 64) * panel);
                for (int64_t k = 0; k < depth; k += 8, to += 8 * panel) {
                    for (int64_t row = top; row < gk_min(top + panel, padded); row += PANEL)
                        squeeze(members[plane], codes + (row * depth + k * PANEL) * 8,
                                gk_min(8, depth - k),
                                sets[plane] & GK_UNWEIGHTED ? UINT64_MAX : selected[k / 8],
                                layout->by_byte ? squeezed + 8 * (row - top) : to);
                    if (layout->by_byte) spread_bytes((const uint8_t *)squeezed, (uint8_t *)to);
                }
            }
        }
    }
}

static void pack_thin(const packing *job) {
    for (int64_t row = 0; row < job->rows->count; row++) {
        double *to = (double *)job->panels + row * job->features;
        const void *values = read_items(job, false, row, 8, job->features, to);
        if (values != to) memcpy(to, values, job->features * sizeof *to);
    }
}

static void pack(const gk_block *block, const gk_packing *layout, const uint32_t *sets,
                 const gk_rows *rows, int64_t features, const double *weights, char *panels) {
    const packing job = {block, rows, features, weights, panels};
    if (sets)
        pack_bits(&job, layout, sets);
    else if (layout->panel == 1)
        pack_thin(&job);
    else if (layout->item == 8)
        pack_words(&job, 8, 8);
    else if (layout->item == 4)
        pack_words(&job, 4, 4);
    else if (layout->word == 4)
        pack_words(&job, 1, 4);
    else
        pack_codes(&job);
}
