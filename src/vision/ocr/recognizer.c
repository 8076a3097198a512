#include "vision/ocr/recognizer.h"

#include <math.h>
#include <string.h>

/* In pixels of the input. */
enum {
    STEP = 8,       /* a line is padded to a multiple of this */
    NARROWEST = 16, /* and to at least this */
    WIDEST = 3200,  /* a longer line is read in pieces */
    CONTEXT = 160   /* which see this far past where they hand over */
};

/* The model gives each step's best class and its probability, so that the compiler need never
 * store the others. */
static bool add_best_classes(proa_builder *builder, proa_value *scores, void *user) {
    proa_port type = proa_value_type(scores);
    if (type.shape[2] < 3) return false;
    ((proa_recognizer *)user)->classes = (size_t)type.shape[2];
    proa_arg axis = {.count = 1, .integers = (int64_t[]){2}};
    proa_builder_output(builder, "classes", proa_add_op(builder, "argmax", scores, axis));
    proa_builder_output(builder, "scores", proa_add_op(builder, "reduce_max", scores, axis));
    return true;
}

static proa_code read_height(proa_recognizer *recognizer, proa_error *error) {
    const proa_yaml *given = proa_yaml_find(recognizer->model.steps, "RecResizeImg.image_shape");
    double shape[] = {3, 48, 320};
    PROA_TRY(proa_yaml_numbers(given, shape, 3, error));
    if (shape[0] != 3 || shape[1] < 1 || shape[1] > 256)
        return proa_fail(error, PROA_UNSUPPORTED,
                         "'image_shape' must have 3 channels, and a height from 1 to 256");
    recognizer->height = (int)shape[1];
    return PROA_OK;
}

proa_code proa_recognizer_load(proa_recognizer *recognizer, const char *path,
                               const char *dictionary, const proa_options *options,
                               proa_error *error) {
    const char *role = "text recognizer";
    proa_ocr_model *model = &recognizer->model;
    PROA_TRY(proa_ocr_model_open(model, path, role, "CTCLabelDecode", error));
    PROA_TRY(proa_blame_settings(model, read_height(recognizer, error), error));
    recognizer->takes_batches = options->device && strncmp(options->device, "cpu", 3) != 0;
    proa_ocr_network network = {.role = role,
                                .width = -1,
                                .height = recognizer->height,
                                .normalization = PROA_CENTRED,
                                .takes_bgr = true,
                                .rank = 3,
                                .add_outputs = add_best_classes,
                                .user = recognizer,
                                .takes_batches = recognizer->takes_batches};
    PROA_TRY(proa_ocr_model_compile(model, &network, options, error));
    return proa_dictionary_load(model, dictionary, recognizer->classes, &recognizer->characters,
                                error);
}

/* Until a line is finished, its glyphs are placed in pixels of the input. */
static bool add_glyph(proa_reading *reading, proa_glyph glyph, proa_heap *heap) {
    if (!(reading->glyphs = proa_heap_grow(heap, reading->glyphs, reading->count, sizeof glyph)))
        return false;
    reading->glyphs[reading->count++] = glyph;
    return true;
}

/* CTC: a run of one class is one character, unless the class is the blank. */
static bool decode(const proa_recognizer *recognizer, const proa_context *context, int line,
                   int line_count, proa_window window, proa_heap *heap, proa_reading *piece) {
    const proa_tensor *best = proa_context_output(context, 0);
    int64_t steps = best->shape[0] * best->shape[1] / line_count;
    const int64_t *classes = (const int64_t *)best->data + line * steps;
    const float *scores = (const float *)proa_context_output(context, 1)->data + line * steps;
    for (int64_t step = 0, end; step < steps; step = end) {
        for (end = step + 1; end < steps && classes[end] == classes[step];) end++;
        if (!classes[step]) continue;
        double at = window.x + (double)(step + end) / 2 * window.width / (double)steps;
        proa_glyph glyph = {recognizer->characters[classes[step]], (float)at, scores[step]};
        if (!add_glyph(piece, glyph, heap)) return false;
    }
    return true;
}

/* Where one piece stops and the next takes over: after a glyph that both see well. */
typedef struct handover {
    float at;
    const char *text; /* of that glyph; NULL if the line is blank there */
} handover;

