// Brings spans of a matrix to the back end, as rows that kernels can read.
#pragma once

#include "core/distance/problem.h"
#include "core/ferry.h"

// Starts zeroed, but for `matrix` and the projection.
typedef struct {
    const gk_matrix *matrix;
    const double *projection; // On the back end; or NULL.
    int64_t projected_features;

    gk_ferry values, mask;
    gk_wide *projected;
    gk_span held; // What `rows` shows.
    gk_rows rows;
} gk_reader;

// The bytes that one stored element takes on the back end once fetched: 0 if it is there already.
int64_t gk_fetch_bytes(const gk_call *call, const gk_matrix *matrix);

bool gk_reader_holds(const gk_reader *reader, gk_span span);

// The rows stay valid until a span that is not held is fetched.
gk_status gk_reader_fetch(gk_call *call, gk_reader *reader, gk_span span, gk_rows *rows);

void gk_reader_close(gk_call *call, gk_reader *reader);
