/* What the files of proa._native share. */
#ifndef PROA_PYTHON_NATIVE_H
#define PROA_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <Python.h>
#include <numpy/arrayobject.h>
#include <proa/image.h>

#ifdef __clang_analyzer__ /* it finds faults that are none inside this function of NumPy's */
#define PyArray_ImportNumPyAPI() 0
#endif

/* A call that has let go of the GIL, but that Ctrl-C can stop. */
typedef struct long_call {
    PyThreadState *thread;
    int64_t next_check_ms;
    bool has_raised;
} long_call;

/* native.c */
PyObject *decode(const char *text);
PyObject *take_text(char *text);
PyObject *raise_as(proa_code code, PyObject *message);
PyObject *raise_error(const proa_error *error);
PyObject *with_item(PyObject *list, PyObject *item);
long_call begin_long_call(void);
bool has_signal_raised(void *user);
PyObject *describe_port(const proa_port *port);
PyObject *bind_input(const proa_port *port, PyObject *given, proa_tensor *out);
PyObject *allocate_array(const proa_tensor *type, void **out_data);
int parse_size(PyObject *given, void *out);
int parse_options(PyObject *tuple, void *out);
int parse_optional_path(PyObject *given, void *out);
PyObject *wrap_model(proa_model *model, const proa_options *options);
const proa_model *unwrap_model(PyObject *object);

/* builder.c. The first returns -1 on failure. */
int add_builder_type(PyObject *module);
extern PyTypeObject *builder_type;
proa_builder *builder_of(PyObject *self);
proa_value *unwrap_value(PyObject *capsule);
proa_value **unwrap_values(PyObject *list, size_t *out_count);
PyObject *wrap_values(const proa_builder *builder, proa_values values);
int parse_dtype(PyObject *name, void *out);
int parse_tensor(PyObject *pair, void *out);
/* Gives what function(builder, values) does, which is a value; or NULL, with an exception. */
proa_value *call_with_builder(PyObject *function, proa_builder *builder, proa_values values);

/* device.c. The first returns -1 on failure. */
int add_devices(PyObject *module);
PyObject *open_device(const char *name);
PyObject *allocate_memory(PyObject *device, const proa_tensor *type);
const proa_tensor *unwrap_memory(PyObject *object);
proa_device *unwrap_device(PyObject *capsule);
/* The first takes over `owner`, which keeps the tensor alive. The second gives a new reference. */
PyObject *borrow_memory(PyObject *device, const proa_tensor *tensor, PyObject *owner);
PyObject *lend_memory(PyObject *memory);

/* dlpack.c */
extern PyMethodDef dlpack_functions[];

/* image.c. The converter is for "O&", and gives a pointer to a proa_image. */
int unwrap_image(PyObject *capsule, void *out);
extern PyMethodDef image_functions[];

/* job.c */
extern PyMethodDef job_functions[];

/* weights.c */
extern PyMethodDef weights_functions[];

/* ocr.c */
extern PyMethodDef ocr_functions[];

/* optimizer.c */
extern PyMethodDef optimizer_functions[];

/* predict.c */
extern PyMethodDef predict_functions[];

/* train.c */
extern PyMethodDef train_functions[];

#endif
