/* A program that is kept, with copies of its weights, to be built again and to be saved. */
#include "import/weights.h"

#include "base/draft.h"
#include "import/call.h"
#include "import/format.h"
#include "import/paddle/paddle.h"
#include "import/stages.h"
#include "import/translate.h"
#include "ops/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct entry {
    proa_weight weight;
    proa_declaration *declaration;
    size_t first_use; /* SIZE_MAX if there is none */
    bool is_setting;  /* of some op, as opposed to what it has learnt */
    uint8_t *home;    /* in the copy of an ONNX file; else NULL */
} entry;

struct proa_weights {
    proa_program program;
    proa_file file;           /* a copy of the program's, in its heap */
    const char *originals[2]; /* the paths that it came from */
    entry *entries;
    size_t count, uses;
    int64_t classes; /* 0 if it has no last layer that is understood */
    proa_resized resized;
};

static size_t bytes_of(const proa_tensor *tensor) {
    size_t bytes;
    return proa_tensor_bytes(tensor, &bytes, NULL) ? 0 : bytes;
}

static int64_t elements_of(const proa_tensor *tensor, int first_axis) {
    int64_t count = 1;
    for (int axis = first_axis; axis < tensor->rank; axis++) count *= tensor->shape[axis];
    return count;
}

static void *copy_of(proa_weights *w, const void *data, size_t size) {
    void *copy = proa_heap_alloc(&w->program.heap, size, 1);
    return copy && size ? memcpy(copy, data, size) : copy;
}

/* ---- What each weight is for ---- */

static int by_declared_name(const void *name, const void *item) {
    return strcmp(name, ((const entry *)item)->declaration->name);
}

static int by_first_use(const void *a, const void *b) {
    const entry *x = a, *y = b;
    if (x->first_use != y->first_use) return x->first_use < y->first_use ? -1 : 1;
    return strcmp(x->declaration->name, y->declaration->name);
}

static bool is_setting(const char *argument) {
    static const char *const names[] = {"mean", "variance", "roi", "scales", "min", "max"};
    for (int i = 0; i < PROA_COUNT(names); i++)
        if (!strcmp(argument, names[i])) return true;
    return false;
}

/* An op that gives a weight back as it is has not used it. */
static void note_uses(void *observer, const proa_call *call) {
    proa_weights *w = observer;
    const proa_value *result = call->more_results[0];
    for (int i = 0; i < call->argument_count; i++) {
        const proa_list *tensors = call->arguments[i].tensors;
        for (int j = 0; tensors && j < tensors->count; j++) {
            const proa_value *value = tensors->items[j];
            if (!value || value == result || !value->is_constant || !value->name) continue;
            entry *e = bsearch(value->name, w->entries, w->count, sizeof *e, by_declared_name);
            if (!e) continue;
            if (e->first_use == SIZE_MAX) e->first_use = w->uses++;
            e->is_setting |= is_setting(call->arguments[i].name);
        }
    }
}

/* The size of the last axis of a graph's one output, or 0. */
static int64_t count_classes(const proa_graph *graph) {
    if (graph->error.code || graph->body.output_count != 1) return 0;
    const proa_type *type = &graph->body.outputs->value->type;
    const proa_dim *last = type->rank ? type->dims[type->rank - 1] : NULL;
    return last && proa_dim_is_constant(last) ? last->number : 0;
}

/* The last layer is a matrix or a bank of filters, and any vectors after it. Paddle's matrices have
 * a column for each class, and filters start with theirs. */
static void find_last_layer(proa_weights *w, int64_t classes) {
    for (entry *e = w->entries + w->count; classes > 1 && e-- > w->entries;) {
        const proa_tensor *tensor = &e->weight.tensor;
        if (!e->weight.is_trainable) continue;
        int axis = tensor->rank - 1;
        if (axis > 1 && tensor->shape[0] == classes) axis = 0;
        while (axis >= 0 && tensor->shape[axis] != classes) axis--;
        if ((e->weight.class_axis = axis) < 0) break;
        if (elements_of(tensor, 0) == classes) continue;
        w->classes = classes;
        return;
    }
    for (size_t i = 0; i < w->count; i++) w->entries[i].weight.class_axis = -1;
}

