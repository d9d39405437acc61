// Whether a search is screened, by which method, and in what bands.
#include "core/distance/search/scan_bits.h"
#include "core/distance/search/screener.h"
#include "core/distance/search/search.h"

enum {
    MOST_SCANNED_FEATURES = 1 << 16,  // For the accuracy of a plain sum.
    MOST_BYTE_FEATURES = 1024,        // Beyond, the integer engines are as fast as the screen.
    LEAST_COARSE_FEATURES = 32,       // With fewer, 16 bits are hardly slower than 8.
    LEAST_SCANNED_ROWS = 4096,        // A warp scans a row, so fewer would leave a GPU idle.
    LEAST_CPU_SCANNED_FEATURES = 256, // To repay a row's fixed cost.
    PREVIEW = 16,                     // One row in so many foretells the lengths of the lists.
    READ_LENGTHS = 1 << 14,           // The lengths of more lists would keep a GPU waiting.
    LEAST_TASKS = 512,                // To fill a GPU.
    LEAST_FUSED_PAIRS = 1 << 16,      // To repay finding the frame.
    FEW_FUSED_QUERIES = 32,           // Too few to give each thread its own.
    ROWS_FOR_A_NEIGHBOUR = 56,        // With fewer, the thin tile is faster than assigning.
    MOST_BAND_BYTES = 1 << 30,
};

// On a GPU, refining one candidate takes as long as screening SCREENED_PAIRS pairs, or as the
// engines take for EXACT_PAIRS. The int8 screen is five times slower and leaves about eight times
// the candidates, which SCREENED_BYTE_PAIRS allows for.
static const double SCREENED_PAIRS = 500, SCREENED_BYTE_PAIRS = 800, EXACT_PAIRS = 40;
static const double ASSIGNED_EXACT_PAIRS = 16; // The same when assigning.
// If over 1 pair in 60 is a candidate of its int8 screen, the CPU screens again in int16. If over 1
// in 12 is a candidate of any other screen, the engines take over.
static const double FUSED_FINER_PAIRS = 60, FUSED_EXACT_PAIRS = 12;
// Packing a row for a fused search takes as long as so many float32 terms of the engines, and so
// many more for each value.
enum { ROW_PACKING_TERMS = 3000, VALUE_PACKING_TERMS = 56 };
static const double BAND_SECONDS = 0.1; // So that it can be interrupted.
// Folding halves a GPU's screen. That repays the ranking of the queries if the screen is this long,
// and a larger band up to this size.
static const double LEAST_FOLDED_SECONDS = 1e-3, MOST_FOLDED_BYTES = 0x1p33;

// What an index's rounded rows may take, beside rows of float32 or wider.
static const double KEPT_SHARE = 0.6;

static bool is_forced(const gk_call *call) {
    return call->engine == GK_SCREEN || call->engine == GK_OVERFLOWING_SCREEN ||
           call->engine == GK_SKIPPING_SCREEN;
}

bool gk_choose_screen(const gk_job *job, gk_screen_kind *kind) {
    const gk_metric *metric = &job->metric;
    if (metric->skips || job->projection || isnan(metric->weights.least)) return false;
    if (metric->features < gk_max(metric->min_shared, 1)) return false;
    if (job->b.values.shape[0] > INT32_MAX - GK_SCREEN_PANEL) return false;

    const bool booleans = job->a.values.type == GK_BOOL && job->b.values.type == GK_BOOL;
    const bool bits = !metric->weighted && (metric->preparation == GK_TRUTH ||
                                            (booleans && metric->preparation == GK_AS_IS));
    switch (metric->step) {
    case GK_SQUARE: *kind = bits ? GK_BIT_SCREEN : GK_HALF_SCREEN; return true;
    case GK_ABS: *kind = bits ? GK_BIT_SCREEN : GK_BYTE_SCREEN; return true;
    case GK_PRODUCT: *kind = GK_HALF_SCREEN; return true;
    case GK_UNEQUAL: *kind = GK_BIT_SCREEN; return bits;
    case GK_OVERLAP:
    case GK_DICE: *kind = GK_RATIO_SCREEN; return bits;
    default: return false;
    }
}

static bool takes_features(gk_screen_kind kind, int64_t features) {
    if (gk_is_of_bits(kind)) return features <= GK_MOST_SCREENED_BITS;
    return features <= GK_MOST_SCREENED_FEATURES &&
           (kind != GK_COARSE_SCREEN || features >= LEAST_COARSE_FEATURES);
}

