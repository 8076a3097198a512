/* ONNX's attention, built in the pieces that the passes fuse, and its rotary embedding. */
#include "import/onnx/rules.h"

#include <math.h>

/* [batch, heads, time, size], from that or from [batch, time, heads * size]. */
static proa_value *read_heads(proa_call *call, const char *name, const char *heads_name) {
    int rank = call->x->type.rank;
    proa_value *x = proa_onnx_ranked(call, name, rank == 4 ? 4 : 3, rank == 4 ? 4 : 3);
    if (!x || rank == 4) return x;
    proa_dim *heads = proa_onnx_dim(call, heads_name, NULL), *const *from = x->type.dims;
    proa_dim *shape[] = {from[0], from[1], heads, proa_dim_div(call->dims, from[2], heads)};
    return proa_move_axis(call->graph, proa_reshape(call->graph, x, shape, 4), 2, 1);
}

static proa_value *join_heads(proa_call *call, proa_value *y) {
    if (!y || call->x->type.rank == 4) return y;
    proa_dim *const *from = y->type.dims;
    proa_dim *shape[] = {from[0], from[2], proa_dim_mul(call->dims, from[1], from[3])};
    return proa_reshape(call->graph, proa_move_axis(call->graph, y, 1, 2), shape, 3);
}

/* Each head serves a run of query heads. */
static proa_value *share_heads(proa_call *call, proa_value *x, proa_dim *heads) {
    if (!x || x->type.dims[1] == heads) return x;
    proa_dim *const *from = x->type.dims;
    proa_dim *spread[] = {from[0], from[1], proa_dim_div(call->dims, heads, from[1]), from[2],
                          from[3]};
    x = proa_broadcast(call->graph, proa_insert_axis(call->graph, x, 2), spread, 5);
    return proa_reshape(call->graph, x, (proa_dim *[]){from[0], heads, from[2], from[3]}, 4);
}

static proa_value *after_past(proa_call *call, const char *name, proa_value *x) {
    proa_value *past = proa_arg_optional_tensor(call, name);
    return past ? proa_concat(call->graph, (proa_value *[]){past, x}, 2, 2) : x;
}

static proa_value *and_also(proa_call *call, proa_value *first, proa_value *second) {
    return first ? both(call, first, second) : second;
}

/* Which keys each query may see, by their places alone. NULL for all of them. */
static proa_value *visible_keys(proa_call *call, proa_dim *queries, proa_dim *keys,
                                proa_dim *past) {
    proa_graph *graph = call->graph;
    int64_t left = proa_arg_int(call, "left_window_size", -1);
    int64_t right =
        proa_arg_int(call, "is_causal", 0) ? 0 : proa_arg_int(call, "right_window_size", -1);
    proa_value *lengths = proa_onnx_along(call, proa_arg_optional_tensor(call, "lengths"), 0, 4);
    proa_value *key = proa_iota(graph, keys);
    proa_value *visible = lengths ? is_less(call, key, lengths) : NULL;
    proa_value *first = lengths ? minus(call, lengths, dim_as(call, PROA_I64, queries))
                                : dim_as(call, PROA_I64, past);
    proa_value *query = plus(call, proa_onnx_along(call, proa_iota(graph, queries), 0, 2), first);
    if (left >= 0)
        visible = and_also(call, visible,
                           with(call, PROA_LESS_EQUAL, minus(call, query, key), (double)left));
    if (right >= 0)
        visible = and_also(call, visible,
                           with(call, PROA_LESS_EQUAL, minus(call, key, query), (double)right));
    return visible;
}

/* What is added to the scores; NULL for nothing. A short mask hides the keys past its end. */
static proa_value *read_bias(proa_call *call, proa_dim *keys, proa_value *visible) {
    proa_graph *graph = call->graph;
    proa_dtype dtype = call->x->type.dtype;
    proa_value *bias = proa_scalar(graph, dtype, 0), *hidden = proa_scalar(graph, dtype, -INFINITY);
    if (proa_arg_given(call, "mask")) {
        proa_value *mask = proa_onnx_ranked(call, "mask", 1, 4);
        if (!mask) return NULL;
        proa_dim *zero = call->dims->zero, *before[] = {zero, zero, zero, zero};
        proa_dim *after[] = {zero, zero, zero, zero};
        int last = mask->type.rank - 1;
        after[last] =
            proa_dim_max(call->dims, proa_dim_sub(call->dims, keys, mask->type.dims[last]), zero);
        bias = mask->type.dtype == PROA_BOOL ? choose(call, mask, bias, hidden)
                                             : cast(call, mask, dtype);
        bias = proa_pad(graph, bias, before, after, PROA_PAD_CONSTANT, hidden);
    } else if (!visible) {
        return NULL;
    }
    return visible ? choose(call, visible, bias, hidden) : bias;
}

