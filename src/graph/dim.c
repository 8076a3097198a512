#include "graph/dim.h"

#include <inttypes.h>
#include <string.h>

/* ---- Arithmetic that saturates ---- */

static int64_t add(int64_t a, int64_t b, bool *overflow) {
    int64_t sum;
    if (!__builtin_add_overflow(a, b, &sum)) return sum;
    *overflow = true;
    return a < 0 ? INT64_MIN : INT64_MAX;
}

static int64_t multiply(int64_t a, int64_t b, bool *overflow) {
    int64_t product;
    if (!__builtin_mul_overflow(a, b, &product)) return product;
    *overflow = true;
    return (a < 0) != (b < 0) ? INT64_MIN : INT64_MAX;
}

static int64_t divide(int64_t a, int64_t b, bool *overflow) {
    if (b == 0 || b == -1) return multiply(a, b, overflow);
    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): it loses track of a negated divisor */
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int64_t scale_by_bits(int64_t a, int64_t bits, bool *overflow) {
    double scale;
    memcpy(&scale, &bits, sizeof scale);
    double product = (double)a * scale;
    if (product > -0x1p63 && product < 0x1p63) return (int64_t)product;
    *overflow = true;
    return INT64_MAX;
}

/* The value of any dim but a symbol, given those of its terms. */
static int64_t apply(const proa_dim *dim, const int64_t *terms, bool *overflow) {
    int64_t value = dim->kind == PROA_DIM_SUM ? dim->number : 1;
    switch (dim->kind) {
    case PROA_DIM_SUM:
        for (int i = 0; i < dim->term_count; i++)
            value = add(value, multiply(terms[i], dim->terms[i].weight, overflow), overflow);
        break;
    case PROA_DIM_PRODUCT:
        for (int i = 0; i < dim->term_count; i++) value = multiply(value, terms[i], overflow);
        break;
    case PROA_DIM_QUOTIENT: return divide(terms[0], terms[1], overflow);
    case PROA_DIM_GROUP: return terms[0];
    case PROA_DIM_MIN: return proa_min(terms[0], terms[1]);
    case PROA_DIM_MAX: return proa_max(terms[0], terms[1]);
    case PROA_DIM_BROADCAST: return terms[0] == 1 ? terms[1] : terms[0];
    case PROA_DIM_SCALED: return scale_by_bits(terms[0], dim->number, overflow);
    case PROA_DIM_SYMBOL: break;
    }
    return value;
}

bool proa_dim_evaluate(const proa_dim *dim, const int64_t *symbols, int64_t *values) {
    bool overflow = false;
    int64_t terms[PROA_MAX_TERMS] = {0};
    for (int i = 0; i < dim->term_count; i++) terms[i] = values[dim->terms[i].dim->index];
    values[dim->index] =
        dim->kind == PROA_DIM_SYMBOL ? symbols[dim->number] : apply(dim, terms, &overflow);
    return !overflow;
}

bool proa_dims_evaluate(const proa_dims *dims, const int64_t *symbols, int64_t *values) {
    bool fits = true;
    for (int i = 0; i < dims->count; i++) fits &= proa_dim_evaluate(dims->all[i], symbols, values);
    return fits;
}

const int64_t *proa_typical_sizes(const proa_dims *dims, proa_heap *heap) {
    enum { TYPICAL_SIZE = 256 };
    int64_t *symbols = PROA_NEW(heap, int64_t, (size_t)dims->symbol_count);
    int64_t *sizes = PROA_NEW(heap, int64_t, (size_t)dims->count);
    if (!symbols || !sizes) return NULL;
    for (int i = 0; i < dims->symbol_count; i++) symbols[i] = TYPICAL_SIZE;
    proa_dims_evaluate(dims, symbols, sizes);
    return sizes;
}

/* ---- Interning ---- */

static proa_dim *fail(proa_dims *dims, proa_code code, const char *message) {
    if (!dims->error->code) proa_fail(dims->error, code, "%s", message);
    return dims->one;
}

