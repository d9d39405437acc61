// Arrays as the core sees them, from an ndarray, a DeviceArray or its View (_runtime/view.py).
#include "python/bridge.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <math.h>
#include <numpy/arrayobject.h>

static PyObject *view_name;
// Two records: one without fields, and bfloat16 for libraries that give NumPy no dtype for it.
static PyArray_Descr *no_bytes, *bfloat16;

static bool make_record(PyObject *fields, PyArray_Descr **dtype) {
    const bool made = fields && PyArray_DescrConverter(fields, dtype);
    Py_XDECREF(fields);
    return made;
}

int gk_py_start_views(PyObject *module) {
    import_array1(-1);
    view_name = PyUnicode_InternFromString("_view");
    if (!view_name || !make_record(PyList_New(0), &no_bytes) ||
        !make_record(Py_BuildValue("[(ss)]", "bfloat16", "V2"), &bfloat16))
        return -1;
    return PyModule_AddObjectRef(module, "BFLOAT16", (PyObject *)bfloat16);
}

// Our record, or the dtype that ml_dtypes adds to NumPy.
static bool is_bfloat16(PyArray_Descr *dtype) {
    if (!PyTypeNum_ISUSERDEF(dtype->type_num)) return PyArray_EquivTypes(dtype, bfloat16);
    PyObject *name = PyType_GetName(dtype->typeobj);
    const bool named = name && PyUnicode_CompareWithASCIIString(name, "bfloat16") == 0;
    Py_XDECREF(name);
    return named;
}

static gk_type type_of(PyArray_Descr *dtype, int64_t size) {
    static const gk_type signed_types[] = {GK_I8, GK_I16, GK_I32, GK_I64};
    static const gk_type unsigned_types[] = {GK_U8, GK_U16, GK_U32, GK_U64};
    const int width = size == 1 ? 0 : size == 2 ? 1 : size == 4 ? 2 : 3;
    if (PyTypeNum_ISBOOL(dtype->type_num)) return GK_BOOL;
    if (PyTypeNum_ISSIGNED(dtype->type_num)) return signed_types[width];
    if (PyTypeNum_ISUNSIGNED(dtype->type_num)) return unsigned_types[width];
    if (!PyTypeNum_ISFLOAT(dtype->type_num))
        return size == 2 && is_bfloat16(dtype) ? GK_BF16 : GK_OPAQUE;
    return size == 2 ? GK_F16 : size == 4 ? GK_F32 : size == 8 ? GK_F64 : GK_LONGDOUBLE;
}

static bool describe(gk_array *array, PyArrayObject *layout, PyArray_Descr *dtype, int device) {
    if (PyDataType_REFCHK(dtype)) {
        PyErr_Format(PyExc_TypeError, "arrays of dtype %S hold references, not values", dtype);
        return false;
    }
    array->ndim = PyArray_NDIM(layout);
    if (array->ndim > GK_MAX_DIMS)
        return gk_py_raise(
            gk_fail(GK_INVALID, "arrays may have %d dimensions, not %d", GK_MAX_DIMS, array->ndim));
    array->data = PyArray_BYTES(layout);
    array->device = device;
    array->itemsize = PyDataType_ELSIZE(dtype);
    array->type = type_of(dtype, array->itemsize);
    array->swapped = array->type != GK_OPAQUE && !PyArray_ISNBO(dtype->byteorder);
    for (int axis = 0; axis < array->ndim; axis++) {
        array->shape[axis] = PyArray_DIM(layout, axis);
        array->strides[axis] = PyArray_STRIDE(layout, axis);
    }
    return true;
}

int gk_py_array(PyObject *object, void *array) {
    PyArrayObject *layout = (PyArrayObject *)object;
    if (PyArray_Check(object)) return describe(array, layout, PyArray_DESCR(layout), GK_HOST);
    PyObject *view =
        PyTuple_Check(object) ? Py_NewRef(object) : PyObject_GetAttr(object, view_name);
    PyObject *unused;
    PyArray_Descr *dtype;
    int device;
    const bool viewed =
        view &&
        PyArg_ParseTuple(view, "O!O!i|OOOO:View", &PyArray_Type, &layout, &PyArrayDescr_Type,
                         &dtype, &device, &unused, &unused, &unused, &unused) &&
        describe(array, layout, dtype, device);
    Py_XDECREF(view);
    return viewed;
}