/* ---- Opening ---- */

/* A mask of attention is stored like a weight, and a step would turn its infinities into NaN. */
static bool has_infinity(const proa_tensor *tensor) {
    for (int64_t i = elements_of(tensor, 0); i--;)
        if (isinf(proa_real_at(tensor->dtype, tensor->data, i))) return true;
    return false;
}

static proa_code keep_weight(proa_weights *w, const proa_source *source, entry *e,
                             proa_error *error) {
    proa_tensor *tensor = &e->declaration->tensor;
    size_t offset = (uintptr_t)tensor->data - (uintptr_t)source->program.data;
    if (offset < w->file.size) e->home = (uint8_t *)w->file.data + offset;
    if (!(tensor->data = copy_of(w, tensor->data, bytes_of(tensor))))
        return proa_fail_memory(error);
    bool is_trainable = (tensor->dtype == PROA_F32 || tensor->dtype == PROA_F64) &&
                        e->first_use != SIZE_MAX && !e->is_setting && !has_infinity(tensor) &&
                        (w->program.holds_weights ? e->home && elements_of(tensor, 0) > 1
                                                  : elements_of(tensor, 0) > 0);
    e->weight = (proa_weight){e->declaration->name, *tensor, is_trainable, -1};
    return PROA_OK;
}

static proa_code read_model(proa_weights *w, const proa_source *source, proa_graph *graph,
                            proa_error *error) {
    proa_program *program = &w->program;
    PROA_TRY(proa_read_program(source, program, error));
    w->count = program->weights.count;
    w->entries = PROA_NEW(&program->heap, entry, w->count);
    w->file =
        (proa_file){proa_heap_printf(&program->heap, "%s", source->program.name),
                    copy_of(w, source->program.data, source->program.size), source->program.size};
    w->originals[0] = proa_path_absolute(&program->heap, source->program.name);
    w->originals[1] = proa_path_absolute(&program->heap, source->weights.name);
    if (!w->entries || !w->file.name || !w->file.data || !w->originals[0] || !w->originals[1])
        return proa_fail_memory(error);
    for (size_t i = 0; i < w->count; i++) {
        w->entries[i] = (entry){.declaration = &program->weights.items[i], .first_use = SIZE_MAX};
        if (program->weights.items[i].file)
            return proa_fail(error, PROA_UNSUPPORTED,
                             "%s: weights in external data cannot be changed", w->file.name);
    }
    program->observe = note_uses;
    program->observer = w;
    PROA_TRY(proa_build_with_weights(source, program, graph, error));
    program->observe = NULL;
    program->mapped = NULL;
    for (size_t i = 0; i < w->count; i++) PROA_TRY(keep_weight(w, source, &w->entries[i], error));
    qsort(w->entries, w->count, sizeof(entry), by_first_use);
    find_last_layer(w, count_classes(graph));
    return PROA_OK;
}

proa_code proa_weights_open(const char *path, proa_weights **out_weights, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    *out_weights = NULL;
    if (!path) return proa_fail(error, PROA_BAD_ARGUMENT, "the path is NULL");
    proa_source source;
    PROA_TRY(proa_source_open(&source, path, error));
    proa_weights *w = calloc(1, sizeof *w);
    proa_graph *graph = proa_graph_create();
    proa_code code = w && graph ? read_model(w, &source, graph, error) : proa_fail_memory(error);
    proa_graph_free(graph);
    proa_source_close(&source);
    if (code)
        proa_weights_free(w);
    else
        *out_weights = w;
    return code;
}

void proa_weights_free(proa_weights *weights) {
    if (weights) proa_program_free(&weights->program);
    free(weights);
}

size_t proa_weights_count(const proa_weights *weights) {
    return weights->count;
}

const proa_weight *proa_weights_at(const proa_weights *weights, size_t index) {
    return index < weights->count ? &weights->entries[index].weight : NULL;
}

/* ---- Building ---- */

static bool has_type(const proa_value *value, const proa_tensor *tensor) {
    const proa_type *type = &value->type;
    if (type->kind != PROA_KIND_DENSE || type->dtype != tensor->dtype || type->rank != tensor->rank)
        return false;
    for (int axis = 0; axis < type->rank; axis++)
        if (!proa_dim_is(type->dims[axis], tensor->shape[axis])) return false;
    return true;
}

