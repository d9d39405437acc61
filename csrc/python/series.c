// The entry points of sums, windows and row switch. Python has checked the arguments.
#include "python/bridge.h"

#include "core/series/series.h"

static PyObject *sum(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *settings;
    gk_array x, out;
    unsigned axes;
    int square;
    gk_py_call it;
    if (!PyArg_ParseTuple(args, "OO&IpO&", &settings, gk_py_array, &x, &axes, &square, gk_py_array,
                          &out) ||
        !gk_py_enter(&it, settings))
        return NULL;
    return gk_py_leave(&it, gk_sum(&it.call, &x, axes, square, &out));
}

static PyObject *window(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *settings;
    gk_array a, b, out;
    long long width;
    int axis;
    gk_py_call it;
    if (!PyArg_ParseTuple(args, "OO&O&LiO&", &settings, gk_py_array, &a, gk_py_array, &b, &width,
                          &axis, gk_py_array, &out) ||
        !gk_py_enter(&it, settings))
        return NULL;
    return gk_py_leave(&it, gk_window(&it.call, &a, &b, width, axis, &out));
}

// The first axis of the mask runs along the rows. It is repeated along axes that it lacks, or in
// which its length is one.
static PyObject *row_switch(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *settings;
    gk_array mask, if_true, if_false, out;
    gk_py_call it;
    if (!PyArg_ParseTuple(args, "OO&O&O&O&", &settings, gk_py_array, &mask, gk_py_array, &if_true,
                          gk_py_array, &if_false, gk_py_array, &out) ||
        !gk_py_enter(&it, settings))
        return NULL;
    for (int axis = 1; axis < out.ndim; axis++) {
        if (axis >= mask.ndim || mask.shape[axis] == 1) mask.strides[axis] = 0;
        mask.shape[axis] = out.shape[axis];
    }
    mask.ndim = out.ndim;
    return gk_py_leave(&it, gk_row_switch(&it.call, &mask, &if_true, &if_false, &out));
}

PyMethodDef gk_py_series_methods[] = {
    {"sum", sum, METH_VARARGS, NULL},
    {"window", window, METH_VARARGS, NULL},
    {"row_switch", row_switch, METH_VARARGS, NULL},
    {0},
};
