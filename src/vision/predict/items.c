#include "vision/predict/items.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A detector's row is a class, a score and a box. Up to two numbers for its place in the reading
 * order may follow, or the box may be four corners instead. */
enum { CLASS, SCORE, BOX, ORDER = BOX + 4, TIE_BREAK, SLANTED_LENGTH = BOX + 8 };

/* An area, as a share of the page's, above which a region called "image" is the page itself. */
#define WHOLE_WIDE_PAGE 0.82
#define WHOLE_TALL_PAGE 0.93

typedef struct candidate {
    proa_item item;
    size_t index;
    float order, tie_break;
} candidate;

typedef struct candidates {
    candidate *all;
    size_t count;
} candidates;

static bool is_row_length(int64_t length) {
    return (length >= ORDER && length <= TIE_BREAK + 1) || length == SLANTED_LENGTH;
}

static proa_code refuse_rows(proa_error *error) {
    return proa_fail(error, PROA_UNSUPPORTED,
                     "its outputs are not rows of class, score and box, and then their count; a "
                     "detector must be exported with its post-processing");
}

proa_code proa_items_check(const proa_recipe *recipe, const proa_model *model, proa_error *error) {
    const proa_port *first = proa_model_output(model, 0), *count = proa_model_output(model, 1);
    bool has_rows = first && first->dtype == PROA_F32 && first->rank == 2;
    if (!recipe->is_detector && !has_rows)
        return proa_fail(error, PROA_UNSUPPORTED,
                         "its first output is not a row of float32 scores for each image");
    if (!recipe->is_detector) return PROA_OK;
    has_rows = has_rows && (first->shape[1] < 0 || is_row_length(first->shape[1]));
    bool has_count = count && (count->dtype == PROA_I32 || count->dtype == PROA_I64);
    return has_rows && has_count ? PROA_OK : refuse_rows(error);
}

static void find_classes(const proa_tensor *scores, float threshold, candidates *found) {
    const float *score = scores->data;
    for (int i = 0; i < scores->shape[1]; i++)
        if (score[i] > threshold)
            found->all[found->count++] = (candidate){{i, .score = score[i]}, .index = (size_t)i};
}

/* Clips the corners to the image. Returns false if nothing is left, or one is not a number. */
static bool place_item(const float *row, bool is_slanted, const proa_prediction *image,
                       proa_item *item) {
    const float *b = row + BOX, sides[2] = {(float)image->width, (float)image->height};
    const float *corners =
        is_slanted ? b : (float[]){b[0], b[1], b[2], b[1], b[2], b[3], b[0], b[3]};
    if (!is_slanted && !(b[0] < b[2] && b[1] < b[3])) return false;
    memcpy(item->box, (float[]){sides[0], sides[1], 0, 0}, sizeof item->box);
    for (int i = 0; i < 8; i++) {
        if (isnan(corners[i])) return false;
        item->corners[i] = fminf(fmaxf(corners[i], 0), sides[i % 2]);
        item->box[i % 2] = fminf(item->box[i % 2], item->corners[i]);
        item->box[i % 2 + 2] = fmaxf(item->box[i % 2 + 2], item->corners[i]);
    }
    return item->box[0] < item->box[2] && item->box[1] < item->box[3];
}

static proa_code find_objects(const proa_context *context, float threshold,
                              const proa_prediction *image, candidates *found, proa_error *error) {
    const proa_tensor *rows = proa_context_output(context, 0);
    const proa_tensor *counts = proa_context_output(context, 1);
    size_t bytes;
    PROA_TRY(proa_tensor_bytes(counts, &bytes, error));
    if (bytes != proa_dtype_size(counts->dtype)) return refuse_rows(error);
    int64_t count = counts->dtype == PROA_I32 ? *(int32_t *)counts->data : *(int64_t *)counts->data;
    int64_t length = rows->shape[1];
    if (count > 0 && !is_row_length(length)) return refuse_rows(error);

    for (int64_t i = 0; i < proa_min(count, rows->shape[0]); i++) {
        const float *row = (const float *)rows->data + i * length;
        if (!(row[SCORE] > threshold && row[CLASS] > -1 && row[CLASS] < (float)INT_MAX)) continue;
        candidate c = {{(int)row[CLASS], .score = row[SCORE]}, .index = (size_t)i};
        bool is_slanted = length == SLANTED_LENGTH;
        if (!is_slanted && length > ORDER && !isnan(row[ORDER])) c.order = row[ORDER];
        if (!is_slanted && length > TIE_BREAK && !isnan(row[TIE_BREAK]))
            c.tie_break = row[TIE_BREAK];
        if (place_item(row, is_slanted, image, &c.item)) found->all[found->count++] = c;
    }
    return PROA_OK;
}

