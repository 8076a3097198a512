/* ONNX's quantised ops. In those with two operands, the second is named w. */
#include "import/onnx/rules.h"

/* A scale or zero point, for all of x, for each place along an axis, or for each block of them. */
static proa_value *read_per_block(proa_call *call, const char *name) {
    proa_graph *graph = call->graph;
    proa_value *given = proa_arg_optional_tensor(call, name);
    int64_t block = proa_arg_int(call, "block_size", 0);
    if (!given) return NULL;
    if (proa_static_count(&given->type) == 1) return proa_reshape(graph, given, NULL, 0);
    int axis = proa_arg_axis(call, "axis", 1);
    if (proa_call_failed(call)) return NULL;
    if (block <= 0) return proa_onnx_along(call, given, axis, call->x->type.rank);
    proa_value *places = proa_iota(graph, call->x->type.dims[axis]);
    return proa_gather(graph, given, with(call, PROA_DIVIDE, places, (double)block), axis);
}

proa_value *proa_onnx_quantize(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *scale = read_per_block(call, "scale"), *zero = read_per_block(call, "zero");
    if (!scale) return PROA_INVALID(call, "the operand 'scale' is missing");
    if (!zero) zero = proa_scalar(graph, proa_onnx_dtype_named(call, "output_dtype", PROA_U8), 0);
    proa_dtype precision = proa_onnx_dtype_named(call, "precision", scale->type.dtype);
    if (!proa_is_float(precision)) precision = PROA_F64; /* the quotient is rounded, not cut */
    return proa_quantize(graph, cast(call, call->x, precision), cast(call, scale, precision), zero);
}

proa_value *proa_onnx_dequantize(proa_call *call) {
    proa_value *scale = read_per_block(call, "scale");
    if (!scale) return PROA_INVALID(call, "the operand 'scale' is missing");
    proa_value *y = proa_dequantize(call->graph, call->x, scale, read_per_block(call, "zero"));
    return cast(call, y, proa_onnx_dtype_named(call, "output_dtype", scale->type.dtype));
}

static proa_value *extreme_with_zero(proa_call *call, int reduction, proa_primitive primitive) {
    return with(call, primitive, wholly_reduced(call, call->x, reduction), 0);
}

proa_value *proa_onnx_dynamic_quantize(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_value *least = extreme_with_zero(call, PROA_REDUCE_MIN, PROA_MINIMUM);
    proa_value *range = minus(call, extreme_with_zero(call, PROA_REDUCE_MAX, PROA_MAXIMUM), least);
    proa_value *scale = call->more_results[1] =
        choose(call, with(call, PROA_EQUAL, range, 0), proa_scalar(graph, call->x->type.dtype, 1),
               with(call, PROA_DIVIDE, range, 255));
    call->more_results[2] = proa_quantize(graph, apply(call, PROA_NEGATE, least), scale,
                                          proa_scalar(graph, PROA_U8, 0));
    return proa_quantize(graph, call->x, scale, call->more_results[2]);
}

/* ---- Products ---- */

/* A vector goes along the axis that has `later` axes after it. */
static proa_value *read_per_axis(proa_call *call, const char *name, int later) {
    proa_value *given = proa_arg_optional_tensor(call, name);
    if (!given || given->type.rank != 1) return given;
    if (proa_static_count(&given->type) == 1) return proa_reshape(call->graph, given, NULL, 0);
    return proa_onnx_along(call, given, 0, later + 1);
}

proa_value *proa_onnx_integer_matmul(proa_call *call) {
    return proa_integer_matmul(call->graph, call->x, read_per_axis(call, "x_zero", 1),
                               proa_arg_tensor(call, "w"), read_per_axis(call, "w_zero", 0));
}

proa_value *proa_onnx_integer_conv(proa_call *call) {
    proa_value *filter = proa_arg_tensor(call, "w");
    proa_attrs attrs;
    if (!proa_onnx_read_conv(call, filter, &attrs)) return NULL;
    return proa_integer_conv(call->graph, call->x, read_per_axis(call, "x_zero", 0), filter,
                             read_per_axis(call, "w_zero", filter->type.rank - 1), &attrs);
}

static proa_value *read_scale(proa_call *call, const char *name, int later) {
    if (!proa_arg_tensor(call, name)) return NULL;
    return cast(call, read_per_axis(call, name, later), PROA_F32);
}

