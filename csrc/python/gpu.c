// gk_gpu for Python. Devices, streams and events are passed as integers.
//
// What must be freed is owned by a capsule. The cycle collector does not look into capsules, so a
// stream cannot be finalised before memory that is to be freed on it.
#include "python/bridge.h"

#include "core/gpu.h"

static const char *const RESOURCE = "gpukern.resource";

typedef enum { MEMORY, PINNED, STREAM, EVENT, TIMED_EVENT } resource_kind;

typedef struct {
    resource_kind kind;
    int device;
    void *handle;
    // For memory: its size, the stream that orders it, and what keeps that stream alive.
    long long bytes;
    void *stream;
    PyObject *keep;
    bool shared; // Others have seen it, and may have work queued on any stream.
} resource;

static int to_handle(PyObject *object, void *handle) {
    *(void **)handle = PyLong_AsVoidPtr(object);
    return !PyErr_Occurred();
}

static gk_status acquire(gk_call *call, resource *it) {
    switch (it->kind) {
    case MEMORY: return gk_allocate(call, it->bytes, (void *)&it->handle);
    case PINNED: return gk_gpu.allocate_pinned(gk_max(it->bytes, 1), &it->handle);
    case STREAM: return gk_gpu.create_stream(&it->handle);
    default: return gk_gpu.create_event(it->kind == TIMED_EVENT, &it->handle);
    }
}

static gk_status let_go(gk_call *call, resource *it) {
    if (it->shared && it->device != GK_HOST) GK_TRY(gk_gpu.synchronize());
    switch (it->kind) {
    case MEMORY: gk_release(call, it->handle); break;
    case PINNED: gk_gpu.release_pinned(it->handle); break;
    case STREAM: gk_gpu.destroy_stream(it->handle); break;
    default: gk_gpu.destroy_event(it->handle);
    }
    return GK_OK;
}

static gk_status on_its_device(gk_status (*act)(gk_call *, resource *), resource *it) {
    if (it->device < 0 && it->kind != MEMORY) return gk_fail(GK_INVALID, "this needs a GPU");
    PyThreadState *thread = PyEval_SaveThread();
    gk_call call = {.device = it->device, .stream = it->stream};
    gk_status status = gk_begin(&call, NULL);
    if (status == GK_OK) status = act(&call, it);
    gk_end(&call);
    PyEval_RestoreThread(thread);
    return status;
}

// In a forked child the device cannot be entered, and at exit others' streams may be gone. The
// driver reclaims everything then.
static void destroy(resource *it) {
    if (it->device == GK_HOST || Py_IsInitialized()) (void)on_its_device(let_go, it);
    Py_XDECREF(it->keep);
    PyMem_Free(it);
}

static void destroy_capsule(PyObject *capsule) {
    destroy(PyCapsule_GetPointer(capsule, RESOURCE));
}

// Returns (owner, handle).
static PyObject *create(resource wanted) {
    resource *it = PyMem_Malloc(sizeof *it);
    if (!it) return PyErr_NoMemory();
    *it = wanted;
    const gk_status status = on_its_device(acquire, it);
    if (status != GK_OK) {
        PyMem_Free(it);
        return gk_py_raise(status);
    }
    Py_XINCREF(it->keep);
    PyObject *capsule = PyCapsule_New(it, RESOURCE, destroy_capsule);
    if (capsule) return Py_BuildValue("NK", capsule, (unsigned long long)(uintptr_t)it->handle);
    destroy(it);
    return NULL;
}

static PyObject *allocate(PyObject *Py_UNUSED(module), PyObject *args) {
    resource it = {.kind = MEMORY};
    if (!PyArg_ParseTuple(args, "iLO&O", &it.device, &it.bytes, to_handle, &it.stream, &it.keep))
        return NULL;
    return create(it);
}

static PyObject *allocate_pinned(PyObject *Py_UNUSED(module), PyObject *args) {
    resource it = {.kind = PINNED, .shared = true};
    return PyArg_ParseTuple(args, "iL", &it.device, &it.bytes) ? create(it) : NULL;
}

static PyObject *create_stream(PyObject *Py_UNUSED(module), PyObject *args) {
    resource it = {.kind = STREAM};
    return PyArg_ParseTuple(args, "i", &it.device) ? create(it) : NULL;
}

static PyObject *create_event(PyObject *Py_UNUSED(module), PyObject *args) {
    int device, timing;
    if (!PyArg_ParseTuple(args, "ip", &device, &timing)) return NULL;
    return create((resource){.kind = timing ? TIMED_EVENT : EVENT, .device = device});
}

static PyObject *share(PyObject *Py_UNUSED(module), PyObject *owner) {
    if (PyCapsule_IsValid(owner, RESOURCE))
        ((resource *)PyCapsule_GetPointer(owner, RESOURCE))->shared = true;
    Py_RETURN_NONE;
}

