#include "train/output.h"

#include "base/draft.h"
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <yaml.h>

/* ---- Claiming ---- */

#define CHECKPOINT "checkpoint"
#define CURVE "loss.png"
#define SETTINGS "inference.yml"

static proa_code check_contents(const proa_output_folder *folder, bool resumes, proa_error *error) {
    static const char *const names[] = {CHECKPOINT,
                                        "inference.json",
                                        "inference.pdmodel",
                                        "inference.onnx",
                                        "inference.pdiparams",
                                        SETTINGS,
                                        CURVE};
    bool has_run = false;
    for (int i = 0; i < PROA_COUNT(names); i++) {
        struct stat status;
        if (fstatat(dirfd(folder->lock), names[i], &status, AT_SYMLINK_NOFOLLOW)) continue;
        if (!S_ISREG(status.st_mode))
            return proa_fail(error, PROA_IO_ERROR, "its %s is a link or a folder; choose another",
                             names[i]);
        has_run |= i == 0;
        if (!has_run)
            return proa_fail(error, PROA_IO_ERROR, "its %s would be overwritten; choose another",
                             names[i]);
    }
    if (resumes || !has_run) return PROA_OK;
    return proa_fail(error, PROA_IO_ERROR,
                     "it holds an earlier run; resume it, remove it, or choose another");
}

/* A run that was killed may have left half a file. */
static void remove_drafts(DIR *folder) {
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (!fnmatch(".proa-*.part", entry->d_name, 0)) unlinkat(dirfd(folder), entry->d_name, 0);
}

