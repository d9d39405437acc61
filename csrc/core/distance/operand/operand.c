#include "core/distance/operand/operand.h"

void gk_operands_open(gk_operands *operands, const gk_job *job) {
    gk_space *space = &operands->space;
    *space =
        (gk_space){.metric = job->metric,
                   .weights = {job->weights.data, 1, .resident = job->weights.resident},
                   .projection = {(double *)job->projection, .width = job->metric.features / 2}};
    operands->own[GK_B] = (gk_operand){.matrix = job->b, .space = space};
    operands->own[GK_A] = (gk_operand){.matrix = job->a, .space = space};
    operands->sides[GK_B] = &operands->own[GK_B];
    operands->sides[GK_A] = &operands->own[job->self ? GK_B : GK_A];
}

void gk_operands_close(gk_call *call, gk_operands *operands) {
    gk_operand_close(call, &operands->own[GK_A]);
    gk_operand_close(call, &operands->own[GK_B]);
    gk_vector_release(call, &operands->space.weights);
    gk_vector_release(call, &operands->space.projection);
    gk_release(call, operands->space.found);
}

gk_job gk_job_of(gk_operand *const sides[2]) {
    const gk_space *space = sides[GK_B]->space;
    return (gk_job){.metric = space->metric,
                    .a = sides[GK_A]->matrix,
                    .b = sides[GK_B]->matrix,
                    .self = sides[GK_A] == sides[GK_B],
                    .weights = space->weights,
                    .projection = space->projection.data};
}

static void thin_out(gk_array *array, int64_t stride) {
    if (array->ndim == 0) return;
    array->shape[0] = gk_ceil_div(array->shape[0], stride);
    array->strides[0] *= stride;
}

gk_status gk_operand_sample(gk_call *call, const gk_operand *of, int64_t stride,
                            gk_operand *sample) {
    *sample = (gk_operand){.matrix = of->matrix,
                           .space = of->space,
                           .whole = {.rows = of->whole.rows,
                                     .inspected = of->whole.inspected,
                                     .profile = of->whole.profile}};
    thin_out(&sample->matrix.values, stride);
    thin_out(&sample->matrix.mask, stride);
    sample->matrix.bits.row_stride *= stride;
    gk_cursor *whole = &sample->whole;
    whole->span = gk_all_of(sample);
    const int64_t count = whole->rows.count = whole->span.rows;
    whole->rows.row_stride *= stride;
    whole->rows.mask_row_stride *= stride;
    GK_TRY(gk_vector_copy(call, &sample->maps, &of->maps, count, stride, of->maps.resident));
    return gk_vector_copy(call, &sample->totals, &of->totals, count, stride, of->totals.resident);
}

void gk_operand_drop(gk_call *call, gk_operand *operand) {
    gk_cursor_close(call, &operand->whole);
    operand->matrix.held = false;
    operand->matrix.kept_bytes = 0;
}

void gk_operand_drop_rounded(gk_call *call, gk_operand *operand) {
    gk_release(call, operand->rounded.memory);
    gk_release(call, operand->rounded.copy);
    operand->rounded = (gk_rounded_rows){0};
}

void gk_operand_close(gk_call *call, gk_operand *operand) {
    gk_operand_drop(call, operand);
    gk_operand_drop_rounded(call, operand);
    gk_vector_release(call, &operand->totals);
    gk_vector_release(call, &operand->maps);
    gk_packed_cache_clear(call, &operand->packed);
}

gk_status gk_findings_of(gk_call *call, gk_space *space, gk_side side, gk_findings **found) {
    if (!space->found) {
        GK_TRY(gk_allocate(call, sizeof space->known, (void *)&space->found));
        GK_TRY(call->backend->memory->zero(call, space->found, sizeof space->known));
    }
    *found = space->found + side;
    return GK_OK;
}

gk_status gk_read_findings(gk_call *call, gk_space *space, gk_findings found[2]) {
    enum { WORDS = sizeof space->known / 8 };
    uint64_t words[WORDS] = {0}, known[WORDS];
    if (space->found)
        GK_TRY(gk_copy_words(call, words, GK_HOST, space->found, call->device, WORDS));
    gk_release(call, space->found);
    space->found = NULL;
    memcpy(known, space->known, sizeof known);
    memset(space->known, 0, sizeof known);
    for (int i = 0; i < WORDS; i++) gk_note(words + i, known[i]);
    memcpy(found, words, sizeof words);
    return GK_OK;
}

gk_status gk_inspect_rows(gk_call *call, gk_space *space, gk_side side, const gk_rows *rows,
                          int64_t features) {
    if (gk_is_coded(rows->type)) {
        gk_note_profile(space->known + side, (gk_profile){true, 0, rows->codes.highest});
        return GK_OK;
    }
    gk_findings *found;
    GK_TRY(gk_findings_of(call, space, side, &found));
    call->inspected += rows->count * features;
    return call->backend->distance->inspect(call, &space->metric, rows, features, found);
}

gk_status gk_inspect_cursors(gk_call *call, gk_space *space, gk_cursor *const cursors[2],
                             gk_profile *profile) {
    for (int side = GK_B; side >= (cursors[GK_A] == cursors[GK_B] ? GK_B : GK_A); side--)
        if (!cursors[side]->inspected)
            GK_TRY(gk_inspect_rows(call, space, side, &cursors[side]->rows,
                                   cursors[side]->span.features));
    gk_findings found[2];
    GK_TRY(gk_read_findings(call, space, found));
    *profile = gk_empty_profile();
    for (int side = GK_B; side >= GK_A; side--) {
        if (!cursors[side]->inspected) cursors[side]->profile = gk_profile_of(found + side);
        cursors[side]->inspected = true;
        gk_widen_profile(profile, &cursors[side]->profile);
    }
    return GK_OK;
}
