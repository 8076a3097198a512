/* proa._native: the C API for Python, over NumPy arrays.
 *
 * The GIL guards all state here. No other lock is taken, so a forked child finds none held. */
#include "native.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#include "hub/hub.h"

/* ---- Errors, names and dtypes ---------------------------------------------------------------- */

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

/* ---- A model and its contexts ---------------------------------------------------------------- */

/* Each run takes an idle context or makes one, so there are as many as were ever busy at once. */
typedef struct pooled_context {
    struct pooled_context *next;
    proa_context *context;
    proa_tensor inputs[];
} pooled_context;

typedef struct model_object {
    PyObject base;
    proa_model *model;
    pooled_context *idle;
    size_t max_memory;
    double timeout;
    bool inputs_on_device;
    PyObject *output_device; /* NULL if outputs are NumPy arrays */
} model_object;

static PyTypeObject *model_type;

static pooled_context *take_context(model_object *self) {
    pooled_context *taken = self->idle;
    if (taken) {
        self->idle = taken->next;
        return taken;
    }
    size_t input_count = proa_model_input_count(self->model);
    if (!(taken = PyMem_Malloc(sizeof *taken + input_count * sizeof *taken->inputs))) {
        PyErr_NoMemory();
        return NULL;
    }
    proa_error error;
    if (proa_context_create(self->model, &taken->context, &error) == PROA_OK) return taken;
    PyMem_Free(taken);
    raise_error(&error);
    return NULL;
}

static void give_back_context(model_object *self, pooled_context *taken) {
    taken->next = self->idle;
    self->idle = taken;
}

static void free_idle_contexts(model_object *self) {
    while (self->idle) {
        pooled_context *taken = take_context(self);
        proa_context_free(taken->context);
        PyMem_Free(taken);
    }
}

static void model_dealloc(PyObject *object) {
    model_object *self = (model_object *)object;
    free_idle_contexts(self);
    proa_model_free(self->model);
    Py_XDECREF(self->output_device);
    PyObject_Free(self);
    Py_DECREF((PyObject *)model_type);
}

static PyObject *model_trim(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    free_idle_contexts((model_object *)self);
    Py_RETURN_NONE;
}

static PyObject *model_memory(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    size_t bytes = 0;
    for (pooled_context *idle = ((model_object *)self)->idle; idle; idle = idle->next)
        bytes += proa_context_memory(idle->context);
    return PyLong_FromSize_t(bytes);
}

static PyObject *model_placement(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    char *text;
    proa_error error;
    proa_code code = proa_model_placement(((model_object *)self)->model, true, &text, &error);
    return code ? raise_error(&error) : take_text(text);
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

/* The fields of a sparse value are described as one. */
static PyObject *describe_ports(const proa_model *model,
                                const proa_port *port_at(const proa_model *, size_t)) {
    PyObject *ports = PyList_New(0);
    const proa_port *port, *last = NULL;
    for (size_t i = 0; ports && (port = port_at(model, i)); i++, last = port) {
        if (port->whole) port = port->whole;
        if (port != last) ports = with_item(ports, describe_port(port));
    }
    return ports;
}

static PyObject *describe_metadata(const proa_model *model) {
    PyObject *entries = PyList_New(0);
    const proa_metadata *entry;
    for (size_t i = 0; entries && (entry = proa_model_metadata(model, i)); i++)
        entries = with_item(entries, Py_BuildValue("NN", decode(entry->key), decode(entry->value)));
    return entries;
}

static PyObject *model_describe(PyObject *self, PyObject *Py_UNUSED(arguments)) {
    const proa_model *model = ((model_object *)self)->model;
    PyObject *inputs = describe_ports(model, proa_model_input);
    PyObject *outputs = inputs ? describe_ports(model, proa_model_output) : NULL;
    PyObject *metadata = outputs ? describe_metadata(model) : NULL;
    return Py_BuildValue("NNNsi", inputs, outputs, metadata, proa_model_device(model),
                         proa_model_threads(model));
}

/* ---- Running --------------------------------------------------------------------------------- */

/* Points `out` at the values of `given`. Returns the array that holds them, which is `given` itself
 * if that is dense, aligned and in the machine's byte order. */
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
    if (!dense) return NULL;
    *out = (proa_tensor){PyArray_DATA(dense), port->dtype, PyArray_NDIM(dense), {0}};
    for (int i = 0; i < out->rank; i++) out->shape[i] = PyArray_DIM(dense, i);
    return (PyObject *)dense;
}