static proa_dim *too_large(proa_dims *dims) {
    return fail(dims, PROA_BAD_MODEL, "a size is too large");
}

static void set_bounds(proa_dim *dim) {
    int64_t low[PROA_MAX_TERMS] = {0}, high[PROA_MAX_TERMS] = {0};
    bool any_negative = false;
    for (int i = 0; i < dim->term_count; i++) {
        const proa_dim *term = dim->terms[i].dim;
        bool falls = dim->terms[i].weight < 0 || (dim->kind == PROA_DIM_QUOTIENT && i == 1);
        low[i] = falls ? term->most : term->least;
        high[i] = falls ? term->least : term->most;
        any_negative |= term->least < 0;
    }
    bool monotonic = true, low_overflows = false, high_overflows = false;
    if (dim->kind == PROA_DIM_PRODUCT) monotonic = !any_negative;
    if (dim->kind == PROA_DIM_QUOTIENT)
        monotonic = high[1] > 0 && (!any_negative || low[1] == high[1]);
    dim->least = apply(dim, low, &low_overflows);
    dim->most = apply(dim, high, &high_overflows);
    if (!monotonic || low_overflows) dim->least = INT64_MIN;
    if (!monotonic || high_overflows) dim->most = INT64_MAX;
    if (dim->kind == PROA_DIM_SYMBOL) dim->least = 0, dim->most = PROA_MAX_DIM;
    if (dim->kind == PROA_DIM_BROADCAST)
        dim->least = proa_min(low[0], low[1]), dim->most = proa_max(high[0], high[1]);
}

/* There are as many buckets as the largest power of two that is not above the count. */
static proa_dim **bucket_of(const proa_dims *dims, const proa_dim *dim) {
    const uint64_t mixer = 0x9E3779B97F4A7C15U;
    uint64_t hash = ((uint64_t)dim->number * 8 + dim->kind) * mixer;
    for (const proa_term *t = dim->terms; t < dim->terms + dim->term_count; t++)
        hash = ((hash + (uint64_t)t->dim->index) * mixer + (uint64_t)t->weight) * mixer;
    return &dims->buckets[hash >> 32 & (INT32_MAX >> __builtin_clz((unsigned)dims->count))];
}

static bool enter(proa_dims *dims, proa_dim *dim) {
    size_t count = (size_t)dims->count;
    bool rehash = !((count + 1) & count);
    proa_dim **all = proa_heap_grow(dims->heap, dims->all, count, sizeof(proa_dim *));
    proa_dim **buckets = rehash ? PROA_NEW(dims->heap, proa_dim *, count + 1) : dims->buckets;
    if (!all || !buckets) return false;
    dims->all = all;
    dims->buckets = buckets;
    all[dim->index = dims->count++] = dim;
    for (int i = rehash ? 0 : dim->index; i < dims->count; i++) {
        proa_dim **bucket = bucket_of(dims, all[i]);
        all[i]->next_in_bucket = *bucket;
        *bucket = all[i];
    }
    return true;
}

static proa_dim *intern_in_parts(proa_dims *dims, proa_dim_kind kind, int64_t number,
                                 const proa_term *terms, int count);

static proa_dim *intern(proa_dims *dims, proa_dim_kind kind, int64_t number, const proa_term *terms,
                        int count) {
    if (count > PROA_MAX_TERMS) return intern_in_parts(dims, kind, number, terms, count);
    proa_dim key = {.kind = kind, .number = number, .terms = terms, .term_count = count};
    size_t bytes = (size_t)count * sizeof *terms;
    for (proa_dim *dim = dims->count ? *bucket_of(dims, &key) : NULL; dim;
         dim = dim->next_in_bucket)
        if (dim->kind == kind && dim->number == number && dim->term_count == count &&
            memcmp(dim->terms, terms, bytes) == 0)
            return dim;

    proa_dim *dim = PROA_NEW(dims->heap, proa_dim, 1);
    proa_term *copy = PROA_NEW(dims->heap, proa_term, (size_t)count);
    if (dim && copy) {
        *dim = key;
        dim->terms = memcpy(copy, terms, bytes);
        dim->stage = kind == PROA_DIM_SYMBOL ? dims->last_stage : 0;
        for (int i = 0; i < count; i++) dim->stage = (int)proa_max(dim->stage, terms[i].dim->stage);
        set_bounds(dim);
        if (enter(dims, dim)) return dim;
    }
    return fail(dims, PROA_NO_MEMORY, "out of memory");
}

