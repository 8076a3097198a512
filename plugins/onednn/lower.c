/* From nodes to primitives. Convolutions choose their layouts, the ops between them keep those, and
 * elementwise ops become post-ops of what they follow. Should a run bring sizes that oneDNN does
 * not compute as proa does, such as an empty operand, proa's reference kernel takes that node. */
#include "claims.h"
#include "program.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_ARGUMENTS = 4 + MOST_STEPS };

typedef struct tensor {
    format format;                 /* with the layout in which it is made */
    buffer *buffers[LAYOUT_COUNT]; /* the others are copies, made when they are first wanted */
    constant *constant;
} tensor;

typedef struct builder {
    program *p;
    const network *net;
    const int64_t *dims;
    tensor *tensors; /* one for each value */
} builder;

static tensor *operand_of(const builder *b, const op *o, int index) {
    return &b->tensors[o->values[index]];
}

static tensor *result_of(const builder *b, const op *o) {
    return operand_of(b, o, o->operand_count);
}

static bool exists(const tensor *t) {
    return t->constant || t->buffers[t->format.layout];
}

/* In rows, with axes of size 1 before it. */
static format lifted(const tensor *t, int rank) {
    format f = {rank};
    for (int axis = 0, added = rank - t->format.rank; axis < rank; axis++)
        f.sizes[axis] = axis < added ? 1 : t->format.sizes[axis - added];
    return f;
}

static bool is_padded(const format *f) {
    return f->sizes[1] % block_of(f->layout);
}

/* Only convolutions are quick with channels that do not fill their last block. */
static format unpadded(const tensor *t) {
    return is_padded(&t->format) ? laid_out(t->format, CHANNELS_LAST) : t->format;
}

/* ---- Calls ---- */

/* NULL if oneDNN has no implementation. */
static dnnl_primitive_desc_t find(builder *b, const task *t) {
    dnnl_primitive_desc_t choice = NULL;
    dnnl_status_t status = b->p->status ? b->p->status : choose(t, &choice);
    if (status != dnnl_unimplemented && status != dnnl_invalid_arguments) b->p->status = status;
    return status ? NULL : choice;
}

static void add_copy(builder *b, argument from, const format *source, buffer *to,
                     const format *result) {
    dnnl_primitive_desc_t choice = find(b, &(task){dnnl_reorder, *source, .result = *result});
    if (choice)
        add_primitive(b->p, choice, (argument[]){from, {DNNL_ARG_TO, to}}, 2);
    else if (!b->p->status)
        b->p->status = dnnl_unimplemented;
}

/* Anything but a constant has its own sizes in `as`, or else is taken from rows. */
static argument use(builder *b, int role, tensor *t, const format *as) {
    if (t->constant)
        return (argument){role, .constant = t->constant,
                          .view = as->layout == STRIDED ? *as : with_strides(laid_out(*as, ROWS))};
    format wanted = laid_out(t->format, as->layout < LAYOUT_COUNT ? as->layout : ROWS);
    buffer **copy = &t->buffers[wanted.layout];
    if (!*copy)
        add_copy(b, (argument){DNNL_ARG_FROM, t->buffers[t->format.layout]}, &t->format,
                 *copy = add_buffer(b->p, -1), &wanted);
    return (argument){role, *copy};
}

static buffer *define(builder *b, tensor *t, layout l) {
    t->format.layout = l;
    return t->buffers[l] = add_buffer(b->p, -1);
}

/* ---- Post-ops ---- */

static bool commutes(dnnl_alg_kind_t algorithm) {
    return algorithm != dnnl_binary_sub && algorithm != dnnl_binary_div;
}

/* The elementwise ops that follow a primitive. */
typedef struct tail {
    tensor *operands[MOST_STEPS], *results[MOST_STEPS];
} tail;

/* Whether a post-op can read it: a whole tensor, a number, or one number for each channel. */
static bool can_follow(const task *t, const format *operand) {
    int64_t count = count_of(operand);
    bool is_per_channel = t->kind == dnnl_convolution && operand->sizes[1] == count;
    /* In rows it is a matrix product, which in oneDNN 2 can lose track of the batch. */
    if (t->kind == dnnl_convolution && t->result.layout == ROWS) return false;
    return !is_padded(&t->result) &&
           (same_sizes(operand, &t->result) || count == 1 || is_per_channel);
}

/* oneDNN 2 runs all the unary post-ops of one algorithm with the first one's numbers. */
static bool clashes(const task *t, const step *s) {
    for (const step *old = t->steps; old < t->steps + t->step_count; old++)
        if (old->algorithm == s->algorithm && (old->alpha != s->alpha || old->beta != s->beta))
            return true;
    return false;
}