// Something to do on a device, with up to two streams or events.
typedef struct {
    int device;
    void *first, *second;
    PyThreadState *thread;
} errand;

// Reads (device, handles...), releases the GIL and enters the device. False leaves an exception.
static bool begin(errand *it, PyObject *args) {
    *it = (errand){0};
    if (!PyArg_ParseTuple(args, "i|O&O&", &it->device, to_handle, &it->first, to_handle,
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

static PyObject *end(const errand *it, gk_status status) {
    return succeeds(it, status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *synchronize(PyObject *Py_UNUSED(module), PyObject *args) {
    errand it;
    return begin(&it, args) ? end(&it, gk_gpu.synchronize()) : NULL;
}

static PyObject *trim(PyObject *Py_UNUSED(module), PyObject *args) {
    errand it;
    return begin(&it, args) ? end(&it, gk_gpu.trim(it.device)) : NULL;
}

static PyObject *await_stream(PyObject *Py_UNUSED(module), PyObject *args) {
    errand it;
    return begin(&it, args) ? end(&it, gk_gpu.await_stream(it.first)) : NULL;
}

static PyObject *order_streams(PyObject *Py_UNUSED(module), PyObject *args) {
    errand it;
    return begin(&it, args) ? end(&it, gk_gpu.order_streams(it.first, it.second)) : NULL;
}

static PyObject *record_event(PyObject *Py_UNUSED(module), PyObject *args) {
    errand it;
    return begin(&it, args) ? end(&it, gk_gpu.record_event(it.first, it.second)) : NULL;
}

static PyObject *follow_event(PyObject *Py_UNUSED(module), PyObject *args) {
    errand it;
    return begin(&it, args) ? end(&it, gk_gpu.follow_event(it.first, it.second)) : NULL;
}

static PyObject *await_event(PyObject *Py_UNUSED(module), PyObject *args) {
    errand it;
    return begin(&it, args) ? end(&it, gk_gpu.await_event(it.first)) : NULL;
}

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

static PyObject *locate(PyObject *Py_UNUSED(module), PyObject *args) {
    void *pointer;
    int count, device;
    if (!PyArg_ParseTuple(args, "O&", to_handle, &pointer)) return NULL;
    gk_status status = find(&count, &device, false);
    if (status == GK_OK) status = gk_gpu.locate(pointer, &device);
    return status == GK_OK ? PyLong_FromLong(device) : gk_py_raise(status);
}

static PyObject *cuda_versions(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    int driver = 0, runtime = 0;
    if (gk_gpu.versions) (void)gk_gpu.versions(&driver, &runtime);
    return Py_BuildValue("ii", driver, runtime);
}

PyMethodDef gk_py_gpu_methods[] = {
    {"find_gpus", find_gpus, METH_NOARGS,
     "find_gpus() -> (count, the thread's), or raises why not"},
    {"usable_gpu", usable_gpu, METH_O, "usable_gpu(warn) -> the thread's GPU, or -1"},
    {"describe_gpu", describe_gpu, METH_VARARGS, "(device) -> (name, capability, SMs, bytes)"},
    {"select_gpu", select_gpu, METH_VARARGS, "select_gpu(device)"},
    {"locate", locate, METH_VARARGS, "locate(pointer) -> its GPU, or -1"},
    {"cuda_versions", cuda_versions, METH_NOARGS, "cuda_versions() -> (driver, runtime)"},
    {"free_bytes", free_bytes, METH_VARARGS, "free_bytes(device)"},
    {"synchronize", synchronize, METH_VARARGS, "synchronize(device)"},
    {"trim", trim, METH_VARARGS, "trim(device): returns pooled memory to the driver"},
    {"allocate", allocate, METH_VARARGS, "(device, bytes, stream, keep) -> (owner, pointer)"},
    {"allocate_pinned", allocate_pinned, METH_VARARGS, "(device, bytes) -> (owner, pointer)"},
    {"share", share, METH_O, "share(owner): makes freeing wait for the whole device"},
    {"create_stream", create_stream, METH_VARARGS, "create_stream(device) -> (owner, stream)"},
    {"await_stream", await_stream, METH_VARARGS, "await_stream(device, stream)"},
    {"order_streams", order_streams, METH_VARARGS, "order_streams(device, earlier, later)"},
    {"create_event", create_event, METH_VARARGS, "create_event(device, timing) -> (owner, event)"},
    {"record_event", record_event, METH_VARARGS, "record_event(device, event, stream)"},
    {"follow_event", follow_event, METH_VARARGS, "follow_event(device, event, stream)"},
    {"await_event", await_event, METH_VARARGS, "await_event(device, event)"},
    {"query_event", query_event, METH_VARARGS, "query_event(device, event) -> whether it passed"},
    {"time_events", time_events, METH_VARARGS, "time_events(device, start, end) -> milliseconds"},
    {0},
};
