#include "support/generator.h"

enum { MOST_STEPS = 24, MOST_ELEMENTS = 1500 };

typedef struct generator {
    net *n;
    proa_graph *graph;
    proa_dims *dims;
    proa_value *values[MOST_STEPS + 1];
    int count;
} generator;

/* Each move builds something on x, or returns NULL if x does not suit it. */
typedef proa_value *move(generator *g, proa_value *x);

static int64_t pick(generator *g, int64_t least, int64_t most) {
    return random_int(&g->n->rng, least, most);
}

static int pick_axis(generator *g, const proa_value *x) {
    return (int)pick(g, 0, x->type.rank - 1);
}

static proa_value *any_value(generator *g) {
    return g->values[pick(g, 0, g->count - 1)];
}

static proa_value *new_operand(generator *g, proa_type type) {
    return net_any_operand(g->n, type);
}

/* An earlier value whose dims are those of x, save perhaps along one axis; else a new one. */
static proa_value *partner(generator *g, const proa_value *x, int free_axis) {
    for (int tries = 0; tries < 6; tries++) {
        proa_value *other = any_value(g);
        proa_type type = other->type;
        if (free_axis >= 0) type.dims[free_axis] = x->type.dims[free_axis];
        if (proa_same_shape(&type, &x->type)) return other;
    }
    return new_operand(g, x->type);
}

static bool is_image(const proa_value *x) {
    return x->type.rank == 3 || x->type.rank == 4;
}

/* ---- Elementwise ---- */

static proa_value *unary(generator *g, proa_value *x) {
    switch (pick(g, 0, 5)) {
    case 0: return proa_affine(g->graph, x, 1, 0);
    case 1: return proa_affine(g->graph, x, -0.5, 0.25);
    case 2: return proa_clamp(g->graph, x, 0, 2);
    case 3: return proa_unary(g->graph, PROA_HARDSWISH, x);
    case 4: return proa_unary(g->graph, PROA_SIGMOID, x);
    default: return proa_binary(g->graph, PROA_MULTIPLY, x, proa_unary(g->graph, PROA_SIGMOID, x));
    }
}

static proa_value *combine(generator *g, proa_value *x, proa_value *y) {
    proa_primitive primitive = (proa_primitive)pick(g, PROA_ADD, PROA_MULTIPLY);
    return pick(g, 0, 1) ? proa_binary(g->graph, primitive, x, y)
                         : proa_binary(g->graph, primitive, y, x);
}

static proa_value *binary(generator *g, proa_value *x) {
    return combine(g, x, partner(g, x, -1));
}

/* The other side has size 1 along some axes, which may be known only when the graph runs. */
static proa_value *binary_with_smaller(generator *g, proa_value *x) {
    proa_type type = x->type;
    for (int axis = 0; axis < type.rank; axis++)
        if (pick(g, 0, 1)) type.dims[axis] = pick(g, 0, 3) ? g->dims->one : net_dim(g->n, 1);
    return combine(g, x, new_operand(g, type));
}

static proa_value *binary_with_constant(generator *g, proa_value *x) {
    int axis = pick_axis(g, x);
    shape s = {x->type.rank - axis, {1, 1, 1, 1}};
    if (proa_dim_is_constant(x->type.dims[axis])) s.sizes[0] = x->type.dims[axis]->number;
    proa_value *constant = net_weights(g->n, s);
    return combine(g, x, pick(g, 0, 2) ? constant : unary(g, constant));
}

/* ---- Moving ---- */

static proa_value *transpose(generator *g, proa_value *x) {
    int64_t order[PROA_MAX_RANK] = {0};
    for (int axis = 0; axis < x->type.rank; axis++) {
        int64_t place = pick(g, 0, axis);
        order[axis] = order[place];
        order[place] = axis;
    }
    return proa_transpose(g->graph, x, order);
}

