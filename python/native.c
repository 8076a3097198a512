/* proa._native, the C API for Python: the module, and what all its parts need.
 *
 * The GIL guards all state here. No other lock is taken, so a forked child finds none held. */
#include "native.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#include "hub/hub.h"

/* ---- Errors, text and lists ------------------------------------------------------------------ */

static PyObject *errors_module;

/* Names come from a model's file, and may be any bytes. */
PyObject *decode(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

/* Frees a text that the library gave. */
PyObject *take_text(char *text) {
    PyObject *result = decode(text);
    proa_text_free(text);
    return result;
}

/* Takes over `message`. Returns NULL. */
PyObject *raise_as(proa_code code, PyObject *message) {
    static const char *const classes[] = {[PROA_BAD_ARGUMENT] = "ArgumentError",
                                          [PROA_IO_ERROR] = "FileError",
                                          [PROA_BAD_MODEL] = "ModelError",
                                          [PROA_UNSUPPORTED] = "UnsupportedError",
                                          [PROA_BAD_INPUT] = "InputError",
                                          [PROA_NO_MEMORY] = "OutOfMemoryError",
                                          [PROA_INTERNAL] = "Error",
                                          [PROA_CANCELLED] = "Error",
                                          [PROA_DEVICE_ERROR] = "DeviceError",
                                          [PROA_TIMED_OUT] = "TimedOutError"};
    PyObject *class = message ? PyObject_GetAttrString(errors_module, classes[code]) : NULL;
    if (class) PyErr_SetObject(class, message);
    Py_XDECREF(class);
    Py_XDECREF(message);
    return NULL;
}

PyObject *raise_error(const proa_error *error) {
    if (PyErr_Occurred()) return NULL; /* a signal's handler raised, and that cancelled the call */
    return raise_as(error->code, decode(error->message));
}

/* Takes over both values, and passes on a failure to make either. */
PyObject *with_item(PyObject *list, PyObject *item) {
    if (list && (!item || PyList_Append(list, item))) Py_CLEAR(list);
    Py_XDECREF(item);
    return list;
}

/* ---- Signals --------------------------------------------------------------------------------- */

/* Taking the GIL from a busy thread costs about 5 ms, so a long call does it only this often. */
enum { SIGNAL_CHECK_MS = 100 };

/* This clock takes a few nanoseconds to read. */
static int64_t coarse_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

long_call begin_long_call(void) {
    return (long_call){PyEval_SaveThread(), .next_check_ms = coarse_ms() + SIGNAL_CHECK_MS};
}

bool has_signal_raised(void *user) {
    long_call *call = user;
    if (call->has_raised || coarse_ms() < call->next_check_ms) return call->has_raised;
    if (gettid() == getpid()) { /* Python runs handlers on the main thread alone */
        PyEval_RestoreThread(call->thread);
        call->has_raised = PyErr_CheckSignals() != 0;
        call->thread = PyEval_SaveThread();
    }
    call->next_check_ms = coarse_ms() + SIGNAL_CHECK_MS;
    return call->has_raised;
}

/* ---- Options --------------------------------------------------------------------------------- */

int parse_size(PyObject *given, void *out) {
    *(size_t *)out = PyLong_AsSize_t(given);
    return !PyErr_Occurred();
}

/* From proa._settings.Options. */
int parse_options(PyObject *tuple, void *out) {
    proa_options *options = out;
    *options = (proa_options)PROA_OPTIONS_INIT;
    int inputs_on_device, outputs_on_device;
    if (!PyArg_ParseTuple(tuple, "sisszssppO&d", &options->device, &options->threads,
                          &options->precision, &options->skip_passes, &options->engine,
                          &options->placement, &options->cpu_ops, &inputs_on_device,
                          &outputs_on_device, parse_size, &options->max_memory, &options->timeout))
        return 0;
    options->inputs_on_device = inputs_on_device;
    options->outputs_on_device = outputs_on_device;
    return 1;
}

/* From bytes or None. */
int parse_optional_path(PyObject *given, void *out) {
    *(const char **)out = NULL;
    return given == Py_None || PyArg_Parse(given, "y", out);
}

/* ---- Functions ------------------------------------------------------------------------------- */

static PyObject *passes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    PyObject *names = PyList_New(0);
    for (size_t i = 0; proa_pass_name(i); i++) names = with_item(names, decode(proa_pass_name(i)));
    return names;
}

static PyObject *default_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    return PyLong_FromLong(proa_default_threads());
}

static PyObject *ask_hub(PyObject *name,
                         proa_code ask(const char *, proa_hub_interrupt, char **, proa_error *)) {
    const char *text = PyBytes_AsString(name);
    if (!text) return NULL;

    char *path;
    proa_error error;
    long_call call = begin_long_call();
    proa_code code = ask(text, (proa_hub_interrupt){has_signal_raised, &call}, &path, &error);
    PyEval_RestoreThread(call.thread);
    if (code) return raise_error(&error);
    PyObject *result = PyBytes_FromString(path);
    free(path);
    return result;
}

static PyObject *pull(PyObject *Py_UNUSED(module), PyObject *name) {
    return ask_hub(name, proa_hub_pull);
}

static PyObject *locate(PyObject *Py_UNUSED(module), PyObject *model) {
    return ask_hub(model, proa_hub_locate);
}

/* ---- The module, whose signatures are in _native.pyi ----------------------------------------- */

static PyMethodDef functions[] = {{"passes", passes, METH_NOARGS, NULL},
                                  {"default_threads", default_threads, METH_NOARGS, NULL},
                                  {"pull", pull, METH_O, NULL},
                                  {"locate", locate, METH_O, NULL},
                                  {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "proa._native", .m_size = -1,
                                 .m_methods = functions};

PyTypeObject *add_type(PyObject *module, PyType_Spec *spec) {
    PyTypeObject *type = (PyTypeObject *)PyType_FromSpec(spec);
    return type && !PyModule_AddType(module, type) ? type : NULL;
}

static bool fill_module(PyObject *module) {
    PyMethodDef *tables[] = {device_functions,
                             dlpack_functions,
                             image_functions,
                             job_functions,
                             model_functions,
                             ocr_functions,
                             optimizer_functions,
                             predict_functions,
                             train_functions,
                             weights_functions,
                             NULL};
    for (PyMethodDef **table = tables; *table; table++)
        if (PyModule_AddFunctions(module, *table)) return false;
    return add_model_type(module) && add_builder_type(module) && add_memory_type(module) &&
           !PyModule_AddStringConstant(module, "version", proa_version());
}

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
    if (!(errors_module = PyImport_ImportModule("proa._errors"))) return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill_module(module)) Py_CLEAR(module);
    return module;
}
