/* proa._native.Builder. A value is a capsule, which the caller keeps with its builder. */
#include "native.h"

typedef struct builder_object {
    PyObject base;
    proa_builder *builder; /* NULL from when it starts to be compiled */
} builder_object;

PyTypeObject *builder_type;
static const char value_tag[] = "proa_value";

/* NULL, with an exception, once it is compiled. */
proa_builder *builder_of(PyObject *self) {
    proa_builder *builder = ((builder_object *)self)->builder;
    if (!builder) raise_as(PROA_BAD_ARGUMENT, decode("the builder has been compiled"));
    return builder;
}

static bool is_sound(const proa_builder *builder) {
    proa_error error;
    return !proa_builder_status(builder, &error) || raise_error(&error);
}

/* ---- From Python and back -------------------------------------------------------------------- */

/* This and the next are converters for "O&". */
static int parse_form(PyObject *name, void *out) {
    for (proa_form form = 0; PyUnicode_Check(name) && proa_form_name(form); form++) {
        *(proa_form *)out = form;
        if (!PyUnicode_CompareWithASCIIString(name, proa_form_name(form))) return true;
    }
    raise_as(PROA_BAD_ARGUMENT, PyUnicode_FromFormat("there is no form %R", name));
    return false;
}

static int parse_shape(PyObject *list, void *out) {
    proa_port *port = out;
    Py_ssize_t rank = PyList_Size(list);
    if (rank < 0 || !has_room_for(rank)) return false;
    for (port->rank = 0; port->rank < rank && !PyErr_Occurred(); port->rank++)
        port->shape[port->rank] = PyLong_AsLongLong(PyList_GetItem(list, port->rank));
    return !PyErr_Occurred();
}

proa_value *unwrap_value(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, value_tag);
}

/* The caller frees the result with PyMem_Free. */
proa_value **unwrap_values(PyObject *list, size_t *out_count) {
    Py_ssize_t count = PyList_Size(list);
    proa_value **values = count < 0 ? NULL : PyMem_Calloc((size_t)count, sizeof(proa_value *));
    if (!values && !PyErr_Occurred()) PyErr_NoMemory();
    for (Py_ssize_t i = 0; values && i < count; i++) {
        if ((values[i] = unwrap_value(PyList_GetItem(list, i)))) continue;
        PyMem_Free(values);
        return NULL;
    }
    *out_count = (size_t)count;
    return values;
}

static PyObject *wrap_value(const proa_builder *builder, proa_value *value) {
    if (!is_sound(builder)) return NULL;
    proa_port type = proa_value_type(value);
    type.name = "";
    PyObject *description = describe_port(&type);
    if (!description) return NULL;
    return Py_BuildValue("NN", PyCapsule_New(value, value_tag, NULL), description);
}

PyObject *wrap_values(const proa_builder *builder, proa_values values) {
    PyObject *list = is_sound(builder) ? PyList_New(0) : NULL;
    for (size_t i = 0; list && i < values.count; i++)
        list = with_item(list, wrap_value(builder, values.items[i]));
    return list;
}

/* `out` points into the pair, save for its values, which the caller frees. */
static bool parse_argument(PyObject *pair, proa_arg *out) {
    PyObject *given;
    if (!PyArg_ParseTuple(pair, "zO", &out->name, &given)) return false;
    if (PyList_Check(given)) return (out->values = unwrap_values(given, &out->count));
    if (PyUnicode_Check(given)) return PyArg_Parse(given, "s", &out->text);
    proa_tensor numbers;
    if (!parse_tensor(given, &numbers)) return false;
    out->count = 1;
    for (int axis = 0; axis < numbers.rank; axis++) out->count *= (size_t)numbers.shape[axis];
    if (numbers.dtype == PROA_I64) out->integers = numbers.data;
    if (numbers.dtype == PROA_F64) out->reals = numbers.data;
    return true; /* the library refuses one with no items */
}

/* ---- Methods --------------------------------------------------------------------------------- */

static PyObject *builder_label(PyObject *self, PyObject *label) {
    proa_builder *builder = builder_of(self);
    const char *text = builder ? PyBytes_AsString(label) : NULL;
    if (!text) return NULL;
    proa_builder_set_label(builder, text);
    Py_RETURN_NONE;
}

static PyObject *builder_stream(PyObject *self, PyObject *arguments) {
    const char *name;
    proa_builder *builder = PyArg_ParseTuple(arguments, "z", &name) ? builder_of(self) : NULL;
    if (!builder) return NULL;
    proa_builder_set_stream(builder, name);
    Py_RETURN_NONE;
}

static PyObject *builder_input(PyObject *self, PyObject *arguments) {
    proa_port port = {0};
    if (!PyArg_ParseTuple(arguments, "sO&O&|O&O&i", &port.name, parse_dtype, &port.dtype,
                          parse_shape, &port, parse_form, &port.form, parse_dtype,
                          &port.index_dtype, &port.dense_rank))
        return NULL;
    proa_builder *builder = builder_of(self);
    return builder ? wrap_value(builder, proa_builder_input(builder, &port)) : NULL;
}

static PyObject *builder_constant(PyObject *self, PyObject *array) {
    proa_tensor tensor;
    if (!parse_tensor(array, &tensor)) return NULL;
    proa_builder *builder = builder_of(self);
    return builder ? wrap_value(builder, proa_builder_constant(builder, &tensor)) : NULL;
}

