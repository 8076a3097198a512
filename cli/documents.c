#include "documents.h"

#include "base/file.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static bool is_standard_input(const char *path) {
    return !strcmp(path, "-");
}

/* ---- Listing --------------------------------------------------------------------------------- */

typedef struct search {
    document_list *list;
    const char *folder; /* as the argument spells it, which each path starts with */
    const char *place;  /* where that is, with a slash at its end */
} search;

static document_file *append(document_list *list, const char *path, char *name) {
    if (!(list->count & (list->count - 1)))
        list->files = resize_array(list->files, 2 * list->count + 1, sizeof *list->files);
    list->files[list->count] = (document_file){new_text("%s", path), name};
    return &list->files[list->count++];
}

static void add_file(void *user, const char *path) {
    const search *in = user;
    const char *rest = path + strlen(in->folder);
    append(in->list, path, new_text("%s%s", in->place, rest + strspn(rest, "/")));
}

static status add_folder(search *in) {
    size_t before = in->list->count;
    proa_error error;
    if (proa_find_documents(in->folder, add_file, in, &error)) return FAIL_WITH(error);
    return in->list->count > before ? DONE
                                    : FAIL("%s: there are no images or PDFs here", in->folder);
}

/* Cuts `*root` back until it holds `place` too. */
static void widen(char **root, const char *place) {
    if (!*root) *root = new_text("%s", place);
    size_t shared = 0;
    for (size_t i = 0; (*root)[i] && (*root)[i] == place[i]; i++)
        if (place[i] == '/') shared = i + 1;
    (*root)[shared] = '\0';
}

static status add_argument(const char *path, document_list *list, char **root) {
    if (is_standard_input(path)) {
        append(list, path, new_text("stdin"))->is_stream = true;
        return DONE;
    }
    struct stat kind;
    if (stat(path, &kind)) return FAIL("%s: %s", path, strerror(errno));
    const char *slash = strrchr(path, '/');
    size_t length = S_ISDIR(kind.st_mode) ? strlen(path) : slash ? (size_t)(slash + 1 - path) : 0;
    char *folder = new_text("%.*s", (int)length, path),
         *real = realpath(length ? folder : ".", NULL);
    char *place = new_text("%s%s", real ? real : "", real && !real[1] ? "" : "/");
    widen(root, place);

    search in = {list, folder, place};
    status result = DONE;
    if (S_ISDIR(kind.st_mode)) {
        result = add_folder(&in);
    } else {
        add_file(&in, path);
        list->files[list->count - 1].is_stream = S_ISFIFO(kind.st_mode);
    }
    free(place);
    free(real);
    free(folder);
    return result;
}

static status list_documents(const arguments *args, document_list *out) {
    *out = (document_list){0};
    char *root = NULL;
    status result = DONE;
    for (size_t i = 0; i < args->file_count; i++)
        if (add_argument(args->files[i], out, &root)) result = FAILED;
    for (size_t i = 0; root && i < out->count; i++) {
        char *name = out->files[i].name;
        if (*name == '/') memmove(name, name + strlen(root), strlen(name) - strlen(root) + 1);
    }
    out->root = root;
    return result;
}

static void free_documents(document_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        close_document(&list->files[i]);
        free(list->files[i].path);
        free(list->files[i].name);
    }
    free(list->files);
    free(list->root);
}

status with_documents(const arguments *args,
                      status (*use)(const arguments *args, document_list *list)) {
    document_list list;
    status listing = list_documents(args, &list);
    status reading = list.count ? use(args, &list) : DONE;
    free_documents(&list);
    return reading ? reading : listing;
}

/* ---- Opening --------------------------------------------------------------------------------- */

static proa_code read_stream(FILE *stream, const char *name, void **out, size_t *out_size,
                             proa_error *error) {
    enum { FIRST_SIZE = 1 << 16, MAX_SIZE = 1 << 30 };
    for (size_t room = FIRST_SIZE; room <= MAX_SIZE; room *= 2) {
        *out = resize_array(*out, room, 1);
        *out_size += fread((char *)*out + *out_size, 1, room - *out_size, stream);
        if (*out_size < room) return ferror(stream) ? proa_fail_errno(name, error) : PROA_OK;
    }
    return proa_fail(error, PROA_BAD_INPUT, "%s: a pipe must bring less than 1 GiB", name);
}

proa_code open_document(document_file *file, const arguments *args, proa_error *error) {
    struct stat kind;
    if (!stat(file->path, &kind)) file->changed = kind.st_ctim;
    if (!file->is_stream)
        return proa_document_open(file->path, &args->reading, &file->document, error);

    bool is_stdin = is_standard_input(file->path);
    const char *name = is_stdin ? "standard input" : file->path;
    FILE *stream = is_stdin ? stdin : fopen(file->path, "rb");
    if (!stream) return proa_fail_errno(name, error);
    size_t size = 0;
    proa_code code = read_stream(stream, name, &file->contents, &size, error);
    if (!is_stdin) fclose(stream);
    PROA_TRY(code);
    return proa_document_open_memory(file->contents, size, name, &args->reading, &file->document,
                                     error);
}

void close_document(document_file *file) {
    proa_document_close(file->document);
    free(file->contents);
    file->document = NULL;
    file->contents = NULL;
}

/* ---- Results --------------------------------------------------------------------------------- */

proa_code blame_page(const document_file *file, int number, int page_count, proa_error *error) {
    if (page_count > 1) proa_wrap(error, "page %d", number);
    return proa_wrap(error, "%s", file->path);
}

proa_code make_folder_for(char *path, proa_error *error) {
    char *slash = strrchr(path, '/');
    if (!slash || slash == path) return PROA_OK;
    *slash = '\0';
    proa_code code = proa_folder_make(path, error);
    *slash = '/';
    return code;
}
