/* Sizes read from data, branches and loops.
 *
 * A block is built as if it were in line. When it is done, each outer value that it used becomes an
 * input of its region, so that passes and the executor can take a region by itself. */
#include "ops/control.h"

#include "graph/run.h"
#include "ops/sparse.h"
#include "ops/support.h"

#include <limits.h>
#include <string.h>

static int start_stage(proa_graph *graph) {
    return ++graph->dims.last_stage;
}

/* ---- Sizes read from data ---- */

static void run_read_dims(const proa_launch *launch) {
    const proa_array *x = launch->operands;
    proa_dim *const *symbol = launch->node->attrs.shape.dims;
    PROA_EACH_INDEX (index, x->rank, x->shape) {
        int64_t number = proa_load_index(x, proa_offset(x, index.at));
        proa_set_symbol(launch->run, *symbol++,
                        proa_limit(number, -2 * PROA_MAX_DIM, 2 * PROA_MAX_DIM));
    }
}

const proa_op proa_op_read_dims = {
    .name = "read_dims",
    .fewest_operands = 1,
    .most_operands = 1,
    .attrs = (const proa_attr_field[]){PROA_ATTR("dims", DIM, PER_RANK, shape.dims), {0}},
    .layout_rule = PROA_RULE_TO_ROWS,
    .needs_run = true,
    .reference = run_read_dims,
};

int proa_dims_of(proa_graph *graph, proa_value *x, proa_dim *dims[PROA_MAX_RANK]) {
    if (graph->error.code) return 0;
    int64_t count = proa_known_dims(graph, x, dims);
    if (count >= 0) return (int)count;
    count = proa_static_count(&x->type);
    if (!proa_is_index(x->type.dtype) || count < 0 || count > PROA_MAX_RANK) {
        proa_graph_fail(graph, PROA_UNSUPPORTED,
                        "sizes must be a fixed number of int32 or int64, at most %d",
                        PROA_MAX_RANK);
        return 0;
    }
    if (!count) return 0;
    if (!x->reading || x->reading->results[0]->region != graph->region) {
        proa_attrs attrs = {.shape.rank = count};
        int stage = start_stage(graph);
        for (int i = 0; i < count; i++) {
            proa_dim *symbol = attrs.shape.dims[i] = proa_dim_symbol(&graph->dims);
            symbol->least = -(symbol->most = 2 * PROA_MAX_DIM);
        }
        if (!proa_add_node(graph,
                           &(proa_node){&proa_op_read_dims, .operands = &x, .operand_count = 1,
                                        .attrs = attrs, .next_stage = stage}))
            return 0;
        x->reading = graph->region->last;
    }
    for (int i = 0; i < count; i++) dims[i] = x->reading->attrs.shape.dims[i];
    return (int)count;
}

proa_dim *proa_dim_of(proa_graph *graph, proa_value *x) {
    proa_dim *dims[PROA_MAX_RANK];
    if (proa_dims_of(graph, x, dims) == 1) return dims[0];
    proa_graph_fail(graph, PROA_BAD_MODEL, "a size must be one number");
    return graph->dims.one;
}

/* ---- Types that cover several ---- */

static const char *describe(const proa_type *type) {
    return type->kind == PROA_KIND_ARRAY ? "an array" : proa_dtype_name(type->dtype);
}

static bool is_alike(const proa_type *a, const proa_type *b) {
    return a->kind == b->kind && a->dtype == b->dtype && a->rank == b->rank &&
           (!a->elements || !b->elements || is_alike(a->elements, b->elements));
}

