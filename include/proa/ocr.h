/* Reads the text in an image, with PP-OCR models. It is part of libproa-vision, and
 * docs/ocr-pipeline.md has the method and its limits.
 *
 *     proa_ocr_options options = PROA_OCR_OPTIONS_INIT;
 *     options.detector = "PP-OCRv6_small_det";
 *     options.recognizer = "PP-OCRv6_small_rec";
 *     proa_ocr *ocr;
 *     proa_ocr_page *page;
 *     if (proa_ocr_create(&options, &ocr, &error) ||
 *         proa_ocr_read(ocr, &image, NULL, &page, &error))
 *         return puts(error.message);
 *     for (size_t i = 0; i < page->line_count; i++) puts(page->lines[i].text);
 *
 * Any number of threads may read with one proa_ocr at once. */
#ifndef PROA_OCR_H
#define PROA_OCR_H

#include <proa/image.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Models ---------------------------------------------------------------------------------- */

/* Start from PROA_OCR_OPTIONS_INIT. A model is a path as proa_model_load takes it, and its settings
 * come from the inference.yml beside it, if there is one. A stage with no model does not run. With
 * no detector the whole image is one line, and with no recognizer the lines have no text. */
typedef struct proa_ocr_options {
    size_t size;
    const char *detector, *recognizer;
    const char *page_classifier; /* finds which way up the page is */
    const char *line_classifier; /* finds lines that are upside down */
    const char *unwarper;        /* flattens a curled page */
    /* A UTF-8 file with the recognizer's characters, one a line. By default they come from its
     * inference.yml, or else its ONNX metadata, or else the one .txt file beside it. */
    const char *dictionary;
    const char *device, *precision;           /* as in proa_options */
    int threads;                              /* most threads in one read */
    const char *engine, *placement, *cpu_ops; /* as in proa_options */
    size_t max_memory;                        /* for each model's load, and each of its runs */
    double timeout;                           /* for each model's load, and each read */
} proa_ocr_options;

#define PROA_OCR_OPTIONS_INIT                                                                      \
    { .size = sizeof(proa_ocr_options) }

typedef struct proa_ocr proa_ocr;

PROA_API PROA_NODISCARD proa_code proa_ocr_create(const proa_ocr_options *options,
                                                  proa_ocr **out_ocr, proa_error *error);
PROA_API void proa_ocr_free(proa_ocr *ocr); /* NULL is ignored; its pages stay valid */

/* ---- Settings of one read -------------------------------------------------------------------- */

typedef enum proa_ocr_order {
    PROA_OCR_READING_ORDER, /* column by column, tables by rows, vertical text from the right */
    PROA_OCR_TOP_DOWN       /* PaddleOCR's: by height on the page, and then from the left */
} proa_ocr_order;

#define PROA_OCR_PIXEL_BUDGET 2250000

/* Start from PROA_OCR_SETTINGS_INIT; a field left zero takes its default. */
typedef struct proa_ocr_settings {
    size_t size;
    bool skip_page_classifier, skip_line_classifier, skip_unwarper;
    bool words; /* also split each line into words, with boxes */
    proa_ocr_order order;
    float pixel_threshold; /* a pixel is text above this probability: 0.3 */
    float box_threshold;   /* the least mean probability in a box: 0.6 */
    float unclip_ratio;    /* how far a box grows from the core of its line: 1.5 */
    float min_score;       /* lines that score less are dropped, as empty ones always are: 0 */
    int min_side;          /* the detector enlarges an image until its short side is this: 64 */
    int max_side;          /* and shrinks it until its long side is this: no limit */
    int64_t pixel_budget;  /* it sees larger images in tiles: PROA_OCR_PIXEL_BUDGET */
    /* Called often, and only on the thread that called proa_ocr_read. If it returns true, the read
     * ends with PROA_CANCELLED. */
    bool (*should_stop)(void *user);
    void *user;
} proa_ocr_settings;

#define PROA_OCR_SETTINGS_INIT                                                                     \
    { .size = sizeof(proa_ocr_settings) }

/* ---- Results --------------------------------------------------------------------------------- */

typedef struct proa_point {
    float x, y;
} proa_point;

/* A box is in the pixels of the image that was given, however that was turned or unwarped. Its
 * corners go clockwise, from the one that is top left when the text is held upright. */
typedef struct proa_ocr_word {
    const char *text;
    float score;
    proa_point box[4];
} proa_ocr_word;

typedef struct proa_ocr_line {
    const char *text; /* UTF-8, in the order that it is read in, for right-to-left scripts too */
    float score;      /* the mean probability of its characters; with no recognizer, of its box */
    proa_point box[4];
    int block;        /* counts from 0, and rises at each new paragraph, column or table */
    int row;          /* likewise; lines that stand side by side, as in a table, share one */
    bool is_vertical; /* it runs down the page */
    const proa_ocr_word *words;
    size_t word_count;
} proa_ocr_line;

typedef struct proa_ocr_page {
    int width, height; /* of the image */
    int angle;         /* 0, 90, 180 or 270: the anticlockwise turn that sets the image upright */
    const char *text;  /* the lines' texts, joined by newlines */
    const proa_ocr_line *lines;
    size_t line_count; /* 0 for a blank page */
} proa_ocr_page;

/* `settings` may be NULL, and hold for this call alone. The result never depends on the number of
 * threads, or on earlier reads. */
PROA_API PROA_NODISCARD proa_code proa_ocr_read(proa_ocr *ocr, const proa_image *image,
                                                const proa_ocr_settings *settings,
                                                proa_ocr_page **out_page, proa_error *error);
PROA_API void proa_ocr_page_free(proa_ocr_page *page); /* NULL is ignored */

#ifdef __cplusplus
}
#endif
#endif
