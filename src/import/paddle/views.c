/* Paddle's ops whose results share memory with their operands, or with each other. */
#include "import/views.h"
#include "import/paddle/rules.h"

#include <inttypes.h>

/* ---- Views ---- */

static proa_value *view_of_x(proa_call *call, proa_dim *offset, proa_value *view) {
    proa_call_alias(call, (proa_alias){.base.operand = "x", .offset = offset});
    return view;
}

proa_value *proa_pd_view_shape(proa_call *call) {
    proa_dims *dims = call->dims;
    proa_dim *shape[PROA_MAX_RANK];
    int rank = proa_arg_dims(call, "dims", shape), open = 0;
    while (open < rank && !proa_dim_is(shape[open], -1)) open++;
    if (open < rank) {
        shape[open] = dims->one;
        shape[open] =
            proa_dim_div(dims, count_of(call, call->x), proa_dim_product(dims, shape, rank));
    }
    return view_of_x(call, dims->zero, proa_reshape(call->graph, call->x, shape, rank));
}

proa_value *proa_pd_view_slice(proa_call *call) {
    proa_dims *dims = call->dims;
    const proa_type *type = &call->x->type;
    int64_t begin = proa_arg_int(call, "begin_idx", 0), end = proa_arg_int(call, "end_idx", 0);
    proa_call_axis(call, 0, type->rank);
    if (begin < 0 || begin >= end)
        PROA_INVALID(call, "a view cannot have the rows from %" PRId64 " up to %" PRId64, begin,
                     end);
    if (proa_call_failed(call)) return NULL;
    proa_require(call->graph, type->dims[0], PROA_AT_LEAST, proa_dim_constant(dims, end),
                 "the tensor has too few rows for the view");
    proa_dim *row = proa_dim_product(dims, type->dims + 1, type->rank - 1);
    return view_of_x(call, proa_dim_linear(dims, row, begin, 0),
                     proa_slice(call->graph, call->x, 0, proa_dim_constant(dims, begin),
                                proa_dim_constant(dims, end - begin), 1));
}

/* The last axis grows or shrinks with the size of an element. */
proa_value *proa_pd_view_dtype(proa_call *call) {
    proa_dims *dims = call->dims;
    proa_type type = call->x->type;
    type.dtype = proa_pd_dtype(call, type.dtype);
    int64_t from = (int64_t)proa_dtype_size(call->x->type.dtype);
    int64_t to = (int64_t)proa_dtype_size(type.dtype);
    int last = from == to ? -1 : proa_call_axis(call, -1, type.rank);
    if (proa_call_failed(call)) return NULL;
    if (last >= 0) {
        proa_dim *bytes = proa_dim_linear(dims, type.dims[last], from, 0);
        type.dims[last] = proa_dim_div(dims, bytes, proa_dim_constant(dims, to));
        proa_require(call->graph, bytes, PROA_EQUAL, proa_dim_linear(dims, type.dims[last], to, 0),
                     "the bytes of the last axis do not make whole elements");
    }
    proa_view whole = proa_whole_view(call->graph, call->x);
    proa_view view = proa_view_inside(call->graph, &whole, dims->zero, &type);
    return view_of_x(call, dims->zero, proa_read_view(call->graph, call->x, &view));
}

/* ---- Fused buffers ---- */

enum { PAGE_BYTES = 4096 }; /* Paddle's alignment on a CPU */

/* The elements that a chunk takes, with its padding. */
static proa_dim *padded_count(proa_call *call, proa_dim *count, proa_dtype dtype) {
    proa_dims *dims = call->dims;
    int64_t alignment = proa_arg_int(call, "align_size", -1);
    int64_t size = proa_arg_int(call, "size_of_dtype", -1);
    if (!proa_arg_int(call, "use_align", 1)) return count;
    if (alignment <= 0) alignment = PAGE_BYTES;
    if (size == -1) size = (int64_t)proa_dtype_size(dtype);
    if (size < 1 || size > PROA_MAX_DIM || alignment > PROA_MAX_DIM) {
        PROA_INVALID(call, "elements of %" PRId64 " bytes cannot be aligned to %" PRId64, size,
                     alignment);
        return count;
    }
    proa_dim *blocks = proa_dim_div(dims, proa_dim_linear(dims, count, size, alignment - 1),
                                    proa_dim_constant(dims, alignment));
    return proa_dim_div(dims, proa_dim_linear(dims, blocks, alignment, 0),
                        proa_dim_constant(dims, size));
}

