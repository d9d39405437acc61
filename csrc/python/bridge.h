// From Python objects to the core's plain structures, and from a status back to an exception.
#pragma once

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "core/call.h"

// The headers of Python 3.12 and early 3.13 return these objects without a new reference, even
// under the limited API. Python 3.11 still counts their references, and would run out of them.
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#define Py_RETURN_NONE return Py_NewRef(Py_None)
#define Py_RETURN_TRUE return Py_NewRef(Py_True)
#define Py_RETURN_FALSE return Py_NewRef(Py_False)

// Whether Python has shut down under a daemon thread, which then cannot call PyGILState_Ensure.
static inline bool gk_py_is_gone(void) {
    return !Py_IsInitialized() && !PyGILState_GetThisThreadState();
}

// An "O&" converter to gk_array, from an ndarray, a DeviceArray or a View. It borrows the memory.
int gk_py_array(PyObject *object, void *array);

// The addresses [low, high) that a non-empty array covers.
void gk_py_extent(const gk_array *array, char **low, char **high);

// An "O&" converter from an integer to a pointer, a stream or an event.
int gk_py_handle(PyObject *object, void *handle);

// A call of the core, with its Python side.
typedef struct {
    gk_call call;
    PyThreadState *thread;
    PyObject *views, *trace;
    PyObject *progress; // None, or a function of (done, total).
    int waits, reports_end;
} gk_py_call;

// Makes the call that `settings` describes (_runtime/call.py), and releases the GIL. If it returns
// false, it has set the exception instead.
bool gk_py_enter(gk_py_call *it, PyObject *settings);
// Takes the operation's outcome and the GIL. Returns None, or NULL with the exception set.
PyObject *gk_py_leave(gk_py_call *it, gk_status status);

// order.c. `views` is a tuple of the Views on the call's GPU, which these may enter.
// Makes the call's stream wait for their homes, or their homes for it.
gk_status gk_py_order_homes(gk_call *call, PyObject *views, bool homes_first);
// After a call that may have left work queued: keeps their memory from being reused under it.
gk_status gk_py_cover_pending(gk_call *call, PyObject *views);
// Lets go of the arrays whose work has ended: up to the first that has not, unless `every`.
void gk_py_release_ended(bool every);

// Sets the exception for a failed status, and returns NULL.
PyObject *gk_py_raise(gk_status status);

// Gives the process's one FallbackWarning, with the thread's last message as the cause.
gk_status gk_py_warn_of_fallback(void);

// These add the exception and warning classes, and load NumPy's C API. They return -1 on failure.
int gk_py_start(PyObject *module);
int gk_py_start_views(PyObject *module);

// Each file's functions. gpukern/_native.pyi describes them.
extern PyMethodDef gk_py_view_methods[], gk_py_order_methods[];
extern PyMethodDef gk_py_runtime_methods[], gk_py_gpu_methods[], gk_py_resource_methods[];
extern PyMethodDef gk_py_dlpack_methods[], gk_py_distance_methods[], gk_py_series_methods[];
extern PyMethodDef gk_py_genotypes_methods[], gk_py_trees_methods[];
