// The distance operations' entry points. Python has checked the arguments.
#include "python/bridge.h"

#include "core/distance/problem.h"
#include "core/distance/squareform.h"

// A matrix that Python reads block by block.
typedef struct {
    PyObject *read;
    PyObject *block; // The latest, which the core may still be using.
} lazy_matrix;

typedef struct {
    gk_problem problem;
    lazy_matrix lazy[2];
    int layout;
    gk_array first, second; // The results; `second` has no data if there is one.
} distance_job;

static gk_status read_block(void *context, gk_span span, gk_array *block) {
    lazy_matrix *lazy = context;
    const PyGILState_STATE gil = PyGILState_Ensure();
    Py_CLEAR(lazy->block);
    lazy->block =
        PyObject_CallFunction(lazy->read, "LLLL", (long long)span.row, (long long)span.rows,
                              (long long)span.feature, (long long)span.features);
    const bool read = lazy->block && gk_py_array(lazy->block, block);
    PyGILState_Release(gil);
    return read ? GK_OK : GK_RAISED;
}

static int optional_array(PyObject *object, void *address) {
    gk_array *array = address;
    array->data = NULL;
    array->ndim = 0;
    return object == Py_None || gk_py_array(object, array);
}

// From a gpukern._distance.matrix.Matrix.
static bool parse_matrix(PyObject *tuple, gk_matrix *matrix, lazy_matrix *lazy) {
    long long grain;
    if (!PyArg_ParseTuple(tuple, "O&O&OL:matrix", gk_py_array, &matrix->values, optional_array,
                          &matrix->mask, &lazy->read, &grain))
        return false;
    matrix->read = lazy->read == Py_None ? NULL : read_block;
    matrix->context = lazy;
    matrix->grain = grain;
    return true;
}

// From a gpukern._distance.metrics.Metric and two matrices, the second None for the first again.
static bool parse_problem(PyObject *tuple, PyObject *a, PyObject *b, distance_job *job) {
    gk_problem *problem = &job->problem;
    gk_metric *metric = &problem->metric;
    const char *name;
    gk_array weights, projection;
    PyObject *sentinel;
    int rescale;
    problem->self = b == Py_None;
    if (!PyArg_ParseTuple(tuple, "sO&O&dOp:metric", &name, optional_array, &weights, optional_array,
                          &projection, &metric->p, &sentinel, &rescale) ||
        !parse_matrix(a, &problem->a, &job->lazy[0]) ||
        !parse_matrix(problem->self ? a : b, &problem->b, &job->lazy[1]))
        return false;

    problem->weights = (const double *)weights.data;
    problem->projection = (const double *)projection.data;
    metric->features = projection.ndim ? 2 * projection.shape[1] : problem->a.values.shape[1];
    metric->weighted = weights.ndim > 0;
    metric->rescale = rescale;
    metric->has_sentinel = sentinel != Py_None;
    metric->sentinel = metric->has_sentinel ? PyFloat_AsDouble(sentinel) : 0;
    metric->skips = metric->has_sentinel || problem->a.mask.ndim || problem->b.mask.ndim;
    if (PyErr_Occurred()) return false;
    const gk_status status = gk_define_metric(metric, name, problem->weights);
    return status == GK_OK || gk_py_raise(status);
}

// Parses (settings, metric, a, b, first result, second result or None[, layout]), and runs.
static PyObject *run(PyObject *args, gk_status (*operation)(gk_call *call, void *job)) {
    distance_job job = {0};
    PyObject *settings, *metric, *a, *b;
    if (!PyArg_ParseTuple(args, "OO!O!OO&O&|i", &settings, &PyTuple_Type, &metric, &PyTuple_Type,
                          &a, &b, gk_py_array, &job.first, optional_array, &job.second,
                          &job.layout) ||
        !parse_problem(metric, a, b, &job))
        return NULL;
    PyObject *result = gk_py_run(settings, operation, &job);
    Py_XDECREF(job.lazy[0].block);
    Py_XDECREF(job.lazy[1].block);
    return result;
}

static gk_status run_pairwise(gk_call *call, void *context) {
    const distance_job *job = context;
    return gk_pairwise(call, &job->problem, (gk_layout)job->layout, &job->first,
                       job->second.ndim ? &job->second : NULL);
}

static gk_status run_neighbours(gk_call *call, void *context) {
    const distance_job *job = context;
    return gk_neighbours(call, &job->problem, &job->first, &job->second);
}

static gk_status run_spread(gk_call *call, void *context) {
    const distance_job *job = context;
    return gk_spread(call, &job->problem, (gk_row_map *)job->first.data);
}

static PyObject *pairwise(PyObject *Py_UNUSED(module), PyObject *args) {
    return run(args, run_pairwise);
}

static PyObject *neighbours(PyObject *Py_UNUSED(module), PyObject *args) {
    return run(args, run_neighbours);
}

static PyObject *spread(PyObject *Py_UNUSED(module), PyObject *args) {
    return run(args, run_spread);
}

typedef struct {
    gk_array to, from;
    int checks;
} squareform_job;

static gk_status run_squareform(gk_call *call, void *context) {
    const squareform_job *job = context;
    return gk_squareform(call, &job->to, &job->from, job->checks);
}

static PyObject *squareform(PyObject *Py_UNUSED(module), PyObject *args) {
    squareform_job job;
    PyObject *settings;
    if (!PyArg_ParseTuple(args, "OO&O&p", &settings, gk_py_array, &job.to, gk_py_array, &job.from,
                          &job.checks))
        return NULL;
    return gk_py_run(settings, run_squareform, &job);
}

PyMethodDef gk_py_distance_methods[] = {
    {"pairwise", pairwise, METH_VARARGS, NULL},
    {"neighbours", neighbours, METH_VARARGS, NULL},
    {"spread", spread, METH_VARARGS, NULL},
    {"squareform", squareform, METH_VARARGS, NULL},
    {0},
};
