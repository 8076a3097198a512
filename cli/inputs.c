#include "inputs.h"

#include "npy.h"
#include "print.h"

#include <stdlib.h>

/* Floats are uniform in [0, 1), and the same every time. All else is zero: a safe index. */
static status make_up(const proa_port *port, const proa_tensor *shape, proa_tensor *out) {
    *out = *shape;
    out->dtype = port->dtype;
    proa_error error;
    size_t bytes;
    if (proa_tensor_bytes(out, &bytes, &error))
        return FAIL("input '%s': %s", port->name, error.message);
    if (!(out->data = calloc(bytes ? bytes : 1, 1)))
        return FAIL("input '%s': no memory for its %zu bytes", port->name, bytes);

    unsigned short seed[3] = {0};
    size_t count = bytes / proa_dtype_size(out->dtype);
    for (size_t i = 0; i < count; i++) {
        if (out->dtype == PROA_F32) ((float *)out->data)[i] = (float)erand48(seed);
        if (out->dtype == PROA_F64) ((double *)out->data)[i] = erand48(seed);
    }
    return DONE;
}

/* An open first dim is taken for a batch of one. No other has a natural size. */
static status make_up_as_declared(const proa_port *port, proa_tensor *out) {
    proa_tensor declared = {.rank = port->rank};
    for (int i = 0; i < port->rank; i++) {
        if (i > 0 && port->shape[i] < 0)
            return MISUSE("input '%s' has the open shape %s; give --shape %s=DIMS or -i %s=FILE",
                          port->name, format_shape(port->rank, port->shape).text, port->name,
                          port->name);
        declared.shape[i] = port->shape[i] < 0 ? 1 : port->shape[i];
    }
    return make_up(port, &declared, out);
}

static status take_source(const proa_model *model, const input_source *source,
                          proa_tensor *inputs) {
    proa_error error;
    size_t index = 0, count = proa_model_input_count(model);
    if (!source->name && count != 1)
        return MISUSE("the model has %zu inputs, so each needs its NAME= in front", count);
    if (source->name && proa_model_find_input(model, source->name, &index, &error))
        return FAIL_WITH(error);

    const proa_port *port = proa_model_input(model, index);
    if (inputs[index].data) return MISUSE("input '%s' is given twice", port->name);
    return source->file ? npy_read(source->file, &inputs[index])
                        : make_up(port, &source->made_up, &inputs[index]);
}

status gather_inputs(const proa_model *model, const arguments *args, missing_inputs missing,
                     proa_tensor *inputs) {
    for (size_t i = 0; i < args->sources.count; i++)
        TRY(take_source(model, &args->sources.items[i], inputs));

    for (size_t i = 0; i < proa_model_input_count(model); i++) {
        if (inputs[i].data) continue;
        const proa_port *port = proa_model_input(model, i);
        if (missing == REFUSE_MISSING)
            return FAIL("input '%s', of type %s%s, is missing; give -i %s=FILE", port->name,
                        proa_dtype_name(port->dtype), format_shape(port->rank, port->shape).text,
                        port->name);
        TRY(make_up_as_declared(port, &inputs[i]));
    }
    return DONE;
}
