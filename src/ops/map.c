/* Elementwise ops: a chain of primitives, over inputs that broadcast. */
#include "ops/support.h"

#include <math.h>

static double clamp(double x, double least, double most) {
    x = x < least ? least : x;
    return x > most ? most : x;
}

#define WRAP(a, operation, b) (*out = (int64_t)((uint64_t)(a)operation(uint64_t)(b)), true)
#define NONE false

#define PROA_PRIMITIVE(id, name, operands, numbers, on_floats, on_integers)                        \
    static double floats_##id(double x, double y, double alpha, double beta) {                     \
        (void)y, (void)alpha, (void)beta;                                                          \
        return on_floats;                                                                          \
    }                                                                                              \
    static bool integers_##id(int64_t x, int64_t y, int64_t *out) {                                \
        (void)x, (void)y, (void)out;                                                               \
        return on_integers;                                                                        \
    }
#include "graph/primitives.def"

static const struct {
    double (*on_floats)(double x, double y, double alpha, double beta);
    bool (*on_integers)(int64_t x, int64_t y, int64_t *out); /* false if it takes only floats */
} functions[] = {
#define PROA_PRIMITIVE(id, ...) {floats_##id, integers_##id},
#include "graph/primitives.def"
};

static void infer_map(proa_graph *graph, proa_node *node, proa_type *result) {
    const proa_chain *chain = node->chain;
    bool integers = result->dtype == PROA_I32 || result->dtype == PROA_I64;
    for (const proa_instruction *i = chain->code; i < chain->code + chain->length; i++)
        if (result->dtype != PROA_F32 && result->dtype != PROA_F64 &&
            !(integers && functions[i->primitive].on_integers(1, 1, &(int64_t){0})))
            proa_graph_fail(graph, PROA_UNSUPPORTED, "%s of %s is not supported",
                            proa_primitives[i->primitive].name, proa_dtype_name(result->dtype));
    result->rank = 0;
    for (int i = 0; i < node->operand_count; i++) {
        proa_type type = node->operands[i]->type;
        if (type.dtype != result->dtype)
            proa_graph_fail(graph, PROA_UNSUPPORTED, "mixing %s and %s is not supported",
                            proa_dtype_name(result->dtype), proa_dtype_name(type.dtype));
        for (int axis = 0; axis < type.rank; axis++)
            type.dims[axis] =
                proa_dim_linear(&graph->dims, type.dims[axis], 1 << chain->stretch[i][axis], 0);
        proa_broadcast_into(graph, result, type.dims, type.rank);
    }
}

static void run_on_floats(const proa_chain *chain, const proa_array *const *inputs,
                          const int64_t *offsets, const proa_array *result, int64_t offset) {
    double registers[PROA_CHAIN_REGISTERS] = {0};
    int count = 0;
    for (; count < chain->input_count; count++)
        registers[count] = proa_load(inputs[count], offsets[count]);
    for (const proa_instruction *i = chain->code; i < chain->code + chain->length; i++) {
        double number =
            functions[i->primitive].on_floats(registers[i->x], registers[i->y], i->alpha, i->beta);
        registers[count++] = result->dtype == PROA_F32 ? (float)number : number;
    }
    proa_store(result, offset, registers[count - 1]);
}

static void run_on_integers(const proa_chain *chain, const proa_array *const *inputs,
                            const int64_t *offsets, const proa_array *result, int64_t offset) {
    int64_t registers[PROA_CHAIN_REGISTERS] = {0};
    bool narrow = result->dtype == PROA_I32;
    int count = 0;
    for (; count < chain->input_count; count++)
        registers[count] = narrow ? ((const int32_t *)inputs[count]->data)[offsets[count]]
                                  : ((const int64_t *)inputs[count]->data)[offsets[count]];
    for (const proa_instruction *i = chain->code; i < chain->code + chain->length; i++)
        functions[i->primitive].on_integers(registers[i->x], registers[i->y], &registers[count++]);
    if (narrow)
        ((int32_t *)result->data)[offset] = (int32_t)registers[count - 1];
    else
        ((int64_t *)result->data)[offset] = registers[count - 1];
}

static void run_chain(const proa_launch *launch) {
    const proa_chain *chain = launch->node->chain;
    const proa_array *result = launch->results, *inputs[PROA_MAX_CHAIN_INPUTS];
    for (int i = 0; i < chain->input_count; i++) inputs[i] = proa_chain_input(launch, i);
    PROA_EACH_INDEX (index, result->rank, result->shape) {
        int64_t offsets[PROA_MAX_CHAIN_INPUTS], at[PROA_MAX_RANK];
        for (int i = 0; i < chain->input_count; i++) {
            int rank = inputs[i]->rank;
            for (int axis = 0; axis < rank; axis++)
                at[axis] = index.at[result->rank - rank + axis] >> chain->stretch[i][axis];
            offsets[i] = proa_broadcast_offset(inputs[i], at, rank);
        }
        (proa_is_float(result->dtype) ? run_on_floats : run_on_integers)(
            chain, inputs, offsets, result, proa_offset(result, index.at));
    }
}

static double chain_length(const proa_launch *launch) {
    return launch->node->chain->length;
}

const proa_op proa_op_map = {
    .name = "map",
    .fewest_operands = 1,
    .most_operands = PROA_MAX_CHAIN_INPUTS,
    .fusion = PROA_FUSE_MAP,
    .layout_rule = PROA_RULE_FOLLOW,
    .in_place = true,
    .infer = infer_map,
    .reference = run_chain,
    .flops_per_element = chain_length,
};

void proa_run_reference(const proa_launch *launch) {
    const proa_node *node = launch->node;
    node->op->reference(launch);
    if (node->chain && node->op->fusion == PROA_FUSE_ANCHOR) run_chain(launch);
}

const proa_instruction *proa_sole_instruction(const proa_node *node) {
    if (!node || node->op != &proa_op_map || node->chain->length != 1) return NULL;
    for (int i = 0; i < node->operand_count; i++)
        if (proa_is_stretched(node->chain, i)) return NULL;
    return node->chain->code;
}