/* Joins two axes, splits one, or adds one of size 1. */
static proa_value *reshape(generator *g, proa_value *x) {
    proa_dim *dims[PROA_MAX_RANK], *const *old = x->type.dims;
    int rank = 0, chosen = pick_axis(g, x);
    bool joins = chosen + 1 < x->type.rank && (x->type.rank == 4 || pick(g, 0, 1));
    if (!joins && x->type.rank == 4) return NULL;
    for (int axis = 0; axis < x->type.rank; axis++) {
        proa_dim *dim = old[axis];
        if (axis == chosen && joins) {
            dim = proa_dim_mul(g->dims, dim, old[++axis]);
        } else if (axis == chosen) {
            dims[rank] = net_fixed_dim(g->n, net_size(g->n, dim) % 2 ? 1 : 2);
            dim = proa_dim_div(g->dims, dim, dims[rank++]);
        }
        dims[rank++] = dim;
    }
    return proa_reshape(g->graph, x, dims, rank);
}

static proa_value *slice(generator *g, proa_value *x) {
    int axis = pick_axis(g, x);
    proa_dim *one = g->dims->one, *last = proa_dim_linear(g->dims, x->type.dims[axis], 1, -1);
    if (net_size(g->n, last) < 1) return NULL;
    switch (pick(g, 0, 3)) {
    case 0: return proa_slice(g->graph, x, axis, one, last, 1);
    case 1: return proa_slice(g->graph, x, axis, g->dims->zero, last, 1);
    case 2: return proa_slice(g->graph, x, axis, last, x->type.dims[axis], -1);
    default:
        return proa_slice(g->graph, x, axis, one,
                          proa_dim_div(g->dims, x->type.dims[axis], net_fixed_dim(g->n, 2)), 2);
    }
}

static proa_value *broadcast(generator *g, proa_value *x) {
    proa_type type = x->type;
    for (int axis = 0; axis < type.rank; axis++)
        if (net_size(g->n, type.dims[axis]) == 1) type.dims[axis] = net_dim(g->n, pick(g, 1, 3));
    return proa_broadcast(g->graph, x, type.dims, type.rank);
}

static proa_value *concat(generator *g, proa_value *x) {
    int axis = pick_axis(g, x), count = (int)pick(g, 2, 3);
    proa_value *parts[3];
    for (int i = 0; i < count; i++) parts[i] = partner(g, x, axis);
    parts[pick(g, 0, count - 1)] = x;
    return proa_concat(g->graph, parts, count, axis);
}

static proa_value *resize(generator *g, proa_value *x) {
    if (!is_image(x)) return NULL;
    proa_value *larger = net_upsample(g->n, x, pick(g, 1, 3));
    return pick(g, 0, 1) ? binary(g, larger) : larger;
}

/* ---- Heavier work ---- */

static void pick_spans(generator *g, span spans[2]) {
    for (int i = 0; i < 2; i++) {
        int64_t size = pick(g, 1, 3);
        spans[i] = (span){size, pick(g, 0, 2), 1, size / 2, (size - 1) / 2};
    }
}

static proa_value *conv(generator *g, proa_value *x) {
    if (!is_image(x) || !proa_dim_is_constant(x->type.dims[1])) return NULL;
    span spans[2] = {{.size = 1}, {.size = 1}};
    if (pick(g, 0, 1)) pick_spans(g, spans);
    int64_t channels = x->type.dims[1]->number, groups = pick(g, 0, 2) ? 1 : channels;
    int64_t outputs = pick(g, 0, 1) ? channels : groups * pick(g, 1, 3);
    const proa_op *op = pick(g, 0, 3) ? &proa_op_conv : &proa_op_conv_transpose;
    return net_conv(g->n, op, x, outputs, groups, spans);
}

static proa_value *pool(generator *g, proa_value *x) {
    if (!is_image(x)) return NULL;
    span spans[2];
    pick_spans(g, spans);
    proa_attrs attrs = {.pool = {net_window(g->n, 2, spans),
                                 {g->dims->zero, g->dims->zero},
                                 pick(g, PROA_REDUCE_MAX, PROA_REDUCE_PADDED_MEAN)}};
    return proa_build(g->graph, &proa_op_pool, &x, 1, &attrs);
}

static proa_value *product(generator *g, proa_value *a, proa_value *b) {
    return proa_build(g->graph, &proa_op_matmul, (proa_value *[]){a, b}, 2, NULL);
}

