#include "vision/predict/recipe.h"

#include <limits.h>
#include <math.h>
#include <string.h>
#include <strings.h>

enum { MAX_SIDE = 16384, MAX_STEPS = 32, MAX_PIXELS = 64000000 };

/* ---- Values ---------------------------------------------------------------------------------- */

static bool has(const proa_yaml *node, const char *key) {
    const proa_yaml *found = proa_yaml_find(node, key);
    return found && !found->is_null;
}

static proa_code require(const proa_yaml *node, const char *key, proa_error *error) {
    return has(node, key) ? PROA_OK : proa_fail(error, PROA_BAD_MODEL, "'%s' is missing", key);
}

/* Reads a whole number, which stays as it was if the key is missing. */
static proa_code read_whole(const proa_yaml *node, const char *key, int least, int most, int *out,
                            proa_error *error) {
    double number = *out;
    PROA_TRY(proa_yaml_numbers(proa_yaml_find(node, key), &number, 1, error));
    if (number < least || number > most || number != floor(number))
        return proa_fail(error, PROA_BAD_MODEL, "'%s' must be a whole number from %d to %d", key,
                         least, most);
    *out = (int)number;
    return PROA_OK;
}

/* Reads two sides, or one that stands for both. */
static proa_code read_size(const proa_yaml *node, const char *key, int *first, int *second,
                           proa_error *error) {
    double sides[2] = {*first, *second};
    PROA_TRY(proa_yaml_numbers(proa_yaml_find(node, key), sides, 2, error));
    for (int i = 0; i < 2; i++)
        if (sides[i] < 1 || sides[i] > MAX_SIDE || sides[i] != floor(sides[i]))
            return proa_fail(error, PROA_BAD_MODEL, "'%s' must be whole numbers from 1 to %d", key,
                             MAX_SIDE);
    *first = (int)sides[0];
    *second = (int)sides[1];
    return PROA_OK;
}

/* Finds a filter by PaddleX's name for it, or by OpenCV's number. */
static proa_code find_filter(const char *backend, const char *name, proa_filter *out,
                             proa_error *error) {
    static const char *const names[] = {"nearest", "linear",   "bicubic", "area", "lanczos4",
                                        "nearest", "bilinear", "bicubic", "box",  "lanczos4"};
    bool is_pillow = strcmp(backend, "pil") == 0;
    if (!is_pillow && strcmp(backend, "cv2") != 0)
        return proa_fail(error, PROA_UNSUPPORTED, "the backend '%s' is not supported", backend);
    for (int i = 0; i < PROA_PILLOW_NEAREST; i++) {
        *out = (proa_filter)(i + (is_pillow ? PROA_PILLOW_NEAREST : 0));
        bool is_linear = i == PROA_LINEAR && (!strcasecmp(name, names[PROA_LINEAR]) ||
                                              !strcasecmp(name, names[PROA_PILLOW_LINEAR]));
        bool is_number = !is_pillow && name[0] == '0' + i && !name[1];
        if (is_linear || is_number || !strcasecmp(name, names[*out])) return PROA_OK;
    }
    return proa_fail(error, PROA_UNSUPPORTED, "%s's interpolation '%s' is not supported", backend,
                     name);
}

static const char *text_of(const proa_yaml *node, const char *key, const char *otherwise) {
    const proa_yaml *found = proa_yaml_find(node, key);
    return found && found->count ? "[...]" : proa_yaml_text(found, otherwise);
}

/* ---- A classifier's steps, whose sizes are width and height ---------------------------------- */

static proa_code read_resize_image(const proa_yaml *node, proa_step *step, proa_error *error) {
    PROA_TRY(find_filter(text_of(node, "backend", "cv2"), text_of(node, "interpolation", "linear"),
                         &step->filter, error));
    if (has(node, "resize_short")) {
        step->kind = PROA_STEP_RESIZE_SHORT;
        return read_whole(node, "resize_short", 1, MAX_SIDE, &step->width, error);
    }
    step->kind = PROA_STEP_RESIZE;
    PROA_TRY(require(node, "size", error));
    return read_size(node, "size", &step->width, &step->height, error);
}

static proa_code read_crop_image(const proa_yaml *node, proa_step *step, proa_error *error) {
    *step = (proa_step){PROA_STEP_CROP, .width = 224, .height = 224};
    return read_size(node, "size", &step->width, &step->height, error);
}

static proa_code read_normalize_image(const proa_yaml *node, proa_step *step, proa_error *error) {
    *step = (proa_step){PROA_STEP_NORMALIZE, .normalization = PROA_IMAGENET};
    const char *channels = text_of(node, "channel_num", "3");
    if (strcmp(channels, "3") != 0)
        return proa_fail(error, PROA_UNSUPPORTED, "%s channels are not supported", channels);
    return proa_normalization_read(node, &step->normalization, error);
}

/* ---- A detector's steps, whose sizes are height and width ------------------------------------ */

