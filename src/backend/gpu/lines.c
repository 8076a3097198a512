/* The kernels in which a team of threads goes along each line of terms: reductions, and the
 * normalisations that are built on them. */
#include "backend/gpu/kernels.h"
#include "base/numbers.h"

#include <inttypes.h>

enum { TEAM_BITS, SPLITS, IS_SECOND_PASS, GIVEN_COUNT };

typedef struct teamwork {
    const proa_gpu_program *program;
    const proa_dim *lines, *terms;
    int threads;
    bool terms_are_adjacent;
    size_t line_bytes; /* of one split's totals; 0 if lines cannot be split */
} teamwork;

/* Declares what teams.cl needs, for terms of this type whose `axes` make up a line. They are taken
 * in the order in which `model` lies in memory, or in rows. */
static teamwork start_teams(proa_gpu_writer *w, proa_preparation *preparation, int threads,
                            const proa_type *type, const proa_value *model, int64_t axes) {
    proa_gpu_space all = proa_gpu_space_of(type, model, -1);
    int axis = proa_gpu_fastest(&all);
    bool is_along = axis >= 0 && axes >> axis & 1;
    teamwork t = {.threads = threads, .terms_are_adjacent = is_along || !model};
    proa_gpu_start(w, preparation, threads);
    proa_gpu_choose_lanes(w, axis, is_along || (model && axis >= 0) ? type->dims[axis] : NULL);
    t.lines = proa_gpu_declare_space(w, "lines", proa_gpu_space_of(type, model, ~axes));
    t.terms = proa_gpu_declare_space(w, "terms", proa_gpu_space_of(type, model, axes));
    proa_gpu_define(w, "THREAD_BITS", __builtin_ctz((unsigned)threads));
    proa_gpu_define(w, "TERMS_ARE_ADJACENT", t.terms_are_adjacent);
    proa_gpu_given(w, "team_bits", TEAM_BITS, false);
    proa_gpu_plain_array(w, "y", w->node->operand_count);
    return t;
}

static bool keep(proa_gpu_writer *w, teamwork t, const char *name, const char *template) {
    if (!(t.program = PROA_GPU_FINISH(w, name, proa_template_teams, template))) return false;
    teamwork *kept = proa_store_allocate(w->preparation->store, sizeof t);
    if (kept) *kept = t;
    return (w->preparation->state = kept);
}

/* ---- Launching ---- */

typedef struct division {
    int64_t givens[GIVEN_COUNT], groups;
} division;

/* Teams grow until neighbouring threads read neighbouring memory and the chip is full. */
static division divide(const proa_launch *launch, int64_t terms, bool may_split) {
    enum { WARP = 32, LINES_IN_A_READ = 16, FULL_UNIT = 1024, FEW_TERMS = 16, MOST_SPLITS = 512 };
    const teamwork *t = launch->state;
    int64_t units = ((const proa_gpu *)launch->device)->units;
    int64_t lines = proa_min(proa_dim_value(launch, t->lines), INT32_MAX), bits = 0;
    int64_t largest = t->threads / (t->terms_are_adjacent ? 1 : proa_min(lines, LINES_IN_A_READ));
    for (int64_t team = 1; team < terms && 2 * team <= largest; team *= 2, bits++)
        if (lines * team >= units * FULL_UNIT &&
            (!t->terms_are_adjacent || (team >= WARP && terms <= team * FEW_TERMS)))
            break;
    division d = {{[TEAM_BITS] = bits, [SPLITS] = 1}, proa_ceil_div(lines, t->threads >> bits)};
    int64_t each = terms >> bits, wanted = units * FULL_UNIT / t->threads / d.groups;
    if (may_split && t->line_bytes && each > 2 * FEW_TERMS)
        d.givens[SPLITS] = proa_limit(proa_min(wanted, each / 4), 1, MOST_SPLITS);
    return d;
}

