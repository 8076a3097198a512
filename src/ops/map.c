/* Elementwise ops: a chain of primitives, over inputs that broadcast. */
#include "ops/gradients.h"
#include "ops/loops.h"
#include "ops/support.h"

static void check_dtypes(proa_graph *graph, const proa_node *node) {
    const proa_chain *chain = node->chain;
    proa_dtype dtypes[PROA_CHAIN_REGISTERS] = {0};
    int count = 0;
    for (; count < chain->input_count; count++) dtypes[count] = node->operands[count]->type.dtype;
    for (const proa_instruction *i = chain->code; i < chain->code + chain->length; i++) {
        const char *name = proa_primitives[i->primitive].name;
        if (dtypes[i->x] != i->from || dtypes[i->y] != i->from)
            proa_graph_fail(graph, PROA_UNSUPPORTED, "mixing %s and %s is not supported",
                            proa_dtype_name(dtypes[i->x]), proa_dtype_name(dtypes[i->y]));
        if (i->primitive == PROA_SELECT && dtypes[i->z] != PROA_BOOL)
            proa_graph_fail(graph, PROA_BAD_MODEL, "a condition is %s, and not bool",
                            proa_dtype_name(dtypes[i->z]));
        if (!proa_find_loop(i))
            proa_graph_fail(graph, PROA_UNSUPPORTED, "%s of %s is not supported", name,
                            proa_dtype_name(proa_is_real(i->to) ? i->from : i->to));
        dtypes[count++] = i->to;
    }
}

static void infer_map(proa_graph *graph, proa_node *node, proa_type *result) {
    const proa_chain *chain = node->chain;
    check_dtypes(graph, node);
    result->dtype = chain->code[chain->length - 1].to;
    result->rank = 0;
    for (int i = 0; i < node->operand_count; i++) {
        proa_type type = node->operands[i]->type;
        for (int axis = 0; axis < type.rank; axis++)
            type.dims[axis] =
                proa_dim_linear(&graph->dims, type.dims[axis], 1 << chain->stretch[i][axis], 0);
        proa_broadcast_into(graph, result, type.dims, type.rank);
    }
}

/* The elements along a long axis of the result that are computed together. */
enum { PIECE = 128 };

typedef struct piece {
    proa_index start;
    int axis;
    int64_t count;
} piece;

static void load_input(const proa_launch *launch, int index, const piece *p, void *to) {
    const proa_array *input = proa_chain_input(launch, index);
    const uint8_t *stretch = launch->node->chain->stretch[index];
    int missing = launch->results->rank - input->rank, along = p->axis - missing;
    bool varies = along >= 0 && along < input->rank && input->shape[along] != 1;
    size_t size = proa_dtype_size(input->dtype);
    int64_t run = varies && stretch[along] ? 1 : p->count, at[PROA_MAX_RANK];
    for (int64_t done = 0; done < p->count; done += run) {
        for (int axis = 0; axis < input->rank; axis++)
            at[axis] = (p->start.at[missing + axis] + (axis == along ? done : 0)) >> stretch[axis];
        proa_copy_strided(size, run,
                          proa_element(input, proa_broadcast_offset(input, at, input->rank)),
                          varies ? input->strides[along] : 0, (char *)to + (size_t)done * size, 1);
    }
}

static bool run_piece(const proa_launch *launch, const piece *p) {
    const proa_chain *chain = launch->node->chain;
    const proa_array *result = launch->results;
    _Alignas(double) char registers[PROA_CHAIN_REGISTERS][PIECE * sizeof(double)];
    int count = 0;
    for (; count < chain->input_count; count++) load_input(launch, count, p, registers[count]);
    for (const proa_instruction *i = chain->code; i < chain->code + chain->length; i++)
        if (!proa_find_loop(i)(i, p->count, registers[i->x], registers[i->y], registers[i->z],
                               registers[count++]))
            return false;
    proa_copy_strided(proa_dtype_size(result->dtype), p->count, registers[count - 1], 1,
                      proa_element(result, proa_offset(result, p->start.at)),
                      result->rank ? result->strides[p->axis] : 0);
    return true;
}

static void run_chain(const proa_launch *launch) {
    const proa_array *result = launch->results;
    int64_t pieces[PROA_MAX_RANK] = {1};
    int axis = 0;
    for (int i = 0; i < result->rank; i++) {
        pieces[i] = result->shape[i];
        if (pieces[i] >= proa_min(pieces[axis], PIECE)) axis = i;
    }
    int64_t length = pieces[axis];
    pieces[axis] = proa_ceil_div(length, PIECE);
    PROA_EACH_INDEX (index, result->rank, pieces) {
        piece p = {index, axis, proa_min(PIECE, length - index.at[axis] * PIECE)};
        p.start.at[axis] *= PIECE;
        if (run_piece(launch, &p)) continue;
        proa_fail_loop(launch);
        return;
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
    .gradient = proa_grad_map,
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