static proa_code read_resize(const proa_yaml *node, proa_step *step, proa_error *error) {
    bool keeps_ratio = proa_yaml_flag(proa_yaml_find(node, "keep_ratio"), false);
    step->kind = keeps_ratio ? PROA_STEP_FIT : PROA_STEP_RESIZE;
    PROA_TRY(find_filter("cv2", text_of(node, "interp", "bicubic"), &step->filter, error));
    PROA_TRY(require(node, "target_size", error));
    return read_size(node, "target_size", &step->height, &step->width, error);
}

/* PaddleX applies the mean and the deviation even when the type is "none". */
static proa_code read_normalize(const proa_yaml *node, proa_step *step, proa_error *error) {
    const char *type = text_of(node, "norm_type", "none");
    if (strcmp(type, "none") != 0 && strcmp(type, "mean_std") != 0)
        return proa_fail(error, PROA_UNSUPPORTED, "the norm_type '%s' is not supported", type);
    PROA_TRY(read_normalize_image(node, step, error));
    if (!proa_yaml_flag(proa_yaml_find(node, "is_scale"), true)) step->normalization.scale = 1;
    return PROA_OK;
}

static proa_code read_pad(const proa_yaml *node, proa_step *step, proa_error *error) {
    *step = (proa_step){PROA_STEP_PAD, .fill = {127.5, 127.5, 127.5}};
    PROA_TRY(require(node, "size", error));
    PROA_TRY(read_size(node, "size", &step->height, &step->width, error));
    return proa_yaml_numbers(proa_yaml_find(node, "fill_value"), step->fill, 3, error);
}

static proa_code read_pad_stride(const proa_yaml *node, proa_step *step, proa_error *error) {
    *step = (proa_step){PROA_STEP_PAD_STRIDE, .width = 32};
    PROA_TRY(read_whole(node, "stride", -1, MAX_SIDE, &step->width, error));
    step->width = (int)proa_max(step->width, 1); /* less means no padding too */
    return PROA_OK;
}

static proa_code read_warp_affine(const proa_yaml *node, proa_step *step, proa_error *error) {
    bool keeps_scale = proa_yaml_flag(proa_yaml_find(node, "keep_res"), true);
    *step = (proa_step){keeps_scale ? PROA_STEP_CENTRE : PROA_STEP_LETTERBOX, 512, .height = 512};
    PROA_TRY(read_whole(node, "input_w", 1, MAX_SIDE, &step->width, error));
    return read_whole(node, "input_h", 1, MAX_SIDE, &step->height, error);
}

/* ---- Lists of steps -------------------------------------------------------------------------- */

/* A step with no reader puts the channels first, as is always done. */
static const struct step_form {
    bool is_detectors;
    const char *name;
    proa_code (*read)(const proa_yaml *node, proa_step *step, proa_error *error);
    const char *keys[6];
} forms[] = {
    {false, "ResizeImage", read_resize_image, {"resize_short", "size", "backend", "interpolation"}},
    {false, "CropImage", read_crop_image, {"size"}},
    {false,
     "NormalizeImage",
     read_normalize_image,
     {"scale", "mean", "std", "channel_num", "order"}},
    {false, "ToCHWImage", NULL, {0}},
    {true, "Resize", read_resize, {"type", "target_size", "keep_ratio", "interp"}},
    {true, "NormalizeImage", read_normalize, {"type", "is_scale", "mean", "std", "norm_type"}},
    {true, "Permute", NULL, {"type"}},
    {true, "Pad", read_pad, {"type", "size", "fill_value"}},
    {true, "PadStride", read_pad_stride, {"type", "stride"}},
    {true, "WarpAffine", read_warp_affine, {"type", "input_h", "input_w", "keep_res"}},
};

static proa_code check_keys(const proa_yaml *node, const char *const *known, proa_error *error) {
    if (node->text && !node->is_null)
        return proa_fail(error, PROA_BAD_MODEL, "it must hold a map of settings");
    for (size_t i = 0; i < node->count; i++) {
        const char *key = node->items[i].key ? node->items[i].key : "", *const *match = known;
        while (*match && strcmp(*match, key) != 0) match++;
        if (!*match)
            return proa_fail(error, PROA_UNSUPPORTED, "the setting '%s' is not supported", key);
    }
    return PROA_OK;
}

static proa_code add_step(proa_recipe *recipe, const struct step_form *form, const proa_yaml *node,
                          proa_error *error) {
    PROA_TRY(check_keys(node, form->keys, error));
    if (!form->read) return PROA_OK;
    proa_step *step = &recipe->steps[recipe->step_count++];
    PROA_TRY(form->read(node, step, error));
    if (step > recipe->steps && step->kind < PROA_STEP_NORMALIZE &&
        step[-1].kind >= PROA_STEP_NORMALIZE)
        return proa_fail(error, PROA_UNSUPPORTED, "it must come before normalising and padding");
    return PROA_OK;
}

