// The loops of sums and windows. Each series_<isa>.c includes this under its own compiler flags.
//
// Elements are widened to 64 bits a cache-sized stretch at a time, so that only that step knows
// their type. The order of additions is written out, and so is the same for every instruction set.
#include "core/convert.h"
#include "cpu/series/tasks.h"

enum { CHAINS = 16 }; // Independent sums that keep the adders busy.

GK_INLINE void widen_strided(void *restrict to, const char *from, int64_t stride, int64_t count,
                             gk_type type, bool whole) {
    if (whole && gk_is_integer(type))
        for (int64_t i = 0; i < count; i++)
            ((uint64_t *)to)[i] = gk_load_bits(from + i * stride, type);
    else
        for (int64_t i = 0; i < count; i++) ((double *)to)[i] = gk_load(from + i * stride, type);
}

GK_INLINE const void *widen_as(void *to, const char *from, int64_t stride, int64_t count,
                               gk_type type, int64_t itemsize, bool whole) {
    if (stride != itemsize)
        widen_strided(to, from, stride, count, type, whole);
    else if (itemsize == 8 && whole == gk_is_integer(type))
        return from;
    else
        widen_strided(to, from, itemsize, count, type, whole);
    return to;
}

// Contiguous doubles or, if `whole`, 64-bit integers: the elements themselves, or copies in `to`.
static const void *widen(void *to, const char *from, int64_t stride, int64_t count, gk_type type,
                         bool whole) {
    switch (type) {
    case GK_BOOL: return widen_as(to, from, stride, count, GK_BOOL, 1, whole);
    case GK_I8: return widen_as(to, from, stride, count, GK_I8, 1, whole);
    case GK_U8: return widen_as(to, from, stride, count, GK_U8, 1, whole);
    case GK_I16: return widen_as(to, from, stride, count, GK_I16, 2, whole);
    case GK_U16: return widen_as(to, from, stride, count, GK_U16, 2, whole);
    case GK_I32: return widen_as(to, from, stride, count, GK_I32, 4, whole);
    case GK_U32: return widen_as(to, from, stride, count, GK_U32, 4, whole);
    case GK_I64: return widen_as(to, from, stride, count, GK_I64, 8, whole);
    case GK_U64: return widen_as(to, from, stride, count, GK_U64, 8, whole);
    case GK_F16: return widen_as(to, from, stride, count, GK_F16, 2, whole);
    case GK_F32: return widen_as(to, from, stride, count, GK_F32, 4, whole);
    default: return widen_as(to, from, stride, count, GK_F64, 8, whole);
    }
}

// Sums ------------------------------------------------------------------------------------------

typedef union {
    double real[GK_SUM_LANES];
    uint64_t whole[GK_SUM_LANES];
} numbers;

typedef struct {
    bool whole, square;
    numbers high, widened;
    double low[GK_SUM_LANES];
} running_sums;

// The two parts of each total lie apart, so that loops over lanes vectorise.
GK_INLINE void add_run(running_sums *sums, int64_t lane, double run) {
    gk_wide total = {sums->high.real[lane], sums->low[lane]};
    gk_wide_add(&total, run);
    sums->high.real[lane] = total.high;
    sums->low[lane] = total.low;
}

GK_INLINE double sum_reals(const double *terms, int64_t count, bool square) {
    double chains[CHAINS] = {0}, rest = 0;
    int64_t i = 0;
    for (; i + CHAINS <= count; i += CHAINS)
#pragma GCC unroll 16
        for (int j = 0; j < CHAINS; j++)
            chains[j] += square ? terms[i + j] * terms[i + j] : terms[i + j];
    for (; i < count; i++) rest += square ? terms[i] * terms[i] : terms[i];
    for (int j = 0; j < 4; j++)
        chains[j] = (chains[j] + chains[j + 8]) + (chains[j + 4] + chains[j + 12]);
    return (chains[0] + chains[2]) + (chains[1] + chains[3]) + rest;
}

// Adds `count` terms to one total.
static void add_along(running_sums *sums, int64_t lane, const char *from, int64_t stride,
                      int64_t count, gk_type type) {
    const void *terms = widen(&sums->widened, from, stride, count, type, sums->whole);
    if (sums->whole) {
        const uint64_t *wholes = terms;
        uint64_t sum = 0;
        if (sums->square)
            for (int64_t i = 0; i < count; i++) sum += wholes[i] * wholes[i];
        else
            for (int64_t i = 0; i < count; i++) sum += wholes[i];
        sums->high.whole[lane] += sum;
    } else {
        const double sum =
            sums->square ? sum_reals(terms, count, true) : sum_reals(terms, count, false);
        add_run(sums, lane, sum);
    }
}

