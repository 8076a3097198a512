/* Einstein's summation, as transposes, sums and matrix products taken from left to right. */
#include "ops/indexing.h"
#include "ops/math.h"
#include "ops/support.h"

/* Letters are labels in alphabetical order, capitals first. The axes of an ellipsis come before
 * them, and are aligned at their end. */
enum { FIRST_LETTER = PROA_MAX_RANK, LABELS = FIRST_LETTER + 52 };
_Static_assert(LABELS <= 64, "a set of labels is one word");

typedef uint64_t label_set;

typedef struct term {
    proa_value *value;
    int count, labels[PROA_MAX_RANK];
} term;

static bool has(label_set set, int label) {
    return set >> label & 1;
}

static label_set labels_of(const term *t) {
    label_set set = 0;
    for (int axis = 0; axis < t->count; axis++) set |= (label_set)1 << t->labels[axis];
    return set;
}

/* Returns -1 if there is none. */
static int axis_of(const term *t, int label) {
    int axis = t->count - 1;
    while (axis >= 0 && t->labels[axis] != label) axis--;
    return axis;
}

static bool append(proa_graph *graph, term *t, int label) {
    if (t->count == PROA_MAX_RANK)
        return proa_graph_fail(graph, PROA_UNSUPPORTED, "an einsum needs a rank above %d",
                               PROA_MAX_RANK);
    t->labels[t->count++] = label;
    return true;
}

static void append_all(proa_graph *graph, term *t, label_set set) {
    for (int label = 0; label < LABELS; label++)
        if (has(set, label)) append(graph, t, label);
}

/* ---- The equation ---- */

static int letter_label(char c) {
    if (c >= 'A' && c <= 'Z') return FIRST_LETTER + c - 'A';
    return c >= 'a' && c <= 'z' ? FIRST_LETTER + 26 + c - 'a' : -1;
}

static int count_letters(const char *text) {
    int count = 0;
    for (; *text && *text != ',' && *text != '-' && count <= PROA_MAX_RANK; text++)
        count += letter_label(*text) >= 0;
    return count;
}

/* Returns the text after the term. */
static const char *parse_term(proa_graph *graph, const char *text, int ellipsis_rank, term *t) {
    for (bool has_ellipsis = false;; text++) {
        if (letter_label(*text) >= 0) {
            append(graph, t, letter_label(*text));
        } else if (!has_ellipsis && strncmp(text, "...", 3) == 0) {
            has_ellipsis = true;
            text += 2;
            for (int back = ellipsis_rank; back > 0; back--) append(graph, t, FIRST_LETTER - back);
        } else if (*text != ' ') {
            return text;
        }
    }
}

static bool parse(proa_graph *graph, const char *text, term *terms, int count, term *output) {
    const label_set ellipsis = ((label_set)1 << FIRST_LETTER) - 1;
    label_set seen = 0, repeated = 0;
    for (term *t = terms; t < terms + count; t++) {
        if (t > terms && *text++ != ',') return false;
        text = parse_term(graph, text, t->value->type.rank - count_letters(text), t);
        if (t->count != t->value->type.rank) return false;
        for (int axis = 0; axis < t->count; axis++) {
            repeated |= seen & (label_set)1 << t->labels[axis];
            seen |= (label_set)1 << t->labels[axis];
        }
    }
    if (strncmp(text, "->", 2) == 0)
        text = parse_term(graph, text + 2, __builtin_popcountll(seen & ellipsis), output);
    else
        append_all(graph, output, seen & (ellipsis | ~repeated));
    label_set wanted = labels_of(output);
    return !*text && !(wanted & ~seen) && __builtin_popcountll(wanted) == output->count;
}

/* ---- Steps. A term's value is NULL after an error. ---- */

/* `order` has the term's labels, each once. */
static proa_value *transpose_to(proa_graph *graph, const term *t, const term *order) {
    int64_t axes[PROA_MAX_RANK] = {0};
    for (int axis = 0; axis < order->count; axis++) axes[axis] = axis_of(t, order->labels[axis]);
    return proa_transpose(graph, t->value, axes);
}

static void take_diagonal(proa_graph *graph, term *t, int first, int second) {
    proa_dims *dims = &graph->dims;
    proa_dim *length = t->value->type.dims[first], *shape[PROA_MAX_RANK];
    proa_require(graph, t->value->type.dims[second], PROA_EQUAL, length,
                 "a diagonal is not square");
    int64_t order[PROA_MAX_RANK];
    term rest = {0};
    for (int axis = 0; axis < t->count; axis++) {
        if (axis == first || axis == second) continue;
        order[rest.count] = axis;
        shape[rest.count] = t->value->type.dims[axis];
        append(graph, &rest, t->labels[axis]);
    }
    int last = rest.count;
    order[last] = first;
    order[last + 1] = second;
    shape[last] = proa_dim_mul(dims, length, length);
    append(graph, &rest, t->labels[first]);
    proa_value *flat = proa_reshape(graph, proa_transpose(graph, t->value, order), shape, last + 1);
    proa_span spans[PROA_MAX_RANK];
    for (int axis = 0; axis < last; axis++)
        spans[axis] = (proa_span){dims->zero, shape[axis], dims->one};
    spans[last] = (proa_span){dims->zero, length, proa_dim_linear(dims, length, 1, 1)};
    rest.value = proa_take_spans(graph, flat, spans);
    *t = rest;
}

