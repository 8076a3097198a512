/* Matrix products, and the convolutions that are done as one without ever storing their windows. */
#include "backend/gpu/kernels.h"
#include "backend/gpu/tiles.h"
#include "base/numbers.h"
#include "ops/math.h"

enum { ROW_TILES, COLUMN_TILES, SPLITS, SPLIT_STEPS, GIVEN_COUNT };

/* The CUDA capability that brings TF32 and copies straight into shared memory. */
enum { AMPERE = 80 };

/* A node, seen as a batch of matrix products. */
typedef struct product {
    proa_dim *batch, *rows, *columns, *depth;
    proa_gpu_space batch_axes, row_axes;
    int64_t inputs; /* of a convolution's group */
    bool is_conv, spreads, has_weights, uses_tensor_cores;
    proa_tile_set set;
    const proa_gpu_program *programs[PROA_TILE_COUNT], *adder;
} product;

static bool has_packable_weights(const proa_node *node) {
    const proa_value *weights = node->operands[1];
    return weights->is_constant &&
           proa_static_count(&weights->type) <= PROA_GPU_MOST_ELEMENTS / PROA_SLAB;
}

/* The operands of a matmul, as indexed by the result's axes with the depth in place of one. */
static proa_type frame_of(const proa_node *node, int operand) {
    const proa_type *x = &node->operands[operand]->type;
    proa_type frame = node->results[0]->type;
    frame.dims[frame.rank - 1 - operand] = x->dims[x->rank - 1 - operand];
    return frame;
}

/* ---- Seeing a node as a product ---- */

static void see_matmul(const proa_node *node, product *p) {
    const proa_type *b = &node->operands[1]->type, *y = &node->results[0]->type;
    bool is_one_matrix = true;
    for (int axis = 0; axis < b->rank - 2; axis++) is_one_matrix &= proa_dim_is(b->dims[axis], 1);
    int64_t leading = (1 << (y->rank - 1)) - 1, batch = is_one_matrix ? 0 : leading >> 1;
    p->has_weights = is_one_matrix && has_packable_weights(node);
    p->batch_axes = proa_gpu_space_of(y, NULL, batch);
    p->row_axes = proa_gpu_space_of(y, NULL, leading & ~batch);
    p->depth = b->dims[b->rank - 2];
    p->columns = b->dims[b->rank - 1];
}

static bool has_windows_apart(const proa_node *node) {
    const proa_window *window = &node->attrs.conv.window;
    bool are_apart = node->attrs.conv.groups == 1;
    for (int i = 0; i < node->results[0]->type.rank - 2; i++)
        are_apart &= window->size[i] == window->stride[i] && window->dilation[i] == 1 &&
                     proa_dim_is(window->before[i], 0) && proa_dim_is(window->after[i], 0);
    return are_apart;
}

static void see_conv(proa_dims *dims, const proa_node *node, product *p) {
    const proa_type *filter = &node->operands[1]->type;
    bool is_forward = node->op == &proa_op_conv;
    int64_t shared = filter->dims[0]->number / node->attrs.conv.groups,
            own = filter->dims[1]->number;
    int64_t taps = proa_static_count(filter) / filter->dims[0]->number / own;
    p->is_conv = p->has_weights = true;
    p->spreads = !is_forward && has_windows_apart(node);
    p->inputs = is_forward ? own : shared;
    p->row_axes =
        proa_gpu_space_of(&(p->spreads ? node->operands : node->results)[0]->type, NULL, ~2);
    p->depth = proa_dim_constant(dims, p->inputs * (p->spreads ? 1 : taps));
    p->columns = proa_dim_constant(dims, (is_forward ? shared : own) * (p->spreads ? taps : 1));
}

static proa_dim *count_of(proa_dims *dims, const proa_gpu_space *space) {
    proa_dim *count = dims->one;
    for (int i = 0; i < space->count; i++) count = proa_dim_mul(dims, count, space->axes[i].length);
    return count;
}

static int64_t typical(const proa_dim *dim, int64_t guess) {
    return proa_max(proa_limit(guess, dim->least, dim->most), 1);
}

