/* Paddle's branches, loops and arrays of tensors. */
#include "ops/control.h"
#include "import/paddle/rules.h"

proa_value *proa_pd_if(proa_call *call) {
    if (!proa_arg_int(call, "is_scalar_condition", 1))
        return PROA_REFUSE(call, "is_scalar_condition false is not supported");
    return proa_call_if(call);
}

static void build_body(proa_graph *graph, proa_value *const *arguments, proa_value **results,
                       void *call) {
    (void)graph;
    proa_call_block(call, 0, arguments, results);
}

proa_value *proa_pd_while(proa_call *call) {
    const proa_program_block *body = proa_call_block_at(call, 0);
    proa_list operands = proa_arg_tensors(call, "members");
    if (!body || !operands.count) return NULL;
    size_t own = (size_t)operands.count - 1;
    if (proa_slot_width(&body->arguments) != own || proa_call_yield_count(call, body) != own + 1)
        return PROA_INVALID(call, "the loop and its body differ in their number of values");
    proa_value **carried = proa_call_block_results(call, own);
    for (int i = 0; carried && i < call->results.count; i++)
        carried[i] = i < (int)own ? operands.items[1 + i] : proa_call_shared(call, i - (int)own);
    if (carried)
        proa_build_while(call->graph, operands.items[0], build_body, call, carried,
                         call->results.count);
    return NULL;
}

static void give(proa_graph *graph, proa_value *const *arguments, proa_value **results,
                 void *value) {
    (void)graph, (void)arguments;
    results[0] = value;
}

proa_value *proa_pd_select_input(proa_call *call) {
    proa_list inputs = proa_arg_tensors(call, "inputs");
    proa_value *second = proa_cast(call->graph, proa_arg_tensor(call, "mask"), PROA_BOOL), *result;
    if (inputs.count != 2) return PROA_REFUSE(call, "only a choice of two is supported");
    proa_build_if(call->graph, second, give, inputs.items[1], inputs.items[0], &result, 1);
    return result;
}

/* ---- Arrays ---- */

proa_value *proa_pd_create_array(proa_call *call) {
    return proa_array_create(call->graph);
}

/* The legacy form has no op that creates an array, and names it only as this one's result. */
proa_value *proa_pd_array_write(proa_call *call) {
    proa_value *array = proa_arg_optional_tensor(call, "array");
    if (!array) array = proa_call_held(call, (proa_item){0});
    if (!array) array = proa_array_create(call->graph);
    return proa_call_overwrite(
        call, "array", proa_array_write(call->graph, array, proa_arg_tensor(call, "i"), call->x));
}

proa_value *proa_pd_array_read(proa_call *call) {
    return proa_array_read(call->graph, call->x, proa_arg_tensor(call, "i"));
}

proa_value *proa_pd_array_length(proa_call *call) {
    return proa_reshape(call->graph, proa_array_length(call->graph, call->x), &call->dims->one, 1);
}
