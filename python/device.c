/* proa._native.Memory: a tensor on a device. It keeps the device open, so that it, its model and
 * other memory may be freed in any order. */
#include "native.h"

#include <proa/gpu.h>

/* ---- Devices, which are capsules ------------------------------------------------------------- */

static const char device_tag[] = "proa_device";

proa_device *unwrap_device(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, device_tag);
}

static void close_device(PyObject *capsule) {
    proa_device_close(unwrap_device(capsule));
}

PyObject *open_device(const char *name) {
    proa_device *device;
    proa_error error;
    if (WITHOUT_GIL(proa_device_open(name, &device, &error))) return raise_error(&error);
    PyObject *capsule = PyCapsule_New(device, device_tag, close_device);
    if (!capsule) proa_device_close(device);
    return capsule;
}

/* ---- Memory ---------------------------------------------------------------------------------- */

typedef struct memory_object {
    PyObject base;
    PyObject *device;
    proa_tensor tensor;
    size_t bytes;
    PyObject *owner; /* of memory that another library has lent; else NULL */
    bool was_lent;
} memory_object;

static PyTypeObject *memory_type;

PyObject *borrow_memory(PyObject *device, const proa_tensor *tensor, PyObject *owner) {
    memory_object *self = (memory_object *)PyType_GenericAlloc(memory_type, 0);
    if (!self) {
        Py_XDECREF(owner);
        return NULL;
    }
    self->device = Py_NewRef(device);
    self->owner = owner;
    self->tensor = *tensor;
    if (!owner) self->tensor.data = NULL;
    proa_error error;
    if (!proa_tensor_bytes(tensor, &self->bytes, &error) &&
        (owner ||
         !proa_device_allocate(unwrap_device(device), self->bytes, &self->tensor.data, &error)))
        return (PyObject *)self;
    Py_DECREF((PyObject *)self);
    return raise_error(&error);
}

PyObject *allocate_memory(PyObject *device, const proa_tensor *type) {
    return borrow_memory(device, type, NULL);
}

PyObject *lend_memory(PyObject *memory) {
    ((memory_object *)memory)->was_lent = true;
    return Py_NewRef(memory);
}

const proa_tensor *unwrap_memory(PyObject *object) {
    if (Py_IS_TYPE(object, memory_type)) return &((memory_object *)object)->tensor;
    PyErr_SetString(PyExc_TypeError, "memory on a device is needed");
    return NULL;
}

/* A borrower lets go of memory while its kernels are still queued, on streams that we do not know.
 * If the wait fails, so has the device, and its next use will say so. */
static void memory_dealloc(PyObject *object) {
    memory_object *self = (memory_object *)object;
    const proa_device *device = unwrap_device(self->device);
    if (self->was_lent) WITHOUT_GIL(proa_device_wait(device, true, NULL));
    if (!self->owner) proa_device_release(device, self->tensor.data, self->bytes);
    Py_XDECREF(self->owner);
    Py_DECREF(self->device);
    PyObject_Free(self);
    Py_DECREF((PyObject *)memory_type);
}

/* Takes over `result`, which it returns if the copy succeeds. */
static PyObject *copy(const memory_object *memory, proa_direction direction, void *to,
                      const void *from, PyObject *result) {
    const proa_device *device = unwrap_device(memory->device);
    proa_error error;
    if (!WITHOUT_GIL(proa_device_copy(device, direction, to, from, memory->bytes, &error)))
        return result;
    Py_DECREF(result);
    return raise_error(&error);
}

static PyObject *memory_download(PyObject *object, PyObject *Py_UNUSED(arguments)) {
    const memory_object *self = (memory_object *)object;
    void *data;
    PyObject *array = allocate_array(&self->tensor, &data);
    return array ? copy(self, PROA_TO_HOST, data, self->tensor.data, array) : NULL;
}

static PyObject *memory_describe(PyObject *object, PyObject *Py_UNUSED(arguments)) {
    const proa_tensor *tensor = &((memory_object *)object)->tensor;
    proa_port port = {"", tensor->dtype, tensor->rank};
    for (int axis = 0; axis < port.rank; axis++) port.shape[axis] = tensor->shape[axis];
    return describe_port(&port);
}

/* ---- Functions ------------------------------------------------------------------------------- */

static PyObject *upload(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name;
    proa_tensor tensor;
    if (!PyArg_ParseTuple(arguments, "sO&", &name, parse_tensor, &tensor)) return NULL;
    PyObject *device = open_device(name);
    PyObject *result = device ? allocate_memory(device, &tensor) : NULL;
    Py_XDECREF(device);
    if (!result) return NULL;
    const memory_object *memory = (memory_object *)result;
    return copy(memory, PROA_TO_DEVICE, memory->tensor.data, tensor.data, result);
}

static PyObject *list_devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    char *text;
    proa_error error;
    proa_code code = WITHOUT_GIL(proa_list_devices(true, &text, &error));
    return code ? raise_error(&error) : take_text(text);
}

static PyObject *count_compilations(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    return PyLong_FromUnsignedLongLong(proa_compilation_count());
}

static PyMethodDef methods[] = {{"describe", memory_describe, METH_NOARGS, NULL},
                                {"download", memory_download, METH_NOARGS, NULL},
                                {0}};

static PyType_Slot slots[] = {{Py_tp_dealloc, memory_dealloc}, {Py_tp_methods, methods}, {0}};

static PyType_Spec spec = {
    .name = "proa._native.Memory",
    .basicsize = sizeof(memory_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = slots,
};

PyMethodDef device_functions[] = {{"upload", upload, METH_VARARGS, NULL},
                                  {"list_devices", list_devices, METH_NOARGS, NULL},
                                  {"count_compilations", count_compilations, METH_NOARGS, NULL},
                                  {0}};

bool add_memory_type(PyObject *module) {
    return (memory_type = add_type(module, &spec));
}