bool proa_widen_type(proa_graph *graph, proa_type *type, const proa_type *other, int stage) {
    if (!is_alike(type, other)) {
        const proa_type *a = type->elements && other->elements ? type->elements : type;
        const proa_type *b = a == type ? other : other->elements;
        return proa_graph_fail(
            graph, PROA_UNSUPPORTED,
            "a value that may be %s of rank %d or %s of rank %d is not supported", describe(a),
            a->rank, describe(b), b->rank);
    }
    bool changed = false;
    for (int axis = 0; axis < type->rank; axis++) {
        proa_dim **dim = &type->dims[axis];
        if (*dim && (*dim != other->dims[axis] || (*dim)->stage >= stage))
            *dim = NULL, changed = true;
    }
    proa_type *elements = other->elements ? proa_graph_alloc(graph, 1, sizeof *elements) : NULL;
    if (!elements) return changed;
    changed |= !type->elements;
    *elements = type->elements ? *type->elements : *other->elements;
    type->elements = elements;
    return proa_widen_type(graph, elements, other->elements, stage) || changed;
}

/* A value of a widened type, with a new symbol for each dim that is open. */
static proa_value *open_value(proa_graph *graph, proa_type type) {
    for (int axis = 0; axis < type.rank; axis++)
        if (!type.dims[axis]) type.dims[axis] = proa_dim_symbol(&graph->dims);
    return proa_add_value(graph, &type);
}

static bool is_one_number(const proa_type *type, proa_dtype dtype) {
    return type->kind == PROA_KIND_DENSE && type->dtype == dtype && proa_static_count(type) == 1;
}

/* Stands in for a value of this type that nobody reads. It repeats `seed` if that has one element.
 */
static proa_value *placeholder(proa_graph *graph, proa_type type, int stage, proa_value *seed) {
    if (type.kind == PROA_KIND_ARRAY) return proa_array_create(graph);
    for (int axis = 0; axis < type.rank; axis++)
        if (type.dims[axis]->stage >= stage) type.dims[axis] = graph->dims.zero;
    bool fits = seed && is_one_number(&seed->type, type.dtype);
    proa_value *number =
        fits ? proa_reshape(graph, seed, NULL, 0) : proa_scalar(graph, type.dtype, 0);
    return proa_broadcast(graph, number, type.dims, type.rank);
}

/* ---- Regions ---- */

const proa_op proa_op_if = {
    .name = "if",
    .fewest_operands = 1,
    .most_operands = INT_MAX,
    .takes_arrays = true,
    .needs_run = true,
};

const proa_op proa_op_while = {
    .name = "while",
    .fewest_operands = 1,
    .most_operands = INT_MAX,
    .takes_arrays = true,
    .needs_run = true,
};

static proa_value **new_values(proa_graph *graph, int count) {
    return proa_graph_alloc(graph, (size_t)count, sizeof(proa_value *));
}

static void append(proa_graph *graph, proa_value ***list, int *count, proa_value *value) {
    proa_value **longer = proa_graph_grow(graph, *list, *count, sizeof(proa_value *));
    if (longer) (*list = longer)[(*count)++] = value;
}

static proa_value *as_condition(proa_graph *graph, proa_value *x) {
    if (graph->error.code) return NULL;
    if (!x || x->type.kind != PROA_KIND_DENSE || x->type.dtype != PROA_BOOL)
        return proa_graph_fail(graph, PROA_BAD_MODEL, "a condition must be a bool");
    return proa_reshape(graph, x, NULL, 0);
}

/* Makes a new region the current one. */
static proa_region *open_region(proa_graph *graph) {
    proa_region *region = proa_graph_alloc(graph, 1, sizeof *region);
    if (!region) return NULL;
    region->stage = start_stage(graph);
    return graph->region = region;
}

static void release_region(const proa_region *region) {
    for (int i = 0; i < region->output_count; i++) region->outputs[i].value->uses--;
    PROA_EACH_NODE (node, region) {
        for (int i = 0; i < node->operand_count; i++) node->operands[i]->uses--;
        for (int i = 0; i < node->region_count; i++) release_region(node->regions[i]);
    }
}

static bool is_models_fault(proa_code code) {
    return code == PROA_BAD_MODEL || code == PROA_UNSUPPORTED;
}

