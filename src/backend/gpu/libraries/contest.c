#include "backend/gpu/libraries/contest.h"

#include "backend/gpu/kernels.h"
#include "device/plugins.h"
#include "ops/math.h"

#include <stdlib.h>

/* The libraries' fast kernels read quads, and they would choose others for other addresses. */
enum { QUAD = 4, ALIGNMENT = 16 };

/* In multiplications and elements. A smaller piece is over before the library's call returns, and
 * the largest fills any chip. */
enum { FEWEST_WEIGHTS = 1 << 12, LEAST_WORK = 1 << 22, LARGEST_ARRAY = 1 << 24 };
#define MOST_WORK 0x1p35

/* ---- Seeing a node as items ---- */

static int channel_axis(const proa_node *node, const proa_value *value) {
    return node->op == &proa_op_conv ? 1 : value->type.rank - 1;
}

/* 0 unless it is a constant that a library's int can hold. */
static int64_t fixed(const proa_dim *dim) {
    return proa_dim_is_constant(dim) && dim->number <= INT32_MAX ? dim->number : 0;
}

static bool is_pointwise(const proa_node *node) {
    const proa_window *w = &node->attrs.conv.window;
    bool is_so = true;
    for (int i = 0; i < node->results[0]->type.rank - 2; i++)
        is_so &= w->size[i] == 1 && w->stride[i] == 1 && proa_dim_is(w->before[i], 0) &&
                 proa_dim_is(w->after[i], 0);
    return is_so;
}

static bool has_fixed_images(const proa_node *node) {
    const proa_window *w = &node->attrs.conv.window;
    const proa_type *x = &node->operands[0]->type;
    bool is_so = x->rank == 4;
    for (int i = 0; is_so && i < 2; i++)
        is_so = fixed(x->dims[2 + i]) && w->before[i] == w->after[i] &&
                proa_dim_is_constant(w->before[i]) && w->before[i]->number >= 0;
    return is_so;
}

static bool has_adjacent_quads(const proa_node *node, const proa_value *value) {
    int axis = channel_axis(node, value);
    int64_t channels = fixed(value->type.dims[axis]);
    return channels && channels % QUAD == 0 && proa_dim_is(value->storage.strides[axis], 1);
}

/* What can be told with no table of dims. */
static bool see_layer(const proa_node *node, proa_items *items) {
    const proa_value *x = node->operands[0], *w = node->operands[1], *y = node->results[0];
    bool is_conv = node->op == &proa_op_conv;
    *items = (proa_items){node, .inputs = fixed(x->type.dims[channel_axis(node, x)]),
                          fixed(y->type.dims[channel_axis(node, y)]),
                          .work = proa_static_count(&w->type), .is_transposed = is_conv};
    if (x->type.dtype != PROA_F32 || items->work <= 0 || items->work > INT32_MAX ||
        !has_adjacent_quads(node, x) || !has_adjacent_quads(node, y))
        return false;
    if (is_conv) return node->attrs.conv.groups == 1 && proa_gpu_tiled_conv.accepts(node);
    if (items->work != items->inputs * items->outputs) return false;
    proa_dim *const *strides = w->storage.strides + w->type.rank - 2;
    items->is_transposed = proa_dim_is(strides[0], 1) && proa_dim_is(strides[1], items->inputs);
    return items->is_transposed ||
           (proa_dim_is(strides[0], items->outputs) && proa_dim_is(strides[1], 1));
}

/* The distance between the pixels or rows of a value, or 0 unless that is always the same. */
static int64_t row_step(proa_dims *dims, const proa_node *node, const proa_value *value) {
    int channels = channel_axis(node, value);
    proa_dim *step = NULL, *next = NULL;
    for (int axis = value->type.rank - 1; axis >= 0; axis--) {
        if (axis == channels || proa_dim_is(value->type.dims[axis], 1)) continue;
        if (!step) step = next = value->storage.strides[axis];
        if (value->storage.strides[axis] != next) return 0;
        next = proa_dim_mul(dims, next, value->type.dims[axis]);
    }
    int64_t width = value->type.dims[channels]->number, distance = step ? fixed(step) : width;
    return distance >= width && distance % QUAD == 0 ? distance : 0;
}

static bool see_items(proa_dims *dims, bool are_images, proa_items *items) {
    const proa_value *x = items->node->operands[0], *y = items->node->results[0];
    items->x_step = row_step(dims, items->node, x);
    items->y_step = row_step(dims, items->node, y);
    items->count = dims->one;
    for (int axis = 0; axis < (are_images ? 1 : y->type.rank); axis++)
        if (axis != channel_axis(items->node, y))
            items->count = proa_dim_mul(dims, items->count, y->type.dims[axis]);
    if (!are_images) return items->x_step && items->y_step;
    double x_pixels = (double)fixed(x->type.dims[2]) * (double)fixed(x->type.dims[3]);
    double y_pixels = (double)fixed(y->type.dims[2]) * (double)fixed(y->type.dims[3]);
    if (items->x_step != items->inputs || items->y_step != items->outputs || y_pixels < 1 ||
        (x_pixels + y_pixels) * (double)(items->inputs + items->outputs) > INT32_MAX)
        return false;
    items->x_step *= (int64_t)x_pixels;
    items->y_step *= (int64_t)y_pixels;
    items->work *= (int64_t)y_pixels;
    return true;
}

