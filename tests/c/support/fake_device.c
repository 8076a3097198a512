#include "support/fake_device.h"

#include <stdlib.h>
#include <string.h>

#define UNREACHABLE ((uintptr_t)1 << 54)

void *fake_memory(const void *address) {
    if (!((uintptr_t)address & UNREACHABLE)) abort(); /* it may be on any thread */
    return (char *)address - UNREACHABLE;
}

/* ---- The driver ---- */

static void *allocate(void *device, size_t bytes) {
    void *memory;
    if (posix_memalign(&memory, PROA_CACHE_LINE, bytes)) return NULL;
    __atomic_fetch_add(&((fake_device *)device)->bytes_held, (int64_t)bytes, __ATOMIC_RELAXED);
    return (char *)memset(memory, 0xFF, bytes) + UNREACHABLE;
}

static void release(void *device, void *memory, size_t bytes) {
    __atomic_fetch_sub(&((fake_device *)device)->bytes_held, (int64_t)bytes, __ATOMIC_RELAXED);
    free(fake_memory(memory));
}

static proa_code copy(void *device, void *stream, proa_direction direction, void *to,
                      const void *from, size_t bytes, proa_error *error) {
    (void)stream, (void)error;
    __atomic_fetch_add(&((fake_device *)device)->copies[direction], 1, __ATOMIC_RELAXED);
    memcpy(direction == PROA_TO_HOST ? to : fake_memory(to),
           direction == PROA_TO_DEVICE ? from : fake_memory(from), bytes);
    return PROA_OK;
}

const proa_driver fake_driver = {sizeof(proa_driver), "fake", .allocate = allocate,
                                 .release = release, .copy = copy};

/* ---- The kernel ---- */

static void expect_packed(const proa_array *array, proa_layout layout) {
    int64_t stride = 1;
    for (int place = array->rank - 1; place >= 0 && proa_array_count(array); place--) {
        int axis = proa_axis_in_memory(layout, array->rank, place);
        if (array->shape[axis] > 1 && array->strides[axis] != stride) abort();
        stride *= array->shape[axis];
    }
}

/* A pool treats channels alike, so each place in a block can be pooled as an image of its own. */
static void pool_blocks(const proa_launch *launch, proa_array *arrays) {
    arrays[0].rank = arrays[1].rank = 4;
    for (int lane = 0; lane < PROA_CHANNEL_BLOCK; lane++) {
        proa_run_reference(launch);
        for (int i = 0; i < 2; i++)
            arrays[i].data = (char *)arrays[i].data + proa_dtype_size(arrays[i].dtype);
    }
}

void fake_run(const proa_launch *launch) {
    const proa_node *node = launch->node;
    proa_layout key = node->kernel ? node->kernel->layout : PROA_LAYOUT_ANY;
    proa_array *arrays = calloc((size_t)launch->operand_count + 1, sizeof *arrays);
    for (int i = 0; i <= launch->operand_count; i++) {
        arrays[i] = launch->operands[i];
        arrays[i].data = fake_memory(arrays[i].data);
        if (key != PROA_LAYOUT_ANY)
            expect_packed(&arrays[i], proa_is_image(node, i) ? key : PROA_LAYOUT_ROWS);
    }
    proa_launch local = *launch;
    local.operands = arrays;
    local.results = arrays + launch->operand_count;
    __atomic_fetch_add(&((fake_device *)launch->device)->launches, 1, __ATOMIC_RELAXED);
    if (key == PROA_LAYOUT_NCHW8C && node->op == &proa_op_pool)
        pool_blocks(&local, arrays);
    else
        proa_run_reference(&local);
    free(arrays);
}

/* ---- Lists of ops ---- */

static const char *const kernel_ops[] = {
    "copy",           "map",        "concat",     "pool",         "conv",
    "conv_transpose", "matmul",     "resize",     "reduce",       "softmax",
    "layer_norm",     "gather",     "scatter",    "put_spans",    "pad",
    "attention",      "arg_reduce", "accumulate", "adaptive_pool"};
enum { OPS_WITH_BLOCKS = 4 };
static const char *const view_ops[] = {"reshape", "reinterpret", "transpose", "slice", "broadcast"};

static fake_device *start(void) {
    fake_device *fake = calloc(1, sizeof *fake);
    fake->device = (proa_device){fake_driver, .context = fake, .name = "fake"};
    fake->device.traits = (proa_traits){.kernels = fake->rows, .ops = fake->ops};
    fake->target.device = &fake->device;
    return fake;
}

static void list(fake_device *fake, const char *name) {
    proa_listed_op *row = fake->ops;
    while (row->name) row++;
    *row = (proa_listed_op){name, PROA_ANY_DTYPE};
}

static void add_kernel(fake_device *fake, int op, proa_layout layout) {
    if (op == 0) layout = PROA_LAYOUT_ANY;
    if (op >= OPS_WITH_BLOCKS && layout == PROA_LAYOUT_NCHW8C) layout = PROA_LAYOUT_ROWS;
    int count = 0;
    while (fake->rows[count]) count++;
    fake->kernels[count] =
        (proa_kernel){kernel_ops[op], layout, PROA_ANY_DTYPE, .name = "fake", .run = fake_run};
    fake->rows[count] = &fake->kernels[count];
}

static bool has_word(const char *words, const char *word) {
    size_t length = strlen(word);
    for (const char *at = words; (at = strstr(at, word)); at += length)
        if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' ')) return true;
    return false;
}

fake_device *fake_with(const char *names, proa_layout layout) {
    fake_device *fake = start();
    for (int op = 0; op < PROA_COUNT(kernel_ops); op++) {
        add_kernel(fake, op, layout);
        if (has_word(names, kernel_ops[op])) list(fake, kernel_ops[op]);
    }
    EACH_ROW (view, view_ops) list(fake, *view);
    for (int i = 0; i < PROA_PRIMITIVE_COUNT; i++)
        if (has_word(names, proa_primitives[i].name)) list(fake, proa_primitives[i].name);
    return fake;
}

fake_device *random_fake(int seed) {
    rng r = {(uint64_t)seed * 7919};
    fake_device *fake = start();
    bool fuses = fake->device.traits.takes_fused_nodes = one_in(&r, 3);
    int64_t gaps = random_int(&r, 2, 12);
    for (int op = 0; op < PROA_COUNT(kernel_ops); op++) {
        add_kernel(fake, op, fuses ? PROA_LAYOUT_ANY : (proa_layout)random_int(&r, 0, 3));
        if (!fuses || one_in(&r, 3)) add_kernel(fake, op, (proa_layout)random_int(&r, 0, 2));
        if ((fuses && op == 0) || !one_in(&r, gaps)) list(fake, kernel_ops[op]);
    }
    EACH_ROW (view, view_ops)
        if (!one_in(&r, gaps)) list(fake, *view);
    for (int i = 0; i < PROA_PRIMITIVE_COUNT; i++)
        if (!one_in(&r, gaps)) list(fake, proa_primitives[i].name);
    fake->device.traits.needs_static_shapes = one_in(&r, 10);
    fake->target.placement = one_in(&r, 3) ? PROA_PLACE_AUTO : PROA_PLACE_DEVICE;
    return fake;
}

void fake_free(fake_device *fake) {
    EXPECT(!fake->bytes_held, "%" PRId64 " bytes are left on the device", fake->bytes_held);
    free(fake);
}

trial *trial_on_fake(const recipe *r, const fake_device *fake) {
    return trial_on_target(r, &fake->target);
}