/* The oldest terms become one. Such a dim is no longer canonical, which costs only a check. */
static proa_dim *intern_in_parts(proa_dims *dims, proa_dim_kind kind, int64_t number,
                                 const proa_term *terms, int count) {
    proa_term part = {intern(dims, kind, 0, terms, PROA_MAX_TERMS), 1}, rest[PROA_MAX_TERMS + 1];
    count -= PROA_MAX_TERMS;
    memcpy(rest, terms + PROA_MAX_TERMS, (size_t)count * sizeof *rest);
    rest[count] = (proa_term){intern(dims, PROA_DIM_GROUP, 0, &part, 1), 1};
    return intern(dims, kind, number, rest, count + 1);
}

static proa_dim *intern_pair(proa_dims *dims, proa_dim_kind kind, proa_dim *a, proa_dim *b) {
    bool swap = kind != PROA_DIM_QUOTIENT && a->index > b->index;
    return intern(dims, kind, 0, (proa_term[]){{swap ? b : a, 1}, {swap ? a : b, 1}}, 2);
}

static const proa_term no_terms[1];

proa_dim *proa_dim_constant(proa_dims *dims, int64_t number) {
    return intern(dims, PROA_DIM_SUM, number, no_terms, 0);
}

proa_dim *proa_dim_symbol(proa_dims *dims) {
    return intern(dims, PROA_DIM_SYMBOL, dims->symbol_count++, no_terms, 0);
}

proa_code proa_dims_init(proa_dims *dims, proa_heap *heap, proa_error *error) {
    *dims = (proa_dims){.heap = heap, .error = error};
    dims->zero = proa_dim_constant(dims, 0);
    dims->one = proa_dim_constant(dims, 1);
    return error->code;
}

/* ---- Sums and products ---- */

/* number + the sum of weight * term, or number * the product of the terms; sorted by index. */
typedef struct expansion {
    int64_t number;
    int count;
    proa_term terms[2 * PROA_MAX_TERMS];
} expansion;

static void insert_term(expansion *e, proa_term term) {
    int at = e->count++;
    for (; at > 0 && e->terms[at - 1].dim->index > term.dim->index; at--)
        e->terms[at] = e->terms[at - 1];
    e->terms[at] = term;
}

static bool remove_term(expansion *e, const proa_dim *dim, int64_t *out_weight) {
    for (int i = 0; i < e->count; i++) {
        if (e->terms[i].dim != dim) continue;
        *out_weight = e->terms[i].weight;
        memmove(&e->terms[i], &e->terms[i + 1], (size_t)(--e->count - i) * sizeof e->terms[0]);
        return true;
    }
    return false;
}

static void add_to_sum(expansion *sum, proa_dim *dim, int64_t scale, bool *overflow) {
    if (dim->kind == PROA_DIM_SUM) {
        sum->number = add(sum->number, multiply(dim->number, scale, overflow), overflow);
        for (const proa_term *t = dim->terms; t < dim->terms + dim->term_count; t++)
            add_to_sum(sum, t->dim, multiply(t->weight, scale, overflow), overflow);
        return;
    }
    int64_t weight = 0;
    remove_term(sum, dim, &weight);
    weight = add(weight, scale, overflow);
    if (weight) insert_term(sum, (proa_term){dim, weight});
}