/* A scale of 0 stands for 1 / sqrt(size). */
static proa_value *apply_scale(proa_call *call, proa_value *x, double scale, proa_dim *size) {
    if (!scale && proa_dim_is_constant(size)) scale = 1 / sqrt((double)size->number);
    if (scale || !x) return scaled(call, x, scale);
    return over(call, x, apply(call, PROA_SQRT, dim_as(call, x->type.dtype, size)));
}

proa_value *proa_onnx_attention(proa_call *call) {
    enum { PRODUCT, CAPPED, BIASED, WEIGHTS, STAGE_COUNT };
    proa_graph *graph = call->graph;
    proa_value *query = read_heads(call, "x", "q_num_heads");
    proa_value *fresh = read_heads(call, "key", "kv_num_heads");
    proa_value *key = call->more_results[1] = after_past(call, "past_key", fresh);
    proa_value *value = call->more_results[2] =
        after_past(call, "past_value", read_heads(call, "value", "kv_num_heads"));
    int64_t shown = proa_arg_int(call, "qk_matmul_output_mode", PRODUCT);
    if (shown < 0 || shown >= STAGE_COUNT) PROA_INVALID(call, "'qk_matmul_output_mode' is unknown");
    if (!query || !fresh || !key || proa_call_failed(call)) return NULL;
    proa_dim *heads = query->type.dims[1], *keys = key->type.dims[2];
    proa_dim *past = proa_dim_sub(call->dims, keys, fresh->type.dims[2]);
    proa_value *bias = read_bias(call, keys, visible_keys(call, query->type.dims[2], keys, past));

    proa_value *stages[STAGE_COUNT];
    proa_value *scores =
        proa_matmul(graph, query, proa_swap_last_axes(graph, share_heads(call, key, heads)));
    stages[PRODUCT] = scores = proa_arg_given(call, "scale")
                                   ? scaled(call, scores, proa_arg_real(call, "scale", 1))
                                   : apply_scale(call, scores, 0, query->type.dims[3]);
    double cap = proa_arg_real(call, "softcap", 0);
    if (cap > 0) {
        scores = apply(call, PROA_TANH, scaled(call, scores, 1 / cap));
        scores = scaled(call, scores, cap);
    }
    stages[CAPPED] = scores;
    stages[BIASED] = scores = proa_onnx_apply_optional(call, PROA_ADD, scores, bias);
    stages[WEIGHTS] = proa_build(graph, &proa_op_softmax, &scores, 1, &(proa_attrs){.axis = 3});
    proa_value *y = proa_matmul(graph, stages[WEIGHTS], share_heads(call, value, heads));
    if (bias) { /* a query that sees no key gives zeros */
        proa_value *most = proa_reduce(graph, bias, 1 << (bias->type.rank - 1), PROA_REDUCE_MAX);
        proa_value *is_blind = with(call, PROA_EQUAL, most, -INFINITY);
        proa_value *zero = proa_scalar(graph, query->type.dtype, 0);
        stages[WEIGHTS] = choose(call, is_blind, zero, stages[WEIGHTS]);
        y = choose(call, is_blind, zero, y);
    }
    call->more_results[3] = stages[shown];
    return join_heads(call, y);
}

/* ---- Linear attention, whose state is [batch, heads, key size, value size] ---- */

/* Each is [batch, heads, time, size]; the last two may be NULL. */
typedef struct linear_inputs {
    proa_value *query, *key, *value, *decay, *beta;
} linear_inputs;

/* Carries the state, and the array of what was read from it. */
static proa_value *attend_linearly(proa_call *call, proa_value *index, proa_value **carried,
                                   const void *user) {
    const linear_inputs *in = user;
    proa_graph *graph = call->graph;
    proa_value *state = carried[0], *now = flat(call, index);
    proa_value *key = proa_gather(graph, in->key, now, 2);
    proa_value *value = proa_gather(graph, in->value, now, 2);
    if (in->decay)
        state =
            times(call, state, proa_swap_last_axes(graph, proa_gather(graph, in->decay, now, 2)));
    if (in->beta)
        value = times(call, proa_gather(graph, in->beta, now, 2),
                      minus(call, value, proa_matmul(graph, key, state)));
    carried[0] = plus(call, state, times(call, proa_swap_last_axes(graph, key), value));
    proa_value *read = proa_matmul(graph, proa_gather(graph, in->query, now, 2),
                                   share_heads(call, carried[0], in->query->type.dims[1]));
    carried[1] = proa_array_write(graph, carried[1], index, read);
    return NULL;
}

