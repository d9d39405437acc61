#include "cpu/copy.h"

#include "core/axes.h"
#include "core/transfer.h"
#include "cpu/pool.h"
#include "cpu/widen.h"

enum {
    TASK_BYTES = 1 << 19,
    TILE_ELEMENTS = 64 * 64, // Of a transpose: the lines that both sides touch stay in cache.
    BATCH = 256,             // Elements converted at a time.
    SHORT_LINE = 16,
};

// Elements at a regular spacing.
typedef struct {
    char *data;
    int64_t stride;
} line;

GK_INLINE void move_sized(line to, line from, int64_t count, int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to.data + i * to.stride, from.data + i * from.stride, size);
}

static void move(line to, line from, int64_t count, int64_t size) {
    if (to.stride == size && from.stride == size) {
        memcpy(to.data, from.data, count * size);
        return;
    }
    switch (size) {
    case 1: move_sized(to, from, count, 1); break;
    case 2: move_sized(to, from, count, 2); break;
    case 4: move_sized(to, from, count, 4); break;
    case 8: move_sized(to, from, count, 8); break;
    case 16: move_sized(to, from, count, 16); break;
    default: move_sized(to, from, count, size);
    }
}

GK_INLINE void swap_sized(char *items, int64_t count, int64_t size) {
    for (char *item = items; item < items + count * size; item += size) {
        uint64_t words[2] = {0, 0};
        memcpy(words, item, size);
        const uint64_t reversed[2] = {__builtin_bswap64(words[1]), __builtin_bswap64(words[0])};
        memcpy(item, (const char *)reversed + sizeof reversed - size, size);
    }
}

static void swap_bytes(char *items, int64_t count, int64_t size) {
    switch (size) {
    case 2: swap_sized(items, count, 2); break;
    case 4: swap_sized(items, count, 4); break;
    case 8: swap_sized(items, count, 8); break;
    default: swap_sized(items, count, sizeof(long double));
    }
}

GK_INLINE void store_as(char *restrict items, const void *restrict wide, int64_t count,
                        gk_type type, int64_t size, bool whole) {
    for (int64_t i = 0; whole && i < count; i++)
        gk_store_bits(items + i * size, type, ((const uint64_t *)wide)[i]);
    for (int64_t i = 0; !whole && i < count; i++)
        gk_store_double(items + i * size, type, ((const double *)wide)[i]);
}

// Converts dense, aligned items where they lie.
static void convert(char *items, int64_t count, gk_type to, gk_type from) {
    union {
        uint64_t bits[BATCH];
        double reals[BATCH];
    } wide;
    long double *longs = (long double *)items;
    const bool whole = gk_converts_as_bits(to == GK_LONGDOUBLE ? GK_I64 : to, from);
    if (from == GK_LONGDOUBLE)
        for (int64_t i = 0; i < count; i++) wide.reals[i] = (double)longs[i];
    else if (widen(&wide, items, gk_itemsize(from), count, from, whole) == items)
        memcpy(&wide, items, count * 8);
#define STORE(type, bytes)                                                                         \
    case type: store_as(items, &wide, count, type, bytes, whole); break;
    switch (to) {
        GK_REAL_TYPES(STORE)
    default:
        for (int64_t i = 0; i < count; i++)
            // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): widen has filled `count`.
            longs[i] = !whole           ? wide.reals[i]
                       : from == GK_U64 ? (long double)wide.bits[i]
                                        : (int64_t)wide.bits[i];
    }
#undef STORE
}

static void convert_line(const gk_transfer *types, line to, line from, int64_t count) {
    _Alignas(64) char items[BATCH * sizeof(long double)];
    const gk_array *target = &types->to, *source = &types->from;
    for (int64_t start = 0; start < count; start += BATCH) {
        const int64_t n = gk_min(BATCH, count - start);
        move((line){items, source->itemsize}, from, n, source->itemsize);
        if (source->swapped) swap_bytes(items, n, source->itemsize);
        if (source->type != target->type) convert(items, n, target->type, source->type);
        if (target->swapped) swap_bytes(items, n, target->itemsize);
        move(to, (line){items, target->itemsize}, n, target->itemsize);
        from.data += n * from.stride;
        to.data += n * to.stride;
    }
}

