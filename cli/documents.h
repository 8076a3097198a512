/* The files that a command is to read images from. */
#ifndef PROA_CLI_DOCUMENTS_H
#define PROA_CLI_DOCUMENTS_H

#include "arguments.h"

#include <time.h>

typedef struct document_file {
    char *path; /* as the user would write it; "-" is standard input */
    /* Its path from the deepest folder that holds all the arguments. Only a file that is given
     * twice has the same one twice, so results are named after it. */
    char *name;
    bool is_stream;          /* standard input or a pipe */
    bool is_skipped;         /* the caller's to set */
    proa_document *document; /* while it is open */
    struct timespec changed; /* its ctime, when it was opened */
    void *contents;          /* of a stream */
} document_file;

typedef struct document_list {
    document_file *files;
    size_t count;
    char *root; /* the folder that the names start from; NULL for standard input alone */
} document_list;

/* Takes apart the folders among the arguments, and calls `use` unless that leaves nothing. A
 * missing path or a folder with no documents is a failure, but `use` gets the other files. */
status with_documents(const arguments *args,
                      status (*use)(const arguments *args, document_list *list));

/* Closing follows a failure too. */
proa_code open_document(document_file *file, const arguments *args, proa_error *error);
void close_document(document_file *file);

/* Puts the file's path before an error's message, and the page if there are several. */
proa_code blame_page(const document_file *file, int number, int page_count, proa_error *error);

/* Makes the folders that a result is to lie in. `path` is as it was afterwards. */
proa_code make_folder_for(char *path, proa_error *error);

#endif
