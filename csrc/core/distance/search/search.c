// A search for the k nearest rows, or for those within a radius. A k-d tree takes the queries if
// that pays, or else the screen if it can, and the distance engines take whatever is left.
#include "core/distance/search/search.h"

#include "core/distance/search/screener.h"

static gk_status fetch_labels(gk_search *search) {
    const gk_job *job = search->job;
    gk_array fetched = {0};
    for (gk_side side = GK_A; side <= GK_B && job->labels[side]; side++) {
        const gk_array labels = gk_dense((void *)job->labels[side], GK_I32, GK_HOST, 1,
                                         side == GK_A ? &search->queries : &search->rows);
        if (side == GK_A || !job->self)
            GK_TRY(gk_buffer_fetch(search->call, &search->buffers[2 + side], &labels, &fetched));
        search->labels[side] = (const int32_t *)fetched.data;
    }
    return GK_OK;
}

// Descends a k-d tree if that beats the `screen`, or without one the engines.
static gk_status try_tree(gk_search *search, const gk_screen_kind *screen) {
    GK_TRY(gk_plan_skipping(search, screen));
    return search->skips.engine == GK_KD_TREE ? gk_search_descending(search) : GK_OK;
}

static gk_status run(gk_search *search, gk_job *job, int result_device) {
    gk_call *call = search->call;
    search->queries = search->job->a.values.shape[0];
    search->rows = search->job->b.values.shape[0];
    search->result.pairs = (double)search->queries * (double)search->rows;
    gk_screen_kind screen;
    const bool screens = gk_choose_screen(search->job, &screen);
    GK_TRY(gk_plan_device(call, job, &search->result, screens ? &screen : NULL, search->k));
    if (search->result.pairs == 0) return GK_OK;
    search->result.moves = call->staged || result_device != call->device;
    call->total = search->queries * search->rows * gk_max(search->job->metric.features, 1);

    gk_operands operands;
    gk_operands_open(&operands, search->job);
    search->operands = operands.sides;
    gk_status status = fetch_labels(search);
    if (status == GK_OK) status = try_tree(search, screens ? &screen : NULL);
    const bool descended = search->skips.engine == GK_KD_TREE;
    if (status == GK_OK && search->answered < search->queries) status = gk_search_screened(search);
    // Rows that are too close together for the screen often lie along a curve, which suits a tree.
    if (status == GK_OK && screens && !descended && !search->answered && !gk_has_few_rows(search))
        status = try_tree(search, NULL);
    if (status == GK_OK && search->answered < search->queries)
        status = gk_has_few_rows(search) ? gk_search_few(search)
                 : search->k             ? gk_search_nearest(search)
                                         : gk_search_within(search);
    gk_operands_close(call, &operands);
    for (int i = 0; i < 4; i++) status = gk_buffer_close(call, &search->buffers[i], status);
    return status;
}

gk_status gk_neighbours(gk_call *call, gk_job *job, const gk_array *distances,
                        const gk_array *indices) {
    const double bytes = (double)gk_size(distances) * (double)(distances->itemsize + 8);
    gk_search search = {.call = call,
                        .job = job,
                        .result = {.single = distances->type == GK_F32,
                                   .host_bytes = distances->device == GK_HOST ? bytes : 0},
                        .k = distances->shape[1],
                        .radius = INFINITY,
                        .nearest = {distances, indices}};
    return run(&search, job, distances->device);
}

gk_status gk_radius_neighbours(gk_call *call, gk_job *job, const gk_array *radius,
                               const gk_within *within) {
    gk_search search = {.call = call,
                        .job = job,
                        .result = {.single = within->single},
                        .radius = radius->ndim ? INFINITY : *(const double *)radius->data,
                        .radii = radius->ndim ? (const double *)radius->data : NULL,
                        .within = within};
    return run(&search, job, within->device);
}