static bool leaves_to_engines(const gk_call *call, const gk_matrix *rows, gk_screen_kind kind) {
    return !is_forced(call) && !gk_is_of_bits(kind) && rows->values.itemsize == 1 &&
           rows->values.shape[1] > MOST_BYTE_FEATURES;
}

bool gk_choose_kept_screen(const gk_call *call, const gk_job *job, gk_screen_kind *kind) {
    const gk_search_ops *ops = call->backend->search;
    gk_job own = *job;
    own.a = own.b;
    if (job->b.bits.data || gk_fetch_bytes(call, &job->b) > 0) return false;
    if (gk_keeps_tree(call, job) || !gk_choose_screen(&own, kind)) return false;
    if (*kind == GK_HALF_SCREEN && ops->screen_rate(call, GK_COARSE_SCREEN) > 0 &&
        takes_features(GK_COARSE_SCREEN, job->metric.features))
        *kind = GK_COARSE_SCREEN;
    return ops->screen_rate(call, *kind) > 0 && takes_features(*kind, job->metric.features) &&
           !leaves_to_engines(call, &job->b, *kind);
}

static void plan_scan(gk_screener *self) {
    const gk_search *search = self->search;
    self->method = GK_SCAN;
    // This stride makes the sample, rows / stride, as long as the expected list, k * stride.
    self->stride = search->k ? (int64_t)sqrt((double)search->rows / (double)search->k) | 1 : 1;
    const int64_t likely =
        gk_max(gk_likely_length(search->k, self->stride), gk_ceil_div(search->rows, self->stride));
    self->collector.capacity = search->k ? likely : gk_min(search->rows, 1 << 16);
    self->collector.panel = search->queries;
    self->collector.dearest_share = 1;
}

// False if there are too few bins for k. The bound is the k-th least of the bins' minima.
static bool plan_steps(gk_screener *self) {
    gk_screen *screen = &self->screen;
    self->collector.capacity = GK_RADIUS_CAPACITY;
    self->collector.panel = GK_QUERY_PANEL;
    self->collector.dearest_share = 1 / EXACT_PAIRS;
    // The rows within a radius may be any number, and differ widely between queries.
    if (!self->search->k && self->search->rows >= 8 * PREVIEW * GK_SCREEN_PANEL)
        self->collector.preview = PREVIEW;
    if (!self->search->k) return true;
    self->collector.notes = is_forced(self->search->call) || self->search->queries > READ_LENGTHS;
    const bool loose = screen->kind == GK_BYTE_SCREEN;
    const int64_t k = self->k, panels = gk_ceil_div(self->search->rows, GK_SCREEN_PANEL);
    if (self->skips) { // Each thread block is a run, and all the panels that matter are sampled.
        screen->bins = GK_PANEL_BINS * gk_min(gk_max(k / 2, 8), GK_MOST_BINS / GK_PANEL_BINS);
        screen->sample_panels = screen->bins;
        self->collector.capacity = (loose ? 12 : 2) * gk_likely_length(k, 1) + 256;
        return true;
    }
    const int64_t runs = gk_min(gk_max(k, 16), GK_MOST_BINS / GK_PANEL_BINS / 2); // Wanted.
    // Sampling costs rows / stride screened pairs, and leaves k * stride candidates.
    const double candidate = loose ? SCREENED_BYTE_PAIRS : SCREENED_PAIRS;
    // Fewer queries than a panel wait for memory, which makes each of their pairs dearer.
    const double dearer = fmin(fmax(GK_QUERY_PANEL / (double)self->search->queries, 1), 16);
    const double best = sqrt(dearer * (double)self->search->rows / (candidate * (double)k));
    self->stride = gk_max(gk_min((int64_t)(best + 0.5), panels / runs), 1);
    screen->sample_panels = gk_ceil_div(panels, self->stride);
    // A thread block takes whole runs of panels, so few queries need more runs to fill a GPU.
    const int64_t busy = LEAST_TASKS / gk_ceil_div(self->search->queries, GK_QUERY_PANEL);
    screen->bin_panels = gk_max(screen->sample_panels / gk_max(runs, busy), 1);
    screen->bins = GK_PANEL_BINS * gk_ceil_div(screen->sample_panels, screen->bin_panels);
    self->collector.capacity = (loose ? 12 : 2) * gk_likely_length(k, self->stride) + 256;
    return 2 * screen->bins >= 3 * k;
}

