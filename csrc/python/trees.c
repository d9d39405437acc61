// The entry points of linkage. Python has checked the arguments.
#include "python/bridge.h"

#include "core/trees/trees.h"

static PyObject *place_linkage(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *settings, *receive;
    long long n;
    double upload_bytes;
    gk_py_call it;
    if (!PyArg_ParseTuple(args, "OLdO", &settings, &n, &upload_bytes, &receive) ||
        !gk_py_enter(&it, settings))
        return NULL;
    PyObject *done = gk_py_leave(&it, gk_begin_linkage(&it.call, n, upload_bytes));
    Py_XDECREF(done);
    return done ? PyObject_CallFunction(receive, "i", it.call.device) : NULL;
}

// Without a method and a tree, it only checks the distances.
static PyObject *linkage(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *settings;
    gk_array distances, tree = {0};
    int n, method = 0;
    gk_py_call it;
    if (!PyArg_ParseTuple(args, "OO&i|iO&", &settings, gk_py_array, &distances, &n, &method,
                          gk_py_array, &tree) ||
        !gk_py_enter(&it, settings))
        return NULL;
    const gk_condensed matrix = {distances.data, distances.type == GK_F32, n};
    it.call.device = distances.device;
    gk_status status = gk_begin(&it.call, NULL);
    if (status == GK_OK) status = gk_check_distances(&it.call, &matrix);
    if (status == GK_OK && tree.data)
        status = gk_linkage(&it.call, &matrix, (gk_method)method, (double(*)[4])tree.data);
    return gk_py_leave(&it, status);
}

PyMethodDef gk_py_trees_methods[] = {
    {"place_linkage", place_linkage, METH_VARARGS, NULL},
    {"linkage", linkage, METH_VARARGS, NULL},
    {0},
};
