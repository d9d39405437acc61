// The distance operations' entry points. Python has checked the arguments.
#include "python/bridge.h"

#include "core/convert.h"
#include "core/distance/distance.h"
#include "core/distance/metric/catalogue.h"
#include "core/distance/squareform.h"
#include "core/sums/sums.h"
#include "core/trees/trees.h"

// A matrix that Python reads block by block.
typedef struct {
    PyObject *read;
    PyObject *blocks[2]; // The latest for each side, which the core may still be using.
    gk_bed bed;
} lazy_matrix;

typedef struct {
    gk_py_call python;
    gk_job job;
    lazy_matrix lazy[2];
} distance_request;

static gk_status read_block(void *context, gk_side side, gk_span span, gk_array *block) {
    lazy_matrix *lazy = context;
    if (gk_py_is_gone()) return GK_RAISED;
    const PyGILState_STATE gil = PyGILState_Ensure();
    Py_CLEAR(lazy->blocks[side]);
    lazy->blocks[side] =
        PyObject_CallFunction(lazy->read, "LLLL", (long long)span.row, (long long)span.rows,
                              (long long)span.feature, (long long)span.features);
    const bool read = lazy->blocks[side] && gk_py_array(lazy->blocks[side], block);
    PyGILState_Release(gil);
    return read ? GK_OK : GK_RAISED;
}

static int optional_array(PyObject *object, void *address) {
    gk_array *array = address;
    array->data = NULL;
    array->ndim = 0;
    return object == Py_None || gk_py_array(object, array);
}

// From the first position, or from all of them as a dense int64 array.
static int to_selector(PyObject *object, void *address) {
    gk_array positions = {0};
    const bool listed = !PyLong_Check(object);
    if (listed && !gk_py_array(object, &positions)) return false;
    *(gk_selector *)address =
        (gk_selector){listed ? 0 : PyLong_AsLongLong(object), (const int64_t *)positions.data};
    return !PyErr_Occurred();
}

// From a gpukern._genotypes.plink.Bed.
static bool parse_bed(PyObject *tuple, gk_bed *bed) {
    gk_array addresses, starts, exchanged;
    PyObject *owners;
    long long line_bytes;
    int transposed;
    if (!PyArg_ParseTuple(tuple, "OO&O&LO&O&O&p:bed", &owners, gk_py_array, &addresses, gk_py_array,
                          &starts, &line_bytes, to_selector, &bed->samples, to_selector,
                          &bed->variants, optional_array, &exchanged, &transposed))
        return false;
    bed->files = addresses.shape[0];
    bed->line_bytes = line_bytes;
    bed->lines = (const uint8_t *const *)addresses.data;
    bed->starts = (const int64_t *)starts.data;
    bed->exchanged = (const bool *)exchanged.data;
    bed->transposed = transposed;
    return true;
}

// From a gpukern._distance.matrix.Packed. It takes the place of `read`.
static bool parse_bits(PyObject *tuple, gk_matrix *matrix) {
    gk_array bytes;
    int big, transposed;
    if (!PyArg_ParseTuple(tuple, "O&pp:bits", gk_py_array, &bytes, &big, &transposed)) return false;
    matrix->read = NULL;
    matrix->values.device = bytes.device;
    matrix->bits = (gk_rows){.type = GK_ONE_BIT,
                             .data = bytes.data,
                             .row_stride = transposed ? 1 : 8 * bytes.strides[0],
                             .feature_stride = transposed ? 8 * bytes.strides[0] : 1,
                             .codes = {.highest = 1, .big = big}};
    return true;
}

// From a gpukern._distance.matrix.Matrix.
static bool parse_matrix(PyObject *tuple, gk_matrix *matrix, lazy_matrix *lazy) {
    long long rows, features;
    PyObject *bed, *bits;
    gk_array prepared;
    if (!PyArg_ParseTuple(tuple, "O&O&O(LL)OOO&:matrix", gk_py_array, &matrix->values,
                          optional_array, &matrix->mask, &lazy->read, &rows, &features, &bed, &bits,
                          optional_array, &prepared))
        return false;
    matrix->prepared = prepared.data;
    matrix->read = lazy->read == Py_None ? NULL : read_block;
    matrix->context = lazy;
    matrix->chunk[0] = rows, matrix->chunk[1] = features;
    matrix->bed = bed == Py_None ? NULL : &lazy->bed;
    if (bits != Py_None) return parse_bits(bits, matrix);
    return !matrix->bed || parse_bed(bed, &lazy->bed);
}

static void set_sentinel(gk_metric *metric, double code) {
    const float single = (float)code;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    const uint16_t upper = (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16); // Ties to even.
    metric->sentinel = code;
    metric->rounded.f32 = single;
    metric->rounded.f16 = gk_half_to_float(gk_double_to_half(code));
    metric->rounded.bf16 = isnan(code) ? single : gk_bfloat16_to_float(upper);
}

