#include "ops/collectives.h"

#include "ops/loops.h"

proa_exchange proa_exchange_of(const proa_node *node) {
    return (proa_exchange){.collective = (proa_collective)(node->op - proa_collective_ops),
                           .dtype = node->operands[0]->type.dtype,
                           .combining = (proa_combining)node->attrs.exchange.combining,
                           .root = (int)node->attrs.exchange.root};
}

proa_code proa_check_exchange(const proa_exchange *x, int ranks, proa_error *error) {
    if ((unsigned)x->collective > PROA_BROADCAST || (unsigned)x->combining > PROA_COMBINE_PRODUCT ||
        !proa_dtype_size(x->dtype))
        return proa_fail(error, PROA_BAD_ARGUMENT, "there is no such collective or dtype");
    if (proa_combines(x->collective) && !(PROA_DTYPE(x->dtype) & PROA_COMBINED_DTYPES))
        return proa_fail(error, PROA_UNSUPPORTED, "%s takes floats, int32 and int64, and not %s",
                         proa_collective_ops[x->collective].name, proa_dtype_name(x->dtype));
    if (x->root < 0 || x->root >= ranks)
        return proa_fail(error, PROA_BAD_ARGUMENT, "the root is not one of the job's %d ranks",
                         ranks);
    return PROA_OK;
}

bool proa_involves_ranks(const proa_node *node) {
    for (int i = 0; i < node->region_count; i++)
        PROA_EACH_NODE (inner, node->regions[i])
            if (proa_involves_ranks(inner)) return true;
    return node->op->is_collective;
}

/* ---- The ops ---- */

static void infer_collective(proa_graph *graph, proa_node *node, proa_type *result) {
    proa_dims *dims = &graph->dims;
    proa_exchange exchange = proa_exchange_of(node);
    int64_t ranks = node->attrs.exchange.ranks;
    proa_error error;
    if (proa_check_exchange(&exchange, (int)ranks, &error))
        proa_graph_fail(graph, error.code, "%s", error.message);
    if (node->op->in_place) return;
    proa_dim *rows = result->rank ? result->dims[0] : dims->one;
    result->rank += !result->rank;
    if (exchange.collective == PROA_ALL_GATHER) {
        result->dims[0] = proa_dim_linear(dims, rows, ranks, 0);
        return;
    }
    result->dims[0] = proa_dim_div(dims, rows, proa_dim_constant(dims, ranks));
    proa_require(graph, rows, PROA_EQUAL, proa_dim_linear(dims, result->dims[0], ranks, 0),
                 "the first axis does not divide among the ranks");
}

static const proa_attr_field attrs[] = {PROA_ATTR("ranks", INT, ONE, exchange.ranks),
                                        PROA_ATTR("combining", INT, ONE, exchange.combining),
                                        PROA_ATTR("root", INT, ONE, exchange.root),
                                        {0}};

#define COLLECTIVE(its_name, keeps_shape)                                                          \
    {                                                                                              \
        .name = (its_name), .fewest_operands = 1, .most_operands = 1, .attrs = attrs,              \
        .layout_rule = PROA_RULE_ROWS, .needs_run = true, .is_collective = true,                   \
        .in_place = (keeps_shape), .infer = infer_collective                                       \
    }

const proa_op proa_collective_ops[] = {
    [PROA_ALL_REDUCE] = COLLECTIVE("all_reduce", true),
    [PROA_REDUCE_SCATTER] = COLLECTIVE("reduce_scatter", false),
    [PROA_ALL_GATHER] = COLLECTIVE("all_gather", false),
    [PROA_BROADCAST] = COLLECTIVE("broadcast_from", true), /* "broadcast" is the view */
};

/* ---- Combining ---- */

enum { BLOCK = 1024 };

static void apply(proa_instruction code, int64_t count, const void *x, const void *y, void *out) {
    proa_loop *loop = proa_find_loop(&code);
    loop(&code, count, x, y, y, out);
}

void proa_combine(const proa_exchange *x, int part_count) {
    static const proa_primitive primitives[] = {PROA_ADD, PROA_MAXIMUM, PROA_MINIMUM,
                                                PROA_MULTIPLY};
    proa_dtype wide = proa_is_half(x->dtype) ? PROA_F32 : x->dtype;
    proa_instruction widen = {PROA_CAST, .from = x->dtype, .to = wide};
    proa_instruction narrow = {PROA_CAST, .from = wide, .to = x->dtype};
    proa_instruction join = {primitives[x->combining], .from = wide, .to = wide};
    size_t size = proa_dtype_size(x->dtype);
    for (size_t first = 0; first < x->count; first += BLOCK) {
        int64_t count = proa_min(BLOCK, (int64_t)(x->count - first));
        float totals[BLOCK], widened[BLOCK];
        void *to = (char *)x->to + first * size, *total = wide == x->dtype ? to : totals;
        const char *part = (const char *)x->from + first * size;
        apply(widen, count, part, part, total);
        for (int i = 1; i < part_count; i++) {
            part += x->count * size;
            if (total != to) apply(widen, count, part, part, widened);
            apply(join, count, total, total == to ? (const void *)part : widened, total);
        }
        if (total != to) apply(narrow, count, total, total, to);
    }
}