static proa_dim *intern_sum(proa_dims *dims, const expansion *sum) {
    if (sum->count == 1 && sum->number == 0 && sum->terms[0].weight == 1) return sum->terms[0].dim;
    return intern(dims, PROA_DIM_SUM, sum->number, sum->terms, sum->count);
}

static proa_dim *combine(proa_dims *dims, proa_dim *a, int64_t a_scale, proa_dim *b,
                         int64_t b_scale) {
    expansion sum = {0};
    bool overflow = false;
    add_to_sum(&sum, a, a_scale, &overflow);
    add_to_sum(&sum, b, b_scale, &overflow);
    return overflow ? too_large(dims) : intern_sum(dims, &sum);
}

proa_dim *proa_dim_linear(proa_dims *dims, proa_dim *a, int64_t scale, int64_t offset) {
    return combine(dims, a, scale, dims->one, offset);
}

proa_dim *proa_dim_add(proa_dims *dims, proa_dim *a, proa_dim *b) {
    return combine(dims, a, 1, b, 1);
}

proa_dim *proa_dim_sub(proa_dims *dims, proa_dim *a, proa_dim *b) {
    return combine(dims, a, 1, b, -1);
}

/* The greatest common divisor, or 1 where that would not be a positive int64. */
static int64_t common_divisor(int64_t a, int64_t b) {
    if (a == INT64_MIN || b == INT64_MIN || (!a && !b)) return 1;
    for (int64_t rest; b; a = b, b = rest) rest = a % b;
    return a < 0 ? -a : a;
}

static void add_to_product(proa_dims *dims, expansion *product, proa_dim *dim, bool *overflow) {
    if (dim->kind == PROA_DIM_SUM) {
        int64_t common = dim->number;
        for (int i = 0; i < dim->term_count; i++)
            common = common_divisor(common, dim->terms[i].weight);
        product->number = multiply(product->number, common, overflow);
        if (proa_dim_is_constant(dim)) return;
        expansion rest = {.number = dim->number / common, .count = dim->term_count};
        for (int i = 0; i < rest.count; i++)
            rest.terms[i] = (proa_term){dim->terms[i].dim, dim->terms[i].weight / common};
        dim = intern_sum(dims, &rest);
    }
    if (dim->kind != PROA_DIM_PRODUCT)
        insert_term(product, (proa_term){dim, 1});
    else
        for (int i = 0; i < dim->term_count; i++) insert_term(product, dim->terms[i]);
}

static proa_dim *intern_product(proa_dims *dims, const expansion *product) {
    proa_dim *factors = product->count == 0 ? dims->one
                        : product->count == 1
                            ? product->terms[0].dim
                            : intern(dims, PROA_DIM_PRODUCT, 0, product->terms, product->count);
    return proa_dim_linear(dims, factors, product->number, 0);
}

proa_dim *proa_dim_mul(proa_dims *dims, proa_dim *a, proa_dim *b) {
    if (a == dims->one || b == dims->one) return a == dims->one ? b : a;
    expansion product = {.number = 1};
    bool overflow = false;
    add_to_product(dims, &product, a, &overflow);
    add_to_product(dims, &product, b, &overflow);
    return overflow ? too_large(dims) : intern_product(dims, &product);
}

proa_dim *proa_dim_product(proa_dims *dims, proa_dim *const *factors, int count) {
    proa_dim *product = dims->one;
    for (int i = 0; i < count; i++) product = proa_dim_mul(dims, product, factors[i]);
    return product;
}

/* ---- Quotients ---- */

static bool has_constant_divisor(const proa_dim *dim) {
    return dim->kind == PROA_DIM_QUOTIENT && proa_dim_is_constant(dim->terms[1].dim) &&
           dim->terms[1].dim->number > 0;
}

/* Whole multiples of the divisor come out, and (a / m + b) / n becomes (a + m b) / (m n), so that
 * a side that is halved twice and one that is quartered are the same dim. */