static proa_tile_set survey(const proa_gpu *gpu, const product *p) {
    enum { SOME = 8, MANY = 256 };
    double least = 1;
    for (int i = 0; i < p->row_axes.count; i++)
        least *= (double)typical(p->row_axes.axes[i].length, 1);
    proa_product_size size = {typical(p->batch, SOME),
                              (int64_t)fmin(least, INT32_MAX),
                              typical(p->columns, MANY),
                              typical(p->depth, MANY),
                              gpu->units,
                              p->uses_tensor_cores};
    return proa_survey_tiles(size, p->rows->most);
}

/* ---- Weights ---- */

static float round_to_tf32(float x) {
    return isnan(x) ? NAN : proa_float_of((proa_bits_of(x) + 0x1000) & ~0x1FFFU);
}

/* A filter is [outer][inner][tap]. `outer` is the output, or in a transposed filter the input. */
static void pack_filter(const proa_node *node, const product *p, int64_t slabs, float *packed) {
    const proa_type *type = &node->operands[1]->type;
    const float *filter = node->operands[1]->data;
    int64_t outers = type->dims[0]->number, inners = type->dims[1]->number;
    int64_t taps = proa_static_count(type) / outers / inners, shared = outers / p->batch->number;
    bool is_forward = node->op == &proa_op_conv;
    for (int64_t outer = 0; outer < outers; outer++) {
        int64_t first_slab = outer / shared * slabs, own = outer % shared;
        for (int64_t inner = 0; inner < inners; inner++)
            for (int64_t tap = 0; tap < taps; tap++) {
                int64_t k = (is_forward ? inner : own) + (p->spreads ? 0 : tap * p->inputs);
                int64_t column = (is_forward ? own : inner) + (p->spreads ? tap * inners : 0);
                packed[((first_slab + k / PROA_SLAB) * p->columns->number + column) * PROA_SLAB +
                       k % PROA_SLAB] = *filter++;
            }
    }
}

static void pack_matrix(const float *matrix, int64_t depth, int64_t columns, float *packed) {
    for (int64_t k = 0; k < depth; k++) {
        float *to = packed + k / PROA_SLAB * columns * PROA_SLAB + k % PROA_SLAB;
        for (int64_t column = 0; column < columns; column++) to[column * PROA_SLAB] = *matrix++;
    }
}

/* As [group][slab][column][16], so that a step of a tile is one run of memory. */
static bool pack_weights(proa_preparation *preparation, const product *p) {
    int64_t slabs = proa_ceil_div(p->depth->number, PROA_SLAB);
    int64_t count = p->batch->number * slabs * p->columns->number * PROA_SLAB;
    float *packed = proa_store_stage(preparation->store, (size_t)count * sizeof(float));
    if (!packed) return false;
    if (p->is_conv)
        pack_filter(preparation->node, p, slabs, packed);
    else
        pack_matrix(preparation->node->operands[1]->data, p->depth->number, p->columns->number,
                    packed);
    for (int64_t i = 0; p->uses_tensor_cores && i < count; i++)
        packed[i] = round_to_tf32(packed[i]);
    preparation->absorbed = 1U << 1;
    return true;
}

/* ---- Sources ---- */

/* Declares what product_result.cl needs. */
static void start_product(proa_gpu_writer *w, proa_preparation *preparation, const product *p) {
    const proa_node *node = preparation->node;
    const proa_type *y = &node->results[0]->type;
    int column_axis = p->is_conv ? 1 : y->rank - 1;
    proa_gpu_start(w, preparation, PROA_TILE_THREADS);
    proa_gpu_choose_lanes(w, column_axis, p->spreads ? y->dims[1] : p->columns);
    proa_gpu_define(w, "IS_CONV", p->is_conv);
    proa_gpu_define(w, "SPREADS", p->spreads);
    if (p->is_conv) proa_gpu_window(w, &node->attrs.conv.window);
    if (p->spreads) proa_gpu_divisor(w, "channels", y->dims[1]);
    if (!p->is_conv) proa_gpu_declare_space(w, "batches", p->batch_axes);
    proa_gpu_declare_space(w, "rows", p->row_axes);
    proa_gpu_dim(w, "batch_count", p->batch);
    proa_gpu_dim(w, "columns", p->columns);
    proa_gpu_given(w, "splits", SPLITS, false);
    proa_gpu_pointer(w, "partials", PROA_F32, PROA_GPU_SCRATCH);
    proa_gpu_plain_array(w, "y", node->operand_count);
    proa_gpu_epilogue(w, column_axis);
}

