#include "library.h"

#include <stdlib.h>
#include <string.h>

#if DNNL_VERSION_MAJOR >= 3
#define REFER(desc) (desc)
#define DESTROY(desc) dnnl_memory_desc_destroy(desc)
#define FROM_TAG dnnl_memory_desc_create_with_tag
#define FROM_STRIDES dnnl_memory_desc_create_with_strides
#define APPEND_UNARY(steps, ...) dnnl_post_ops_append_eltwise(steps, __VA_ARGS__)
#else
#define REFER(desc) (&(desc))
#define DESTROY(desc) (void)(desc)
#define FROM_TAG dnnl_memory_desc_init_by_tag
#define FROM_STRIDES dnnl_memory_desc_init_by_strides
#define APPEND_UNARY(steps, ...) dnnl_post_ops_append_eltwise(steps, 1, __VA_ARGS__)
#endif

/* ---- Formats ---- */

int64_t count_of(const format *f) {
    int64_t count = 1;
    for (int axis = 0; axis < f->rank; axis++) count *= f->sizes[axis];
    return count;
}

bool same_sizes(const format *a, const format *b) {
    return a->rank == b->rank && !memcmp(a->sizes, b->sizes, (size_t)a->rank * sizeof *a->sizes);
}

int block_of(layout l) {
    return l == BLOCKS_OF_8 ? 8 : l == BLOCKS_OF_16 ? 16 : 1;
}

format laid_out(format f, layout l) {
    f.layout = l;
    return f;
}

format with_strides(format f) {
    int64_t stride = 1;
    for (int place = f.rank - 1; place >= 0; place--) {
        int axis = f.layout == ROWS || !place ? place : place == f.rank - 1 ? 1 : place + 1;
        f.strides[axis] = stride;
        stride *= f.sizes[axis];
    }
    return laid_out(f, STRIDED);
}

/* `out` starts as zeros, and stays so for rank 0. */
static dnnl_status_t make(dnnl_memory_desc_t *out, const format *f) {
    static const dnnl_format_tag_t blocked[][2] = {
        {dnnl_aBc8b, dnnl_aBc16b}, {dnnl_aBcd8b, dnnl_aBcd16b}, {dnnl_aBcde8b, dnnl_aBcde16b}};
    if (!f->rank) return dnnl_success;
    if (f->layout == PREFERRED)
        return FROM_TAG(out, f->rank, f->sizes, dnnl_f32, dnnl_format_tag_any);
    if (block_of(f->layout) > 1)
        return FROM_TAG(out, f->rank, f->sizes, dnnl_f32,
                        blocked[f->rank - 3][f->layout - BLOCKS_OF_8]);
    format strided = f->layout == STRIDED ? *f : with_strides(*f);
    return FROM_STRIDES(out, f->rank, f->sizes, dnnl_f32, strided.strides);
}

bool describes(descriptor d, const format *f) {
    dnnl_memory_desc_t desc = {0};
    bool is_same = !make(&desc, f) && dnnl_memory_desc_equal(d, REFER(desc));
    DESTROY(desc);
    return is_same;
}

/* ---- Primitives ---- */

enum { SOURCE, SECOND, BIAS, RESULT, FIRST_PART };

static unsigned normalisation_flags(const task *t) {
    return (t->second.rank ? dnnl_use_scale : 0U) | (t->bias.rank ? dnnl_use_shift : 0U);
}

#if DNNL_VERSION_MAJOR >= 3

