// A band is collected into lists of one guessed capacity. If one overflows, its true length is
// known all the same, so the band is collected again into lists that fit, as many at a time as
// memory holds.
#include "core/distance/search/bounded.h"

#include "core/distance/search/search.h"

// Sorting so many entries takes a GPU a fraction of a second, after which it can be interrupted.
static const int64_t MOST_ENTRIES = 1 << 28;

typedef struct {
    gk_search *search;
    gk_collector *collector;
    gk_band band;
    int64_t row; // The band's first query.
} walk;

static gk_selection selection_of(const walk *state, int64_t first, int64_t end) {
    return gk_selection_at(state->search, gk_some_lists(&state->band.lists, first, end),
                           state->row + first);
}

static void count_answered(const gk_search *search) {
    search->call->done = search->answered * (search->call->total / search->queries);
}

// Fills lists [first, end). A collector takes whole panels, so it may visit a few others too.
static gk_status collect(walk *state, int64_t first, int64_t end, int64_t stride,
                         gk_lengths *lengths) {
    gk_call *call = state->search->call;
    gk_collector *collector = state->collector;
    const int64_t start = first / collector->panel * collector->panel;
    const int64_t stop = gk_min(gk_round_up(end, collector->panel), state->band.lists.count);
    gk_selection selection = selection_of(state, start, stop);
    selection.overflowed = state->band.overflowed;
    // A band may be collected twice, so progress restarts from the queries that are answered.
    count_answered(state->search);
    collector->whole = end - first == state->band.lists.count && stride == 1;
    GK_TRY(collector->collect(collector, start, stride, &selection));
    *lengths = (gk_lengths){.longest = state->band.lists.capacity};
    int64_t overflowed = true;
    if (collector->notes)
        GK_TRY(gk_copy_words(call, &overflowed, GK_HOST, selection.overflowed, call->device, 1));
    if (overflowed) GK_TRY(gk_band_measure(call, &state->band, first, end, lengths));
    return gk_poll(call);
}

static gk_status finish(walk *state, int64_t first, int64_t end, int64_t longest) {
    gk_search *search = state->search;
    gk_call *call = search->call;
    gk_collector *collector = state->collector;
    const gk_selection selection = selection_of(state, first, end);
    if (collector->refine) GK_TRY(collector->refine(collector, first, &selection, longest));
    const gk_sorting sorting = {.longest = longest, .k = search->k};
    GK_TRY(call->backend->search->sort(call, &selection.lists, sorting));
    return gk_deliver(search, &state->band, first, end);
}

// Raises the needs of lists [first, end) to their lengths. False if any of them overflowed.
static bool note_needs(gk_band *band, int64_t first, int64_t end) {
    bool sufficed = true;
    for (int64_t i = first; i < end; i++) {
        sufficed &= band->lengths[i] <= band->needs[i];
        band->needs[i] = gk_max(band->needs[i], band->lengths[i]);
    }
    return sufficed;
}

// Collects the band into lists sized by its `needs`, as many at a time as fit.
static gk_status collect_fitted(walk *state) {
    const gk_search *search = state->search;
    gk_call *call = search->call;
    gk_band *band = &state->band;
    const int64_t count = band->lists.count, taken = state->collector->bytes;
    const int64_t entry_bytes = GK_ENTRY_BYTES + (search->k ? 0 : gk_delivery_bytes(search, 1));
    for (int64_t first = 0; first < count;) {
        int64_t total = 0, budget, end = first + 1;
        for (int64_t i = first; i < count; i++) total += band->needs[i];
        GK_TRY(gk_budget(call, taken + gk_min(total, MOST_ENTRIES) * entry_bytes, &budget));
        const int64_t room = gk_max(band->room, (budget - taken) / entry_bytes);
        for (int64_t used = band->needs[first]; end < count && used + band->needs[end] <= room;)
            used += band->needs[end++];
        gk_lengths lengths;
        GK_TRY(gk_band_fit(call, band, first, end));
        GK_TRY(collect(state, first, end, 1, &lengths));
        if (state->collector->gave_up) break;
        // Repeat if a list still overflowed: a preview only estimates, rounding may differ, and
        // a folded screen cannot count what a list that overflowed would have passed on.
        if (!note_needs(band, first, end)) continue;
        GK_TRY(finish(state, first, end, lengths.longest));
        first = end;
    }
    return GK_OK;
}

