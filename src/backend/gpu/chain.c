/* Prints chains, from the expressions that define the primitives for every device. */
#include "backend/gpu/writer.h"
#include "ops/loops.h"

#include <ctype.h>
#include <inttypes.h>

typedef enum kind { FLOATS, INTEGERS, NUMBERS, DIVISION, COMPARISON, OTHER } kind;

static const struct {
    kind kind;
    const char *first, *second;
} definitions[] = {
#define PROA_PRIMITIVE(id, name, operands, numbers, kind, first, ...) {kind, #first, #__VA_ARGS__},
#include "graph/primitives.def"
};

#define LIMITS(dtype, type, least, most, unused) [dtype] = {least, most},
static const struct {
    int64_t least;
    uint64_t most;
} limits[] = {PROA_INTEGER_DTYPES(LIMITS, )};

/* Gives each literal the step's own type, since a double would widen the arithmetic around it.
 * Dividing by a literal becomes multiplying. */
static void print_in_reals(proa_gpu_writer *w, const char *text) {
    while (*text) {
        bool divides = strncmp(text, "/ ", 2) == 0 && isdigit(text[2]);
        if (divides) text += 2;
        int length = 0;
        while (isalnum(text[length]) || text[length] == '_' || text[length] == '.') length++;
        if (divides)
            proa_gpu_print(w, "* (1 / (real)%.*s)", length, text);
        else
            proa_gpu_print(w, "%s%.*s", isdigit(*text) ? "(real)" : "", length + !length, text);
        text += length + !length;
    }
}

static void print_on_floats(proa_gpu_writer *w, const proa_instruction *code) {
    proa_gpu_print(w, "    typedef %s real;\n    const bool IS_SINGLE = %d;\n    return ",
                   proa_gpu_type(code->from), code->from == PROA_F32);
    print_in_reals(w, definitions[code->primitive].first);
}

static void print_on_integers(proa_gpu_writer *w, const proa_instruction *code) {
    kind k = definitions[code->primitive].kind;
    const char *type = proa_gpu_type(code->from);
    proa_gpu_print(w, "    const bool IS_SIGNED = %d;\n    const %s ONES = (%s)%s;\n",
                   limits[code->from].least != 0, type, type, code->from == PROA_BOOL ? "1" : "-1");
    if (k == DIVISION)
        proa_gpu_print(w, "    if (y == 0) {\n        *fault = ZERO_DIVISOR;\n"
                          "        return 0;\n    }\n");
    proa_gpu_print(w, "    return (%s)(%s)%s", proa_gpu_type(code->to),
                   k == NUMBERS || k == DIVISION ? definitions[code->primitive].second
                                                 : definitions[code->primitive].first,
                   code->to == PROA_BOOL ? " != 0" : "");
}

/* As base/numbers.h does it. */
static void print_cast(proa_gpu_writer *w, proa_dtype from, proa_dtype to) {
    bool is_narrow = from == PROA_F32 || proa_dtype_size(from) <= 2;
    const char *real = is_narrow ? "f32" : "proa_wide";
    if (proa_is_half(from))
        proa_gpu_print(w, "    f32 number = widen_%s(x);\n", proa_dtype_name(from));
    else
        proa_gpu_print(w, "    %s number = x;\n", proa_gpu_type(from));

    if (to == PROA_BOOL)
        proa_gpu_print(w, "    return number != 0");
    else if (proa_is_half(to))
        proa_gpu_print(w, "    return narrow_%s(%s((%s)number))", proa_dtype_name(to),
                       is_narrow ? "" : "round_to_odd", real);
    else if (proa_is_float(from) && !proa_is_float(to))
        proa_gpu_print(w,
                       "    typedef %s real;\n"
                       "    return SATURATE(number, %s, (i64)0x%" PRIx64 "u, 0x%" PRIx64 "u)",
                       real, proa_gpu_type(to), (uint64_t)limits[to].least, limits[to].most);
    else
        proa_gpu_print(w, "    return (%s)number", proa_gpu_type(to));
}

