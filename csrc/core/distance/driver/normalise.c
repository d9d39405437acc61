// What must be known of whole rows before any pair is formed: the maps that centre or scale them,
// and the totals that a finish needs. What this finds can allow a faster formula (plan/formula.c).
#include <float.h>
#include <string.h>

#include "core/distance/driver/driver.h"

// A GPU cannot be interrupted while it measures, so longer rows are taken in parts.
enum { MOST_FEATURES = 1 << 22 };

enum { MOMENT_DOUBLES = 4 };
static_assert(sizeof(gk_moments) == MOMENT_DOUBLES * sizeof(double), "they are copied as doubles");

// One reading of an operand, band by band.
typedef struct {
    gk_driver *driver;
    gk_side side;
    gk_profile *profile; // Collects the range of the values, until one is not whole; or NULL.
    // Takes each row's moments, about its map's shift if it has a map; or NULL to measure nothing.
    void (*take)(const gk_metric *metric, gk_operand *operand, int64_t row, gk_moments moments);
    gk_moments *total, *part; // Of a band, on the host.
    gk_moments *resident;
} reading;

static int64_t rows_of(const gk_driver *driver, gk_side side) {
    return driver->operands[side].matrix->values.shape[0];
}

// Both sides cut features alike, so equal rows get equal moments.
static gk_status measure_span(const reading *work, gk_span span, const gk_rows *rows) {
    gk_driver *driver = work->driver;
    gk_call *call = driver->call;
    const int64_t doubles = MOMENT_DOUBLES * span.rows;
    const gk_array from = gk_dense(work->resident, GK_F64, call->device, 1, &doubles);

    const double *weights;
    GK_TRY(gk_driver_weights(driver, span, &weights));
    for (int64_t first = 0; first < span.features; first += MOST_FEATURES) {
        const gk_rows piece = gk_subrows(*rows, 0, rows->count, first);
        GK_TRY(call->backend->distance->measure(call, &driver->job->metric, &piece,
                                                gk_min(MOST_FEATURES, span.features - first),
                                                weights ? weights + first : NULL, work->resident));
        const bool joins = span.feature + first > 0;
        const gk_array to =
            gk_dense(joins ? work->part : work->total, GK_F64, GK_HOST, 1, &doubles);
        GK_TRY(call->backend->memory->copy(call, &to, &from, NULL));
        for (int64_t i = 0; joins && i < span.rows; i++)
            gk_join_moments(work->total + i, work->part + i);
        GK_TRY(gk_poll(call));
    }
    return GK_OK;
}

static gk_status read_band(const reading *work, gk_span span) {
    gk_driver *driver = work->driver;
    gk_operand *operand = &driver->operands[work->side];
    const int64_t features = driver->job->metric.features;
    if (features == 0) memset(work->total, 0, (size_t)span.rows * sizeof(gk_moments));
    for (span.feature = 0; span.feature < features; span.feature += span.features) {
        span.features = gk_min(driver->plan.features, features - span.feature);
        if (!work->take && !work->profile->whole) break;
        gk_rows rows;
        GK_TRY(gk_driver_fetch(driver, work->side, span, &rows));
        if (work->profile)
            GK_TRY(gk_operand_inspect(driver->call, operand, span, &rows, work->profile));
        GK_TRY(work->take ? measure_span(work, span, &rows) : gk_poll(driver->call));
    }
    for (int64_t i = 0; work->take && i < span.rows; i++)
        work->take(&driver->job->metric, operand, span.row + i, work->total[i]);
    return GK_OK;
}

static gk_status read_operand(reading work) {
    gk_call *call = work.driver->call;
    const int64_t rows = rows_of(work.driver, work.side);
    const int64_t band = work.side == GK_A ? work.driver->plan.rows : work.driver->plan.columns;
    const int64_t bytes = band * (int64_t)sizeof(gk_moments);
    GK_TRY(gk_allocate_host(call, 2 * bytes, &work.total));
    work.part = work.total + band;
    gk_status status = gk_allocate(call, bytes, &work.resident);
    for (int64_t row = 0; status == GK_OK && row < rows; row += band)
        status = read_band(&work, (gk_span){row, gk_min(band, rows - row), 0, 0});
    gk_release(call, work.resident);
    gk_release_host(call, work.total);
    return status;
}

