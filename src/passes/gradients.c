/* Walks back from a value, and has each op's rule build the gradients by its operands. */
#include "passes/gradients.h"

#include "base/numbers.h"
#include "ops/gradients.h"
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/sparse.h"

#include <stdlib.h>
#include <string.h>

typedef struct mark {
    bool varies;          /* with a value that a gradient is wanted by */
    proa_value *gradient; /* so far; NULL is zero */
} mark;

typedef struct walk {
    proa_graph *graph;
    mark *marks; /* by the values' ids */
    int room;
} walk;

/* Makes room for every value so far. */
static bool make_room(walk *w) {
    if (!w->marks || w->graph->value_count > w->room) {
        int room = 2 * w->graph->value_count;
        mark *marks = realloc(w->marks, (size_t)room * sizeof *marks);
        if (!marks) {
            proa_graph_fail_memory(w->graph);
            return false;
        }
        memset(marks + w->room, 0, (size_t)(room - w->room) * sizeof *marks);
        w->marks = marks;
        w->room = room;
    }
    return !w->graph->error.code;
}

/* Integers are flat almost everywhere, unless they hold the bits of floats. */
static bool can_vary(const proa_node *node, const proa_value *result) {
    return !result->is_detached && (proa_is_float(proa_part_dtype(result->type.dtype)) ||
                                    result->type.kind == PROA_KIND_ARRAY || node->op->only_moves);
}

static void mark_variables(walk *w, const proa_node *first) {
    for (const proa_node *node = first; node; node = node->next) {
        bool varies = false;
        for (int i = 0; i < node->operand_count; i++)
            varies |= w->marks[node->operands[i]->id].varies;
        for (int i = 0; varies && i < node->result_count; i++)
            w->marks[node->results[i]->id].varies |= can_vary(node, node->results[i]);
    }
}

/* ---- Sums ---- */

/* Whether a value is zeros, to which scatters have added, as the gradients of gathers are. */
static bool is_scattered(const proa_value *x) {
    const proa_node *node = x->producer;
    if (!node || node->op != &proa_op_scatter || node->attrs.pick.update != PROA_UPDATE_ADD)
        return false;
    const proa_value *base = node->operands[0];
    bool is_spread = base->producer && base->producer->op == &proa_op_broadcast;
    double numbers[PROA_MAX_RANK]; /* a small broadcast has been folded */
    int count =
        proa_known_numbers(is_spread ? base->producer->operands[0] : base, numbers, PROA_MAX_RANK);
    for (int i = 0; i < count; i++)
        if (numbers[i] != 0) return false;
    return count >= 0 || is_scattered(base);
}

/* The same scatters, onto `base` in place of the zeros. */
static proa_value *scatter_onto(proa_graph *graph, proa_value *base, const proa_value *scattered) {
    const proa_node *node = scattered->producer;
    if (is_scattered(node->operands[0])) base = scatter_onto(graph, base, node->operands[0]);
    return proa_scatter_each(graph, base, node->operands + 2, node->operand_count - 2,
                             node->operands[1], (int)node->attrs.pick.axis, PROA_UPDATE_ADD);
}

static void add_gradient(walk *w, const proa_value *x, proa_value *term) {
    proa_graph *graph = w->graph;
    proa_value **sum = &w->marks[x->id].gradient;
    if (!term || !(term = proa_reshape(graph, term, x->type.dims, x->type.rank))) return;
    *sum = !*sum                ? term
           : is_scattered(term) ? scatter_onto(graph, *sum, term)
           : is_scattered(*sum) ? scatter_onto(graph, term, *sum)
                                : proa_binary(graph, PROA_ADD, term, *sum);
}

/* ---- The walk ---- */

static void walk_back(walk *w, const proa_node *last, const proa_node *end);

/* The gradient of a layer's folded form reads nothing from between its steps, so they can be folded
 * later too. A scale's gradient then comes from the filter's, and not from the images. */
static bool walk_folded(walk *w, const proa_value *result) {
    const proa_node *end = w->graph->region->last;
    const proa_value *folded = proa_fold_layer(w->graph, result, true);
    if (!folded || !make_room(w)) return false;
    mark_variables(w, end->next);
    w->marks[folded->id].gradient = w->marks[result->id].gradient;
    walk_back(w, folded->producer, end);
    return true;
}

static void differentiate(walk *w, const proa_node *node, proa_value *outer) {
    proa_graph *graph = w->graph;
    /* Weights come last among the operands, and their gradients are wanted first. */
    for (int i = node->operand_count; i-- && !graph->error.code;) {
        const proa_value *x = node->operands[i];
        if (!w->marks[x->id].varies) continue;
        if (proa_is_complex(x->type.dtype))
            proa_refuse_gradient(graph, "complex numbers");
        else if (!node->op->gradient)
            proa_refuse_gradient(graph, node->op->name);
        else
            add_gradient(w, x, node->op->gradient(graph, node, i, outer));
    }
}