/* Returns whether both come in whole quads along the depth. */
static bool declare_factors(proa_gpu_writer *w, const product *p) {
    const proa_type *x = &w->node->operands[0]->type;
    proa_dim *run = p->is_conv ? proa_dim_constant(w->dims, p->inputs) : p->depth;
    int lanes = proa_known_factor(run) >= PROA_GPU_LANES ? PROA_GPU_LANES : 1;
    proa_type left = frame_of(w->node, 0), right = frame_of(w->node, 1);
    proa_gpu_dim(w, "depth", p->depth);
    if (p->is_conv) {
        proa_gpu_divisor(w, "inputs", run);
        proa_gpu_dim_list(w, "x_shape", x->dims, x->rank);
    }
    bool are_packed =
        proa_gpu_array(w, "x",
                       (proa_gpu_view){0, .frame = p->is_conv ? NULL : &left, .lanes = lanes,
                                       p->is_conv ? 1 : left.rank - 1});
    proa_gpu_define(w, "HAS_WEIGHTS", p->has_weights);
    if (!p->has_weights)
        return proa_gpu_array(
                   w, "w", (proa_gpu_view){1, .frame = &right, .lanes = lanes, right.rank - 2}) &&
               are_packed;
    proa_gpu_pointer(w, "w", PROA_F32, PROA_GPU_PACKED);
    proa_gpu_define(w, "w_is_packed", true);
    return are_packed;
}

static const proa_gpu_program *make_tiled(proa_preparation *preparation, const product *p,
                                          const proa_tile_form *tile) {
    enum { MOST_STAGES = 4, STATIC_SHARED_BYTES = 48 << 10 };
    proa_gpu_writer w;
    start_product(&w, preparation, p);
    bool copies_ahead = w.gpu->capability >= AMPERE, are_packed = declare_factors(&w, p);
    w.residents = tile->residents;
    if (w.gpu->dialect == PROA_GPU_CUDA && !(copies_ahead && are_packed)) /* to hold a step */
        w.residents = (int)proa_max(w.residents - 1, 2);
    int64_t room =
        proa_min((int64_t)w.gpu->shared_bytes, STATIC_SHARED_BYTES) / proa_step_bytes(tile);
    proa_gpu_define(&w, "HAS_BIAS", proa_own_operands(w.node) > 2);
    proa_gpu_define(&w, "COPIES_AHEAD", copies_ahead);
    proa_gpu_define(&w, "STAGES",
                    copies_ahead && are_packed ? proa_limit(room, 2, MOST_STAGES) : 2);
    proa_gpu_define(&w, "USES_TENSOR_CORES", p->uses_tensor_cores);
    proa_gpu_define(&w, "OWN_ROWS", tile->own_rows);
    proa_gpu_define(&w, "OWN_COLUMNS", tile->own_columns);
    proa_gpu_define(&w, "WARPS_DOWN", tile->warps_down);
    proa_gpu_define(&w, "WARPS_ACROSS", tile->warps_across);
    proa_gpu_define(&w, "SLICES", tile->slices);
    proa_gpu_given(&w, "row_tiles", ROW_TILES, true);
    proa_gpu_given(&w, "column_tiles", COLUMN_TILES, true);
    proa_gpu_given(&w, "split_steps", SPLIT_STEPS, false);
    char name[PROA_GPU_NAME_SIZE];
    snprintf(name, sizeof name, "%s_%dx%d", p->is_conv ? "conv" : "matmul", proa_tile_rows(tile),
             proa_tile_columns(tile));
    return PROA_GPU_FINISH(&w, name, p->is_conv ? proa_template_window : "",
                           p->uses_tensor_cores ? proa_template_tensor_cores : "",
                           proa_template_product_result, proa_template_product);
}

static bool prepare_product(proa_preparation *preparation) {
    const proa_node *node = preparation->node;
    const proa_gpu *gpu = preparation->device;
    proa_dims *dims = preparation->store->dims;
    product *p = proa_store_allocate(preparation->store, sizeof *p);
    if (!(preparation->state = p)) return false;
    if (node->op == &proa_op_matmul)
        see_matmul(node, p);
    else
        see_conv(dims, node, p);
    p->rows = count_of(dims, &p->row_axes);
    p->batch = p->is_conv ? proa_dim_constant(dims, node->attrs.conv.groups)
                          : count_of(dims, &p->batch_axes);
    p->uses_tensor_cores = gpu->is_fast && gpu->capability >= AMPERE && !proa_is_exact(node);
    if (p->has_weights && !pack_weights(preparation, p)) return false;

    p->set = survey(gpu, p);
    for (int i = 0; i < PROA_TILE_COUNT; i++)
        if (p->set.tiles >> i & 1 && !(p->programs[i] = make_tiled(preparation, p, &proa_tiles[i])))
            return false;
    if (!p->set.may_split) return true;
    proa_gpu_writer w;
    start_product(&w, preparation, p);
    return (p->adder = PROA_GPU_FINISH(&w, "add_splits", proa_template_product_result,
                                       proa_template_add_splits));
}

