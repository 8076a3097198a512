/* Where the results of `proa ocr` go: standard output, or a file for each input. */
#ifndef PROA_CLI_OCR_RESULTS_H
#define PROA_CLI_OCR_RESULTS_H

#include "base/draft.h"
#include "ocr_formats.h"
#include "ocr_record.h"

#include <stdatomic.h>

typedef struct ocr_results {
    const arguments *args;
    const ocr_format *format;
    ocr_record record; /* with -o; the caller frees it */
    bool is_for_many;  /* several files are read */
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

#endif
