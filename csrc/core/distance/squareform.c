#include "core/distance/squareform.h"

gk_status gk_squareform(gk_call *call, const gk_array *to, const gk_array *from, bool checks) {
    call->device = from->device;
    GK_TRY(gk_begin(call, NULL));
    gk_array target = *to, source = *from;
    if (!gk_is_plain(to) || !gk_is_plain(from)) target.type = source.type = GK_OPAQUE;
    if (to->ndim == 2) return call->backend->squareform->expand(call, &target, &source);

    if (checks && source.type == GK_OPAQUE)
        return gk_fail(GK_INVALID, "only aligned real numbers can be checked: pass checks=False");
    bool valid = true;
    GK_TRY(call->backend->squareform->condense(call, &target, &source, checks ? &valid : NULL));
    if (valid) return GK_OK;
    return gk_fail(GK_INVALID, "Distance matrix 'X' must be symmetric, with a zero diagonal.");
}
