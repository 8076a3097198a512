/* What the files of proa._native share. Those that take `void *out` are converters for "O&". */
#ifndef PROA_PYTHON_NATIVE_H
#define PROA_PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <proa/image.h>

/* Makes a call of the C API while other threads run Python, and gives its code. */
#define WITHOUT_GIL(call)                                                                          \
    __extension__({                                                                                \
        PyThreadState *saved_thread = PyEval_SaveThread();                                         \
        proa_code call_code = (call);                                                              \
        PyEval_RestoreThread(saved_thread);                                                        \
        call_code;                                                                                 \
    })

/* For a proa_NAME, defines wrap_NAME, which hands it over to a new capsule, and unwrap_NAME, which
 * is a converter for "O&". */
#define DEFINE_CAPSULE(name)                                                                       \
    static void free_##name(PyObject *capsule) {                                                   \
        proa_##name##_free(PyCapsule_GetPointer(capsule, "proa_" #name));                          \
    }                                                                                              \
    static PyObject *wrap_##name(proa_##name *object) {                                            \
        PyObject *capsule = PyCapsule_New(object, "proa_" #name, free_##name);                     \
        if (!capsule) proa_##name##_free(object);                                                  \
        return capsule;                                                                            \
    }                                                                                              \
    static int unwrap_##name(PyObject *capsule, void *out) {                                       \
        return (*(proa_##name **)out = PyCapsule_GetPointer(capsule, "proa_" #name)) != NULL;      \
    }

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
int parse_size(PyObject *given, void *out);
int parse_options(PyObject *tuple, void *out);
int parse_optional_path(PyObject *given, void *out);
PyTypeObject *add_type(PyObject *module, PyType_Spec *spec);

/* arrays.c */
int parse_dtype(PyObject *name, void *out);
bool has_room_for(Py_ssize_t rank);
PyObject *describe_port(const proa_port *port);
/* Points a proa_tensor at an array, which must be dense, aligned and in native byte order. */
int parse_tensor(PyObject *given, void *out);
/* The same for any array that suits the port. Returns that, or the dense copy that it has made. */
PyObject *bind_input(const proa_port *port, PyObject *given, proa_tensor *out);
PyObject *allocate_array(const proa_tensor *type, void **out_data);
PyObject *copy_to_array(const proa_tensor *tensor);

/* model.c */
bool add_model_type(PyObject *module);
PyObject *wrap_model(proa_model *model, const proa_options *options);
const proa_model *unwrap_model(PyObject *object);

/* builder.c */
bool add_builder_type(PyObject *module);
extern PyTypeObject *builder_type;
proa_builder *builder_of(PyObject *self);
proa_value *unwrap_value(PyObject *capsule);
proa_value **unwrap_values(PyObject *list, size_t *out_count);
PyObject *wrap_values(const proa_builder *builder, proa_values values);
/* Gives what function(builder, values) does, which is a value; or NULL, with an exception. */
proa_value *call_with_builder(PyObject *function, proa_builder *builder, proa_values values);

/* device.c */
bool add_memory_type(PyObject *module);
PyObject *open_device(const char *name);
PyObject *allocate_memory(PyObject *device, const proa_tensor *type);
const proa_tensor *unwrap_memory(PyObject *object);
proa_device *unwrap_device(PyObject *capsule);
/* The first takes over `owner`, which keeps the tensor alive. The second gives a new reference. */
PyObject *borrow_memory(PyObject *device, const proa_tensor *tensor, PyObject *owner);
PyObject *lend_memory(PyObject *memory);

/* image.c. It gives a pointer to a proa_image. */
int unwrap_image(PyObject *capsule, void *out);

/* Each is in the file of its name. */
extern PyMethodDef device_functions[], dlpack_functions[], image_functions[], job_functions[],
    model_functions[], ocr_functions[], optimizer_functions[], predict_functions[],
    train_functions[], weights_functions[];

#endif
