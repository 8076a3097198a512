/* Finds the documents in a folder. */
#include "vision/formats/format.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

/* Such a file is listed whatever it holds, so that a damaged or unsupported one gets reported. */
static bool is_named_as_document(const char *name) {
    static const char *const suffixes[] = {"avif", "bmp", "djvu", "gif",  "heic", "heif", "jp2",
                                           "jpeg", "jpg", "jxl",  "pbm",  "pdf",  "pgm",  "png",
                                           "pnm",  "ppm", "tif",  "tiff", "webp"};
    const char *dot = strrchr(name, '.');
    for (int i = 0; dot && i < PROA_COUNT(suffixes); i++)
        if (!strcasecmp(dot + 1, suffixes[i])) return true;
    return false;
}

static proa_code visit_if_document(const char *path, proa_document_visitor *visit, void *user,
                                   proa_error *error) {
    proa_file file;
    PROA_TRY(proa_file_try_open(&file, path, error));
    bool is_known =
        file.data && proa_format_of(&(proa_document){.data = file.data, .size = file.size});
    proa_file_close(&file);
    if (is_known) visit(user, path);
    return PROA_OK;
}

static int by_name(const void *a, const void *b) {
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static proa_code walk(const char *folder, proa_heap *heap, proa_document_visitor *visit, void *user,
                      proa_error *error) {
    proa_listing listing;
    PROA_TRY(proa_folder_try_list(folder, heap, &listing, error));
    if (!listing.names) {
        visit(user, folder);
        return PROA_OK;
    }
    qsort(listing.names, listing.count, sizeof *listing.names, by_name);
    const char *slash = folder[strlen(folder) - 1] == '/' ? "" : "/";
    for (size_t i = 0; i < listing.count; i++) {
        if (*listing.names[i] == '.') continue;
        const char *path = proa_heap_printf(heap, "%s%s%s", folder, slash, listing.names[i]);
        if (!path) return proa_fail_memory(error);
        struct stat status;
        if (!lstat(path, &status) && S_ISDIR(status.st_mode))
            PROA_TRY(walk(path, heap, visit, user, error));
        else if (is_named_as_document(listing.names[i]))
            visit(user, path);
        else
            PROA_TRY(visit_if_document(path, visit, user, error));
    }
    return PROA_OK;
}

proa_code proa_find_documents(const char *path, proa_document_visitor *visit, void *user,
                              proa_error *error) {
    proa_heap heap = {0};
    proa_code code = walk(path, &heap, visit, user, PROA_ERROR_OR_SPARE(error));
    proa_heap_free(&heap);
    return code;
}
