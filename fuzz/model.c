/* Loads a program of any format, compiles it and runs it. Weights are made up, unless a PIR program
 * is followed by a NUL and its own. */
#include "fuzz.h"

#include "api/model.h"
#include "base/numbers.h"
#include "import/format.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { LARGEST_INPUTS = 1 << 20, MOST_INPUTS = 64 };

/* The sizes of the dims that may change, by axis, and the elements. */
static const struct feed {
    int64_t sizes[PROA_MAX_RANK];
    double numbers[7];
} feeds[] = {
    {{2, 6, 9, 7, 3, 2, 2, 2, 2, 2}, {1, 0, 2, 1.5, 0.25, 3, 1}},
    {{1, 4, 4, 4, 1, 1, 1, 1, 1, 1}, {-1, 1e30, NAN, 2147483647, -INFINITY, 0, 1e12}},
    {{0, 1, 1, 1, 1, 1, 1, 1, 1, 1}, {0, -2, 0, -1, 0, 5, -0.5}},
    {{3, 0, 17, 0, 5, 1, 1, 1, 1, 1}, {0, 0, 0, 0, 1, 1, 1}},
};

static proa_tensor shaped(const proa_port *port, const int64_t *sizes) {
    proa_tensor input = {.dtype = port->dtype, .rank = port->rank};
    for (int axis = 0; axis < port->rank; axis++)
        input.shape[axis] = port->shape[axis] < 0 ? sizes[axis] : port->shape[axis];
    return input;
}

static bool make_input(const proa_port *port, const struct feed *feed, size_t *room,
                       proa_tensor *input) {
    *input = shaped(port, feed->sizes);
    size_t bytes;
    if (proa_tensor_bytes(input, &bytes, NULL) || bytes > *room) return false;
    *room -= bytes;
    char *data = input->data = malloc(bytes + !bytes);
    proa_dtype part = proa_part_dtype(port->dtype);
    size_t size = proa_dtype_size(part), period = PROA_COUNT(feed->numbers) * size;
    for (size_t i = 0; i * size < bytes && i * size < period; i++)
        proa_set_real(part, data, (int64_t)i, feed->numbers[i]);
    for (; period < bytes; period *= 2)
        memcpy(data + period, data, period < bytes - period ? period : bytes - period);
    return true;
}

static proa_code run(const proa_model *model, proa_context *context, const struct feed *feed) {
    proa_tensor inputs[MOST_INPUTS];
    size_t count = 0, room = LARGEST_INPUTS, bytes;
    const proa_port *port;
    while (count < MOST_INPUTS && (port = proa_model_input(model, count)) &&
           make_input(port, feed, &room, &inputs[count]))
        count++;
    proa_error error;
    proa_code code = fuzz_accept(proa_run(context, inputs, count, &error), &error);
    const proa_tensor *output;
    for (size_t i = 0; (output = proa_context_output(context, i)); i++) {
        fuzz_require(!proa_tensor_bytes(output, &bytes, NULL), "an output has no size");
        fuzz_read(output->data, bytes);
    }
    fuzz_require(proa_context_memory(context) <= fuzz_options.max_memory, "over the budget");
    while (count) free(inputs[--count].data);
    return code;
}

static bool always(void *unused) {
    (void)unused;
    return true;
}

/* A run that stops before its first layer reads no data, but has planned each kernel's work. */
static void plan_vast_runs(const proa_model *model, proa_context *context) {
    static const int64_t sizes[][PROA_MAX_RANK] = {{1, 3, 1 << 18, 1 << 18, 1},
                                                   {1LL << 33, 1, 4, 4, 1},
                                                   {1, 1LL << 33, 4, 4, 1},
                                                   {1, 1, 3, 1LL << 36, 1},
                                                   {1 << 19, 1 << 19, 1, 1, 1}};
    static max_align_t nothing;
    proa_context_set_interrupt(context, always, NULL);
    proa_context_set_threads(context, 5);
    for (int i = 0; i < PROA_COUNT(sizes); i++) {
        proa_tensor inputs[MOST_INPUTS];
        size_t count = 0;
        for (const proa_port *port;
             count < MOST_INPUTS && (port = proa_model_input(model, count));) {
            inputs[count] = shaped(port, sizes[i]);
            inputs[count++].data = &nothing;
        }
        proa_error error;
        fuzz_accept(proa_run(context, inputs, count, &error), &error);
    }
}

static void run_each_feed(const proa_model *model) {
    proa_context *context;
    if (proa_context_create(model, &context, NULL)) return;
    for (int i = 0; i < PROA_COUNT(feeds); i++)
        if (run(model, context, &feeds[i]) == PROA_TIMED_OUT) break;
    plan_vast_runs(model, context);
    proa_context_trim(context);
    fuzz_require(!proa_context_memory(context), "the budget has lost count");
    proa_context_free(context);
}

/* What `proa inspect` prints. */
static void describe(const proa_source *source) {
    FILE *out = fopen("/dev/null", "w");
    proa_graph *graph = proa_graph_create();
    proa_error error;
    proa_budget_start(&graph->budget, fuzz_options.max_memory, fuzz_options.timeout);
    proa_report report = source->program.size % 2 ? PROA_REPORT_JSON : PROA_REPORT_SUMMARY;
    fuzz_accept(proa_summarise(source, graph, report, out, &error), &error);
    if (!graph->error.code) proa_graph_print(out, graph);
    proa_graph_free(graph);
    fclose(out);
}

/* Under the sanitizers each object is counted by itself, so this can fail any one allocation. */
static void load_short_of_memory(const proa_source *source, size_t enough) {
    proa_options options = fuzz_options;
    size_t hash = 0;
    for (size_t i = 0; i < source->program.size; i++) hash = hash * 31 + source->program.data[i];
    options.max_memory = 1 + hash % enough;
    proa_model *model = NULL;
    proa_error error;
    fuzz_accept(proa_model_create(NULL, source, &options, &model, &error), &error);
    proa_model_free(model);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    proa_source source = {{"program", data, size}, {"weights"}, .invents_weights = true};
    const uint8_t *end = memchr(data, 0, size);
    if (end && proa_format_of(&source.program) == PROA_FORMAT_JSON) {
        source.program.size = (size_t)(end - data);
        source.weights = (proa_file){"weights", end + 1, size - source.program.size - 1};
    }
    if (size % 16 < 2) describe(&source);
    proa_model *model;
    proa_error error;
    proa_options options = fuzz_options;
    options.precision = size % 8 == 5 ? "fast" : NULL;
    if (fuzz_accept(proa_model_create(NULL, &source, &options, &model, &error), &error)) return 0;
    run_each_feed(model);
    if (size % 4 == 3) load_short_of_memory(&source, model->plan.graph->heap.bytes);
    proa_model_free(model);
    return 0;
}
