// From merges, however they were found, to SciPy's linkage matrix.
#include "core/distance/operand/findings.h"
#include "core/trees/trees.h"

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS, AHEAD = 16 };

// A row in a union-find forest. Only a root's size and cluster are up to date.
typedef struct {
    int32_t parent, size;
    double cluster;
} member;

static int digit_of(gk_merge merge, int shift) {
    return (gk_key_of(merge.height + 0) >> shift) % DIGITS; // Both zeros have the same key.
}

// One pass of a radix sort by height, which keeps ties in order.
static void sort_by_digit(gk_merge *to, const gk_merge *from, int32_t count, int shift) {
    int32_t starts[DIGITS + 1] = {0};
    for (int32_t i = 0; i < count; i++) starts[digit_of(from[i], shift) + 1]++;
    for (int i = 0; i < DIGITS; i++) starts[i + 1] += starts[i];
    for (int32_t i = 0; i < count; i++) to[starts[digit_of(from[i], shift)]++] = from[i];
}

static member *root_of(member *rows, int32_t row) {
    while (rows[row].parent != row) row = rows[row].parent;
    return rows + row;
}

gk_status gk_label_merges(gk_call *call, gk_merge *merges, int32_t n, double (*tree)[4]) {
    member *rows;
    GK_TRY(gk_allocate_host(call, n * sizeof *rows, &rows));
    for (int shift = 0; shift < 64; shift += 2 * DIGIT_BITS) {
        sort_by_digit((gk_merge *)rows, merges, n - 1, shift);
        sort_by_digit(merges, (gk_merge *)rows, n - 1, shift + DIGIT_BITS);
    }
    for (int32_t i = 0; i < n; i++) rows[i] = (member){i, 1, i};
    for (int64_t i = 0; i < n - 1; i++) {
        const gk_merge *later = merges + gk_min(i + AHEAD, n - 2);
        __builtin_prefetch(rows + later->a), __builtin_prefetch(rows + later->b);
        member *a = root_of(rows, merges[i].a), *b = root_of(rows, merges[i].b);
        const int32_t size = a->size + b->size, root = a->size < b->size ? b->parent : a->parent;
        const bool in_order = a->cluster < b->cluster;
        const double row[] = {(in_order ? a : b)->cluster, (in_order ? b : a)->cluster,
                              merges[i].height, size};
        memcpy(tree[i], row, sizeof row);
        *a = *b = (member){root, size, (double)(n + i)};
    }
    gk_release_host(call, rows);
    return GK_OK;
}
