#include "core/distance/driver/driver.h"

gk_status gk_driver_open(gk_driver *driver, gk_call *call, gk_operand *const operands[2],
                         const gk_result *result) {
    *driver = (gk_driver){.call = call,
                          .operands = {operands[GK_A], operands[GK_B]},
                          .space = operands[GK_B]->space,
                          .job = gk_job_of(operands),
                          .result = *result,
                          .cursors = {{.side = GK_A}, {.side = GK_B}}};
    return gk_plan_blocks(call, &driver->job, result, &driver->plan);
}

void gk_driver_close(gk_driver *driver) {
    gk_call *call = driver->call;
    for (gk_side side = GK_A; side <= GK_B; side++) {
        gk_cursor_close(call, &driver->cursors[side]);
        (void)gk_buffer_close(call, &driver->maps[side], GK_OK);
        (void)gk_buffer_close(call, &driver->totals[side], GK_OK);
    }
    (void)gk_buffer_close(call, &driver->weights, GK_OK);
    gk_release(call, driver->sums[0]);
    gk_release(call, driver->sums[1]);
    driver->sums[0] = driver->sums[1] = NULL;
}

gk_status gk_driver_fetch(gk_driver *driver, gk_side side, gk_span span, gk_rows *rows) {
    gk_call *call = driver->call;
    gk_operand *operand = driver->operands[side];
    gk_cursor *cursor = &driver->cursors[side];
    // A sample may fit where the operand that it views does not.
    if (driver->plan.hold)
        GK_TRY(gk_operand_fetch(call, operand, cursor, gk_all_of(operand), rows));
    GK_TRY(gk_operand_fetch(call, operand, cursor, span, rows));
    return gk_vector_fetch(call, &operand->maps, &driver->maps[side], span.row, span.rows,
                           (void *)&rows->maps);
}

gk_status gk_driver_weights(gk_driver *driver, gk_span span, const double **weights) {
    return gk_vector_fetch(driver->call, &driver->space->weights, &driver->weights, span.feature,
                           span.features, (void *)weights);
}

static gk_status fetch_totals(gk_driver *driver, gk_side side, int64_t row, int64_t rows,
                              const gk_row_totals **totals) {
    return gk_vector_fetch(driver->call, &driver->operands[side]->totals, &driver->totals[side],
                           row, rows, (void *)totals);
}

gk_status gk_walk(gk_driver *driver, gk_consumer *consumer, gk_region region) {
    const gk_plan *plan = &driver->plan;
    const int64_t end = region.row + region.rows, columns = region.column + region.columns;
    const bool triangle = region.skip != GK_ALL_PAIRS;
    for (int64_t row = region.row; row < end; row += plan->rows) {
        gk_epilogue epilogue = {.rows = gk_min(plan->rows, end - row), .single = plan->single};
        for (int64_t column = triangle ? gk_max(row, region.column) : region.column;
             column < columns; column += epilogue.columns) {
            epilogue.columns = gk_min(plan->columns, columns - column);
            epilogue.skip = triangle ? region.skip + row - column : GK_ALL_PAIRS;
            GK_TRY(consumer->open(consumer, row, column, &epilogue));
            GK_TRY(fetch_totals(driver, GK_A, row, epilogue.rows, &epilogue.a_totals));
            GK_TRY(fetch_totals(driver, GK_B, column, epilogue.columns, &epilogue.b_totals));
            if (gk_count_pairs(epilogue.rows, epilogue.columns, epilogue.skip) > 0)
                GK_TRY(gk_driver_compute(driver, consumer, row, column, &epilogue));
            if (consumer->close) GK_TRY(consumer->close(consumer, row, column, &epilogue));
        }
    }
    return GK_OK;
}