static division divide_terms(const proa_launch *launch) {
    return divide(launch, proa_dim_value(launch, ((const teamwork *)launch->state)->terms), true);
}

static size_t partials_size(const proa_launch *launch) {
    const teamwork *t = launch->state;
    int64_t splits = divide_terms(launch).givens[SPLITS];
    return splits > 1 ? (size_t)(splits * proa_dim_value(launch, t->lines)) * t->line_bytes : 0;
}

static void run_teams(const proa_launch *launch) {
    const teamwork *t = launch->state;
    division d = divide_terms(launch);
    int64_t splits = d.givens[SPLITS];
    proa_gpu_launch(launch, t->program, d.givens, d.groups, splits);
    if (splits == 1) return;
    d = divide(launch, splits, false);
    d.givens[SPLITS] = splits;
    d.givens[IS_SECOND_PASS] = true;
    proa_gpu_launch(launch, t->program, d.givens, d.groups, 1);
}

/* ---- Reductions ---- */

/* The type of what is reduced, and the operand with the most of it. */
static const proa_value *find_terms(const proa_preparation *preparation, proa_type *terms) {
    const proa_node *node = preparation->node;
    proa_dims *dims = preparation->store->dims;
    const proa_value *model = node->results[0];
    *terms = model->type;
    if (!node->chain) {
        *terms = node->operands[0]->type;
        return node->operands[0];
    }
    for (int i = 0, most = -1; i < node->operand_count; i++) {
        const proa_type *x = &node->operands[i]->type;
        int long_axes = 0;
        for (int own = 0, axis = terms->rank - x->rank; own < x->rank; own++, axis++) {
            long_axes += !proa_dim_is(x->dims[own], 1);
            if (node->attrs.reduce.axes >> axis & 1)
                terms->dims[axis] = proa_dim_broadcast(dims, terms->dims[axis], x->dims[own]);
        }
        if (x->rank == terms->rank && long_axes > most) model = node->operands[i], most = long_axes;
    }
    return model;
}

static void declare_joining(proa_gpu_writer *w, proa_dtype dtype, proa_dtype wide) {
    int64_t reduction = w->node->attrs.reduce.reduction, memory;
    double empty =
        dtype == PROA_BOOL && reduction == PROA_REDUCE_MAX ? 0 : proa_empty_reduction(reduction);
    proa_set_real(dtype, &memory, 0, empty);
    if (proa_is_float(dtype))
        proa_gpu_real(w, "EMPTY", dtype, empty);
    else
        proa_gpu_print(w, "#define EMPTY (WIDE)0x%" PRIx64 "u\n",
                       (uint64_t)proa_integer_at(dtype, &memory, 0));
    proa_instruction code = {proa_reducing_primitive(reduction), .from = wide, .to = wide};
    proa_gpu_step(w, "join", &code);
    code.primitive = PROA_DIVIDE;
    if (reduction == PROA_REDUCE_MEAN)
        proa_gpu_step(w, "over", &code);
    else
        proa_gpu_print(w, "#define over(total, count) (total)\n");
    proa_gpu_define(w, "IS_BOOL", dtype == PROA_BOOL);
}

