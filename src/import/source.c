/* Finds a model's files under the names that Paddle's tools give them. */
#include "import/format.h"
#include "import/import.h"

#include <string.h>
#include <strings.h>

/* Each list starts with the one that wins when a folder has several. */
static const char *const usual_stems[] = {"inference", "model"};
static const char *const extensions[] = {".json", ".pdmodel", ".onnx"};
static const struct {
    const char *program, *weights;
} paddle_1_names[] = {{"__model__", "__params__"}, {"model", "params"}};

typedef struct folder {
    proa_heap heap;
    const char *prefix; /* empty, or ending in a slash */
    proa_listing listing;
} folder;

static const char *extension_of(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot : name + strlen(name);
}

/* The extension may be in any letter case. */
static const char *find(const folder *in, const char *stem, size_t length, const char *extension) {
    for (size_t i = 0; i < in->listing.count; i++) {
        const char *name = in->listing.names[i];
        if (!strncmp(name, stem, length) && !strcasecmp(name + length, extension)) return name;
    }
    return NULL;
}

static const char *find_program(const folder *in, const char *stem, size_t length) {
    const char *name = NULL;
    for (int i = 0; !name && i < PROA_COUNT(extensions); i++)
        name = find(in, stem, length, extensions[i]);
    return name;
}

static proa_code open_in(folder *in, const char *name, proa_file *file, proa_error *error) {
    const char *path = proa_heap_printf(&in->heap, "%s%s", in->prefix, name);
    return path ? proa_file_open(file, path, error) : proa_fail_memory(error);
}

/* Settings such as config.json lie beside programs. A damaged file stays a candidate, so that
 * reading it can say what is wrong. */
static bool is_other_json(folder *in, const char *name) {
    static const char key[] = "\"base_code\"";
    proa_file file = {0};
    open_in(in, name, &file, &(proa_error){0});
    bool is_other = file.data && proa_format_of(&file) == PROA_FORMAT_JSON &&
                    !memmem(file.data, file.size, key, sizeof key - 1);
    proa_file_close(&file);
    return is_other;
}

static bool could_be_program(folder *in, const char *name) {
    if (name[0] == '.') return false; /* macOS leaves a "._" twin of each file */
    for (int i = 0; i < PROA_COUNT(extensions); i++)
        if (!strcasecmp(extension_of(name), extensions[i])) return !is_other_json(in, name);
    return false;
}

/* These two return NULL after an error. */
static const char *choose_only_program(folder *in, proa_error *error) {
    proa_error several;
    proa_fail(&several, PROA_BAD_ARGUMENT,
              "%s: name one of the programs in this folder:", in->prefix);
    const char *name = NULL;
    size_t count = 0;
    for (size_t i = 0; i < in->listing.count; i++) {
        if (!could_be_program(in, in->listing.names[i])) continue;
        name = in->listing.names[i];
        proa_append(&several, "%s %s", count++ ? "," : "", name);
    }
    if (count > 1) *error = several;
    if (count == 0)
        proa_fail(error, PROA_IO_ERROR,
                  "%s: this folder has no program, such as inference.json or inference.pdmodel",
                  in->prefix);
    return count == 1 ? name : NULL;
}

static const char *choose_program(folder *in, proa_error *error) {
    const char *name;
    for (int i = 0; i < PROA_COUNT(usual_stems); i++)
        if ((name = find_program(in, usual_stems[i], strlen(usual_stems[i])))) return name;
    for (int i = 0; i < PROA_COUNT(paddle_1_names); i++) {
        const char *program = paddle_1_names[i].program, *weights = paddle_1_names[i].weights;
        name = find(in, program, strlen(program), "");
        if (name && find(in, weights, strlen(weights), "")) return name;
    }
    return choose_only_program(in, error);
}

/* The name to look for, if there is no such file. NULL if memory runs out. */
static const char *weights_beside(folder *in, const char *program) {
    for (int i = 0; i < PROA_COUNT(paddle_1_names); i++)
        if (!strcmp(program, paddle_1_names[i].program)) return paddle_1_names[i].weights;
    size_t length = (size_t)(extension_of(program) - program);
    const char *found = find(in, program, length, ".pdiparams");
    return found ? found : proa_heap_printf(&in->heap, "%.*s.pdiparams", (int)length, program);
}

static proa_code open_pair(folder *in, const char *program, proa_source *source,
                           proa_error *error) {
    PROA_TRY(open_in(in, program, &source->program, error));
    const char *name = weights_beside(in, program);
    const char *path = name ? proa_heap_printf(&in->heap, "%s%s", in->prefix, name) : NULL;
    if (!path) return proa_fail_memory(error);
    if (proa_path_kind_of(path)) return proa_file_open(&source->weights, path, error);
    source->weights.name = strdup(path);
    return source->weights.name ? PROA_OK : proa_fail_memory(error);
}

static proa_code open_folder(folder *in, const char *path, proa_source *source, proa_error *error) {
    in->prefix =
        proa_heap_printf(&in->heap, "%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/");
    if (!in->prefix) return proa_fail_memory(error);
    PROA_TRY(proa_folder_list(path, &in->heap, &in->listing, error));
    const char *program = choose_program(in, error);
    return program ? open_pair(in, program, source, error) : error->code;
}

static proa_code open_file_or_prefix(folder *in, const char *path, proa_source *source,
                                     proa_error *error) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    in->prefix = proa_heap_printf(&in->heap, "%.*s", (int)(name - path), path);
    if (!in->prefix) return proa_fail_memory(error);
    /* A file can be read in a folder that cannot be listed, so this may fail. */
    proa_folder_list(slash ? in->prefix : ".", &in->heap, &in->listing, &(proa_error){0});
    const char *prefixed = proa_path_kind_of(path) ? NULL : find_program(in, name, strlen(name));
    return open_pair(in, prefixed ? prefixed : name, source, error);
}

proa_code proa_source_open(proa_source *source, const char *path, proa_error *error) {
    *source = (proa_source){0};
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
