// The driver carries out a plan. It prepares two operands, walks their blocks of pairs, has the
// back end pack and multiply each, and hands the distances to a consumer.
#pragma once

#include "core/distance/operand/operand.h"
#include "core/distance/plan/plan.h"

typedef struct gk_consumer gk_consumer;

// What takes the distances: a matrix, or lists of neighbours. Each function gets the epilogue of
// the block whose first pair is (row, column).
struct gk_consumer {
    // Says where the block's distances go.
    gk_status (*open)(gk_consumer *self, int64_t row, int64_t column, gk_epilogue *epilogue);
    // Follows once the block's work is queued, and may walk it again. May be NULL.
    gk_status (*close)(gk_consumer *self, int64_t row, int64_t column, gk_epilogue *epilogue);
    // Forgets the block's distances so far, since a pass gave up and is to be repeated. NULL if the
    // next pass overwrites them.
    gk_status (*undo)(gk_call *call, const gk_epilogue *epilogue);
};

// The pairs (i, j) of a rectangle with j >= i + skip.
typedef struct {
    int64_t row, rows, column, columns;
    int64_t skip; // GK_ALL_PAIRS for a rectangle.
} gk_region;

typedef struct {
    gk_call *call;
    gk_operand *operands[2]; // By gk_side, as are the arrays below.
    gk_space *space;
    gk_job job;
    gk_result result;
    gk_plan plan;
    // For whatever the operands do not have on the back end.
    gk_cursor cursors[2];
    gk_double_buffer maps[2], totals[2], weights;
    double *sums[2]; // The two tiers of a block's unfinished sums (block.c).
    bool started;
    bool many_values; // An alphabet has overflowed, so no later block tries one.
} gk_driver;

// driver.c

// Plans the blocks of a job whose device is chosen. Close follows on any outcome.
gk_status gk_driver_open(gk_driver *driver, gk_call *call, gk_operand *const operands[2],
                         const gk_result *result);
// Frees its working memory. The plan stands, so it can walk again.
void gk_driver_close(gk_driver *driver);

// Takes the region's blocks to the consumer, a band at a time and from left to right.
gk_status gk_walk(gk_driver *driver, gk_consumer *consumer, gk_region region);

// These bring to the back end a span of one side with its rows' maps, and the span's weights.
gk_status gk_driver_fetch(gk_driver *driver, gk_side side, gk_span span, gk_rows *rows);
gk_status gk_driver_weights(gk_driver *driver, gk_span span, const double **weights);

// prepare.c

// In place of gk_driver_open, for operands that no driver has prepared yet. Has them hold what
// would otherwise travel twice, gives them the totals and the maps that the metric asks for, and
// may give their space a faster formula. If it `compares` them and they prove equal, the driver
// takes `b` for both.
gk_status gk_driver_prepare(gk_driver *driver, gk_call *call, gk_operand *const operands[2],
                            const gk_result *result, bool compares);

// block.c: takes the block of pairs at (row, column) through all features, to the epilogue.
gk_status gk_driver_compute(gk_driver *driver, const gk_consumer *consumer, int64_t row,
                            int64_t column, const gk_epilogue *epilogue);