// Under a small memory limit, a panel's lists must leave room for the rows. Any that overflow are
// collected again.
static int64_t first_radius_capacity(const gk_search *search) {
    const int64_t limit = search->call->memory_limit, usual = GK_RADIUS_CAPACITY / 2;
    const int64_t place_bytes = GK_SCREEN_PANEL * (GK_ENTRY_BYTES + gk_delivery_bytes(search, 1));
    return limit > 0 ? gk_min(usual, 1 + limit / 4 / place_bytes) : usual;
}

// Whether each row is in enough pairs for the screen to save more than the CPU spends packing it.
static bool repays_packing(const gk_screener *self) {
    const gk_search *search = self->search;
    const int64_t met = self->kept ? search->rows : gk_min(search->queries, search->rows);
    const int64_t features = self->screen.metric.features;
    // Bits are not rounded, and the engines have to pack them as well.
    if (gk_is_of_bits(self->screen.kind)) return met * (features + 16) >= ROW_PACKING_TERMS / 2;
    const int64_t terms = met * (features + 8) * (search->result.single ? 1 : 2);
    return terms >= ROW_PACKING_TERMS + features * VALUE_PACKING_TERMS * (1 + self->copies);
}

// False if the job is too small to repay packing, or if too many of its pairs would be measured.
static bool plan_fused(gk_screener *self) {
    const gk_search *search = self->search;
    gk_collector *collector = &self->collector;
    const int64_t k = search->k, features = self->screen.metric.features;
    const bool coarse = self->screen.kind == GK_COARSE_SCREEN;
    collector->dearest_share = 1 / (coarse ? FUSED_FINER_PAIRS : FUSED_EXACT_PAIRS);
    // To give up an index's rounded rows means rounding all anew, at two measurements' cost a row.
    if (self->kept) collector->dearest_share += 2 / (double)search->queries;
    if (!k && search->rows >= PREVIEW * GK_SCREEN_PANEL) collector->preview = PREVIEW;
    // A list holds the k nearest so far, and the candidates that await measuring. The distances of
    // wide rows differ less, so that the coarse screen leaves more of them.
    collector->capacity = k ? 4 * k + 64 + coarse * features / 3 : first_radius_capacity(search);
    self->screen.bins = k; // The size of a query's heap.
    // Threads can share the rows of a few queries only if the bounds are fixed, from a sample.
    if (k && self->kept && !search->job->self && search->queries <= FEW_FUSED_QUERIES) {
        self->stride = 1 + (int64_t)sqrt((double)search->rows / (double)(4 * k * search->queries));
        collector->capacity = gk_max(collector->capacity, gk_likely_length(k, self->stride));
    }
    // At first the bounds are loose, and more than `dearest_share` of the pairs are measured. So
    // each query starts with credit for a whole list, or with a radius for a few pairs.
    const double credit = (double)search->queries * (double)(k ? collector->capacity : 4);
    self->fused = (gk_fused_walk){.k = k,
                                  .credit = credit + is_forced(search->call) * GK_FEW_CANDIDATES,
                                  .earning = collector->dearest_share};
    return (self->kept || search->result.pairs >= LEAST_FUSED_PAIRS) && repays_packing(self) &&
           search->rows >= GK_SCREEN_PANEL / 2 &&
           2.0 * (double)k <= (double)search->rows * collector->dearest_share;
}

// A store's layout is not known beforehand.
static bool has_strided_rows(const gk_matrix *rows) {
    return rows->values.shape[1] > 1 &&
           (rows->read || gk_abs(rows->values.strides[1]) > gk_abs(rows->values.strides[0]));
}

// Whether the queries are few, and the rows are packed bits that lie on the back end in words.
static bool can_scan_bits(const gk_search *search) {
    const gk_rows *rows = &search->job->b.bits;
    return search->queries <= GK_MOST_BIT_QUERIES && rows->feature_stride == 1 &&
           rows->row_stride % 64 == 0 && (uintptr_t)rows->data % 8 == 0 &&
           search->job->metric.features <= (int64_t)64 * GK_MOST_SCANNED_WORDS &&
           gk_fetch_bytes(search->call, &search->job->b) == 0;
}

