#include "backend/cpu/epilogue.h"

#include "ops/build.h"

#include <math.h>

static int running_register(const proa_chain *chain, int length) {
    return length ? chain->input_count + length - 1 : 0;
}

/* The instruction after the head, if it is this primitive and the last to read the head's result.
 */
static const proa_instruction *next_is(const proa_chain *chain, int length, proa_primitive wanted) {
    int running = running_register(chain, length);
    for (int i = length + 1; i < chain->length; i++)
        if (proa_reads_register(&chain->code[i], running)) return NULL;
    const proa_instruction *next = &chain->code[length];
    bool fits =
        length < chain->length && next->primitive == wanted && proa_reads_register(next, running);
    return fits ? next : NULL;
}

/* The operand that an instruction combines with the head's result, or 0 if it reads none. */
static int other_input(const proa_chain *chain, int length, const proa_instruction *code) {
    int input = code->x + code->y - running_register(chain, length);
    return input < chain->input_count ? input : 0;
}

static const proa_value *input_value(const proa_node *node, int input) {
    return node->operands[node->operand_count - node->chain->input_count + input];
}

static int take_array(const proa_node *node, proa_primitive primitive, int column_axis,
                      proa_epilogue *e) {
    const proa_chain *chain = node->chain;
    const proa_instruction *next = next_is(chain, e->head_length, primitive);
    if (!next || column_axis < 0) return 0;
    int input = other_input(chain, e->head_length, next);
    if (!input) return 0;
    const proa_value *array = input_value(node, input);
    const proa_type *result = &node->results[0]->type;
    int axis = column_axis - (result->rank - array->type.rank);
    if (axis < 0 || array->type.dims[axis] != result->dims[column_axis] ||
        !proa_dim_is(array->storage.strides[axis], 1) || chain->stretch[input][axis])
        return 0;
    e->head_length++;
    return 1 + input;
}

static bool is_leaky(const proa_node *node, int length, double *slope) {
    const proa_instruction *prelu = next_is(node->chain, length, PROA_PRELU);
    int input = prelu ? other_input(node->chain, length, prelu) : 0;
    return input && input == prelu->y &&
           proa_known_numbers(input_value(node, input), slope, 1) == 1;
}

static void take_activation(const proa_node *node, proa_epilogue *e) {
    const proa_chain *chain = node->chain;
    double slope;
    const proa_instruction *next = next_is(chain, e->head_length, PROA_CLAMP);
    if (next) {
        e->head_length++;
        e->activation = (proa_activation){PROA_ACTIVATE_CLAMP, .least = (float)next->alpha,
                                          .most = (float)next->beta};
    } else if (is_leaky(node, e->head_length, &slope)) {
        e->head_length++;
        e->activation = (proa_activation){PROA_ACTIVATE_LEAKY, .slope = (float)slope};
    } else if (next_is(chain, e->head_length, PROA_HARDSWISH)) {
        next = next_is(chain, ++e->head_length, PROA_AFFINE);
        if (next && !isfinite((float)next->alpha)) next = NULL;
        float scale = next ? (float)next->alpha : 1;
        e->head_length += next != NULL;
        e->activation =
            (proa_activation){PROA_ACTIVATE_GATE,      .least = fminf(scale, 0),
                              .most = fmaxf(scale, 0), .slope = scale / 6,
                              .intercept = scale / 2,  .shift = next ? (float)next->beta : -0.0f};
    }
}

static void take_rounding(const proa_chain *chain, proa_epilogue *e) {
    proa_activation *a = &e->activation;
    a->rounds = a->kind == PROA_ACTIVATE_CLAMP && fabsf(a->least) <= UINT8_MAX &&
                fabsf(a->most) <= UINT8_MAX && next_is(chain, e->head_length, PROA_ROUND);
    if (!a->rounds) return;
    const proa_instruction *next = next_is(chain, ++e->head_length, PROA_AFFINE);
    e->head_length += next != NULL;
    a->slope = next ? (float)next->alpha : 1;
    a->shift = next ? (float)next->beta : -0.0f;
}

proa_epilogue proa_split_product_epilogue(const proa_node *node, int column_axis, bool of_bytes) {
    proa_epilogue e = {0};
    if (!node->chain) return e;
    e.factor = take_array(node, PROA_MULTIPLY, column_axis, &e);
    e.addend_before = take_array(node, PROA_ADD, column_axis, &e);
    take_activation(node, &e);
    if (of_bytes) take_rounding(node->chain, &e);
    e.addend_after = take_array(node, PROA_ADD, column_axis, &e);
    if (e.head_length < node->chain->length) e.tail = node->chain;
    return e;
}

void proa_start_anchor_grid(proa_grid *grid, const proa_launch *launch) {
    proa_grid_start(grid, launch->results, launch->node->results[0]->type.layout);
    proa_grid_add_inputs(grid, launch);
}