bool proa_can_build(proa_graph *graph, void (*build)(proa_graph *graph, void *user), void *user) {
    proa_region *outside = graph->region, *region = open_region(graph);
    if (!region) return false;
    build(graph, user);
    release_region(region);
    graph->region = outside;
    proa_code code = graph->error.code;
    if (is_models_fault(code)) graph->error.code = PROA_OK;
    return !code;
}

static void add_operand(proa_graph *graph, proa_node *owner, proa_value *value) {
    append(graph, &owner->operands, &owner->operand_count, value);
    value->uses++;
}

/* While a region is being closed, a captured value's `replacement` is its stand-in. */
static void capture(proa_graph *graph, proa_node *owner, proa_value **use) {
    proa_value *outer = *use;
    if (graph->error.code || outer->is_constant || outer->region == graph->region) return;
    if (!outer->replacement) {
        if (!(outer->replacement = proa_add_value(graph, &outer->type))) return;
        append(graph, &graph->region->inputs, &graph->region->input_count, outer->replacement);
        add_operand(graph, owner, outer);
    }
    outer->uses--;
    *use = outer->replacement;
    (*use)->uses++;
}

static void close_region(proa_graph *graph, proa_node *owner, proa_region *region,
                         proa_value *const *results, int count) {
    if (!(region->outputs = proa_graph_alloc(graph, (size_t)count, sizeof *region->outputs)))
        return;
    proa_region *outside = graph->region;
    graph->region = owner->regions[owner->region_count++] = region;
    region->owner = owner;
    region->first_operand = owner->operand_count - region->carried_count;
    PROA_EACH_NODE (node, region)
        for (int i = 0; i < node->operand_count; i++) capture(graph, owner, &node->operands[i]);
    for (; region->output_count < count; region->output_count++) {
        proa_output *output = &region->outputs[region->output_count];
        *output = (proa_output){owner->origin, results[region->output_count]};
        output->value->uses++;
        capture(graph, owner, &output->value);
    }
    for (int i = region->first_operand; i < owner->operand_count; i++)
        owner->operands[i]->replacement = NULL;
    graph->region = outside;
}

static proa_node *new_owner(proa_graph *graph, const proa_op *op, proa_value *condition) {
    proa_node *node = proa_graph_alloc(graph, 1, sizeof *node);
    proa_region **regions = proa_graph_alloc(graph, 2, sizeof(proa_region *));
    if (!regions) return NULL;
    *node = (proa_node){op, graph->origin ? graph->origin : op->name, .regions = regions};
    add_operand(graph, node, condition);
    return node->operands ? node : NULL;
}

/* Every node has a result, so one that would have none gets a spare bool. */
static bool add_owner(proa_graph *graph, proa_node *node, const proa_type *types,
                      proa_value **results, int count) {
    node->next_stage = start_stage(graph);
    node->result_count = (int)proa_max(count, 1);
    node->results = new_values(graph, node->result_count);
    for (int i = 0; i < node->result_count && !graph->error.code; i++) {
        node->results[i] = open_value(graph, count ? types[i] : (proa_type){.dtype = PROA_BOOL});
        if (node->results[i]) node->results[i]->producer = node;
        if (count) results[i] = node->results[i];
    }
    if (!graph->error.code) proa_link_node(graph, node);
    return !graph->error.code;
}

/* ---- Parts. A region takes and gives a sparse value as several dense ones. ---- */

static int count_parts(proa_value *const *values, int count) {
    int total = 0;
    for (int i = 0; i < count; i++)
        total += values[i] && values[i]->type.sparse ? proa_count_sparse_parts(values[i]) : 1;
    return total;
}

static void to_parts(proa_graph *graph, proa_value *const *values, int count, proa_value **parts) {
    for (int i = 0; i < count && !graph->error.code; parts += count_parts(&values[i++], 1))
        if (values[i] && values[i]->type.sparse)
            proa_sparse_to_parts(graph, values[i], parts);
        else
            *parts = values[i];
}

