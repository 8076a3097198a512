/* Optimizers, for Python, which holds them in capsules and lets one thread at a time use each. */
#include "native.h"

#include <proa/step.h>

DEFINE_CAPSULE(optimizer)

/* A converter for "O&", from the fields of proa_step_options in their order. */
static int parse_step_options(PyObject *tuple, void *out) {
    proa_step_options *o = out;
    int method, shard;
    long long warmup_steps, cosine_steps;
    Py_ssize_t bucket_bytes;
    *o = (proa_step_options)PROA_STEP_OPTIONS_INIT;
    if (!PyArg_ParseTuple(tuple, "iddddddLLdpO&n", &method, &o->learning_rate, &o->momentum,
                          &o->beta2, &o->epsilon, &o->weight_decay, &o->clip_norm, &warmup_steps,
                          &cosine_steps, &o->final_rate, &shard, parse_dtype, &o->gradient_dtype,
                          &bucket_bytes))
        return false;
    o->method = (proa_method)method;
    o->warmup_steps = warmup_steps;
    o->cosine_steps = cosine_steps;
    o->shard = shard;
    o->bucket_bytes = (size_t)bucket_bytes;
    return true;
}

/* ---- Creating -------------------------------------------------------------------------------- */

typedef struct tracing {
    PyObject *function;
    size_t parameter_count;
    PyThreadState *thread;
} tracing;

/* An exception is left set, for raise_error to pass on. */
static proa_value *trace_loss(void *user, proa_builder *builder, proa_value *const *parameters) {
    tracing *t = user;
    PyEval_RestoreThread(t->thread);
    proa_value *loss =
        call_with_builder(t->function, builder, (proa_values){parameters, t->parameter_count});
    t->thread = PyEval_SaveThread();
    return loss;
}

static bool parse_parameters(PyObject *tuple, proa_parameter *out) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++) {
        int skips_decay;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "sO&p", &out[i].name, parse_tensor,
                              &out[i].value, &skips_decay))
            return false;
        out[i].skips_decay = skips_decay;
    }
    return true;
}

static PyObject *create_optimizer(PyObject *Py_UNUSED(module), PyObject *arguments) {
    tracing t;
    PyObject *given, *capsule = NULL;
    proa_step_options options;
    proa_options model_options;
    if (!PyArg_ParseTuple(arguments, "OO!O&O&", &t.function, &PyTuple_Type, &given,
                          parse_step_options, &options, parse_options, &model_options))
        return NULL;
    t.parameter_count = (size_t)PyTuple_Size(given);
    proa_parameter *parameters = PyMem_Calloc(t.parameter_count, sizeof *parameters);
    if (!parameters) return PyErr_NoMemory();
    if (parse_parameters(given, parameters)) {
        proa_problem problem = {parameters, t.parameter_count, trace_loss, &t};
        proa_optimizer *optimizer;
        proa_error error;
        t.thread = PyEval_SaveThread();
        proa_code code =
            proa_optimizer_create(&problem, &options, &model_options, &optimizer, &error);
        PyEval_RestoreThread(t.thread);
        capsule = code ? raise_error(&error) : wrap_optimizer(optimizer);
    }
    PyMem_Free(parameters);
    return capsule;
}

/* ---- Steps ----------------------------------------------------------------------------------- */

static PyObject *copy_output(const proa_port *port, const proa_tensor *tensor) {
    PyObject *array = copy_to_array(tensor);
    return array ? Py_BuildValue("NN", decode(port->name), array) : NULL;
}

static PyObject *step_without_gil(proa_optimizer *optimizer, const proa_tensor *inputs,
                                  size_t count) {
    proa_step_report report;
    proa_error error;
    if (WITHOUT_GIL(proa_optimizer_step(optimizer, inputs, count, &report, &error)))
        return raise_error(&error);
    const proa_model *model = proa_optimizer_model(optimizer, PROA_GRADIENT_PHASE);
    const proa_tensor *tensor;
    PyObject *outputs = PyList_New(0);
    for (size_t i = 0; outputs && (tensor = proa_optimizer_output(optimizer, i)); i++)
        outputs = with_item(outputs, copy_output(proa_model_output(model, i), tensor));
    return Py_BuildValue("dddN", report.loss, report.gradient_norm, report.learning_rate, outputs);
}