/* Adds a step for the one reader of a value, if it can be a post-op. Returns that op. */
static const op *add_step(const builder *b, task *t, tail *after, const tensor *x) {
    const value *v = &b->net->values[x - b->tensors];
    if (v->uses != 1 || v->reader < 0 || t->step_count == MOST_STEPS) return NULL;
    const op *o = &b->net->ops[v->reader];
    kind k = kind_of(o->node, b->dims);
    if ((k != UNARY && k != BINARY) || !same_sizes(&result_of(b, o)->format, &t->result))
        return NULL;
    step s = step_of(o->node);
    if (clashes(t, &s)) return NULL;
    if (k == BINARY) {
        proa_step_info info = host->step(o->node, 0);
        bool is_first = operand_of(b, o, info.x) == x;
        tensor *other = operand_of(b, o, is_first ? info.y : info.x);
        s.operand = lifted(other, t->result.rank);
        if (!exists(other) || !(is_first || commutes(s.algorithm)) || !can_follow(t, &s.operand))
            return NULL;
        if (same_sizes(&s.operand, &t->result)) s.operand.layout = t->result.layout;
        if (s.operand.layout != ROWS && other->format.rank != t->result.rank) return NULL;
        after->operands[t->step_count] = other;
    }
    after->results[t->step_count] = result_of(b, o);
    t->steps[t->step_count++] = s;
    return o;
}

/* Takes as many post-ops as leave the implementation the same, since the one that takes them all is
 * a very slow one. */
static void take_post_ops(builder *b, task *t, tail *after, const tensor *y,
                          dnnl_primitive_desc_t *choice) {
    for (const op *o; (o = add_step(b, t, after, y));) y = result_of(b, o);
    for (; t->step_count; t->step_count--) {
        dnnl_primitive_desc_t fused = find(b, t);
        bool is_as_quick = fused && same_implementation(fused, *choice);
        dnnl_primitive_desc_destroy(is_as_quick ? *choice : fused);
        if (!is_as_quick) continue;
        *choice = fused;
        return;
    }
}

/* Adds the primitive that makes `y`. Returns false if there is none. The arguments have room for
 * those that are added here. */
static bool add_task(builder *b, task *t, argument *arguments, int count, tensor *y, bool fuses) {
    dnnl_primitive_desc_t choice = find(b, t);
    if (!choice) return false;
    tail after = {0};
    if (fuses) take_post_ops(b, t, &after, y, &choice);
    for (int i = 0; fuses && i < t->step_count; i++) {
        if (after.operands[i])
            arguments[count++] = use(b, DNNL_ARG_ATTR_MULTIPLE_POST_OP(i) | DNNL_ARG_SRC_1,
                                     after.operands[i], &t->steps[i].operand);
        y->buffers[y->format.layout] = add_buffer(b->p, -1); /* it is done, and no call reads it */
        y = after.results[i];
    }
    arguments[count++] = (argument){DNNL_ARG_DST, define(b, y, t->result.layout)};
    add_primitive(b->p, choice, arguments, count);
    return true;
}

/* For a primitive with one operand, whose layout the result keeps. */
static bool add_unary_task(builder *b, task *t, tensor *x, tensor *y) {
    t->result = laid_out(y->format, t->source.layout);
    return add_task(b, t, (argument[MOST_ARGUMENTS]){use(b, DNNL_ARG_SRC, x, &t->source)}, 1, y,
                    false);
}

/* ---- Products ---- */

static layout preferred_layout(const_dnnl_primitive_desc_t choice, int role, format f) {
    for (f.layout = ROWS; f.layout < LAYOUT_COUNT; f.layout++)
        if (describes(descriptor_of(choice, role), &f)) return f.layout;
    return CHANNELS_LAST;
}

/* oneDNN's filters are [groups, outputs, inputs, window...], with no first axis for one group. */
static format filter_view(const format *filter, int64_t groups, bool is_transposed) {
    format f = {filter->rank + (groups > 1), {groups}};
    int first = groups > 1;
    memcpy(f.sizes + first, filter->sizes, (size_t)filter->rank * sizeof *f.sizes);
    f.sizes[first] /= groups;
    format view = f = with_strides(f);
    for (int i = 0; is_transposed && i < 2; i++) {
        view.sizes[first + i] = f.sizes[first + 1 - i];
        view.strides[first + i] = f.strides[first + 1 - i];
    }
    return view;
}

