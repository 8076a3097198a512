#include "backend/gpu/writer.h"

#include "backend/gpu/templates.h"
#include "base/numbers.h"

#include <inttypes.h>
#include <stdlib.h>

static void PROA_PRINTF(2, 3) make_name(char name[PROA_GPU_NAME_SIZE], const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name, PROA_GPU_NAME_SIZE, format, arguments);
    va_end(arguments);
}

#define NAMED(variable, ...)                                                                       \
    char variable[PROA_GPU_NAME_SIZE];                                                             \
    make_name(variable, __VA_ARGS__)

void proa_gpu_start(proa_gpu_writer *w, proa_preparation *preparation, int threads) {
    *w = (proa_gpu_writer){
        preparation, preparation->node, preparation->device, preparation->store->dims,
        threads,     .lanes = 1,        .lane_axis = -1};
    w->has_failed = proa_text_start(&w->text, &(proa_error){0});
    proa_gpu_define(w, "THREADS", threads);
    proa_gpu_define(w, "RANK", proa_max(w->node->results[0]->type.rank, 1));
}

/* ---- Numbers ---- */

void proa_gpu_print(proa_gpu_writer *w, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    w->has_failed = w->has_failed || vfprintf(w->text.out, format, arguments) < 0;
    va_end(arguments);
}

void proa_gpu_define(proa_gpu_writer *w, const char *name, int64_t number) {
    proa_gpu_print(w, "#define %s %" PRId64 "\n", name, number);
}

void proa_gpu_define_list(proa_gpu_writer *w, const char *name, const int64_t *numbers, int count) {
    proa_gpu_print(w, "#define %s {", name);
    for (int i = 0; i < count; i++) proa_gpu_print(w, "%" PRId64 ", ", numbers[i]);
    proa_gpu_print(w, "}\n");
}

static void add_parameter(proa_gpu_writer *w, const char *type, const char *name, bool is_written,
                          proa_gpu_binding binding) {
    if (w->count == PROA_GPU_MOST_ARGUMENTS) {
        proa_fail(w->preparation->error, PROA_UNSUPPORTED, "%s needs over %d kernel arguments",
                  w->node->op->name, PROA_GPU_MOST_ARGUMENTS);
        w->has_failed = true;
        return;
    }
    snprintf(w->parameters[w->count].name, PROA_GPU_NAME_SIZE, "%s", name);
    w->parameters[w->count].type = type;
    w->parameters[w->count].is_written = is_written;
    w->bindings[w->count++] = binding;
}

static void add_size(proa_gpu_writer *w, const char *name, proa_gpu_binding size, bool is_divisor) {
    NAMED(magic, "%s_magic", name);
    NAMED(shift, "%s_shift", name);
    size.kind = PROA_BIND_SIZE;
    if (size.dim && (proa_dim_is(size.dim, 0) || (proa_dim_is(size.dim, 1) && !size.length))) {
        proa_gpu_define(w, name, size.dim->number);
        if (is_divisor) proa_gpu_print(w, "#define %s 0\n#define %s 0\n", magic, shift);
        return;
    }
    add_parameter(w, "int", name, false, size);
    if (!is_divisor) return;
    add_parameter(w, "int", magic, false, (proa_gpu_binding){PROA_BIND_MAGIC});
    add_parameter(w, "int", shift, false, (proa_gpu_binding){PROA_BIND_SHIFT});
}

void proa_gpu_dim(proa_gpu_writer *w, const char *name, const proa_dim *dim) {
    add_size(w, name, (proa_gpu_binding){.dim = dim}, false);
}

void proa_gpu_divisor(proa_gpu_writer *w, const char *name, const proa_dim *dim) {
    add_size(w, name, (proa_gpu_binding){.dim = dim}, true);
}

void proa_gpu_given(proa_gpu_writer *w, const char *name, int index, bool is_divisor) {
    add_size(w, name, (proa_gpu_binding){.index = index}, is_divisor);
}

void proa_gpu_dim_list(proa_gpu_writer *w, const char *name, proa_dim *const *dims, int count) {
    for (int i = 0; i < count; i++) {
        NAMED(item, "%s_%d", name, i);
        proa_gpu_dim(w, item, dims[i]);
    }
    proa_gpu_print(w, "#define %s {%s", name, count ? "" : "1");
    for (int i = 0; i < count; i++) proa_gpu_print(w, "%s_%d, ", name, i);
    proa_gpu_print(w, "}\n");
}

