/* proa predict: classifies images, or finds the objects in them. */
#include "commands.h"
#include "hub/progress.h"
#include "pictures.h"
#include "print.h"

#include <ctype.h>
#include <float.h>
#include <math.h>

typedef struct job {
    const arguments *args;
    proa_predictor *predictor;
    proa_progress bar;
} job;

/* ---- Printing -------------------------------------------------------------------------------- */

/* A tab or a line end in a name would pass for structure. */
static void print_field(const char *text) {
    for (const unsigned char *c = (const unsigned char *)text; *c; c++)
        printf(iscntrl(*c) || *c == '\\' ? "\\x%02X" : "%c", *c);
}

static void print_text(const char *file, int number, const proa_prediction *found) {
    for (const proa_item *item = found->items; item < found->items + found->count; item++) {
        print_field(file);
        printf("\t%d\t", number);
        print_field(item->label);
        printf("\t%.4f", item->score);
        for (int i = 0; found->has_boxes && i < 4; i++) printf("\t%.1f", item->box[i]);
        putchar('\n');
    }
}

static void print_json_item(const proa_item *item, bool has_box) {
    const float *box = item->box, *corners = item->corners;
    printf("{\"class_id\": %d, \"label\": ", item->class_id);
    put_json_string(stdout, item->label);
    printf(", \"score\": %g", fminf(item->score, FLT_MAX)); /* JSON has no infinity */
    if (has_box) {
        printf(", \"box\": [%.1f, %.1f, %.1f, %.1f], \"corners\": [", box[0], box[1], box[2],
               box[3]);
        for (int i = 0; i < 8; i += 2)
            printf("[%.1f, %.1f]%s", corners[i], corners[i + 1], i < 6 ? ", " : "]");
    }
    putchar('}');
}

static void print_json(const char *file, int number, const proa_prediction *found) {
    fputs("{\"file\": ", stdout);
    put_json_string(stdout, file);
    printf(", \"page\": %d, \"width\": %d, \"height\": %d, \"items\": [", number, found->width,
           found->height);
    for (size_t i = 0; i < found->count; i++) {
        if (i) fputs(", ", stdout);
        print_json_item(&found->items[i], found->has_boxes);
    }
    puts("]}");
}

/* ---- Going through the files ----------------------------------------------------------------- */

static proa_code predict_image(job *all, const document_file *file, int number, proa_image *image,
                               proa_error *error) {
    const arguments *args = all->args;
    int page_count = proa_document_page_count(file->document);
    proa_prediction *found;
    if (proa_predict(all->predictor, image, &args->predicting, &found, error))
        return blame_page(file, number, page_count, error);
    proa_progress_hide(&all->bar);
    (args->json ? print_json : print_text)(file->path, number, found);
    fflush(stdout);
    if (args->picture) proa_prediction_draw(found, image);
    proa_prediction_free(found);
    return args->picture ? save_picture(args, file, number, page_count, image, error) : PROA_OK;
}

static status report(job *all, const proa_error *error) {
    proa_progress_hide(&all->bar);
    return FAIL("%s", error->message);
}

static status predict_file(job *all, document_file *file) {
    proa_error error;
    if (open_document(file, all->args, &error)) return report(all, &error);
    status result = DONE;
    for (int i = 0; i < proa_document_page_count(file->document) && !ferror(stdout); i++) {
        proa_image image = {0};
        if (proa_document_read_page(file->document, i, &image, &error) ||
            predict_image(all, file, i + 1, &image, &error))
            result = report(all, &error);
        proa_image_free(&image);
    }
    return result;
}

static status predict_all(const arguments *args, document_list *list) {
    TRY(check_picture(args, list));
    job all = {args, .bar = proa_progress_start("Predicting", 0, (int64_t)list->count)};
    all.bar.unit = "files";
    proa_error error;
    if (proa_predictor_create(args->model, &args->options, &all.predictor, &error))
        return FAIL_WITH(error);
    status result = DONE;
    for (size_t i = 0; i < list->count && !ferror(stdout); i++) {
        if (predict_file(&all, &list->files[i])) result = FAILED;
        close_document(&list->files[i]);
        if (list->count > 1) proa_progress_move(&all.bar, (int64_t)i + 1);
    }
    proa_progress_hide(&all.bar);
    proa_predictor_free(all.predictor);
    return result;
}

status predict_command(const arguments *args) {
    return with_documents(args, predict_all);
}
