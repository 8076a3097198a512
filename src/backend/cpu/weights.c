#include "backend/cpu/weights.h"

#include "backend/cpu/crossed.h"
#include "backend/cpu/narrow.h"
#include "base/numbers.h"
#include "ops/math.h"

#include <math.h>
#include <string.h>

/* ---- Choosing ---- */

/* The costs are of a row's products, and then of narrowing it and scaling its sums, in cycles with
 * 8 lanes. Only the fixed cost stays the same with more or fewer. */
static proa_slab_form best_form(proa_preparation *preparation, int64_t depth, int64_t columns,
                                bool fits_bytes) {
    const proa_node *node = preparation->node;
    const proa_isa *isa = proa_isa_of(node);
    bool is_exact = proa_is_exact(node);
    int64_t size = depth * columns, plain = size / 16;
    int64_t rest = depth * 2 / 5 + columns / 3 + 20 * isa->lanes / 8;
    int64_t pairs = size / 27 + rest,
            quads = isa->guard_quads ? size / 34 + rest * 3 / 2 + 20 : size / 54 + rest;
    if (!isa->gemm_pairs || !(is_exact || node->results[0]->type.place->is_fast)) pairs = plain;
    if (isa->gemm_quads && is_exact && fits_bytes && quads < proa_min(pairs, plain))
        return PROA_QUADS;
    if (is_exact ? pairs < plain
                 : pairs + pairs / 16 < plain && !proa_is_sensitive(preparation->store, node))
        return PROA_PAIRS;
    return !is_exact && proa_is_worth_crossing(node, depth, columns) ? PROA_CROSSED : PROA_PLAIN;
}

bool proa_is_worth_twinning(const proa_isa *isa, int64_t columns, int64_t run) {
    return isa->gemm_twinned && run >= 2 && run % 2 == 0 && 2 * columns <= isa->widest_panel &&
           (columns <= isa->lanes ||
            proa_round_up(2 * columns, isa->lanes) < 2 * proa_round_up(columns, isa->lanes));
}

proa_packed proa_start_weights(proa_preparation *preparation, int64_t depth, int64_t columns,
                               int64_t run) {
    const proa_node *node = preparation->node;
    const proa_isa *isa = proa_isa_of(node);
    /* An exact product's form waits for its weights. */
    bool is_plain =
        run < isa->lanes ||
        (!proa_is_exact(node) && best_form(preparation, depth, columns, true) == PROA_PLAIN);
    bool is_twinned = is_plain && proa_is_worth_twinning(isa, columns, run);
    if (is_plain && !is_twinned) return proa_packed_in_store(preparation, depth, columns);
    float *memory =
        PROA_NEW(&preparation->store->drafts, float, (size_t)proa_packed_size(isa, depth, columns));
    if (!memory) return (proa_packed){0};
    proa_packed b = proa_packed_at(isa, depth, columns, memory);
    b.is_draft = true, b.is_twinned = is_twinned;
    return b;
}

/* ---- Measuring ---- */

/* 0 for what is next to nothing. */
static float size_of(float sum_of_squares, int64_t count) {
    float mean = sum_of_squares / (float)count;
    return mean < PROA_SMALLEST_SIZE * PROA_SMALLEST_SIZE ? 0 : sqrtf(mean);
}

/* Finds sizes such that b[k][j] / (of_rows[k] * of_columns[j]) is about 1. Returns false if that
 * would hide something: a sparse matrix, such as a bank of filters, must keep small sums small. */