static bool is_narrow(gk_type type) {
    return gk_is_integer(type) || gk_fits_float(type);
}

// From a gpukern._distance.metrics.Metric and two matrices, the second None for the first again.
static bool parse_job(PyObject *tuple, PyObject *a, PyObject *b, distance_request *request) {
    gk_job *job = &request->job;
    gk_metric *metric = &job->metric;
    const char *name;
    gk_array projection;
    PyObject *sentinel;
    int rescale;
    long long min_shared = 0;
    job->self = b == Py_None;
    if (!PyArg_ParseTuple(tuple, "sO&IO&d(OpL):metric", &name, optional_array, &job->given_weights,
                          &job->weight_check, optional_array, &projection, &metric->p, &sentinel,
                          &rescale, &min_shared) ||
        !parse_matrix(a, &job->a, &request->lazy[0]) ||
        !parse_matrix(job->self ? a : b, &job->b, &request->lazy[1]))
        return false;

    job->projection = (const double *)projection.data;
    metric->input_features = job->a.values.shape[1];
    metric->features = projection.ndim ? 2 * projection.shape[1] : metric->input_features;
    metric->narrow_values = is_narrow(job->a.values.type) && is_narrow(job->b.values.type);
    metric->weighted = job->given_weights.ndim > 0;
    metric->rescale = rescale;
    metric->has_sentinel = sentinel != Py_None;
    if (metric->has_sentinel) set_sentinel(metric, PyFloat_AsDouble(sentinel));
    metric->skips = metric->has_sentinel || job->a.mask.ndim || job->b.mask.ndim;
    // Without gaps every pair shares all features, so either no pair has too few or each has.
    metric->min_shared = metric->skips                         ? min_shared
                         : min_shared > metric->input_features ? INT64_MAX
                                                               : 0;
    if (PyErr_Occurred()) return false;
    const gk_status status = gk_define_metric(metric, name);
    return status == GK_OK || gk_py_raise(status);
}

// From None, or from a dense int32 array on the host for each side.
static int to_labels(PyObject *pair, void *address) {
    const int32_t **labels = address;
    gk_array sides[2] = {0};
    if (pair != Py_None &&
        !PyArg_ParseTuple(pair, "O&O&", gk_py_array, sides, gk_py_array, sides + 1))
        return false;
    for (int i = 0; i < 2; i++) labels[i] = (const int32_t *)sides[i].data;
    return true;
}

// Parses (settings, metric, a, b), and the rest of `args` by `format`. Then as gk_py_enter.
static bool enter(distance_request *it, PyObject *args, const char *format, ...) {
    *it = (distance_request){0};
    PyObject *settings, *metric, *a, *b;
    PyObject *head = PyTuple_GetSlice(args, 0, 4), *rest = PyTuple_GetSlice(args, 4, INT_MAX);
    va_list targets;
    va_start(targets, format);
    const bool parsed = head && rest &&
                        PyArg_ParseTuple(head, "OO!O!O", &settings, &PyTuple_Type, &metric,
                                         &PyTuple_Type, &a, &b) &&
                        PyArg_VaParse(rest, format, targets) && parse_job(metric, a, b, it);
    va_end(targets);
    Py_XDECREF(head);
    Py_XDECREF(rest);
    return parsed && gk_py_enter(&it->python, settings);
}

// Also lets go of the weights, and of the blocks that were read last.
static PyObject *leave(distance_request *it, gk_status status) {
    gk_vector_release(&it->python.call, &it->job.weights);
    PyObject *result = gk_py_leave(&it->python, status);
    for (int i = 0; i < 4; i++) Py_XDECREF(it->lazy[i / 2].blocks[i % 2]);
    return result;
}

static PyObject *pairwise(PyObject *Py_UNUSED(module), PyObject *args) {
    distance_request it;
    gk_array out, counts;
    gk_layout layout;
    if (!enter(&it, args, "O&O&I", gk_py_array, &out, optional_array, &counts, &layout))
        return NULL;
    return leave(&it,
                 gk_pairwise(&it.python.call, &it.job, layout, &out, counts.ndim ? &counts : NULL));
}

static PyObject *neighbours(PyObject *Py_UNUSED(module), PyObject *args) {
    distance_request it;
    gk_array distances, indices;
    if (!enter(&it, args, "O&O&O&", gk_py_array, &distances, gk_py_array, &indices, to_labels,
               it.job.labels))
        return NULL;
    return leave(&it, gk_neighbours(&it.python.call, &it.job, &distances, &indices));
}