// Adds `count` terms to each of `lanes` totals.
static void add_abreast(running_sums *sums, int64_t lanes, const char *from, int64_t lane_stride,
                        int64_t stride, int64_t count, gk_type type) {
    const bool whole = sums->whole, square = sums->square;
    double plain[GK_SUM_LANES];
    if (!whole) memset(plain, 0, (size_t)lanes * sizeof *plain);
    for (int64_t i = 0; i < count; i++, from += stride) {
        const void *terms = widen(&sums->widened, from, lane_stride, lanes, type, whole);
        const uint64_t *wholes = terms;
        const double *reals = terms;
        if (whole && square)
            for (int64_t j = 0; j < lanes; j++) sums->high.whole[j] += wholes[j] * wholes[j];
        else if (whole)
            for (int64_t j = 0; j < lanes; j++) sums->high.whole[j] += wholes[j];
        else if (square)
            for (int64_t j = 0; j < lanes; j++) plain[j] += reals[j] * reals[j];
        else
            for (int64_t j = 0; j < lanes; j++) plain[j] += reals[j];
    }
    for (int64_t j = 0; j < lanes && !whole; j++) add_run(sums, j, plain[j]);
}

static void store_totals(const gk_sum_tasks *tasks, running_sums *sums, int64_t first,
                         int64_t lanes, int64_t part) {
    const gk_sum_job *job = tasks->job;
    const gk_array *out = &job->out;
    numbers *totals = &sums->high;
    if (!sums->whole)
        for (int64_t j = 0; j < lanes; j++)
            totals->real[j] = gk_wide_value((gk_wide){totals->real[j], sums->low[j]});
    if (job->parts > 1 || job->carry || lanes == 1) {
        for (int64_t j = 0; j < lanes; j++)
            gk_sum_store(job, first + j, tasks->totals, part,
                         (gk_number){.whole = totals->whole[j]});
        return;
    }
    char *to = out->data + gk_offset(out, 0, out->ndim, first);
    const int64_t stride = out->strides[out->ndim - 1];
    if (out->type == GK_F32)
        for (int64_t j = 0; j < lanes; j++) *(float *)(to + j * stride) = (float)totals->real[j];
    else
        for (int64_t j = 0; j < lanes; j++) *(uint64_t *)(to + j * stride) = totals->whole[j];
}

static void sum_task(void *context, int64_t index, int worker) {
    (void)worker;
    const gk_sum_tasks *tasks = context;
    const gk_sum_job *job = tasks->job;
    const gk_array *x = &job->x;
    const int kept = job->out.ndim, axis = x->ndim - 1;
    const int64_t width = kept ? x->shape[kept - 1] : 1,
                  lane_stride = kept ? x->strides[kept - 1] : 0;
    const int64_t part = index / tasks->tasks, group = index % tasks->tasks;
    const int64_t column = group % tasks->groups * tasks->lanes;
    const int64_t first = group / tasks->groups * width + column;
    const int64_t lanes = gk_min(tasks->lanes, width - column);
    const char *origin = x->data + gk_offset(x, 0, kept, first);

    running_sums sums;
    sums.whole = gk_is_integer(job->out.type);
    sums.square = job->square;
    memset(&sums.high, 0, (size_t)lanes * sizeof(gk_number));
    memset(sums.low, 0, (size_t)lanes * sizeof(double));

    // Stretches are taken in the order of memory: row by row, unless the rows interleave.
    const int64_t each = gk_ceil_div(tasks->stretches, job->parts);
    const int64_t in_row = tasks->stretches / tasks->rows, stride = x->strides[axis];
    const bool interleaved = axis > kept && gk_abs(x->strides[axis - 1]) < gk_abs(stride);
    for (int64_t turn = part * each; turn < gk_min((part + 1) * each, tasks->stretches); turn++) {
        const int64_t row = interleaved ? turn % tasks->rows : turn / in_row;
        const int64_t start = (interleaved ? turn / tasks->rows : turn % in_row) * tasks->stretch;
        const int64_t count = gk_min(tasks->stretch, x->shape[axis] - start);
        const char *from = origin + gk_offset(x, kept, axis, row) + start * stride;
        if (tasks->abreast)
            add_abreast(&sums, lanes, from, lane_stride, stride, count, x->type);
        else
            for (int64_t lane = 0; lane < lanes; lane++)
                add_along(&sums, lane, from + lane * lane_stride, stride, count, x->type);
    }
    store_totals(tasks, &sums, first, lanes, part);
}

