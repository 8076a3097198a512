/* The pipeline: it loads the stages, runs them in turn, and writes out the page. */
#include "vision/ocr/detector.h"
#include "vision/ocr/order.h"
#include "vision/ocr/text.h"
#include "vision/ocr/tiles.h"
#include "vision/ocr/unwarper.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_SIDE = 1 << 20, MOST_UNCLIP_RATIO = 10 };

struct proa_ocr {
    proa_detector detector;
    proa_recognizer recognizer;
    proa_classifier page_classifier, line_classifier;
    proa_ocr_model unwarper;
    int threads;
    double timeout;
};

/* ---- Loading --------------------------------------------------------------------------------- */

/* The two largest are at either end, where two threads start. */
enum { RECOGNIZER, LINE_CLASSIFIER, UNWARPER, DETECTOR, PAGE_CLASSIFIER, STAGES };

typedef struct loader {
    proa_ocr *ocr;
    const char *paths[STAGES], *dictionary;
    proa_options options;
    proa_code codes[STAGES];
    proa_error errors[STAGES];
} loader;

static proa_code load_stage(loader *l, int64_t stage, const char *path, proa_error *error) {
    proa_ocr *ocr = l->ocr;
    const proa_options *options = &l->options;
    switch (stage) {
    case RECOGNIZER:
        return proa_recognizer_load(&ocr->recognizer, path, l->dictionary, options, error);
    case LINE_CLASSIFIER:
        return proa_line_classifier_load(&ocr->line_classifier, path, options, error);
    case UNWARPER: return proa_unwarper_load(&ocr->unwarper, path, options, error);
    case DETECTOR: return proa_detector_load(&ocr->detector, path, options, error);
    default: return proa_page_classifier_load(&ocr->page_classifier, path, options, error);
    }
}

static void load_task(void *user, int64_t stage, int seat) {
    (void)seat;
    loader *l = user;
    if (l->paths[stage]) l->codes[stage] = load_stage(l, stage, l->paths[stage], &l->errors[stage]);
}

static proa_code load(proa_ocr *ocr, const proa_ocr_options *given, proa_error *error) {
    loader l = {ocr,
                {[RECOGNIZER] = given->recognizer,
                 [LINE_CLASSIFIER] = given->line_classifier,
                 [UNWARPER] = given->unwarper,
                 [DETECTOR] = given->detector,
                 [PAGE_CLASSIFIER] = given->page_classifier},
                given->dictionary,
                PROA_OPTIONS_INIT};
    l.options.device = given->device;
    l.options.precision = given->precision;
    l.options.engine = given->engine;
    l.options.placement = given->placement;
    l.options.cpu_ops = given->cpu_ops;
    l.options.max_memory = given->max_memory;
    l.options.timeout = ocr->timeout = given->timeout;
    l.options.threads = ocr->threads =
        given->threads ? (int)proa_min(given->threads, PROA_MAX_THREADS) : proa_default_threads();
    proa_parallel_for(ocr->threads, STAGES, load_task, &l);
    for (int stage = 0; stage < STAGES; stage++) {
        if (!l.codes[stage]) continue;
        *error = l.errors[stage];
        return l.codes[stage];
    }
    return PROA_OK;
}

proa_code proa_ocr_create(const proa_ocr_options *options, proa_ocr **out_ocr, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    *out_ocr = NULL;
    if (!options || options->size < sizeof *options)
        return proa_fail(error, PROA_BAD_ARGUMENT, "options must start from PROA_OCR_OPTIONS_INIT");
    if (!options->detector && !options->recognizer)
        return proa_fail(error, PROA_BAD_ARGUMENT, "OCR needs a detector, a recognizer or both");
    if (options->dictionary && !options->recognizer)
        return proa_fail(error, PROA_BAD_ARGUMENT, "a dictionary needs a recognizer");
    proa_ocr *ocr = calloc(1, sizeof *ocr);
    if (!ocr) return proa_fail_memory(error);
    proa_code code = load(ocr, options, error);
    if (code)
        proa_ocr_free(ocr);
    else
        *out_ocr = ocr;
    return code;
}

