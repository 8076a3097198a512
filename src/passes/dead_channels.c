/* Weight decay can leave a channel between two layers with no weights to speak of, on either side.
 * In some trained networks that is most of a layer. Such channels are left out. */
#include "passes/passes.h"

#include <math.h>

#define NEGLIGIBLE 0x1p-60f
#define MODEST 0x1p10f /* the most that a dead channel may hold */

enum {
    GRANULE = 16, /* channels. A part of a vector costs as much as all of it. */
    MOST_CHANNELS = 1 << 14
};

/* A constant as [outer, channels, inner]. */
typedef struct sliced {
    const proa_value *value;
    int axis;
    int64_t outer, channels, inner;
} sliced;

static sliced along(const proa_value *constant, int axis) {
    sliced s = {constant, axis, 1, constant->type.dims[axis]->number, 1};
    for (int i = 0; i < constant->type.rank; i++)
        if (i != axis) *(i < axis ? &s.outer : &s.inner) *= constant->type.dims[i]->number;
    return s;
}

static const float *run_of(const sliced *s, int64_t outer, int64_t channel) {
    return (const float *)s->value->data + (outer * s->channels + channel) * s->inner;
}

static bool is_within(const sliced *s, int64_t channel, float limit) {
    for (int64_t outer = 0; outer < s->outer; outer++)
        for (int64_t i = 0; i < s->inner; i++)
            if (!(fabsf(run_of(s, outer, channel)[i]) <= limit)) return false;
    return true;
}

/* The size of each output's largest weight or bias. */
static const float *largest_terms(proa_graph *graph, const proa_node *layer) {
    sliced s = along(layer->operands[1], layer->op != &proa_op_conv);
    const float *bias = layer->operand_count > 2 ? layer->operands[2]->data : NULL;
    float *largest = proa_graph_alloc(graph, (size_t)s.channels, sizeof *largest);
    for (int64_t c = 0; largest && bias && c < s.channels; c++) largest[c] = fabsf(bias[c]);
    for (int64_t outer = 0; largest && outer < s.outer; outer++)
        for (int64_t c = 0; c < s.channels; c++)
            for (int64_t i = 0; i < s.inner; i++) {
                float size = fabsf(run_of(&s, outer, c)[i]);
                if (size > largest[c]) largest[c] = size;
            }
    return largest;
}

/* Whether an input's weights vanish beside 1, and beside the largest term of their outputs. */
static bool is_drowned(const sliced *inputs, int64_t input, const float *largest) {
    bool is_conv = inputs->axis == 1;
    for (int64_t outer = 0; outer < inputs->outer; outer++)
        for (int64_t i = 0; i < inputs->inner; i++) {
            float limit = fabsf(run_of(inputs, outer, input)[i]) / NEGLIGIBLE;
            if (!(limit <= 1 && limit <= largest[is_conv ? outer : i])) return false;
        }
    return true;
}

static proa_value *without(proa_graph *graph, const sliced *s, const bool *is_dead, int64_t dead) {
    proa_type type = s->value->type;
    type.dims[s->axis] = proa_dim_constant(&graph->dims, s->channels - dead);
    proa_value *kept = proa_add_blank_constant(graph, &type);
    float *to = kept ? kept->data : NULL;
    for (int64_t outer = 0; kept && outer < s->outer; outer++)
        for (int64_t channel = 0; channel < s->channels; channel++)
            for (int64_t i = 0; !is_dead[channel] && i < s->inner; i++)
                *to++ = run_of(s, outer, channel)[i];
    return kept;
}

/* It keeps a modest operand so. */
static bool is_activation(const proa_value *x) {
    static const proa_primitive tame[] = {PROA_CLAMP,     PROA_GELU,    PROA_GELU_TANH, PROA_SWISH,
                                          PROA_HARDSWISH, PROA_SIGMOID, PROA_TANH};
    const proa_instruction *clamp = proa_made_by(x, PROA_CLAMP);
    if (clamp && !(clamp->alpha <= MODEST && clamp->beta >= -MODEST)) return false;
    for (int i = 0; i < PROA_COUNT(tame); i++)
        if (proa_made_by(x, tame[i])) return x->uses == 1;
    return false;
}

static proa_value *prune(proa_graph *graph, proa_node *second, void *unused) {
    (void)unused;
    if (!proa_is_dense_layer(second) || !is_activation(second->operands[0])) return NULL;
    const proa_node *activation = second->operands[0]->producer;
    const proa_node *first = proa_private_producer(activation->operands[0], second->op);
    if (!proa_is_dense_layer(first) || first->operand_count < 3 ||
        first->stream != second->stream || activation->stream != second->stream)
        return NULL;
    bool is_conv = second->op == &proa_op_conv, is_dead[MOST_CHANNELS];
    sliced made = along(first->operands[1], !is_conv), bias = along(first->operands[2], 0);
    sliced read = along(second->operands[1], is_conv);
    if (made.channels > MOST_CHANNELS) return NULL;
    int64_t dead = 0;
    const float *largest = NULL;
    for (int64_t c = 0; c < made.channels; c++) {
        bool is_fixed = is_within(&made, c, NEGLIGIBLE) && is_within(&bias, c, MODEST);
        if (is_fixed && !largest && !(largest = largest_terms(graph, second))) return NULL;
        dead += is_dead[c] = is_fixed && is_drowned(&read, c, largest);
    }
    int64_t kept = proa_round_up(proa_max(made.channels - dead, 1), GRANULE);
    if (kept >= made.channels) return NULL;
    for (int64_t c = 0; made.channels - dead < kept; is_dead[c++] = false) dead -= is_dead[c];

    proa_value *operands[] = {first->operands[0], without(graph, &made, is_dead, dead),
                              without(graph, &bias, is_dead, dead)};
    graph->origin = first->origin;
    operands[0] = proa_build(graph, first->op, operands, 3, &first->attrs);
    operands[0] = proa_apply(graph, activation->chain->code[0], operands);
    graph->origin = second->origin;
    operands[1] = without(graph, &read, is_dead, dead);
    operands[2] = second->operands[second->operand_count - 1];
    return proa_build(graph, second->op, operands, second->operand_count, &second->attrs);
}

void proa_remove_dead_channels(proa_graph *graph) {
    proa_rewrite(graph, prune, NULL);
}
