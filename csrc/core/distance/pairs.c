#include "core/distance/pairs.h"

#include "core/distance/engine.h"

static double elements(const gk_matrix *matrix) {
    return (double)gk_size(&matrix->values);
}

static double host_bytes(const gk_matrix *matrix) {
    const gk_array *values = &matrix->values;
    return values->device == GK_HOST ? elements(matrix) * (double)values->itemsize : 0;
}

gk_status gk_pairs_begin(gk_call *call, const gk_problem *problem, double count,
                         const gk_array *out, double result_bytes) {
    const gk_metric *metric = &problem->metric;
    const gk_array *a = &problem->a.values, *b = &problem->b.values;
    // Terms a second, on one core and on an H100. Of values, only their type is known so far.
    double cpu = 8e9 / gk_step_cost(metric), gpu = 400 * cpu;
    const gk_loop loop = gk_direct_loop(metric, a->type, b->type, out->type == GK_F32);
    if (loop == GK_FLOAT_LOOP) cpu = 20e9, gpu = 13e12;
    if (loop == GK_DOUBLE_LOOP) cpu = 10e9, gpu = 7e12;
    const bool narrow = a->itemsize == 1 && b->itemsize == 1 && metric->preparation == GK_AS_IS &&
                        (gk_is_tuned(metric->step) || metric->step == GK_UNEQUAL);
    if (!metric->weighted && (narrow || metric->preparation == GK_TRUTH)) cpu = 100e9, gpu = 100e12;

    const double terms = count * (double)metric->features, sides = problem->self ? 0 : 1;
    const double values = elements(&problem->a) + sides * elements(&problem->b);
    const gk_cost cost = {
        .cpu_seconds = terms / cpu + count * 1.5e-9 + values * 0.7e-9,
        .gpu_seconds = terms / gpu + count * 3e-12 + values * 4e-12 + 40e-6,
        .bytes_in = host_bytes(&problem->a) + sides * host_bytes(&problem->b),
        .bytes_out = out->device == GK_HOST ? result_bytes : 0,
    };
    return gk_begin(call, &cost);
}

static void demand_inputs(const gk_call *call, const gk_problem *problem, gk_demand *demand) {
    const gk_matrix *a = &problem->a, *b = &problem->b;
    const double a_bytes = (double)gk_fetch_bytes(call, a),
                 b_bytes = (double)gk_fetch_bytes(call, b);
    const double sides = problem->self ? 0 : 1, features = (double)problem->metric.features;
    demand->value_bytes = fmax(a_bytes, b_bytes);
    demand->input_bytes = a_bytes * elements(a) + sides * b_bytes * elements(b);
    demand->feature_bytes = problem->weights ? 8 : 0;
    demand->lazy = a->read || b->read;
    demand->grain = b->grain;
    if (problem->metric.preparation > GK_TRUTH)
        demand->row_bytes = sizeof(gk_row_map) + sizeof(gk_moments);
    if (!problem->projection) return;

    const double stored = (double)a->values.shape[1];
    demand->row_bytes = demand->value_bytes * stored;
    demand->value_bytes = 8;
    demand->input_bytes += 8 * features * ((double)demand->rows + sides * (double)demand->columns);
    demand->grain = 0;
    if (call->device != GK_HOST || call->staged) demand->fixed_bytes = 4 * stored * features;
}

// Copies `count` doubles from the host, unless the back end can read them where they are.
static gk_status fetch_doubles(gk_call *call, gk_ferry *ferry, const void *host, int64_t count,
                               const void **resident) {
    const gk_array array = gk_dense((void *)host, GK_F64, GK_HOST, 1, &count);
    gk_array copy;
    GK_TRY(gk_ferry_fetch(call, ferry, &array, &copy));
    *resident = copy.data;
    return GK_OK;
}

static gk_status open_side(gk_pairs *pairs, gk_side *side, const gk_matrix *matrix,
                           const double *projection, bool hold) {
    const int64_t features = pairs->problem->metric.features;
    side->reader.matrix = matrix;
    side->reader.projection = projection;
    side->reader.projected_features = features;
    if (!hold) return GK_OK;
    gk_rows rows;
    return gk_reader_fetch(pairs->call, &side->reader,
                           (gk_span){0, matrix->values.shape[0], 0, features}, &rows);
}