// Assigning pays if the rows are so few that lists would cost more than scoring them does, and yet
// enough for the screen to rule most of them out.
static bool plan_assigning(gk_screener *self) {
    const gk_search *search = self->search;
    self->collector.dearest_share = 1 / ASSIGNED_EXACT_PAIRS;
    return self->ops->assign && !self->skips && self->screen.kind == GK_HALF_SCREEN &&
           !search->job->self && !search->labels[GK_B] && search->k > 0 &&
           search->k <= GK_PANEL_BINS && search->queries >= GK_LEAST_ASSIGNED_QUERIES &&
           search->rows >= ROWS_FOR_A_NEIGHBOUR * search->k &&
           search->rows <= GK_MOST_ASSIGNED_ROWS;
}

// False if no method is worth it.
static bool plan_method(gk_screener *self) {
    const gk_search *search = self->search;
    const gk_matrix *rows = &search->job->b;
    const gk_screen_kind kind = self->screen.kind;
    const bool forced = is_forced(search->call), bits = gk_is_of_bits(kind);
    const bool fuses = self->ops->fuse;
    const int64_t features = search->job->metric.features;
    const bool few =
        bits ? can_scan_bits(search)
             : !self->skips && search->queries <= GK_MOST_SCANNED_QUERIES && !self->kept;
    if (kind == GK_COARSE_SCREEN && few) return false;
    if (few && (forced || search->rows >= LEAST_SCANNED_ROWS)) {
        plan_scan(self);
        const bool suits =
            !fuses || bits || (features >= LEAST_CPU_SCANNED_FEATURES && !has_strided_rows(rows));
        return features <= MOST_SCANNED_FEATURES && (forced || suits);
    }
    const bool assigns = plan_assigning(self);
    if (!fuses && !assigns && gk_has_few_rows(search)) return false;
    self->method = fuses ? GK_FUSED : assigns ? GK_ASSIGN : GK_IN_STEPS;
    self->collector.panel = GK_SCREEN_PANEL;
    // Packing and refining read whole rows, in a scrambled order.
    self->copies = has_strided_rows(rows);
    const bool pays = assigns || (fuses ? plan_fused(self) : plan_steps(self));
    return (forced || pays) && takes_features(kind, features) &&
           !leaves_to_engines(search->call, rows, kind);
}

static int64_t fetched_row_bytes(const gk_call *call, const gk_matrix *matrix) {
    return gk_held_bytes(call, matrix, GK_AS_VALUES) / matrix->values.shape[0];
}

static void plan_positions(gk_screener *self) {
    gk_screen *screen = &self->screen;
    const int64_t bytes = gk_ceil_div(screen->metric.features * gk_value_bits(screen->kind), 8);
    screen->k_tiles = gk_ceil_div(bytes, GK_SCREEN_K_TILE);
    const bool mapped = screen->metric.finish == GK_ANGLE, fused = self->method == GK_FUSED;
    const bool labelled = self->search->labels[GK_B];
    // The arrays of gk_screen_side: low, high and origins; labels; scales and sums; maps.
    const int64_t terms = (3 + labelled + 2 * fused) * sizeof(float) + mapped * sizeof(gk_row_map);
    self->value_bytes = gk_round_up(bytes, fused ? 8 : GK_SCREEN_K_TILE);
    self->position_bytes = self->method == GK_SCAN ? 0 : self->value_bytes + terms;
    self->query_bytes = sizeof(gk_limit) + screen->bins * sizeof(float) + fused * sizeof(int32_t);
}

int64_t gk_plan_kept_rows(gk_screener *self) {
    const gk_array *values = &self->search->job->b.values;
    self->method = self->ops->fuse ? GK_FUSED : GK_IN_STEPS;
    self->chunk = self->search->rows;
    plan_positions(self);
    const double most = KEPT_SHARE * (double)(gk_size(values) * gk_max(values->itemsize, 4));
    const int64_t bytes = gk_rounded_bytes(self);
    return (double)bytes <= most || is_forced(self->search->call) ? bytes : 0;
}