static proa_dim *divide_by_constant(proa_dims *dims, proa_dim *a, int64_t divisor) {
    expansion sum = {0}, whole = {0}, rest = {0};
    bool overflow = false;
    add_to_sum(&sum, a, 1, &overflow);
    whole.number = divide(sum.number, divisor, &overflow);
    rest.number = sum.number % divisor + (sum.number % divisor < 0 ? divisor : 0);
    for (const proa_term *t = sum.terms; t < sum.terms + sum.count; t++) {
        bool divides = t->weight % divisor == 0;
        insert_term(divides ? &whole : &rest,
                    (proa_term){t->dim, t->weight / (divides ? divisor : 1)});
    }
    if (rest.count == 0) return intern_sum(dims, &whole);

    const proa_dim *inner = rest.terms[0].dim;
    proa_dim *quotient;
    if (rest.count == 1 && rest.terms[0].weight == 1 && has_constant_divisor(inner) &&
        divisor < INT32_MAX && inner->terms[1].dim->number < INT32_MAX) {
        int64_t first = inner->terms[1].dim->number;
        quotient = divide_by_constant(
            dims, proa_dim_linear(dims, inner->terms[0].dim, 1, first * rest.number),
            first * divisor);
    } else {
        quotient = intern_pair(dims, PROA_DIM_QUOTIENT, intern_sum(dims, &rest),
                               proa_dim_constant(dims, divisor));
    }
    return proa_dim_add(dims, intern_sum(dims, &whole), quotient);
}

proa_dim *proa_dim_div(proa_dims *dims, proa_dim *a, proa_dim *b) {
    expansion top = {.number = 1}, bottom = {.number = 1}, left = {0};
    bool overflow = false;
    add_to_product(dims, &top, a, &overflow);
    add_to_product(dims, &bottom, b, &overflow);
    if (overflow) return too_large(dims);
    if (top.number == 0 || bottom.number == 0) return dims->zero;

    int64_t common = common_divisor(top.number, bottom.number), weight;
    if (bottom.number < 0) common = -common;
    top.number = divide(top.number, common, &overflow);
    left.number = divide(bottom.number, common, &overflow);
    if (overflow) return too_large(dims);
    for (const proa_term *t = bottom.terms; t < bottom.terms + bottom.count; t++)
        if (!remove_term(&top, t->dim, &weight)) insert_term(&left, *t);
    a = intern_product(dims, &top);
    if (left.count == 0) return divide_by_constant(dims, a, left.number);
    return intern_pair(dims, PROA_DIM_QUOTIENT, a, intern_product(dims, &left));
}

/* ---- Choices ---- */

static bool never_above(proa_dims *dims, proa_dim *a, proa_dim *b) {
    if (a->most <= b->least) return true;
    if (proa_dim_is_constant(a) || proa_dim_is_constant(b)) return false;
    return proa_dim_sub(dims, b, a)->least >= 0;
}

proa_dim *proa_dim_min(proa_dims *dims, proa_dim *a, proa_dim *b) {
    if (never_above(dims, a, b)) return a;
    return never_above(dims, b, a) ? b : intern_pair(dims, PROA_DIM_MIN, a, b);
}

proa_dim *proa_dim_max(proa_dims *dims, proa_dim *a, proa_dim *b) {
    if (never_above(dims, a, b)) return b;
    return never_above(dims, b, a) ? a : intern_pair(dims, PROA_DIM_MAX, a, b);
}

proa_dim *proa_dim_is_positive(proa_dims *dims, proa_dim *a) {
    return proa_dim_min(dims, proa_dim_max(dims, a, dims->zero), dims->one);
}

proa_dim *proa_dim_equals(proa_dims *dims, proa_dim *a, int64_t number) {
    if (number < a->least || number > a->most) return dims->zero;
    proa_dim *distance = proa_dim_max(dims, proa_dim_linear(dims, a, 1, -number),
                                      proa_dim_linear(dims, a, -1, number));
    return proa_dim_is_positive(dims, proa_dim_linear(dims, distance, -1, 1));
}