// Loops over the operands count down from GK_B to this, so they skip `a` if it is the same as `b`.
static int last_side(const gk_driver *driver) {
    return driver->self ? GK_B : GK_A;
}

static gk_status read_operands(reading work) {
    for (int side = GK_B; side >= last_side(work.driver); side--) {
        work.side = (gk_side)side;
        GK_TRY(read_operand(work));
    }
    return GK_OK;
}

static double inverse_root(double squares) {
    return squares > 0 && isfinite(squares) ? 1 / sqrt(squares) : NAN;
}

static double weight_of(const gk_metric *metric, gk_moments of) {
    return metric->skips ? of.weight : metric->weights.total;
}

// Formulas that divide by a row's sum are valid only if the row has no negative value. A row that
// has one is marked with a sum of -1.
static void take_totals(const gk_metric *metric, gk_operand *operand, int64_t row, gk_moments of) {
    const bool divides = metric->preparation <= GK_TRUTH || metric->preparation == GK_UNIT_SUM;
    const double sum = !divides ? of.first : of.negatives > 0 ? -1 : fabs(of.first);
    operand->totals[row] =
        (gk_row_totals){.sum = sum, .squares = of.second, .mean = of.first / weight_of(metric, of)};
}

// `of` has the moments about a first estimate of the mean. This sets the map's residual to the
// error of that estimate, and its scale to the sum of squares about the corrected mean.
static void take_spread(const gk_metric *metric, gk_operand *operand, int64_t row, gk_moments of) {

    gk_row_map *map = operand->maps + row;
    map->residual = of.first / weight_of(metric, of);
    const double spread = of.second - of.first * map->residual;
    map->scale = spread <= 8 * DBL_EPSILON * of.second ? 0 : spread; // A constant row.
}

static gk_status measure_totals(gk_driver *driver, gk_profile *profile) {
    for (int side = GK_B; side >= last_side(driver); side--)
        GK_TRY(gk_allocate_host(driver->call,
                                rows_of(driver, side) * (int64_t)sizeof(gk_row_totals),
                                &driver->operands[side].totals));
    return read_operands((reading){.driver = driver, .profile = profile, .take = take_totals});
}

// Turns the totals into maps. Except for GK_UNIT_SUM, `scale` is left holding the row's sum of
// squares, which `normalise` turns into a factor.
static gk_status make_maps(gk_driver *driver, gk_preparation preparation) {
    const bool centres = preparation == GK_CENTRED || preparation == GK_CENTRED_UNIT_LENGTH;
    // Squares about the mean can be had from those about 0, unless that would cancel too much.
    const double least_share = driver->plan.single ? 1e-6 : 0.125;
    bool cancels = preparation == GK_CENTRED || driver->job->metric.skips;
    for (int side = GK_B; side >= last_side(driver); side--) {
        gk_operand *operand = &driver->operands[side];
        const int64_t rows = rows_of(driver, side);
        GK_TRY(gk_allocate_host(driver->call, rows * (int64_t)sizeof(gk_row_map), &operand->maps));
        for (int64_t i = 0; i < rows; i++) {
            gk_row_totals *totals = operand->totals + i;
            const double mean = centres ? totals->mean : 0;
            const double spread = centres ? totals->squares - totals->sum * mean : totals->squares;
            operand->maps[i] = (gk_row_map){mean, 0, spread};
            cancels |= !(spread >= least_share * totals->squares && isfinite(spread));
            if (preparation != GK_UNIT_SUM) continue;
            if (totals->sum == 0) totals->sum = -1;
            operand->maps[i].scale = totals->sum < 0 ? 0 : 1 / totals->sum;
        }
    }
    if (!centres || !cancels) return GK_OK;
    return read_operands((reading){.driver = driver, .take = take_spread});
}

