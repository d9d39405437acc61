#include "core/distance/operand/packed.h"

// Room for rows [origin, origin + capacity) of an operand, of which [first, end) are packed.
typedef struct {
    char *memory; // All the values, then all the terms.
    int64_t origin, capacity;
    int64_t first, end;
} storage;

// The packed rows of one span of features in one format.
typedef struct gk_packed_entry {
    struct gk_packed_entry *next;
    int64_t feature, features;
    gk_format format;
    bool whole; // Each storage has room for all of its operand's rows.
    storage sides[2];
    char *frame;
    int64_t bytes;
} entry;

static bool are_equal(const gk_format *a, const gk_format *b) {
    return a->loop == b->loop && a->lowest == b->lowest && a->top == b->top &&
           a->fragments == b->fragments && a->split_features == b->split_features &&
           a->value_bytes == b->value_bytes && a->frame_bytes == b->frame_bytes;
}

static void drop_newest(gk_call *call, gk_packed_cache *cache) {
    entry *old = cache->entries;
    cache->entries = old->next;
    cache->bytes -= old->bytes;
    gk_release(call, old->sides[GK_A].memory);
    gk_release(call, old->sides[GK_B].memory);
    gk_release(call, old->frame);
    gk_release_host(call, old);
}

void gk_packed_cache_clear(gk_call *call, gk_packed_cache *cache) {
    while (cache->entries) drop_newest(call, cache);
}

// Packing writes whole panels. So only such a block can be packed in place among all the rows: any
// other would write over its neighbours, or past the end.
static bool fills_its_panels(const gk_block_place *place, const gk_block *block) {
    for (gk_side side = GK_A; side <= GK_B; side++) {
        const int64_t row = place->rows[side],
                      end = row + (side == GK_A ? block->a : block->b).count;
        if (row % place->panel || (end % place->panel && end < place->counts[side])) return false;
    }
    return true;
}

// Sizes a new entry, without allocating. It gets room for all rows (`whole`) if rows will be met
// again, and such an entry for every span of features would fit.
static entry size_entry(const gk_block_place *place, const gk_block *block,
                        const gk_format *format) {
    const int64_t panel = place->panel, row_bytes = format->value_bytes + format->term_bytes;
    const int64_t *counts = place->counts, *in_block = place->in_block;
    const bool shared = place->self && format->symmetric;
    const int64_t all_rows =
        gk_round_up(counts[GK_B], panel) + (shared ? 0 : gk_round_up(counts[GK_A], panel));
    const int64_t spans = gk_ceil_div(block->metric.features, gk_max(block->features, 1));

    entry sized = {.feature = place->feature, .features = block->features, .format = *format};
    sized.whole = place->revisits && fills_its_panels(place, block) &&
                  (double)all_rows * (double)row_bytes * (double)spans <= (double)place->bytes;
    for (gk_side side = GK_A; side <= GK_B; side++)
        sized.sides[side].capacity = gk_round_up((sized.whole ? counts : in_block)[side], panel);
    sized.bytes = all_rows * row_bytes;
    if (!sized.whole) sized.bytes = place->bytes; // Claiming it all evicts every other entry.
    return sized;
}

static gk_status find_entry(gk_call *call, gk_packed_cache *cache, const gk_block_place *place,
                            const gk_block *block, const gk_format *format, entry **found) {
    for (*found = cache->entries; *found; *found = (*found)->next)
        if ((*found)->feature == place->feature && (*found)->features == block->features &&
            are_equal(&(*found)->format, format) &&
            (!(*found)->whole || fills_its_panels(place, block)))
            return GK_OK;

    entry sized = size_entry(place, block, format);
    while (cache->entries && cache->bytes + sized.bytes > place->bytes) drop_newest(call, cache);
    GK_TRY(gk_allocate_host(call, sizeof(entry), found));
    sized.next = cache->entries;
    **found = sized;
    cache->entries = *found;
    cache->bytes += sized.bytes;
    if (format->frame_bytes == 0) return GK_OK;
    GK_TRY(gk_allocate(call, format->frame_bytes, &(*found)->frame));
    return call->backend->distance->find_frame(call, block, format, (*found)->frame);
}

static bool holds(const storage *kept, int64_t row, int64_t count, int64_t panel) {
    return row >= kept->first && row + count <= kept->end && (row - kept->origin) % panel == 0;
}

static gk_packed view(const entry *owner, const storage *kept, int64_t row) {
    const gk_format *format = &owner->format;
    char *terms = kept->memory + kept->capacity * format->value_bytes;
    return (gk_packed){kept->memory + (row - kept->origin) * format->value_bytes,
                       terms + (row - kept->origin) * format->term_bytes, owner->frame};
}

static gk_status pack_side(gk_call *call, entry *owner, const gk_block_place *place,
                           const gk_block *block, gk_side side, gk_packed *packed) {
    const gk_format *format = &owner->format;
    const int64_t row = place->rows[side], count = (side == GK_A ? block->a : block->b).count;
    const int64_t panel = place->panel;
    storage *kept = &owner->sides[side], *of_b = &owner->sides[GK_B];
    if (place->self && format->symmetric && (owner->whole || holds(of_b, row, count, panel)))
        kept = of_b;

    const bool known = holds(kept, row, count, panel);
    if (!kept->memory)
        GK_TRY(gk_allocate(call, kept->capacity * (format->value_bytes + format->term_bytes),
                           &kept->memory));
    if (!known && !owner->whole) kept->origin = row;
    *packed = view(owner, kept, row);
    if (known) return GK_OK;

    const bool adjoins = owner->whole && row <= kept->end && row + count >= kept->first;
    kept->first = adjoins ? gk_min(kept->first, row) : row;
    kept->end = adjoins ? gk_max(kept->end, row + count) : row + count;
    call->packed += count * block->features;
    return call->backend->distance->pack(call, block, format, side, packed);
}

gk_status gk_pack_block(gk_call *call, gk_packed_cache *cache, const gk_block_place *place,
                        const gk_block *block, const gk_format *format, gk_packed *sides) {
    entry *owner;
    GK_TRY(find_entry(call, cache, place, block, format, &owner));
    GK_TRY(pack_side(call, owner, place, block, GK_B, &sides[GK_B]));
    return pack_side(call, owner, place, block, GK_A, &sides[GK_A]);
}