// Copies axes `axis` onwards.
static void copy_axes(const gk_transfer *box, int axis, char *to, char *from) {
    const line target = {to, box->to.strides[axis]}, source = {from, box->from.strides[axis]};
    const int64_t count = box->to.shape[axis], size = box->to.itemsize;
    const int last = box->to.ndim - 1;
    if (axis == last) {
        if (gk_is_verbatim(box))
            move(target, source, count, size);
        else
            convert_line(box, target, source, count);
    } else if (axis == last - 1 && gk_is_verbatim(box) && box->to.strides[last] == size &&
               box->from.strides[last] == size) {
        move(target, source, count, box->to.shape[last] * size);
    } else {
        for (int64_t i = 0; i < count; i++)
            copy_axes(box, axis + 1, to + i * target.stride, from + i * source.stride);
    }
}

// Whether walking along the last axis would use one element of each cache line that it reads.
static bool is_transpose(const gk_array *from) {
    const int last = from->ndim - 1;
    for (int axis = 0; axis < last; axis++)
        if (from->strides[axis] && gk_abs(from->strides[axis]) < gk_abs(from->strides[last]))
            return true;
    return false;
}

// Whether the lines are too short to walk one by one, and cannot be moved whole either.
static bool has_short_lines(const gk_transfer *whole) {
    const gk_array *to = &whole->to, *from = &whole->from;
    const int last = to->ndim - 1;
    const bool runs = to->strides[last] == to->itemsize && from->strides[last] == from->itemsize;
    return last > 0 && to->shape[last] < SHORT_LINE && !(runs && gk_is_verbatim(whole));
}

// Moves a tile's source into `room`, in its own order. Where it lay, a stride of a power of two
// would put all its lines in one set of the cache.
static void compact_source(gk_transfer *tile, char *room) {
    gk_array compact = tile->from;
    compact.data = room;
    gk_lay_out_like(&compact, &tile->from);
    const gk_transfer gather = gk_simplify(&compact, &tile->from, &compact);
    copy_axes(&gather, 0, gather.to.data, gather.from.data);
    tile->from = compact;
}

static void copy_simplified(const gk_transfer *whole) {
    const bool transposes = is_transpose(&whole->from) && whole->from.itemsize <= 8;
    if (!transposes && !has_short_lines(whole)) {
        copy_axes(whole, 0, whole->to.data, whole->from.data);
        return;
    }
    _Alignas(64) char room[TILE_ELEMENTS * 8];
    const gk_boxes cut = gk_cut_into_boxes(&whole->to, &whole->from, TILE_ELEMENTS);
    const int last = whole->to.ndim - 1;
    int inner = last;
    for (int axis = 0; axis < last && cut.shape[last] < SHORT_LINE; axis++)
        if (cut.shape[axis] > cut.shape[inner]) inner = axis;
    for (int64_t index = 0; index < cut.count; index++) {
        gk_transfer tile = gk_piece(whole, &cut, index);
        if (transposes && inner == last) compact_source(&tile, room);
        gk_move_axis(&tile.to, 1, inner, last);
        gk_move_axis(&tile.from, 1, inner, last);
        copy_axes(&tile, 0, tile.to.data, tile.from.data);
    }
}

void gk_copy_here(const gk_array *to, const gk_array *from) {
    if (gk_size(to) == 0 || to->itemsize == 0) return;
    const gk_transfer whole = gk_simplify(to, from, to);
    copy_simplified(&whole);
}

typedef struct {
    gk_transfer whole;
    gk_boxes cut;
} copy_job;

static void copy_piece(void *context, int64_t index) {
    const copy_job *job = context;
    const gk_transfer piece = gk_piece(&job->whole, &job->cut, index);
    copy_simplified(&piece);
}

gk_status gk_copy_threaded(gk_call *call, const gk_array *to, const gk_array *from) {
    if (gk_size(to) * to->itemsize <= TASK_BYTES) {
        gk_copy_here(to, from);
        return GK_OK;
    }
    copy_job job = {.whole = gk_simplify(to, from, to)};
    job.cut = gk_cut_into_boxes(&job.whole.to, &job.whole.from, TASK_BYTES / to->itemsize);
    return gk_parallel(call, call->threads, job.cut.count, copy_piece, &job);
}
