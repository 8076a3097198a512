/* Where the results of `proa ocr` go: standard output or a file for each input, and pictures. */
#ifndef PROA_CLI_OCR_RESULTS_H
#define PROA_CLI_OCR_RESULTS_H

#include "base/draft.h"
#include "documents.h"
#include "ocr_formats.h"

#include <stdatomic.h>

typedef struct ocr_results {
    const arguments *args;
    const ocr_format *format;
    char *options;    /* all that a result depends on but its file, with -o; the caller frees it */
    const char *root; /* of the files */
    bool is_for_many; /* several files are read */
    bool has_same_options; /* as the results that are in the folder */
    int64_t pages_in_stream;
    bool has_file_started, has_file_failed;
    atomic_bool is_cut_off; /* standard output takes no more */
    proa_draft draft;       /* of the current file's result, with -o */
} ocr_results;

/* Checks the options, and skips the files whose results there is no need to write. */
status plan_results(const arguments *args, document_list *list, ocr_results *out);

/* The pages of each file come in order, each added or lost, and then the file ends. */
status begin_results(ocr_results *results);
status add_page(ocr_results *results, const document_file *file, int number,
                const proa_ocr_page *page);
void lose_page(ocr_results *results);
status end_file(ocr_results *results, const document_file *file);
void end_results(ocr_results *results);

/* Draws on the image, and saves it where --draw says. It may be called from any thread. */
proa_code draw_page(const ocr_results *results, const document_file *file, int number,
                    int page_count, const proa_ocr_page *page, proa_image *image,
                    proa_error *error);

#endif
