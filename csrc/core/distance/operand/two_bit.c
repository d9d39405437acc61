#include "core/distance/operand/two_bit.h"

#include "cpu/distance/kernels.h"

// Smaller blocks, and shorter lines, are sent sooner as they are.
enum { LEAST_VALUES = 1 << 18, LEAST_LENGTH = 64, PROBED_VALUES = 1024 };

gk_lines gk_lines_for(int64_t rows, int64_t features, bool by_feature) {
    const int64_t length = by_feature ? rows : features;
    const bool aligned = !by_feature && length >= 256; // Kernels then load 32 features at once.
    return (gk_lines){by_feature, by_feature ? features : rows, length,
                      gk_round_up(gk_ceil_div(length, 4), aligned ? 8 : 1)};
}

gk_rows gk_two_bit_rows(const gk_metric *metric, gk_lines lines, const void *memory, int highest) {
    return (gk_rows){
        .count = lines.by_feature ? lines.length : lines.lines,
        .type = GK_TWO_BIT,
        .data = memory,
        .row_stride = lines.by_feature ? 1 : 4 * lines.pitch,
        .feature_stride = lines.by_feature ? 4 * lines.pitch : 1,
        .codes = {.highest = highest, .last_value = metric->has_sentinel ? metric->sentinel : 3}};
}

typedef struct {
    gk_lines lines;
    gk_line_maker make;
    void *context;
} sending;

static void fill_lines(void *context, int64_t offset, int64_t bytes, char *piece) {
    const sending *work = context;
    const gk_lines lines = work->lines;
    uint8_t *to = (uint8_t *)piece;
    for (int64_t line = offset / lines.pitch, start = offset % lines.pitch; bytes > 0; line++) {
        const int64_t taken = gk_min(lines.pitch - start, bytes);
        const int64_t count = gk_min(4 * taken, lines.length - 4 * start);
        if (count > 0)
            work->make(work->context, line, 4 * start, count, to, bytes - (count + 3) / 4);
        to += taken, bytes -= taken, start = 0;
    }
}

gk_status gk_send_lines(gk_call *call, gk_lines lines, gk_line_maker make, void *context,
                        gk_fill_target to) {
    sending work = {lines, make, context};
    return call->backend->memory->fill(call, to.memory, gk_bytes_of(lines), fill_lines, &work,
                                       to.after);
}

bool gk_lies_by_feature(const gk_array *block) {
    return gk_abs(block->strides[0]) < gk_abs(block->strides[1]);
}

typedef struct {
    const gk_cpu_kernels *kernels;
    const gk_metric *metric;
    gk_rows lines;    // The block with a line as each row.
    uint64_t highest; // Shared by the threads.
} narrowing;

static narrowing narrowing_of(const gk_call *call, const gk_metric *metric, const gk_array *block,
                              bool by_feature) {
    const gk_rows lines = {.type = block->type,
                           .data = block->data,
                           .row_stride = block->strides[by_feature],
                           .feature_stride = block->strides[!by_feature]};
    return (narrowing){gk_kernels_of(call), metric, lines, 0};
}

static void narrow_line(void *context, int64_t line, int64_t first, int64_t count, uint8_t *to,
                        int64_t spare) {
    (void)spare;
    narrowing *work = context;
    if (gk_peek(&work->highest) == GK_STRAY) return;
    const gk_rows values = gk_subrows(work->lines, line, 1, first);
    gk_note(&work->highest, work->kernels->narrow(work->metric, &values, count, to));
}

bool gk_may_narrow(const gk_call *call, const gk_metric *metric, const gk_array *block) {
    if (gk_size(block) < LEAST_VALUES || block->device != GK_HOST || !gk_is_plain(block))
        return false;
    const bool by_feature = gk_lies_by_feature(block);
    const int64_t length = block->shape[!by_feature];
    if (length < LEAST_LENGTH || !block->strides[0] || !block->strides[1]) return false;
    narrowing work = narrowing_of(call, metric, block, by_feature);
    uint8_t codes[PROBED_VALUES / 4];
    return work.kernels->narrow(metric, &work.lines, gk_min(length, PROBED_VALUES), codes) !=
           GK_STRAY;
}

gk_status gk_send_narrowed(gk_call *call, const gk_metric *metric, const gk_array *block,
                           gk_lines lines, gk_fill_target to, int *highest) {
    narrowing work = narrowing_of(call, metric, block, lines.by_feature);
    work.highest = gk_is_plain(block) ? *highest : GK_STRAY;
    const bool abut = lines.length == 4 * lines.pitch &&
                      work.lines.row_stride == lines.length * work.lines.feature_stride;
    GK_TRY(gk_send_lines(call, abut ? gk_as_one_line(lines) : lines, narrow_line, &work, to));
    *highest = (int)work.highest;
    return GK_OK;
}