/* A count that never changes is one piece. */
static void size_pieces(proa_contest *c) {
    const proa_items *items = &c->items;
    int64_t count = proa_max(fixed(items->count), 1), step = proa_max(items->x_step, items->y_step);
    while (!c->use->is_forced && (double)count * (double)items->work < LEAST_WORK) count *= 2;
    for (; c->piece_count < PROA_MOST_PIECES && count <= items->count->most; count *= 2) {
        bool is_first = !c->piece_count;
        if (count > (is_first ? INT32_MAX : LARGEST_ARRAY) / step ||
            (!is_first && (double)count * (double)items->work > MOST_WORK))
            break;
        c->pieces[c->piece_count++].count = count;
    }
}

/* ---- Loading ---- */

static bool can_enter(proa_gpu_library *library, const proa_node *node) {
    const proa_device *place = node->results[0]->type.place;
    proa_items items;
    if (!place || !see_layer(node, &items)) return false;
    const proa_library_use *use = ((const proa_sources *)place->context)->libraries;
    bool is_product = node->op == &proa_op_matmul || is_pointwise(node);
    return (library == &proa_cudnn ? !is_product && has_fixed_images(node) : is_product) &&
           (use->is_forced || items.work >= FEWEST_WEIGHTS) &&
           proa_library_is_ready(library, use->chip);
}

/* A filter is [output][input][tap], and its last two axes change places. */
static bool draft_weights(proa_contest *c) {
    const proa_value *weights = c->items.node->operands[1];
    const float *from = weights->data;
    int64_t count = proa_static_count(&weights->type), inputs = c->items.inputs, taps = 1;
    for (int axis = 2; c->items.node->op == &proa_op_conv && axis < weights->type.rank; axis++)
        taps *= weights->type.dims[axis]->number;
    c->weight_bytes = (size_t)count * sizeof(float);
    if (!(c->draft = malloc(c->weight_bytes))) return false;
    for (float *to = c->draft; to < c->draft + count; to += inputs * taps)
        for (int64_t input = 0; input < inputs; input++)
            for (int64_t tap = 0; tap < taps; tap++) to[tap * inputs + input] = *from++;
    return true;
}

void proa_withdraw_library(void *contest) {
    proa_contest *c = contest;
    proa_chip *chip = c->use->chip;
    while (c->planned)
        proa_ask_library(c->library, c->library->forget, NULL,
                         &(proa_errand){chip, &c->items, &c->pieces[--c->planned]},
                         &(proa_error){PROA_OK});
    if (c->weights && !proa_is_forked()) chip->vendor->release(chip, c->weights, c->weight_bytes);
    free(c->draft);
    c->weights = c->draft = NULL;
    c->verdict.count = 0;
}

static bool make_epilogue(proa_preparation *preparation, proa_contest *c) {
    const proa_node *node = preparation->node;
    int axis = channel_axis(node, node->results[0]);
    if (!node->chain && node->operand_count == 2) return true;
    proa_gpu_writer w;
    proa_gpu_start_each(&w, preparation, 1 << axis);
    proa_gpu_epilogue(&w, axis);
    return (c->epilogue = PROA_GPU_FINISH(&w, "epilogue", proa_template_epilogue));
}

static bool enter(proa_gpu_library *library, proa_preparation *preparation) {
    const proa_node *node = preparation->node;
    proa_sources *sources = preparation->device;
    proa_store *store = preparation->store;
    proa_contest *c = proa_store_allocate(store, sizeof *c);
    if (!c) return false;
    c->generated = node->op == &proa_op_conv ? &proa_gpu_tiled_conv : &proa_gpu_tiled_matmul;
    if (!c->generated->prepare(preparation)) return false;
    c->generated_state = preparation->state;
    preparation->state = c;

    c->library = library, c->use = sources->libraries;
    c->store = store, c->packed = store->last_staged;
    if (!see_layer(node, &c->items) || !see_items(store->dims, library == &proa_cudnn, &c->items))
        return true;
    size_pieces(c);
    c->items.is_fast = sources->gpu.is_fast && !proa_is_exact(node);
    if (!c->piece_count || !(c->use->is_forced || proa_is_worth_entering(c, &sources->heap)))
        return true;
    c->cleanup = (proa_cleanup){proa_withdraw_library, c, store->cleanups};
    store->cleanups = &c->cleanup;
    c->next = sources->libraries->contests;
    sources->libraries->contests = c;
    return (!node->operands[1]->is_constant || draft_weights(c)) && make_epilogue(preparation, c);
}

/* ---- Running ---- */