proa_code proa_output_claim(proa_output_folder *folder, const char *path, proa_trainee *trainee,
                            bool resumes, proa_error *error) {
    proa_heap *heap = &trainee->heap;
    const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
    const char *source = proa_model_folder(trainee->path, heap);
    *folder = (proa_output_folder){path, proa_heap_printf(heap, "%s%s" CHECKPOINT, path, slash),
                                   proa_heap_printf(heap, "%s%s" CURVE, path, slash),
                                   proa_heap_printf(heap, "%s%s" SETTINGS, path, slash),
                                   .is_new = !proa_path_kind_of(path)};
    if (!source || !folder->checkpoint || !folder->curve || !folder->settings)
        return proa_fail_memory(error);
    PROA_TRY(proa_folder_make(path, error));
    if (proa_is_same_file(path, source))
        return proa_fail(error, PROA_BAD_ARGUMENT,
                         "%s: this is the model's own folder, which is never overwritten", path);
    if (!(folder->lock = opendir(path))) return proa_fail_errno(path, error);
    /* Some network file systems have no locks. */
    if (flock(dirfd(folder->lock), LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
        folder->is_new = false;
        return proa_fail(error, PROA_IO_ERROR, "%s: another run is using this folder", path);
    }
    if (check_contents(folder, resumes, error)) return proa_wrap(error, "%s", path);
    if (resumes) remove_drafts(folder->lock);
    return PROA_OK;
}

void proa_output_release(proa_output_folder *folder) {
    if (folder->is_new) rmdir(folder->path);
    if (folder->lock) closedir(folder->lock);
}

/* ---- The inference.yml. In libyaml, node 1 is the root and 0 is a failure. ---- */

static int add_text(yaml_document_t *document, const char *text, yaml_scalar_style_t style) {
    return yaml_document_add_scalar(document, NULL, (yaml_char_t *)text, -1, style);
}

/* The value of a key in a map, which is made an empty map or list unless it is one of that type. */
static int collection_at(yaml_document_t *document, int map, const char *key,
                         yaml_node_type_t type) {
    const yaml_node_t *node = yaml_document_get_node(document, map);
    if (!node) return 0;
    yaml_node_pair_t *pair = node->data.mapping.pairs.start, *end = node->data.mapping.pairs.top;
    for (; pair < end; pair++) {
        const yaml_node_t *name = yaml_document_get_node(document, pair->key);
        if (name->type == YAML_SCALAR_NODE && !strcmp((char *)name->data.scalar.value, key)) break;
    }
    if (pair < end && yaml_document_get_node(document, pair->value)->type == type)
        return pair->value;
    int value = type == YAML_MAPPING_NODE
                    ? yaml_document_add_mapping(document, NULL, YAML_BLOCK_MAPPING_STYLE)
                    : yaml_document_add_sequence(document, NULL, YAML_BLOCK_SEQUENCE_STYLE);
    if (value && pair < end) return pair->value = value;
    int name = value ? add_text(document, key, YAML_PLAIN_SCALAR_STYLE) : 0;
    return name && yaml_document_append_mapping_pair(document, map, name, value) ? value : 0;
}

/* The names are quoted, so that "0" and "no" stay text. */
static bool list_classes(yaml_document_t *document, const proa_classes *classes) {
    int map = collection_at(document, 1, "PostProcess", YAML_MAPPING_NODE);
    if (!classes->is_text) map = collection_at(document, map, "Topk", YAML_MAPPING_NODE);
    int list = collection_at(document, map, classes->is_text ? "character_dict" : "label_list",
                             YAML_SEQUENCE_NODE);
    if (!list) return false;
    yaml_node_t *node = yaml_document_get_node(document, list);
    node->data.sequence.items.top = node->data.sequence.items.start;
    for (size_t i = classes->is_text; i < classes->count - classes->is_text; i++) {
        int item = add_text(document, classes->items[i].name, YAML_DOUBLE_QUOTED_SCALAR_STYLE);
        if (!item || !yaml_document_append_sequence_item(document, list, item)) return false;
    }
    return true;
}

/* This takes over the document. A failure to write is the stream's. */
static bool emit(yaml_document_t *document, FILE *out) {
    yaml_emitter_t emitter;
    if (!yaml_emitter_initialize(&emitter)) return yaml_document_delete(document), false;
    yaml_emitter_set_output_file(&emitter, out);
    yaml_emitter_set_unicode(&emitter, 1);
    bool is_done = yaml_emitter_dump(&emitter, document) && yaml_emitter_close(&emitter);
    yaml_emitter_delete(&emitter);
    return is_done || ferror(out);
}

static bool write_with_classes(const proa_file *file, const proa_classes *classes, FILE *out) {
    yaml_parser_t parser;
    yaml_document_t document;
    if (!yaml_parser_initialize(&parser)) return false;
    yaml_parser_set_input_string(&parser, file->data, file->size);
    bool is_loaded = yaml_parser_load(&parser, &document);
    yaml_parser_delete(&parser);
    if (is_loaded && list_classes(&document, classes)) return emit(&document, out);
    if (is_loaded) yaml_document_delete(&document);
    return false;
}

/* A recognizer that came with no settings gets those that it was trained by, and its dictionary. */
static proa_code write_settings(const proa_trainee *trainee, proa_draft *draft, proa_error *error) {
    static const char usual[] = "PreProcess:\n"
                                "  transform_ops:\n"
                                "  - DecodeImage: {channel_first: false, img_mode: BGR}\n"
                                "  - RecResizeImg: {image_shape: [3, 48, 320]}\n"
                                "PostProcess:\n"
                                "  name: CTCLabelDecode\n";
    proa_file file = trainee->settings_file;
    if (!file.data) file = (proa_file){.data = (const uint8_t *)usual, strlen(usual)};
    errno = 0;
    if (trainee->settings_list_classes && !proa_has_other_classes(trainee))
        fwrite(file.data, 1, file.size, draft->stream);
    else if (!write_with_classes(&file, &trainee->classes, draft->stream))
        return errno == ENOMEM
                   ? proa_fail_errno(draft->path, error)
                   : proa_fail(error, PROA_UNSUPPORTED, "%s: the classes cannot be written into it",
                               draft->path);
    return proa_draft_sync(draft, error);
}

proa_code proa_output_save(const proa_output_folder *folder, const proa_trainee *trainee,
                           proa_error *error) {
    if (trainee->kind == PROA_LINE_CLASSIFIER)
        return proa_weights_save(trainee->weights, folder->path, error);
    proa_draft draft;
    PROA_TRY(proa_draft_open(&draft, folder->settings, error));
    proa_code code = write_settings(trainee, &draft, error);
    if (!code) code = proa_draft_lead(&draft, error); /* without it, the model would be misread */
    if (!code) code = proa_weights_save(trainee->weights, folder->path, error);
    proa_draft_settle(&draft, code);
    return code;
}