static proa_value *quantize_result(proa_call *call, proa_value *y, proa_value *scale, int later) {
    proa_value *zero = read_per_axis(call, "y_zero", later);
    return proa_quantize(call->graph, y, scale,
                         zero ? zero : proa_scalar(call->graph, call->x->type.dtype, 0));
}

/* The sums are multiplied by one combined scale, as in ONNX Runtime. */
static proa_value *requantize(proa_call *call, proa_value *sums, proa_value *scale, int x_later) {
    scale = over(call, scale, read_scale(call, "y_scale", x_later));
    return quantize_result(call, times(call, sums, scale), proa_scalar(call->graph, PROA_F32, 1),
                           x_later);
}

static proa_value *scale_of_sums(proa_call *call, int x_later, int w_later) {
    return times(call, read_scale(call, "x_scale", x_later), read_scale(call, "w_scale", w_later));
}

static proa_value *with_bias(proa_call *call, proa_value *sums, proa_value *bias) {
    sums = cast(call, sums, PROA_F32);
    return bias ? plus(call, sums, cast(call, bias, PROA_F32)) : sums;
}

proa_value *proa_onnx_quantized_matmul(proa_call *call) {
    proa_value *sums = with_bias(call, proa_onnx_integer_matmul(call), NULL);
    return requantize(call, sums, scale_of_sums(call, 1, 0), 1);
}

proa_value *proa_onnx_quantized_conv(proa_call *call) {
    proa_value *sums = proa_onnx_integer_conv(call);
    if (!sums) return NULL;
    int spatial = sums->type.rank - 2;
    sums = with_bias(call, sums, read_per_axis(call, "bias", spatial));
    return requantize(call, sums, scale_of_sums(call, 0, spatial), 0);
}

/* ---- What ONNX Runtime's quantiser writes besides ---- */

/* The first `count` numbers of `bits` bits in each of so many rows of bytes, low bits first. */
static proa_value *unpack(proa_call *call, proa_value *bytes, int64_t bits, proa_dim *rows,
                          proa_dim *count) {
    proa_graph *graph = call->graph;
    proa_dims *dims = call->dims;
    if (!bytes) return NULL;
    if (bytes->type.dtype != PROA_U8) return PROA_REFUSE(call, "packed numbers must be uint8");
    proa_dim *width =
        proa_dim_div(dims, proa_dim_product(dims, bytes->type.dims, bytes->type.rank), rows);
    proa_value *shifts = cast(call, proa_iota(graph, proa_dim_constant(dims, 8 / bits)), PROA_U8);
    proa_value *x = proa_reshape(graph, bytes, (proa_dim *[]){rows, width, dims->one}, 3);
    x = proa_binary(graph, PROA_SHIFT_RIGHT, x, with(call, PROA_MULTIPLY, shifts, (double)bits));
    x = with(call, PROA_AND, x, (1 << bits) - 1);
    x = proa_reshape(graph, x, (proa_dim *[]){rows, proa_dim_linear(dims, width, 8 / bits, 0)}, 2);
    return proa_slice(graph, x, 1, dims->zero, count, 1);
}

/* Each of w's N rows has K numbers, in blocks that share a scale and a zero point. */
proa_value *proa_onnx_packed_matmul(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_dims *dims = call->dims;
    int64_t bits = proa_arg_int(call, "bits", 4);
    if (bits != 2 && bits != 4 && bits != 8) return PROA_REFUSE(call, "'bits' must be 2, 4 or 8");
    if (proa_arg_given(call, "groups")) return PROA_REFUSE(call, "'g_idx' is not supported");
    proa_dim *rows = proa_onnx_dim(call, "N", NULL), *length = proa_onnx_dim(call, "K", NULL);
    proa_dim *block = proa_onnx_dim(call, "block_size", NULL);
    proa_dim *blocks = proa_dim_linear(
        dims, proa_dim_div(dims, proa_dim_linear(dims, length, 1, -1), block), 1, 1);
    proa_dim *padded = proa_dim_mul(dims, blocks, block), *per_block[] = {rows, blocks, dims->one};
    proa_value *w = unpack(call, proa_arg_tensor(call, "w"), bits, rows, padded);
    proa_value *zero = unpack(call, proa_arg_optional_tensor(call, "zero"), bits, rows, blocks);
    w = proa_dequantize(graph, proa_reshape(graph, w, (proa_dim *[]){rows, blocks, block}, 3),
                        proa_reshape(graph, proa_arg_tensor(call, "scale"), per_block, 3),
                        zero ? proa_reshape(graph, zero, per_block, 3)
                             : proa_scalar(graph, PROA_U8, 1 << (bits - 1)));
    w = proa_slice(graph, proa_reshape(graph, w, (proa_dim *[]){rows, padded}, 2), 1, dims->zero,
                   length, 1);
    return proa_onnx_apply_optional(call, PROA_ADD,
                                    proa_matmul(graph, call->x, proa_swap_last_axes(graph, w)),
                                    proa_arg_optional_tensor(call, "bias"));
}

