// Memory, streams and events that outlive a call, each owned by a capsule.
//
// The cycle collector does not look into capsules, so a stream cannot be finalised before memory
// that is to be freed on it.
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
    bool shared; // Another library has seen it, and may have work queued on any stream.
} resource;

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
    if (!PyArg_ParseTuple(args, "iLO&O", &it.device, &it.bytes, gk_py_handle, &it.stream, &it.keep))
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

PyMethodDef gk_py_resource_methods[] = {
    {"allocate", allocate, METH_VARARGS, NULL},
    {"allocate_pinned", allocate_pinned, METH_VARARGS, NULL},
    {"share", share, METH_O, NULL},
    {"create_stream", create_stream, METH_VARARGS, NULL},
    {"create_event", create_event, METH_VARARGS, NULL},
    {0},
};
