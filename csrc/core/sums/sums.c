// The consumer that adds each block of distances to its queries' sums.
//
// The queries are the columns of the blocks, since a column is summed in any order of the rows at
// no cost. They go a band at a time, as many as have room for float64 sums. Among a set's own rows,
// a pair within the band is computed once and serves both.
#include "core/sums/sums.h"

#include "core/distance/driver/driver.h"

// The most pairs in a block. The CPU's should stay in its cache, but may grow with rows longer than
// SHORT_ROW. A GPU's should take far longer than the host's wait for its guard.
enum { CPU_PAIRS = 1 << 20, SHORT_ROW = 128, GPU_PAIRS = 1 << 28 };
enum { CPU_SUM_BYTES = 1 << 27, GPU_SUM_BYTES = 1 << 30 };
enum { SORTED_WORDS = 4 }; // Of a gk_sorted, for each row.

typedef struct {
    gk_consumer consumer;
    gk_call *call;
    const gk_group_ops *ops;
    gk_groups groups;
    gk_driver driver;
    gk_sum_block block;
    int64_t row; // The block's first.
    gk_sums sums;
    int64_t first, band, item; // The band's first query and its most, and the bytes of a distance.
    int32_t *scratch; // On the host: a counter for each group, and then room for a gk_sorted.
    gk_double_buffer sorted[2], labels, shares;
} adder;

// Turns a pointer to a host vector into one to its copy on the back end.
static gk_status fetch(adder *self, gk_double_buffer *buffers, gk_type type, int64_t count,
                       void *pointer_to_pointer) {
    gk_array host = gk_dense(NULL, type, GK_HOST, 1, &count), fetched;
    memcpy((void *)&host.data, pointer_to_pointer, sizeof host.data);
    GK_TRY(gk_buffer_fetch(self->call, buffers, &host, &fetched));
    memcpy(pointer_to_pointer, (void *)&fetched.data, sizeof fetched.data);
    return GK_OK;
}

static gk_sorted sorted_at(int32_t *words, gk_sorted sorted) {
    sorted.members = words, sorted.groups = words += sorted.count;
    sorted.places = words += sorted.count, sorted.starts = words + sorted.count;
    return sorted;
}

// A counting sort of some of a side's rows, left on the back end.
static gk_status sort(adder *self, gk_side side, int64_t first, int64_t count, gk_sorted *result) {
    const int32_t *labels = self->groups.labels + first;
    int32_t *next = memset(self->scratch, 0, self->groups.count * sizeof *next);
    int32_t *words = next + self->groups.count + side * (SORTED_WORDS * self->driver.plan.rows + 1);
    gk_sorted it = sorted_at(words, (gk_sorted){.count = (int32_t)count});
    for (int32_t i = 0; i < count; i++) next[labels[i]]++;
    it.starts[0] = 0;
    for (int32_t group = 0, start = 0; start < count; group++) {
        const int32_t size = next[group];
        next[group] = start;
        it.starts[it.segments += size > 0] = start += size;
        if (size > it.longest) it.longest = size;
    }
    for (int32_t i = 0; i < count; i++) {
        const int32_t place = it.places[i] = next[labels[i]]++;
        it.members[place] = i, it.groups[place] = labels[i];
    }
    GK_TRY(fetch(self, self->sorted + side, GK_I32, 3 * count + it.segments + 1, (void *)&words));
    *result = sorted_at(words, it);
    return GK_OK;
}

static gk_status open_block(gk_consumer *consumer, int64_t row, int64_t column,
                            gk_epilogue *epilogue) {
    adder *self = (adder *)consumer;
    (void)column;
    epilogue->kind = GK_STORE;
    epilogue->out = self->block.distances;
    epilogue->pitch = self->block.pitch = self->block.columns.count = (int32_t)epilogue->columns;
    self->block.both = epilogue->skip != GK_ALL_PAIRS;
    if (row != self->row || epilogue->rows != self->block.rows.count)
        GK_TRY(sort(self, GK_A, self->row = row, epilogue->rows, &self->block.rows));
    const bool diagonal = epilogue->skip > -epilogue->rows; // Its unwanted pairs count as 0.
    return self->call->backend->memory->zero(
        self->call, epilogue->out, diagonal * epilogue->rows * epilogue->pitch * self->item);
}

static gk_sums sums_from(const adder *self, int64_t query) {
    gk_sums sums = self->sums;
    sums.data = gk_sum_of(sums, query - self->first, 0);
    return sums;
}

static gk_status add_block(gk_consumer *consumer, int64_t row, int64_t column,
                           gk_epilogue *epilogue) {
    adder *self = (adder *)consumer;
    const int64_t width = gk_min(GK_STRIP_COLUMNS, self->driver.plan.rows);
    for (int64_t j = 0; self->block.both && j < epilogue->columns; j += width) {
        gk_sum_block strip = self->block;
        strip.distances = (char *)strip.distances + j * self->item;
        GK_TRY(sort(self, GK_B, column + j, gk_min(width, epilogue->columns - j), &strip.columns));
        GK_TRY(self->ops->add_across(self->call, &strip, sums_from(self, row)));
    }
    return self->ops->add_down(self->call, &self->block, sums_from(self, column));
}