static PyObject *bind_memory(PyObject *given, proa_tensor *out) {
    const proa_tensor *tensor = unwrap_memory(given);
    if (tensor) *out = *tensor;
    return tensor ? Py_NewRef(given) : NULL;
}

/* Returns a list that keeps the tensors' memory alive. */
static PyObject *bind_inputs(const model_object *self, PyObject *arrays, proa_tensor *out) {
    PyObject *held = PyList_New(0);
    for (size_t i = 0; held && i < proa_model_input_count(self->model); i++) {
        PyObject *given = PyList_GetItem(arrays, (Py_ssize_t)i);
        if (given)
            given = self->inputs_on_device
                        ? bind_memory(given, &out[i])
                        : bind_input(proa_model_input(self->model, i), given, &out[i]);
        held = with_item(held, given);
    }
    return held;
}

PyObject *allocate_array(const proa_tensor *type, void **out_data) {
    PyArray_Descr *dtype = numpy_dtype(type->dtype);
    npy_intp shape[PROA_MAX_RANK];
    for (int i = 0; i < type->rank; i++) shape[i] = (npy_intp)type->shape[i];
    PyObject *array = dtype ? PyArray_Empty(type->rank, shape, dtype, false) : NULL;
    *out_data = array ? PyArray_DATA((PyArrayObject *)array) : NULL;
    return array;
}

typedef struct run_state {
    long_call call;
    PyObject *outputs, *device;
} run_state;

static void *allocate_output(void *user, size_t index, const proa_tensor *output,
                             size_t Py_UNUSED(bytes)) {
    run_state *run = user;
    void *data = NULL;
    PyEval_RestoreThread(run->call.thread);
    PyObject *item =
        run->device ? allocate_memory(run->device, output) : allocate_array(output, &data);
    if (item && run->device) data = unwrap_memory(item)->data;
    if (item) PyList_SetItem(run->outputs, (Py_ssize_t)index, item);
    PyErr_Clear(); /* the run reports the failure, and names the output */
    run->call.thread = PyEval_SaveThread();
    return data;
}

static PyObject *run_without_gil(const model_object *self, pooled_context *taken) {
    const proa_model *model = self->model;
    run_state run = {.outputs = PyList_New((Py_ssize_t)proa_model_output_count(model)),
                     .device = self->output_device};
    if (!run.outputs) return NULL;
    proa_context_set_output_allocator(taken->context, allocate_output, &run);
    proa_context_set_interrupt(taken->context, has_signal_raised, &run.call);

    proa_error error;
    run.call = begin_long_call();
    proa_code code = proa_run(taken->context, taken->inputs, proa_model_input_count(model), &error);
    PyEval_RestoreThread(run.call.thread);
    if (code == PROA_OK) return run.outputs;
    Py_DECREF(run.outputs);
    return raise_error(&error);
}

static PyObject *model_run(PyObject *object, PyObject *arguments) {
    model_object *self = (model_object *)object;
    PyObject *arrays;
    size_t max_memory = self->max_memory;
    double timeout = self->timeout;
    if (!PyArg_ParseTuple(arguments, "O|O&d", &arrays, parse_size, &max_memory, &timeout))
        return NULL;
    pooled_context *taken = take_context(self);
    if (!taken) return NULL;
    proa_context_set_limits(taken->context, max_memory, timeout);
    PyObject *held = bind_inputs(self, arrays, taken->inputs);
    PyObject *outputs = held ? run_without_gil(self, taken) : NULL;
    give_back_context(self, taken);
    Py_XDECREF(held);
    return outputs;
}

/* ---- Loading and inspecting ------------------------------------------------------------------ */

/* A converter for "O&", to a size_t. */
int parse_size(PyObject *given, void *out) {
    *(size_t *)out = PyLong_AsSize_t(given);
    return !PyErr_Occurred();
}

/* A converter for "O&", from proa._settings.Options. */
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

/* A converter for "O&", from bytes or None. */
int parse_optional_path(PyObject *given, void *out) {
    *(const char **)out = NULL;
    return given == Py_None || PyArg_Parse(given, "y", out);
}

PyObject *wrap_model(proa_model *model, const proa_options *options) {
    model_object *self = (model_object *)PyType_GenericAlloc(model_type, 0);
    if (!self) {
        proa_model_free(model);
        return NULL;
    }
    self->model = model;
    self->max_memory = options->max_memory;
    self->timeout = options->timeout;
    self->inputs_on_device = options->inputs_on_device;
    /* An engine may have brought a device that the options do not name. Its chip comes last. */
    const char *shown = proa_model_device(model), *chip = strstr(shown, " (");
    char device[128];
    snprintf(device, sizeof device, "%.*s", chip ? (int)(chip - shown) : -1, shown);
    if (!options->outputs_on_device || (self->output_device = open_device(device)))
        return (PyObject *)self;
    Py_DECREF((PyObject *)self);
    return NULL;
}