/* A value is NULL where its like is. */
static void from_parts(proa_graph *graph, proa_value *const *likes, int count,
                       proa_value *const *parts, proa_value **values) {
    for (int i = 0; i < count && !graph->error.code; parts += count_parts(&likes[i++], 1))
        if (likes[i])
            values[i] =
                likes[i]->type.sparse ? proa_sparse_from_parts(graph, likes[i], parts) : *parts;
}

static proa_form form_of(const proa_value *x) {
    return x && x->type.sparse ? x->type.sparse->form : PROA_DENSE;
}

/* Checks that the values have the same parts as their likes, and fills in the likes that are NULL.
 */
static bool match_parts(proa_graph *graph, proa_value **likes, proa_value *const *values,
                        int count) {
    for (int i = 0; i < count && !graph->error.code; i++) {
        const proa_value *a = likes[i], *b = values[i];
        if (form_of(a) != form_of(b))
            proa_graph_fail(graph, PROA_UNSUPPORTED,
                            "a value that may be %s or %s is not supported",
                            a ? proa_form_name(form_of(a)) : "absent",
                            b ? proa_form_name(form_of(b)) : "absent");
        else if (form_of(a) != PROA_DENSE && proa_sparse_rank(a) != proa_sparse_rank(b))
            proa_graph_fail(graph, PROA_UNSUPPORTED,
                            "a value that may have %d or %d sparse axes is not supported",
                            proa_sparse_rank(a), proa_sparse_rank(b));
        if (!a) likes[i] = values[i];
    }
    return !graph->error.code;
}

/* ---- if ---- */

typedef struct branches {
    proa_region *regions[2];
    proa_value **likes, **yields[2]; /* the results, and their parts */
    int part_count;
} branches;

static bool build_both_branches(proa_graph *graph, proa_block_builder *build, void *const users[2],
                                branches *b, int count) {
    const char *origin = graph->origin;
    b->likes = new_values(graph, count);
    for (int side = 0; side < 2; side++) {
        proa_value **results = side ? new_values(graph, count) : b->likes;
        if (!(b->regions[side] = open_region(graph))) return false;
        build(graph, NULL, results, users[side]);
        graph->origin = origin;
        if (!match_parts(graph, b->likes, results, count)) return false;
        b->part_count = count_parts(results, count);
        to_parts(graph, results, count, b->yields[side] = new_values(graph, b->part_count));
    }
    for (int i = 0; i < b->part_count && !graph->error.code; i++)
        for (int side = 0; side < 2; side++) {
            const proa_value *other = b->yields[!side][i];
            graph->region = b->regions[side];
            if (!b->yields[side][i])
                b->yields[side][i] = placeholder(graph, other ? other->type : (proa_type){0},
                                                 b->regions[0]->stage, NULL);
        }
    return !graph->error.code;
}

bool proa_build_if(proa_graph *graph, proa_value *condition, proa_block_builder *build,
                   void *then_user, void *else_user, proa_value **results, int count) {
    memset(results, 0, (size_t)count * sizeof(proa_value *));
    if (!(condition = as_condition(graph, condition))) return false;
    if (condition->data) {
        const char *origin = graph->origin;
        build(graph, NULL, results, *(const uint8_t *)condition->data ? then_user : else_user);
        graph->origin = origin;
        return !graph->error.code;
    }

    proa_region *outside = graph->region;
    branches b = {.part_count = 0};
    bool are_built = build_both_branches(graph, build, (void *[]){then_user, else_user}, &b, count);
    graph->region = outside;
    proa_value **parts = new_values(graph, b.part_count);
    proa_type *types = proa_graph_alloc(graph, (size_t)b.part_count, sizeof *types);
    for (int i = 0; are_built && i < b.part_count && !graph->error.code; i++) {
        types[i] = b.yields[0][i]->type;
        for (int side = 0; side < 2; side++)
            proa_widen_type(graph, &types[i], &b.yields[side][i]->type, b.regions[0]->stage);
    }
    proa_node *node = are_built ? new_owner(graph, &proa_op_if, condition) : NULL;
    if (!node) { /* a loop around this may try again */
        for (int side = 0; side < 2 && b.regions[side]; side++) release_region(b.regions[side]);
        return false;
    }
    for (int side = 0; side < 2; side++)
        close_region(graph, node, b.regions[side], b.yields[side], b.part_count);
    add_owner(graph, node, types, parts, b.part_count);
    from_parts(graph, b.likes, count, parts, results);
    return !graph->error.code;
}

