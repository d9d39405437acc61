// An operand: one input's rows x features, wherever they live, and what is known of them so far.
#pragma once

#include "core/distance/distance.h"
#include "core/double_buffer.h"

// The profile of rows [first, end) over one span of features.
typedef struct {
    int64_t first, end;
    gk_profile profile;
} gk_inspected;

// Starts zeroed, except for the first three fields.
typedef struct {
    const gk_matrix *matrix;
    const gk_metric *metric;
    const double *projection; // On the back end; or NULL.
    gk_row_map *maps;         // On the host, for every row; or NULL.

    gk_row_totals *totals; // The same.

    gk_inspected *inspected; // On the host, for each of the first `spans` spans of features.
    int64_t spans, span_features;

    gk_double_buffer value_buffers, mask_buffers, map_buffers, total_buffers;
    gk_wide *projected;
    char *kept;   // The whole matrix (driver/keep.c); or NULL.
    bool strays;  // Some value has been found that has no two-bit code.
    gk_span held; // What `rows` shows.
    gk_rows rows;
} gk_operand;

// The bytes that one stored element takes on the back end once fetched: 0 if it is there already.
double gk_fetch_bytes(const gk_call *call, const gk_matrix *matrix);

// Whether a matrix in host memory seems to be one that travels as two-bit codes.
bool gk_travels_narrowed(const gk_call *call, const gk_metric *metric, const gk_matrix *matrix);

gk_array gk_span_of(const gk_array *array, gk_span span);
gk_rows gk_rows_of_array(const gk_array *array);

// A span's values where they lie, or as a store gives them.
gk_status gk_read_span(const gk_matrix *matrix, gk_span span, gk_array *block);

// Brings `count` doubles from the host, unless the back end can read them where they are.
gk_status gk_fetch_doubles(gk_call *call, gk_double_buffer *buffers, const void *host,
                           int64_t count, const void **resident);

bool gk_operand_holds(const gk_operand *operand, gk_span span);

// Brings a span to the back end, without maps. `rows` stays valid until a span outside `held` is
// fetched.
gk_status gk_operand_fetch(gk_call *call, gk_operand *operand, gk_span span, gk_rows *rows);

// Makes room to remember what inspections find, for each span of `span_features` features.
gk_status gk_operand_remember(gk_call *call, gk_operand *operand, int64_t span_features);

bool gk_operand_has_inspected(const gk_operand *operand, gk_span span);

// Widens `profile` to cover the fetched span `rows`, reading it only if it has not been inspected.
gk_status gk_operand_inspect(gk_call *call, gk_operand *operand, gk_span span, const gk_rows *rows,
                             gk_profile *profile);

// Leaves the maps and totals to their owner.
void gk_operand_close(gk_call *call, gk_operand *operand);