/* From `last` back to the node after `end`. */
static void walk_back(walk *w, const proa_node *last, const proa_node *end) {
    proa_graph *graph = w->graph;
    for (const proa_node *node = last; node != end && !graph->error.code; node = node->previous)
        for (int i = 0; i < node->result_count; i++) {
            const proa_value *result = node->results[i];
            proa_value *outer = w->marks[result->id].gradient;
            if (!outer || result->is_detached) continue;
            const char *origin =
                end ? NULL : proa_graph_printf(graph, "back through %s", node->origin);
            if (origin) graph->origin = origin;
            if (!walk_folded(w, result)) differentiate(w, node, outer);
        }
}

/* ---- Tables ---- */

static bool picks_rows(const proa_value *scattered) {
    for (; is_scattered(scattered); scattered = scattered->producer->operands[0])
        if (scattered->producer->operand_count != 3 || scattered->producer->attrs.pick.axis)
            return false;
    return true;
}

static proa_value *joined(proa_graph *graph, proa_value *part, proa_value *rest) {
    return rest ? proa_concat(graph, (proa_value *[]){part, rest}, 2, 0) : part;
}

static proa_value *as_selected_rows(proa_graph *graph, const proa_value *scattered) {
    const proa_type *table = &scattered->type;
    proa_sparse fields = {PROA_SELECTED_ROWS};
    for (; is_scattered(scattered); scattered = scattered->producer->operands[0]) {
        proa_value *values = scattered->producer->operands[1];
        proa_value *rows = scattered->producer->operands[2];
        proa_type type = *table;
        type.dims[0] = proa_dim_product(&graph->dims, rows->type.dims, rows->type.rank);
        rows = proa_cast(graph, proa_reshape(graph, rows, type.dims, 1), PROA_I64);
        fields.indices = joined(graph, rows, fields.indices);
        fields.values =
            joined(graph, proa_reshape(graph, values, type.dims, type.rank), fields.values);
    }
    fields.indices =
        proa_binary(graph, PROA_REMAINDER, fields.indices, /* some count from the end */
                    proa_dims_vector(graph, PROA_I64, table->dims, 1));
    return proa_sparse_value(graph, &fields, table->dims, table->rank);
}

/* ---- The whole ---- */

static bool require_float(proa_graph *graph, const proa_value *x) {
    if (x->type.kind == PROA_KIND_DENSE && proa_is_float(x->type.dtype)) return true;
    return proa_graph_fail(
        graph, PROA_UNSUPPORTED, "gradients are of and by dense floats, and not %s",
        x->type.sparse ? proa_form_name(x->type.sparse->form) : proa_dtype_name(x->type.dtype));
}

/* Later ops read a computed 16-bit float as the float32 that it was narrowed from. */
static proa_value *as_read(proa_value *x) {
    const proa_instruction *sole = proa_sole_instruction(x->producer);
    return sole && sole->primitive == PROA_NARROW ? x->producer->operands[0] : x;
}

static proa_value *gradient_by(const walk *w, proa_value *x) {
    proa_value *gradient = w->marks[as_read(x)->id].gradient;
    if (!gradient) return proa_zeros_like(w->graph, x);
    gradient = proa_cast(w->graph, gradient, x->type.dtype);
    bool is_table = gradient && x->type.rank > 1 && is_scattered(gradient) && picks_rows(gradient);
    return is_table ? as_selected_rows(w->graph, gradient) : gradient;
}

static void walk_from(walk *w, const proa_value *of, proa_value *const *by, size_t count) {
    proa_graph *graph = w->graph;
    const proa_node *last = graph->region->last;
    const char *origin = graph->origin;
    for (size_t i = 0; i < count; i++) {
        w->marks[as_read(by[i])->id].varies = true;
        as_read(by[i])->uses++; /* lest it be folded away */
    }
    mark_variables(w, graph->region->first);
    if (w->marks[of->id].varies)
        w->marks[of->id].gradient = proa_broadcast(graph, proa_scalar(graph, of->type.dtype, 1),
                                                   of->type.dims, of->type.rank);
    walk_back(w, last, NULL);
    for (size_t i = 0; i < count; i++) as_read(by[i])->uses--;
    graph->origin = origin;
}

bool proa_add_gradients(proa_graph *graph, proa_value *of, proa_value *const *by, size_t count,
                        proa_value **out) {
    require_float(graph, of);
    for (size_t i = 0; i < count && require_float(graph, by[i]); i++)
        if (by[i]->is_constant)
            proa_graph_fail(graph, PROA_BAD_ARGUMENT,
                            "there is no gradient by a constant; make it an input");
    walk w = {graph};
    if (make_room(&w)) {
        walk_from(&w, of, by, count);
        for (size_t i = 0; i < count && !graph->error.code; i++) out[i] = gradient_by(&w, by[i]);
    }
    free(w.marks);
    return !graph->error.code;
}