static dnnl_status_t create(const task *t, const dnnl_memory_desc_t *descs,
                            const_dnnl_primitive_attr_t attr, dnnl_primitive_desc_t *out) {
    const dnnl_prop_kind_t infer = dnnl_forward_inference;
    const window *w = &t->window;
    descriptor x = descs[SOURCE], second = descs[SECOND], bias = descs[BIAS], y = descs[RESULT];
    switch (t->kind) {
    case dnnl_convolution:
    case dnnl_deconvolution:
        return (t->kind == dnnl_convolution ? dnnl_convolution_forward_primitive_desc_create
                                            : dnnl_deconvolution_forward_primitive_desc_create)(
            out, cpu, infer, t->algorithm, x, second, bias, y, w->stride, w->gaps, w->before,
            w->after, attr);
    case dnnl_pooling:
        return dnnl_pooling_forward_primitive_desc_create(out, cpu, infer, t->algorithm, x, y,
                                                          w->stride, w->size, w->gaps, w->before,
                                                          w->after, attr);
    case dnnl_matmul: return dnnl_matmul_primitive_desc_create(out, cpu, x, second, bias, y, attr);
    case dnnl_binary:
        return dnnl_binary_primitive_desc_create(out, cpu, t->algorithm, x, second, y, attr);
    case dnnl_eltwise:
        return dnnl_eltwise_forward_primitive_desc_create(out, cpu, infer, t->algorithm, x, y,
                                                          t->alpha, t->beta, attr);
    case dnnl_softmax:
        return dnnl_softmax_forward_primitive_desc_create(out, cpu, infer, dnnl_softmax_accurate, x,
                                                          y, t->axis, attr);
    case dnnl_layer_normalization:
        return dnnl_layer_normalization_forward_primitive_desc_create(
            out, cpu, infer, x, y, NULL, t->alpha, normalisation_flags(t), attr);
    case dnnl_resampling:
        return dnnl_resampling_forward_primitive_desc_create(out, cpu, infer, t->algorithm, NULL, x,
                                                             y, attr);
    case dnnl_concat:
        return dnnl_concat_primitive_desc_create(out, cpu, y, t->part_count, t->axis,
                                                 (const descriptor *)descs + FIRST_PART, attr);
    default: return dnnl_reorder_primitive_desc_create(out, x, cpu, y, cpu, attr);
    }
}

#else

static dnnl_status_t create(const task *t, const dnnl_memory_desc_t *descs,
                            const_dnnl_primitive_attr_t attr, dnnl_primitive_desc_t *out) {
    const dnnl_prop_kind_t infer = dnnl_forward_inference;
    const window *w = &t->window;
    descriptor x = descs + SOURCE, second = descs + SECOND, bias = descs + BIAS, y = descs + RESULT;
    union {
        dnnl_convolution_desc_t conv;
        dnnl_pooling_desc_t pool;
        dnnl_matmul_desc_t matmul;
        dnnl_binary_desc_t binary;
        dnnl_eltwise_desc_t unary;
        dnnl_softmax_desc_t softmax;
        dnnl_layer_normalization_desc_t norm;
        dnnl_resampling_desc_t resize;
    } op;
    switch (t->kind) {
    case dnnl_convolution:
    case dnnl_deconvolution:
        TRY((t->kind == dnnl_convolution ? dnnl_dilated_convolution_forward_desc_init
                                         : dnnl_dilated_deconvolution_forward_desc_init)(
            &op.conv, infer, t->algorithm, x, second, bias, y, w->stride, w->gaps, w->before,
            w->after));
        break;
    case dnnl_pooling:
        TRY(dnnl_pooling_forward_desc_init(&op.pool, infer, t->algorithm, x, y, w->stride, w->size,
                                           w->before, w->after));
        break;
    case dnnl_matmul: TRY(dnnl_matmul_desc_init(&op.matmul, x, second, bias, y)); break;
    case dnnl_binary: TRY(dnnl_binary_desc_init(&op.binary, t->algorithm, x, second, y)); break;
    case dnnl_eltwise:
        TRY(dnnl_eltwise_forward_desc_init(&op.unary, infer, t->algorithm, x, t->alpha, t->beta));
        break;
    case dnnl_softmax: TRY(dnnl_softmax_forward_desc_init(&op.softmax, infer, x, t->axis)); break;
    case dnnl_layer_normalization:
        TRY(dnnl_layer_normalization_forward_desc_init(&op.norm, infer, x, NULL, t->alpha,
                                                       normalisation_flags(t)));
        break;
    case dnnl_resampling:
        TRY(dnnl_resampling_forward_desc_init(&op.resize, infer, t->algorithm, NULL, x, y));
        break;
    case dnnl_concat:
        return dnnl_concat_primitive_desc_create(out, y, t->part_count, t->axis, descs + FIRST_PART,
                                                 attr, cpu);
    default: return dnnl_reorder_primitive_desc_create(out, x, cpu, y, cpu, attr);
    }
    return dnnl_primitive_desc_create(out, &op, attr, cpu, NULL);
}

#endif

