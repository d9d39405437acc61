#include "core/distance/metric/planes.h"

// The set of codes from `low` up to and excluding `high`.
static unsigned codes(int low, int high) {
    return (1U << high) - (1U << low);
}

// Counts planes beyond the limit without storing them, so that callers check only at the end.
static void add(gk_planes *sum, unsigned a, unsigned b) {
    if (sum->planes < GK_MAX_PLANES) {
        sum->a[sum->planes] = (uint16_t)a;
        sum->b[sum->planes] = (uint16_t)b;
    }
    sum->planes++;
}

// Adds 1 where exactly one of the two values is in `set`. If values can be missing, that is not
// XOR: it takes a plane for each of the two orders.
static void add_cut(gk_planes *sum, unsigned set, unsigned all) {
    if (sum->differs) {
        add(sum, set, set);
    } else {
        add(sum, set, all & ~set);
        add(sum, all & ~set, set);
    }
}

// |x - y| is the number of thresholds that lie between x and y.
static void add_thresholds(gk_planes *sum, int top) {
    for (int t = 1; t <= top; t++) add_cut(sum, codes(t, top + 1), codes(0, top + 1));
}

// (x - y)^2 = top |x - y| - the number of inner ranges [s, t) that hold exactly one of them.
static void add_square(gk_planes *sum, int top) {
    add_thresholds(sum, top);
    if (top == 1) return;
    sum->lead = sum->planes;
    sum->ratio = -top;
    sum->scale = -1;
    for (int s = 1; s < top; s++)
        for (int t = s + 1; t <= top; t++) add_cut(sum, codes(s, t), codes(0, top + 1));
}

// x != y where x is some code and y is another.
static void add_unequal(gk_planes *sum, int top) {
    if (top == 1) {
        add_thresholds(sum, top);
        return;
    }
    sum->differs = false;
    for (int c = 0; c <= top; c++) add(sum, 1U << c, codes(0, top + 1) & ~(1U << c));
}

// The sums of GK_CORRELATION_SUMS, of which cosine takes the first three, for values up to 2. Then
// x = [x >= 1] + [x >= 2], and x^2 = 3 [x >= 2] + [x >= 1].
static void add_moments(gk_planes *sums, int count, int top) {
    const unsigned all = codes(0, top + 1);
    for (int s = top; s >= 1; s--) {
        const unsigned above = codes(s, top + 1);
        for (int t = 1; t <= top; t++) add(sums, above, codes(t, top + 1));
        for (int which = 1; which < count && which < 5; which += 2) {
            add(sums + which, above, all);
            add(sums + which + 1, all, above);
        }
    }
    for (int which = 1; which <= 2 && top == 2; which++)
        sums[which].lead = 1, sums[which].ratio = 3;
    if (count > 5) add(sums + 5, all, all);
}

static void add_king_counts(gk_planes *sums) {
    enum { NONE = 1, ONE = 2, TWO = 4 }; // The sets of each number of copies.
    add(sums, ONE, NONE | TWO);
    add(sums + 1, NONE | TWO, ONE);
    add(sums + 2, ONE, ONE);
    add(sums + 3, NONE, TWO);
    add(sums + 3, TWO, NONE);
}

bool gk_plan_planes(const gk_metric *metric, int top, gk_planes *sums) {
    enum { NO = 1, YES = 2 }; // The sets of code 0 and of code 1.
    if (top >= GK_MAX_CODES) return false;
    for (int which = 0; which < metric->sums; which++)
        sums[which] = (gk_planes){.ratio = 1, .scale = 1};
    sums->differs = !metric->skips;

    switch (metric->step) {
    case GK_ABS: add_thresholds(sums, top); break;
    case GK_SQUARE: add_square(sums, top); break;
    case GK_UNEQUAL: add_unequal(sums, top); break;
    // For the rest, the codes are the values themselves.
    case GK_COSINE_SUMS:
    case GK_CORRELATION_SUMS:
        if (top > 2 || !metric->skips) return false;
        add_moments(sums, metric->step_sums, top);
        break;
    case GK_KING_COUNTS: add_king_counts(sums); break;
    case GK_DICE:
    case GK_OVERLAP:
        if (top > 1) return false;
        add(sums, YES, YES);
        add(sums + 1, YES, YES);
        break;
    case GK_NOT_BOTH:
        sums->differs = false;
        add(sums, NO, NO | YES);
        add(sums, YES, NO);
        break;
    case GK_TRUTH_TABLE:
        sums->differs = false;
        for (int which = 0; which < 4; which++)
            add(sums + which, which & 2 ? NO : YES, which & 1 ? NO : YES);
        break;
    default: return false;
    }
    for (int which = metric->step_sums; which < metric->sums; which++) {
        add(sums + which, codes(0, top + 1), codes(0, top + 1));
        sums[which].counts = which == metric->step_sums;
    }
    return sums->planes <= GK_MAX_PLANES;
}
