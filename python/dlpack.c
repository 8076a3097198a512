/* Memory on a GPU, lent to and borrowed from other libraries through DLPack's capsules. */
#include "native.h"

#include <dlpack/dlpack.h>
#include <proa/gpu.h>

static const char fresh[] = "dltensor", taken[] = "used_dltensor", borrowed[] = "proa_dltensor";

enum { BOOL_CODE = 6 /* kDLBool, which older headers lack */ };

static DLDataType dlpack_dtype(proa_dtype dtype) {
    int code = dtype == PROA_BOOL   ? BOOL_CODE
               : dtype <= PROA_I64  ? kDLInt
               : dtype <= PROA_U64  ? kDLUInt
               : dtype == PROA_BF16 ? kDLBfloat
               : dtype <= PROA_F64  ? kDLFloat
                                    : kDLComplex;
    return (DLDataType){(uint8_t)code, (uint8_t)(8 * proa_dtype_size(dtype)), 1};
}

/* ---- Lending ---- */

typedef struct loan {
    DLManagedTensor managed;
    int64_t shape[PROA_MAX_RANK], strides[PROA_MAX_RANK];
} loan;

/* The borrower may call this from any thread, and even after Python has shut down. */
static void end_loan(DLManagedTensor *managed) {
    if (Py_IsInitialized()) {
        PyGILState_STATE state = PyGILState_Ensure();
        Py_DECREF((PyObject *)managed->manager_ctx);
        PyGILState_Release(state);
    }
    free(managed);
}

static void end_if_untaken(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, fresh)) end_loan(PyCapsule_GetPointer(capsule, fresh));
}

static PyObject *lend(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *memory;
    int kind, number;
    if (!PyArg_ParseTuple(arguments, "O(ii)", &memory, &kind, &number)) return NULL;
    const proa_tensor *tensor = unwrap_memory(memory);
    if (!tensor) return NULL;
    loan *l = calloc(1, sizeof *l);
    if (!l) return PyErr_NoMemory();
    int64_t count = 1;
    for (int axis = tensor->rank; axis--; count *= l->shape[axis]) {
        l->shape[axis] = tensor->shape[axis];
        l->strides[axis] = count;
    }
    l->managed = (DLManagedTensor){{count ? tensor->data : NULL,
                                    {(DLDeviceType)kind, number},
                                    tensor->rank,
                                    dlpack_dtype(tensor->dtype),
                                    l->shape,
                                    l->strides},
                                   lend_memory(memory),
                                   end_loan};
    PyObject *capsule = PyCapsule_New(l, fresh, end_if_untaken);
    if (!capsule) end_loan(&l->managed);
    return capsule;
}

/* ---- Borrowing ---- */

static void give_back(PyObject *capsule) {
    DLManagedTensor *managed = PyCapsule_GetPointer(capsule, borrowed);
    PyObject *type, *value, *traceback; /* the lender may run Python while an error is on its way */
    PyErr_Fetch(&type, &value, &traceback);
    if (managed->deleter) managed->deleter(managed);
    PyErr_Restore(type, value, traceback);
}

/* Returns what is wrong, or NULL. */
static const char *read_tensor(const DLTensor *theirs, proa_tensor *ours) {
    *ours = (proa_tensor){theirs->data ? (char *)theirs->data + theirs->byte_offset : NULL,
                          .rank = theirs->ndim};
    for (; ours->dtype < PROA_DTYPE_COUNT; ours->dtype++) {
        DLDataType dtype = dlpack_dtype(ours->dtype);
        if (memcmp(&dtype, &theirs->dtype, sizeof dtype) == 0) break;
    }
    if (ours->dtype == PROA_DTYPE_COUNT) return "proa has no such dtype";
    if (ours->rank < 0 || ours->rank > PROA_MAX_RANK) return "it has too many axes";
    bool is_packed = true;
    uint64_t count = 1;
    for (int axis = ours->rank; axis--; count *= (uint64_t)ours->shape[axis]) {
        ours->shape[axis] = theirs->shape[axis];
        is_packed &=
            !theirs->strides || ours->shape[axis] == 1 || (uint64_t)theirs->strides[axis] == count;
    }
    return is_packed || !count ? NULL : "it is not contiguous, and proa reads it in place";
}

static PyObject *adopt(PyObject *device, PyObject *capsule) {
    DLManagedTensor *managed = PyCapsule_GetPointer(capsule, fresh);
    if (!managed) return NULL;
    proa_tensor tensor;
    const char *fault = read_tensor(&managed->dl_tensor, &tensor);
    if (fault) return PyErr_Format(PyExc_BufferError, "%s", fault);
    proa_error error;
    if (WITHOUT_GIL(proa_device_wait(unwrap_device(device), false, &error)))
        return raise_error(&error);
    PyObject *owner = PyCapsule_New(managed, borrowed, give_back);
    if (!owner) return NULL;
    PyCapsule_SetName(capsule, taken);
    return borrow_memory(device, &tensor, owner);
}

/* The lender is given a stream, which it makes wait for the array, and the host waits for that. */
static PyObject *borrow(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name;
    PyObject *ask;
    if (!PyArg_ParseTuple(arguments, "sO", &name, &ask)) return NULL;
    PyObject *device = open_device(name);
    if (!device) return NULL;
    PyObject *capsule = PyObject_CallFunction(
        ask, "N", PyLong_FromVoidPtr(proa_device_stream(unwrap_device(device))));
    PyObject *memory = capsule ? adopt(device, capsule) : NULL;
    Py_XDECREF(capsule);
    Py_DECREF(device);
    return memory;
}

PyMethodDef dlpack_functions[] = {
    {"lend", lend, METH_VARARGS, NULL}, {"borrow", borrow, METH_VARARGS, NULL}, {0}};
