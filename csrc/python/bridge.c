#include "python/bridge.h"

static PyObject *cuda_error, *fallback_warning;

int gk_py_start(PyObject *module) {
    cuda_error = PyErr_NewExceptionWithDoc("gpukern.CudaError",
                                           "CUDA reported a fault, or no GPU can be used.",
                                           PyExc_RuntimeError, NULL);
    if (PyModule_AddObjectRef(module, "CudaError", cuda_error) < 0) return -1;
    fallback_warning = PyErr_NewExceptionWithDoc(
        "gpukern.FallbackWarning", "A GPU is present but unusable, so work runs on the CPU.",
        PyExc_RuntimeWarning, NULL);
    return PyModule_AddObjectRef(module, "FallbackWarning", fallback_warning);
}

PyObject *gk_py_raise(gk_status status) {
    switch (status) {
    case GK_INVALID: PyErr_SetString(PyExc_ValueError, gk_message()); break;
    case GK_NO_MEMORY: PyErr_SetString(PyExc_MemoryError, gk_message()); break;
    case GK_CUDA_ERROR: PyErr_SetString(cuda_error, gk_message()); break;
    default: break;
    }
    return NULL;
}

int gk_py_handle(PyObject *object, void *handle) {
    *(void **)handle = PyLong_AsVoidPtr(object);
    return !PyErr_Occurred();
}

static gk_status tell(PyObject *progress, int64_t done, int64_t total) {
    if (progress == Py_None) return GK_OK;
    PyObject *result = PyObject_CallFunction(progress, "LL", (long long)done, (long long)total);
    Py_XDECREF(result);
    return result ? GK_OK : GK_RAISED;
}

static gk_status report(void *context, int64_t done, int64_t total) {
    gk_py_call *python = context;
    PyEval_RestoreThread(python->thread);
    gk_status status = PyErr_CheckSignals() < 0 ? GK_RAISED : GK_OK;
    if (status == GK_OK && total > 0) status = tell(python->progress, done, total);
    python->thread = PyEval_SaveThread();
    return status;
}

gk_status gk_py_warn_of_fallback(void) {
    static bool warned;
    if (warned) return GK_OK;
    warned = true;
    const int failed =
        PyErr_WarnFormat(fallback_warning, 3, "gpukern is using the CPU: %s", gk_message());
    return failed ? GK_RAISED : GK_OK;
}

// A call that failed may have queued work too. Its own exception is the one to raise.
static gk_status settle(gk_call *call, PyObject *views, gk_status status) {
    PyObject *type, *value, *traceback;
    gk_py_raise(status);
    PyErr_Fetch(&type, &value, &traceback);
    status = gk_py_cover_pending(call, views);
    gk_end(call);
    if (status == GK_OK) gk_py_release_ended(false);
    if (type) PyErr_Restore(type, value, traceback);
    return type ? GK_RAISED : status;
}

bool gk_py_enter(gk_py_call *it, PyObject *settings) {
    gk_call *call = &it->call;
    *call = (gk_call){.report = report, .context = it};
    long long memory_limit;
    int detached, staged;
    if (!PyArg_ParseTuple(settings, "iO&O!ppOp(iLIIpO):settings", &call->device, gk_py_handle,
                          &call->stream, &PyTuple_Type, &it->views, &detached, &it->waits,
                          &it->progress, &it->reports_end, &call->threads, &memory_limit,
                          &call->isa, &call->engine, &staged, &it->trace))
        return false;
    call->memory_limit = memory_limit, call->detached = detached, call->staged = staged;
    const gk_status status = gk_py_order_homes(call, it->views, true);
    it->thread = PyEval_SaveThread();
    return status == GK_OK || gk_py_leave(it, status);
}

PyObject *gk_py_leave(gk_py_call *it, gk_status status) {
    gk_call *call = &it->call;
    gk_end(call);
    PyEval_RestoreThread(it->thread);
    if (PyTuple_Size(it->views) > 0 && !(status == GK_OK && it->waits))
        status = settle(call, it->views, status);

    if (status == GK_OK && call->fell_back) status = gk_py_warn_of_fallback();
    if (status == GK_OK && it->reports_end) status = tell(it->progress, call->total, call->total);
    if (status != GK_OK) return gk_py_raise(status);
    if (it->trace == Py_None) Py_RETURN_NONE;
    return PyObject_CallFunction(it->trace, "iIILLLLLL", call->device, call->engines, call->loops,
                                 (long long)call->inspected, (long long)call->packed,
                                 (long long)call->waits, (long long)call->launches,
                                 (long long)call->uploaded, (long long)call->terms);
}
