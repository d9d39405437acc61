// Prepares the operands for a walk. What must be known of whole rows is found in one pass on the
// back end and stays there; only the findings come home, to choose a formula (plan/formula.c).
#include "core/distance/driver/driver.h"

// A GPU cannot be interrupted while it measures, so longer rows are taken in parts.
enum { MOST_FEATURES = 1 << 22 };

// Loops over the operands count down from GK_B to this, so they skip `a` if it is `b`.
static int last_side(const gk_driver *driver) {
    return driver->operands[GK_A] == driver->operands[GK_B] ? GK_B : GK_A;
}

static int64_t rows_of(const gk_driver *driver, gk_side side) {
    return driver->operands[side]->matrix.values.shape[0];
}

// Holds a side outside the plan's shares of memory, if the job can still be planned beside it.
static gk_status try_keeping(gk_driver *driver, gk_side side, gk_holding how) {
    gk_operand *operand = driver->operands[side];
    if (operand->matrix.held) return GK_OK;
    gk_job job = driver->job;
    gk_matrix *matrix = side == GK_A ? &job.a : &job.b;
    matrix->kept_bytes = gk_held_bytes(driver->call, matrix, how);
    matrix->held = true;
    if (job.self) job.a = job.b;
    gk_plan plan;
    if (gk_plan_blocks(driver->call, &job, &driver->result, &plan) != GK_OK || plan.crowded)
        return GK_OK;
    GK_TRY(gk_operand_hold(driver->call, operand, how, plan.pack_bytes));
    if (!operand->matrix.held) return GK_OK;
    operand->matrix = *matrix;
    driver->job = job;
    driver->plan = plan;
    return GK_OK;
}

static gk_status hold_operands(gk_driver *driver) {
    gk_call *call = driver->call;
    const gk_job *job = &driver->job;
    for (int side = GK_B; side >= last_side(driver); side--) {
        if (!gk_rereads(call, job, &driver->plan, side)) continue;
        // A store is kept as plain values if they fit. Two-bit codes are smaller, but if some value
        // turned out to have no code, the chunks before it would have been decoded for nothing.
        const gk_matrix *matrix = &driver->operands[side]->matrix;
        if (matrix->read && !matrix->bed) GK_TRY(try_keeping(driver, side, GK_AS_VALUES));
        GK_TRY(try_keeping(driver, side, GK_AS_CODES));
    }
    for (int side = GK_B; side >= last_side(driver); side--) {
        gk_operand *operand = driver->operands[side];
        if (driver->plan.hold || (!job->projection && gk_fetch_bytes(call, &operand->matrix) == 0))
            GK_TRY(gk_operand_hold(call, operand, GK_AS_FETCHED, 0));
    }
    if (driver->plan.features < job->metric.features) return GK_OK;
    return gk_vector_hold(call, &driver->space->weights, job->metric.features);
}

static gk_rows mask_of(const gk_rows *rows) {
    return (gk_rows){.count = rows->count,
                     .type = GK_BOOL,
                     .data = rows->mask,
                     .row_stride = rows->mask_row_stride,
                     .feature_stride = rows->mask_feature_stride};
}

static gk_status compare_span(gk_driver *driver, gk_span span, bool *equal) {
    gk_call *call = driver->call;
    const gk_distance_ops *ops = call->backend->distance;
    gk_rows a, b;
    GK_TRY(gk_driver_fetch(driver, GK_B, span, &b));
    GK_TRY(gk_driver_fetch(driver, GK_A, span, &a));
    const gk_rows a_mask = mask_of(&a), b_mask = mask_of(&b);
    gk_findings *noted, found[2];
    GK_TRY(gk_findings_of(call, driver->space, GK_B, &noted));
    GK_TRY(ops->compare(call, &a, &b, span.features, noted));
    if (a.mask) GK_TRY(ops->compare(call, &a_mask, &b_mask, span.features, noted));
    GK_TRY(gk_read_findings(call, driver->space, found));
    *equal = !found[GK_B].differs;
    return gk_poll(call);
}