static PyObject *builder_output(PyObject *self, PyObject *arguments) {
    const char *name;
    PyObject *capsule;
    proa_builder *builder = builder_of(self);
    if (!builder || !PyArg_ParseTuple(arguments, "sO", &name, &capsule)) return NULL;
    proa_value *value = unwrap_value(capsule);
    if (!value) return NULL;
    proa_builder_output(builder, name, value);
    return is_sound(builder) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *builder_op(PyObject *self, PyObject *arguments) {
    const char *name;
    PyObject *pairs;
    if (!PyArg_ParseTuple(arguments, "sO!", &name, &PyList_Type, &pairs)) return NULL;
    size_t count = (size_t)PyList_Size(pairs), done = 0;
    proa_arg *args = PyMem_Calloc(count, sizeof *args);
    if (!args) return PyErr_NoMemory();
    while (done < count && parse_argument(PyList_GetItem(pairs, (Py_ssize_t)done), &args[done]))
        done++;
    proa_builder *builder = done == count ? builder_of(self) : NULL;
    PyObject *results =
        builder ? wrap_values(builder, proa_builder_op(builder, name, args, count)) : NULL;
    while (done--) PyMem_Free((void *)args[done].values);
    PyMem_Free(args);
    return results;
}

static PyObject *builder_call(PyObject *self, PyObject *arguments) {
    PyObject *callee, *list;
    proa_builder *builder = builder_of(self);
    if (!builder || !PyArg_ParseTuple(arguments, "OO", &callee, &list)) return NULL;
    size_t count;
    const proa_model *model = unwrap_model(callee);
    proa_value **inputs = model ? unwrap_values(list, &count) : NULL;
    if (!inputs) return NULL;
    proa_values outputs = proa_builder_call(builder, model, inputs, count);
    PyMem_Free(inputs);
    return wrap_values(builder, outputs);
}

static PyObject *builder_grad(PyObject *self, PyObject *arguments) {
    PyObject *capsule, *list;
    proa_builder *builder = builder_of(self);
    if (!builder || !PyArg_ParseTuple(arguments, "OO", &capsule, &list)) return NULL;
    size_t count;
    proa_value *of = unwrap_value(capsule);
    proa_value **by = of ? unwrap_values(list, &count) : NULL;
    if (!by) return NULL;
    proa_values gradients = proa_builder_grad(builder, of, by, count);
    PyMem_Free(by);
    return wrap_values(builder, gradients);
}

static PyObject *builder_compile(PyObject *self, PyObject *tuple) {
    proa_options options;
    proa_builder *builder = parse_options(tuple, &options) ? builder_of(self) : NULL;
    if (!builder) return NULL;
    ((builder_object *)self)->builder = NULL;

    proa_model *model;
    proa_error error;
    proa_code code = WITHOUT_GIL(proa_builder_compile(builder, &options, &model, &error));
    proa_builder_free(builder);
    return code ? raise_error(&error) : wrap_model(model, &options);
}

static PyObject *op_names(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(arguments)) {
    PyObject *names = PyList_New(0);
    const char *name;
    for (size_t i = 0; names && (name = proa_builder_op_name(i)); i++)
        names = with_item(names, decode(name));
    return names;
}

/* ---- The type -------------------------------------------------------------------------------- */

static PyObject *builder_new(PyTypeObject *type, PyObject *Py_UNUSED(arguments),
                             PyObject *Py_UNUSED(keywords)) {
    builder_object *self = (builder_object *)PyType_GenericAlloc(type, 0);
    proa_error error;
    if (!self || !proa_builder_create(&self->builder, &error)) return (PyObject *)self;
    Py_DECREF((PyObject *)self);
    return raise_error(&error);
}

static void builder_dealloc(PyObject *self) {
    PyTypeObject *type = Py_TYPE(self);
    proa_builder_free(((builder_object *)self)->builder);
    PyObject_Free(self);
    Py_DECREF((PyObject *)type);
}

static PyMethodDef methods[] = {{"label", builder_label, METH_O, NULL},
                                {"stream", builder_stream, METH_VARARGS, NULL},
                                {"input", builder_input, METH_VARARGS, NULL},
                                {"constant", builder_constant, METH_O, NULL},
                                {"output", builder_output, METH_VARARGS, NULL},
                                {"op", builder_op, METH_VARARGS, NULL},
                                {"call", builder_call, METH_VARARGS, NULL},
                                {"grad", builder_grad, METH_VARARGS, NULL},
                                {"compile", builder_compile, METH_O, NULL},
                                {"op_names", op_names, METH_NOARGS | METH_STATIC, NULL},
                                {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, builder_new}, {Py_tp_dealloc, builder_dealloc}, {Py_tp_methods, methods}, {0}};

static PyType_Spec spec = {
    .name = "proa._native.Builder",
    .basicsize = sizeof(builder_object),
    .flags = Py_TPFLAGS_DEFAULT,
    .slots = slots,
};

bool add_builder_type(PyObject *module) {
    return (builder_type = add_type(module, &spec));
}

/* The builder is only lent, so what the function keeps of it is of no use afterwards. */
proa_value *call_with_builder(PyObject *function, proa_builder *builder, proa_values values) {
    builder_object *lent = (builder_object *)PyType_GenericAlloc(builder_type, 0);
    if (!lent) return NULL;
    lent->builder = builder;
    PyObject *result = PyObject_CallFunction(function, "ON", lent, wrap_values(builder, values));
    lent->builder = NULL;
    Py_DECREF((PyObject *)lent);
    proa_value *value = result ? unwrap_value(result) : NULL;
    Py_XDECREF(result);
    return value;
}