/* Takes a term's diagonals, and sums it over the labels that are not needed. */
static void shrink(proa_graph *graph, term *t, label_set needed) {
    for (int axis = 0; t->value && axis < t->count; axis++) {
        int twin = axis_of(t, t->labels[axis]);
        if (twin != axis) take_diagonal(graph, t, axis--, twin);
    }
    term kept = {0};
    int64_t summed = 0;
    for (int axis = 0; axis < t->count; axis++)
        if (has(needed, t->labels[axis]))
            append(graph, &kept, t->labels[axis]);
        else
            summed |= 1 << axis;
    kept.value =
        proa_drop_axes(graph, proa_reduce(graph, t->value, summed, PROA_REDUCE_SUM), summed);
    *t = kept;
}

/* Appends those of the set's labels that `like` has, in its order. */
static void append_as_in(proa_graph *graph, term *t, const term *like, label_set set) {
    for (int axis = 0; axis < like->count; axis++)
        if (has(set, like->labels[axis])) append(graph, t, like->labels[axis]);
}

static proa_dim *size_of(const term *t, int label) {
    return t->value->type.dims[axis_of(t, label)];
}

/* [batch..., rows, columns], where each of the last two stands for some labels. */
static proa_value *as_matrices(proa_graph *graph, const term *t, const term *batch,
                               const term *rows, const term *columns) {
    term order = *batch;
    proa_dim *dims[PROA_MAX_RANK + 2];
    for (int axis = 0; axis < batch->count; axis++) dims[axis] = size_of(t, batch->labels[axis]);
    for (int i = 0; i < 2; i++) {
        const term *side = i ? columns : rows;
        proa_dim **size = &dims[batch->count + i];
        *size = graph->dims.one;
        for (const int *label = side->labels; label < side->labels + side->count; label++) {
            append(graph, &order, *label);
            *size = proa_dim_mul(&graph->dims, *size, size_of(t, *label));
        }
    }
    return proa_reshape(graph, transpose_to(graph, t, &order), dims, batch->count + 2);
}

/* The labels that only one of two terms has with a size of 1. */
static label_set stretched_labels(const term *a, const term *b) {
    label_set both = labels_of(a) & labels_of(b), set = 0;
    for (int label = 0; label < LABELS; label++)
        if (has(both, label) &&
            proa_dim_is(size_of(a, label), 1) != proa_dim_is(size_of(b, label), 1))
            set |= (label_set)1 << label;
    return set;
}

/* Only a run may tell that one of two sizes is 1. */
static bool match_sizes(proa_graph *graph, term *a, term *b, const term *shared) {
    proa_type first = a->value->type, second = b->value->type;
    for (const int *label = shared->labels; label < shared->labels + shared->count; label++) {
        proa_dim **sizes[] = {&first.dims[axis_of(a, *label)], &second.dims[axis_of(b, *label)]};
        proa_dim *size = proa_dim_broadcast(&graph->dims, *sizes[0], *sizes[1]);
        for (int i = 0; i < 2; i++) {
            proa_require(graph, *sizes[i], PROA_EQUAL_OR_ONE, size,
                         "an einsum's operands differ in size");
            *sizes[i] = size;
        }
    }
    a->value = proa_broadcast(graph, a->value, first.dims, first.rank);
    b->value = proa_broadcast(graph, b->value, second.dims, second.rank);
    return !graph->error.code;
}

static term contract(proa_graph *graph, term a, term b, label_set needed) {
    shrink(graph, &a, needed | labels_of(&b));
    shrink(graph, &b, needed | labels_of(&a));
    if (graph->error.code) return (term){0};
    label_set stretched = stretched_labels(&a, &b) & ~needed; /* each can be summed by itself */
    shrink(graph, &a, ~stretched);
    shrink(graph, &b, ~stretched);
    if (graph->error.code) return (term){0};

    label_set shared = labels_of(&a) & labels_of(&b);
    term batch = {0}, rows = {0}, depth = {0}, columns = {0};
    append_as_in(graph, &batch, &a, shared & needed);
    append_as_in(graph, &rows, &a, ~shared);
    append_as_in(graph, &depth, &a, shared & ~needed);
    append_as_in(graph, &columns, &b, ~shared);
    if (!match_sizes(graph, &a, &b, &depth)) return (term){0};
    proa_value *left = as_matrices(graph, &a, &batch, &rows, &depth);
    proa_value *right = as_matrices(graph, &b, &batch, &depth, &columns);
    proa_value *product = depth.count ? proa_matmul(graph, left, right)
                                      : proa_binary(graph, PROA_MULTIPLY, left, right);

    term result = batch;
    append_as_in(graph, &result, &a, ~shared);
    append_as_in(graph, &result, &b, ~shared);
    if (graph->error.code) return (term){0};
    proa_dim *dims[PROA_MAX_RANK];
    for (int axis = 0; axis < result.count; axis++)
        dims[axis] = axis < batch.count
                         ? product->type.dims[axis]
                         : size_of(axis < batch.count + rows.count ? &a : &b, result.labels[axis]);
    result.value = proa_reshape(graph, product, dims, result.count);
    return result;
}

proa_value *proa_einsum(proa_graph *graph, const char *equation, proa_value *const *operands,
                        int count) {
    if (count < 1) return proa_graph_fail(graph, PROA_BAD_MODEL, "an einsum has no operands");
    term *terms = proa_graph_alloc(graph, (size_t)count, sizeof *terms), output = {0};
    if (!terms) return NULL;
    for (int i = 0; i < count; i++) terms[i].value = operands[i];
    if (!parse(graph, equation, terms, count, &output))
        return proa_graph_fail(graph, PROA_BAD_MODEL, "the equation '%s' does not fit its operands",
                               equation);
    term result = terms[0];
    for (int i = 1; i < count && !graph->error.code; i++) {
        label_set needed = labels_of(&output);
        for (int later = i + 1; later < count; later++) needed |= labels_of(&terms[later]);
        result = contract(graph, result, terms[i], needed);
    }
    shrink(graph, &result, labels_of(&output));
    return transpose_to(graph, &result, &output);
}
