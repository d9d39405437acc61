// Finding GPUs, and waiting on and ordering their streams and events, all passed as integers.
#include "python/bridge.h"

#include "core/gpu.h"

// Something to do on a device, with up to two streams or events.
typedef struct {
    int device;
    void *first, *second;
    PyThreadState *thread;
} errand;

// Reads (device, handles...), releases the GIL and enters the device. False leaves an exception.
static bool begin(errand *it, PyObject *args) {
    *it = (errand){0};
    if (!PyArg_ParseTuple(args, "i|O&O&", &it->device, gk_py_handle, &it->first, gk_py_handle,
                          &it->second))
        return false;
    it->thread = PyEval_SaveThread();
    const gk_status status = gk_gpu_enter(it->device);
    if (status == GK_OK) return true;
    PyEval_RestoreThread(it->thread);
    gk_py_raise(status);
    return false;
}

static bool succeeds(const errand *it, gk_status status) {
    gk_gpu.leave();
    PyEval_RestoreThread(it->thread);
    if (status != GK_OK) gk_py_raise(status);
    return status == GK_OK;
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *args) {
    errand it;
    if (!begin(&it, args) || !succeeds(&it, gk_gpu.synchronize())) return NULL;
    gk_py_release_ended(true);
    Py_RETURN_NONE;
}

// Defines the function that calls gk_gpu's of the same name, and returns None.
#define ERRAND(name, ...)                                                                          \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *args) {                           \
        errand it;                                                                                 \
        if (!begin(&it, args) || !succeeds(&it, gk_gpu.name(__VA_ARGS__))) return NULL;            \
        Py_RETURN_NONE;                                                                            \
    }
ERRAND(trim, it.device)
ERRAND(await_stream, it.first)
ERRAND(order_streams, it.first, it.second)
ERRAND(record_event, it.first, it.second)
ERRAND(follow_event, it.first, it.second)
ERRAND(await_event, it.first)

static PyObject *query_event(PyObject *Py_UNUSED(module), PyObject *args) {
    errand it;
    bool passed;
    if (!begin(&it, args) || !succeeds(&it, gk_gpu.query_event(it.first, &passed))) return NULL;
    return PyBool_FromLong(passed);
}

static PyObject *time_events(PyObject *Py_UNUSED(module), PyObject *args) {
    errand it;
    float milliseconds;
    if (!begin(&it, args) || !succeeds(&it, gk_gpu.time_events(it.first, it.second, &milliseconds)))
        return NULL;
    return PyFloat_FromDouble(milliseconds);
}

static PyObject *free_bytes(PyObject *Py_UNUSED(module), PyObject *args) {
    errand it;
    int64_t bytes;
    if (!begin(&it, args) || !succeeds(&it, gk_gpu.free_bytes(&bytes))) return NULL;
    return PyLong_FromLongLong(bytes);
}

// The first time, this takes long enough to deserve releasing the GIL.
static gk_status find(int *count, int *current, bool open) {
    PyThreadState *thread = PyEval_SaveThread();
    gk_status status = gk_gpu.find(count, current);
    if (status == GK_OK && open) status = gk_gpu_enter(*current);
    if (status == GK_OK && open) gk_gpu.leave();
    PyEval_RestoreThread(thread);
    return status;
}

static PyObject *find_gpus(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    int count, current;
    const gk_status status = find(&count, &current, false);
    return status == GK_OK ? Py_BuildValue("ii", count, current) : gk_py_raise(status);
}

static PyObject *usable_gpu(PyObject *Py_UNUSED(module), PyObject *warn) {
    int count, current;
    if (find(&count, &current, true) == GK_OK) return PyLong_FromLong(current);
    if (warn == Py_True && gk_gpu_is_present() && gk_py_warn_of_fallback() != GK_OK) return NULL;
    return PyLong_FromLong(GK_HOST);
}

static PyObject *describe_gpu(PyObject *Py_UNUSED(module), PyObject *args) {
    int device, count, current;
    gk_card card;
    if (!PyArg_ParseTuple(args, "i", &device)) return NULL;
    gk_status status = find(&count, &current, false);
    if (status == GK_OK) status = gk_gpu.describe(device, &card);
    if (status != GK_OK) return gk_py_raise(status);
    return Py_BuildValue("s(ii)iL", card.name, card.major, card.minor, card.multiprocessors,
                         (long long)card.total_bytes);
}

static PyObject *select_gpu(PyObject *Py_UNUSED(module), PyObject *args) {
    errand it;
    if (!begin(&it, args) || !succeeds(&it, GK_OK)) return NULL;
    const gk_status status = gk_gpu.select(it.device);
    return status == GK_OK ? Py_NewRef(Py_None) : gk_py_raise(status);
}

static PyObject *locate(PyObject *Py_UNUSED(module), PyObject *object) {
    gk_array array;
    if (!gk_py_array(object, &array)) return NULL;
    int count, first;
    gk_status status = find(&count, &first, false);
    if (status == GK_OK && gk_size(&array) > 0) {
        char *low, *high;
        int last;
        gk_py_extent(&array, &low, &high);
        status = gk_gpu.locate(low, &first);
        if (status == GK_OK) status = gk_gpu.locate(high - 1, &last);
        if (status == GK_OK && last != first) first = GK_HOST;
    }
    return status == GK_OK ? PyLong_FromLong(first) : gk_py_raise(status);
}

static PyObject *cuda_versions(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    int driver = 0, runtime = 0;
    if (gk_gpu.versions) (void)gk_gpu.versions(&driver, &runtime);
    return Py_BuildValue("ii", driver, runtime);
}

PyMethodDef gk_py_gpu_methods[] = {
    {"find_gpus", find_gpus, METH_NOARGS, NULL},
    {"usable_gpu", usable_gpu, METH_O, NULL},
    {"describe_gpu", describe_gpu, METH_VARARGS, NULL},
    {"select_gpu", select_gpu, METH_VARARGS, NULL},
    {"locate", locate, METH_O, NULL},
    {"cuda_versions", cuda_versions, METH_NOARGS, NULL},
    {"free_bytes", free_bytes, METH_VARARGS, NULL},
    {"synchronize", synchronize, METH_VARARGS, NULL},
    {"trim", trim, METH_VARARGS, NULL},
    {"await_stream", await_stream, METH_VARARGS, NULL},
    {"order_streams", order_streams, METH_VARARGS, NULL},
    {"record_event", record_event, METH_VARARGS, NULL},
    {"follow_event", follow_event, METH_VARARGS, NULL},
    {"await_event", await_event, METH_VARARGS, NULL},
    {"query_event", query_event, METH_VARARGS, NULL},
    {"time_events", time_events, METH_VARARGS, NULL},
    {0},
};