static gk_status sum_band(adder *self, int64_t count, const gk_array *out) {
    gk_call *call = self->call;
    const gk_memory_ops *memory = call->backend->memory;
    const int64_t first = self->first, rows = self->driver.job.a.values.shape[0];
    const int64_t own = self->driver.job.self ? count : 0, before = own ? first : rows;
    const gk_region regions[] = {{0, before, first, count, GK_ALL_PAIRS},
                                 {first, own, first, count, 1},
                                 {before + own, rows - before - own, first, count, GK_ALL_PAIRS}};
    gk_groups groups = self->groups;
    GK_TRY(memory->zero(call, self->sums.data, groups.count * self->band * 8));
    for (int i = 0; i < 3; i++) GK_TRY(gk_walk(&self->driver, &self->consumer, regions[i]));
    if (groups.shares) {
        groups.labels += first;
        GK_TRY(fetch(self, &self->labels, GK_I32, count, (void *)&groups.labels));
        GK_TRY(fetch(self, &self->shares, GK_F64, groups.count, (void *)&groups.shares));
        GK_TRY(self->ops->contrast(call, self->sums, count, &groups));
    }
    const gk_array to = gk_slice(out, 0, first, count);
    gk_array from = gk_dense(self->sums.data, GK_F64, call->device, 2, to.shape);
    from.strides[0] = 8 * self->sums.query_stride, from.strides[1] = 8 * self->sums.group_stride;
    return memory->copy(call, &to, &from, NULL);
}

// Gives the band's sums up to half of the working memory, and less if the blocks need that.
static gk_status plan_band(adder *self, const gk_job *job, gk_result *result) {
    gk_call *call = self->call;
    const int64_t query_bytes = 8 * (self->groups.count + 1), queries = job->b.values.shape[0];
    const bool host = call->device == GK_HOST;
    int64_t budget;
    GK_TRY(gk_budget(call, 2 * gk_min(queries * query_bytes, host ? CPU_SUM_BYTES : GPU_SUM_BYTES),
                     &budget));
    const int64_t length = gk_max(job->metric.features / SHORT_ROW, 1);
    result->most_pairs = (double)(host ? CPU_PAIRS * length : GPU_PAIRS);
    gk_plan plan;
    for (int64_t band = gk_max(budget / 2 / query_bytes, 1);; band /= 2) {
        result->most_columns = (double)band;
        result->fixed_bytes = (double)((band + 3) * query_bytes);
        const gk_status status = gk_plan_blocks(call, job, result, &plan);
        if (status != GK_OK && band > 1) continue;
        // Packed rows that are kept can be entered only at the start of a panel.
        const int64_t panel = band < queries && band > plan.rates.panel ? plan.rates.panel : 1;
        self->band = band / panel * panel;
        return status;
    }
}

static gk_status sum_bands(adder *self, gk_operands *operands, gk_result *result,
                           const gk_array *out) {
    gk_call *call = self->call;
    const gk_job job = gk_job_of(operands->sides);
    GK_TRY(plan_band(self, &job, result));
    GK_TRY(gk_driver_prepare(&self->driver, call, operands->sides, result, false));
    const gk_plan *plan = &self->driver.plan;
    const int64_t band = self->band, queries = out->shape[0], groups = self->groups.count;
    GK_TRY(gk_allocate(call, plan->rows * plan->columns * self->item, &self->block.distances));
    self->sums = call->device == GK_HOST ? (gk_sums){NULL, 1, band} : (gk_sums){NULL, groups, 1};
    GK_TRY(gk_allocate(call, groups * band * 8, &self->sums.data));
    GK_TRY(
        gk_allocate_host(call, 4 * (groups + 2 * (SORTED_WORDS * plan->rows + 1)), &self->scratch));
    const int64_t last = queries % band; // Each band is spared half of its pairs within itself.
    const int64_t spared = ((queries - last) * (band + 1) + last * (last + 1)) / 2;
    call->total = (queries * job.a.values.shape[0] - job.self * spared) *
                  gk_max(self->driver.job.metric.features, 1);
    for (; self->first < queries; self->first += band)
        GK_TRY(sum_band(self, gk_min(band, queries - self->first), out));
    return GK_OK;
}

gk_status gk_distance_sums(gk_call *call, gk_job *job, const gk_groups *groups,
                           const gk_array *out) {
    const double pairs = (double)job->a.values.shape[0] * (double)job->b.values.shape[0];
    const int64_t item = out->itemsize <= 4 ? 4 : 8;
    gk_result result = {.pairs = job->self ? pairs / 2 : pairs,
                        .single = item == 4,
                        .host_bytes = (double)((out->device == GK_HOST) * gk_size(out) * 8),
                        .pair_bytes = (double)item,
                        .row_bytes = 2 * 3 * 4 * SORTED_WORDS}; // Two sides: scratch, two buffers.
    GK_TRY(gk_plan_device(call, job, &result, NULL, 0));
    if (gk_size(out) == 0) return GK_OK;

    gk_job swapped = *job; // The queries become the columns.
    swapped.a = job->b, swapped.b = job->a;
    adder self = {.consumer = {.open = open_block, .close = add_block},
                  .call = call,
                  .ops = call->backend->groups,
                  .groups = *groups,
                  .block = {.single = result.single, .undefined = groups->undefined},
                  .item = item,
                  .driver = {.call = call}};
    gk_operands operands;
    gk_operands_open(&operands, &swapped);
    gk_one_pass_formula(call, &swapped, &operands.space.metric);
    const gk_status status = sum_bands(&self, &operands, &result, out);
    gk_double_buffer *buffers[] = {self.sorted, self.sorted + 1, &self.labels, &self.shares};
    for (int i = 0; i < 4; i++) (void)gk_buffer_close(call, buffers[i], GK_OK);
    gk_release(call, self.block.distances);
    gk_release(call, self.sums.data);
    gk_release_host(call, self.scratch);
    gk_driver_close(&self.driver);
    gk_operands_close(call, &operands);
    return status;
}
