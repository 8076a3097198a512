/* Tiles write their probabilities into one map, and boxes are found in all of it at once. So a
 * seam cannot cut a line or double it. */
#include "vision/ocr/detector.h"

#include "vision/ocr/large.h"
#include "vision/ocr/tiles.h"

#include <stdlib.h>
#include <string.h>

enum {
    LONGEST_ENLARGED_SIDE = 4000,
    LARGE_LINE = 256, /* pixels thick, from which a tile may see too little of it */
    SHRINKING = 6     /* of the copy that such lines are found in */
};

static bool add_map(proa_builder *builder, proa_value *map, void *user) {
    (void)user;
    proa_builder_output(builder, "map", map);
    return proa_value_type(map).shape[1] == 1;
}

static proa_code expect_setting(const proa_ocr_model *model, const char *key, const char *expected,
                                proa_error *error) {
    const char *text = proa_yaml_text(proa_yaml_find(model->settings, key), expected);
    if (!strcmp(text, expected)) return PROA_OK;
    return proa_fail(error, PROA_UNSUPPORTED, "%s: %s is '%s', and only '%s' is supported",
                     model->settings->key, key, text, expected);
}

proa_code proa_detector_load(proa_detector *detector, const char *path, const proa_options *options,
                             proa_error *error) {
    proa_ocr_model *model = &detector->model;
    proa_ocr_network network = {.role = "text detector",
                                .width = -1,
                                .height = -1,
                                .normalization = PROA_IMAGENET,
                                .takes_bgr = true,
                                .rank = 4,
                                .add_outputs = add_map};
    PROA_TRY(proa_ocr_model_open(model, path, network.role, "DBPostProcess", error));
    PROA_TRY(expect_setting(model, "PostProcess.box_type", "quad", error));
    PROA_TRY(expect_setting(model, "PostProcess.score_mode", "fast", error));
    detector->dilates =
        proa_yaml_flag(proa_yaml_find(model->settings, "PostProcess.use_dilation"), false);
    return proa_ocr_model_compile(model, &network, options, error);
}

static int map_side(int side, double scale) {
    double steps = nearbyint(trunc(side * scale) / PROA_TILE_STEP);
    return (int)fmax(steps, 1) * PROA_TILE_STEP;
}

static double scale_for(const proa_view *page, const proa_ocr_settings *settings) {
    double shorter = fmin(page->width, page->height), longer = fmax(page->width, page->height);
    double scale = fmax(fmin(settings->min_side / shorter, LONGEST_ENLARGED_SIDE / longer), 1);
    return settings->max_side ? fmin(scale, settings->max_side / longer) : scale;
}

/* The detector's answer for a tile, on its way into the map. */
typedef struct answer {
    const float *probabilities;
    const proa_tile *tile;
    const proa_text_map *map;
} answer;

static void keep_row(void *user, int64_t index, int seat) {
    (void)seat;
    const answer *a = user;
    proa_window seen = a->tile->seen, kept = a->tile->kept;
    const float *row = a->probabilities + (kept.y - seen.y + index) * seen.width;
    proa_text_map_write(a->map, kept.x, kept.y + (int)index, row + (kept.x - seen.x), kept.width);
}

static proa_code map_tile(proa_ocr_model *model, const proa_view *page, const proa_tile *tile,
                          const proa_runner *runner, const proa_text_map *map, proa_error *error) {
    proa_window seen = tile->seen;
    proa_ocr_input input = {page, map->width, map->height, seen, tile->blank_rows, tile->paper};
    proa_context *context;
    PROA_TRY(proa_ocr_model_run(model, &input, runner, &context, error));
    const proa_tensor *output = proa_context_output(context, 0);
    bool fits = output->shape[0] == 1 && output->shape[2] == seen.height + tile->blank_rows &&
                output->shape[3] == seen.width;
    if (fits)
        proa_parallel_for(runner->threads, tile->kept.height, keep_row,
                          &(answer){output->data, tile, map});
    proa_ocr_model_give_back(model, runner, context);
    if (fits) return PROA_OK;
    return proa_fail(error, PROA_BAD_MODEL, "%s: its output is not the size of its input",
                     model->path);
}

/* The search of one page. */
typedef struct search {
    proa_detector *detector;
    const proa_view *page;
    const proa_ocr_settings *settings;
    const proa_runner *runner;
    proa_heap *heap;
} search;

static proa_code fill_map(const search *s, const proa_text_map *map, proa_tiles *out_tiles,
                          proa_error *error) {
    proa_ocr_model *model = &s->detector->model;
    proa_window all = {0, 0, map->width, map->height};
    int64_t budget = s->settings->pixel_budget;
    int rounding = PROA_TILE_STEP / 2; /* must not take an image over the budget */
    if ((int64_t)(map->width - rounding) * (map->height - rounding) <= budget)
        return map_tile(model, s->page, &(proa_tile){all, all}, s->runner, map, error);
    /* Such a page is large itself, so the detector gets less than the budget, and not for long. */
    PROA_TRY(proa_plan_tiles(s->page, map->width, map->height,
                             proa_max(budget / 3 * 2, PROA_LEAST_TILE_PIXELS), s->runner->threads,
                             s->heap, out_tiles, error));
    for (size_t i = 0; i < out_tiles->count; i++)
        PROA_TRY(map_tile(model, s->page, &out_tiles->items[i], s->runner, map, error));
    return PROA_OK;
}

static float onto_page(float position, int map_side, int page_side) {
    return (float)proa_limit(llrint(position * ((double)page_side / map_side)), 0, page_side);
}

static proa_code detect_at(const search *s, double scale, proa_boxes *out_boxes,
                           proa_error *error) {
    const proa_view *page = s->page;
    proa_text_map map = {NULL, map_side(page->width, scale), map_side(page->height, scale),
                         s->settings->pixel_threshold};
    if (!(map.levels = calloc((size_t)map.width, (size_t)map.height)))
        return proa_fail_memory(error);
    proa_box_rules rules = {s->settings->box_threshold, s->settings->unclip_ratio,
                            s->detector->dilates};
    proa_tiles tiles = {0};
    proa_code code = fill_map(s, &map, &tiles, error);
    if (!code) code = proa_find_boxes(&map, &rules, s->heap, out_boxes, error);
    free(map.levels);
    PROA_TRY(code);
    for (size_t i = 0; i < out_boxes->count; i++) {
        proa_point *corners = out_boxes->items[i].quad.corners;
        for (int c = 0; c < 4; c++)
            corners[c] = (proa_point){onto_page(corners[c].x, map.width, page->width),
                                      onto_page(corners[c].y, map.height, page->height)};
    }
    if (!tiles.count) return PROA_OK;
    proa_boxes of_copy = {0};
    PROA_TRY(detect_at(s, scale / SHRINKING, &of_copy, error));
    proa_ocr_model_trim(&s->detector->model);
    if (proa_add_large_boxes(out_boxes, &of_copy, (float)(LARGE_LINE / scale), s->heap))
        return PROA_OK;
    return proa_fail_memory(error);
}

proa_code proa_detect(proa_detector *detector, const proa_view *page,
                      const proa_ocr_settings *settings, const proa_runner *runner, proa_heap *heap,
                      proa_boxes *out_boxes, proa_error *error) {
    search s = {detector, page, settings, runner, heap};
    return detect_at(&s, scale_for(page, settings), out_boxes, error);
}
