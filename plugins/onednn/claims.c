#include "claims.h"

#include <math.h>
#include <string.h>

#define EACH_ROW(row, table)                                                                       \
    for (const __typeof__(*(table)) *row = (table);                                                \
         (row) < (table) + sizeof(table) / sizeof *(table); (row)++)

enum { MAXIMUM, MEAN, PADDED_MEAN }; /* a "reduction" */

/* A node, with its first operand and its result. */
typedef struct offer {
    const proa_node *node;
    const int64_t *dims;
    proa_node_info info;
    proa_value_info x, y;
} offer;

int64_t integer_of(const proa_node *node, const char *name) {
    int64_t items[PROA_MAX_RANK] = {0};
    host->integers(node, name, NULL, items);
    return items[0];
}

/* ---- Elementwise ops ---- */

static const struct {
    const char *primitive;
    step step;
} steps[] = {
    {"add", {dnnl_binary_add}},
    {"subtract", {dnnl_binary_sub}},
    {"multiply", {dnnl_binary_mul}},
    {"divide", {dnnl_binary_div}},
    {"minimum", {dnnl_binary_min}},
    {"maximum", {dnnl_binary_max}},
    {"negate", {dnnl_eltwise_linear, -1}},
    {"abs", {dnnl_eltwise_abs}},
    {"tanh", {dnnl_eltwise_tanh}},
    {"sigmoid", {dnnl_eltwise_logistic}},
    {"swish", {dnnl_eltwise_swish, 1}},
    {"hardswish", {dnnl_eltwise_hardswish, 1.0F / 6, 0.5F}},
    {"gelu", {dnnl_eltwise_gelu_erf}},
    {"gelu_tanh", {dnnl_eltwise_gelu_tanh}},
};

step step_of(const proa_node *map) {
    proa_step_info s = host->step(map, 0);
    float alpha = (float)s.alpha, beta = (float)s.beta;
    if (strcmp(s.primitive, "affine") == 0) return (step){dnnl_eltwise_linear, alpha, beta};
    if (strcmp(s.primitive, "clamp") == 0 && alpha <= beta)
        return alpha == 0 && isinf(beta) ? (step){dnnl_eltwise_relu}
                                         : (step){dnnl_eltwise_clip, alpha, beta};
    EACH_ROW (row, steps)
        if (strcmp(s.primitive, row->primitive) == 0) return row->step;
    return (step){dnnl_alg_kind_undef};
}

static kind map_kind(const offer *o) {
    dnnl_alg_kind_t algorithm = step_of(o->node).algorithm;
    if (algorithm == dnnl_alg_kind_undef) return UNFIT;
    return algorithm >= dnnl_binary_add ? BINARY : UNARY;
}

/* ---- Windows ---- */

/* Zeros if it is not known yet, and then it is false. */
static bool read_padding(const proa_node *node, const char *name, const int64_t *dims,
                         int64_t out[PROA_MAX_RANK]) {
    if (host->integers(node, name, dims, out) >= 0) return true;
    memset(out, 0, PROA_MAX_RANK * sizeof *out);
    return false;
}

window window_of(const proa_node *node, const int64_t *dims) {
    window w = {0};
    int64_t overhang[PROA_MAX_RANK] = {0};
    host->integers(node, "size", dims, w.size);
    host->integers(node, "stride", dims, w.stride);
    read_padding(node, "before", dims, w.before);
    read_padding(node, "after", dims, w.after);
    read_padding(node, "overhang", dims, overhang);
    for (int i = host->integers(node, "dilation", dims, w.gaps); i-- > 0;) {
        w.gaps[i]--;
        w.after[i] += overhang[i];
    }
    return w;
}

dnnl_alg_kind_t pooling_of(const proa_node *pool) {
    switch (integer_of(pool, "reduction")) {
    case MAXIMUM: return dnnl_pooling_max;
    case MEAN: return dnnl_pooling_avg_exclude_padding;
    default: return dnnl_pooling_avg_include_padding;
    }
}

static bool takes_conv(const offer *o) {
    window w = window_of(o->node, o->dims);
    for (int i = 0; i < o->x.rank - 2; i++)
        if (w.before[i] < 0) return false;
    return host->value(o->node, 1, NULL).is_constant && !integer_of(o->node, "is_exact");
}