proa_values proa_import_weights(proa_graph *graph, proa_weights *weights, proa_value *const *values,
                                proa_values inputs) {
    proa_values outputs = {0};
    for (size_t i = 0; values && i < weights->count; i++) {
        proa_declaration *weight = weights->entries[i].declaration;
        if ((weight->given = values[i]) && !has_type(values[i], &weight->tensor))
            proa_graph_fail(graph, PROA_BAD_ARGUMENT, "the value for the weight '%s' must be %s",
                            weight->name, proa_declared_type(weight).text);
    }
    proa_error error;
    if (!graph->error.code &&
        proa_build_again(&weights->program, graph, inputs, &outputs, &error)) {
        proa_wrap(&error, "%s", weights->file.name);
        graph->error = error;
    }
    weights->program.given_outputs = NULL;
    for (size_t i = 0; i < weights->count; i++) weights->entries[i].declaration->given = NULL;
    return outputs;
}

/* ---- Other classes ---- */

static bool choose_classes(proa_weights *w, const entry *e, const int64_t *sources, size_t count) {
    const proa_tensor *old = &e->weight.tensor;
    proa_tensor *fresh = &e->declaration->tensor;
    int axis = e->weight.class_axis;
    fresh->shape[axis] = (int64_t)count;
    int64_t inner = elements_of(old, axis + 1), outer = elements_of(old, 0) / inner / w->classes;
    fresh->data = proa_heap_alloc(&w->program.heap, count, bytes_of(old) / (size_t)w->classes);
    for (int64_t i = 0; fresh->data && i < outer * inner; i++) {
        int64_t from = i / inner * w->classes * inner + i % inner;
        int64_t to = i / inner * (int64_t)count * inner + i % inner;
        double sum = 0;
        for (int64_t c = 0; c < w->classes; c++)
            sum += proa_real_at(old->dtype, old->data, from + c * inner);
        for (size_t c = 0; c < count; c++, to += inner)
            proa_set_real(fresh->dtype, fresh->data, to,
                          sources[c] < 0
                              ? sum / (double)w->classes
                              : proa_real_at(old->dtype, old->data, from + sources[c] * inner));
    }
    return fresh->data != NULL;
}

static bool is_resized(const proa_resized *resized, const proa_slot *slots, size_t slot_count) {
    for (size_t i = 0; i < slot_count; i++)
        for (size_t j = 0; j < slots[i].count; j++)
            for (size_t k = 0; slots[i].variables[j] && k < resized->count; k++)
                if (!strcmp(resized->variables[k], slots[i].variables[j])) return true;
    return false;
}

static bool add_resized(proa_weights *w, const char *variable) {
    proa_resized *r = &w->resized;
    const char **grown = proa_heap_grow(&w->program.heap, r->variables, r->count, sizeof variable);
    if (grown) (r->variables = grown)[r->count++] = variable;
    return grown != NULL;
}

/* The last layer's weights, and all that is computed from them. */
static bool list_resized(proa_weights *w) {
    w->resized = (proa_resized){.from = w->classes, .to = w->classes};
    bool is_listed = true;
    for (const entry *e = w->entries; e < w->entries + w->count; e++)
        if (e->weight.class_axis >= 0) is_listed &= add_resized(w, e->declaration->variable);
    for (size_t i = 0; i < w->program.op_count; i++) {
        const proa_program_op *op = &w->program.ops[i];
        if (!is_resized(&w->resized, op->operands, op->operand_count)) continue;
        for (size_t j = 0; j < op->result_count; j++)
            for (size_t k = 0; k < op->results[j].count; k++)
                if (op->results[j].variables[k])
                    is_listed &= add_resized(w, op->results[j].variables[k]);
    }
    return is_listed;
}

