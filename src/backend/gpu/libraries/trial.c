/* Which side of a contest is faster depends on the chip and the library, so it is measured: once,
 * at load, on made-up inputs of growing sizes. The verdict is kept in the kernel cache. */
#include "backend/gpu/host/cache.h"
#include "backend/gpu/host/stream.h"
#include "backend/gpu/libraries/contest.h"
#include "backend/gpu/templates.h"
#include "base/fnv.h"
#include "base/system.h"
#include "base/text.h"
#include "graph/run.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Four rounds of four launches are enough to become a graph, as a model's launches do. */
enum { ROUNDS = 4, LAUNCHES = 4, LONG_LAUNCH_NS = 4000000 };
enum { SAMPLE = 1 << 16, LARGEST_SYMBOL = 1 << 24, LARGEST_BUFFER = 1 << 30 };

/* ---- Verdicts ---- */

static bool has_win(const proa_verdict *verdict, int from) {
    for (int i = from; i < verdict->count; i++)
        if (verdict->ratios[i] < PROA_CLEAR_WIN) return true;
    return false;
}

static bool read_verdict(proa_contest *c) {
    const proa_compiler *compiler;
    proa_gpu_binary binary = {0};
    proa_verdict verdict = {-1};
    if (!proa_find_compiler(c->use->chip, &compiler, &(proa_error){PROA_OK}) &&
        proa_cache_read(compiler, c->key, &binary) && binary.size == sizeof verdict)
        memcpy(&verdict, binary.data, sizeof verdict);
    free(binary.data);
    if (verdict.count < 0 || verdict.count > c->piece_count) return false;
    c->verdict = verdict;
    return true;
}

static void write_verdict(proa_contest *c) {
    const proa_compiler *compiler;
    if (!proa_find_compiler(c->use->chip, &compiler, &(proa_error){PROA_OK}))
        proa_cache_write(compiler, c->key,
                         &(proa_gpu_binary){(char *)&c->verdict, sizeof c->verdict});
}

static void print_key(FILE *out, const proa_contest *c) {
    const proa_items *items = &c->items;
    const proa_node *node = items->node;
    const proa_window *w = &node->attrs.conv.window;
    fprintf(out, "%s (%zu bytes) against proa %s (%016" PRIx64 ") on %s: ", c->library->name,
            proa_library_size(c->library->symbol), PROA_VERSION,
            proa_fnv(0, proa_template_product, strlen(proa_template_product)), c->use->chip->name);
    proa_node_print_label(out, node);
    int64_t numbers[] = {node->operand_count,  node->operands[1]->is_constant,
                         items->is_transposed, items->is_fast,
                         items->inputs,        items->outputs,
                         items->x_step,        items->y_step,
                         items->work,          items->count->least,
                         c->pieces[0].count,   c->piece_count};
    for (int i = 0; i < PROA_COUNT(numbers); i++) fprintf(out, " %" PRId64, numbers[i]);
    for (int i = 0; c->library == &proa_cudnn && i < 2; i++)
        fprintf(out, ", %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64,
                node->operands[0]->type.dims[2 + i]->number, w->size[i], w->stride[i],
                w->dilation[i], w->before[i]->number);
}

bool proa_is_worth_entering(proa_contest *c, proa_heap *heap) {
    proa_text text = {0};
    proa_error error;
    char *key;
    proa_code code = proa_text_start(&text, &error);
    if (!code) print_key(text.out, c);
    if (proa_text_finish(&text, code, &key, &error)) return false;
    c->key = proa_heap_printf(heap, "%s", key);
    free(key);
    if (!c->key) return false;
    bool is_lost = read_verdict(c) && !has_win(&c->verdict, 0);
    c->verdict.count = 0;
    return !is_lost;
}

/* ---- Memory for made-up launches ---- */

typedef struct buffer {
    float *memory;
    size_t bytes;
} buffer;

typedef struct bench {
    proa_chip *chip;
    proa_stream *stream;
    buffer noise, result, scratch; /* every operand reads the first */
    proa_error error;
    float pattern[SAMPLE], ends[2][2 * SAMPLE]; /* of each side's result */
} bench;

static void give_back(const bench *b, buffer *f) {
    if (f->memory) b->chip->vendor->release(b->chip, f->memory, f->bytes);
    *f = (buffer){NULL};
}