static gk_status compare_operands(gk_driver *driver) {
    const gk_job *job = &driver->job;
    const gk_plan *plan = &driver->plan;
    const int64_t rows = rows_of(driver, GK_A), features = job->metric.features;
    if (job->self || features == 0 || rows != rows_of(driver, GK_B) ||
        job->a.mask.ndim != job->b.mask.ndim)
        return GK_OK;
    // Equal values are not equal rows if one input's gap is the other's number.
    if (islessgreater(gk_sentinel_of(&job->metric, job->a.values.type),
                      gk_sentinel_of(&job->metric, job->b.values.type)))
        return GK_OK;
    const int64_t height = plan->hold ? rows : gk_min(plan->rows, plan->columns);
    bool equal = true; // Unequal inputs nearly always differ in their first row.
    if (!plan->hold) GK_TRY(compare_span(driver, (gk_span){0, 1, 0, plan->features}, &equal));
    for (int64_t row = 0; equal && row < rows; row += height)
        for (int64_t feature = 0; equal && feature < features; feature += plan->features)
            GK_TRY(compare_span(driver,
                                (gk_span){row, gk_min(height, rows - row), feature,
                                          gk_min(plan->features, features - feature)},
                                &equal));
    if (equal) driver->operands[GK_A] = driver->operands[GK_B];
    return GK_OK;
}

// One pass over the operands, which measures every row.
typedef struct {
    gk_driver *driver;
    bool inspects;       // It finds their profiles as well.
    bool about_mean;     // It follows another, whose maps hold the rows' means.
    gk_moments *scratch; // Room for some rows' moments, twice, and for their totals and maps.
} pass;

// Both sides cut features alike, so equal rows get equal moments.
static gk_status measure_rows(const pass *work, gk_side side, gk_span span, gk_summary summary) {
    gk_driver *driver = work->driver;
    gk_call *call = driver->call;
    const gk_distance_ops *ops = call->backend->distance;
    const int64_t features = summary.metric.features;
    GK_TRY(gk_findings_of(call, driver->space, side, &summary.found));
    do {
        span.features = gk_min(driver->plan.features, features - span.feature);
        gk_rows rows;
        const double *weights;
        GK_TRY(gk_driver_fetch(driver, side, span, &rows));
        GK_TRY(gk_driver_weights(driver, span, &weights));
        summary.centres = rows.maps = work->about_mean ? rows.maps : NULL;
        if (work->inspects)
            GK_TRY(gk_inspect_rows(call, driver->space, side, &rows, span.features));
        for (int64_t first = 0; first < gk_max(span.features, 1); first += MOST_FEATURES) {
            const gk_rows part = gk_subrows(rows, 0, rows.count, first);
            const int64_t count = gk_min(MOST_FEATURES, span.features - first);
            summary.first = span.feature + first == 0;
            summary.last = span.feature + first + count == features;
            if (span.row > 0 || !summary.first) GK_TRY(gk_checkpoint(call));
            GK_TRY(ops->measure(call, &summary.metric, &part, count,
                                weights ? weights + first : NULL, work->scratch));
            GK_TRY(ops->summarise(call, &summary));
        }
        span.feature += span.features;
    } while (span.feature < features);
    return GK_OK;
}

// Where kernels write a vector's items from `row` on: in place, or else to `scratch`.
static void *target_of(const gk_vector *vector, int64_t row, void *scratch) {
    return !vector->data ? NULL : vector->resident ? vector->data + row * vector->width : scratch;
}

static gk_status send_home(gk_call *call, const gk_vector *vector, gk_span span,
                           const void *items) {
    if (!vector->data || vector->resident) return GK_OK;
    return gk_copy_words(call, vector->data + span.row * vector->width, GK_HOST, items,
                         call->device, span.rows * vector->width);
}