static proa_value *matmul(generator *g, proa_value *x) {
    if (x->type.rank < 2) return NULL;
    const proa_dim *depth = x->type.dims[x->type.rank - 1];
    if (!proa_dim_is_constant(depth) || one_in(&g->n->rng, 3))
        return product(g, x, proa_swap_last_axes(g->graph, partner(g, x, x->type.rank - 2)));
    int64_t columns = pick(g, 1, 6);
    return product(g, x, net_weights(g->n, SHAPE(depth->number, columns)));
}

static proa_value *softmax_along(generator *g, proa_value *x, int axis) {
    return proa_build(g->graph, &proa_op_softmax, &x, 1, &(proa_attrs){.axis = axis});
}

static proa_value *softmax(generator *g, proa_value *x) {
    return softmax_along(g, x, pick(g, 0, 1) ? x->type.rank - 1 : pick_axis(g, x));
}

static proa_value *attention(generator *g, proa_value *x) {
    if (x->type.rank < 2) return NULL;
    proa_value *keys = partner(g, x, x->type.rank - 2),
               *values = partner(g, keys, x->type.rank - 1);
    proa_value *scores = product(g, x, proa_swap_last_axes(g->graph, keys));
    if (pick(g, 0, 1)) scores = proa_affine(g->graph, scores, 0.25, 0);
    return product(g, softmax_along(g, scores, x->type.rank - 1), values);
}

static proa_value *layer_norm(generator *g, proa_value *x) {
    int axis = pick_axis(g, x);
    proa_type vector = {.dtype = PROA_F32, .rank = 1};
    vector.dims[0] = proa_dim_product(g->dims, x->type.dims + axis, x->type.rank - axis);
    proa_value *operands[3] = {x};
    for (int i = 1; i < 3; i++) operands[i] = new_operand(g, vector);
    return proa_build(g->graph, &proa_op_layer_norm, operands, 3,
                      &(proa_attrs){.layer_norm = {axis, .epsilon = 0.25}});
}

static proa_value *reduce(generator *g, proa_value *x) {
    int64_t axes = pick(g, 0, (1 << x->type.rank) - 1);
    proa_attrs attrs = {.reduce = {axes, pick(g, 0, 3) ? PROA_REDUCE_MEAN : PROA_REDUCE_MAX}};
    proa_value *smaller = proa_build(g->graph, &proa_op_reduce, &x, 1, &attrs);
    return pick(g, 0, 1) ? combine(g, x, smaller) : smaller;
}

/* Builds the node that made x once more. */
static proa_value *repeat(generator *g, proa_value *x) {
    return x->producer ? proa_add_node(g->graph, x->producer) : NULL;
}

static int64_t count_elements(const generator *g, const proa_value *x) {
    return net_size(g->n, proa_dim_product(g->dims, x->type.dims, x->type.rank));
}

static void build(net *n, const void *row, int variant) {
    (void)row, (void)variant;
    static move *const moves[] = {
        unary,     unary,     unary,  binary,    binary,    binary, binary_with_smaller,
        transpose, reshape,   slice,  broadcast, concat,    concat, binary_with_constant,
        resize,    conv,      conv,   conv,      pool,      matmul, binary_with_constant,
        softmax,   attention, reduce, repeat,    layer_norm};
    generator g = {n, n->graph, &n->graph->dims, .count = 1};
    shape s = {.rank = (int)proa_min(pick(&g, 2, 6), 4)};
    for (int axis = 0; axis < s.rank; axis++) s.sizes[axis] = pick(&g, 1, axis ? 5 : 2);
    g.values[0] = new_operand(&g, net_type(n, s, 1U << 1));

    for (int64_t steps = pick(&g, 3, MOST_STEPS); steps--;) {
        proa_value *x = pick(&g, 0, 3) ? g.values[g.count - 1] : any_value(&g);
        proa_value *y = moves[pick(&g, 0, PROA_COUNT(moves) - 1)](&g, x);
        if (y && count_elements(&g, y) <= MOST_ELEMENTS) g.values[g.count++] = y;
    }
    net_output(n, g.values[g.count - 1]);
    for (int64_t more = pick(&g, 0, 3); more--;) net_output(n, any_value(&g));
}

recipe random_recipe(int seed) {
    return (recipe){build, .variant = seed, .is_dynamic = seed % 2, .has_reals = true};
}
