/* Tensors as NumPy's arrays. NumPy is imported on first use, and only this file calls it. */
#include "native.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>
#include <string.h>

#ifdef __clang_analyzer__ /* it finds faults that are none inside this function of NumPy's */
#define PyArray_ImportNumPyAPI() 0
#endif

/* ---- Types ----------------------------------------------------------------------------------- */

/* NumPy learns the name "bfloat16" when ml_dtypes is imported. */
static bool import_bfloat16(void) {
    PyObject *module = PyImport_ImportModule("ml_dtypes");
    Py_XDECREF(module);
    if (module) return true;
    PyErr_Clear();
    raise_as(PROA_UNSUPPORTED, decode("a bfloat16 input or output needs the ml_dtypes package"));
    return false;
}

/* Returns a new reference. */
static PyArray_Descr *numpy_dtype(proa_dtype dtype) {
    static PyArray_Descr *known[PROA_DTYPE_COUNT];
    if (PyArray_ImportNumPyAPI()) return NULL;
    if (!known[dtype] && (dtype != PROA_BF16 || import_bfloat16())) {
        PyObject *name = decode(proa_dtype_name(dtype));
        if (name) PyArray_DescrConverter(name, &known[dtype]);
        Py_XDECREF(name);
    }
    Py_XINCREF((PyObject *)known[dtype]);
    return known[dtype];
}

int parse_dtype(PyObject *name, void *out) {
    for (proa_dtype dtype = 0; PyUnicode_Check(name) && dtype < PROA_DTYPE_COUNT; dtype++) {
        *(proa_dtype *)out = dtype;
        if (!PyUnicode_CompareWithASCIIString(name, proa_dtype_name(dtype))) return true;
    }
    raise_as(PROA_UNSUPPORTED, PyUnicode_FromFormat("dtype %S is not supported", name));
    return false;
}

bool has_room_for(Py_ssize_t rank) {
    return rank <= PROA_MAX_RANK ||
           raise_as(PROA_UNSUPPORTED,
                    PyUnicode_FromFormat("rank %zd is above the limit of %d", rank, PROA_MAX_RANK));
}

PyObject *describe_port(const proa_port *port) {
    PyArray_Descr *dtype = numpy_dtype(port->dtype);
    if (!dtype) return NULL;
    PyObject *shape = PyList_New(0);
    for (int i = 0; i < port->rank; i++)
        shape = with_item(shape, PyLong_FromLongLong(port->shape[i]));
    if (port->form == PROA_DENSE)
        return Py_BuildValue("NNNO", decode(port->name), dtype, shape, Py_None);
    return Py_BuildValue("NNN(sNi)", decode(port->name), dtype, shape, proa_form_name(port->form),
                         numpy_dtype(port->index_dtype), port->dense_rank);
}

/* ---- From arrays ----------------------------------------------------------------------------- */

static void point_at(PyArrayObject *array, proa_dtype dtype, proa_tensor *out) {
    *out = (proa_tensor){PyArray_DATA(array), dtype, PyArray_NDIM(array), {0}};
    for (int i = 0; i < out->rank; i++) out->shape[i] = PyArray_DIM(array, i);
}

int parse_tensor(PyObject *given, void *out) {
    if (PyArray_ImportNumPyAPI()) return false;
    PyArrayObject *array = (PyArrayObject *)given;
    if (!PyArray_Check(given) || !PyArray_ISCARRAY_RO(array)) {
        PyErr_SetString(PyExc_TypeError, "a dense array is needed");
        return false;
    }
    proa_dtype dtype;
    PyObject *name = PyObject_GetAttrString((PyObject *)PyArray_DESCR(array), "name");
    bool fits = name && parse_dtype(name, &dtype) && has_room_for(PyArray_NDIM(array));
    Py_XDECREF(name);
    if (fits) point_at(array, dtype, out);
    return fits;
}

PyObject *bind_input(const proa_port *port, PyObject *given, proa_tensor *out) {
    if (PyArray_ImportNumPyAPI()) return NULL;
    if (!PyArray_Check(given))
        return raise_as(
            PROA_BAD_INPUT,
            PyUnicode_FromFormat("input '%s' is a %R, but the model takes an array on the host",
                                 port->name, (PyObject *)Py_TYPE(given)));
    PyArrayObject *array = (PyArrayObject *)given;
    if (PyArray_NDIM(array) > PROA_MAX_RANK)
        return raise_as(PROA_BAD_INPUT,
                        PyUnicode_FromFormat("input '%s' has %d dims, but the model takes %d",
                                             port->name, PyArray_NDIM(array), port->rank));
    PyArray_Descr *dtype = numpy_dtype(port->dtype);
    if (!dtype) return NULL;
    if (!PyArray_CanCastTypeTo(PyArray_DESCR(array), dtype, NPY_EQUIV_CASTING)) {
        Py_DECREF((PyObject *)dtype);
        return raise_as(PROA_BAD_INPUT,
                        PyUnicode_FromFormat("input '%s' is %S, but the model takes %s", port->name,
                                             PyArray_DESCR(array), proa_dtype_name(port->dtype)));
    }

    PyArrayObject *dense = (PyArrayObject *)PyArray_FromArray(array, dtype, NPY_ARRAY_IN_ARRAY);
    if (dense) point_at(dense, port->dtype, out);
    return (PyObject *)dense;
}

/* ---- To arrays ------------------------------------------------------------------------------- */

PyObject *allocate_array(const proa_tensor *type, void **out_data) {
    PyArray_Descr *dtype = numpy_dtype(type->dtype);
    npy_intp shape[PROA_MAX_RANK];
    for (int i = 0; i < type->rank; i++) shape[i] = (npy_intp)type->shape[i];
    PyObject *array = dtype ? PyArray_Empty(type->rank, shape, dtype, false) : NULL;
    *out_data = array ? PyArray_DATA((PyArrayObject *)array) : NULL;
    return array;
}

PyObject *copy_to_array(const proa_tensor *tensor) {
    void *data;
    PyObject *array = allocate_array(tensor, &data);
    size_t bytes = array ? (size_t)PyArray_NBYTES((PyArrayObject *)array) : 0;
    if (bytes) memcpy(data, tensor->data, bytes);
    return array;
}
