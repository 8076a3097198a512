/* Finds softmax(q k) v, with any scales and masks, so that the scores never leave the cache. */
#include "ops/math.h"
#include "passes/passes.h"

/* Looks through a multiplication by a number, which goes into `scale`. */
static proa_value *unscaled(proa_value *value, double *scale) {
    proa_line line = proa_line_of(value);
    if (line.beta != 0 || value->uses != 1) return value;
    *scale *= line.alpha;
    return line.x;
}

/* A product with weights is better left as it is, with the weights packed at load. */
static bool multiplies_activations(const proa_node *node) {
    return node && node->op == &proa_op_matmul && node->operand_count == 2 &&
           !node->operands[1]->is_constant;
}

enum { MOST_MASKS = 4 };

/* The way from the softmax back to the product. At each step the scores are one operand of an add
 * or a select, whose result is then multiplied by `scale`. */
typedef struct path {
    int length;
    struct {
        const proa_value *value;
        int scores;
        double scale;
    } steps[MOST_MASKS];
    const proa_node *product;
    double scale;
} path;

static bool find_product(proa_value *value, int length, path *p) {
    p->scale = 1;
    value = unscaled(value, &p->scale);
    p->length = length;
    p->product = proa_private_producer(value, &proa_op_matmul);
    if (multiplies_activations(p->product)) return true;
    if (length == MOST_MASKS || value->uses != 1 ||
        !(proa_made_by(value, PROA_ADD) || proa_made_by(value, PROA_SELECT)))
        return false;
    p->steps[length].value = value;
    p->steps[length].scale = p->scale;
    for (int i = 0; i < 2; i++) {
        proa_value *scores = proa_operand_of(value, p->steps[length].scores = i);
        if (scores != proa_operand_of(value, !i) && scores->type.rank == value->type.rank &&
            find_product(scores, length + 1, p))
            return true;
    }
    return false;
}

/* (keep ? scale * q k : 0) + mask, where either tensor may be NULL. */
typedef struct masking {
    double scale;
    proa_value *mask, *keep;
} masking;

static proa_value *choose(proa_graph *graph, const proa_value *select, int scores, proa_value *kept,
                          double fallback, proa_value *other) {
    if (!kept) kept = proa_scalar(graph, select->type.dtype, fallback);
    return proa_select(graph, proa_operand_of(select, 2), scores ? other : kept,
                       scores ? kept : other);
}

static masking gather_masks(proa_graph *graph, const path *p) {
    masking m = {.scale = p->scale};
    for (int i = p->length - 1; i >= 0; i--) {
        const proa_value *value = p->steps[i].value;
        int scores = p->steps[i].scores;
        proa_value *other = proa_operand_of(value, !scores);
        if (proa_made_by(value, PROA_SELECT)) {
            m.mask = choose(graph, value, scores, m.mask, 0, other);
            m.keep =
                choose(graph, value, scores, m.keep, 1, proa_scalar(graph, value->type.dtype, 0));
        } else {
            m.mask = m.mask ? proa_binary(graph, PROA_ADD, m.mask, other) : other;
        }
        if (p->steps[i].scale != 1) m.mask = proa_affine(graph, m.mask, p->steps[i].scale, -0.0);
        m.scale *= p->steps[i].scale;
    }
    return m;
}

/* A mask may stretch the scores, for all that symbolic dims tell. Stretching a factor along all but
 * its depth does the same, and costs nothing. */
static proa_value *stretched(proa_graph *graph, proa_value *factor, proa_type scores, int back) {
    scores.dims[scores.rank - back] = factor->type.dims[factor->type.rank - back];
    return proa_broadcast(graph, factor, scores.dims, scores.rank);
}

static proa_value *find(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    if (!multiplies_activations(node) || node->chain) return NULL;
    const proa_node *softmax = proa_private_producer(node->operands[0], &proa_op_softmax);
    path p;
    if (!softmax || softmax->attrs.axis != node->operands[0]->type.rank - 1 ||
        !find_product(softmax->operands[0], 0, &p))
        return NULL;
    masking m = gather_masks(graph, &p);
    proa_value *q = unscaled(p.product->operands[0], &m.scale);
    proa_value *k = unscaled(p.product->operands[1], &m.scale);
    const proa_type *scores = &softmax->operands[0]->type;
    if (!proa_same_shape(scores, &p.product->results[0]->type)) {
        q = stretched(graph, q, *scores, 1);
        k = stretched(graph, k, *scores, 2);
    }
    return proa_build(graph, &proa_op_attention,
                      (proa_value *[]){q, k, node->operands[1], m.mask, m.keep},
                      3 + !!m.mask + !!m.keep, &(proa_attrs){.scale = m.scale});
}

void proa_find_attention(proa_graph *graph) {
    proa_rewrite(graph, find, NULL);
}