/* `chunks` hold the inputs, and are set to the outputs. What Paddle leaves unwritten is zero. */
static proa_value *coalesce(proa_call *call, proa_value **chunks, int count, bool is_in_place) {
    proa_graph *graph = call->graph;
    proa_value **pieces = proa_call_values(call, 2 * (size_t)count);
    if (!chunks || !pieces || proa_call_failed(call)) return NULL;
    proa_dtype dtype = proa_pd_dtype(call, chunks[0]->type.dtype);
    bool copies = proa_arg_int(call, "copy_data", 0), sets = proa_arg_int(call, "set_constant", 0);
    bool persists = proa_arg_int(call, "persist_output", 0) && !sets;
    double constant = (float)proa_arg_real(call, "constant", 0);
    double filler = sets && !copies ? constant : 0;
    proa_dim *offset = call->dims->zero;
    for (int i = 0; i < count; i++) {
        const proa_type *type = &chunks[i]->type;
        proa_dim *own = count_of(call, chunks[i]), *padded = padded_count(call, own, dtype);
        proa_dim *padding = proa_dim_sub(call->dims, padded, own);
        proa_require(graph, own, PROA_AT_LEAST, call->dims->one, "an input is empty");
        if (!copies && !(persists && is_in_place)) {
            proa_value *held = persists ? proa_call_held(call, (proa_item){.index = i}) : NULL;
            chunks[i] = held ? proa_reshape(graph, held, type->dims, type->rank)
                             : filled(call, dtype, filler, type->dims, type->rank);
        }
        if (chunks[i] && chunks[i]->type.dtype != dtype)
            PROA_INVALID(call, "input %d is %s, but the buffer is %s", i,
                         proa_dtype_name(chunks[i]->type.dtype), proa_dtype_name(dtype));
        pieces[2 * i] = chunks[i];
        pieces[2 * i + 1] = filled(call, dtype, filler, &padding, 1);
        proa_alias alias = {.view.index = i, .base.result = 1, .offset = offset};
        proa_call_alias(call, alias);
        alias.view.operand = "inputs";
        if (is_in_place) proa_call_alias(call, alias);
        offset = proa_dim_add(call->dims, offset, padded);
        if (proa_call_failed(call)) return NULL;
    }
    call->more_results[1] = proa_join_pieces(graph, pieces, 2 * count);
    return NULL;
}

/* The variant says whether the inputs themselves move into the buffer. */
proa_value *proa_pd_coalesce_tensor(proa_call *call) {
    proa_list inputs = proa_arg_tensors(call, "inputs");
    proa_value **chunks = proa_call_results(call, inputs.count);
    for (int i = 0; chunks && i < inputs.count; i++) chunks[i] = inputs.items[i];
    return coalesce(call, chunks, inputs.count, call->variant);
}

/* A legacy input may have no value yet, and then two attributes give its shape. */
proa_value *proa_pd_legacy_coalesce_tensor(proa_call *call) {
    const proa_slot *inputs = proa_find_slot(call->op->operands, call->op->operand_count, "Input");
    int count = inputs ? (int)proa_min((int64_t)inputs->count, PROA_MAX_LIST + 1) : 0;
    proa_value **chunks = proa_call_results(call, count);
    proa_dim **ranks = NULL, **shapes = NULL;
    int rank_count = proa_pd_many_dims(call, "concated_ranks", &ranks);
    int64_t left = proa_pd_many_dims(call, "concated_shapes", &shapes);
    for (int i = 0; chunks && i < count && !proa_call_failed(call); i++) {
        int64_t rank = i < rank_count ? ranks[i]->number : -1;
        bool is_stated = shapes && rank >= 0 && rank <= left;
        chunks[i] = proa_call_held(call, (proa_item){"_inputs", .index = i});
        if (!chunks[i] && (!is_stated || proa_arg_int(call, "copy_data", 0)))
            return PROA_INVALID(call, "'%s' is read before it has a value", inputs->variables[i]);
        if (!chunks[i])
            chunks[i] = filled(call, proa_pd_dtype(call, PROA_F32), 0, shapes, (int)rank);
        if (is_stated) shapes += rank, left -= rank;
    }
    return coalesce(call, chunks, count, false);
}

/* ---- Ops that compute nothing ---- */

/* The tensors become one. It lies where the oldest did, and holds what the newest did. */
proa_value *proa_pd_share_var(proa_call *call) {
    proa_list inputs = proa_arg_tensors(call, "inputs");
    proa_item oldest = {"inputs"}, newest = oldest, item = oldest;
    for (; item.index < inputs.count; item.index++) {
        if (proa_call_birth(call, item) < proa_call_birth(call, oldest)) oldest = item;
        if (proa_call_birth(call, item) >= proa_call_birth(call, newest)) newest = item;
    }
    for (item.index = 0; item.index < inputs.count; item.index++)
        if (item.index != oldest.index)
            proa_call_alias(
                call, (proa_alias){item, oldest, call->dims->zero, item.index == newest.index});
    return inputs.count ? inputs.items[newest.index] : NULL;
}

/* It names variables as its results only to order other ops, and they keep their values. */
proa_value *proa_pd_legacy_nop(proa_call *call) {
    const proa_slot *set = proa_find_slot(call->op->results, call->op->result_count, "Out");
    proa_list inputs = proa_arg_tensors(call, "inputs");
    proa_value **results = proa_call_results(call, set && set->count ? (int64_t)set->count : 1);
    for (int i = 0; results && i < call->results.count; i++)
        if (!(results[i] = proa_call_held(call, (proa_item){.index = i})))
            results[i] = inputs.items[i % inputs.count];
    return NULL;
}