/* Ceil mode is more padding, which a mean that counts padding would count too. A window that has
 * only padding in it has no meaning for oneDNN. */
static bool takes_pool(const offer *o) {
    window w = window_of(o->node, o->dims);
    int64_t overhang[PROA_MAX_RANK] = {0};
    bool counts_padding = integer_of(o->node, "reduction") == PADDED_MEAN;
    if (!read_padding(o->node, "overhang", o->dims, overhang) && counts_padding) return false;
    for (int i = 0; i < o->x.rank - 2; i++)
        if (w.gaps[i] || w.before[i] < 0 || w.before[i] >= w.size[i] || w.after[i] < 0 ||
            w.after[i] >= w.size[i] || (counts_padding && overhang[i]))
            return false;
    return true;
}

static bool takes_adaptive_pool(const offer *o) {
    for (int axis = 2; axis < o->x.rank; axis++) {
        int64_t from = o->x.shape[axis], to = o->y.shape[axis];
        if (to != 1 && (from < 0 || to <= 0 || from % to)) return false;
    }
    return integer_of(o->node, "reduction") != MAXIMUM;
}

static bool takes_reduce(const offer *o) {
    return o->x.rank >= 3 && o->x.rank <= 5 && integer_of(o->node, "reduction") == MEAN &&
           integer_of(o->node, "axes") == (1 << o->x.rank) - 4;
}

/* The two round differently, and pick the same pixels where each is repeated 2^n times. */
static bool takes_resize(const offer *o) {
    double scales[PROA_MAX_RANK];
    host->reals(o->node, "scale", scales);
    for (int axis = 2; axis < o->x.rank; axis++) {
        double from = (double)o->x.shape[axis], to = (double)o->y.shape[axis];
        bool is_known = from > 0 && to > 0;
        double scale = scales[axis - 2] == 0 && is_known ? to / from : scales[axis - 2];
        if (scale < 1 || frexp(scale, &(int){0}) != 0.5 || (is_known && to != from * scale))
            return false;
    }
    return !integer_of(o->node, "align_corners");
}

/* ---- The rest ---- */

static bool takes_matmul(const offer *o) {
    return !integer_of(o->node, "is_exact");
}

static bool takes_attention(const offer *o) {
    return o->info.operand_count == 3;
}

static bool takes_layer_norm(const offer *o) {
    return !integer_of(o->node, "is_rms");
}

static bool takes_slice(const offer *o) {
    int64_t strides[PROA_MAX_RANK];
    int count = host->integers(o->node, "step", NULL, strides);
    for (int axis = 0; axis < count; axis++)
        if (strides[axis] != 1) return false;
    return count >= 0;
}

static const struct {
    const char *op;
    kind kind;
    bool (*takes)(const offer *o);
} ops[] = {
    {"conv", CONV, takes_conv},
    {"conv_transpose", CONV_TRANSPOSE, takes_conv},
    {"matmul", MATMUL, takes_matmul},
    {"attention", ATTENTION, takes_attention},
    {"pool", POOL, takes_pool},
    {"adaptive_pool", AVERAGE, takes_adaptive_pool},
    {"reduce", AVERAGE, takes_reduce},
    {"resize", RESIZE, takes_resize},
    {"softmax", SOFTMAX},
    {"layer_norm", LAYER_NORM, takes_layer_norm},
    {"concat", CONCAT},
    {"reshape", RESHAPE},
    {"transpose", TRANSPOSE},
    {"slice", SLICE, takes_slice},
};

kind kind_of(const proa_node *node, const int64_t *dims) {
    offer o = {node, dims, host->node(node), host->value(node, 0, dims)};
    for (int i = 0; i <= o.info.operand_count; i++)
        if ((o.y = host->value(node, i, dims)).dtype != PROA_F32) return UNFIT;
    if (strcmp(o.info.op, "map") == 0) return map_kind(&o);
    EACH_ROW (row, ops)
        if (strcmp(o.info.op, row->op) == 0)
            return !row->takes || row->takes(&o) ? row->kind : UNFIT;
    return UNFIT;
}