/* A detector's step has its name as its `type`, and a classifier's as its only key. */
static proa_code read_step(proa_recipe *recipe, const proa_yaml *node, proa_error *error) {
    const char *name = text_of(node, "type", NULL);
    if (!recipe->is_detector) {
        node = node->count == 1 ? node->items : NULL;
        name = node ? node->key : NULL;
    }
    if (!name) return proa_fail(error, PROA_BAD_MODEL, "a step has no name");
    for (const struct step_form *form = forms; form < forms + PROA_COUNT(forms); form++)
        if (form->is_detectors == recipe->is_detector && strcmp(form->name, name) == 0)
            return add_step(recipe, form, node, error) ? proa_wrap(error, "%s", name) : PROA_OK;
    return proa_fail(error, PROA_UNSUPPORTED, "the step '%s' is not supported", name);
}

/* ---- What follows the model ------------------------------------------------------------------ */

static proa_code read_threshold(const proa_yaml *node, proa_recipe *recipe, proa_error *error) {
    double threshold = 0.5;
    PROA_TRY(proa_yaml_numbers(node, &threshold, 1, error));
    recipe->threshold = (float)threshold;
    return PROA_OK;
}

static proa_code read_classes(const proa_yaml *post, proa_recipe *recipe, proa_error *error) {
    for (size_t i = 0; i < post->count; i++) {
        const proa_yaml *node = &post->items[i];
        const char *name = node->key ? node->key : "";
        if (strcmp(name, "Topk") == 0) {
            PROA_TRY(require(node, "topk", error));
            PROA_TRY(read_whole(node, "topk", 1, INT_MAX, &recipe->top, error));
        } else if (strcmp(name, "MultiLabelThreshOutput") == 0) {
            PROA_TRY(read_threshold(proa_yaml_find(node, "threshold"), recipe, error));
        } else {
            name = text_of(post, "name", name);
            bool is_text = !strcmp(name, "DBPostProcess") || !strcmp(name, "CTCLabelDecode");
            return proa_fail(error, PROA_UNSUPPORTED, "the PostProcess '%s' is %s", name,
                             is_text ? "a text model's, which is for proa ocr" : "not supported");
        }
        recipe->labels = proa_yaml_find(node, "label_list");
    }
    return PROA_OK;
}

static proa_code read_objects(const proa_yaml *root, proa_recipe *recipe, proa_error *error) {
    static const char *const refinements[] = {"layout_nms", "layout_unclip_ratio",
                                              "layout_merge_bboxes_mode", "layout_split_formula"};
    for (int i = 0; i < PROA_COUNT(refinements); i++)
        if (has(root, refinements[i]) &&
            strcasecmp(text_of(root, refinements[i], ""), "false") != 0)
            return proa_fail(error, PROA_UNSUPPORTED, "the setting '%s' is not supported",
                             refinements[i]);
    recipe->labels = proa_yaml_find(root, "label_list");
    return read_threshold(proa_yaml_find(root, "draw_threshold"), recipe, error);
}

static proa_code read_recipe(const proa_yaml *root, proa_heap *heap, proa_recipe *recipe,
                             proa_error *error) {
    *recipe = (proa_recipe){has(root, "Preprocess"), .top = INT_MAX, .threshold = -INFINITY,
                            .max_pixels = MAX_PIXELS};
    const proa_yaml *post = proa_yaml_find(root, "PostProcess");
    const proa_yaml *list =
        proa_yaml_find(root, recipe->is_detector ? "Preprocess" : "PreProcess.transform_ops");
    if (!list || !list->count || !(recipe->is_detector || (post && post->count)))
        return proa_fail(error, PROA_UNSUPPORTED,
                         "it has neither a detector's 'Preprocess' nor a classifier's "
                         "'PreProcess' and 'PostProcess'");
    PROA_TRY(recipe->is_detector ? read_objects(root, recipe, error)
                                 : read_classes(post, recipe, error));
    const proa_yaml *labels = recipe->labels;
    if (labels && !labels->is_null && (labels->text || (labels->count && labels->items->key)))
        return proa_fail(error, PROA_BAD_MODEL, "'label_list' must be a list");

    if (list->count > MAX_STEPS)
        return proa_fail(error, PROA_UNSUPPORTED, "it has over %d steps", MAX_STEPS);
    if (!(recipe->steps = PROA_NEW(heap, proa_step, list->count))) return proa_fail_memory(error);
    for (size_t i = 0; i < list->count; i++) PROA_TRY(read_step(recipe, &list->items[i], error));
    return PROA_OK;
}

proa_code proa_recipe_read(const char *model, proa_heap *heap, proa_recipe *out_recipe,
                           proa_error *error) {
    const proa_yaml *root;
    PROA_TRY(proa_yaml_read_beside(model, heap, &root, error));
    if (!root)
        return proa_fail(error, PROA_IO_ERROR,
                         "%s: there is no inference.yml, which says how to prepare an image",
                         model);
    return read_recipe(root, heap, out_recipe, error) ? proa_wrap(error, "%s", root->key) : PROA_OK;
}
