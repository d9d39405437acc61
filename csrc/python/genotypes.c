// The entry points that decode genotypes and alignments, and write tables. All arrays are dense.
#include "python/bridge.h"

#include "cpu/genotypes/genotypes.h"
#include "cpu/text.h"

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

// From dense arrays: the text and the column as bytes, and the positions as int64.
static PyObject *scan_bim(PyObject *Py_UNUSED(module), PyObject *args) {
    gk_array text, column, positions;
    int width, wanted;
    if (!PyArg_ParseTuple(args, "O&iiO&O&", gk_py_array, &text, &width, &wanted, gk_py_array,
                          &column, gk_py_array, &positions))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    const gk_bim_scan scan = gk_scan_bim(text.data, text.shape[0], width, wanted, column.data,
                                         (int64_t *)positions.data);
    PyEval_RestoreThread(thread);
    return Py_BuildValue("LLL", (long long)scan.variants, (long long)scan.bytes,
                         (long long)scan.wrong_line);
}

// From a tuple of strings that are all `sites` long.
static PyObject *pack_bases(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *records;
    gk_array packed;
    long long sites;
    int threads;
    if (!PyArg_ParseTuple(args, "iOLO&", &threads, &records, &sites, gk_py_array, &packed))
        return NULL;
    const char **letters = PyMem_New(const char *, packed.shape[0]);
    if (!letters) return PyErr_NoMemory();
    bool valid = true;
    for (int64_t i = 0; i < packed.shape[0] && valid; i++)
        valid = (letters[i] = PyUnicode_AsUTF8AndSize(PyTuple_GetItem(records, i), NULL));
    PyErr_Clear(); // What has no UTF-8 is not DNA either.
    PyThreadState *thread = PyEval_SaveThread();
    valid = valid && gk_pack_bases(threads, letters, packed.shape[0], sites, (void *)packed.data);
    PyEval_RestoreThread(thread);
    PyMem_Free((void *)letters);
    return PyBool_FromLong(valid);
}

// From the rows' addresses. With no sites listed, it takes those from `first` on.
static PyObject *unpack_bases(PyObject *Py_UNUSED(module), PyObject *args) {
    gk_array rows, listed, values;
    long long first;
    int threads;
    if (!PyArg_ParseTuple(args, "iO&LO&O&", &threads, gk_py_array, &rows, &first, gk_py_array,
                          &listed, gk_py_array, &values))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    gk_unpack_bases(threads, (void *)rows.data, rows.shape[0], first,
                    listed.shape[0] ? (void *)listed.data : NULL, values.shape[1],
                    (void *)values.data);
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyObject *gather_calls(PyObject *Py_UNUSED(module), PyObject *args) {
    gk_array lines, exchanged, samples, words;
    int threads, is_bed;
    if (!PyArg_ParseTuple(args, "iO&O&O&pO&", &threads, gk_py_array, &lines, gk_py_array,
                          &exchanged, gk_py_array, &samples, &is_bed, gk_py_array, &words))
        return NULL;
    const gk_calls calls = {(void *)lines.data, (void *)exchanged.data, (void *)samples.data,
                            lines.shape[0],     samples.shape[0],       is_bed};
    PyThreadState *thread = PyEval_SaveThread();
    gk_gather_calls(threads, &calls, (void *)words.data);
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyObject *count_calls(PyObject *Py_UNUSED(module), PyObject *args) {
    gk_array a, b, pairs, counts;
    int threads;
    if (!PyArg_ParseTuple(args, "iO&O&O&O&", &threads, gk_py_array, &a, gk_py_array, &b,
                          gk_py_array, &pairs, gk_py_array, &counts))
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    gk_count_calls(threads, (void *)a.data, (void *)b.data, a.shape[1], (void *)pairs.data,
                   pairs.shape[0], (void *)counts.data);
    PyEval_RestoreThread(thread);
    Py_RETURN_NONE;
}

static PyObject *write_table(PyObject *Py_UNUSED(module), PyObject *args) {
    gk_array ids, starts, named, numbers, text;
    int digits;
    if (!PyArg_ParseTuple(args, "O&O&O&O&iO&", gk_py_array, &ids, gk_py_array, &starts, gk_py_array,
                          &named, gk_py_array, &numbers, &digits, gk_py_array, &text))
        return NULL;
    const gk_text_table table = {
        ids.data,       (void *)starts.data, (void *)named.data, (void *)numbers.data,
        named.shape[0], named.shape[1],      numbers.shape[1],   digits};
    PyThreadState *thread = PyEval_SaveThread();
    const int64_t length = gk_write_table(&table, text.data);
    PyEval_RestoreThread(thread);
    return PyLong_FromLongLong(length);
}

PyMethodDef gk_py_genotypes_methods[] = {
    {"count_alleles", count_alleles, METH_VARARGS, NULL},
    {"scan_bim", scan_bim, METH_VARARGS, NULL},
    {"pack_bases", pack_bases, METH_VARARGS, NULL},
    {"unpack_bases", unpack_bases, METH_VARARGS, NULL},
    {"gather_calls", gather_calls, METH_VARARGS, NULL},
    {"count_calls", count_calls, METH_VARARGS, NULL},
    {"write_table", write_table, METH_VARARGS, NULL},
    {0},
};
