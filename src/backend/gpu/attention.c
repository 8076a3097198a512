#include "backend/gpu/kernels.h"

enum { THREADS = 128, WIDEST_HEAD = 128 };
enum { QUERIES, KEYS, VALUES, MASK }; /* the operands; those from MASK on broadcast to the scores */

static const proa_dim *last_dim(const proa_value *value) {
    return value->type.dims[value->type.rank - 1];
}

static bool has_small_heads(const proa_node *node) {
    const proa_dim *widths[] = {last_dim(node->operands[QUERIES]), last_dim(node->results[0])};
    for (int i = 0; i < PROA_COUNT(widths); i++)
        if (!proa_dim_is_constant(widths[i]) || widths[i]->number < 1 ||
            widths[i]->number > WIDEST_HEAD)
            return false;
    return true;
}

static bool prepare_attention(proa_preparation *preparation) {
    static const char *const names[] = {"q", "k", "v", "mask", "keep"};
    const proa_node *node = preparation->node;
    const proa_type *y = &node->results[0]->type;
    int down = y->rank - 2, across = y->rank - 1;
    int64_t depth = last_dim(node->operands[QUERIES])->number, width = y->dims[across]->number;
    /* Wider heads get smaller tiles, to stay within 32 KiB. */
    int64_t widest = proa_max(depth, width);
    int queries = widest <= 64 ? 32 : 16, keys = widest <= 32 ? 64 : widest <= 64 ? 32 : 16;

    proa_gpu_writer w;
    proa_gpu_start(&w, preparation, THREADS);
    w.residents = 3;
    proa_gpu_space bands = proa_gpu_space_of(y, NULL, (1 << across) - 1);
    proa_gpu_step_along(&bands, down, queries);
    proa_gpu_outputs(&w, bands, 1);
    proa_gpu_plain_array(&w, "y", node->operand_count);
    for (int i = 0; i < proa_min(node->operand_count, PROA_COUNT(names)); i++) {
        const proa_type *x = &node->operands[i < MASK ? i : KEYS]->type;
        proa_type frame = *y;
        frame.dims[across] = x->dims[x->rank - 1];
        if (i < MASK) frame.dims[down] = x->dims[x->rank - 2];
        proa_gpu_array(&w, names[i], (proa_gpu_view){i, .frame = &frame});
    }
    proa_gpu_define(&w, "OPERANDS", node->operand_count);
    proa_gpu_define(&w, "QUERIES", queries);
    proa_gpu_define(&w, "KEYS", keys);
    proa_gpu_define(&w, "DEPTH", depth);
    proa_gpu_define(&w, "VALUE_WIDTH", width);
    proa_gpu_dim(&w, "query_count", y->dims[down]);
    proa_gpu_dim(&w, "key_count", last_dim(node->operands[KEYS]));
    proa_gpu_real(&w, "scale", PROA_F32, node->attrs.scale);
    return PROA_GPU_CONCLUDE(&w, "attention", proa_template_attention);
}

PROA_GPU_KERNEL(attention, "attention", PROA_DTYPE(PROA_F32), .accepts = has_small_heads,
                .prepare = prepare_attention, .run = proa_gpu_run);