static PyObject *take_step(PyObject *Py_UNUSED(module), PyObject *arguments) {
    proa_optimizer *optimizer;
    PyObject *arrays;
    if (!PyArg_ParseTuple(arguments, "O&O!", unwrap_optimizer, &optimizer, &PyTuple_Type, &arrays))
        return NULL;
    size_t count = (size_t)PyTuple_Size(arrays);
    proa_tensor *inputs = PyMem_Calloc(count, sizeof *inputs);
    PyObject *held = inputs ? PyList_New(0) : PyErr_NoMemory();
    const proa_port *port;
    for (size_t i = 0; held && i < count && (port = proa_optimizer_input(optimizer, i)); i++)
        held =
            with_item(held, bind_input(port, PyTuple_GetItem(arrays, (Py_ssize_t)i), &inputs[i]));
    PyObject *report = held ? step_without_gil(optimizer, inputs, count) : NULL;
    Py_XDECREF(held);
    PyMem_Free(inputs);
    return report;
}

/* ---- State ----------------------------------------------------------------------------------- */

static PyObject *count_steps_and_bytes(PyObject *Py_UNUSED(module), PyObject *capsule) {
    proa_optimizer *optimizer;
    if (!unwrap_optimizer(capsule, (void *)&optimizer)) return NULL;
    return Py_BuildValue("Ln", (long long)proa_optimizer_steps(optimizer),
                         (Py_ssize_t)proa_optimizer_memory(optimizer));
}

static PyObject *describe_phase(PyObject *Py_UNUSED(module), PyObject *arguments) {
    proa_optimizer *optimizer;
    int phase;
    if (!PyArg_ParseTuple(arguments, "O&i", unwrap_optimizer, &optimizer, &phase)) return NULL;
    char *text;
    proa_error error;
    const proa_model *model = proa_optimizer_model(optimizer, (proa_phase)phase);
    return proa_model_placement(model, true, &text, &error) ? raise_error(&error) : take_text(text);
}

/* Into an array of the parameter's shape. */
static PyObject *read_parameter(PyObject *Py_UNUSED(module), PyObject *arguments) {
    proa_optimizer *optimizer;
    size_t index;
    proa_tensor out;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", unwrap_optimizer, &optimizer, parse_size, &index,
                          parse_tensor, &out))
        return NULL;
    proa_error error;
    if (proa_optimizer_read(optimizer, index, out.data, &error)) return raise_error(&error);
    Py_RETURN_NONE;
}

static PyObject *export_state(PyObject *Py_UNUSED(module), PyObject *capsule) {
    proa_optimizer *optimizer;
    if (!unwrap_optimizer(capsule, (void *)&optimizer)) return NULL;
    PyObject *state =
        PyBytes_FromStringAndSize(NULL, (Py_ssize_t)proa_optimizer_state_size(optimizer));
    if (!state) return NULL;
    char *bytes = PyBytes_AsString(state);
    proa_error error;
    if (!WITHOUT_GIL(proa_optimizer_export(optimizer, bytes, &error))) return state;
    Py_DECREF(state);
    return raise_error(&error);
}

static PyObject *import_state(PyObject *Py_UNUSED(module), PyObject *arguments) {
    proa_optimizer *optimizer;
    const char *state;
    Py_ssize_t size;
    if (!PyArg_ParseTuple(arguments, "O&y#", unwrap_optimizer, &optimizer, &state, &size))
        return NULL;
    proa_error error;
    proa_code code = WITHOUT_GIL(proa_optimizer_import(optimizer, state, (size_t)size, &error));
    return code ? raise_error(&error) : Py_NewRef(Py_None);
}

PyMethodDef optimizer_functions[] = {{"create_optimizer", create_optimizer, METH_VARARGS, NULL},
                                     {"take_step", take_step, METH_VARARGS, NULL},
                                     {"count_steps_and_bytes", count_steps_and_bytes, METH_O, NULL},
                                     {"describe_phase", describe_phase, METH_VARARGS, NULL},
                                     {"read_parameter", read_parameter, METH_VARARGS, NULL},
                                     {"export_state", export_state, METH_O, NULL},
                                     {"import_state", import_state, METH_VARARGS, NULL},
                                     {0}};
