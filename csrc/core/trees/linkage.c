// Linkage on a stored matrix: its choice of device, its memory and its errors.
#include "core/trees/chain.h"

// A merge takes about three steps of the chain. A GPU's step costs one wait for all its threads,
// however many clusters there are. The CPU's is a loop over the clusters, which threads share only
// if each gets CLUSTERS_PER_THREAD.
static const double gpu_seconds_per_merge = 10e-6, cpu_seconds_per_pair = 20e-9;
enum { CLUSTERS_PER_THREAD = 4096 };

static double seconds_on_card(const void *n, const gk_card *card) {
    (void)card;
    return gpu_seconds_per_merge * (double)*(const int64_t *)n;
}

gk_status gk_begin_linkage(gk_call *call, int64_t n, double upload_bytes) {
    const gk_cost cost = {.cpu_seconds = cpu_seconds_per_pair * (double)n * (double)n / 2,
                          .bytes_in = upload_bytes,
                          .gpu_seconds = seconds_on_card,
                          .work = &n};
    const int threads = call->threads;
    call->threads = (int)gk_min(threads, gk_ceil_div(n, CLUSTERS_PER_THREAD));
    const gk_status status = gk_begin(call, &cost);
    call->threads = threads;
    return status;
}

gk_status gk_fail_between(int64_t row, int64_t other) {
    return gk_fail(GK_INVALID,
                   "linkage needs finite distances, but that between rows %lld and %lld is NaN or "
                   "infinite",
                   (long long)row, (long long)other);
}

gk_status gk_fail_to_merge(bool single) {
    return gk_fail(GK_INVALID,
                   "the distance between two clusters is not finite: the distances are too large "
                   "for %s, or for ward some are negative",
                   single ? "float32" : "float64");
}

gk_status gk_check_distances(gk_call *call, const gk_condensed *matrix) {
    int64_t position, row = 0;
    GK_TRY(call->backend->trees->find_non_finite(call, matrix, &position));
    if (position == gk_condensed_start(matrix->n, matrix->n)) return GK_OK;
    while (gk_condensed_start(matrix->n, row + 1) <= position) row++;
    return gk_fail_between(row, position - gk_condensed_start(matrix->n, row) + row + 1);
}

static gk_status walk(gk_call *call, const gk_clusters *clusters, const int32_t *sizes,
                      gk_merge *merges) {
    const int64_t n = clusters->matrix.n;
    gk_chain chain = {.below = GK_NO_CLUSTER, .gone = GK_NO_CLUSTER, .kept = GK_NO_CLUSTER};
    GK_TRY(gk_copy_bytes(call, clusters->sizes, call->device, sizes, GK_HOST, n * sizeof *sizes));
    GK_TRY(call->backend->trees->walk(call, clusters, &chain));
    if (chain.stuck) return gk_fail_to_merge(clusters->matrix.single);
    return gk_copy_bytes(call, merges, GK_HOST, clusters->merges, call->device,
                         (n - 1) * sizeof *merges);
}

gk_status gk_find_merges(gk_call *call, const gk_condensed *matrix, gk_method method,
                         const int32_t *sizes, gk_merge *merges) {
    const int64_t n = matrix->n;
    gk_clusters clusters = {.matrix = *matrix, .method = method};
    GK_TRY(gk_allocate(call, n * (sizeof(gk_merge) + 2 * sizeof(int32_t)), &clusters.merges));
    clusters.sizes = (int32_t *)(clusters.merges + n);
    clusters.links = clusters.sizes + n;
    const gk_status status = walk(call, &clusters, sizes, merges);
    gk_release(call, clusters.merges);
    return status;
}

gk_status gk_linkage(gk_call *call, const gk_condensed *matrix, gk_method method,
                     double (*tree)[4]) {
    const int32_t n = matrix->n;
    gk_merge *merges;
    GK_TRY(gk_allocate_host(call, n * (sizeof(gk_merge) + sizeof(int32_t)), &merges));
    int32_t *sizes = (int32_t *)(merges + n);
    for (int32_t i = 0; i < n; i++) sizes[i] = 1;
    call->total = n - 1;
    gk_status status = gk_find_merges(call, matrix, method, sizes, merges);
    if (status == GK_OK) status = gk_label_merges(call, merges, n, tree);
    gk_release_host(call, merges);
    return status;
}