static bool lower_conv(builder *b, const op *o, bool is_transposed) {
    tensor *x = operand_of(b, o, 0), *filter = operand_of(b, o, 1), *y = result_of(b, o);
    format view = filter_view(&filter->format, integer_of(o->node, "groups"), is_transposed);
    task t = {is_transposed ? dnnl_deconvolution : dnnl_convolution,
              .source = laid_out(x->format, PREFERRED),
              .second = laid_out(view, PREFERRED),
              .result = laid_out(y->format, PREFERRED),
              .algorithm = is_transposed ? dnnl_deconvolution_direct : dnnl_convolution_direct,
              .window = window_of(o->node, b->dims)};
    if (o->operand_count > 2) t.bias = (format){1, {y->format.sizes[1]}};
    dnnl_primitive_desc_t probe = find(b, &t);
    if (!probe) return false;
    t.source.layout = preferred_layout(probe, DNNL_ARG_SRC, t.source);
    t.result.layout = preferred_layout(probe, DNNL_ARG_DST, t.result);
    dnnl_primitive_desc_destroy(probe);

    argument arguments[MOST_ARGUMENTS] = {use(b, DNNL_ARG_SRC, x, &t.source),
                                          use(b, DNNL_ARG_WEIGHTS, filter, &view)};
    if (t.bias.rank) arguments[2] = use(b, DNNL_ARG_BIAS, operand_of(b, o, 2), &t.bias);
    /* A transposed convolution keeps its name when it runs post-ops an element at a time. */
    return add_task(b, &t, arguments, o->operand_count, y, !is_transposed);
}

static bool add_product(builder *b, task *t, tensor *const *factors, tensor *y, bool fuses) {
    int rank = y->format.rank;
    t->kind = dnnl_matmul;
    t->source = lifted(factors[0], rank);
    t->second = laid_out(lifted(factors[1], rank), factors[1]->constant ? PREFERRED : ROWS);
    t->result = lifted(y, rank);
    if (factors[2]) t->bias = lifted(factors[2], rank);
    argument arguments[MOST_ARGUMENTS] = {use(b, DNNL_ARG_SRC, factors[0], &t->source),
                                          use(b, DNNL_ARG_WEIGHTS, factors[1], &t->second)};
    if (factors[2]) arguments[2] = use(b, DNNL_ARG_BIAS, factors[2], &t->bias);
    return add_task(b, t, arguments, factors[2] ? 3 : 2, y, fuses);
}

static bool lower_matmul(builder *b, const op *o) {
    tensor *factors[] = {operand_of(b, o, 0), operand_of(b, o, 1),
                         o->operand_count > 2 ? operand_of(b, o, 2) : NULL};
    return add_product(b, &(task){0}, factors, result_of(b, o), true);
}

static bool add_softmax(builder *b, tensor *x, int axis, tensor *y) {
    return add_unary_task(b, &(task){dnnl_softmax, laid_out(x->format, ROWS), .axis = axis}, x, y);
}

static bool lower_attention(builder *b, const op *o) {
    tensor *q = operand_of(b, o, 0), *k = operand_of(b, o, 1), *y = result_of(b, o);
    int last = y->format.rank - 1;
    format keys = lifted(k, last + 1);
    tensor scores = {lifted(q, last + 1)};
    for (int axis = 0; axis <= last; axis++)
        if (axis == last || (axis < last - 1 && keys.sizes[axis] != 1))
            scores.format.sizes[axis] = keys.sizes[axis];
    tensor weights = scores;
    double scale[PROA_MAX_RANK];
    host->reals(o->node, "scale", scale);
    task scaled = {.steps = {{dnnl_eltwise_linear, (float)scale[0]}}, .step_count = 1};
    return add_product(b, &scaled, (tensor *[3]){q, k}, &scores, false) &&
           add_softmax(b, &scores, last, &weights) &&
           add_product(b, &(task){0}, (tensor *[3]){&weights, operand_of(b, o, 2)}, y, true);
}

/* ---- Other arithmetic ---- */

/* An axis at a time, which keeps the sums short and so accurate. */
static bool lower_average(builder *b, const op *o) {
    tensor *from = operand_of(b, o, 0), *y = result_of(b, o), stages[3];
    for (int axis = 2; axis < y->format.rank; axis++) {
        task t = {dnnl_pooling, unpadded(from), .algorithm = dnnl_pooling_avg_exclude_padding,
                  .window = {.size = {1, 1, 1}, .stride = {1, 1, 1}}};
        t.window.size[axis - 2] = t.window.stride[axis - 2] =
            t.source.sizes[axis] / y->format.sizes[axis];
        stages[axis - 2] = (tensor){t.source};
        tensor *to = axis == y->format.rank - 1 ? y : &stages[axis - 2];
        to->format.sizes[axis] = y->format.sizes[axis];
        if (!add_unary_task(b, &t, from, to)) return false;
        from = to;
    }
    return true;
}

