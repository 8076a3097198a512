/* Picks one model's files out of a repository. */
#include "hub/pull.h"
#include "import/names.h"

#include <string.h>
#include <strings.h>

enum { MAX_CHOICES_SHOWN = 16 };

/* The files at any depth below a folder, by their paths from it. */
typedef struct folder {
    proa_listing listing;
    const proa_hub_file **files;
} folder;

/* The folder is the first `length` bytes of `path`: nothing, or up to and with a slash. */
static proa_code list_folder(proa_pull *pull, const char *path, size_t length, folder *out) {
    *out = (folder){.listing.names = PROA_NEW(&pull->heap, const char *, pull->file_count),
                    .files = PROA_NEW(&pull->heap, const proa_hub_file *, pull->file_count)};
    if (!out->listing.names || !out->files) return proa_fail_memory(pull->error);
    for (size_t i = 0; i < pull->file_count; i++) {
        if (strncmp(pull->files[i].path, path, length) != 0) continue;
        out->files[out->listing.count] = &pull->files[i];
        out->listing.names[out->listing.count++] = pull->files[i].path + length;
    }
    return PROA_OK;
}

static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static proa_code list_beside(proa_pull *pull, const char *path, folder *out) {
    return list_folder(pull, path, (size_t)(last_part(path) - path), out);
}

/* `name` may be NULL. */
static const proa_hub_file *file_named(const folder *in, const char *name, size_t length) {
    for (size_t i = 0; name && i < in->listing.count; i++)
        if (strlen(in->listing.names[i]) == length && !memcmp(in->listing.names[i], name, length))
            return in->files[i];
    return NULL;
}

static const proa_hub_file *find_file(const folder *in, const char *name) {
    return file_named(in, name, name ? strlen(name) : 0);
}

static bool has_extension(const char *name, const char *extension) {
    return !strcasecmp(proa_extension_of(name), extension);
}

static const char *with_extension(const folder *in, const char *name, const char *extension) {
    return proa_find_name(&in->listing, name, (size_t)(proa_extension_of(name) - name), extension);
}

/* Repositories are full of JSON, but only a program has weights beside it. */
static bool is_program(const folder *in, const char *name) {
    if (!strcmp(last_part(name), "__model__")) return true;
    return proa_has_program_extension(last_part(name)) &&
           (!has_extension(name, ".json") || with_extension(in, name, ".pdiparams"));
}

static proa_code choose_only_program(proa_pull *pull, const folder *in, const proa_hub_file **out) {
    proa_error several;
    proa_fail(&several, PROA_BAD_ARGUMENT, "there are several models here; name one of them:");
    bool is_main = !strcmp(pull->revision, "main");
    size_t count = 0;
    for (size_t i = 0; i < in->listing.count; i++) {
        if (!in->files[i] || !is_program(in, in->listing.names[i])) continue;
        *out = in->files[i];
        if (count++ < MAX_CHOICES_SHOWN)
            proa_append(&several, "\n  hf:%s%s%s/%s", pull->repository, is_main ? "" : "@",
                        is_main ? "" : pull->revision, (*out)->path);
    }
    if (count == 1) return PROA_OK;
    if (count == 0) return proa_fail(pull->error, PROA_IO_ERROR, "no Paddle or ONNX model is here");
    if (count > MAX_CHOICES_SHOWN)
        proa_append(&several, "\n  and %zu more; name a folder to list those in it",
                    count - MAX_CHOICES_SHOWN);
    *pull->error = several;
    return several.code;
}

proa_code proa_choose_program(proa_pull *pull, const char *path, const proa_hub_file **out) {
    folder beside, below;
    const char *prefix;
    PROA_TRY_TEXT(pull, prefix, "%s%s", path, *path ? "/" : "");
    PROA_TRY(list_folder(pull, prefix, strlen(prefix), &below));
    if ((*out = find_file(&below, proa_find_usual_program(&below.listing)))) return PROA_OK;
    if (below.listing.count || !*path) return choose_only_program(pull, &below, out);

    PROA_TRY(list_beside(pull, path, &beside));
    if ((*out = find_file(&beside, last_part(path))) ||
        (*out = find_file(&beside, proa_find_program(&beside.listing, last_part(path)))))
        return PROA_OK;
    return proa_fail(pull->error, PROA_IO_ERROR, "the repository has no such file or folder");
}

/* ---- What a program needs -------------------------------------------------------------------- */

/* An ONNX tensor names its file in a protobuf message {key: "location", value: path}. Searching for
 * that encoding finds it in any graph, function or attribute, even one that proa cannot load. */
static void mark_external_data(const proa_pull *pull, const folder *in, const proa_file *contents,
                               bool *is_needed) {
    static const char key[] = "\n\x08location\x12";
    const uint8_t *at = contents->data, *end = at + contents->size;
    while ((at = memmem(at, (size_t)(end - at), key, strlen(key))) &&
           (at += strlen(key)) + 1 < end) {
        size_t length = *at++; /* a varint, of two bytes at most for any path */
        if (length >= 0x80) length = (length & 0x7F) | (size_t)*at++ << 7;
        if (length > (size_t)(end - at)) continue;
        for (; length > 2 && !memcmp(at, "./", 2); length -= 2) at += 2;
        const proa_hub_file *file = file_named(in, (const char *)at, length);
        if (file) is_needed[file - pull->files] = true;
    }
}

proa_code proa_visit_companions(proa_pull *pull, const proa_hub_file *program,
                                const proa_file *contents, proa_file_step *visit) {
    folder in;
    PROA_TRY(list_beside(pull, program->path, &in));
    const char *name = last_part(program->path);
    if (*proa_extension_of(name) && !proa_has_program_extension(name)) return PROA_OK;
    const char *weights = proa_weights_name(&in.listing, name, &pull->heap);
    bool *is_needed = PROA_NEW(&pull->heap, bool, pull->file_count);
    if (!weights || !is_needed) return proa_fail_memory(pull->error);

    bool is_onnx = has_extension(name, ".onnx");
    if (is_onnx) mark_external_data(pull, &in, contents, is_needed);
    const char *companions[] = {is_onnx ? NULL : weights, with_extension(&in, name, ".yml"),
                                proa_find_name(&in.listing, name, strlen(name), ".json")};
    for (int i = 0; i < PROA_COUNT(companions); i++) {
        const proa_hub_file *file = find_file(&in, companions[i]);
        if (file) is_needed[file - pull->files] = true;
    }
    for (size_t i = 0; i < pull->file_count; i++)
        if (is_needed[i] && &pull->files[i] != program) PROA_TRY(visit(pull, &pull->files[i]));
    return PROA_OK;
}