static gk_status normalise(gk_driver *driver) {
    const gk_preparation preparation = driver->job->metric.preparation;
    GK_TRY(make_maps(driver, preparation));
    if (preparation == GK_UNIT_SUM) return GK_OK;
    for (int side = GK_B; side >= last_side(driver); side--) {
        gk_row_map *maps = driver->operands[side].maps;
        for (int64_t i = 0; i < rows_of(driver, side); i++) {
            maps[i].scale = preparation == GK_CENTRED ? 1 : inverse_root(maps[i].scale);
            // A row may have no length as a whole, and yet have one on the features that it shares.
            if (driver->job->metric.skips && isnan(maps[i].scale)) maps[i] = (gk_row_map){0, 0, 1};
        }
    }
    return GK_OK;
}

// Completes the totals for gk_whole_angle.
static void find_lengths(gk_driver *driver) {
    const gk_metric *metric = &driver->job->metric;
    for (int side = GK_B; side >= last_side(driver); side--) {
        for (int64_t i = 0; i < rows_of(driver, side); i++) {
            gk_row_totals *row = driver->operands[side].totals + i;
            if (metric->preparation == GK_UNIT_LENGTH) row->sum = 0;
            row->inverse_length = inverse_root(
                gk_determinant(metric->weights.total, row->squares, row->sum, row->sum));
        }
    }
}

// Whether no row has a negative value, or a sum that float32 could not hold.
static bool totals_can_divide(const gk_driver *driver) {
    for (int side = GK_B; side >= last_side(driver); side--) {
        for (int64_t i = 0; i < rows_of(driver, side); i++) {
            const double sum = driver->operands[side].totals[i].sum;
            if (sum != 0 && (sum < 0x1p-100 || sum > 0x1p100)) return false;
        }
    }
    return true;
}

static gk_status prepare(gk_driver *driver, bool reformulates) {
    const gk_plan *plan = &driver->plan;
    const gk_job *job = driver->job;
    gk_metric *metric = &driver->own_job.metric;
    if (reformulates && gk_prefers_totals(plan, job)) {
        GK_TRY(measure_totals(driver, NULL));
        gk_metric formula;
        if (totals_can_divide(driver) && gk_totals_formula(job, &formula)) *metric = formula;
    }
    if (metric->preparation <= GK_TRUTH) return GK_OK;

    // Whole numbers may allow an exact formula. Look for them only if that would repay the
    // inspection in the best case, which is values of 0 and 1.
    const gk_profile smallest = {true, 0, 1};
    gk_profile profile = gk_empty_profile();
    profile.whole =
        reformulates && gk_prefers_exact(plan, job, &smallest, 2 * plan->rates.inspect_seconds);
    // With missing values the exact formula needs no totals, so only inspect. Otherwise one reading
    // of the rows gives both the profile and the totals.
    GK_TRY(metric->skips ? read_operands((reading){.driver = driver, .profile = &profile})
                         : measure_totals(driver, &profile));
    if (gk_prefers_exact(plan, job, &profile, 0)) {
        if (!metric->skips) find_lengths(driver);
        const gk_metric given = *metric;
        gk_exact_formula(&given, &profile, metric);
        return GK_OK;
    }
    if (metric->skips) GK_TRY(measure_totals(driver, NULL));
    return normalise(driver);
}

gk_status gk_driver_normalise(gk_driver *driver, bool reformulates) {
    GK_TRY(prepare(driver, reformulates));
    gk_operand *a = &driver->operands[GK_A], *b = &driver->operands[GK_B];
    if (!gk_needs_totals(&driver->job->metric)) {
        gk_release_host(driver->call, a->totals);
        gk_release_host(driver->call, b->totals);
        a->totals = b->totals = NULL;
    }
    if (driver->self) a->maps = b->maps, a->totals = b->totals;
    return GK_OK;
}

gk_status gk_spread(gk_call *call, const gk_job *job, gk_row_map *rows) {
    const int64_t count = job->b.values.shape[0];
    if (count == 0) return GK_OK;
    const gk_result result = {.pairs = (double)count};
    GK_TRY(gk_plan_device(call, job, &result));
    gk_driver driver;
    gk_status status = gk_driver_open(&driver, call, job, &result);
    if (status == GK_OK) status = measure_totals(&driver, NULL);
    if (status == GK_OK) status = make_maps(&driver, GK_CENTRED);
    if (status == GK_OK) memcpy(rows, driver.operands[GK_B].maps, count * sizeof *rows);
    gk_driver_close(&driver);
    return status;
}
