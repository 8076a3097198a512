/* Finds the activations that are x times a gate of x: swish, hardswish and both GELUs. Exporters
 * spread their numbers over the pieces in many ways, so each piece is read as a line or a cubic. */
#include "passes/passes.h"

#include <math.h>

/* Exporters write these numbers to six or seven places. */
static bool is_near(double a, double b) {
    return fabs(a - b) <= 4e-6 * fmax(fabs(a), fabs(b));
}

enum { CUBIC_TERMS = 4, DEEPEST_CUBIC = 5 };

/* Whether a value is a polynomial in x, of a degree that fits. */
static bool cubic_of(proa_value *value, const proa_value *x, int depth, double terms[CUBIC_TERMS]) {
    proa_line line = proa_line_of(value);
    double a[CUBIC_TERMS], b[CUBIC_TERMS], both[2 * CUBIC_TERMS] = {0, line.x == x};
    if (line.x != x) {
        bool is_sum = proa_made_by(line.x, PROA_ADD);
        if (depth == DEEPEST_CUBIC || !(is_sum || proa_made_by(line.x, PROA_MULTIPLY)) ||
            !cubic_of(proa_operand_of(line.x, 0), x, depth + 1, a) ||
            !cubic_of(proa_operand_of(line.x, 1), x, depth + 1, b))
            return false;
        for (int i = 0; i < CUBIC_TERMS; i++) {
            if (is_sum) both[i] = a[i] + b[i];
            for (int j = 0; !is_sum && j < CUBIC_TERMS; j++) both[i + j] += a[i] * b[j];
        }
    }
    for (int i = 0; i < CUBIC_TERMS; i++) {
        if (both[CUBIC_TERMS + i] != 0) return false;
        terms[i] = both[i] * line.alpha + (i ? 0 : line.beta);
    }
    return true;
}

/* A gate that is weight * activation(t) / t, where t = slope * x + intercept. */
typedef struct gate {
    proa_primitive activation;
    double weight, slope, intercept;
} gate;

static bool gate_of(proa_value *value, const proa_value *x, gate *g) {
    const double tanh_slope = M_2_SQRTPI * M_SQRT1_2;
    proa_line outer = proa_line_of(value);
    const proa_instruction *curve = proa_sole_instruction(outer.x->producer);
    double u[CUBIC_TERMS];
    if (!curve || !cubic_of(proa_operand_of(outer.x, 0), x, 0, u) || u[2] != 0) return false;
    double least = curve->alpha, width = curve->beta - least;
    switch (curve->primitive) {
    case PROA_SIGMOID:
        *g = (gate){PROA_SWISH, outer.alpha, u[1], u[0]};
        return u[3] == 0 && outer.beta == 0;
    case PROA_CLAMP:
        *g = (gate){PROA_HARDSWISH, outer.alpha * width, 6 * u[1] / width,
                    6 * (u[0] - least) / width - 3};
        return u[3] == 0 && width > 0 && is_near(outer.alpha * least, -outer.beta);
    case PROA_ERF:
        *g = (gate){PROA_GELU, 2 * outer.alpha, u[1] * M_SQRT2, u[0] * M_SQRT2};
        return u[3] == 0 && is_near(outer.alpha, outer.beta);
    case PROA_TANH:
        *g = (gate){PROA_GELU_TANH, 2 * outer.alpha, u[1] / tanh_slope, 0};
        return u[0] == 0 && is_near(u[3], 0.044715 * u[1] * g->slope * g->slope) &&
               is_near(outer.alpha, outer.beta);
    default: return false;
    }
}

static proa_value *scaled(proa_graph *graph, proa_value *x, double alpha, double beta) {
    if (!x || (is_near(alpha, 1) && beta == 0)) return x;
    return proa_affine(graph, x, alpha, beta == 0 ? -0.0 : beta);
}

static proa_value *gated(proa_graph *graph, proa_value *factor, proa_value *gate_value) {
    proa_line line = proa_line_of(factor);
    gate g;
    if (gate_value->uses != 1 || !gate_of(gate_value, line.x, &g)) return NULL;
    /* The factor must be a multiple of t. The gates bend over a few units of t. */
    double ratio = g.slope / line.alpha;
    if (!isnormal((float)g.slope) || !isnormal((float)(g.weight / ratio)) ||
        !is_near(3 + g.intercept, 3 + ratio * line.beta))
        return NULL;
    proa_value *t = scaled(graph, line.x, g.slope, ratio * line.beta);
    return scaled(graph, proa_unary(graph, g.activation, t), g.weight / ratio, 0);
}

bool proa_is_gated(const proa_value *x) {
    return proa_made_by(x, PROA_SWISH) || proa_made_by(x, PROA_HARDSWISH) ||
           proa_made_by(x, PROA_GELU) || proa_made_by(x, PROA_GELU_TANH);
}

/* The last number of the pattern often comes after the product. */
static proa_value *merge_scales(proa_graph *graph, proa_value *result) {
    proa_line line = proa_line_of(result);
    if (line.x == result || !proa_is_gated(line.x)) return NULL;
    bool is_merged = proa_made_by(result, PROA_AFFINE) && proa_operand_of(result, 0) == line.x;
    return is_merged ? NULL : scaled(graph, line.x, line.alpha, line.beta);
}

static proa_value *find(proa_graph *graph, proa_node *node, void *unused) {
    (void)unused;
    if (node->op != &proa_op_map || node->results[0]->type.dtype != PROA_F32) return NULL;
    proa_value *result = node->results[0];
    if (!proa_made_by(result, PROA_MULTIPLY)) return merge_scales(graph, result);
    proa_value *a = proa_operand_of(result, 0), *b = proa_operand_of(result, 1);
    proa_value *found = gated(graph, a, b);
    return found ? found : gated(graph, b, a);
}

void proa_find_activations(proa_graph *graph) {
    proa_rewrite(graph, find, NULL);
}