proa_value *proa_onnx_linear_attention(proa_call *call) {
    static const char *const rules[] = {"gated_delta", "gated", "delta", "linear", NULL};
    enum { GATED_DELTA, GATED, DELTA };
    proa_graph *graph = call->graph;
    int rule = proa_arg_choice(call, "update_rule", rules);
    if (!proa_onnx_ranked(call, "x", 3, 3)) return NULL;
    linear_inputs in = {proa_widen(graph, read_heads(call, "x", "q_num_heads")),
                        proa_widen(graph, read_heads(call, "key", "kv_num_heads")),
                        proa_widen(graph, read_heads(call, "value", "kv_num_heads")), NULL, NULL};
    if (rule <= GATED)
        in.decay =
            apply(call, PROA_EXP, proa_widen(graph, read_heads(call, "decay", "kv_num_heads")));
    if (rule == GATED_DELTA || rule == DELTA) {
        in.beta = proa_move_axis(graph, proa_onnx_ranked(call, "beta", 3, 3), 2, 1);
        in.beta = proa_widen(graph, proa_insert_axis(graph, in.beta, 3));
    }
    if (proa_call_failed(call)) return NULL;
    proa_dim *const *key = in.key->type.dims;
    proa_value *past = proa_arg_optional_tensor(call, "state");
    proa_value *state = past ? proa_widen(graph, past) : proa_scalar(graph, in.key->type.dtype, 0);
    state = proa_broadcast(graph, state,
                           (proa_dim *[]){key[0], key[1], key[3], in.value->type.dims[3]}, 4);
    proa_value *carried[] = {state, proa_array_create(graph)};
    proa_value *steps = dim_as(call, PROA_I64, key[2]);
    proa_onnx_repeat(call, (proa_onnx_loop_plan){attend_linearly, &in, steps, NULL}, carried, 2);
    call->more_results[1] = proa_narrow(graph, carried[0], (past ? past : call->x)->type.dtype);
    proa_value *y = proa_array_join(graph, carried[1], 2, false);
    y = apply_scale(call, y, proa_arg_real(call, "scale", 0), key[3]);
    return proa_narrow(graph, join_heads(call, y), call->x->type.dtype);
}

/* ---- Rotary embedding ---- */

/* [batch, 1, time, pairs] */
static proa_value *read_angles(proa_call *call, const char *name) {
    proa_value *positions = proa_arg_optional_tensor(call, "positions");
    proa_value *table = proa_onnx_ranked(call, name, positions ? 2 : 3, positions ? 2 : 3);
    if (positions)
        table = proa_gather(call->graph, table, proa_onnx_ranked(call, "positions", 2, 2), 0);
    return proa_insert_axis(call->graph, table, 1);
}

proa_value *proa_onnx_rotary_embedding(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_dims *dims = call->dims;
    proa_value *x = read_heads(call, "x", "num_heads");
    proa_value *cosine = read_angles(call, "cos"), *sine = read_angles(call, "sin");
    proa_dim *rotated = proa_onnx_dim(call, "rotary_embedding_dim", dims->zero);
    if (!x) return NULL;
    proa_dim *const *shape = x->type.dims;
    if (rotated == dims->zero) rotated = shape[3];
    proa_dim *pairs = proa_dim_div(dims, rotated, proa_dim_constant(dims, 2));
    int is_interleaved = proa_arg_int(call, "interleaved", 0) != 0;
    proa_value *a = proa_slice(graph, x, 3, dims->zero, pairs, 1 + is_interleaved);
    proa_value *b =
        proa_slice(graph, x, 3, is_interleaved ? dims->one : pairs, pairs, 1 + is_interleaved);
    proa_value *parts[] = {minus(call, times(call, a, cosine), times(call, b, sine)),
                           plus(call, times(call, a, sine), times(call, b, cosine))};
    for (int i = 0; is_interleaved && i < 2; i++) parts[i] = proa_insert_axis(graph, parts[i], 4);
    parts[0] = proa_reshape(graph, proa_concat(graph, parts, 2, 3 + is_interleaved),
                            (proa_dim *[]){shape[0], shape[1], shape[2], rotated}, 4);
    if (rotated == shape[3]) return join_heads(call, parts[0]);
    parts[1] = proa_slice(graph, x, 3, rotated, proa_dim_sub(dims, shape[3], rotated), 1);
    return join_heads(call, proa_concat(graph, parts, 2, 3));
}