/* Repeats the pattern throughout. */
static proa_code fill(bench *b, const buffer *f) {
    char *start = (char *)f->memory;
    PROA_TRY(
        proa_chip_copy(b->chip, PROA_TO_DEVICE, start, b->pattern, sizeof b->pattern, &b->error));
    for (size_t done = sizeof b->pattern; done < f->bytes; done *= 2)
        PROA_TRY(proa_chip_copy(b->chip, PROA_WITHIN_DEVICE, start + done, start,
                                (size_t)proa_min((int64_t)done, (int64_t)(f->bytes - done)),
                                &b->error));
    return PROA_OK;
}

static proa_code reserve(bench *b, buffer *f, size_t bytes) {
    if (f->memory && bytes <= f->bytes) return PROA_OK;
    give_back(b, f);
    f->bytes = (size_t)proa_max((int64_t)bytes, sizeof b->pattern);
    f->memory = b->chip->vendor->allocate(b->chip, f->bytes);
    return f->memory ? PROA_OK : proa_fail_memory(&b->error);
}

/* Numbers from -1 to 1, by a linear congruential generator. */
static proa_code reserve_noise(bench *b, size_t bytes) {
    if (bytes <= b->noise.bytes && b->noise.memory) return PROA_OK;
    PROA_TRY(reserve(b, &b->noise, bytes));
    for (uint32_t i = 0, bits = 1; i < SAMPLE; i++)
        b->pattern[i] = (float)(int32_t)(bits = bits * 1664525 + 1013904223) * 0x1p-31F;
    if (!fill(b, &b->noise)) return PROA_OK;
    give_back(b, &b->noise);
    return b->error.code;
}

/* ---- Pieces ---- */

static proa_code plan_pieces(proa_contest *c, int count, proa_error *error) {
    for (; c->planned < count; c->planned++)
        PROA_TRY(proa_ask_library(c->library, c->library->plan, NULL,
                                  &(proa_errand){c->use->chip, &c->items, &c->pieces[c->planned]},
                                  error));
    return PROA_OK;
}

/* Runs each of the first pieces once, so that the library has found and loaded all its code. */
static proa_code rehearse(bench *b, proa_contest *c, int count) {
    const proa_items *items = &c->items;
    while (c->planned < count) {
        proa_piece *piece = &c->pieces[c->planned];
        PROA_TRY(plan_pieces(c, c->planned + 1, &b->error));
        int64_t read = proa_max(piece->count * items->x_step, items->inputs * items->outputs);
        PROA_TRY(reserve_noise(b, (size_t)read * sizeof(float)));
        PROA_TRY(reserve(b, &b->result, (size_t)(piece->count * items->y_step) * sizeof(float)));
        PROA_TRY(reserve(b, &b->scratch, piece->workspace_bytes + PROA_WORKSPACE_ALIGNMENT));
        proa_errand errand = {b->chip,
                              items,
                              piece,
                              b->noise.memory,
                              c->weights ? c->weights : b->noise.memory,
                              b->result.memory,
                              proa_align_workspace((char *)b->scratch.memory)};
        PROA_TRY(proa_ask_library(c->library, c->library->run, b->stream, &errand, &b->error));
        PROA_TRY(proa_stream_synchronize(b->stream, &b->error));
    }
    return PROA_OK;
}

/* ---- One launch ---- */

/* What a launch reaches over. */
typedef struct extent {
    int64_t operand_bytes; /* of the largest */
    int64_t result_span;   /* in elements */
} extent;

/* Gives its span in elements; or 0 if these sizes are none that the model could run with. */
static int64_t see_array(const proa_launch *launch, const proa_value *value, proa_array *array) {
    double span = 1;
    *array = (proa_array){NULL, value->type.dtype, value->type.rank};
    for (int axis = 0; axis < array->rank; axis++) {
        const proa_dim *dim = value->type.dims[axis];
        int64_t size = array->shape[axis] = proa_dim_value(launch, dim);
        array->strides[axis] = proa_dim_value(launch, value->storage.strides[axis]);
        if (size < proa_max(dim->least, 1) || size > dim->most || array->strides[axis] < 0)
            return 0;
        span += (double)(size - 1) * (double)array->strides[axis];
    }
    return span * (double)proa_dtype_size(array->dtype) <= LARGEST_BUFFER ? (int64_t)span : 0;
}

/* A run checks this, where the dims do not prove it. */
static bool epilogue_fits(const proa_launch *launch) {
    const proa_chain *chain = launch->node->chain;
    const proa_array *y = launch->results;
    bool fits = true;
    for (int i = 1; chain && i < chain->input_count; i++) {
        const proa_array *x = proa_chain_input(launch, i);
        for (int axis = 0; axis < x->rank; axis++)
            fits &= x->shape[axis] == 1 ||
                    x->shape[axis] << chain->stretch[i][axis] >= y->shape[y->rank - x->rank + axis];
    }
    return fits;
}

