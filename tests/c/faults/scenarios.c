#include "faults/scenarios.h"

#include "faults/digest.h"
#include "support/testing.h"
#include "train/formulas.h"

#include <proa/predict.h>
#include <proa/train.h>
#include <proa/weights.h>
#include <string.h>

static proa_options options_of(const scenario *s) {
    return (proa_options){sizeof(proa_options), s->device, .threads = s->is_first_use ? 3 : 1,
                          .placement = s->device ? "device" : NULL};
}

/* ---- Models ---- */

/* Memory grows with the second run. Frees the model. */
static void run_twice(proa_model *model) {
    static float elements[2 * 3 * 32 * 64];
    for (int i = 0; i < PROA_COUNT(elements); i++) elements[i] = (float)(i % 7) - 2.5f;
    proa_context *context;
    ATTEMPT(proa_context_create(model, &context, &error));
    proa_context_set_profiling(context, true);
    const proa_port *port = proa_model_input(model, 0);
    for (int size = 1; size <= 2; size++) {
        proa_tensor x = {elements, PROA_F32, port->rank, {size, port->shape[1], 32, 64}};
        ATTEMPT(proa_run(context, &x, 1, &error));
        digest_outputs(&digest, context);
    }
    proa_layer layer;
    for (size_t i = 0; proa_context_layer(context, i, &layer); i++) {
        digest_text(&digest, layer.name);
        digest_text(&digest, layer.op);
    }
    proa_context_free(context);
    proa_model_free(model);
}

static void load_and_run(const scenario *s) {
    proa_options options = options_of(s);
    proa_model *model;
    ATTEMPT(proa_model_load(s->path, &options, &model, &error));
    run_twice(model);
}

/* A builder keeps its first error, so it is the building that is done again. */
static proa_code build(const scenario *s, proa_model **out_model) {
    proa_builder *b;
    if (proa_builder_create(&b, &error)) return error.code;
    proa_builder_set_label(b, "here");
    proa_value *x = proa_builder_input(b, &(proa_port){"x", PROA_F32, 4, {-1, 3, -1, -1}});
    proa_value *y = proa_builder_import(b, s->path, &x, 1).items[0];
    proa_builder_set_stream(b, "side");
    proa_value *two = proa_builder_constant(b, &(proa_tensor){&(float){2}, PROA_F32});
    y = binary(b, "multiply", unary(b, "log", y), two);
    proa_builder_output(b, "y", y);
    proa_builder_output(b, "waves",
                        OP(b, "fft_r2c", OPERAND(x), INTEGER("axes", 3),
                           {"normalization", .text = "backward"}, INTEGER("forward", 1),
                           INTEGER("onesided", 1)));
    proa_builder_output(b, "slope", proa_builder_grad(b, y, &x, 1).items[0]);
    proa_options options = options_of(s);
    proa_code code = proa_builder_compile(b, &options, out_model, &error);
    proa_builder_free(b);
    return code;
}

static void build_and_run(const scenario *s) {
    proa_model *model = NULL;
    ATTEMPT(build(s, &model));
    run_twice(model);
}

static void take_text(char *text) {
    digest_text(&digest, text);
    proa_text_free(text);
}

static void inspect(const scenario *s) {
    proa_options options = options_of(s);
    char *text;
    for (proa_report report = 0; report <= PROA_REPORT_DOT; report++) {
        ATTEMPT(proa_inspect(s->path, &options, report, NULL, &text, &error));
        take_text(text);
    }
}

static void report_placement(const scenario *s) {
    proa_options options = options_of(s);
    proa_model *model;
    char *text;
    ATTEMPT(proa_model_load(s->path, &options, &model, &error));
    ATTEMPT(proa_model_placement(model, true, &text, &error));
    take_text(text);
    proa_model_free(model);
}

/* ---- Images ---- */

static void decode(const scenario *s) {
    proa_document *document;
    ATTEMPT(proa_document_open(s->path, NULL, &document, &error));
    for (int page = 0; page < proa_document_page_count(document); page++) {
        proa_image image;
        ATTEMPT(proa_document_read_page(document, page, &image, &error));
        digest_image(&digest, &image);
        proa_image_free(&image);
    }
    proa_document_close(document);
}

/* Two bright bars. */
static proa_image page_image(void) {
    enum { WIDTH = 96, HEIGHT = 64 };
    static uint8_t pixels[HEIGHT][WIDTH][3];
    for (int y = 0; y < HEIGHT; y++)
        for (int x = 8; x < WIDTH - 8 && y / 8 % 4 == 1; x++)
            memcpy(pixels[y][x], (uint8_t[]){255, (uint8_t)(x * y), (uint8_t)(x * 9)}, 3);
    return (proa_image){**pixels, WIDTH, HEIGHT, sizeof *pixels};
}

static void write_png(const scenario *s) {
    proa_image image = page_image();
    ATTEMPT(proa_image_write_png(&image, s->path, &error));
}

static void note_path(void *paths, const char *path) {
    digest_text(paths, path);
}

static void find_documents(const scenario *s) {
    uint32_t paths;
    ATTEMPT((paths = 0, proa_find_documents(s->path, note_path, &paths, &error)));
    digest_bytes(&digest, &paths, sizeof paths);
}

