// The driver carries out a plan: it walks the blocks, fetches and packs their rows, has the back
// end multiply them, and falls back to a safer loop when a guard gives up.
#pragma once

#include "core/distance/driver/packed.h"
#include "core/distance/operand/operand.h"
#include "core/distance/plan/plan.h"

typedef struct {
    gk_call *call;
    const gk_job *job; // Points to `own_job`, whose metric may be given a faster formula.
    gk_job own_job;
    gk_plan plan;
    gk_operand operands[2]; // By gk_side.
    // Both operands hold the same values: the job says so, or gk_driver_compare has found it.
    bool self;
    gk_packed_cache packed;
    gk_double_buffer weights, projection;
    double *sums[2]; // The two levels of a block's unfinished sums (block.c).
    bool started;
} gk_driver;

// driver.c

// Plans the blocks of a job whose device is chosen. Close follows on any outcome.
gk_status gk_driver_open(gk_driver *driver, gk_call *call, const gk_job *job,
                         const gk_result *result);
void gk_driver_close(gk_driver *driver);

// These bring to the back end a span of one side with its rows' maps, and the span's weights.
gk_status gk_driver_fetch(gk_driver *driver, gk_side side, gk_span span, gk_rows *rows);
gk_status gk_driver_weights(gk_driver *driver, gk_span span, const double **weights);

// Gives the epilogue the totals of its rows and columns, if the finish needs them.
gk_status gk_driver_totals(gk_driver *driver, int64_t row, int64_t column, gk_epilogue *epilogue);

// Sets `self` if the two sides turn out to be equal.
gk_status gk_driver_compare(gk_driver *driver);

// keep.c: loads whole each operand that the plan would read again, if it fits, and plans anew.
gk_status gk_driver_keep(gk_driver *driver, const gk_result *result);

// normalise.c: gives each operand the maps and totals that the metric asks for. If it
// `reformulates`, the job's metric may become another formula for the same distance.
gk_status gk_driver_normalise(gk_driver *driver, bool reformulates);

// block.c: takes the block of pairs at (row, column) through all features, to the epilogue.
gk_status gk_driver_compute(gk_driver *driver, int64_t row, int64_t column,
                            const gk_epilogue *given);
