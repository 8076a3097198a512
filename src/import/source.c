/* Finds a model's files under the names that Paddle's and ONNX's tools give them. */
#include "import/format.h"
#include "import/import.h"
#include "import/names.h"

#include <string.h>

typedef struct folder {
    proa_heap heap;
    const char *prefix; /* empty, or ending in a slash */
    proa_listing listing;
} folder;

static const char *path_in(folder *in, const char *name) {
    return name ? proa_heap_printf(&in->heap, "%s%s", in->prefix, name) : NULL;
}

/* Settings such as config.json lie beside programs. A damaged file stays a candidate, so that
 * reading it can say what is wrong. */
static proa_code judge(folder *in, const char *name, bool *out_is_candidate, proa_error *error) {
    static const char key[] = "\"base_code\"";
    const char *path = path_in(in, name);
    if (!path) return proa_fail_memory(error);
    proa_file file;
    PROA_TRY(proa_file_try_open(&file, path, error));
    *out_is_candidate = !file.data || proa_format_of(&file) != PROA_FORMAT_JSON ||
                        memmem(file.data, file.size, key, sizeof key - 1);
    proa_file_close(&file);
    return PROA_OK;
}

/* Returns NULL after an error. */
static const char *choose_only_program(folder *in, proa_error *error) {
    proa_error several;
    proa_fail(&several, PROA_BAD_ARGUMENT,
              "%s: name one of the programs in this folder:", in->prefix);
    const char *name = NULL;
    size_t count = 0;
    for (size_t i = 0; i < in->listing.count; i++) {
        const char *candidate = in->listing.names[i];
        bool is_candidate = proa_has_program_extension(candidate);
        if (is_candidate && judge(in, candidate, &is_candidate, error)) return NULL;
        if (!is_candidate) continue;
        name = candidate;
        proa_append(&several, "%s %s", count++ ? "," : "", name);
    }
    if (count > 1) *error = several;
    if (count == 0)
        proa_fail(error, PROA_IO_ERROR,
                  "%s: this folder has no program, such as inference.json or model.onnx",
                  in->prefix);
    return count == 1 ? name : NULL;
}

static proa_code open_pair(folder *in, const char *program, proa_source *source,
                           proa_error *error) {
    const char *program_path = path_in(in, program);
    const char *path = path_in(in, proa_weights_name(&in->listing, program, &in->heap));
    if (!program_path || !path) return proa_fail_memory(error);
    PROA_TRY(proa_file_open(&source->program, program_path, error));
    if (proa_path_kind_of(path)) return proa_file_open(&source->weights, path, error);
    source->weights.name = strdup(path);
    return source->weights.name ? PROA_OK : proa_fail_memory(error);
}

static proa_code open_folder(folder *in, const char *path, proa_source *source, proa_error *error) {
    in->prefix =
        proa_heap_printf(&in->heap, "%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/");
    if (!in->prefix) return proa_fail_memory(error);
    PROA_TRY(proa_folder_list(path, &in->heap, &in->listing, error));
    const char *program = proa_find_usual_program(&in->listing);
    if (!program) program = choose_only_program(in, error);
    return program ? open_pair(in, program, source, error) : error->code;
}

static proa_code open_file_or_prefix(folder *in, const char *path, proa_source *source,
                                     proa_error *error) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    in->prefix = proa_heap_printf(&in->heap, "%.*s", (int)(name - path), path);
    if (!in->prefix) return proa_fail_memory(error);
    /* A file can be read in a folder that cannot be listed. */
    PROA_TRY(proa_folder_try_list(slash ? in->prefix : ".", &in->heap, &in->listing, error));
    const char *prefixed = proa_path_kind_of(path) ? NULL : proa_find_program(&in->listing, name);
    return open_pair(in, prefixed ? prefixed : name, source, error);
}

proa_code proa_source_open(proa_source *source, const char *path, proa_error *error) {
    *source = (proa_source){.is_on_disk = true};
    if (!*path) return proa_fail(error, PROA_BAD_ARGUMENT, "the model's path is empty");
    folder in = {0};
    proa_code code = proa_path_kind_of(path) == PROA_PATH_FOLDER
                         ? open_folder(&in, path, source, error)
                         : open_file_or_prefix(&in, path, source, error);
    proa_heap_free(&in.heap);
    if (code) proa_source_close(source);
    return code;
}

void proa_source_close(proa_source *source) {
    proa_file_close(&source->program);
    proa_file_close(&source->weights);
}