void proa_gpu_real(proa_gpu_writer *w, const char *name, proa_dtype dtype, double number) {
    NAMED(bits_name, "%s_bits", name);
    bool is_single = dtype == PROA_F32;
    int64_t bits = (int32_t)proa_bits_of((float)number);
    if (!is_single) memcpy(&bits, &number, sizeof bits);
    proa_gpu_print(w, "#define %s %s(%s)\n", name, is_single ? "FLOAT_OF" : "DOUBLE_OF", bits_name);
    if (number == 0 || number == 1 || isinf(number))
        proa_gpu_print(w, "#define %s 0x%" PRIx64 "u\n", bits_name,
                       is_single ? (uint32_t)bits : (uint64_t)bits);
    else
        add_parameter(
            w, is_single ? "int" : "i64", bits_name, false,
            (proa_gpu_binding){is_single ? PROA_BIND_INT32 : PROA_BIND_INT64, .number = bits});
}

void proa_gpu_fault(proa_gpu_writer *w) {
    if (w->may_fail) return;
    w->may_fail = true;
    add_parameter(w, "int", "fault", true, (proa_gpu_binding){PROA_BIND_FAULT});
    proa_gpu_define(w, "BAD_INDEX", PROA_GPU_BAD_INDEX);
    proa_gpu_define(w, "ZERO_DIVISOR", PROA_GPU_ZERO_DIVISOR);
}

/* ---- Arrays ---- */

const char *proa_gpu_type(proa_dtype dtype) {
    static const char *const names[PROA_DTYPE_COUNT] = {
        [PROA_BOOL] = "u8", [PROA_I8] = "i8",   [PROA_I16] = "i16",  [PROA_I32] = "i32",
        [PROA_I64] = "i64", [PROA_U8] = "u8",   [PROA_U16] = "u16",  [PROA_U32] = "u32",
        [PROA_U64] = "u64", [PROA_F16] = "u16", [PROA_BF16] = "u16", [PROA_F32] = "f32",
        [PROA_F64] = "f64", [PROA_C64] = "c64", [PROA_C128] = "c128"};
    return names[dtype];
}

static void add_pointer(proa_gpu_writer *w, const char *name, proa_dtype dtype,
                        proa_gpu_binding address) {
    bool is_written = address.index == PROA_GPU_SCRATCH || address.index >= w->node->operand_count;
    add_parameter(w, proa_gpu_type(dtype), name, is_written, address);
}

void proa_gpu_pointer(proa_gpu_writer *w, const char *name, proa_dtype dtype, int index) {
    add_pointer(w, name, dtype, (proa_gpu_binding){PROA_BIND_ADDRESS, index, .number = 1});
}

/* The data that an op only moves has a type for each width, so that dtypes share their sources. */
static proa_dtype stored_dtype(const proa_gpu_writer *w, const proa_gpu_view *view) {
    static const proa_dtype by_width[] = {[1] = PROA_U8, PROA_U16, [4] = PROA_U32, [8] = PROA_U64};
    proa_dtype dtype = view->value->type.dtype;
    bool is_index =
        w->node->op == &proa_op_gather && view->index > 0 && view->index < w->node->operand_count;
    bool is_moved = w->node->op->only_moves && !is_index && proa_is_real(dtype);
    return is_moved ? by_width[proa_dtype_size(dtype)] : dtype;
}

static int64_t quad_alignment(proa_dtype dtype) {
    return proa_min(PROA_GPU_LANES * (int64_t)proa_dtype_size(dtype), 16);
}

/* Whether only a run can tell if an axis of the view is broadcast. */
static bool may_broadcast(const proa_gpu_view *view, int axis, int missing) {
    const proa_dim *length = view->value->type.dims[axis];
    return view->frame && length != view->frame->dims[missing + axis] && length->least <= 1 &&
           proa_known_factor(length) == 1;
}

static bool has_whole_quads(const proa_gpu_view *view, int missing) {
    const proa_value *x = view->value;
    int along = view->lane_axis - missing;
    if (view->lanes != PROA_GPU_LANES || along < 0 || along >= x->type.rank ||
        proa_dim_is(x->type.dims[along], 1) || !proa_dim_is(x->storage.strides[along], 1) ||
        may_broadcast(view, along, missing) || (view->stretch && view->stretch[along]))
        return false;
    for (int axis = 0; axis < x->type.rank; axis++)
        if (axis != along && !proa_dim_is(x->type.dims[axis], 1) &&
            proa_known_factor(x->storage.strides[axis]) < PROA_GPU_LANES)
            return false;
    return proa_known_alignment(x) >= quad_alignment(x->type.dtype);
}