proa_dim *proa_dim_choose(proa_dims *dims, proa_dim *condition, proa_dim *yes, proa_dim *no) {
    if (proa_dim_is_constant(condition)) return condition->number ? yes : no;
    return proa_dim_add(dims, no, proa_dim_mul(dims, condition, proa_dim_sub(dims, yes, no)));
}

static bool absorbs(const proa_dim *a, const proa_dim *b) {
    return a == b || proa_dim_is(b, 1) || a->least > 1 || a->most < 1 ||
           (a->kind == PROA_DIM_BROADCAST && (a->terms[0].dim == b || a->terms[1].dim == b));
}

proa_dim *proa_dim_broadcast(proa_dims *dims, proa_dim *a, proa_dim *b) {
    if (proa_dim_is_constant(b) && b->number != 1) return b;
    if (absorbs(a, b)) return a;
    return absorbs(b, a) ? b : intern_pair(dims, PROA_DIM_BROADCAST, a, b);
}

proa_dim *proa_dim_scale(proa_dims *dims, proa_dim *a, double scale) {
    if (!(scale >= 0 && scale <= (double)PROA_MAX_DIM))
        return fail(dims, PROA_BAD_MODEL, "a scale is out of range");
    if (scale == (double)(int64_t)scale) return proa_dim_linear(dims, a, (int64_t)scale, 0);
    int64_t bits;
    memcpy(&bits, &scale, sizeof bits);
    if (!proa_dim_is_constant(a)) return intern(dims, PROA_DIM_SCALED, bits, &(proa_term){a, 1}, 1);
    bool overflow = false;
    int64_t scaled = scale_by_bits(a->number, bits, &overflow);
    return overflow ? too_large(dims) : proa_dim_constant(dims, scaled);
}

/* ---- Printing ---- */

static void print_dim(FILE *out, const proa_dim *dim, int depth);

static void print_sum(FILE *out, const proa_dim *dim, int depth) {
    bool bracket = depth > 0 && dim->term_count + (dim->number != 0) > 1;
    if (bracket) fputc('(', out);
    for (int i = 0; i < dim->term_count; i++) {
        int64_t weight = dim->terms[i].weight;
        if (i && weight > 0) fputc('+', out);
        if (weight != 1) fprintf(out, "%" PRId64 "*", weight);
        print_dim(out, dim->terms[i].dim, depth + 1);
    }
    if (!dim->term_count)
        fprintf(out, "%" PRId64, dim->number);
    else if (dim->number)
        fprintf(out, "%+" PRId64, dim->number);
    if (bracket) fputc(')', out);
}

static void print_dim(FILE *out, const proa_dim *dim, int depth) {
    static const char *const forms[][3] = {
        [PROA_DIM_PRODUCT] = {"", "*", ""},
        [PROA_DIM_QUOTIENT] = {"[", "/", "]"},
        [PROA_DIM_MIN] = {"min(", ",", ")"},
        [PROA_DIM_MAX] = {"max(", ",", ")"},
        [PROA_DIM_BROADCAST] = {"broadcast(", ",", ")"},
        [PROA_DIM_GROUP] = {"", "", ""},
        [PROA_DIM_SCALED] = {"scaled(", ",", ")"},
    };
    if (dim->kind == PROA_DIM_SYMBOL) {
        fprintf(out, "s%" PRId64, dim->number);
    } else if (depth > 3 && dim->term_count) { /* in full, shared terms could make it enormous */
        fprintf(out, "d%d", dim->index);
    } else if (dim->kind == PROA_DIM_SUM) {
        print_sum(out, dim, depth);
    } else {
        for (int i = 0; i < dim->term_count; i++) {
            fputs(forms[dim->kind][i > 0], out);
            print_dim(out, dim->terms[i].dim, depth + 1);
        }
        fputs(forms[dim->kind][2], out);
    }
}

void proa_dim_print(FILE *out, const proa_dim *dim) {
    print_dim(out, dim, 0);
}