/* oneDNN is quick where the first operand has the result's shape, and the second its layout. */
static bool lower_binary(builder *b, const op *o) {
    proa_step_info info = host->step(o->node, 0);
    tensor *first = operand_of(b, o, info.x), *second = operand_of(b, o, info.y);
    tensor *y = result_of(b, o);
    task t = {dnnl_binary, .result = y->format, .algorithm = step_of(o->node).algorithm};
    if (commutes(t.algorithm) && !same_sizes(&first->format, &y->format)) {
        second = first;
        first = operand_of(b, o, info.y);
    }
    t.source = lifted(first, y->format.rank);
    t.second = lifted(second, y->format.rank);
    bool is_number = count_of(&t.second) == 1;
    if (same_sizes(&first->format, &y->format) &&
        (is_number || second->constant || second->format.rank == y->format.rank)) {
        layout l = unpadded(first).layout;
        if (!is_number && t.second.sizes[1] % block_of(l)) l = CHANNELS_LAST;
        t.source.layout = t.result.layout = l;
        t.second.layout = is_number ? ROWS : l;
    }
    argument arguments[MOST_ARGUMENTS] = {use(b, DNNL_ARG_SRC_0, first, &t.source),
                                          use(b, DNNL_ARG_SRC_1, second, &t.second)};
    return add_task(b, &t, arguments, 2, y, true);
}

static bool lower_layer_norm(builder *b, const op *o) {
    tensor *y = result_of(b, o);
    format matrix = {2, {1, 1}};
    int64_t first = integer_of(o->node, "axis");
    for (int axis = 0; axis < y->format.rank; axis++)
        matrix.sizes[axis >= first] *= y->format.sizes[axis];
    format vector = {1, {matrix.sizes[1]}};
    double epsilon[PROA_MAX_RANK];
    host->reals(o->node, "epsilon", epsilon);
    task t = {dnnl_layer_normalization, matrix, .result = matrix, .alpha = (float)epsilon[0]};
    argument arguments[MOST_ARGUMENTS] = {use(b, DNNL_ARG_SRC, operand_of(b, o, 0), &matrix)};
    for (int i = 1; i < o->operand_count; i++) {
        *(i == 1 ? &t.second : &t.bias) = vector;
        arguments[i] =
            use(b, i == 1 ? DNNL_ARG_SCALE : DNNL_ARG_SHIFT, operand_of(b, o, i), &vector);
    }
    return add_task(b, &t, arguments, o->operand_count, y, false);
}

/* ---- Moving elements ---- */

static bool lower_concat(builder *b, const op *o) {
    int count = o->operand_count;
    format *parts = program_own(b->p, (size_t)count, sizeof *parts);
    argument *arguments = program_own(b->p, (size_t)count + 1, sizeof *arguments);
    if (!parts || !arguments) return false;
    layout l = operand_of(b, o, 0)->format.layout;
    for (int i = 0; i < count; i++)
        if (operand_of(b, o, i)->format.sizes[1] % block_of(l)) l = CHANNELS_LAST;
    for (int i = 0; i < count; i++) {
        parts[i] = laid_out(operand_of(b, o, i)->format, l);
        arguments[i] = use(b, DNNL_ARG_MULTIPLE_SRC + i, operand_of(b, o, i), &parts[i]);
    }
    task t = {dnnl_concat, .result = laid_out(result_of(b, o)->format, l),
              .axis = (int)integer_of(o->node, "axis"), .parts = parts, .part_count = count};
    return add_task(b, &t, arguments, count, result_of(b, o), false);
}

static bool lower_reshape(builder *b, const op *o) {
    tensor *y = result_of(b, o);
    argument x = use(b, DNNL_ARG_SRC, operand_of(b, o, 0), &y->format);
    y->buffers[ROWS] = x.buffer;
    y->constant = x.constant;
    return true;
}

/* A transpose or a slice is a copy of the operand's rows, seen with other strides. */
static bool lower_view(builder *b, const op *o) {
    tensor *x = operand_of(b, o, 0), *y = result_of(b, o);
    format rows = with_strides(laid_out(x->format, ROWS)), view = laid_out(y->format, STRIDED);
    int64_t order[PROA_MAX_RANK], start[PROA_MAX_RANK] = {0}, offset = 0;
    bool permutes = host->integers(o->node, "order", b->dims, order) > 0;
    host->integers(o->node, "start", b->dims, start);
    for (int axis = 0; axis < view.rank; axis++) {
        view.strides[axis] = rows.strides[permutes ? order[axis] : axis];
        offset += start[axis] * rows.strides[axis];
    }
    argument arguments[MOST_ARGUMENTS] = {use(b, DNNL_ARG_FROM, x, &view)};
    arguments->offset = (size_t)offset * sizeof(float);
    return add_task(b, &(task){dnnl_reorder, view, .result = y->format}, arguments, 1, y, false);
}