static void read_text(const scenario *s) {
    proa_ocr_options options = {
        sizeof options,         FILES_AT "/detector", s->path,
        FILES_AT "/classifier", .device = s->device,  .threads = options_of(s).threads};
    proa_ocr *ocr;
    proa_ocr_page *page;
    proa_image image = page_image();
    ATTEMPT(proa_ocr_create(&options, &ocr, &error));
    proa_ocr_settings settings = {sizeof settings, .words = true};
    ATTEMPT(proa_ocr_read(ocr, &image, &settings, &page, &error));
    EXPECT(page->line_count > 1, "it found %zu lines", page->line_count);
    digest_page(&digest, page);
    proa_ocr_page_free(page);
    proa_ocr_free(ocr);
}

static void predict(const scenario *s) {
    proa_options options = options_of(s);
    proa_predictor *predictor;
    proa_prediction *found;
    proa_image image = page_image();
    ATTEMPT(proa_predictor_create(s->path, &options, &predictor, &error));
    ATTEMPT(proa_predict(predictor, &image, NULL, &found, &error));
    for (const proa_item *item = found->items; item < found->items + found->count; item++) {
        digest_text(&digest, item->label);
        digest_bytes(&digest, &item->score, sizeof item->score);
    }
    proa_prediction_free(found);
    proa_predictor_free(predictor);
}

/* ---- Training ---- */

static proa_value *score_words(void *user, proa_builder *b, proa_value *const *p) {
    (void)user;
    proa_value *words = proa_builder_input(b, &(proa_port){"words", PROA_I64, 1, {-1}});
    return unary(b, "square", binary(b, "matmul", rows_at(b, p[0], words), p[1]));
}

/* A step that failed must have changed nothing, or taking it again would go too far. */
static void take_steps(const scenario *s) {
    float table[] = {1, 0, 2, 1, -1, 3}, weights[] = {0.5f, -0.25f};
    proa_parameter parameters[] = {{"table", {table, PROA_F32, 2, {3, 2}}},
                                   {"weights", {weights, PROA_F32, 1, {2}}}};
    proa_problem problem = {parameters, PROA_COUNT(parameters), score_words};
    proa_options options = options_of(s);
    proa_optimizer *optimizer;
    ATTEMPT(proa_optimizer_create(&problem, NULL, &options, &optimizer, &error));
    for (int size = 1; size <= 3; size += 2) {
        proa_tensor words = {(int64_t[]){2, 0, 2}, PROA_I64, 1, {size}};
        ATTEMPT(proa_optimizer_step(optimizer, &words, 1, NULL, &error));
    }
    char state[256];
    size_t size = proa_optimizer_state_size(optimizer);
    EXPECT(size <= sizeof state, "the state has %zu bytes", size);
    ATTEMPT(proa_optimizer_export(optimizer, state, &error));
    ATTEMPT(proa_optimizer_import(optimizer, state, size, &error));
    ATTEMPT(proa_optimizer_export(optimizer, state, &error));
    digest_bytes(&digest, state, size);
    proa_optimizer_free(optimizer);
}

static void save_other_classes(const scenario *s) {
    proa_weights *weights;
    ATTEMPT(proa_weights_open(s->path, &weights, &error));
    ATTEMPT(proa_weights_set_classes(weights, (int64_t[]){0, 2, -1, 1, 3}, 5, &error));
    ATTEMPT(proa_weights_save(weights, "out", &error));
    proa_weights_free(weights);
}

/* After a failure it resumes from its checkpoint, and must end in the same files. */
static void train(const scenario *s) {
    proa_train_options training = PROA_TRAIN_OPTIONS_INIT;
    training.data = FILES_AT "/images/list.txt";
    training.add_classes = training.resume = true;
    training.validation_share = 0.3;
    training.epochs = 1;
    proa_options options = options_of(s);
    ATTEMPT(proa_train(s->path, "out", &training, &options, &error));
}

const scenario scenarios[] = {
    {"pir", load_and_run, FILES_AT "/pir_loops"},
    {"pir-layers", load_and_run, FILES_AT "/recognizer/inference"},
    {"legacy", load_and_run, FILES_AT "/legacy_loops/case.pdmodel"},
    {"onnx", load_and_run, FILES_AT "/onnx_loops"},
    {"device-loops", load_and_run, FILES_AT "/onnx_loops", "xpu-sim"},
    {"device-layers", load_and_run, FILES_AT "/legacy", "xpu-sim"},
    {"builder", build_and_run, FILES_AT "/legacy"},
    {"inspect", inspect, FILES_AT "/legacy_loops"},
    {"inspect-device", inspect, FILES_AT "/classifier", "xpu-sim"},
    {"placement", report_placement, FILES_AT "/classifier", "xpu-sim"},
    {"png", decode, FILES_AT "/images/clear.png"},
    {"jpeg", decode, FILES_AT "/images/scans.jpg"},
    {"webp", decode, FILES_AT "/images/clear.webp"},
    {"bmp", decode, FILES_AT "/images/plain"},
    {"tiff", decode, FILES_AT "/images/pages.tif",
     .spared = "TIFFReadDirectory TIFFRGBAImageBegin"},
    {"write-png", write_png, "out/page.png"},
    {"folder", find_documents, FILES_AT "/images"},
    {"ocr", read_text, FILES_AT "/recognizer"},
    {"predict", predict, FILES_AT "/classifier"},
    {"steps", take_steps},
    {"device-steps", take_steps, .device = "xpu-sim"},
    {"save-pir", save_other_classes, FILES_AT "/recognizer"},
    {"train-recognizer", train, FILES_AT "/legacy", .is_slow = true, .spared = "yaml_stack_extend"},
    {"train-classifier", train, FILES_AT "/classifier", .is_slow = true},
    {"first-device", load_and_run, FILES_AT "/classifier", "xpu-sim", true, true},
    {"first-ocr", read_text, FILES_AT "/legacy", NULL, true, true},
    {NULL}};