void proa_ocr_free(proa_ocr *ocr) {
    if (!ocr) return;
    proa_ocr_model_free(&ocr->detector.model);
    proa_ocr_model_free(&ocr->recognizer.model);
    proa_ocr_model_free(&ocr->page_classifier.model);
    proa_ocr_model_free(&ocr->line_classifier.model);
    proa_ocr_model_free(&ocr->unwarper);
    free(ocr);
}

/* ---- Settings -------------------------------------------------------------------------------- */

static proa_code settle(float *value, float otherwise, float most, const char *name,
                        proa_error *error) {
    if (*value == 0) *value = otherwise;
    if (*value >= 0 && *value <= most) return PROA_OK;
    return proa_fail(error, PROA_BAD_ARGUMENT, "%s must be from 0 to %g, not %g", name, most,
                     *value);
}

static proa_code read_settings(const proa_ocr_settings *given, proa_ocr_settings *s,
                               proa_error *error) {
    if (given && given->size < sizeof *given)
        return proa_fail(error, PROA_BAD_ARGUMENT,
                         "settings must start from PROA_OCR_SETTINGS_INIT");
    if (given) *s = *given;
    PROA_TRY(settle(&s->pixel_threshold, 0.3f, 1, "pixel_threshold", error));
    PROA_TRY(settle(&s->box_threshold, 0.6f, 1, "box_threshold", error));
    PROA_TRY(settle(&s->unclip_ratio, 1.5f, MOST_UNCLIP_RATIO, "unclip_ratio", error));
    PROA_TRY(settle(&s->min_score, 0, 1, "min_score", error));
    if (s->min_side < 0 || s->max_side < 0)
        return proa_fail(error, PROA_BAD_ARGUMENT, "min_side and max_side cannot be negative");
    if (!s->min_side) s->min_side = 64;
    if (!s->pixel_budget) s->pixel_budget = PROA_OCR_PIXEL_BUDGET;
    if (s->pixel_budget < PROA_LEAST_TILE_PIXELS)
        return proa_fail(error, PROA_BAD_ARGUMENT, "pixel_budget must be at least %d",
                         PROA_LEAST_TILE_PIXELS);
    if (s->order != PROA_OCR_READING_ORDER && s->order != PROA_OCR_TOP_DOWN)
        return proa_fail(error, PROA_BAD_ARGUMENT, "%d is not an order", (int)s->order);
    return PROA_OK;
}

static proa_code check_image(const proa_image *image, proa_error *error) {
    PROA_TRY(proa_check_viewable(image, error));
    if (image->width <= LONGEST_SIDE && image->height <= LONGEST_SIDE) return PROA_OK;
    return proa_fail(error, PROA_BAD_INPUT, "an image of %dx%d is past the limit of %d for a side",
                     image->width, image->height, LONGEST_SIDE);
}

/* ---- Reading --------------------------------------------------------------------------------- */

typedef struct job {
    proa_ocr *ocr;
    const proa_image *image;
    proa_ocr_settings settings;
    proa_runner runner;
    proa_budget budget;
    proa_heap heaps[PROA_MAX_THREADS];
    proa_view page;       /* the image, stretched, turned and then flattened */
    proa_image stretched; /* zeroed if it was not */
    proa_point stretch;   /* by these factors */
    int turns;            /* anticlockwise */
    proa_flat_page flat;  /* it has no grid if the page was not flattened */
    proa_lines lines;
    bool finds_orientation, has_text;
    int further_turns; /* that the lines show the page to need */
} job;

/* A fax has twice as many dots one way as the other. Other shapes are likelier to be wrong tags. */
static proa_code square_pixels(job *j, proa_error *error) {
    float aspect = j->image->pixel_aspect, factor = fmaxf(aspect, 1 / aspect);
    j->stretch = (proa_point){1, 1};
    if (!(factor >= 1.5f && factor <= 2.5f)) return PROA_OK;
    proa_resizing size = {j->page.width, j->page.height};
    int *side = aspect > 1 ? &size.height : &size.width;
    *side = (int)lrintf((float)*side * factor);
    PROA_TRY(proa_image_create(size.width, size.height, &j->stretched, error));
    proa_resize(&j->page, &size, &j->stretched);
    j->stretch = (proa_point){(float)size.width / (float)j->page.width,
                              (float)size.height / (float)j->page.height};
    j->page = proa_view_of(&j->stretched);
    return PROA_OK;
}