const proa_model *unwrap_model(PyObject *object) {
    if (Py_IS_TYPE(object, model_type)) return ((model_object *)object)->model;
    PyErr_SetString(PyExc_TypeError, "a model is needed");
    return NULL;
}

static PyObject *load(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path;
    proa_options options;
    if (!PyArg_ParseTuple(arguments, "yO&", &path, parse_options, &options)) return NULL;

    proa_model *model;
    proa_error error;
    PyThreadState *thread = PyEval_SaveThread();
    proa_code code = proa_model_load(path, &options, &model, &error);
    PyEval_RestoreThread(thread);
    return code ? raise_error(&error) : wrap_model(model, &options);
}

static PyObject *load_bytes(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *program, *weights;
    Py_ssize_t program_size, weights_size;
    proa_options options;
    if (!PyArg_ParseTuple(arguments, "y#y#O&", &program, &program_size, &weights, &weights_size,
                          parse_options, &options))
        return NULL;

    proa_model *model;
    proa_error error;
    PyThreadState *thread = PyEval_SaveThread();
    proa_code code =
        proa_model_load_memory(program, (size_t)program_size, weights_size ? weights : NULL,
                               (size_t)weights_size, &options, &model, &error);
    PyEval_RestoreThread(thread);
    return code ? raise_error(&error) : wrap_model(model, &options);
}

static PyObject *inspect(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path, *after;
    int report;
    proa_options options;
    if (!PyArg_ParseTuple(arguments, "yizO&", &path, &report, &after, parse_options, &options))
        return NULL;

    char *text;
    proa_error error;
    PyThreadState *thread = PyEval_SaveThread();
    proa_code code = proa_inspect(path, &options, (proa_report)report, after, &text, &error);
    PyEval_RestoreThread(thread);
    return code ? raise_error(&error) : take_text(text);
}

static PyObject *passes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    PyObject *names = PyList_New(0);
    for (size_t i = 0; proa_pass_name(i); i++) names = with_item(names, decode(proa_pass_name(i)));
    return names;
}

static PyObject *default_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(arguments)) {
    return PyLong_FromLong(proa_default_threads());
}

/* ---- The hub --------------------------------------------------------------------------------- */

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

static PyMethodDef model_methods[] = {{"describe", model_describe, METH_NOARGS, NULL},
                                      {"run", model_run, METH_VARARGS, NULL},
                                      {"memory", model_memory, METH_NOARGS, NULL},
                                      {"placement", model_placement, METH_NOARGS, NULL},
                                      {"trim", model_trim, METH_NOARGS, NULL},
                                      {0}};

static PyType_Slot model_slots[] = {
    {Py_tp_dealloc, model_dealloc}, {Py_tp_methods, model_methods}, {0}};

static PyType_Spec model_spec = {
    .name = "proa._native.Model",
    .basicsize = sizeof(model_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = model_slots,
};

static PyMethodDef functions[] = {{"load", load, METH_VARARGS, NULL},
                                  {"load_bytes", load_bytes, METH_VARARGS, NULL},
                                  {"inspect", inspect, METH_VARARGS, NULL},
                                  {"passes", passes, METH_NOARGS, NULL},
                                  {"default_threads", default_threads, METH_NOARGS, NULL},
                                  {"pull", pull, METH_O, NULL},
                                  {"locate", locate, METH_O, NULL},
                                  {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "proa._native", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
    if (!(errors_module = PyImport_ImportModule("proa._errors")) ||
        !(model_type = (PyTypeObject *)PyType_FromSpec(&model_spec)))
        return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddType(module, model_type) || add_builder_type(module) ||
                   add_devices(module) || PyModule_AddFunctions(module, image_functions) ||
                   PyModule_AddFunctions(module, weights_functions) ||
                   PyModule_AddFunctions(module, job_functions) ||
                   PyModule_AddFunctions(module, ocr_functions) ||
                   PyModule_AddFunctions(module, optimizer_functions) ||
                   PyModule_AddFunctions(module, predict_functions) ||
                   PyModule_AddFunctions(module, train_functions) ||
                   PyModule_AddStringConstant(module, "version", proa_version())))
        Py_CLEAR(module);
    return module;
}
