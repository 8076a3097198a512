#include "vision/ocr/classifier.h"

#include <math.h>

enum { LARGEST_SIDE = 4096, LONGEST_RESIZED_SIDE = 1 << 30 };

static bool add_scores(proa_builder *builder, proa_value *scores, void *user) {
    const proa_classifier *classifier = user;
    proa_builder_output(builder, "scores", scores);
    proa_port type = proa_value_type(scores);
    return type.shape[0] == 1 && type.shape[1] == classifier->classes;
}

/* Takes what the settings give in place of the classifier's own sizes. */
static proa_code read_sizes(proa_classifier *c, proa_error *error) {
    const proa_yaml *steps = c->model.steps;
    const proa_yaml *stretch = proa_yaml_find(steps, "ResizeImage.size");
    double size[] = {c->width, c->height}, short_side = stretch ? 0 : c->short_side;
    PROA_TRY(proa_yaml_numbers(stretch ? stretch : proa_yaml_find(steps, "CropImage.size"), size, 2,
                               error));
    PROA_TRY(proa_yaml_numbers(proa_yaml_find(steps, "ResizeImage.resize_short"), &short_side, 1,
                               error));
    double larger = fmax(size[0], size[1]);
    if (fmin(size[0], size[1]) < 1 || fmax(larger, short_side) > LARGEST_SIDE ||
        (short_side != 0 && short_side < larger))
        return proa_fail(error, PROA_BAD_MODEL,
                         "sizes must be from 1 to %d, and a crop must fit in the resized image",
                         LARGEST_SIDE);
    c->width = (int)size[0];
    c->height = (int)size[1];
    c->short_side = (int)short_side;
    return PROA_OK;
}

static proa_code compile(proa_classifier *c, const char *role, const proa_options *options,
                         proa_error *error) {
    PROA_TRY(proa_blame_settings(&c->model, read_sizes(c, error), error));
    bool is_version_2 = c->pads;
    proa_ocr_network network = {.role = role,
                                .width = c->width,
                                .height = c->height,
                                .normalization = is_version_2 ? PROA_CENTRED : PROA_IMAGENET,
                                .takes_bgr = is_version_2,
                                .rank = 2,
                                .add_outputs = add_scores,
                                .user = c};
    return proa_ocr_model_compile(&c->model, &network, options, error);
}

proa_code proa_page_classifier_load(proa_classifier *classifier, const char *path,
                                    const proa_options *options, proa_error *error) {
    const char *role = "page orientation classifier";
    PROA_TRY(proa_ocr_model_open(&classifier->model, path, role, "Topk", error));
    classifier->classes = 4;
    classifier->width = classifier->height = 224;
    classifier->short_side = 256;
    return compile(classifier, role, options, error);
}

proa_code proa_line_classifier_load(proa_classifier *classifier, const char *path,
                                    const proa_options *options, proa_error *error) {
    const char *role = "line orientation classifier";
    PROA_TRY(proa_ocr_model_open(&classifier->model, path, role, "Topk", error));
    classifier->classes = 2;
    /* With no settings it is version 2's, unless it cannot take that one's size. */
    if (!classifier->model.steps) {
        classifier->width = 192;
        classifier->height = 48;
        classifier->pads = true;
        proa_code code = compile(classifier, role, options, error);
        if (code != PROA_BAD_MODEL) return code;
    }
    classifier->width = 160;
    classifier->height = 80;
    classifier->pads = false;
    return compile(classifier, role, options, error);
}

proa_ocr_input proa_classifier_input(const proa_classifier *c, const proa_view *view) {
    proa_ocr_input input = {view, c->width, c->height, {0, 0, c->width, c->height}};
    if (c->pads)
        input.width =
            (int)proa_min(proa_scaled_width(c->height, view->width, view->height), c->width);
    if (!c->short_side) return input;
    double scale = c->short_side / fmin(view->width, view->height);
    input.width = (int)proa_min(llrint(view->width * scale), LONGEST_RESIZED_SIDE);
    input.height = (int)proa_min(llrint(view->height * scale), LONGEST_RESIZED_SIDE);
    input.window.x = (input.width - c->width) / 2;
    input.window.y = (input.height - c->height) / 2;
    return input;
}

proa_code proa_classify(proa_classifier *classifier, const proa_view *view,
                        const proa_runner *runner, int *out_turns, proa_error *error) {
    proa_ocr_input input = proa_classifier_input(classifier, view);
    proa_context *context;
    PROA_TRY(proa_ocr_model_run(&classifier->model, &input, runner, &context, error));
    const float *scores = proa_context_output(context, 0)->data;
    int best = 0;
    for (int i = 1; i < classifier->classes; i++)
        if (scores[i] > scores[best]) best = i;
    *out_turns = best * 4 / classifier->classes;
    proa_ocr_model_give_back(&classifier->model, runner, context);
    return PROA_OK;
}
