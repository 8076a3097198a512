/* An inference.yml, beside tiny models, through each pipeline that reads one. */
#include "fuzz.h"

#include <proa/ocr.h>
#include <proa/predict.h>

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WIDTH = 45, HEIGHT = 23 };
static uint8_t pixels[HEIGHT * WIDTH * 3];
static proa_image image = {pixels, WIDTH, HEIGHT, WIDTH * 3};

static void predict(const char *model) {
    proa_predictor *predictor;
    proa_prediction *prediction;
    proa_error error;
    if (fuzz_accept(proa_predictor_create(model, &fuzz_options, &predictor, &error), &error))
        return;
    if (!fuzz_accept(proa_predict(predictor, &image, NULL, &prediction, &error), &error))
        proa_prediction_draw(prediction, &image);
    proa_prediction_free(prediction);
    proa_predictor_free(predictor);
}

static void read_text(proa_ocr_options options) {
    options.size = sizeof options;
    options.threads = fuzz_options.threads;
    options.max_memory = fuzz_options.max_memory;
    options.timeout = fuzz_options.timeout;
    proa_ocr *ocr;
    proa_ocr_page *page;
    proa_error error;
    if (fuzz_accept(proa_ocr_create(&options, &ocr, &error), &error)) return;
    proa_ocr_settings settings = {sizeof settings, .words = true};
    if (!fuzz_accept(proa_ocr_read(ocr, &image, &settings, &page, &error), &error))
        fuzz_read(page->text, strlen(page->text));
    proa_ocr_page_free(page);
    proa_ocr_free(ocr);
}

static bool mentions(const uint8_t *data, size_t size, const char *word) {
    return memmem(data, size, word, strlen(word));
}

static void copy_models(void) {
    fuzz_copy_model("classifier.onnx");
    fuzz_copy_model("objects.onnx");
    fuzz_copy_model("detector.onnx");
    fuzz_copy_model("recognizer.onnx");
    fuzz_require(!mkdir("plain", 0700) && !link("detector.onnx", "plain/detector.onnx"), "plain");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static bool is_ready;
    if (!is_ready) copy_models();
    is_ready = true;
    for (size_t i = 0; i < sizeof pixels; i++) pixels[i] = (uint8_t)(i * i / 64);
    fuzz_write("inference.yml", data, size);
    if (mentions(data, size, "CTCLabelDecode"))
        read_text((proa_ocr_options){.recognizer = "recognizer.onnx"});
    else if (mentions(data, size, "DBPostProcess"))
        read_text((proa_ocr_options){.detector = "detector.onnx"});
    else if (mentions(data, size, "orientation"))
        read_text((proa_ocr_options){.detector = "plain/detector.onnx",
                                     .page_classifier = "classifier.onnx"});
    else
        predict(mentions(data, size, "Preprocess") ? "objects.onnx" : "classifier.onnx");
    return 0;
}