static bool see_arrays(const proa_launch *launch, proa_array *arrays, extent *out) {
    const proa_node *node = launch->node;
    *out =
        (extent){.result_span = see_array(launch, node->results[0], &arrays[node->operand_count])};
    for (int i = 0; i < node->operand_count; i++) {
        int64_t span = see_array(launch, node->operands[i], &arrays[i]);
        if (!span) return false;
        out->operand_bytes =
            proa_max(out->operand_bytes, span * (int64_t)proa_dtype_size(arrays[i].dtype));
    }
    return out->result_span && epilogue_fits(launch);
}

static proa_code run_side(bench *b, const proa_launch *launch, bool by_library, int times) {
    for (int i = 0; i < times && !launch->run->has_failed; i++)
        if (by_library)
            PROA_TRY(proa_run_library(launch, &(bool){false}, &b->error));
        else
            proa_run_generated(launch);
    return launch->run->has_failed ? b->error.code : proa_stream_synchronize(b->stream, &b->error);
}

/* Also keeps both ends of the result. It starts as NaN, which shows what is read or not written. */
static proa_code time_side(bench *b, const proa_launch *launch, bool by_library, int64_t span,
                           double *out_ns) {
    int64_t length = proa_min(span, SAMPLE), best = INT64_MAX;
    for (int i = 0; i < SAMPLE; i++) b->pattern[i] = NAN;
    PROA_TRY(fill(b, &(buffer){b->result.memory, (size_t)span * sizeof(float)}));
    PROA_TRY(run_side(b, launch, by_library, 1));
    for (int end = 0; end < 2; end++)
        PROA_TRY(proa_chip_copy(b->chip, PROA_TO_HOST, b->ends[by_library] + end * length,
                                b->result.memory + end * (span - length),
                                (size_t)length * sizeof(float), &b->error));
    for (int round = 0; round < ROUNDS && (round < 2 || best < LONG_LAUNCH_NS); round++) {
        int64_t start = proa_now_ns();
        PROA_TRY(run_side(b, launch, by_library, LAUNCHES));
        best = proa_min(best, (proa_now_ns() - start) / LAUNCHES);
    }
    *out_ns = (double)proa_max(best, 1);
    return PROA_OK;
}

/* Rounding to TF32 moves a result by about 3e-4 of its norm, so float32's bound finds that out. */
static bool sides_agree(const bench *b, int64_t span, bool is_fast) {
    double norm = 0, distance = 0, bound = is_fast ? 3e-3 : 3e-5;
    for (int64_t i = 0; i < 2 * proa_min(span, SAMPLE); i++) {
        double ours = b->ends[0][i], theirs = b->ends[1][i];
        if (isfinite(ours))
            norm += ours * ours, distance += (ours - theirs) * (ours - theirs);
        else if (isfinite(theirs))
            return false;
    }
    return distance <= bound * bound * norm;
}

/* `arrays` are the launch's. The times are the generated kernel's, and then the library's. */
static proa_code race(bench *b, proa_launch *launch, proa_array *arrays, extent e, double ns[2]) {
    PROA_TRY(reserve_noise(b, (size_t)e.operand_bytes));
    PROA_TRY(reserve(b, &b->result, (size_t)e.result_span * sizeof(float)));
    PROA_TRY(reserve(b, &b->scratch, proa_contest_scratch(launch)));
    for (int i = 0; i < launch->operand_count; i++) arrays[i].data = b->noise.memory;
    arrays[launch->operand_count].data = b->result.memory;
    launch->scratch = b->scratch.memory;
    for (int side = 0; side < 2; side++)
        PROA_TRY(time_side(b, launch, side, e.result_span, &ns[side]));
    return PROA_OK;
}

/* ---- A contest ---- */

/* 1, 2, 3, 4, 6, 8, 12... */
static int64_t next_size(int64_t size) {
    return size + (size & (size - 1) ? size / 3 : (size + 1) / 2);
}

/* Gives each size of the model's inputs this value, or the nearest that it may have. */
static void evaluate_at(const proa_dims *dims, int64_t size, int64_t *symbols, int64_t *sizes) {
    for (proa_dim **dim = dims->all; dim < dims->all + dims->count; dim++)
        if ((*dim)->kind == PROA_DIM_SYMBOL)
            symbols[(*dim)->number] = proa_limit(size, (*dim)->least, (*dim)->most);
    proa_dims_evaluate(dims, symbols, sizes);
}

/* The piece that the launch's count has reached; -1 if none, and piece_count if it is past all. */
static int piece_reached(const proa_contest *c, int64_t count) {
    int at = -1;
    while (at < c->piece_count && count >> (at + 1) >= c->pieces[0].count) at++;
    return at;
}

