// The entry point that decodes genotype calls.
#include "python/bridge.h"

#include "cpu/alleles.h"

// From dense int8 arrays: variants x samples x ploidy, and variants x samples.
static PyObject *count_alleles(PyObject *Py_UNUSED(module), PyObject *args) {
    gk_array calls, counts;
    if (!PyArg_ParseTuple(args, "O&O&", gk_py_array, &calls, gk_py_array, &counts)) return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const int64_t wrong = gk_count_alleles((const int8_t *)calls.data, gk_size(&counts),
                                           calls.shape[2], (int8_t *)counts.data);
    PyEval_RestoreThread(thread);
    return PyLong_FromLongLong(wrong);
}

PyMethodDef gk_py_genotypes_methods[] = {
    {"count_alleles", count_alleles, METH_VARARGS, NULL},
    {0},
};
