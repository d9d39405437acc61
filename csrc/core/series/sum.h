// Sums: the operation, and the block of it that a back end runs.
#pragma once

#include "core/call.h"
#include "core/wide.h"

// Sums `x`, or its squares, over the axes whose bits are set. `out` has the other axes, with or
// without ones in place of those. An integer `out` takes integers and wraps.
gk_status gk_sum(gk_call *call, const gk_array *x, uint32_t axes, bool square, const gk_array *out);

typedef union {
    double real;
    uint64_t whole;
} gk_number;

typedef union {
    gk_wide real;
    uint64_t whole;
} gk_carry;

typedef struct {
    gk_array x;   // The axes of `out`, then at least one to reduce.
    gk_array out; // float32, float64 or a 64-bit integer. A lone total may lie on the host.
    bool square;
    bool across; // Neighbours in memory belong to different totals.

    // With more than one part, each total is left in pieces: partials[part][total].
    int64_t parts;
    gk_number *partials;

    // For totals that take several blocks: all but the first block add to `carry`, and the last
    // fills `out`.
    gk_carry *carry;
    bool first, last;
} gk_sum_job;

// Puts one part of total number `index` of `count` where it belongs.
GK_INLINE void gk_sum_store(const gk_sum_job *job, int64_t index, int64_t count, int64_t part,
                            gk_number sum) {
    if (job->parts > 1) {
        job->partials[part * count + index] = sum;
        return;
    }
    const bool whole = gk_is_integer(job->out.type);
    if (job->carry) {
        gk_carry carry = {{0, 0}};
        if (!job->first) carry = job->carry[index];
        if (whole) {
            sum.whole = carry.whole += sum.whole;
        } else {
            gk_wide_add(&carry.real, sum.real);
            sum.real = gk_wide_value(carry.real);
        }
        job->carry[index] = carry;
        if (!job->last) return;
    }
    char *at = job->out.data + gk_offset(&job->out, 0, job->out.ndim, index);
    if (job->out.type == GK_F32)
        *(float *)at = (float)sum.real;
    else
        *(gk_number *)at = sum;
}