/* The count may be spelt out elsewhere in the program, as in a reshape. */
static proa_code check_classes(proa_weights *w, size_t count, proa_error *error) {
    proa_graph *graph = proa_graph_create();
    if (!graph) return proa_fail_memory(error);
    proa_translate(&w->program, graph);
    bool fits = count_classes(graph) == (int64_t)count;
    bool has_run_out = graph->error.code == PROA_NO_MEMORY;
    proa_graph_free(graph);
    if (has_run_out) return proa_fail_memory(error);
    if (fits) return PROA_OK;
    return proa_fail(error, PROA_UNSUPPORTED, "%s: its number of classes is fixed in the program",
                     w->file.name);
}

proa_code proa_weights_set_classes(proa_weights *weights, const int64_t *sources, size_t count,
                                   proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    proa_weights *w = weights;
    if (w->program.holds_weights || !w->classes)
        return proa_fail(error, PROA_UNSUPPORTED, "%s: its classes cannot be changed, as %s",
                         w->file.name,
                         w->classes ? "it is ONNX; start from the Paddle form of the model"
                                    : "it does not end in one linear layer");
    if (count < 2) return proa_fail(error, PROA_BAD_ARGUMENT, "a model needs at least 2 classes");
    for (size_t i = 0; i < count; i++)
        if (sources[i] < -1 || sources[i] >= w->classes)
            return proa_fail(error, PROA_BAD_ARGUMENT, "the model has no class %lld",
                             (long long)sources[i]);
    bool has_memory = w->resized.count || list_resized(w);
    if (!has_memory) w->resized.count = 0;
    entry *end = w->entries + w->count;
    for (entry *e = w->entries; e < end && has_memory; e++)
        if (e->weight.class_axis >= 0) has_memory = choose_classes(w, e, sources, count);
    proa_code code = has_memory ? check_classes(w, count, error) : proa_fail_memory(error);
    for (entry *e = w->entries; e < end; e++)
        if (code)
            e->declaration->tensor = e->weight.tensor;
        else
            e->weight.tensor = e->declaration->tensor;
    if (!code) w->classes = w->resized.to = (int64_t)count;
    return code;
}

/* ---- Saving ---- */

static proa_code start_file(const proa_weights *w, const char *folder, const char *name,
                            proa_draft *draft, proa_error *error) {
    PROA_TRY(proa_require_folder_name(folder, error));
    char *path;
    if (asprintf(&path, "%s/%s", folder, name) < 0) return proa_fail_memory(error);
    proa_code code =
        proa_is_same_file(path, w->originals[0]) || proa_is_same_file(path, w->originals[1])
            ? proa_fail(error, PROA_BAD_ARGUMENT, "%s: this is the model's own file", path)
            : proa_draft_open(draft, path, error);
    free(path);
    return code;
}

static proa_code write_drafts(const proa_weights *w, const char *folder, proa_draft drafts[2],
                              proa_error *error) {
    static const char *const names[] = {[PROA_FORMAT_JSON] = "inference.json",
                                        [PROA_FORMAT_PDMODEL] = "inference.pdmodel",
                                        [PROA_FORMAT_ONNX] = "inference.onnx"};
    if (!w->program.holds_weights) {
        PROA_TRY(start_file(w, folder, "inference.pdiparams", &drafts[0], error));
        proa_write_weights(&w->program, drafts[0].stream);
        PROA_TRY(proa_draft_sync(&drafts[0], error));
    }
    for (const entry *e = w->entries; e < w->entries + w->count; e++)
        if (e->home && e->weight.is_trainable)
            memcpy(e->home, e->weight.tensor.data, bytes_of(&e->weight.tensor));
    PROA_TRY(start_file(w, folder, names[proa_format_of(&w->file)], &drafts[1], error));
    if (w->resized.from == w->resized.to)
        fwrite(w->file.data, 1, w->file.size, drafts[1].stream);
    else
        PROA_TRY(proa_write_resized(&w->file, &w->program, &w->resized, drafts[1].stream, error));
    return proa_draft_sync(&drafts[1], error);
}

proa_code proa_weights_save(const proa_weights *weights, const char *folder, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    proa_draft drafts[2] = {0};
    proa_code code = write_drafts(weights, folder, drafts, error);
    if (!code && drafts[0].stream) code = proa_draft_lead(&drafts[0], error);
    if (!code) code = proa_draft_publish(&drafts[1], error);
    proa_draft_discard(&drafts[1]);
    proa_draft_settle(&drafts[0], code);
    return code;
}