// Windows ---------------------------------------------------------------------------------------

// How a tile lies in a buffer: in lines that vectors run along, each one lane or one position.
typedef struct {
    const gk_window_job *job;
    gk_window_tile tile;
    bool abreast; // A line is one position of every lane.
    int64_t pitch;
} tile_lines;

static int64_t stride_within(const tile_lines *lines, const gk_array *array) {
    return array->strides[array->ndim - 1 - lines->abreast];
}

static int64_t stride_between(const tile_lines *lines, const gk_array *array) {
    return array->strides[array->ndim - 2 + lines->abreast];
}

// Short lines that lie far apart defeat the processor's own prefetching.
GK_INLINE void prefetch_line(const tile_lines *lines, const gk_array *array, const char *line) {
    enum { LINES_AHEAD = 12 };
    if (!lines->abreast || stride_within(lines, array) != array->itemsize) return;
    const uintptr_t ahead = (uintptr_t)line + LINES_AHEAD * stride_between(lines, array);
    const int64_t bytes = gk_min(lines->tile.lanes * array->itemsize, 256);
    for (int64_t at = 0; at <= bytes; at += 64) __builtin_prefetch((const void *)(ahead + at));
}

// Loads `count` terms of each lane from `start` on, and zeros up to the span.
static void load_terms(const tile_lines *lines, const gk_array *a, const gk_array *b, int64_t start,
                       int64_t count, double *terms) {
    enum { STRETCH = 256 };
    double a_copy[STRETCH], b_copy[STRETCH];
    const int64_t lanes = lines->tile.lanes, length = lines->abreast ? lanes : count;
    const int64_t a_stride = stride_within(lines, a), b_stride = stride_within(lines, b);
    if (count < lines->job->span) memset(terms, 0, sizeof(double) * lanes * lines->job->span);
    const char *a_line = gk_window_corner(a, &lines->tile, start);
    const char *b_line = gk_window_corner(b, &lines->tile, start);
    for (int64_t line = 0; line < (lines->abreast ? count : lanes); line++) {
        prefetch_line(lines, a, a_line);
        prefetch_line(lines, b, b_line);
        for (int64_t done = 0; done < length; done += STRETCH) {
            const int64_t some = gk_min(STRETCH, length - done);
            double *restrict to = terms + line * lines->pitch + done;
            const double *x =
                widen(a_copy, a_line + done * a_stride, a_stride, some, a->type, false);
            if (lines->job->plain) {
                memcpy(to, x, sizeof(double) * some);
                continue;
            }
            const double *y =
                widen(b_copy, b_line + done * b_stride, b_stride, some, b->type, false);
            for (int64_t i = 0; i < some; i++) to[i] = (x[i] - y[i]) * (x[i] - y[i]);
        }
        a_line += stride_between(lines, a);
        b_line += stride_between(lines, b);
    }
}

// Turns each term into the sum of it and those before it, going by `step`.
// Adding pairs first halves the chain of dependent additions.
GK_INLINE void accumulate_along(const double *terms, double *sums, int64_t count, int64_t step) {
    double sum = 0;
    int64_t i = 0;
    for (; i + 2 <= count; i += 2) {
        const double first = terms[i * step], both = first + terms[(i + 1) * step];
        sums[i * step] = sum + first;
        sums[(i + 1) * step] = sum += both;
    }
    if (i < count) sums[i * step] = sum + terms[i * step];
}

GK_INLINE void accumulate_abreast(const double *terms, double *sums, int64_t count, int64_t step,
                                  int64_t lanes) {
    memmove(sums, terms, sizeof(double) * lanes);
    for (int64_t i = 1; i < count; i++) {
        const double *restrict previous = sums + (i - 1) * step;
        for (int64_t j = 0; j < lanes; j++) sums[i * step + j] = previous[j] + terms[i * step + j];
    }
}

