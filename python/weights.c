/* A model's weights, for Python, which holds them in a capsule. */
#include "native.h"

#include "base/file.h"

#include <proa/weights.h>
#include <string.h>

DEFINE_CAPSULE(weights)

/* Its place, its name and a copy of it. */
static PyObject *describe_weight(const proa_weights *weights, size_t index) {
    const proa_weight *weight = proa_weights_at(weights, index);
    PyObject *array = copy_to_array(&weight->tensor);
    return array ? Py_BuildValue("nNN", (Py_ssize_t)index, decode(weight->name), array) : NULL;
}

static PyObject *open_weights(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *path;
    if (!PyArg_ParseTuple(arguments, "y", &path)) return NULL;
    proa_weights *weights;
    proa_error error;
    if (WITHOUT_GIL(proa_weights_open(path, &weights, &error))) return raise_error(&error);
    return wrap_weights(weights);
}

static PyObject *read_weights(PyObject *Py_UNUSED(module), PyObject *capsule) {
    proa_weights *weights;
    if (!unwrap_weights(capsule, &weights)) return NULL;
    PyObject *trainable = PyList_New(0);
    for (size_t i = 0; trainable && i < proa_weights_count(weights); i++)
        if (proa_weights_at(weights, i)->is_trainable)
            trainable = with_item(trainable, describe_weight(weights, i));
    return trainable;
}

static proa_values import_with(proa_builder *builder, proa_weights *weights, PyObject *given,
                               PyObject *list) {
    size_t count = proa_weights_count(weights), input_count;
    proa_values outputs = {0};
    proa_value **values = PyMem_Calloc(count, sizeof(proa_value *));
    if (!values) PyErr_NoMemory();
    for (size_t i = 0; values && i < count && !PyErr_Occurred(); i++) {
        PyObject *place = PyLong_FromSize_t(i),
                 *value = place ? PyDict_GetItem(given, place) : NULL;
        if (value) values[i] = unwrap_value(value);
        Py_XDECREF(place);
    }
    proa_value **inputs = PyErr_Occurred() ? NULL : unwrap_values(list, &input_count);
    if (inputs)
        outputs = proa_builder_import_weights(builder, weights, values, inputs, input_count);
    PyMem_Free(inputs);
    PyMem_Free(values);
    return outputs;
}

/* The values are in a dict, by their weights' places. */
static PyObject *import_weights(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *object, *given, *inputs;
    proa_weights *weights;
    int wants_logits;
    if (!PyArg_ParseTuple(arguments, "O!O&O!Op", builder_type, &object, unwrap_weights, &weights,
                          &PyDict_Type, &given, &inputs, &wants_logits))
        return NULL;
    proa_builder *builder = builder_of(object);
    if (!builder) return NULL;
    proa_values outputs = import_with(builder, weights, given, inputs);
    if (PyErr_Occurred()) return NULL;
    proa_value *logits =
        outputs.count == 1 ? proa_value_operand(outputs.items[0], "softmax", 0) : NULL;
    return wrap_values(builder, wants_logits && logits ? (proa_values){&logits, 1} : outputs);
}

static PyObject *set_weight(PyObject *Py_UNUSED(module), PyObject *arguments) {
    proa_weights *weights;
    Py_ssize_t index;
    proa_tensor given;
    if (!PyArg_ParseTuple(arguments, "O&nO&", unwrap_weights, &weights, &index, parse_tensor,
                          &given))
        return NULL;
    const proa_weight *weight = proa_weights_at(weights, (size_t)index);
    const proa_tensor *own = weight ? &weight->tensor : NULL;
    size_t bytes, room;
    if (!own || proa_tensor_bytes(&given, &bytes, NULL) || proa_tensor_bytes(own, &room, NULL) ||
        bytes != room)
        return raise_as(PROA_BAD_ARGUMENT, decode("the array does not fit the weight"));
    memcpy(own->data, given.data, bytes);
    Py_RETURN_NONE;
}

static PyObject *save_weights(PyObject *Py_UNUSED(module), PyObject *arguments) {
    proa_weights *weights;
    const char *folder;
    proa_error error;
    if (!PyArg_ParseTuple(arguments, "O&y", unwrap_weights, &weights, &folder)) return NULL;
    if (proa_folder_make(folder, &error) || proa_weights_save(weights, folder, &error))
        return raise_error(&error);
    Py_RETURN_NONE;
}

PyMethodDef weights_functions[] = {{"open_weights", open_weights, METH_VARARGS, NULL},
                                   {"read_weights", read_weights, METH_O, NULL},
                                   {"import_weights", import_weights, METH_VARARGS, NULL},
                                   {"set_weight", set_weight, METH_VARARGS, NULL},
                                   {"save_weights", save_weights, METH_VARARGS, NULL},
                                   {0}};