static bool prepare_reduce(proa_preparation *preparation) {
    enum { LARGEST_TOTAL = 16 };
    const proa_node *node = preparation->node;
    const proa_attrs *attrs = &node->attrs;
    bool finds_index = node->op == &proa_op_arg_reduce;
    proa_type terms;
    const proa_value *model = find_terms(preparation, &terms);
    proa_dtype dtype = terms.dtype;
    proa_dtype wide = proa_is_float(dtype) || dtype == PROA_U64 ? dtype : PROA_I64;

    proa_gpu_writer w;
    teamwork t = start_teams(&w, preparation, PROA_GPU_THREADS, &terms, model,
                             finds_index ? 1 << attrs->scan.axis : attrs->reduce.axes);
    t.line_bytes = (size_t)(t.terms_are_adjacent ? 1 : w.lanes) * LARGEST_TOTAL;
    proa_gpu_pointer(&w, "partials", PROA_U64, PROA_GPU_SCRATCH);
    proa_gpu_given(&w, "splits", SPLITS, false);
    proa_gpu_given(&w, "is_second_pass", IS_SECOND_PASS, false);
    proa_gpu_print(&w, "#define TERM_TYPE %s\n#define WIDE %s\n", proa_gpu_type(dtype),
                   proa_gpu_type(wide));
    proa_gpu_define(&w, "FINDS_INDEX", finds_index);
    if (finds_index) {
        proa_gpu_define(&w, "AXIS", attrs->scan.axis);
        proa_gpu_define(&w, "IS_MAX", attrs->scan.reduction == PROA_REDUCE_MAX);
        proa_gpu_define(&w, "PREFERS_LAST", attrs->scan.reverse != 0);
    } else {
        declare_joining(&w, dtype, wide);
    }
    proa_gpu_chain(&w, &terms);
    return keep(&w, t, node->op->name, proa_template_reduce);
}

#define HALVES (PROA_DTYPE(PROA_F16) | PROA_DTYPE(PROA_BF16))

PROA_GPU_KERNEL(reduce, "reduce", PROA_ANY_DTYPE & ~HALVES, .prepare = prepare_reduce,
                .scratch_size = partials_size, .run = run_teams);

PROA_GPU_KERNEL(arg_reduce, "arg_reduce", PROA_DTYPE(PROA_I64), .prepare = prepare_reduce,
                .scratch_size = partials_size, .run = run_teams);

/* ---- Normalisations ---- */

/* A line that is never split needs a large group, and is then still cached for its second pass. */
static int threads_for(const proa_gpu *gpu, const proa_dim *length) {
    enum { LARGE_GROUP = 1024, LONG_LINE = 4 * LARGE_GROUP };
    bool is_long = length->least >= LONG_LINE;
    return is_long && gpu->most_threads >= LARGE_GROUP && gpu->dialect != PROA_GPU_OPENCL
               ? LARGE_GROUP
               : PROA_GPU_THREADS;
}

static bool prepare_softmax(proa_preparation *preparation) {
    const proa_value *x = preparation->node->operands[0];
    int64_t axis = preparation->node->attrs.axis;
    int threads = axis == x->type.rank - 1 ? threads_for(preparation->device, x->type.dims[axis])
                                           : PROA_GPU_THREADS;
    proa_gpu_writer w;
    teamwork t = start_teams(&w, preparation, threads, &x->type, x, 1 << axis);
    proa_gpu_plain_array(&w, "x", 0);
    return keep(&w, t, "softmax", proa_template_softmax);
}

PROA_GPU_KERNEL(softmax, "softmax", PROA_GPU_FLOATS, .prepare = prepare_softmax, .run = run_teams);

static bool prepare_layer_norm(proa_preparation *preparation) {
    const proa_node *node = preparation->node;
    const proa_type *x = &node->operands[0]->type;
    proa_gpu_writer w;
    teamwork t = start_teams(&w, preparation, PROA_GPU_THREADS, x, NULL,
                             -(1 << node->attrs.layer_norm.axis));
    proa_gpu_plain_array(&w, "x", 0);
    for (int i = 1; i < node->operand_count; i++)
        proa_gpu_array(&w, i == 1 ? "scale" : "bias", (proa_gpu_view){i, .lanes = w.lanes});
    proa_gpu_define(&w, "OPERANDS", node->operand_count);
    proa_gpu_define(&w, "IS_RMS", node->attrs.layer_norm.is_rms != 0);
    proa_gpu_real(&w, "epsilon", x->dtype, node->attrs.layer_norm.epsilon);
    return keep(&w, t, "layer_norm", proa_template_layer_norm);
}

PROA_GPU_KERNEL(layer_norm, "layer_norm", PROA_GPU_FLOATS, .prepare = prepare_layer_norm,
                .run = run_teams);