gk_status gk_pairs_open(gk_pairs *pairs, gk_call *call, const gk_problem *problem, bool single,
                        gk_demand demand) {
    const gk_metric *metric = &problem->metric;
    const gk_array *a = &problem->a.values, *b = &problem->b.values;
    *pairs = (gk_pairs){.call = call, .problem = problem, .self = problem->self};
    call->backend->distance->describe(call, &pairs->traits);

    const gk_traits *traits = &pairs->traits;
    const double rate = traits->loops[gk_direct_loop(metric, a->type, b->type, single)].rate;
    const double depth = (double)gk_min(metric->features + 16, 256) * gk_step_cost(metric);
    demand.most_pairs = traits->step_seconds > 0 ? traits->step_seconds * rate / depth : INFINITY;
    demand.rows = a->shape[0];
    demand.columns = b->shape[0];
    demand.features = metric->features;
    demand.panel = traits->panel;
    demand.sums = metric->sums;
    demand_inputs(call, problem, &demand);
    GK_TRY(gk_plan_cut(call, &demand, &pairs->cut));

    const void *projection = NULL;
    if (problem->projection && metric->features > 0)
        GK_TRY(fetch_doubles(call, &pairs->projection, problem->projection,
                             a->shape[1] * metric->features / 2, &projection));
    GK_TRY(open_side(pairs, &pairs->b, &problem->b, projection, pairs->cut.hold));
    return open_side(pairs, &pairs->a, &problem->a, projection, pairs->cut.hold && !pairs->self);
}

void gk_pairs_close(gk_pairs *pairs) {
    gk_call *call = pairs->call;
    gk_reader_close(call, &pairs->a.reader);
    gk_reader_close(call, &pairs->b.reader);
    gk_ferry *ferries[] = {&pairs->a.map_ferry, &pairs->b.map_ferry, &pairs->weights,
                           &pairs->projection};
    for (int i = 0; i < 4; i++) (void)gk_ferry_close(call, ferries[i], GK_OK);
    gk_release(call, pairs->sums[0]);
    gk_release(call, pairs->sums[1]);
    if (pairs->a.maps != pairs->b.maps) gk_release_host(call, pairs->a.maps);
    gk_release_host(call, pairs->b.maps);
}

gk_status gk_pairs_fetch(gk_pairs *pairs, gk_side *side, gk_span span, gk_rows *rows) {
    // `b` is always fetched first, so what it holds stays put while `a` borrows from it.
    const bool borrow = pairs->self && gk_reader_holds(&pairs->b.reader, span);
    GK_TRY(gk_reader_fetch(pairs->call, borrow ? &pairs->b.reader : &side->reader, span, rows));
    if (!side->maps) return GK_OK;
    return fetch_doubles(pairs->call, &side->map_ferry, side->maps + span.row, 3 * span.rows,
                         (const void **)&rows->maps);
}

gk_status gk_pairs_weights(gk_pairs *pairs, gk_span span, const double **weights) {
    *weights = NULL;
    if (!pairs->problem->weights || span.features == 0) return GK_OK;
    return fetch_doubles(pairs->call, &pairs->weights, pairs->problem->weights + span.feature,
                         span.features, (const void **)weights);
}

static gk_rows mask_of(const gk_rows *rows) {
    return (gk_rows){.count = rows->count,
                     .type = GK_BOOL,
                     .data = rows->mask,
                     .row_stride = rows->mask_row_stride,
                     .feature_stride = rows->mask_feature_stride};
}

static gk_status compare_span(gk_pairs *pairs, gk_span span, bool *equal) {
    gk_call *call = pairs->call;
    gk_rows a, b;
    GK_TRY(gk_pairs_fetch(pairs, &pairs->b, span, &b));
    GK_TRY(gk_pairs_fetch(pairs, &pairs->a, span, &a));
    GK_TRY(call->backend->distance->compare(call, &a, &b, span.features, equal));
    if (*equal && a.mask) {
        a = mask_of(&a), b = mask_of(&b);
        GK_TRY(call->backend->distance->compare(call, &a, &b, span.features, equal));
    }
    return gk_poll(call);
}

gk_status gk_pairs_compare(gk_pairs *pairs) {
    const gk_matrix *a = &pairs->problem->a, *b = &pairs->problem->b;
    const int64_t rows = a->values.shape[0], features = pairs->problem->metric.features;
    if (pairs->self || features == 0 || rows != b->values.shape[0] || a->mask.ndim != b->mask.ndim)
        return GK_OK;

    const gk_cut cut = pairs->cut;
    const int64_t band = cut.hold ? rows : gk_min(cut.rows, cut.columns);
    bool equal = true; // Unequal inputs nearly always differ in their first row.
    if (!cut.hold) GK_TRY(compare_span(pairs, (gk_span){0, 1, 0, cut.features}, &equal));
    for (int64_t row = 0; equal && row < rows; row += band)
        for (int64_t feature = 0; equal && feature < features; feature += cut.features)
            GK_TRY(compare_span(pairs,
                                (gk_span){row, gk_min(band, rows - row), feature,
                                          gk_min(cut.features, features - feature)},
                                &equal));
    pairs->self = equal;
    return GK_OK;
}