static handover choose_handover(const proa_reading *piece, int end) {
    handover best = {(float)(end - CONTEXT), NULL};
    float best_score = 0;
    for (const proa_glyph *g = piece->glyphs; g && g < piece->glyphs + piece->count; g++) {
        if (g->at < (float)(end - 2 * CONTEXT) || g->at > (float)(end - CONTEXT)) continue;
        if (proa_is_space(g) || g->score <= best_score) continue;
        best = (handover){g->at, g->character.text};
        best_score = g->score;
    }
    return best;
}

/* The next piece may place the same glyph a step or two away. */
static float find_again(const proa_reading *piece, handover last) {
    float found = last.at, distance = 3 * STEP;
    for (const proa_glyph *g = piece->glyphs; g && g < piece->glyphs + piece->count; g++) {
        if (g->character.text != last.text || fabsf(g->at - last.at) >= distance) continue;
        distance = fabsf(g->at - last.at);
        found = g->at;
    }
    return found;
}

static proa_code read_pieces(proa_recognizer *recognizer, const proa_ocr_input *inputs, int count,
                             const proa_runner *runner, proa_heap *heap, proa_reading *out_pieces,
                             proa_error *error) {
    proa_context *context;
    PROA_TRY(proa_ocr_model_run_batch(&recognizer->model, inputs, count, runner, &context, error));
    bool is_decoded = true;
    for (int i = 0; i < count; i++) {
        out_pieces[i] = (proa_reading){0};
        is_decoded &= decode(recognizer, context, i, count, inputs[i].window, heap, &out_pieces[i]);
    }
    proa_ocr_model_give_back(&recognizer->model, runner, context);
    return is_decoded ? PROA_OK : proa_fail_memory(error);
}

int proa_padded_width(int scaled) {
    return (int)proa_round_up(proa_max(scaled, NARROWEST), STEP);
}

static void finish(proa_reading *reading, int width) {
    while (reading->count && proa_is_space(&reading->glyphs[reading->count - 1])) reading->count--;
    for (; reading->count && proa_is_space(reading->glyphs); reading->count--) reading->glyphs++;
    double sum = 0;
    for (size_t i = 0; i < reading->count; i++) {
        sum += reading->glyphs[i].score;
        reading->glyphs[i].at = fminf(reading->glyphs[i].at / (float)width, 1);
    }
    reading->score = reading->count ? (float)(sum / (double)reading->count) : 0;
}

proa_code proa_recognize(proa_recognizer *recognizer, const proa_view *line,
                         const proa_runner *runner, proa_heap *heap, proa_reading *out_reading,
                         proa_error *error) {
    int height = recognizer->height, width = proa_scaled_width(height, line->width, line->height);
    int padded = proa_padded_width(width);
    *out_reading = (proa_reading){0};
    handover last = {-1, NULL};
    for (int x = 0; last.at < INFINITY; x += WIDEST - 3 * CONTEXT) {
        int end = (int)proa_min(x + WIDEST, padded);
        proa_ocr_input input = {line, width, height, {x, 0, end - x, height}};
        proa_reading piece;
        PROA_TRY(read_pieces(recognizer, &input, 1, runner, heap, &piece, error));
        float from = find_again(&piece, last);
        last = end < padded ? choose_handover(&piece, end) : (handover){INFINITY, NULL};
        for (size_t i = 0; i < piece.count; i++)
            if (piece.glyphs[i].at > from && piece.glyphs[i].at <= last.at &&
                !add_glyph(out_reading, piece.glyphs[i], heap))
                return proa_fail_memory(error);
    }
    finish(out_reading, width);
    return PROA_OK;
}

int proa_batch_width(const proa_recognizer *recognizer, int width, int height) {
    int padded = proa_padded_width(proa_scaled_width(recognizer->height, width, height));
    return padded <= WIDEST ? padded : 0;
}

proa_code proa_recognize_batch(proa_recognizer *recognizer, const proa_view *lines, int count,
                               const proa_runner *runner, proa_heap *heap,
                               proa_reading *out_readings, proa_error *error) {
    proa_ocr_input inputs[PROA_LARGEST_BATCH] = {0};
    for (int i = 0, height = recognizer->height; i < count; i++) {
        int width = proa_scaled_width(recognizer->height, lines[i].width, lines[i].height);
        inputs[i] =
            (proa_ocr_input){&lines[i], width, height, {0, 0, proa_padded_width(width), height}};
    }
    PROA_TRY(read_pieces(recognizer, inputs, count, runner, heap, out_readings, error));
    for (int i = 0; i < count; i++) finish(&out_readings[i], inputs[i].width);
    return PROA_OK;
}
