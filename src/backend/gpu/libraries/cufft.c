/* Fourier transforms of a fixed length by cuFFT, which would otherwise be left to the CPU. It does
 * complex lines in place in the scratch, and generated kernels move every other form in and out. */
#include "backend/gpu/kernels.h"
#include "backend/gpu/libraries/library.h"
#include "base/numbers.h"
#include "device/plugins.h"

#include <math.h>

#define PROA_TABLE struct table

/* Each piece has a quarter of the lines of the next. */
enum { MOST_PIECES = 4, LARGEST_PIECE_ELEMENTS = 1 << 21 };

static struct table { PROA_CUFFT_FUNCTIONS(PROA_OWN_MEMBER) } cufft;

/* ---- The library ---- */

static const void *open_cufft(int release) {
    static const proa_symbol symbols[] = {PROA_CUFFT_FUNCTIONS(PROA_OWN_SYMBOL){NULL}};
    proa_nvidia_library library = {"cufft", release - 1, release, "cufft"};
    return proa_open_nvidia(library, symbols, &cufft) ? (void *)cufft.create : NULL;
}

static int make_plan(proa_piece *piece, int length, int type) {
    int status = cufft.create(&piece->cufft);
    if (status) return status;
    if (!(status = cufft.let_allocate(piece->cufft, false)))
        status = cufft.make_plan(piece->cufft, 1, &length, NULL, 1, length, NULL, 1, length, type,
                                 (int)piece->count, &piece->workspace_bytes);
    if (status) cufft.destroy(piece->cufft);
    return status;
}

/* A placed node cannot go back to the CPU, so a small plan must first show that cuFFT works. */
static int start(proa_errand *e) {
    (void)e;
    proa_piece piece = {1};
    int status = make_plan(&piece, 64, PROA_CUFFT_C2C);
    return status ? status : cufft.destroy(piece.cufft);
}

static proa_dtype part_of(const proa_node *node) {
    return proa_part_dtype(node->results[0]->type.dtype);
}

static int plan(proa_errand *e) {
    return make_plan(e->piece, (int)e->items->inputs,
                     part_of(e->items->node) == PROA_F32 ? PROA_CUFFT_C2C : PROA_CUFFT_Z2Z);
}

static int forget(proa_errand *e) {
    return cufft.destroy(e->piece->cufft);
}

static int run(proa_errand *e) {
    const proa_node *node = e->items->node;
    int status = cufft.set_stream(e->piece->cufft, e->stream);
    if (!status) status = cufft.set_workspace(e->piece->cufft, e->workspace);
    if (status) return status;
    return (part_of(node) == PROA_F32 ? cufft.transform_singles : cufft.transform_doubles)(
        e->piece->cufft, e->y, e->y,
        node->attrs.fft.is_inverse ? PROA_CUFFT_INVERSE : PROA_CUFFT_FORWARD);
}

proa_gpu_library proa_cufft = {
    "cuFFT", open_cufft, start, plan, forget, run, PTHREAD_MUTEX_INITIALIZER};

/* ---- The kernel ---- */

typedef struct transform {
    proa_chip *chip;
    proa_items items;
    const proa_gpu_program *gather, *scatter;
    int planned;
    proa_piece pieces[MOST_PIECES]; /* the largest first */
    proa_cleanup cleanup;
} transform;

static bool accepts(const proa_node *node) {
    return proa_dim_is_constant(node->attrs.fft.length) && proa_library_is_ready(&proa_cufft, NULL);
}

static void forget_plans(void *state) {
    transform *t = state;
    for (int i = 0; i < t->planned; i++)
        proa_ask_library(&proa_cufft, forget, NULL,
                         &(proa_errand){t->chip, &t->items, &t->pieces[i]}, &(proa_error){PROA_OK});
}