static gk_status answer_band(walk *state, int64_t count);

// Answers the lists that sufficed, and takes each panel with an overflow `again`, as its own band.
// NOLINTNEXTLINE(misc-no-recursion): a band of one panel is never patched.
static gk_status patch(walk *state, walk *again) {
    gk_collector *collector = state->collector;
    const int64_t count = state->band.lists.count, panel = collector->panel;
    collector->bytes += state->band.room * (GK_ENTRY_BYTES + gk_delivery_bytes(state->search, 1));
    GK_TRY(gk_band_open(state->search->call, &again->band, panel));
    for (int64_t first = 0, i = 0; first < count; first = i) {
        while (i < count && state->band.lengths[i] <= collector->capacity) i++;
        const int64_t end = i < count ? i / panel * panel : count;
        if (first < end) GK_TRY(finish(state, first, end, collector->capacity));
        again->row = state->row + end, i = gk_min(end + panel, count);
        if (end < count) GK_TRY(answer_band(again, i - end));
    }
    return GK_OK;
}

// Answers the band's queries, unless they have too many candidates.
// NOLINTNEXTLINE(misc-no-recursion): see patch.
static gk_status answer_band(walk *state, int64_t count) {
    const gk_search *search = state->search;
    gk_collector *collector = state->collector;
    gk_band *band = &state->band;
    const int64_t preview = collector->preview, stride = gk_max(preview, 1);
    gk_lengths lengths;
    GK_TRY(gk_band_reset(search->call, band, count, preview ? 0 : collector->capacity));
    GK_TRY(collector->start(collector, band, state->row));
    GK_TRY(collect(state, 0, count, stride, &lengths));
    if (collector->gave_up) return GK_OK;
    if (!preview && lengths.longest <= collector->capacity)
        return finish(state, 0, count, lengths.longest);

    const double dearest = collector->dearest_share * (double)count * (double)search->rows;
    collector->gave_up = (double)(lengths.total * stride) > dearest + GK_FEW_CANDIDATES;
    // Lists that are long throughout make the screen about as slow as the engines, so a k-d tree
    // may now pay. The plan's sample needs memory beside the screen's.
    if (!collector->gave_up && search->k && state->row == 0 && !search->call->memory_limit &&
        search->skips.engine != GK_KD_TREE && 2 * lengths.total > count * collector->capacity) {
        GK_TRY(gk_plan_skipping(state->search, NULL));
        collector->gave_up = search->skips.engine == GK_KD_TREE;
    }
    if (collector->gave_up) return GK_OK;
    int64_t overflows = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t length = band->lengths[i];
        overflows += length > collector->capacity;
        band->needs[i] = preview ? gk_likely_length(length, preview) : gk_max(length, search->k);
    }
    if (preview || overflows > collector->patches || count <= collector->panel)
        return collect_fitted(state);
    walk again = {.search = state->search, .collector = collector};
    const gk_status status = patch(state, &again);
    gk_band_close(search->call, &again.band);
    return status;
}

static gk_status walk_bands(walk *state) {
    gk_search *search = state->search;
    gk_call *call = search->call;
    const int64_t band = state->collector->band;
    GK_TRY(gk_band_open(call, &state->band, band));
    do {
        state->row = search->answered;
        GK_TRY(answer_band(state, gk_min(band, search->queries - state->row)));
        count_answered(search);
    } while (!state->collector->gave_up && search->answered < search->queries);
    return GK_OK;
}

gk_status gk_search_bounded(gk_search *search, gk_collector *collector) {
    walk state = {.search = search, .collector = collector};
    const gk_status status = walk_bands(&state);
    gk_band_close(search->call, &state.band);
    return status;
}