// Has a Python function make room for `count` more distances and indices. It keeps the arrays.
static gk_status extend_result(void *function, int64_t count, gk_array *piece) {
    if (gk_py_is_gone()) return GK_RAISED;
    const PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *arrays = PyObject_CallFunction(function, "L", (long long)count);
    const bool made =
        arrays && PyArg_ParseTuple(arrays, "O&O&", gk_py_array, piece, gk_py_array, piece + 1);
    Py_XDECREF(arrays);
    PyGILState_Release(gil);
    return made ? GK_OK : GK_RAISED;
}

// `like` is an empty piece of the distances.
static PyObject *radius_neighbours(PyObject *Py_UNUSED(module), PyObject *args) {
    distance_request it;
    gk_array radius, like, indptr;
    PyObject *extend;
    if (!enter(&it, args, "O&O&O&OO&", gk_py_array, &radius, gk_py_array, &like, gk_py_array,
               &indptr, &extend, to_labels, it.job.labels))
        return NULL;
    const gk_within within = {like.type == GK_F32, like.device, (int64_t *)indptr.data,
                              extend_result, extend};
    return leave(&it, gk_radius_neighbours(&it.python.call, &it.job, &radius, &within));
}

static PyObject *prepare_rows(PyObject *Py_UNUSED(module), PyObject *args) {
    distance_request it;
    gk_array bytes, out;
    if (!enter(&it, args, "O&O&", gk_py_array, &bytes, optional_array, &out)) return NULL;
    return leave(&it, gk_prepare_rows(&it.python.call, &it.job, (int64_t *)bytes.data, out.data));
}

static PyObject *distance_sums(PyObject *Py_UNUSED(module), PyObject *args) {
    distance_request it;
    gk_array out, labels, shares = {0};
    double undefined = NAN;
    if (!enter(&it, args, "O&O&|dO&", gk_py_array, &out, gk_py_array, &labels, &undefined,
               gk_py_array, &shares))
        return NULL;
    const gk_groups groups = {(const int32_t *)labels.data,
                              shares.data ? shares.shape[0] : out.shape[1], undefined,
                              (const double *)shares.data};
    return leave(&it, gk_distance_sums(&it.python.call, &it.job, &groups, &out));
}

// `like` only gives the distances' type.
static PyObject *grow_tree(PyObject *Py_UNUSED(module), PyObject *args) {
    distance_request it;
    gk_array tree, like;
    gk_method method;
    if (!enter(&it, args, "O&O&I", gk_py_array, &tree, gk_py_array, &like, &method)) return NULL;
    return leave(&it, gk_grow_tree(&it.python.call, &it.job, method, like.type, (void *)tree.data));
}

static PyObject *spread(PyObject *Py_UNUSED(module), PyObject *args) {
    distance_request it;
    gk_array out;
    if (!enter(&it, args, "O&", gk_py_array, &out)) return NULL;
    return leave(&it, gk_spread(&it.python.call, &it.job, &out));
}

static PyObject *squareform(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *settings;
    gk_array to, from;
    int checks;
    gk_py_call it;
    if (!PyArg_ParseTuple(args, "OO&O&p", &settings, gk_py_array, &to, gk_py_array, &from,
                          &checks) ||
        !gk_py_enter(&it, settings))
        return NULL;
    return gk_py_leave(&it, gk_squareform(&it.call, &to, &from, checks));
}

// Gives a list with the fields of a gpukern._distance.metrics.Entry for each public metric.
static PyObject *catalogue(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    PyObject *list = PyList_New(0);
    for (const gk_metric_entry *entry = gk_catalogue; list && entry->name; entry++) {
        if (!entry->keywords) continue;
        PyObject *fields = Py_BuildValue(
            "sssiiidii", entry->name, entry->aliases, entry->keywords, entry->traits & GK_CAN_SKIP,
            entry->traits & GK_COMPARES, entry->traits & GK_BOOLEAN, gk_summed_power(entry),
            entry->finish == GK_ROOT || entry->finish == GK_POWER_ROOT, entry->finish == GK_MEAN);
        if (!fields || PyList_Append(list, fields) < 0) Py_CLEAR(list);
        Py_XDECREF(fields);
    }
    return list;
}

PyMethodDef gk_py_distance_methods[] = {
    {"catalogue", catalogue, METH_NOARGS, NULL},
    {"pairwise", pairwise, METH_VARARGS, NULL},
    {"neighbours", neighbours, METH_VARARGS, NULL},
    {"radius_neighbours", radius_neighbours, METH_VARARGS, NULL},
    {"prepare_rows", prepare_rows, METH_VARARGS, NULL},
    {"distance_sums", distance_sums, METH_VARARGS, NULL},
    {"grow_tree", grow_tree, METH_VARARGS, NULL},
    {"spread", spread, METH_VARARGS, NULL},
    {"squareform", squareform, METH_VARARGS, NULL},
    {0},
};
