// A prepared operand: one input's rows, and all that has been made of them on the back end.
//
// Operands are the only input of the driver and of the searches. Each thing is made when it is
// first needed, and then serves every later block, sample and search.
#pragma once

#include "core/distance/distance.h"
#include "core/distance/operand/packed.h"
#include "core/distance/operand/vector.h"

// What the two operands of a job are prepared for, and share.
typedef struct {
    gk_metric metric; // The job's, or a faster formula for the same distance.
    gk_vector weights, projection;
    // Findings by gk_side, since they were last read: on the back end, if any were asked for there,
    // and on the host.
    gk_findings *found, known[2];
} gk_space;

// One span of an operand's values on the back end. Starts zeroed, but for its side.
typedef struct {
    gk_side side;
    gk_span span;
    gk_rows rows; // Without maps.
    bool plain;   // The values are not to travel as two-bit codes.
    bool inspected;
    gk_profile profile;
    gk_double_buffer values, mask;
    gk_wide *projected;
} gk_cursor;

// Some rows as the screen packs them (search/screen.c).
typedef struct {
    char *memory;
    char *copy; // Of the rows themselves, if each did not lie together.
    int64_t first;
} gk_rounded_rows;

typedef struct {
    gk_matrix matrix;
    gk_space *space;
    // All its values, if `matrix.held`. Otherwise each user streams them through a cursor of its
    // own, and this has at most their profile.
    gk_cursor whole;
    gk_vector totals, maps;
    gk_packed_cache packed; // Only that of `b` is used, and it keeps the packed rows of both sides.
    gk_rounded_rows rounded;
} gk_operand;

typedef struct {
    gk_space space;
    gk_operand own[2];
    gk_operand *sides[2]; // By gk_side. They are the same if both hold the same values.
} gk_operands;

// Reads nothing yet. `operands` must then stay where it is until it is closed.
void gk_operands_open(gk_operands *operands, const gk_job *job);
void gk_operands_close(gk_call *call, gk_operands *operands);

// The job between two operands, as the plan takes it.
gk_job gk_job_of(gk_operand *const sides[2]);

static inline gk_span gk_all_of(const gk_operand *operand) {
    return (gk_span){0, operand->matrix.values.shape[0], 0, operand->space->metric.features};
}

// Makes a view of one row in `stride`, with all that is known of them. Close follows on any
// outcome.
gk_status gk_operand_sample(gk_call *call, const gk_operand *of, int64_t stride,
                            gk_operand *sample);

// Frees its values, which are then streamed again; its rounded rows; or all that it has.
void gk_operand_drop(gk_call *call, gk_operand *operand);
void gk_operand_drop_rounded(gk_call *call, gk_operand *operand);
void gk_operand_close(gk_call *call, gk_operand *operand);

// The cursor that has, or is to have, the values of an operand that streams through `own`.
static inline gk_cursor *gk_cursor_of(gk_operand *operand, gk_cursor *own) {
    return operand->matrix.held ? &operand->whole : own;
}

// Where kernels note their findings about a side.
gk_status gk_findings_of(gk_call *call, gk_space *space, gk_side side, gk_findings **found);

// Waits for all that has been noted about both sides, and starts afresh.
gk_status gk_read_findings(gk_call *call, gk_space *space, gk_findings found[2]);

// Has the profile of some rows noted among a side's findings.
gk_status gk_inspect_rows(gk_call *call, gk_space *space, gk_side side, const gk_rows *rows,
                          int64_t features);

// The profile of both cursors' values. Those that were not inspected yet are, with one read-back.
gk_status gk_inspect_cursors(gk_call *call, gk_space *space, gk_cursor *const cursors[2],
                             gk_profile *profile);

// weights.c

// Gives the metric the range of a few of its weights, which is enough to choose a device by.
void gk_guess_weights(gk_job *job);

// Places and checks the job's weights, and gives the metric their range, unless that is done.
gk_status gk_weigh(gk_call *call, gk_job *job);

// fetch.c: how values travel to the back end.

// The bytes that one stored element takes on the back end once fetched: 0 if it is there already.
double gk_fetch_bytes(const gk_call *call, const gk_matrix *matrix);

// Whether a matrix in host memory seems to be one that travels as two-bit codes.
bool gk_travels_narrowed(const gk_call *call, const gk_metric *metric, const gk_matrix *matrix);

gk_rows gk_rows_of_array(const gk_array *array);

// Gives a span's rows, without maps. Unless the operand is held, they come through the cursor, and
// stay valid until a span outside this one is fetched through it.
gk_status gk_operand_fetch(gk_call *call, gk_operand *operand, gk_cursor *cursor, gk_span span,
                           gk_rows *rows);
void gk_cursor_close(gk_call *call, gk_cursor *cursor);

typedef enum {
    GK_AS_FETCHED, // In one piece, as any span is.
    GK_AS_VALUES,  // Never as codes.
    GK_AS_CODES,   // As two-bit codes. If some value has none, the operand is left as it was.
} gk_holding;

// What an operand takes when it is held as values or as codes.
int64_t gk_held_bytes(const gk_call *call, const gk_matrix *matrix, gk_holding how);

// Brings all its values to the back end for good, reading about `piece_bytes` of a store at a time.
gk_status gk_operand_hold(gk_call *call, gk_operand *operand, gk_holding how, int64_t piece_bytes);
