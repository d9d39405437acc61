#include "core/distance/operand/alphabet.h"

static gk_rows transposed(gk_rows rows, int64_t features) {
    gk_rows lines = rows;
    lines.count = features;
    lines.row_stride = rows.feature_stride, lines.feature_stride = rows.row_stride;
    lines.mask_row_stride = rows.mask_feature_stride;
    lines.mask_feature_stride = rows.mask_row_stride;
    return lines;
}

// The codes lie as the values did, by row or by feature.
static gk_status recode_rows(gk_call *call, const gk_block *block, gk_rows *rows, uint8_t *codes,
                             gk_alphabet *alphabet) {
    const bool along = gk_is_row_major(rows);
    const gk_rows lines = along ? *rows : transposed(*rows, block->features);
    const int64_t length = along ? block->features : rows->count;
    const gk_rows coded = {.count = lines.count,
                           .type = GK_U8,
                           .data = (const char *)codes,
                           .row_stride = gk_round_up(length, GK_CODE_PITCH),
                           .feature_stride = 1};
    *rows = along ? coded : transposed(coded, length);
    return call->backend->distance->recode(call, &block->metric, &lines, length, alphabet, codes);
}

gk_status gk_recode(gk_call *call, gk_block *block, char **memory, gk_profile *profile) {
    const int64_t depth = gk_round_up(block->features, GK_CODE_PITCH);
    const int64_t b_bytes = gk_round_up(block->b.count, GK_CODE_PITCH) * depth;
    const int64_t a_bytes = block->nested ? 0 : gk_round_up(block->a.count, GK_CODE_PITCH) * depth;
    GK_TRY(gk_allocate(call, b_bytes + a_bytes + (int64_t)sizeof(gk_alphabet), memory));
    uint8_t *codes = (uint8_t *)*memory;
    gk_alphabet *alphabet = (gk_alphabet *)(codes + b_bytes + a_bytes), found;
    GK_TRY(call->backend->memory->zero(call, alphabet, sizeof found));
    GK_TRY(recode_rows(call, block, &block->b, codes, alphabet));
    if (block->nested)
        block->a = gk_subrows(block->b, 0, block->a.count, 0);
    else
        GK_TRY(recode_rows(call, block, &block->a, codes + b_bytes, alphabet));
    block->metric.has_sentinel = block->metric.skips;
    block->metric.sentinel = 0;

    GK_TRY(gk_copy_words(call, &found, GK_HOST, alphabet, call->device, sizeof found / 8));
    *profile = (gk_profile){!found.overflowed, 1, 0};
    for (int place = 0; place < GK_MAX_CODES; place++) profile->highest += found.keys[place] != 0;
    return GK_OK;
}