/* ---- Each node ---- */

static bool lower_by_kind(builder *b, const op *o) {
    tensor *x = operand_of(b, o, 0), *y = result_of(b, o);
    task t = {.source = unpadded(x)};
    switch (kind_of(o->node, b->dims)) {
    case UNFIT: return false;
    case CONV: return lower_conv(b, o, false);
    case CONV_TRANSPOSE: return lower_conv(b, o, true);
    case MATMUL: return lower_matmul(b, o);
    case ATTENTION: return lower_attention(b, o);
    case AVERAGE: return lower_average(b, o);
    case BINARY: return lower_binary(b, o);
    case SOFTMAX: return add_softmax(b, x, (int)integer_of(o->node, "axis"), y);
    case LAYER_NORM: return lower_layer_norm(b, o);
    case CONCAT: return lower_concat(b, o);
    case RESHAPE: return lower_reshape(b, o);
    case TRANSPOSE:
    case SLICE: return lower_view(b, o);
    case POOL:
        t.kind = dnnl_pooling;
        t.algorithm = pooling_of(o->node);
        t.window = window_of(o->node, b->dims);
        break;
    case RESIZE:
        t.kind = dnnl_resampling;
        t.algorithm = dnnl_resampling_nearest;
        break;
    case UNARY: {
        step s = step_of(o->node);
        t = (task){dnnl_eltwise, t.source, .algorithm = s.algorithm, s.alpha, s.beta};
    }
    }
    return add_unary_task(b, &t, x, y);
}

static void lower_plainly(builder *b, const op *o) {
    argument *arguments = program_own(b->p, (size_t)o->operand_count + 1, sizeof *arguments);
    if (!arguments) return;
    for (int i = 0; i < o->operand_count; i++) {
        format rows = laid_out(operand_of(b, o, i)->format, ROWS);
        arguments[i] = use(b, DNNL_ARG_SRC, operand_of(b, o, i), &rows);
    }
    arguments[o->operand_count].buffer = define(b, result_of(b, o), ROWS);
    add_reference(b->p, o->node, b->dims, arguments, o->operand_count + 1);
}

static void lower_op(builder *b, const op *o) {
    tensor *y = result_of(b, o);
    if (!count_of(&y->format)) define(b, y, ROWS);
    if (exists(y)) return;
    bool has_empty_operand = false;
    for (int i = 0; i < o->operand_count; i++)
        has_empty_operand |= !count_of(&operand_of(b, o, i)->format);
    if (has_empty_operand || !lower_by_kind(b, o)) lower_plainly(b, o);
}

/* An output is made where it belongs, unless that memory is already some other port's. */
static void deliver(builder *b, tensor *y, int port) {
    format rows = laid_out(y->format, ROWS);
    if (!count_of(&rows)) return;
    argument from = use(b, DNNL_ARG_FROM, y, &rows);
    if (from.buffer && from.buffer->port < 0)
        from.buffer->port = port;
    else
        add_copy(b, from, &rows, add_buffer(b->p, port), &rows);
}

void lower(program *p, const network *net, const int64_t *dims) {
    const proa_subgraph *subgraph = net->subgraph;
    tensor *tensors = calloc((size_t)net->value_count, sizeof *tensors);
    builder b = {p, net, dims, tensors};
    if (!tensors) {
        p->status = dnnl_out_of_memory;
        return;
    }
    for (int i = 0; i < net->value_count; i++) {
        const value *v = &net->values[i];
        proa_value_info info = host->value(v->node, v->index, dims);
        tensors[i] = (tensor){{info.rank ? info.rank : 1, {1}}, .constant = v->constant};
        memcpy(tensors[i].format.sizes, info.shape, (size_t)info.rank * sizeof *info.shape);
    }
    for (int i = 0; i < subgraph->input_count; i++)
        tensors[find_value(net, subgraph->inputs[i])].buffers[ROWS] = add_buffer(p, i);
    for (int i = 0; i < subgraph->node_count && !p->status; i++) lower_op(&b, &net->ops[i]);
    for (int i = 0; i < subgraph->output_count && !p->status; i++)
        deliver(&b, &tensors[find_value(net, subgraph->outputs[i])], subgraph->input_count + i);
    free(tensors);
}
