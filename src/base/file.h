/* Files, mapped for reading, and the folders that hold them. */
#ifndef PROA_BASE_FILE_H
#define PROA_BASE_FILE_H

#include "base/error.h"
#include "base/heap.h"

typedef struct proa_file {
    char *name;
    const uint8_t *data; /* not NULL once open, even if the file is empty */
    size_t size;
    uint64_t stamp; /* differs once the file has been changed or replaced */
} proa_file;

/* The error names the file. Closing a zeroed or failed proa_file is harmless. */
proa_code proa_file_open(proa_file *file, const char *path, proa_error *error);
void proa_file_close(proa_file *file);

/* Frees the memory behind some bytes, if they lie in this open file. They can still be read. */
void proa_file_evict(const proa_file *file, const void *data, size_t size);

/* Opens a file that the one at `neighbour` names, which must lie in the same folder or below it
 * once links are followed. If the neighbour is itself a link, as in Hugging Face's cache, the
 * folder of its target will do too. */
proa_code proa_file_open_beside(proa_file *file, const char *neighbour, const char *name,
                                proa_error *error);

/* A path that means the same from any working folder. NULL if memory runs out. */
const char *proa_path_absolute(proa_heap *heap, const char *path);

/* A link whose target has gone counts as a file, so that opening it can say so. */
typedef enum proa_path_kind { PROA_PATH_NOTHING, PROA_PATH_FILE, PROA_PATH_FOLDER } proa_path_kind;
proa_path_kind proa_path_kind_of(const char *path);

/* Whether both exist and are one file or folder, by whatever links. */
bool proa_is_same_file(const char *a, const char *b);

typedef struct proa_listing {
    const char **names; /* sorted */
    size_t count;
} proa_listing;

proa_code proa_folder_list(const char *path, proa_heap *heap, proa_listing *listing,
                           proa_error *error);

/* Whether a call failed for want of memory or descriptors, or on a bad disk, and so says nothing of
 * its path. Clear errno before the call. */
bool proa_is_system_fault(proa_code code);

/* For what a caller can do without. If the path cannot be read, these leave nothing open and
 * nothing listed. They fail only by a fault of the system. */
proa_code proa_file_try_open(proa_file *file, const char *path, proa_error *error);
proa_code proa_folder_try_list(const char *path, proa_heap *heap, proa_listing *listing,
                               proa_error *error);

/* Refuses an empty one, which with a file's name joined to it would mean the root. */
proa_code proa_require_folder_name(const char *path, proa_error *error);

/* Makes a folder and those above it, as far as they are missing. */
proa_code proa_folder_make(const char *path, proa_error *error);

/* Says "<path>: <what errno means>". */
proa_code proa_fail_errno(const char *path, proa_error *error);

/* Few libraries tell a failed allocation from bad input, but it leaves ENOMEM. Clear errno before
 * calling one, and pass the outcome through this. */
proa_code proa_blame_memory(proa_code code, proa_error *error);

#endif