/* As many of one piece as fit, and then one that ends where the items do. It makes some sums again,
 * which is harmless as the epilogue comes after. */
typedef struct cut {
    int64_t count, covered;
    int main, last;
} cut;

static cut cut_launch(const proa_launch *launch) {
    const proa_contest *c = launch->state;
    cut k = {proa_dim_value(launch, c->items.count)};
    while (k.main + 1 < c->verdict.count && c->pieces[k.main + 1].count <= k.count) k.main++;
    int64_t rest = k.count % c->pieces[k.main].count;
    k.last = rest ? (int)proa_max(k.main - 2, 0) : k.main;
    while (c->pieces[k.last].count < rest) k.last++;
    k.covered = k.count + (rest ? c->pieces[k.last].count - rest : 0);
    return k;
}

static bool favours_library(const proa_launch *launch) {
    const proa_contest *c = launch->state;
    if (!c->verdict.count) return false;
    cut k = cut_launch(launch);
    return k.count >= c->pieces[0].count &&
           c->verdict.ratios[k.main] * (double)k.covered < PROA_CLEAR_WIN * (double)k.count;
}

static proa_launch as_generated(const proa_launch *launch) {
    proa_launch own = *launch;
    own.state = ((const proa_contest *)launch->state)->generated_state;
    return own;
}

void proa_run_generated(const proa_launch *launch) {
    proa_launch own = as_generated(launch);
    ((const proa_contest *)launch->state)->generated->run(&own);
}

proa_code proa_run_library(const proa_launch *launch, bool *out_refused, proa_error *error) {
    const proa_contest *c = launch->state;
    cut k = cut_launch(launch);
    for (int64_t done = 0; done < k.count;) {
        proa_piece piece = c->pieces[k.count - done >= c->pieces[k.main].count ? k.main : k.last];
        int64_t first = proa_min(done, k.count - piece.count);
        proa_errand errand = {c->use->chip,
                              &c->items,
                              &piece,
                              (const float *)launch->operands[0].data + first * c->items.x_step,
                              c->weights ? c->weights : launch->operands[1].data,
                              (float *)launch->results->data + first * c->items.y_step,
                              proa_align_workspace(launch->scratch)};
        proa_code code =
            proa_ask_library(c->library, c->library->run, launch->stream, &errand, error);
        *out_refused = errand.status;
        if (code) return code;
        done = first + piece.count;
    }
    if (c->epilogue) proa_gpu_launch_whole(launch, c->epilogue, NULL);
    return PROA_OK;
}

size_t proa_contest_scratch(const proa_launch *launch) {
    const proa_contest *c = launch->state;
    proa_launch own = as_generated(launch);
    size_t bytes = c->generated->scratch_size(&own);
    if (!favours_library(launch)) return bytes;
    cut k = cut_launch(launch);
    int64_t workspace = proa_max((int64_t)c->pieces[k.main].workspace_bytes,
                                 (int64_t)c->pieces[k.last].workspace_bytes);
    return (size_t)proa_max((int64_t)bytes, workspace + PROA_WORKSPACE_ALIGNMENT);
}

/* What a library refuses, the generated kernel does, unless the library was forced. */
static void run(const proa_launch *launch) {
    const proa_contest *c = launch->state;
    uintptr_t addresses = (uintptr_t)launch->operands[0].data | (uintptr_t)launch->results->data |
                          (c->weights ? 0 : (uintptr_t)launch->operands[1].data);
    bool is_refused = false;
    proa_error error;
    if (addresses % ALIGNMENT == 0 && favours_library(launch)) {
        if (!proa_run_library(launch, &is_refused, &error)) return;
        if (!is_refused || c->use->is_forced) {
            proa_the_host.fail(launch, error.code, error.message);
            return;
        }
    }
    proa_run_generated(launch);
}

#define ENTRANT(library)                                                                           \
    static bool accepts_##library(const proa_node *node) {                                         \
        return can_enter(&proa_##library, node);                                                   \
    }                                                                                              \
    static bool prepare_##library(proa_preparation *preparation) {                                 \
        return enter(&proa_##library, preparation);                                                \
    }

/* The priority is above that of the tiled kernels. */
#define KERNEL(library, its_op)                                                                    \
    const proa_kernel proa_##library##_##its_op = {.op = #its_op,                                  \
                                                   .layout = PROA_LAYOUT_ANY,                      \
                                                   .dtypes = PROA_DTYPE(PROA_F32),                 \
                                                   .priority = 2,                                  \
                                                   .name = "tiled_or_" #library,                   \
                                                   .accepts = accepts_##library,                   \
                                                   .prepare = prepare_##library,                   \
                                                   .scratch_size = proa_contest_scratch,           \
                                                   .run = run}

ENTRANT(cublas)
ENTRANT(cudnn)
ENTRANT(clblast)

KERNEL(cublas, matmul);
KERNEL(cublas, conv);
KERNEL(cudnn, conv);
KERNEL(clblast, matmul);
KERNEL(clblast, conv);