void proa_gpu_step(proa_gpu_writer *w, const char *name, const proa_instruction *code) {
    const char *from = proa_gpu_type(code->from);
    bool may_fail = definitions[code->primitive].kind == DIVISION && !proa_is_float(code->from);
    bool has_numbers = proa_primitives[code->primitive].number_count;
    w->uses_scalars = true;
    if (may_fail) proa_gpu_fault(w);
    proa_gpu_print(w, "#define %s(x, y) %s_step(x, y", name, name);
    if (has_numbers) proa_gpu_print(w, ", %s_alpha, %s_beta", name, name);
    proa_gpu_print(w, "%s)\n", may_fail ? ", fault" : "");
    for (int i = 0; has_numbers && i < 2; i++) {
        char number[PROA_GPU_NAME_SIZE];
        snprintf(number, sizeof number, "%s_%s", name, i ? "beta" : "alpha");
        proa_gpu_real(w, number, code->from, i ? code->beta : code->alpha);
    }

    proa_gpu_print(w, "FUNCTION %s %s_step(%s x, %s y", proa_gpu_type(code->to), name, from, from);
    if (has_numbers) proa_gpu_print(w, ", %s alpha, %s beta", from, from);
    proa_gpu_print(w, "%s) {\n", may_fail ? ", GLOBAL int *fault" : "");
    if (definitions[code->primitive].kind == OTHER)
        print_cast(w, code->from, code->to);
    else
        (proa_is_float(code->from) ? print_on_floats : print_on_integers)(w, code);
    proa_gpu_print(w, ";\n}\n");
}

static void print_body(proa_gpu_writer *w, const proa_chain *chain, int first_loaded) {
    proa_gpu_print(w, "#define COMPUTE(to, at) do { \\\n");
    for (int i = first_loaded; i < chain->input_count; i++)
        proa_gpu_print(w, "    in%d_type in%d_lanes[LANES]; LOAD(in%d, in%d_lanes, at); \\\n", i, i,
                       i, i);
    proa_gpu_print(w, "    EACH(lane_, LANES) { \\\n");
    if (first_loaded) proa_gpu_print(w, "        y_type r0 = (to)[lane_]; \\\n");
    for (int i = first_loaded; i < chain->input_count; i++)
        proa_gpu_print(w, "        in%d_type r%d = in%d_lanes[lane_]; \\\n", i, i, i);
    for (int i = 0; i < chain->length; i++) {
        const proa_instruction *code = &chain->code[i];
        proa_gpu_print(w, "        %s r%d = ", proa_gpu_type(code->to), chain->input_count + i);
        if (code->primitive == PROA_SELECT)
            proa_gpu_print(w, "r%d ? r%d : r%d; \\\n", code->z, code->x, code->y);
        else
            proa_gpu_print(w, "step%d(r%d, r%d); \\\n", i, code->x, code->y);
    }
    proa_gpu_print(w, "        (to)[lane_] = r%d; \\\n    } } while (0)\n",
                   chain->input_count + chain->length - 1);
}

void proa_gpu_chain(proa_gpu_writer *w, const proa_type *frame) {
    static const proa_chain identity = {.input_count = 1};
    const proa_chain *chain = w->node->chain ? w->node->chain : &identity;
    int first_loaded = w->node->op->fusion == PROA_FUSE_ANCHOR;
    char name[PROA_GPU_NAME_SIZE];
    for (int i = first_loaded; i < chain->input_count; i++) {
        snprintf(name, sizeof name, "in%d", i);
        proa_gpu_array(w, name,
                       (proa_gpu_view){w->node->operand_count - chain->input_count + i,
                                       .frame = frame, chain->stretch[i], w->lanes, w->lane_axis});
    }
    for (int i = 0; i < chain->length; i++) {
        snprintf(name, sizeof name, "step%d", i);
        if (chain->code[i].primitive != PROA_SELECT) proa_gpu_step(w, name, &chain->code[i]);
    }
    print_body(w, chain, first_loaded);
}

void proa_gpu_epilogue(proa_gpu_writer *w, int channel_axis) {
    bool has_bias = proa_own_operands(w->node) > 2;
    if (has_bias) proa_gpu_array(w, "bias", (proa_gpu_view){2, .lanes = w->lanes});
    proa_gpu_chain(w, &w->node->results[0]->type);
    proa_gpu_print(w, "#define FINISH(sums, at) do { \\\n");
    if (has_bias)
        proa_gpu_print(w,
                       "    y_type biases_[LANES]; LOAD(bias, biases_, (at) + %d); \\\n"
                       "    EACH(lane_, LANES) (sums)[lane_] += biases_[lane_]; \\\n",
                       channel_axis);
    proa_gpu_print(w, "    COMPUTE(sums, at); } while (0)\n");
}