static const proa_gpu_program *make_mover(proa_preparation *preparation, transform *t,
                                          bool gathers) {
    const proa_node *node = preparation->node;
    const proa_value *y = node->results[0], *array = gathers ? node->operands[0] : y;
    int axis = (int)node->attrs.fft.axis;
    proa_dim *length = node->attrs.fft.length, *width = gathers ? length : y->type.dims[axis];
    proa_gpu_writer w;
    proa_gpu_start(&w, preparation, PROA_GPU_THREADS);
    t->items.count =
        proa_gpu_declare_space(&w, "lines", proa_gpu_space_of(&y->type, NULL, ~(1 << axis)));
    proa_dim *count = proa_dim_mul(w.dims, t->items.count, width);
    proa_gpu_groups(&w, count, w.threads);
    proa_gpu_print(&w, "typedef %s part;\n", proa_gpu_type(part_of(node)));
    proa_gpu_define(&w, "GATHERS", gathers);
    proa_gpu_define(&w, "AXIS", axis);
    proa_gpu_define(&w, "IS_COMPLEX", proa_is_complex(array->type.dtype));
    proa_gpu_define(&w, "MIRRORS", gathers && node->attrs.fft.output == PROA_FFT_REALS);
    proa_gpu_dim(&w, "count", count);
    proa_gpu_dim(&w, "line_length", length);
    proa_gpu_divisor(&w, "width", width);
    if (gathers)
        proa_gpu_dim(&w, "given", array->type.dims[axis]);
    else
        proa_gpu_real(&w, "scale", part_of(node),
                      pow((double)length->number, -node->attrs.fft.power));
    proa_gpu_pointer(&w, "cells", part_of(node), PROA_GPU_SCRATCH);
    proa_gpu_plain_array(&w, "array", !gathers);
    return PROA_GPU_FINISH(&w, gathers ? "fft_gather" : "fft_scatter", proa_template_fft_lines);
}

static bool prepare(proa_preparation *preparation) {
    proa_store *store = preparation->store;
    transform *t = proa_store_allocate(store, sizeof *t);
    if (!(preparation->state = t)) return false;
    t->chip = ((proa_sources *)preparation->device)->libraries->chip;
    t->items =
        (proa_items){preparation->node, .inputs = preparation->node->attrs.fft.length->number};
    t->cleanup = (proa_cleanup){forget_plans, t, store->cleanups};
    store->cleanups = &t->cleanup;
    if (!(t->gather = make_mover(preparation, t, true)) ||
        !(t->scatter = make_mover(preparation, t, false)))
        return false;
    const proa_dim *lines = t->items.count;
    int64_t count = proa_max(proa_min(LARGEST_PIECE_ELEMENTS / t->items.inputs, lines->most), 1);
    for (; t->planned < MOST_PIECES; t->planned++, count /= 4) {
        if (t->planned && count < proa_max(lines->least, 1)) break;
        proa_errand errand = {t->chip, &t->items, &t->pieces[t->planned]};
        errand.piece->count = count;
        if (proa_ask_library(&proa_cufft, plan, NULL, &errand, preparation->error)) return false;
    }
    return true;
}

/* A run is whole pieces of one size. What the last has to spare is transformed and never read. */
typedef struct cut {
    proa_piece piece;
    size_t piece_bytes, bytes;
} cut;

static cut cut_launch(const proa_launch *launch) {
    const transform *t = launch->state;
    int64_t lines = proa_dim_value(launch, t->items.count);
    const proa_piece *piece = &t->pieces[t->planned - 1];
    while (piece > t->pieces && piece->count < lines) piece--;
    size_t bytes =
        (size_t)(piece->count * t->items.inputs) * 2 * proa_dtype_size(part_of(launch->node));
    int64_t pieces = proa_ceil_div(proa_min(lines, PROA_GPU_MOST_ELEMENTS), piece->count);
    return (cut){*piece, bytes, bytes * (size_t)pieces};
}

static size_t scratch_size(const proa_launch *launch) {
    cut c = cut_launch(launch);
    return c.bytes + PROA_WORKSPACE_ALIGNMENT + c.piece.workspace_bytes;
}

static void run_transform(const proa_launch *launch) {
    const transform *t = launch->state;
    cut c = cut_launch(launch);
    char *cells = launch->scratch;
    proa_errand errand = {t->chip, &t->items, &c.piece,
                          .workspace = proa_align_workspace(cells + c.bytes)};
    proa_error error;
    proa_gpu_launch_whole(launch, t->gather, NULL);
    for (size_t at = 0; at < c.bytes; at += c.piece_bytes) {
        errand.y = cells + at;
        if (!proa_ask_library(&proa_cufft, run, launch->stream, &errand, &error)) continue;
        proa_the_host.fail(launch, error.code, error.message);
        return;
    }
    proa_gpu_launch_whole(launch, t->scatter, NULL);
}

const proa_kernel proa_cufft_fft = {.op = "fft",
                                    .layout = PROA_LAYOUT_ANY,
                                    .dtypes = PROA_ANY_DTYPE,
                                    .name = "cufft",
                                    .accepts = accepts,
                                    .prepare = prepare,
                                    .scratch_size = scratch_size,
                                    .run = run_transform};