/* ---- while ---- */

typedef struct loop {
    proa_value **firsts, **yields; /* the condition is the first yield */
    proa_type *types;              /* of the carried values, with NULL for a dim that changes */
    int count;
    proa_region *body;
    proa_value **likes; /* the caller's values, of which all the above are parts */
    int like_count;
} loop;

static void build_turn(proa_graph *graph, loop *l, proa_block_builder *build, void *user) {
    proa_value **arguments = new_values(graph, l->like_count);
    proa_value **next = new_values(graph, l->like_count + 1);
    from_parts(graph, l->likes, l->like_count, l->body->inputs, arguments);
    if (graph->error.code) return;
    build(graph, arguments, next, user);
    if (!match_parts(graph, l->likes, next + 1, l->like_count)) return;
    l->yields[0] = next[0];
    to_parts(graph, next + 1, l->like_count, l->yields + 1);
    for (int i = 0, part = 0; i < l->like_count; part += count_parts(&l->likes[i++], 1))
        if (!l->likes[i]) l->yields[1 + part] = l->body->inputs[part]; /* its placeholder */
}

static void build_body(proa_graph *graph, loop *l, proa_block_builder *build, void *user) {
    const char *origin = graph->origin;
    proa_region *outside = graph->region, *body = l->body = open_region(graph);
    if (!body) return;
    body->carried_count = l->count;
    for (int i = 0; i < l->count; i++)
        append(graph, &body->inputs, &body->input_count,
               l->firsts[i] ? open_value(graph, l->types[i]) : NULL);
    memset(l->yields, 0, ((size_t)l->count + 1) * sizeof(proa_value *));
    build_turn(graph, l, build, user);
    graph->origin = origin;
    l->yields[0] = as_condition(graph, l->yields[0]);
    graph->region = outside;
}

/* Widens the types to cover what the body gave. Returns whether it must be built again. */
static bool learn_from_body(proa_graph *graph, loop *l) {
    bool changed = false;
    for (int i = 0; i < l->count && !graph->error.code; i++) {
        const proa_value *argument = l->body->inputs[i], *next = l->yields[1 + i];
        if (next && next == argument) continue;
        if (!next && argument)
            return proa_graph_fail(graph, PROA_BAD_MODEL, "a loop loses a value");
        proa_type type = next ? next->type : (proa_type){0};
        /* Paddle starts a variable that is first set inside a loop with a number of any type. */
        bool restarts = !argument || (!argument->uses && !is_alike(&argument->type, &type));
        /* Converters start a counter at rank 0, and then add a vector of one element to it. */
        restarts =
            restarts || (argument->type.rank < type.rank && is_one_number(&type, type.dtype) &&
                         is_one_number(&argument->type, type.dtype));
        if (restarts) {
            if (!(l->firsts[i] = placeholder(graph, type, l->body->stage, l->firsts[i])))
                return false;
            l->types[i] = l->firsts[i]->type;
        }
        changed |= proa_widen_type(graph, &l->types[i], &type, l->body->stage) || restarts;
    }
    return changed;
}

/* The body is first built for the very shapes that it starts with, which may be stand-ins that it
 * cannot take. Returns whether there is anything to gain by trying with all of them open. */
static bool open_every_dim(loop *l) {
    bool changed = false;
    for (proa_type *type = l->types; type < l->types + l->count; type++)
        for (int axis = 0; axis < type->rank; axis++) {
            changed |= type->dims[axis] != NULL;
            type->dims[axis] = NULL;
        }
    return changed;
}