// Leaves suffixes in `near`, and in `ends` the prefix of `far` that follows each position: the sum
// up to and including it, or zero at the end of a period. `far` is `near` or `ends`.
static void scan(const tile_lines *lines, double *near, const double *far, double *ends,
                 int64_t period) {
    const int64_t span = lines->job->span, lanes = lines->tile.lanes;
    for (int64_t start = 0; start < span; start += period) {
        const int64_t count = gk_min(period, span - start), last = start + count - 1;
        if (lines->abreast) {
            accumulate_abreast(far + start * lanes, ends + start * lanes, count, lanes, lanes);
            accumulate_abreast(near + last * lanes, near + last * lanes, count, -lanes, lanes);
            if (count == period) memset(ends + last * lanes, 0, sizeof(double) * lanes);
            continue;
        }
        for (int64_t line = 0; line < lanes * span; line += span) {
            accumulate_along(far + line + start, ends + line + start, count, 1);
            accumulate_along(near + line + last, near + line + last, count, -1);
            if (count == period) ends[line + last] = 0;
        }
    }
}

GK_INLINE void store_strided(char *restrict to, int64_t stride, const double *suffixes,
                             const double *prefixes, int64_t count, gk_type type) {
    if (type == GK_F32)
        for (int64_t i = 0; i < count; i++)
            *(float *)(to + i * stride) = (float)(suffixes[i] + prefixes[i]);
    else
        for (int64_t i = 0; i < count; i++)
            *(double *)(to + i * stride) = suffixes[i] + prefixes[i];
}

static void store_windows(const tile_lines *lines, const double *suffixes, const double *prefixes) {
    const gk_window_tile *tile = &lines->tile;
    const gk_array *out = &lines->job->out;
    const int64_t stride = stride_within(lines, out);
    const int64_t length = lines->abreast ? tile->lanes : tile->results;
    char *to = gk_window_corner(out, tile, tile->number * lines->job->advance);
    for (int64_t line = 0; line < (lines->abreast ? tile->results : tile->lanes); line++) {
        prefetch_line(lines, out, to);
        if (stride != out->itemsize)
            store_strided(to, stride, suffixes, prefixes, length, out->type);
        else if (out->type == GK_F32)
            store_strided(to, sizeof(float), suffixes, prefixes, length, GK_F32);
        else
            store_strided(to, sizeof(double), suffixes, prefixes, length, GK_F64);
        to += stride_between(lines, out);
        suffixes += lines->pitch;
        prefixes += lines->pitch;
    }
}

static void window_task(void *context, int64_t index, int worker) {
    (void)worker;
    const gk_window_job *job = context;
    const gk_window_tile tile = gk_window_tile_at(job, (uint32_t)index);
    _Alignas(64) double suffixes[GK_WINDOW_TERMS], ends[GK_WINDOW_TERMS];
    const bool abreast = tile.lanes > job->span || (job->across && tile.lanes >= 8);
    const tile_lines lines = {job, tile, abreast, abreast ? tile.lanes : job->span};
    const int64_t step = abreast ? tile.lanes : 1, lane_step = abreast ? 1 : job->span;
    const int64_t start = tile.number * job->advance, last = (job->width - 1) * step;
    load_terms(&lines, &job->a, &job->b, start, tile.terms, suffixes);

    if (job->form == GK_WHOLE_WINDOWS) {
        scan(&lines, suffixes, suffixes, ends, job->width);
        store_windows(&lines, suffixes, ends + last);
    } else if (job->form == GK_PIECES) {
        scan(&lines, suffixes, suffixes, ends, job->span);
        const int64_t *strides = job->out.strides + job->out.ndim - 2;
        const bool undivided = job->width == job->span;
        char *to = gk_window_corner(&job->out, &tile, 2 * tile.number);
        for (int64_t at = 0; at < tile.lanes * lane_step; at += lane_step, to += strides[0]) {
            *(double *)to = undivided ? suffixes[at] : ends[at + last];
            *(double *)(to + strides[1]) = undivided ? 0 : suffixes[at + last + step];
        }
    } else {
        // The far tile's first term is in the middle already, so the middle takes its place.
        load_terms(&lines, &job->far_a, &job->far_b, start, tile.results, ends);
        const char *middle = gk_window_corner(&job->middles, &tile, tile.number);
        for (int64_t at = 0; at < tile.lanes * lane_step; at += lane_step) {
            ends[at] = *(const double *)middle;
            middle += job->middles.strides[job->middles.ndim - 2];
        }
        scan(&lines, suffixes, ends, ends, job->span + 1);
        store_windows(&lines, suffixes, ends);
    }
}

const gk_series_tasks GK_SERIES_TASKS = {sum_task, window_task};