static proa_code straighten_page(job *j, proa_error *error) {
    proa_ocr *ocr = j->ocr;
    if (ocr->page_classifier.model.compiled && !j->settings.skip_page_classifier) {
        PROA_TRY(proa_classify(&ocr->page_classifier, &j->page, &j->runner, &j->turns, error));
        j->page = proa_view_turned(j->page, j->turns);
        j->finds_orientation = true;
    }
    if (!ocr->unwarper.compiled || j->settings.skip_unwarper) return PROA_OK;
    PROA_TRY(proa_unwarp(&ocr->unwarper, &j->page, &j->runner, j->heaps, &j->flat, error));
    j->page = proa_view_of(&j->flat.image);
    return PROA_OK;
}

static float score_of(const job *j, const proa_line *line) {
    return j->has_text ? line->reading.score : line->box.score;
}

static proa_code find_lines(job *j, proa_error *error) {
    proa_ocr *ocr = j->ocr;
    float width = (float)j->page.width, height = (float)j->page.height;
    proa_box whole = {{{{0, 0}, {width, 0}, {width, height}, {0, height}}}, 1};
    proa_boxes boxes = {&whole, 1};
    if (ocr->detector.model.compiled)
        PROA_TRY(proa_detect(&ocr->detector, &j->page, &j->settings, &j->runner, j->heaps, &boxes,
                             error));
    proa_line_readers readers = {.heaps = j->heaps};
    if (ocr->line_classifier.model.compiled && !j->settings.skip_line_classifier)
        readers.classifier = &ocr->line_classifier;
    if (ocr->recognizer.model.compiled) readers.recognizer = &ocr->recognizer;
    j->finds_orientation |= readers.classifier != NULL;
    j->has_text = readers.recognizer;
    proa_lines all;
    PROA_TRY(proa_read_lines(&readers, &j->page, &boxes, &j->runner, &all, error));
    j->lines.items = all.items;
    for (const proa_line *line = all.items; line < all.items + all.count; line++)
        if ((line->reading.count || !j->has_text) && score_of(j, line) >= j->settings.min_score)
            j->lines.items[j->lines.count++] = *line;
    return PROA_OK;
}

/* Lines that run down are vertical writing if their script allows it. Else the page lies on its
 * side, and either way they are read from the right. */
static proa_code order_lines(job *j, proa_error *error) {
    proa_scripts scripts = {0};
    for (size_t i = 0; i < j->lines.count; i++)
        proa_count_scripts(&j->lines.items[i].reading, &scripts);
    int turns = proa_usual_turns(&j->lines);
    bool is_vertical =
        turns % 2 && 2 * scripts.upright >= scripts.left_to_right + scripts.right_to_left;
    if (j->finds_orientation) j->further_turns = turns - is_vertical;
    if (j->settings.order == PROA_OCR_READING_ORDER)
        return proa_sort_for_reading(
            &j->lines, turns, scripts.right_to_left > scripts.left_to_right, j->heaps, error);
    proa_sort_top_down(&j->lines);
    return PROA_OK;
}

/* ---- The result ------------------------------------------------------------------------------ */

typedef struct result {
    proa_ocr_page page;
    proa_heap heap;
} result;

static proa_point onto_image(const job *j, proa_point point) {
    float sides[] = {(float)j->page.width, (float)j->page.height};
    point = j->flat.grid ? proa_curled_point(&j->flat, point)
                         : (proa_point){fminf(fmaxf(point.x, 0), sides[0]),
                                        fminf(fmaxf(point.y, 0), sides[1])};
    for (int i = 0; i < j->turns; i++) point = (proa_point){sides[i % 2 == 0] - point.y, point.x};
    return (proa_point){fminf(point.x / j->stretch.x, (float)j->image->width),
                        fminf(point.y / j->stretch.y, (float)j->image->height)};
}

