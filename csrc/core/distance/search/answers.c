#include "core/distance/search/answers.h"

static gk_exclusion exclusion_at(const gk_search *search, int64_t row) {
    const int32_t *queries = search->labels[GK_A];
    return (gk_exclusion){search->job->self ? row : GK_ALL_PAIRS, queries ? queries + row : NULL,
                          search->labels[GK_B], .stride = 1};
}

gk_selection gk_selection_at(const gk_search *search, gk_lists lists, int64_t row) {
    return (gk_selection){.lists = lists, .excluded = exclusion_at(search, row)};
}

void gk_select_block(const gk_search *search, const gk_lists *lists, int64_t origin, int64_t row,
                     int64_t column, gk_epilogue *epilogue) {
    const bool mutual = epilogue->skip != GK_ALL_PAIRS;
    const int64_t end = gk_max(row + epilogue->rows, mutual ? column + epilogue->columns : 0);
    epilogue->kind = GK_SELECT;
    epilogue->selection = (gk_selection){gk_some_lists(lists, row - origin, end - origin), column,
                                         exclusion_at(search, row), .mutual = mutual};
}

gk_status gk_bound_by_radius(const gk_search *search, gk_band *band, int64_t row) {
    return gk_band_bound(search->call, band, search->radius,
                         search->radii ? search->radii + row : NULL);
}

int64_t gk_delivery_bytes(const gk_search *search, int64_t length) {
    return search->result.moves ? 2 * length * (search->result.single ? 12 : 16) : 0;
}

// Lengthens a radius search's result, and says where each list goes in the new piece.
static gk_status extend(gk_search *search, gk_band *band, int64_t first, int64_t end,
                        gk_array *piece, int64_t *longest) {
    gk_call *call = search->call;
    gk_lengths lengths;
    GK_TRY(gk_band_measure(call, band, first, end, &lengths));
    *longest = lengths.longest;
    int64_t *indptr = search->within->indptr + search->answered;
    for (int64_t i = 0; i < end - first; i++) {
        band->staged[i] = indptr[i] - indptr[0];
        indptr[i + 1] = indptr[i] + band->lengths[first + i];
    }
    GK_TRY(gk_copy_words(call, band->offsets, call->device, band->staged, GK_HOST, end - first));
    return search->within->extend(search->within->context, lengths.total, piece);
}

// Says where kernels are to write what belongs in `homes`: the distances and the indices.
static gk_status open_results(gk_search *search, const gk_array *homes, gk_destination *to) {
    gk_array resident[2];
    for (int i = 0; i < 2; i++)
        GK_TRY(gk_buffer_open(search->call, &search->buffers[i], homes + i, homes[i].type,
                              resident + i));
    to->single = search->result.single;
    to->distances = resident[0].data;
    to->indices = (int64_t *)resident[1].data;
    to->k = search->k;
    return GK_OK;
}

gk_status gk_send_results(gk_search *search) {
    GK_TRY(gk_buffer_send(search->call, &search->buffers[0]));
    return gk_buffer_send(search->call, &search->buffers[1]);
}

static void find_nearest_homes(const gk_search *search, int64_t count, gk_array *homes) {
    for (int i = 0; i < 2; i++) homes[i] = gk_slice(search->nearest[i], 0, search->answered, count);
}

gk_status gk_deliver(gk_search *search, gk_band *band, int64_t first, int64_t end) {
    gk_call *call = search->call;
    const gk_selection selection =
        gk_selection_at(search, gk_some_lists(&band->lists, first, end), search->answered);
    gk_array homes[2];
    gk_destination to = {
        .offsets = band->offsets, .excluded = selection.excluded, .longest = search->k};
    if (search->k)
        find_nearest_homes(search, end - first, homes);
    else
        GK_TRY(extend(search, band, first, end, homes, &to.longest));
    search->answered += end - first;
    if (gk_size(homes) == 0) return GK_OK;
    GK_TRY(open_results(search, homes, &to));
    GK_TRY(call->backend->search->write(call, &selection.lists, &to));
    return gk_send_results(search);
}

gk_status gk_open_nearest(gk_search *search, int64_t count, gk_destination *to) {
    gk_array homes[2];
    *to = (gk_destination){.excluded = exclusion_at(search, search->answered)};
    find_nearest_homes(search, count, homes);
    search->answered += count;
    return open_results(search, homes, to);
}

gk_status gk_afford_entries(const gk_search *search, int64_t wanted, int64_t *entries) {
    const int64_t each = 8 * GK_ENTRY_BYTES * gk_min(search->queries, 128);
    int64_t budget;
    GK_TRY(gk_budget(search->call, each * wanted, &budget));
    *entries = budget / each;
    return GK_OK;
}

int64_t gk_mutual_entries(const gk_search *search, const gk_plan *plan) {
    if (!search->job->self || search->answered > 0) return 0;
    // Repeating lists that overflowed (`patch` in bounded.c) takes one more panel of them.
    const int64_t lists = search->queries + plan->revisits * plan->rates.panel;
    const int64_t bytes =
        plan->pack_bytes / lists - GK_BAND_BYTES - gk_delivery_bytes(search, search->k);
    return bytes / (GK_ENTRY_BYTES + gk_delivery_bytes(search, !search->k));
}

// The plan refuses a list that outgrows its share of the memory, so it is told of at most 1/16 of
// the budget. The excess is small: a list is never much larger than its query's result.
gk_status gk_lists_result(const gk_search *search, int64_t entries, int64_t delivered,
                          gk_result *result) {
    const int64_t bytes =
        entries * GK_ENTRY_BYTES + GK_BAND_BYTES + gk_delivery_bytes(search, delivered);
    int64_t budget;
    GK_TRY(gk_budget(search->call, 16 * bytes, &budget));
    *result = search->result;
    result->moves = false;
    result->row_bytes = (double)gk_min(bytes, budget / 16);
    return GK_OK;
}