/* The sizes of the model's inputs all grow together. The counts that are passed over get the worse
 * of their neighbours' ratios. One wrong result loses them all. */
static proa_code judge(bench *b, proa_contest *c, const proa_gpu *gpu, proa_heap *heap) {
    const proa_node *node = c->items.node;
    const proa_dims *dims = c->store->dims;
    int64_t *symbols = PROA_NEW(heap, int64_t, (size_t)dims->symbol_count);
    int64_t *sizes = PROA_NEW(heap, int64_t, (size_t)dims->count);
    proa_array *arrays = PROA_NEW(heap, proa_array, (size_t)node->operand_count + 1);
    if (!symbols || !sizes || !arrays) return proa_fail_memory(&b->error);
    proa_run_state run = {&b->error};
    proa_launch launch = {node, arrays, arrays + node->operand_count, sizes, c, .run = &run};
    launch.operand_count = node->operand_count, launch.result_count = 1;
    launch.packed = c->store->weights ? c->store->weights + c->packed : NULL;
    launch.device = (void *)gpu, launch.stream = b->stream;
    proa_verdict *v = &c->verdict;
    double ns[2] = {0};
    for (int64_t size = 1; size <= LARGEST_SYMBOL && fmax(ns[0], ns[1]) < LONG_LAUNCH_NS;
         size = next_size(size)) {
        extent e;
        evaluate_at(dims, size, symbols, sizes);
        int first = v->count, last = piece_reached(c, proa_dim_value(&launch, c->items.count));
        if (first == c->piece_count || last == c->piece_count) break;
        if (last < first || !see_arrays(&launch, arrays, &e)) continue;

        proa_code code = rehearse(b, c, last + 1);
        if (code == PROA_NO_MEMORY) return code;
        if (code) break;     /* the library stops short of this size */
        v->count = last + 1; /* with a ratio of 0 for now, which favours the library */
        PROA_TRY(race(b, &launch, arrays, e, ns));
        if (!sides_agree(b, e.result_span, c->items.is_fast)) {
            v->count = 0;
            break;
        }
        v->ratios[last] = (float)(ns[1] / ns[0]);
        for (int i = first; i < last; i++)
            v->ratios[i] = first ? fmaxf(v->ratios[first - 1], v->ratios[last]) : INFINITY;
    }
    write_verdict(c);
    return PROA_OK;
}

static proa_code upload_weights(proa_contest *c, proa_error *error) {
    proa_chip *chip = c->use->chip;
    if (!c->draft) return PROA_OK;
    if (!(c->weights = chip->vendor->allocate(chip, c->weight_bytes)))
        return proa_fail_memory(error);
    proa_code code =
        proa_chip_copy(chip, PROA_TO_DEVICE, c->weights, c->draft, c->weight_bytes, error);
    free(c->draft);
    c->draft = NULL;
    return code;
}

static proa_code settle(bench *b, proa_contest *c, const proa_gpu *gpu) {
    PROA_TRY(upload_weights(c, &b->error));
    if (c->use->is_forced) return plan_pieces(c, c->verdict.count = c->piece_count, &b->error);
    if (!b->stream) PROA_TRY(proa_stream_create(b->chip, &b->stream, &b->error));
    proa_heap heap = {0};
    proa_code code = read_verdict(c) ? PROA_OK : judge(b, c, gpu, &heap);
    proa_heap_free(&heap);
    int needed = 0;
    while (has_win(&c->verdict, needed)) needed++;
    if (code) return code;
    if (!needed) proa_withdraw_library(c);
    return rehearse(b, c, needed);
}

/* A contest that cannot be held, as for lack of memory, leaves no verdict and fails nothing. */
proa_code proa_hold_trials(const proa_sources *sources, proa_error *error) {
    const proa_library_use *use = sources->libraries;
    if (!use || !use->contests) return PROA_OK;
    bench *b = calloc(1, sizeof *b);
    if (!b) return proa_fail_memory(error);
    b->chip = use->chip;
    proa_code code = PROA_OK;
    for (proa_contest *c = use->contests; c && !code; c = c->next) {
        if (!settle(b, c, &sources->gpu)) continue;
        if (use->is_forced) code = (*error = b->error).code;
        if (b->stream) proa_stream_synchronize(b->stream, &b->error);
        proa_withdraw_library(c);
    }
    if (b->stream) proa_stream_destroy(b->stream);
    give_back(b, &b->noise), give_back(b, &b->result), give_back(b, &b->scratch);
    free(b);
    return code;
}
