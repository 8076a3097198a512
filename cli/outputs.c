#include "outputs.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_STEM = 200 }; /* leaves room for suffixes in a file name's 255 bytes */

static char *file_stem(const char *name) {
    size_t length = strnlen(name, MAX_STEM);
    while (length && (name[length] & 0xC0) == 0x80) length--; /* never inside a character */
    char *stem = length ? new_text("%.*s", (int)length, name) : new_text("output");
    for (char *c = stem; *c; c++)
        if (*c == '/' || *c == '\\' || iscntrl((unsigned char)*c)) *c = '_';
    return stem;
}

/* Case is ignored, as some file systems ignore it. */
static bool is_taken(const char *path, char *const *paths, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (paths[i] && strcasecmp(paths[i], path) == 0) return true;
    return false;
}

static char *free_path(const char *folder, const char *stem, char *const *paths, size_t count) {
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    char *path = new_text("%s%s%s.npy", folder, slash, stem);
    for (int copy = 2; is_taken(path, paths, count); copy++) {
        free(path);
        path = new_text("%s%s%s-%d.npy", folder, slash, stem, copy);
    }
    return path;
}

char **output_paths(const proa_model *model, const char *folder) {
    size_t count = proa_model_output_count(model);
    char **paths = new_array(count, sizeof *paths);
    /* Names that need no change choose first, so that "a/b" never takes the file of "a_b". */
    for (int round = 0; round < 2; round++)
        for (size_t i = 0; i < count; i++) {
            const char *name = proa_model_output(model, i)->name;
            char *stem = file_stem(name);
            if (!paths[i] && (round || strcmp(stem, name) == 0))
                paths[i] = free_path(folder, stem, paths, count);
            free(stem);
        }
    return paths;
}
