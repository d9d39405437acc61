// What Python needs of the core besides the operations: copies, and the hooks for tests.
#include "python/bridge.h"

#include "core/choice.h"

static bool can_copy(const gk_array *to, const gk_array *from) {
    if (to->ndim != from->ndim) return false;
    if (memcmp(to->shape, from->shape, to->ndim * sizeof *to->shape) != 0) return false;
    if (to->type == GK_OPAQUE || from->type == GK_OPAQUE) return to->itemsize == from->itemsize;
    return to->type != GK_BF16 || from->type == GK_BF16; // Nothing is rounded to bfloat16.
}

static PyObject *copy(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *settings;
    gk_array to, from;
    gk_py_call it;
    if (!PyArg_ParseTuple(args, "OO&O&", &settings, gk_py_array, &to, gk_py_array, &from))
        return NULL;
    if (!can_copy(&to, &from))
        return gk_py_raise(gk_fail(GK_INVALID, "a copy needs equal shapes and convertible types"));
    if (!gk_py_enter(&it, settings)) return NULL;
    gk_status status = gk_begin(&it.call, NULL);
    if (status == GK_OK) status = it.call.backend->memory->copy(&it.call, &to, &from, NULL);
    return gk_py_leave(&it, status);
}

static PyObject *memory_use(PyObject *Py_UNUSED(module), PyObject *args) {
    gk_call call = {0};
    if (!PyArg_ParseTuple(args, "i", &call.device)) return NULL;
    int64_t current = 0, peak = 0;
    gk_status status = gk_begin(&call, NULL);
    if (status == GK_OK) status = call.backend->memory->usage(&call, &current, &peak);
    gk_end(&call);
    if (status != GK_OK) return gk_py_raise(status);
    return Py_BuildValue("LL", (long long)current, (long long)peak);
}

static PyObject *fail_allocation(PyObject *Py_UNUSED(module), PyObject *args) {
    long long nth;
    if (!PyArg_ParseTuple(args, "L", &nth)) return NULL;
    return PyLong_FromLongLong(gk_fail_allocation(nth));
}

// For tests: calls a function, whose first operation is only planned, for a described card.
static PyObject *dry_run(PyObject *Py_UNUSED(module), PyObject *args) {
    gk_dry_run run = {.loop = -1};
    gk_card *card = &run.card;
    PyObject *function;
    const char *name;
    int fast_float64;
    if (!PyArg_ParseTuple(args, "(s(ii)ip)O", &name, &card->major, &card->minor,
                          &card->multiprocessors, &fast_float64, &function))
        return NULL;
    PyOS_snprintf(card->name, sizeof card->name, "%s", name);
    card->fast_float64 = fast_float64;
    card->has_wgmma = gk_architecture_of(card) == 90;
    gk_current_dry_run = &run;
    Py_XDECREF(PyObject_CallNoArgs(function));
    gk_current_dry_run = NULL;
    if (!run.reached)
        return PyErr_Occurred() ? NULL : gk_py_raise(gk_fail(GK_INVALID, "no device was chosen"));
    PyErr_Clear();
    return Py_BuildValue("diiiLL", run.saving, run.loop, run.breadth, run.splits,
                         (long long)run.pass_features, (long long)run.split_features);
}

static PyObject *is_worth_starting(PyObject *Py_UNUSED(module), PyObject *args) {
    double forgone;
    if (!PyArg_ParseTuple(args, "d", &forgone)) return NULL;
    return PyBool_FromLong(gk_is_worth_starting(forgone));
}

PyMethodDef gk_py_runtime_methods[] = {
    {"copy", copy, METH_VARARGS, NULL},
    {"memory_use", memory_use, METH_VARARGS, NULL},
    {"fail_allocation", fail_allocation, METH_VARARGS, NULL},
    {"dry_run", dry_run, METH_VARARGS, NULL},
    {"is_worth_starting", is_worth_starting, METH_VARARGS, NULL},
    {0},
};
