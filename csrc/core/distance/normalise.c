// Finds the map that centres or scales each row, for the metrics that compare such rows.
#include <float.h>
#include <string.h>

#include "core/distance/pairs.h"

// A GPU gives a row to one warp, and cannot be interrupted until that is done.
enum { MOST_FEATURES = 1 << 22 };

// Moments of a band of rows. Both sides cut features alike, so equal rows get equal maps.
typedef struct {
    gk_moments *total, *part; // On the host.
    gk_moments *resident;
} workspace;

static gk_status measure(gk_pairs *pairs, gk_side *side, gk_span span, const workspace *work) {
    gk_call *call = pairs->call;
    const int64_t features = pairs->problem->metric.features, doubles = 3 * span.rows;
    const gk_array from = gk_dense(work->resident, GK_F64, call->device, 1, &doubles);
    const gk_array to = gk_dense(work->part, GK_F64, GK_HOST, 1, &doubles);
    memset(work->total, 0, (size_t)span.rows * sizeof(gk_moments));
    for (span.feature = 0; span.feature < features; span.feature += span.features) {
        span.features = gk_min(gk_min(pairs->cut.features, MOST_FEATURES), features - span.feature);
        gk_rows rows;
        const double *weights;
        GK_TRY(gk_pairs_fetch(pairs, side, span, &rows));
        GK_TRY(gk_pairs_weights(pairs, span, &weights));
        GK_TRY(
            call->backend->distance->measure(call, &rows, span.features, weights, work->resident));
        GK_TRY(call->backend->memory->copy(call, &to, &from, NULL));
        for (int64_t i = 0; i < span.rows; i++) {
            work->total[i].first += work->part[i].first;
            work->total[i].second += work->part[i].second;
            work->total[i].negatives += work->part[i].negatives;
        }
        GK_TRY(gk_poll(call));
    }
    return GK_OK;
}

// From the moments about a first estimate of the mean, to its correction and the spread.
static void centre(gk_row_map *map, gk_moments moments, double weight) {
    map->residual = moments.first / weight;
    const double spread = moments.second - moments.first * map->residual;
    map->scale = spread <= 8 * DBL_EPSILON * moments.second ? 0 : spread; // A constant row.
}

static double inverse_root(double squares) {
    return squares > 0 && isfinite(squares) ? 1 / sqrt(squares) : NAN;
}

// Leaves the sum of squares, about the mean if `preparation` centres, in each map's scale; or for
// GK_UNIT_SUM the finished map.
static gk_status map_band(gk_pairs *pairs, gk_side *side, gk_preparation preparation, gk_span band,
                          const workspace *work) {
    const double weight = pairs->problem->metric.total_weight;
    gk_row_map *maps = side->maps + band.row;
    for (int64_t i = 0; i < band.rows; i++) maps[i] = (gk_row_map){0, 0, 1};
    GK_TRY(measure(pairs, side, band, work));
    for (int64_t i = 0; i < band.rows; i++) {
        const gk_moments moments = work->total[i];
        if (preparation == GK_UNIT_LENGTH)
            maps[i].scale = moments.second;
        else if (preparation != GK_UNIT_SUM)
            maps[i].shift = moments.first / weight;
        else if (moments.negatives > 0 || moments.first == 0)
            maps[i].shift = 1; // No distribution: leave a negative value for the step to find.
        else
            maps[i].scale = 1 / moments.first;
    }
    if (preparation == GK_UNIT_LENGTH || preparation == GK_UNIT_SUM) return GK_OK;
    GK_TRY(measure(pairs, side, band, work));
    for (int64_t i = 0; i < band.rows; i++) centre(maps + i, work->total[i], weight);
    return GK_OK;
}

static gk_status map_side(gk_pairs *pairs, gk_side *side, gk_preparation preparation) {
    gk_call *call = pairs->call;
    const int64_t rows = side->reader.matrix->values.shape[0];
    const int64_t band = side == &pairs->a ? pairs->cut.rows : pairs->cut.columns;
    const int64_t bytes = band * (int64_t)sizeof(gk_moments);
    workspace work = {0};
    GK_TRY(gk_allocate_host(call, 2 * bytes, &work.total));
    work.part = work.total + band;
    gk_status status = gk_allocate(call, bytes, &work.resident);
    for (int64_t row = 0; status == GK_OK && row < rows; row += band)
        status = map_band(pairs, side, preparation, (gk_span){row, gk_min(band, rows - row), 0, 0},
                          &work);
    gk_release(call, work.resident);
    gk_release_host(call, work.total);
    return status;
}

static gk_status normalise_side(gk_pairs *pairs, gk_side *side) {
    const gk_preparation preparation = pairs->problem->metric.preparation;
    const int64_t rows = side->reader.matrix->values.shape[0];
    GK_TRY(gk_allocate_host(pairs->call, rows * (int64_t)sizeof(gk_row_map), &side->maps));
    GK_TRY(map_side(pairs, side, preparation));
    if (preparation == GK_UNIT_SUM) return GK_OK;
    for (int64_t i = 0; i < rows; i++)
        side->maps[i].scale = preparation == GK_CENTRED ? 1 : inverse_root(side->maps[i].scale);
    return GK_OK;
}

gk_status gk_pairs_normalise(gk_pairs *pairs) {
    if (pairs->problem->metric.preparation <= GK_TRUTH) return GK_OK;
    GK_TRY(normalise_side(pairs, &pairs->b));
    if (!pairs->self) return normalise_side(pairs, &pairs->a);
    pairs->a.maps = pairs->b.maps;
    return GK_OK;
}

gk_status gk_spread(gk_call *call, const gk_problem *problem, gk_row_map *rows) {
    const int64_t count = problem->b.values.shape[0];
    if (count == 0) return GK_OK;
    const gk_array like = gk_dense(rows, GK_F64, GK_HOST, 0, NULL);
    GK_TRY(gk_pairs_begin(call, problem, (double)count, &like, 0));
    gk_pairs pairs;
    gk_status status = gk_pairs_open(&pairs, call, problem, false, (gk_demand){0});
    pairs.b.maps = rows; // Lent, so not for closing to release.
    if (status == GK_OK) status = map_side(&pairs, &pairs.b, GK_CENTRED);
    pairs.b.maps = NULL;
    gk_pairs_close(&pairs);
    return status;
}