// Whether an array could exist, with every count and offset in 64 bits.
static bool is_possible(const gk_array *array) {
    double bytes = (double)array->itemsize, low = (double)(uintptr_t)array->data, high = low;
    for (int axis = 0; axis < array->ndim; axis++) {
        const double length = (double)array->shape[axis], stride = (double)array->strides[axis];
        if (length < 0 || fabs(stride) > 0x1p62) return false;
        bytes *= fmax(length, 1);
        *(stride < 0 ? &low : &high) += (length - 1) * stride;
    }
    return bytes <= 0x1p62 && (gk_size(array) == 0 || (low > 0 && high < 0x1p63));
}

static PyObject *layout(PyObject *Py_UNUSED(module), PyObject *args) {
    gk_array array;
    PyObject *shape, *strides;
    long long itemsize, unit = 1;
    if (!PyArg_ParseTuple(args, "O&O!OL|L", gk_py_handle, &array.data, &PyTuple_Type, &shape,
                          &strides, &itemsize, &unit))
        return NULL;
    const Py_ssize_t ndim = PyTuple_Size(shape);
    bool fits = ndim <= GK_MAX_DIMS && (strides == Py_None || PyTuple_Size(strides) == ndim);
    array.ndim = (int)ndim;
    array.itemsize = itemsize;
    int64_t dense = itemsize; // The stride of this axis in C order.
    for (int axis = array.ndim - 1; fits && axis >= 0 && !PyErr_Occurred(); axis--) {
        array.shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
        array.strides[axis] = dense;
        fits = !__builtin_mul_overflow(dense, gk_max(array.shape[axis], 1), &dense);
        if (fits && strides != Py_None)
            fits = !__builtin_mul_overflow(PyLong_AsLongLong(PyTuple_GetItem(strides, axis)), unit,
                                           &array.strides[axis]);
    }
    if (PyErr_Occurred()) return NULL;
    if (!fits || !is_possible(&array))
        return PyErr_Format(PyExc_ValueError, "no array of shape %R and strides %R can be at %p",
                            shape, strides, array.data);
    Py_INCREF((PyObject *)no_bytes);
    return PyArray_NewFromDescr(&PyArray_Type, no_bytes, array.ndim, (npy_intp *)array.shape,
                                (npy_intp *)array.strides, array.data, 0, NULL);
}

void gk_py_extent(const gk_array *array, char **low, char **high) {
    *low = array->data;
    *high = *low + array->itemsize;
    for (int axis = 0; axis < array->ndim; axis++)
        *(array->strides[axis] < 0 ? low : high) += (array->shape[axis] - 1) * array->strides[axis];
}

static PyObject *overlaps(PyObject *Py_UNUSED(module), PyObject *args) {
    gk_array a, b;
    if (!PyArg_ParseTuple(args, "O&O&", gk_py_array, &a, gk_py_array, &b)) return NULL;
    if (gk_size(&a) == 0 || gk_size(&b) == 0) Py_RETURN_FALSE;
    char *a_low, *a_high, *b_low, *b_high;
    gk_py_extent(&a, &a_low, &a_high);
    gk_py_extent(&b, &b_low, &b_high);
    return PyBool_FromLong(a_low < b_high && b_low < a_high);
}

static bool is_same_view(const gk_array *a, const gk_array *b) {
    bool same = a->data == b->data && a->device == b->device && a->ndim == b->ndim;
    for (int axis = 0; axis < a->ndim && same; axis++)
        same = a->shape[axis] == b->shape[axis] &&
               (a->shape[axis] == 1 || a->strides[axis] == b->strides[axis]);
    return same;
}

static PyObject *same_elements(PyObject *Py_UNUSED(module), PyObject *args) {
    gk_array a, b;
    if (!PyArg_ParseTuple(args, "O&O&", gk_py_array, &a, gk_py_array, &b)) return NULL;
    return PyBool_FromLong(is_same_view(&a, &b));
}

static PyObject *is_c_contiguous(PyObject *Py_UNUSED(module), PyObject *object) {
    gk_array array;
    if (!gk_py_array(object, &array)) return NULL;
    const gk_array dense = gk_dense_like(&array, array.data, array.device);
    return PyBool_FromLong(gk_size(&array) == 0 || is_same_view(&array, &dense));
}

PyMethodDef gk_py_view_methods[] = {
    {"layout", layout, METH_VARARGS, NULL},
    {"overlaps", overlaps, METH_VARARGS, NULL},
    {"same_elements", same_elements, METH_VARARGS, NULL},
    {"is_c_contiguous", is_c_contiguous, METH_O, NULL},
    {0},
};