static gk_status measure_operand(const pass *work, gk_side side) {
    gk_driver *driver = work->driver;
    const gk_operand *operand = driver->operands[side];
    const int64_t height = side == GK_A ? driver->plan.rows : driver->plan.columns;
    gk_row_totals *totals = (gk_row_totals *)(work->scratch + 2 * height);
    for (int64_t row = 0; row < rows_of(driver, side); row += height) {
        const gk_span span = {row, gk_min(height, rows_of(driver, side) - row), 0, 0};
        const gk_summary summary = {.metric = driver->job.metric,
                                    .rows = span.rows,
                                    .single = driver->plan.single,
                                    .part = work->scratch,
                                    .earlier = work->scratch + height,
                                    .totals = target_of(&operand->totals, row, totals),
                                    .maps = target_of(&operand->maps, row, totals + height)};
        GK_TRY(measure_rows(work, side, span, summary));
        GK_TRY(send_home(driver->call, &operand->totals, span, summary.totals));
        GK_TRY(send_home(driver->call, &operand->maps, span, summary.maps));
    }
    return GK_OK;
}

static gk_status measure(pass work) {
    gk_driver *driver = work.driver;
    gk_call *call = driver->call;
    const int64_t row_bytes = 2 * sizeof(gk_moments) + sizeof(gk_row_totals) + sizeof(gk_row_map);
    GK_TRY(gk_allocate(call, gk_max(driver->plan.rows, driver->plan.columns) * row_bytes,
                       &work.scratch));
    gk_status status = GK_OK;
    for (int side = GK_B; status == GK_OK && side >= last_side(driver); side--)
        status = measure_operand(&work, side);
    gk_release(call, work.scratch);
    return status;
}

static gk_status make_room(gk_driver *driver) {
    const bool resident = driver->plan.holds_totals || gk_reads_host(driver->call);
    for (int side = GK_B; side >= last_side(driver); side--) {
        gk_operand *operand = driver->operands[side];
        operand->totals = (gk_vector){.width = sizeof(gk_row_totals) / 8, .resident = resident};
        operand->maps = (gk_vector){.width = sizeof(gk_row_map) / 8, .resident = resident};
        GK_TRY(gk_vector_allocate(driver->call, &operand->totals, rows_of(driver, side)));
        if (gk_maps_rows(&driver->job.metric))
            GK_TRY(gk_vector_allocate(driver->call, &operand->maps, rows_of(driver, side)));
    }
    return GK_OK;
}

// For braycurtis and the metrics of overlap, which one sum serves if no value is negative.
static gk_status try_totals_formula(gk_driver *driver) {
    const gk_metric *metric = &driver->job.metric;
    gk_findings found[2] = {0};
    gk_metric formula;
    GK_TRY(make_room(driver));
    GK_TRY(measure((pass){.driver = driver}));
    if (metric->finish == GK_RATIO || !gk_is_selection(metric)) // Else the totals are counts.
        GK_TRY(gk_read_findings(driver->call, driver->space, found));
    if (!found[GK_A].indivisible && !found[GK_B].indivisible &&
        gk_totals_formula(&driver->job, &formula))
        driver->job.metric = formula;
    return GK_OK;
}

// Gives the job the exact formula, if the operands' profiles allow it and it is faster.
static gk_status try_exact_formula(gk_driver *driver) {
    gk_cursor *const cursors[2] = {&driver->operands[GK_A]->whole, &driver->operands[GK_B]->whole};
    const gk_metric given = driver->job.metric;
    gk_profile profile;
    GK_TRY(gk_inspect_cursors(driver->call, driver->space, cursors, &profile));
    if (gk_prefers_exact(&driver->plan, &driver->job, &profile, 0))
        gk_exact_formula(&given, &profile, &driver->job.metric);
    return GK_OK;
}