/* Only arithmetic on floats is sure not to fail where a loop takes no turns. */
static bool is_invariant(const proa_node *node, const proa_region *body) {
    for (int i = 0; i < node->operand_count; i++) {
        const proa_value *operand = node->operands[i];
        if (!proa_is_float(operand->type.dtype) ||
            (operand->region == body && !operand->is_constant))
            return false;
    }
    for (const proa_attr_field *field = node->op->attrs; field && field->name; field++) {
        int count;
        proa_dim *const *dims = proa_attr_items(node, field, &count);
        for (int i = 0; field->type == PROA_ATTR_DIM && i < count; i++)
            if (dims[i]->stage >= body->stage) return false;
    }
    return !node->next_stage && !node->op->is_collective;
}

/* Moves work that is the same in every turn to before the loop, with the checks that it may need.
 */
static void hoist_invariants(proa_graph *graph, proa_region *body, int first_check) {
    const proa_node *last_before = graph->region->last;
    for (proa_node *node = body->first, *next; node; node = next) {
        next = node->next;
        if (!is_invariant(node, body)) continue;
        proa_unlink_node(body, node);
        proa_link_node(graph, node);
        node->results[0]->region = graph->region;
    }
    for (int i = first_check; i < graph->check_count && graph->region->last != last_before; i++) {
        proa_check *check = &graph->checks[i];
        int stage = (int)proa_max(check->a->stage, check->b->stage);
        if (check->stage == body->stage && stage < body->stage)
            check->stage = (int)proa_max(stage, graph->region->stage);
    }
}

bool proa_build_while(proa_graph *graph, proa_value *condition, proa_block_builder *build,
                      void *user, proa_value **carried, int count) {
    condition = as_condition(graph, condition);
    loop l = {.count = count_parts(carried, count), .like_count = count};
    l.likes = new_values(graph, count);
    l.firsts = new_values(graph, l.count);
    l.yields = new_values(graph, l.count + 1);
    l.types = proa_graph_alloc(graph, (size_t)l.count, sizeof *l.types);
    to_parts(graph, carried, count, l.firsts);
    for (int i = 0; i < count; i++) {
        if (l.likes) l.likes[i] = carried[i];
        carried[i] = NULL;
    }
    if (!l.types) return false;
    for (int i = 0; i < l.count; i++)
        if (l.firsts[i]) l.types[i] = l.firsts[i]->type;
    int first_check = graph->check_count;
    /* A value restarts once or twice, and each of its dims opens once. */
    int64_t tries = ((int64_t)l.count + 1) * (2 * PROA_MAX_RANK + 4);
    enum { MOST_VALUES = 1 << 19 }; /* in all the tries, which is more than a program may have */
    int first_value = graph->value_count;
    for (bool again = true; again;) {
        if (!tries-- || graph->value_count - first_value > MOST_VALUES)
            proa_graph_fail(graph, PROA_UNSUPPORTED, "the types of a loop's values never settle");
        if (graph->error.code) return false;
        build_body(graph, &l, build, user);
        if (is_models_fault(graph->error.code) && open_every_dim(&l))
            graph->error.code = PROA_OK;
        else
            again = learn_from_body(graph, &l) || graph->error.code;
        if (again && l.body) release_region(l.body);
    }
    hoist_invariants(graph, l.body, first_check);
    proa_node *node = new_owner(graph, &proa_op_while, condition);
    if (!node) return false;
    for (int i = 0; i < l.count; i++) add_operand(graph, node, l.firsts[i]);
    close_region(graph, node, l.body, l.yields, l.count + 1);
    proa_value **lasts = new_values(graph, l.count);
    add_owner(graph, node, l.types, lasts, l.count);
    from_parts(graph, l.likes, count, lasts, carried);
    return !graph->error.code;
}
