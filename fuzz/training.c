#include "training.h"

#include <proa/image.h>
#include <proa/train.h>

static bool should_stop(void *last_step, const proa_train_status *status) {
    if (status->stage == PROA_TRAIN_CHECKING) return false;
    fuzz_read(status->history, status->history_count * sizeof *status->history);
    return status->done >= *(int64_t *)last_step;
}

static void prepare(void) {
    static uint8_t pixels[8 * 64 * 3];
    fuzz_copy_model("recognizer.onnx");
    fuzz_write("characters.txt", "a\nb\n", 4);
    fuzz_require(!proa_image_write_png(&(proa_image){pixels, 64, 8, 64 * 3}, "a.png", NULL),
                 "a.png");
}

proa_code fuzz_train(int64_t last_step) {
    static bool is_ready;
    if (!is_ready) prepare();
    is_ready = true;
    proa_train_options training = PROA_TRAIN_OPTIONS_INIT;
    training.data = "list.txt";
    training.dictionary = "characters.txt";
    training.add_classes = training.resume = true;
    training.epochs = training.batch = 2;
    training.report = should_stop;
    training.user = &last_step;
    proa_options options = {sizeof options, .threads = 1};
    proa_error error;
    return fuzz_accept(proa_train("recognizer.onnx", "out", &training, &options, &error), &error);
}