static void place_box(const job *j, const proa_point *corners, int first, proa_point *out_box) {
    proa_point box[4];
    for (int i = 0; i < 4; i++) box[i] = onto_image(j, corners[(first + i) & 3]);
    memcpy(out_box, box, sizeof box);
}

static bool write_line(const job *j, proa_line *line, proa_heap *heap, proa_ocr_line *out) {
    if (!proa_order_glyphs(&line->reading, heap)) return false;
    bool is_vertical = (line->turns - j->further_turns) % 2;
    *out = (proa_ocr_line){proa_join_glyphs(line->reading.glyphs, line->reading.count, heap),
                           score_of(j, line), .block = line->block, .row = line->row,
                           .is_vertical = is_vertical};
    /* Vertical writing is upright when it runs down. */
    place_box(j, line->box.quad.corners, line->turns + 3 * is_vertical, out->box);
    if (!out->text || !j->settings.words) return out->text;
    proa_quad crop = proa_quad_relisted(&line->crop, line->turns);
    proa_ocr_word *words = proa_split_words(&line->reading, &crop, heap, &out->word_count);
    for (size_t i = 0; words && i < out->word_count; i++)
        place_box(j, words[i].box, 3 * is_vertical, words[i].box);
    return (out->words = words);
}

static bool write_page(const job *j, result *r) {
    size_t count = j->lines.count, size = 1;
    proa_ocr_line *lines = PROA_NEW(&r->heap, proa_ocr_line, count);
    if (!lines) return false;
    for (size_t i = 0; i < count; i++) {
        if (!write_line(j, &j->lines.items[i], &r->heap, &lines[i])) return false;
        size += strlen(lines[i].text) + 1;
    }
    char *text = PROA_NEW(&r->heap, char, size), *end = text;
    if (!text) return false;
    for (size_t i = 0; j->has_text && i < count; i++)
        end = stpcpy(stpcpy(end, i ? "\n" : ""), lines[i].text);
    r->page.angle = count ? (j->turns + j->further_turns) % 4 * 90 : 0;
    r->page.text = text;
    r->page.lines = lines;
    r->page.line_count = count;
    return true;
}

static proa_code run(job *j, result *r, proa_error *error) {
    PROA_TRY(square_pixels(j, error));
    PROA_TRY(straighten_page(j, error));
    PROA_TRY(find_lines(j, error));
    PROA_TRY(order_lines(j, error));
    return write_page(j, r) ? PROA_OK : proa_fail_memory(error);
}

static bool should_stop(void *user) {
    const job *j = user;
    return proa_is_late(&j->budget) ||
           (j->settings.should_stop && j->settings.should_stop(j->settings.user));
}

proa_code proa_ocr_read(proa_ocr *ocr, const proa_image *image, const proa_ocr_settings *settings,
                        proa_ocr_page **out_page, proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    *out_page = NULL;
    job j = {ocr, image};
    PROA_TRY(read_settings(settings, &j.settings, error));
    PROA_TRY(check_image(image, error));
    j.runner = (proa_runner){0, ocr->threads, should_stop, &j};
    proa_budget_start(&j.budget, 0, ocr->timeout);
    j.page = proa_view_of(image);
    result *r = calloc(1, sizeof *r);
    if (!r) return proa_fail_memory(error);
    r->page = (proa_ocr_page){image->width, image->height};
    proa_code code = run(&j, r, error);
    if (code == PROA_CANCELLED && proa_is_late(&j.budget)) code = proa_fail_late(&j.budget, error);
    proa_image_free(&j.stretched);
    proa_image_free(&j.flat.image);
    for (int i = 0; i < PROA_MAX_THREADS; i++) proa_heap_free(&j.heaps[i]);
    if (code)
        proa_ocr_page_free(&r->page);
    else
        *out_page = &r->page;
    return code;
}

void proa_ocr_page_free(proa_ocr_page *page) {
    if (page) proa_heap_free(&((result *)page)->heap);
    free(page);
}
