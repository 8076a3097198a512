/* Paddle's ops on SelectedRows, COO and CSR. One that is named for a form takes the others too. */
#include "ops/sparse.h"

#include "import/paddle/paddle.h"
#include "import/paddle/rules.h"

#include <string.h>

/* ---- Fields and forms ---- */

/* The variant is the form. */
proa_value *proa_pd_sparse_tensor(proa_call *call) {
    proa_sparse fields = {(proa_form)call->variant, .values = proa_arg_tensor(call, "values")};
    if (fields.form == PROA_CSR) fields.crows = proa_arg_tensor(call, "crows");
    fields.indices = proa_arg_tensor(call, fields.form == PROA_COO   ? "indices"
                                           : fields.form == PROA_CSR ? "cols"
                                                                     : "rows");
    proa_dim *dims[PROA_MAX_RANK];
    int rank = proa_arg_dims(call, "shape", dims);
    return proa_sparse_from_fields(call->graph, fields, dims, rank);
}

proa_value *proa_pd_sparse_values(proa_call *call) {
    return proa_sparse_fields(call->graph, call->x) ? call->x->type.sparse->values : NULL;
}

proa_value *proa_pd_sparse_indices(proa_call *call) {
    return proa_sparse_fields(call->graph, call->x) ? call->x->type.sparse->indices : NULL;
}

proa_value *proa_pd_sparse_crows(proa_call *call) {
    const proa_sparse *fields = call->x->type.sparse;
    return fields && fields->crows ? fields->crows : PROA_INVALID(call, "the operand is not CSR");
}

/* The variant is the form. */
proa_value *proa_pd_convert_form(proa_call *call) {
    int64_t sparse_rank = proa_arg_int(call, "sparse_dim", call->x->type.rank);
    return proa_convert_form(call->graph, call->x, (proa_form)call->variant,
                             (int)proa_limit(sparse_rank, INT32_MIN, INT32_MAX));
}

proa_value *proa_pd_coalesce(proa_call *call) {
    return proa_coalesce(call->graph, call->x);
}

/* ---- Elementwise ---- */

/* Runs the dense op on the values: "relu_coo_sp" and "relu_sr" are "relu". */
proa_value *proa_pd_on_values(proa_call *call) {
    const char *name = call->op->type, *dot = strrchr(name, '.');
    if (dot) name = dot + 1;
    const char *suffix = strstr(name, "_sr");
    int length =
        suffix ? (int)(suffix - name) : (int)(strstr(name, "_sp") - name) - (int)strlen("_coo");
    char stem[32];
    snprintf(stem, sizeof stem, "%.*s", length, name);
    const proa_rule *dense = proa_paddle_rule(PROA_PIR, stem);
    proa_value *x = call->x;
    if (!(call->x = proa_pd_sparse_values(call))) return NULL;
    call->variant = dense->variant;
    return proa_with_values(call->graph, x, dense->translate(call));
}

proa_value *proa_pd_divide_scalar(proa_call *call) {
    proa_value *values = proa_pd_sparse_values(call);
    proa_value *divisor = proa_pd_number(call, "scalar", call->x->type.dtype, 1);
    return proa_with_values(call->graph, call->x, over(call, values, divisor));
}

/* An argument that names a dtype, or leaves it as it is. */
static proa_value *cast_field(proa_call *call, proa_value *field, const char *name) {
    const proa_attribute *attribute = proa_arg_attribute(call, name);
    if (!field || !attribute) return field;
    const char *text = attribute->text ? attribute->text : "";
    if (!strncmp(text, "Undefined", strlen("Undefined"))) return field;
    proa_dtype dtype = proa_paddle_dtype_named(text)->dtype;
    if (dtype == PROA_NO_DTYPE) return PROA_REFUSE(call, "%s '%s' is not supported", name, text);
    return cast(call, field, dtype);
}

proa_value *proa_pd_sparse_cast(proa_call *call) {
    if (!proa_sparse_fields(call->graph, call->x)) return NULL;
    const proa_type *type = &call->x->type;
    proa_sparse fields = *type->sparse;
    fields.values = cast_field(call, fields.values, "value_dtype");
    fields.crows = cast_field(call, fields.crows, "index_dtype");
    fields.indices = cast_field(call, fields.indices, "index_dtype");
    if (fields.indices == type->sparse->indices)
        return proa_with_values(call->graph, call->x, fields.values);
    return proa_sparse_from_fields(call->graph, fields, type->dims, type->rank);
}

/* The variant is the primitive. */
proa_value *proa_pd_sparse_binary(proa_call *call) {
    return proa_sparse_binary(call->graph, (proa_primitive)call->variant, call->x,
                              proa_arg_tensor(call, "y"));
}

proa_value *proa_pd_mask_as(proa_call *call) {
    return proa_mask_as(call->graph, call->x, proa_arg_tensor(call, "mask"));
}

proa_value *proa_pd_sparse_softmax(proa_call *call) {
    return proa_sparse_softmax(call->graph, call->x, proa_arg_axis(call, "axis", -1));
}

/* ---- Products ---- */

proa_value *proa_pd_sparse_matmul(proa_call *call) {
    return proa_sparse_matmul(call->graph, call->x, proa_arg_tensor(call, "y"));
}

proa_value *proa_pd_sparse_addmm(proa_call *call) {
    proa_value *product =
        scaled(call, proa_pd_sparse_matmul(call), proa_arg_real(call, "alpha", 1));
    return plus(call, product,
                scaled(call, proa_arg_tensor(call, "input"), proa_arg_real(call, "beta", 1)));
}

proa_value *proa_pd_masked_matmul(proa_call *call) {
    proa_value *y = proa_arg_tensor(call, "y");
    return proa_masked_matmul(call->graph, call->x, y, proa_arg_tensor(call, "mask"));
}