/* NULL if the class has none. */
static const char *name_of(const proa_recipe *recipe, int class_id) {
    bool is_listed = recipe->labels && (size_t)class_id < recipe->labels->count;
    return is_listed ? recipe->labels->items[class_id].text : NULL;
}

/* Layout models tend to call a whole scan an image, besides finding what is in it. */
static void drop_whole_pages(const proa_recipe *recipe, const proa_prediction *page,
                             candidates *found) {
    double share = page->width > page->height ? WHOLE_WIDE_PAGE : WHOLE_TALL_PAGE;
    size_t kept = 0;
    for (size_t i = 0; i < found->count; i++) {
        const float *box = found->all[i].item.box;
        const char *name = name_of(recipe, found->all[i].item.class_id);
        bool is_whole = name && strcmp(name, "image") == 0 &&
                        (box[2] - box[0]) * (box[3] - box[1]) > share * page->width * page->height;
        if (!is_whole) found->all[kept++] = found->all[i];
    }
    if (kept) found->count = kept;
}

static int by_score(const void *first, const void *second) {
    const candidate *a = first, *b = second;
    if (a->item.score != b->item.score) return a->item.score > b->item.score ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

static int by_order(const void *first, const void *second) {
    const candidate *a = first, *b = second;
    if (a->order != b->order) return a->order < b->order ? -1 : 1;
    if (a->tie_break != b->tie_break) return a->tie_break > b->tie_break ? -1 : 1;
    return by_score(a, b);
}

static proa_code keep_best(const proa_recipe *recipe, candidates found, proa_heap *heap,
                           proa_prediction *prediction, proa_error *error) {
    qsort(found.all, found.count, sizeof *found.all, by_score);
    if (found.count > (size_t)recipe->top) found.count = (size_t)recipe->top;
    qsort(found.all, found.count, sizeof *found.all, by_order);

    proa_item *items = PROA_NEW(heap, proa_item, found.count);
    if (!items) return proa_fail_memory(error);
    for (size_t i = 0; i < found.count; i++) {
        items[i] = found.all[i].item;
        const char *name = name_of(recipe, items[i].class_id);
        items[i].label = name ? proa_heap_printf(heap, "%s", name)
                              : proa_heap_printf(heap, "%d", items[i].class_id);
        if (!items[i].label) return proa_fail_memory(error);
    }
    prediction->items = items;
    prediction->count = found.count;
    return PROA_OK;
}

proa_code proa_items_read(const proa_recipe *recipe, const proa_context *context, proa_heap *heap,
                          proa_prediction *prediction, proa_error *error) {
    const proa_tensor *output = proa_context_output(context, 0);
    if (!recipe->is_detector && (output->shape[0] != 1 || output->shape[1] > INT_MAX))
        return proa_fail(error, PROA_UNSUPPORTED,
                         "the model gave %" PRId64 " rows of %" PRId64 " scores for one image",
                         output->shape[0], output->shape[1]);
    size_t most = (size_t)output->shape[recipe->is_detector ? 0 : 1];
    candidates found = {.all = calloc(most + 1, sizeof(candidate))};
    if (!found.all) return proa_fail_memory(error);

    proa_code code = PROA_OK;
    if (recipe->is_detector) {
        code = find_objects(context, recipe->threshold, prediction, &found, error);
        drop_whole_pages(recipe, prediction, &found);
    } else {
        find_classes(output, recipe->threshold, &found);
    }
    if (!code) code = keep_best(recipe, found, heap, prediction, error);
    free(found.all);
    return code;
}