// Sizes the chunk of rows and the band of queries. The band stays 0 if they do not fit together.
static gk_status plan_bands(gk_screener *self, double rate) {
    const gk_search *search = self->search;
    const gk_job *job = search->job;
    const gk_screen *screen = &self->screen;
    gk_collector *collector = &self->collector;
    gk_call *call = search->call;
    const bool fused = self->method == GK_FUSED;
    // A fused list must have room for one candidate more than it keeps.
    collector->capacity = gk_min(collector->capacity, search->rows + fused);
    if (call->engine == GK_OVERFLOWING_SCREEN && self->method != GK_SCAN)
        collector->capacity = search->k + (fused && search->k);

    const int64_t features = screen->metric.features, panel = collector->panel;
    const int64_t tree_bytes = self->skips * gk_tree_bytes(features, GK_SCREEN_PANEL);
    const int64_t visit_bytes =
        self->skips * search->rows / GK_SCREEN_PANEL * GK_ENTRY_BYTES / panel;
    if (self->skips) collector->preview = 0; // Its first panels are no fair sample.
    const int64_t row_bytes = tree_bytes + (self->kept ? 0 : self->position_bytes) +
                              (1 + fused) * fetched_row_bytes(call, &job->b) +
                              self->copies * features * job->b.values.itemsize;
    const int64_t frame_bytes = 8 * (gk_frame_doubles(features) + features);
    const int64_t query_bytes =
        (job->self && !fused ? GK_ENTRY_BYTES : 2 * fetched_row_bytes(call, &job->a)) + tree_bytes +
        visit_bytes + self->position_bytes + self->query_bytes + GK_BAND_BYTES +
        gk_delivery_bytes(search, search->k);
    const int64_t list_bytes = collector->capacity * GK_ENTRY_BYTES +
                               (search->k ? 0 : gk_delivery_bytes(search, collector->capacity));
    // Queries that only pad a panel have no lists.
    const int64_t each =
        query_bytes + gk_ceil_div(list_bytes * gk_min(search->queries, panel), panel);

    // A GPU can be interrupted only between bands, so they must be quick. A fused walk polls.
    const double bytes = (double)search->rows * (double)(screen->k_tiles * GK_SCREEN_K_TILE);
    const double share =
        self->skips ? fmin(5 * (double)search->skips.visits / (double)search->rows, 1) : 1;
    const double timely = fused ? INFINITY : BAND_SECONDS * rate / (bytes * share);
    // The more queries are ordered together, the closer lie those of a panel.
    const double most_bytes = self->skips ? MOST_FOLDED_BYTES : MOST_BAND_BYTES;
    const int64_t most = gk_max((int64_t)fmin(timely, most_bytes / (double)each), panel);
    const int64_t all = gk_round_up(search->queries, panel);
    const double seconds = bytes * (double)search->queries / rate;
    const bool foldable =
        job->self && !self->skips && self->method == GK_IN_STEPS && search->answered == 0 &&
        (is_forced(call) || seconds > LEAST_FOLDED_SECONDS) && seconds < 2 * BAND_SECONDS &&
        (double)all * (double)each < MOST_FOLDED_BYTES;
    const int64_t wanted = foldable ? all : gk_min(most, all);
    int64_t budget;
    GK_TRY(gk_budget(
        call, frame_bytes + (search->rows + GK_SCREEN_PANEL) * row_bytes + wanted * each, &budget));
    self->chunk = search->rows;
    // A store's chunks would be decoded again for each band.
    if (fused && !self->skips && !job->b.read && !self->kept) {
        const int64_t room =
            budget - frame_bytes - gk_max(panel * each, gk_min(wanted * each, budget / 2));
        self->chunk = gk_min(self->chunk, room / row_bytes - GK_SCREEN_PANEL);
        if (self->chunk < search->rows) collector->preview = 0; // It would pack them all again.
    }
    const int64_t fixed = frame_bytes + (self->chunk + GK_SCREEN_PANEL) * row_bytes;
    const int64_t fitting = (budget - fixed) / each / panel * panel;
    if (fitting <= 0 || self->chunk < gk_min(search->rows, GK_SCREEN_PANEL)) return GK_OK;
    const int64_t bands = gk_ceil_div(search->queries, fitting);
    collector->band = gk_round_up(gk_ceil_div(search->queries, bands), panel);
    collector->bytes = fixed + collector->band * query_bytes;
    self->folds = foldable && bands == 1;
    return GK_OK;
}

gk_status gk_plan_screen(gk_screener *self) {
    const gk_call *call = self->search->call;
    const double rate = self->ops->screen_rate(call, self->screen.kind);
    const bool allowed = is_forced(call) || call->engine == GK_ANY_ENGINE;
    if (rate == 0 || !allowed || !plan_method(self)) return GK_OK;
    plan_positions(self);
    return plan_bands(self, rate);
}
