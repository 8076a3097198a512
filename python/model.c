/* proa._native.Model: loading, describing and running one. */
#include "native.h"

#include <string.h>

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
    proa_code code = WITHOUT_GIL(proa_model_load(path, &options, &model, &error));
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
    proa_code code = WITHOUT_GIL(
        proa_model_load_memory(program, (size_t)program_size, weights_size ? weights : NULL,
                               (size_t)weights_size, &options, &model, &error));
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
    proa_code code =
        WITHOUT_GIL(proa_inspect(path, &options, (proa_report)report, after, &text, &error));
    return code ? raise_error(&error) : take_text(text);
}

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

bool add_model_type(PyObject *module) {
    return (model_type = add_type(module, &model_spec));
}

PyMethodDef model_functions[] = {{"load", load, METH_VARARGS, NULL},
                                 {"load_bytes", load_bytes, METH_VARARGS, NULL},
                                 {"inspect", inspect, METH_VARARGS, NULL},
                                 {0}};
