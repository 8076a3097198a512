/* A hidden file among the results of `proa ocr -o`, which holds the options that they were read
 * with. It is written only when those change, so --resume can trust any result that is no older. */
#ifndef PROA_CLI_OCR_RECORD_H
#define PROA_CLI_OCR_RECORD_H

#include "documents.h"

/* A zeroed one can be freed. */
typedef struct ocr_record {
    char *path;
    char *options;   /* all that a result depends on but its file */
    char *text;      /* those, and the files' folder, since another's may have the same names */
    bool is_current; /* the file holds that text already */
} ocr_record;

/* Each suffix of results has a record of its own. */
ocr_record find_record(const arguments *args, const document_list *list, const char *suffix);
status save_record(const ocr_record *record);
void free_record(ocr_record *record);

/* Whether the file at `result` was made from what `input` holds now, and with these options. */
bool is_up_to_date(const ocr_record *record, const document_file *input, const char *result);

/* Since it was opened. Its result would be the newer of the two, and so seem to be up to date. */
bool has_changed(const document_file *input);

#endif
