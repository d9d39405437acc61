// Keeps a call on a GPU in order with its arrays' other users. The GIL guards everything here.
//
// Every device array has a home stream, on which its pending work is visible. A call runs on one
// stream, which first waits for its arrays' homes; afterwards they wait for it. Memory that another
// library lent is not freed in stream order, so it is held until the call's work has ended.
#include "python/bridge.h"

#include <unistd.h>

#include "core/gpu.h"

enum { HOME = 4, LOAN = 6 };  // Fields of a View (_runtime/view.py).
enum { OURS, HELD, AWAITED }; // Its values of `loan`.
enum { LOOK_MICROSECONDS = 5000, IDLE_LOOKS = 100 };

typedef struct hold {
    struct hold *next;
    int device;
    gk_fence end;    // Of the work.
    PyObject *views; // What the work uses.
} hold;

static hold *holds, **holds_end = &holds; // Oldest first.
static hold *spares; // Ended, and kept for their events, which are slow to make.
static bool watching, exiting;
static pid_t releasing; // The process whose daemon thread is letting go of arrays just now, or 0.

// In a forked child, which cannot enter a GPU, no work ever ends.
static bool has_ended(const hold *it) {
    if (gk_gpu_enter(it->device) != GK_OK) return false;
    bool passed;
    if (gk_gpu.query_event(it->end, &passed) != GK_OK) passed = true; // The context is lost.
    gk_gpu.leave();
    return passed;
}

void gk_py_release_ended(bool every) {
    hold *ended = NULL, **at = &holds;
    while (*at) {
        hold *it = *at;
        if (has_ended(it))
            *at = it->next, it->next = ended, ended = it;
        else if (every)
            at = &it->next;
        else
            break;
    }
    if (!*at) holds_end = at;
    // Only now, since dropping a reference can run any code, even another call.
    for (hold *next; ended; ended = next) {
        next = ended->next;
        Py_DECREF(ended->views);
        ended->next = spares;
        spares = ended;
    }
}

static void pause_without_gil(void) {
    PyThreadState *thread = PyEval_SaveThread();
    usleep(LOOK_MICROSECONDS);
    PyEval_RestoreThread(thread);
}

// A daemon thread, for the holds that no later call releases. A wait for one stream would delay the
// holds of all others, and a callback from CUDA, even on a stream of its own, adds up to 0.1 ms to
// the user's next synchronise. So this thread polls their events.
static PyObject *watch(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(args)) {
    for (int idle = 0; idle < IDLE_LOOKS; idle = holds ? 0 : idle + 1) {
        pause_without_gil();
        if (exiting) break;
        releasing = getpid();
        gk_py_release_ended(true);
        releasing = 0;
    }
    watching = false;
    Py_RETURN_NONE;
}

// At exit, Python kills a daemon thread where it next asks for the GIL. If that is in the C++
// destructor of a lent array, the process aborts. So the exit waits for any such destructor.
static PyObject *stop_watching(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    exiting = true;
    while (releasing == getpid()) pause_without_gil();
    Py_RETURN_NONE;
}

// If no thread is to be had, the next hold tries again.
static void start_watching(void) {
    static PyMethodDef method = {"watch", watch, METH_NOARGS, NULL};
    watching = true;
    PyObject *threads = PyImport_ImportModule("_thread");
    PyObject *started = threads ? PyObject_CallMethod(threads, "start_new_thread", "N()",
                                                      PyCFunction_New(&method, NULL))
                                : NULL;
    if (!started) watching = false, PyErr_Clear();
    Py_XDECREF(started);
    Py_XDECREF(threads);
}

static gk_status hold_until_end(gk_call *call, PyObject *views) {
    hold **at = &spares;
    while (*at && (*at)->device != call->device) at = &(*at)->next;
    if (!*at) *at = PyMem_Calloc(1, sizeof(hold));
    hold *it = *at;
    if (!it) return gk_fail(GK_NO_MEMORY, "cannot allocate %zu bytes", sizeof(hold));
    it->device = call->device;
    GK_TRY(call->backend->memory->mark(call, &it->end));
    *at = it->next;
    it->next = NULL;
    it->views = Py_NewRef(views);
    *holds_end = it;
    holds_end = &it->next;
    if (!watching) start_watching();
    return GK_OK;
}

gk_status gk_py_order_homes(gk_call *call, PyObject *views, bool homes_first) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(views); i++) {
        PyObject *stream = PyTuple_GetItem(PyTuple_GetItem(views, i), HOME);
        PyObject *handle = PyObject_GetAttrString(stream, "handle");
        if (!handle) return GK_RAISED;
        void *home = PyLong_AsVoidPtr(handle);
        Py_DECREF(handle);
        if (home == call->stream) continue;
        GK_TRY(gk_begin(call, NULL));
        GK_TRY(homes_first ? gk_gpu.order_streams(home, call->stream)
                           : gk_gpu.order_streams(call->stream, home));
    }
    return GK_OK;
}

gk_status gk_py_cover_pending(gk_call *call, PyObject *views) {
    bool awaited = false;
    PyObject *held = PyList_New(0);
    gk_status status = held ? gk_begin(call, NULL) : GK_RAISED;
    for (Py_ssize_t i = 0; status == GK_OK && i < PyTuple_Size(views); i++) {
        PyObject *view = PyTuple_GetItem(views, i);
        const long loan = PyLong_AsLong(PyTuple_GetItem(view, LOAN));
        awaited |= loan == AWAITED;
        if (loan == HELD && PyList_Append(held, view) < 0) status = GK_RAISED;
    }
    if (status == GK_OK && awaited) {
        PyThreadState *thread = PyEval_SaveThread();
        status = call->backend->memory->wait(call, NULL);
        PyEval_RestoreThread(thread);
    } else if (status == GK_OK) {
        if (PyList_Size(held)) status = hold_until_end(call, held);
        if (status == GK_OK) status = gk_py_order_homes(call, views, false);
    }
    Py_XDECREF(held);
    return status;
}

PyMethodDef gk_py_order_methods[] = {
    {"stop_watching", stop_watching, METH_NOARGS, NULL},
    {0},
};