static gk_status find_maps(gk_driver *driver) {
    const gk_plan *plan = &driver->plan;
    const gk_metric *metric = &driver->job.metric;
    // Whole numbers may allow an exact formula. Look for them only if that would repay the
    // inspection in the best case, which is values of 0 and 1.
    bool inspects = gk_prefers_exact(plan, &driver->job, &(gk_profile){true, 0, 1},
                                     2 * plan->rates.inspect_seconds);
    // With missing values that formula needs no totals, so rows that are at hand are not measured.
    if (inspects && metric->skips && driver->operands[GK_A]->matrix.held &&
        driver->operands[GK_B]->matrix.held) {
        GK_TRY(try_exact_formula(driver));
        if (!gk_maps_rows(metric)) return GK_OK;
        inspects = false;
    }

    // Squares about the mean can be had from those about 0, unless that cancels too much.
    const bool centres = gk_centres(metric);
    const bool again = centres && (metric->preparation == GK_CENTRED || metric->skips);
    gk_findings found[2] = {0};
    GK_TRY(make_room(driver));
    GK_TRY(measure((pass){.driver = driver, .inspects = inspects}));
    if (inspects || centres != again) GK_TRY(gk_read_findings(driver->call, driver->space, found));
    for (int side = GK_B; inspects && side >= last_side(driver); side--) {
        driver->operands[side]->whole.profile = gk_profile_of(found + side);
        driver->operands[side]->whole.inspected = true;
    }
    if (inspects) GK_TRY(try_exact_formula(driver));
    if (!gk_maps_rows(metric) || !(again || found[GK_A].cancels || found[GK_B].cancels))
        return GK_OK;
    return measure((pass){.driver = driver, .about_mean = true});
}

// Plans the job, beside whatever a screen has left its operands holding if that leaves room.
static gk_status open_beside_held(gk_driver *driver, gk_call *call, gk_operand *const operands[2],
                                  const gk_result *result) {
    const gk_status status = gk_driver_open(driver, call, operands, result);
    if (!operands[GK_B]->matrix.kept_bytes || (status == GK_OK && !driver->plan.crowded))
        return status;
    gk_operand_drop(call, operands[GK_B]);
    return gk_driver_open(driver, call, operands, result);
}

static gk_status prepare(gk_driver *driver, bool compares) {
    GK_TRY(hold_operands(driver));
    if (compares) GK_TRY(compare_operands(driver));
    if (gk_maps_rows(&driver->job.metric)) return find_maps(driver);
    if (!gk_prefers_totals(&driver->plan, &driver->job)) return GK_OK;
    return driver->job.metric.is_dot ? find_maps(driver) : try_totals_formula(driver);
}

gk_status gk_driver_prepare(gk_driver *driver, gk_call *call, gk_operand *const operands[2],
                            const gk_result *result, bool compares) {
    gk_metric *metric = &operands[GK_B]->space->metric;
    if (!result->counted) gk_forgo_count(metric);
    GK_TRY(open_beside_held(driver, call, operands, result));
    GK_TRY(prepare(driver, compares));
    *metric = driver->job.metric;
    for (int side = GK_B; side >= GK_A; side--) {
        if (!gk_needs_totals(metric)) gk_vector_release(call, &operands[side]->totals);
        if (!gk_maps_rows(metric)) gk_vector_release(call, &operands[side]->maps);
    }
    return GK_OK;
}

static gk_status find_spread(gk_driver *driver, const gk_array *out) {
    gk_call *call = driver->call;
    const gk_operand *operand = driver->operands[GK_B];
    GK_TRY(prepare(driver, false));
    gk_array from = gk_vector_part(call, &operand->maps, 0, out->shape[0]);
    GK_TRY(call->backend->memory->copy(call, out, &from, NULL));
    from = gk_vector_part(call, &operand->totals, 0, out->shape[0]);
    from = gk_slice(&from, 1, offsetof(gk_row_totals, squares) / 8, 1);
    const gk_array to = gk_slice(out, 1, offsetof(gk_row_map, scale) / 8, 1);
    return call->backend->memory->copy(call, &to, &from, NULL);
}

gk_status gk_spread(gk_call *call, gk_job *job, const gk_array *out) {
    if (out->shape[0] == 0) return GK_OK;
    const gk_result result = {.pairs = (double)out->shape[0]};
    GK_TRY(gk_plan_device(call, job, &result, NULL, 0));
    gk_operands operands;
    gk_driver driver;
    gk_operands_open(&operands, job);
    gk_status status = gk_driver_open(&driver, call, operands.sides, &result);
    if (status == GK_OK) status = find_spread(&driver, out);
    gk_driver_close(&driver);
    gk_operands_close(call, &operands);
    return status;
}