/* ---- Launching ---- */

/* Also gives the number of quads in the result. */
static proa_tiling tile_launch(const proa_launch *launch, int64_t *out_quads) {
    const product *p = launch->state;
    proa_product_size size = {
        proa_dim_value(launch, p->batch),          proa_dim_value(launch, p->rows),
        proa_dim_value(launch, p->columns),        proa_dim_value(launch, p->depth),
        ((const proa_gpu *)launch->device)->units, p->uses_tensor_cores};
    *out_quads = size.batch * size.rows * proa_ceil_div(size.columns, PROA_GPU_LANES);
    return proa_choose_tiling(&size, p->set);
}

static size_t partials_size(const proa_launch *launch) {
    int64_t quads, splits = tile_launch(launch, &quads).splits;
    return splits > 1 ? (size_t)(splits * quads) * PROA_GPU_LANES * sizeof(float) : 0;
}

static void run_product(const proa_launch *launch) {
    const product *p = launch->state;
    int64_t quads;
    proa_tiling t = tile_launch(launch, &quads);
    int64_t givens[GIVEN_COUNT] = {t.row_tiles, t.column_tiles, t.splits, t.split_steps};
    int64_t groups = proa_dim_value(launch, p->batch) * t.row_tiles * t.column_tiles;
    proa_gpu_launch(launch, p->programs[t.tile], givens, groups, t.splits);
    if (t.splits > 1)
        proa_gpu_launch(launch, p->adder, givens, proa_ceil_div(quads, PROA_TILE_THREADS), 1);
}

/* A group with one or two channels would leave nearly all of a tile idle. */
static bool suits_tiles(const proa_node *node) {
    const proa_type *filter = &node->operands[1]->type;
    int64_t groups = node->attrs.conv.groups;
    return has_packable_weights(node) &&
           (groups == 1 || filter->dims[0]->number / groups * filter->dims[1]->number > 4);
}

PROA_GPU_KERNEL(tiled_matmul, "matmul", PROA_DTYPE(PROA_F32), .priority = 1,
                .prepare = prepare_product, .scratch_size = partials_size, .run = run_product);

PROA_GPU_KERNEL(tiled_conv, "conv", PROA_DTYPE(PROA_F32), .priority = 1, .accepts = suits_tiles,
                .prepare = prepare_product, .scratch_size = partials_size, .run = run_product);

PROA_GPU_KERNEL(tiled_conv_transpose, "conv_transpose", PROA_DTYPE(PROA_F32), .priority = 1,
                .accepts = suits_tiles, .prepare = prepare_product, .scratch_size = partials_size,
                .run = run_product);

/* ---- Other dtypes ---- */

static bool prepare_plain_matmul(proa_preparation *preparation) {
    const proa_node *node = preparation->node;
    proa_type left = frame_of(node, 0), right = frame_of(node, 1);
    proa_gpu_writer w;
    proa_gpu_start_each(&w, preparation, 0);
    proa_gpu_array(&w, "x", (proa_gpu_view){0, .frame = &left});
    proa_gpu_array(&w, "w", (proa_gpu_view){1, .frame = &right});
    proa_gpu_dim(&w, "depth", left.dims[left.rank - 1]);
    proa_gpu_define(&w, "IS_BOOL", left.dtype == PROA_BOOL);
    proa_gpu_print(&w, "#define SUM %s\n", proa_is_float(left.dtype) ? "y_type" : "u64");
    proa_gpu_epilogue(&w, left.rank - 1);
    return PROA_GPU_CONCLUDE(&w, "plain_matmul", proa_template_plain_matmul);
}

PROA_GPU_KERNEL(plain_matmul, "matmul", PROA_ANY_DTYPE, .prepare = prepare_plain_matmul,
                .run = proa_gpu_run);