static bool measure(const proa_packed *b, const proa_sizes *s, float *work) {
    int64_t width = proa_round_up(b->columns, b->isa->lanes), tiny = 0, live = 0;
    proa_range all = {0, b->depth};
    PROA_EACH_PANEL_ROW (b, all, k, x, first, count)
        for (int64_t j = 0; j < count; j++) s->of_columns[first + j] += x[j] * x[j];
    for (int64_t j = 0; j < width; j++) {
        if (!isfinite(s->of_columns[j])) return false;
        work[j] = proa_inverse_size(s->of_columns[j] = size_of(s->of_columns[j], b->depth));
        live += work[j] != 0;
    }
    float *squares = work + width;
    PROA_EACH_PANEL_ROW (b, all, k, x, first, count) {
        float sums[4] = {0};
        for (int64_t j = 0; j < count; j += 4)
            for (int i = 0; i < 4; i++) {
                float y = x[j + i] * work[first + j + i];
                sums[i] += y * y;
            }
        squares[k] += (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    for (int64_t k = 0; k < b->depth; k++) s->of_rows[k] = size_of(squares[k], proa_max(live, 1));
    PROA_EACH_PANEL_ROW (b, all, k, x, first, count) {
        int few = 0;
        for (int64_t j = 0; j < count; j++)
            few += 64 * fabsf(x[j]) < s->of_rows[k] * s->of_columns[first + j];
        tiny += few;
    }
    return 4 * tiny < live * b->depth;
}

/* ---- Keeping ---- */

static bool keep_plain(proa_preparation *preparation, proa_packed *b) {
    proa_packed kept = proa_packed_in_store(preparation, b->depth, b->columns);
    if (!kept.panels) return false;
    memcpy(kept.panels, b->panels,
           (size_t)proa_packed_size(b->isa, b->depth, b->columns) * sizeof(float));
    *b = kept;
    return true;
}

static bool keep_twinned(proa_preparation *preparation, proa_packed *b) {
    proa_packed kept = proa_packed_in_store(preparation, b->depth / 2, 2 * b->columns);
    if (!kept.panels) return false;
    PROA_EACH_PANEL_ROW (b, ((proa_range){0, b->depth}), k, x, first, width)
        for (int64_t j = 0; j < b->columns; j++) kept.panels[proa_twin_at(b, k, j)] = x[j];
    b->panels = kept.panels;
    b->bias = memcpy(kept.bias, b->bias, (size_t)b->columns * sizeof(float));
    b->is_draft = false;
    return true;
}

/* Whether x is rounded to unsigned bytes, as after a quantised ReLU. */
static bool is_unsigned(const proa_value *x) {
    const proa_chain *chain = x->producer ? x->producer->chain : NULL;
    if (!chain || chain->length < 2) return false;
    const proa_instruction *clamp = &chain->code[chain->length - 2], *last = clamp + 1;
    return clamp->primitive == PROA_CLAMP && clamp->alpha >= 0 && clamp->beta >= 0 &&
           last->primitive == PROA_ROUND && last->x == chain->input_count + chain->length - 2;
}

bool proa_finish_weights(proa_preparation *preparation, proa_packed *b) {
    if (!b->is_draft) return true;
    if (b->is_twinned) return keep_twinned(preparation, b);
    proa_store *store = preparation->store;
    bool exact = proa_is_exact(preparation->node);
    int64_t width = proa_round_up(b->columns, b->isa->lanes);
    float *work = PROA_NEW(&store->drafts, float, (size_t)(4 * width + b->depth));
    proa_sizes s = {proa_store_allocate(store, (size_t)(b->depth + b->isa->lanes) * sizeof(float)),
                    work};
    if (!work || !s.of_rows) return false;
    work += width;
    for (int64_t k = 0; exact && k < b->depth; k++) s.of_rows[k] = 1;
    for (int64_t j = 0; exact && j < width; j++) s.of_columns[j] = 1;
    proa_slab_form f = b->keeps_integers ? PROA_PAIRS
                                         : best_form(preparation, b->depth, b->columns,
                                                     exact && proa_fits_bytes(b));
    if (f == PROA_PLAIN || (!exact && !measure(b, &s, work))) return keep_plain(preparation, b);

    bool is_crossed = f == PROA_CROSSED;
    if (is_crossed) proa_settle_crossed_sizes(b, &s);

    proa_cut cut =
        proa_cut_at_most(b->depth, (f == PROA_QUADS ? 4 : 2) * (int64_t)b->isa->lanes,
                         is_crossed ? PROA_LONGEST_CROSSED_ROW : PROA_LONGEST_NARROW_ROW);
    proa_slabs *r = proa_store_allocate(store, sizeof *r + (size_t)cut.pieces * sizeof(proa_slab));
    float *bias = proa_store_allocate(store, (size_t)width * sizeof(float));
    if (!r || !bias) return false;
    *r = (proa_slabs){f, exact, s.of_rows, cut.pieces, b->isa->narrow_rows, b->isa->gemm_pairs};
    if (is_crossed) r->narrow = b->isa->balance_rows, r->multiply = b->isa->gemm_crossed;
    if (f == PROA_QUADS) r->narrow = b->isa->quad_rows, r->multiply = b->isa->gemm_quads;
    r->has_unsigned_rows = f == PROA_QUADS && is_unsigned(preparation->node->operands[0]);
    for (int64_t i = 0; i < cut.pieces; i++) {
        r->at[i].rows = proa_piece(&cut, i);
        if (is_crossed        ? !proa_cross_slab(store, b, &s, &r->at[i])
            : f == PROA_QUADS ? !proa_quad_slab(store, b, &r->at[i])
                              : !proa_pair_slab(store, b, &s, !exact, &r->at[i], work))
            return false;
    }
    memcpy(bias, b->bias, (size_t)width * sizeof(float));
    b->panels = r->at->panels, b->bias = bias;
    b->is_draft = false, b->slabs = r;
    return true;
}

/* Or is made of such values, by so many steps that keep most zeros. */
static bool is_rectified(const proa_value *x, int steps) {
    const proa_node *node = x->producer;
    if (!node) return false;
    const proa_instruction *last = node->chain ? &node->chain->code[node->chain->length - 1] : NULL;
    if (last) return last->primitive == PROA_CLAMP && last->alpha == 0;
    return steps && node->op->only_moves &&
           is_rectified(node->operands[node->operand_count - 1], steps - 1);
}

bool proa_finish_layer(proa_preparation *preparation, proa_packed *b) {
    if (!proa_finish_weights(preparation, b)) return false;
    b->expects_zeros = b->slabs && b->slabs->form == PROA_CROSSED && b->isa->gemm_skipping &&
                       b->columns % b->isa->panel == 0 &&
                       is_rectified(preparation->node->operands[0], 3);
    return true;
}

bool proa_keep_weight_matrix(proa_preparation *preparation, proa_packed *b) {
    const proa_node *node = preparation->node;
    const proa_value *a = node->operands[0], *weights = node->operands[1];
    bool is_conv = node->op == &proa_op_conv;
    int64_t depth = weights->type.dims[is_conv]->number;
    int64_t columns = weights->type.dims[!is_conv]->number;
    bool is_adjacent = proa_dim_is(a->storage.strides[is_conv ? 1 : a->type.rank - 1], 1);
    *b = proa_start_weights(preparation, depth, columns, is_adjacent ? depth : 1);
    if (!b->panels) return false;
    int64_t strides[2] = {is_conv ? 1 : columns, is_conv ? depth : 1};
    proa_pack_rows(b, (proa_range){0, depth}, weights->data, strides);
    proa_copy_bias(node, NULL, (proa_range){0, columns}, b->bias);
    proa_absorb_weights(preparation);
    return proa_finish_layer(preparation, b);
}