static void print_offset(proa_gpu_writer *w, const char *name, const proa_gpu_view *view,
                         int missing) {
    const proa_value *x = view->value;
    for (int axis = 0; axis < x->type.rank; axis++) {
        NAMED(stride, "%s_stride_%d", name, axis);
        proa_gpu_binding size = {.dim = x->storage.strides[axis]};
        if (!proa_dim_is(size.dim, 1) || may_broadcast(view, axis, missing))
            size.length = x->type.dims[axis];
        if (!proa_dim_is(x->type.dims[axis], 1)) add_size(w, stride, size, false);
    }
    proa_gpu_print(w, "#define %s_offset(at, lane) (0", name);
    for (int axis = 0; axis < x->type.rank; axis++) {
        if (proa_dim_is(x->type.dims[axis], 1)) continue;
        proa_gpu_print(w, " + (((at)[%d]%s)", missing + axis,
                       missing + axis == view->lane_axis ? " + (lane)" : "");
        if (view->stretch && view->stretch[axis]) proa_gpu_print(w, " >> %d", view->stretch[axis]);
        proa_gpu_print(w, ") * %s_stride_%d", name, axis);
    }
    proa_gpu_print(w, ")\n");
}

bool proa_gpu_array(proa_gpu_writer *w, const char *name, proa_gpu_view view) {
    if (!view.value) view.value = proa_node_value(w->node, view.index);
    proa_dtype dtype = stored_dtype(w, &view);
    int missing = view.frame ? view.frame->rank - view.value->type.rank : 0;
    bool is_packed = has_whole_quads(&view, missing);
    proa_gpu_binding address = {PROA_BIND_ADDRESS, view.index,
                                .number = is_packed ? quad_alignment(dtype) : 1};
    if (view.offset)
        address.dim = proa_dim_linear(w->dims, view.offset, (int64_t)proa_dtype_size(dtype), 0);
    add_pointer(w, name, dtype, address);
    const char *type = proa_gpu_type(dtype);
    proa_gpu_print(w, "typedef %s %s_type;\ntypedef %s_quad %s_quad;\n#define %s_is_packed %d\n",
                   type, name, type, name, name, is_packed);
    print_offset(w, name, &view, missing);
    return is_packed;
}

void proa_gpu_plain_array(proa_gpu_writer *w, const char *name, int index) {
    proa_gpu_array(w, name, (proa_gpu_view){index, .lanes = w->lanes, w->lane_axis});
}

/* ---- Spaces ---- */

proa_gpu_space proa_gpu_space_of(const proa_type *type, const proa_value *model, int64_t axes) {
    proa_gpu_space space = {0};
    int rank = type->rank;
    bool is_image = model && model->type.layout == PROA_LAYOUT_CHANNELS_LAST;
    proa_layout layout = is_image ? PROA_LAYOUT_CHANNELS_LAST : PROA_LAYOUT_ROWS;
    for (int wants_adjacent = 0; wants_adjacent < 2; wants_adjacent++)
        for (int place = 0; place < rank; place++) {
            int axis = proa_axis_in_memory(layout, rank, place);
            if (!(axes >> axis & 1) || proa_dim_is(type->dims[axis], 1) ||
                (model && proa_dim_is(model->storage.strides[axis], 1)) != wants_adjacent)
                continue;
            space.axes[space.count].axis = axis;
            space.axes[space.count].step = 1;
            space.axes[space.count++].length = type->dims[axis];
        }
    return space;
}

void proa_gpu_step_along(proa_gpu_space *space, int axis, int step) {
    for (int i = 0; i < space->count; i++)
        if (space->axes[i].axis == axis) space->axes[i].step = step;
}

int proa_gpu_fastest(const proa_gpu_space *space) {
    return space->count ? space->axes[space->count - 1].axis : -1;
}

void proa_gpu_choose_lanes(proa_gpu_writer *w, int axis, const proa_dim *length) {
    w->lane_axis = axis;
    w->lanes = length && proa_known_factor(length) >= PROA_GPU_LANES ? PROA_GPU_LANES : 1;
    proa_gpu_define(w, "LANES", w->lanes);
}

static proa_dim *divide_up(proa_dims *dims, proa_dim *count, int64_t step) {
    return proa_dim_div(dims, proa_dim_linear(dims, count, 1, step - 1),
                        proa_dim_constant(dims, step));
}

proa_dim *proa_gpu_declare_space(proa_gpu_writer *w, const char *name, proa_gpu_space space) {
    if (w->lanes > 1) proa_gpu_step_along(&space, w->lane_axis, w->lanes);
    proa_dim *count = w->dims->one;
    for (int i = 0; i < space.count; i++) {
        NAMED(size, "%s_size_%d", name, i);
        proa_dim *places = divide_up(w->dims, space.axes[i].length, space.axes[i].step);
        if (i) proa_gpu_divisor(w, size, places);
        count = proa_dim_mul(w->dims, count, places);
    }
    NAMED(count_name, "%s_count", name);
    proa_gpu_dim(w, count_name, count);
    proa_gpu_print(w, "#define %s_index(at, index) do { int rest_ = index, over_; \\\n", name);
    for (int i = space.count - 1; i > 0; i--)
        proa_gpu_print(w,
                       "    over_ = DIVIDE(rest_, %s_size_%d); "
                       "(at)[%d] = (rest_ - over_ * %s_size_%d) * %d; rest_ = over_; \\\n",
                       name, i, space.axes[i].axis, name, i, space.axes[i].step);
    if (space.count)
        proa_gpu_print(w, "    (at)[%d] = rest_ * %d;", space.axes[0].axis, space.axes[0].step);
    proa_gpu_print(w, " } while (0)\n");
    return count;
}

