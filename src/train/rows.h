/* A row of a label list, as PaddleOCR and PaddleClas write them. */
#ifndef PROA_TRAIN_ROWS_H
#define PROA_TRAIN_ROWS_H

#include "train/lines.h"

typedef struct proa_label_list {
    proa_text_lines lines;
    const char *folder; /* where its paths start; empty, or ending in a slash */
    bool has_text;      /* for labels, which only a tab can part from the path */
} proa_label_list;

typedef struct proa_row {
    const char *list; /* its path */
    int64_t line;
    const char **images; /* several may share a label */
    size_t image_count;
    const char *label;
    bool has_tab;
} proa_row;

/* The row lives in `heap`. A malformed one fails with PROA_BAD_INPUT, and with its line set. */
proa_code proa_row_read(proa_label_list *list, int64_t index, proa_heap *heap, proa_row *row,
                        proa_error *error);

/* Puts the row's list and line before an error's message. */
proa_code proa_blame_row(const proa_row *row, proa_error *error);

#endif
