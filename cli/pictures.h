/* Where --draw puts its pictures. */
#ifndef PROA_CLI_PICTURES_H
#define PROA_CLI_PICTURES_H

#include "documents.h"

/* Refuses a --draw that does not suit the files. */
status check_picture(const arguments *args, const document_list *list);

/* Writes the picture of a page, which is counted from 1. */
proa_code save_picture(const arguments *args, const document_file *file, int number, int page_count,
                       const proa_image *image, proa_error *error);

#endif