static dnnl_status_t append_step(dnnl_post_ops_t steps, const step *s) {
    if (!s->operand.rank) return APPEND_UNARY(steps, s->algorithm, s->alpha, s->beta);
    dnnl_memory_desc_t desc = {0};
    dnnl_status_t status = make(&desc, &s->operand);
    if (!status) status = dnnl_post_ops_append_binary(steps, s->algorithm, REFER(desc));
    DESTROY(desc);
    return status;
}

static dnnl_status_t set_attributes(dnnl_primitive_attr_t attr, const task *t) {
    dnnl_post_ops_t steps;
    TRY(dnnl_primitive_attr_set_scratchpad_mode(attr, dnnl_scratchpad_mode_user));
    TRY(dnnl_post_ops_create(&steps));
    dnnl_status_t status = dnnl_success;
    for (int i = 0; i < t->step_count && !status; i++) status = append_step(steps, &t->steps[i]);
    if (!status) status = dnnl_primitive_attr_set_post_ops(attr, steps);
    dnnl_post_ops_destroy(steps);
    return status;
}

dnnl_status_t choose(const task *t, dnnl_primitive_desc_t *out_choice) {
    const format *formats[] = {&t->source, &t->second, &t->bias, &t->result};
    int count = FIRST_PART + t->part_count;
    dnnl_memory_desc_t *descs = calloc((size_t)count, sizeof(dnnl_memory_desc_t));
    if (!descs) return dnnl_out_of_memory;
    dnnl_primitive_attr_t attr = NULL;
    dnnl_status_t status = dnnl_primitive_attr_create(&attr);
    for (int i = 0; i < count && !status; i++)
        status = make(&descs[i], i < FIRST_PART ? formats[i] : &t->parts[i - FIRST_PART]);
    if (!status) status = set_attributes(attr, t);
    if (!status) status = create(t, descs, attr, out_choice);
    dnnl_primitive_attr_destroy(attr);
    for (int i = 0; i < count; i++) DESTROY(descs[i]);
    free(descs);
    return status;
}

descriptor descriptor_of(const_dnnl_primitive_desc_t choice, int role) {
    return dnnl_primitive_desc_query_md(choice, dnnl_query_exec_arg_md, role);
}

bool same_implementation(const_dnnl_primitive_desc_t a, const_dnnl_primitive_desc_t b) {
    const char *names[2];
    return !dnnl_primitive_desc_query(a, dnnl_query_impl_info_str, 0, &names[0]) &&
           !dnnl_primitive_desc_query(b, dnnl_query_impl_info_str, 0, &names[1]) &&
           strcmp(names[0], names[1]) == 0;
}

static dnnl_status_t copy(dnnl_memory_t to, dnnl_memory_t from) {
    descriptor to_desc, from_desc;
    dnnl_primitive_desc_t choice;
    TRY(dnnl_memory_get_memory_desc(to, &to_desc));
    TRY(dnnl_memory_get_memory_desc(from, &from_desc));
    TRY(dnnl_reorder_primitive_desc_create(&choice, from_desc, cpu, to_desc, cpu, NULL));
    dnnl_primitive_t reorder = NULL;
    dnnl_stream_t stream = NULL;
    const dnnl_exec_arg_t arguments[] = {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}};
    dnnl_status_t status = dnnl_primitive_create(&reorder, choice);
    if (!status) status = dnnl_stream_create(&stream, cpu, dnnl_stream_default_flags);
    if (!status) status = dnnl_primitive_execute(reorder, stream, 2, arguments);
    if (!status) status = dnnl_stream_wait(stream);
    dnnl_stream_destroy(stream);
    dnnl_primitive_destroy(reorder);
    dnnl_primitive_desc_destroy(choice);
    return status;
}

dnnl_status_t reorder_now(dnnl_memory_t memory, const format *f, void *elements, bool into_memory) {
    dnnl_memory_desc_t desc = {0};
    dnnl_memory_t other = NULL;
    dnnl_status_t status = make(&desc, f);
    if (!status) status = dnnl_memory_create(&other, REFER(desc), cpu, elements);
    if (!status) status = into_memory ? copy(memory, other) : copy(other, memory);
    dnnl_memory_destroy(other);
    DESTROY(desc);
    return status;
}