proa_value *proa_onnx_quantized_gemm(proa_call *call) {
    proa_value *x = proa_transposed_if(call, proa_onnx_ranked(call, "x", 2, 2), "transA");
    proa_value *w = proa_transposed_if(call, proa_onnx_ranked(call, "w", 2, 2), "transB");
    proa_value *sums = proa_integer_matmul(call->graph, x, read_per_axis(call, "x_zero", 1), w,
                                           read_per_axis(call, "w_zero", 0));
    sums = with_bias(call, sums, proa_arg_optional_tensor(call, "bias"));
    proa_value *scale =
        with(call, PROA_MULTIPLY, scale_of_sums(call, 1, 0), proa_arg_real(call, "alpha", 1));
    return proa_arg_given(call, "y_scale") ? requantize(call, sums, scale, 1)
                                           : times(call, sums, scale);
}

static proa_value *real_x(proa_call *call) {
    return proa_dequantize(call->graph, call->x, read_scale(call, "x_scale", 0),
                           read_per_axis(call, "x_zero", 0));
}

proa_value *proa_onnx_quantized_unary(proa_call *call) {
    proa_value *y = apply(call, call->variant, real_x(call));
    return quantize_result(call, y, read_scale(call, "y_scale", 0), 0);
}

/* An op of ONNX's own, between dequantising x and quantising the result. */
static proa_value *on_reals(proa_call *call, proa_translator *translate) {
    proa_value *bytes = call->x, *y = (call->x = real_x(call)) ? translate(call) : NULL;
    call->x = bytes;
    return quantize_result(call, y, read_scale(call, "y_scale", 0), 0);
}

proa_value *proa_onnx_quantized_leaky_relu(proa_call *call) {
    return on_reals(call, proa_onnx_leaky_relu);
}

proa_value *proa_onnx_quantized_average_pool(proa_call *call) {
    if (proa_arg_int(call, "channels_last", 0))
        return PROA_REFUSE(call, "'channels_last' is not supported");
    return on_reals(call, proa_onnx_average_pool);
}

/* Each part comes with its scale and zero point. */
proa_value *proa_onnx_quantized_concat(proa_call *call) {
    proa_graph *graph = call->graph;
    proa_list list = proa_arg_tensors(call, "inputs");
    if (list.count % 3) return PROA_INVALID(call, "the operands do not come in threes");
    if (!proa_arg_given(call, "axis")) return PROA_INVALID(call, "'axis' is missing");
    proa_value **parts = proa_call_values(call, (size_t)list.count / 3);
    proa_value *zero = proa_arg_tensor(call, "y_zero");
    if (proa_call_failed(call)) return NULL;
    for (int i = 0; i < list.count; i += 3)
        parts[i / 3] = proa_dequantize(graph, list.items[i], list.items[i + 1], list.items[i + 2]);
    int axis = proa_call_axis(call, proa_arg_int(call, "axis", 0), list.items[0]->type.rank);
    return proa_quantize(graph, proa_concat(graph, parts, list.count / 3, axis),
                         read_scale(call, "y_scale", 0), zero);
}

proa_value *proa_onnx_quantized_binary(proa_call *call) {
    proa_value *w =
        proa_dequantize(call->graph, proa_arg_tensor(call, "w"), read_scale(call, "w_scale", 0),
                        read_per_axis(call, "w_zero", 0));
    proa_value *y = proa_binary(call->graph, call->variant, real_x(call), w);
    return quantize_result(call, y, read_scale(call, "y_scale", 0), 0);
}

proa_value *proa_onnx_quantized_global_pool(proa_call *call) {
    if (!proa_onnx_ranked(call, "x", 3, PROA_MAX_RANK)) return NULL;
    int64_t axes = (1 << (call->x->type.rank - 2)) - 1;
    axes <<= proa_arg_int(call, "channels_last", 0) ? 1 : 2;
    proa_value *y = proa_reduce(call->graph, real_x(call), axes, PROA_REDUCE_MEAN);
    return quantize_result(call, y, read_scale(call, "y_scale", 0), 0);
}
