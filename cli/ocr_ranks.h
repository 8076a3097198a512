/* `proa ocr` under mpirun. With one rank, none of this changes anything. */
#ifndef PROA_CLI_OCR_RANKS_H
#define PROA_CLI_OCR_RANKS_H

#include "documents.h"

/* Joins the job, and sets the default threads to this rank's share. */
status join_ranks(arguments *args);

/* Checks that the ranks have the same files and options, and skips the files of the others. */
status share_files(const char *options, document_list *list);

/* Returns when every rank has called it. mpirun ends them all as soon as one exits with a failure,
 * so one that has had a bad file waits here first. */
status meet_ranks(void);

#endif
