#include "core/distance/search/lists.h"

int64_t gk_likely_length(int64_t k, int64_t stride) {
    // length / stride has a gamma distribution of shape k, and exceeds this about once in 1e7.
    return stride * (k + (int64_t)(6 * sqrt((double)k)) + 12);
}

gk_status gk_band_open(gk_call *call, gk_band *band, int64_t count) {
    const int64_t words = count + 1;
    GK_TRY(gk_allocate_host(call, 3 * words * 8, &band->lengths));
    band->needs = band->lengths + words;
    band->staged = band->needs + words;
    GK_TRY(gk_allocate(call, 5 * words * 8, &band->starts));
    band->offsets = band->starts + words;
    band->lists.bounds = (double *)(band->offsets + words);
    band->lists.lengths = band->offsets + 2 * words;
    return GK_OK;
}

void gk_band_close(gk_call *call, gk_band *band) {
    gk_release_host(call, band->lengths);
    gk_release(call, band->starts);
    gk_release(call, band->lists.entries);
}

static gk_status empty_lists(gk_call *call, gk_band *band, int64_t entries) {
    gk_lists *lists = &band->lists;
    if (entries > band->room || !lists->entries) {
        gk_release(call, lists->entries);
        GK_TRY(gk_allocate(call, entries * GK_ENTRY_BYTES, &lists->entries));
        band->room = entries;
    }
    lists->marks = lists->lengths + lists->count;
    band->overflowed = lists->marks + lists->count;
    return call->backend->memory->zero(call, lists->lengths, (2 * lists->count + 1) * 8);
}

gk_status gk_band_reset(gk_call *call, gk_band *band, int64_t count, int64_t capacity) {
    band->lists.count = count;
    band->lists.capacity = capacity;
    band->lists.starts = NULL;
    return empty_lists(call, band, count * capacity);
}

gk_status gk_band_fit(gk_call *call, gk_band *band, int64_t first, int64_t end) {
    const int64_t count = band->lists.count;
    int64_t *starts = band->staged;
    starts[0] = band->lists.capacity = 0;
    for (int64_t i = 0; i < count; i++) {
        starts[i + 1] = starts[i] + (i >= first && i < end ? band->needs[i] : 0);
        band->lists.capacity = gk_max(band->lists.capacity, starts[i + 1] - starts[i]);
    }
    band->lists.starts = band->starts;
    GK_TRY(gk_copy_words(call, band->starts, call->device, starts, GK_HOST, count + 1));
    return empty_lists(call, band, starts[count]);
}

gk_status gk_band_bound(gk_call *call, gk_band *band, double bound, const double *bounds) {
    const int64_t count = band->lists.count;
    if (bounds)
        return gk_copy_words(call, band->lists.bounds, call->device, bounds, GK_HOST, count);
    // Upload the one number, and repeat it on the back end.
    const gk_array to = gk_dense(band->lists.bounds, GK_F64, call->device, 1, &count);
    gk_array from = gk_dense(band->offsets, GK_F64, call->device, 1, &count);
    from.strides[0] = 0;
    GK_TRY(gk_copy_words(call, band->offsets, call->device, &bound, GK_HOST, 1));
    return call->backend->memory->copy(call, &to, &from, NULL);
}

gk_status gk_band_measure(gk_call *call, gk_band *band, int64_t first, int64_t end,
                          gk_lengths *lengths) {
    GK_TRY(gk_copy_words(call, band->lengths + first, GK_HOST, band->lists.lengths + first,
                         call->device, end - first));
    gk_lengths found = {0, 0};
    for (int64_t i = first; i < end; i++) {
        found.longest = gk_max(found.longest, band->lengths[i]);
        found.total += band->lengths[i];
    }
    *lengths = found;
    return GK_OK;
}

gk_lists gk_some_lists(const gk_lists *lists, int64_t first, int64_t end) {
    gk_lists some = *lists;
    some.count = end - first;
    if (some.starts)
        some.starts += first;
    else
        some.entries += first * some.capacity;
    some.lengths += first;
    some.marks += first;
    some.bounds += first;
    return some;
}

gk_status gk_mark_lists(gk_call *call, const gk_lists *lists) {
    return gk_copy_words(call, lists->marks, call->device, lists->lengths, call->device,
                         lists->count);
}

gk_status gk_roll_back(gk_call *call, const gk_epilogue *epilogue) {
    const gk_lists *lists = &epilogue->selection.lists;
    return gk_copy_words(call, lists->lengths, call->device, lists->marks, call->device,
                         lists->count);
}