void proa_gpu_groups(proa_gpu_writer *w, proa_dim *count, int per_group) {
    w->groups = divide_up(w->dims, count, per_group);
}

void proa_gpu_outputs(proa_gpu_writer *w, proa_gpu_space space, int per_group) {
    proa_gpu_groups(w, proa_gpu_declare_space(w, "outputs", space), per_group);
}

void proa_gpu_start_each(proa_gpu_writer *w, proa_preparation *preparation, int64_t lane_axes) {
    const proa_value *y = preparation->node->results[0];
    proa_gpu_space space = proa_gpu_space_of(&y->type, y, -1);
    int axis = proa_gpu_fastest(&space);
    proa_gpu_start(w, preparation, PROA_GPU_THREADS);
    proa_gpu_choose_lanes(w, axis, axis >= 0 && lane_axes >> axis & 1 ? y->type.dims[axis] : NULL);
    proa_gpu_outputs(w, space, w->threads);
    proa_gpu_plain_array(w, "y", w->node->operand_count);
}

/* ---- The whole source ---- */

static bool is_pointer(const proa_gpu_binding *binding) {
    return binding->kind == PROA_BIND_ADDRESS || binding->kind == PROA_BIND_FAULT;
}

static void print_entry(proa_gpu_writer *w, const char *name) {
    proa_gpu_define(w, "MAY_FAIL", w->may_fail);
    proa_gpu_print(w, "#define RESTRICT%s\n", w->node->op->in_place ? "" : " UNALIASED");
    if (w->residents)
        proa_gpu_print(w, "#define KERNEL RESIDENT_ENTRY(THREADS, %d)", w->residents);
    else
        proa_gpu_print(w, "#define KERNEL ENTRY(THREADS)");
    proa_gpu_print(w, " void %s(", name);
    for (int i = 0; i < w->count; i++) {
        const char *type = w->parameters[i].type,
                   *constness = w->parameters[i].is_written ? "" : "const ";
        proa_gpu_print(w, "%s \\\n    ", i ? "," : "");
        if (is_pointer(&w->bindings[i]))
            proa_gpu_print(w, "POINTER(%s%s, %s)", constness, type, w->parameters[i].name);
        else
            proa_gpu_print(w, "%s %s", type, w->parameters[i].name);
    }
    proa_gpu_print(w, ")\n#define ENTER");
    for (int i = 0; i < w->count; i++)
        if (is_pointer(&w->bindings[i]))
            proa_gpu_print(w, " FOLLOW(%s%s, %s)", w->parameters[i].is_written ? "" : "const ",
                           w->parameters[i].type, w->parameters[i].name);
    proa_gpu_print(w, "\n");
}

static const proa_gpu_function *add_source(const proa_gpu_writer *w, const char *name,
                                           const char *own_part, const char *const *templates) {
    proa_text source;
    proa_error error;
    if (proa_text_start(&source, &error)) return NULL;
    FILE *out = source.out;
    proa_gpu_print_dialect(out, w->gpu->dialect);
    fprintf(out, "\n%s\n", proa_template_prelude);
    if (w->uses_scalars) fprintf(out, "%s\n%s\n", proa_template_scalars, proa_template_terms);
    fputs(own_part, out);
    for (; *templates; templates++) fprintf(out, "\n%s", *templates);
    char *text;
    if (proa_text_finish(&source, PROA_OK, &text, &error)) return NULL;
    const proa_gpu_function *function =
        w->gpu->add_source(w->gpu, &(proa_gpu_source){name, text, w->threads});
    free(text);
    return function;
}

const proa_gpu_program *proa_gpu_finish(proa_gpu_writer *w, const char *name,
                                        const char *const *templates) {
    NAMED(entry, "proa_%s", name);
    print_entry(w, entry);
    char *text;
    proa_text_finish(&w->text, w->has_failed ? PROA_NO_MEMORY : PROA_OK, &text, &(proa_error){0});
    const proa_gpu_function *function = text ? add_source(w, entry, text, templates) : NULL;
    free(text);
    size_t bytes = (size_t)w->count * sizeof *w->bindings;
    proa_gpu_program *program =
        function ? proa_store_allocate(w->preparation->store, sizeof *program + bytes) : NULL;
    if (!program) return NULL;
    *program = (proa_gpu_program){function, w->groups, w->count};
    memcpy(program->bindings, w->bindings, bytes);
    return program;
}
