#include "vision/ocr/dictionary.h"

#include "base/file.h"
#include "base/utf8.h"

#include <string.h>
#include <strings.h>

enum { MAX_BYTES = 4 << 20 };

typedef struct dictionary {
    proa_heap *heap;
    proa_character *characters; /* the blank, the entries, and a space */
    size_t classes;
    size_t entries; /* all that have been offered, even past the last class */
} dictionary;

static proa_code add_entry(dictionary *d, const char *text, size_t size, proa_error *error) {
    d->entries++;
    uint32_t first = 0, later;
    for (size_t at = 0, length; at < size; at += length)
        if (!(length = proa_decode_utf8(text + at, size - at, at ? &later : &first)))
            return proa_fail(error, PROA_BAD_MODEL, "entry %zu is not UTF-8 text", d->entries);
    if (d->entries >= d->classes) return PROA_OK;
    char *copy = PROA_NEW(d->heap, char, size + 1);
    if (!copy) return proa_fail_memory(error);
    d->characters[d->entries] = (proa_character){memcpy(copy, text, size), first};
    return PROA_OK;
}

/* The space that ends the classes may be listed or not. */
static proa_code finish(dictionary *d, proa_error *error) {
    proa_character *last = &d->characters[d->classes - 1];
    if (d->entries + 2 == d->classes) *last = (proa_character){" ", ' '};
    if (d->entries + 2 == d->classes || (d->entries + 1 == d->classes && last->code == ' '))
        return PROA_OK;
    return proa_fail(error, PROA_BAD_MODEL,
                     "the dictionary does not fit the recognizer: it has %zu entries, not %zu",
                     d->entries, d->classes - 2);
}

static proa_code read_lines(dictionary *d, const char *text, size_t size, proa_error *error) {
    const char *end = text + size;
    if (size >= 3 && !memcmp(text, "\xEF\xBB\xBF", 3)) text += 3;
    d->entries = 0;
    for (const char *stop; text < end; text = stop + (stop < end)) {
        for (stop = text; stop < end && *stop != '\n' && *stop != '\r';) stop++;
        if (stop > text) PROA_TRY(add_entry(d, text, (size_t)(stop - text), error));
    }
    return finish(d, error);
}

static proa_code read_list(dictionary *d, const proa_yaml *list, proa_error *error) {
    for (size_t i = 0; i < list->count; i++) {
        const char *text = list->items[i].text;
        if (!text) return proa_fail(error, PROA_BAD_MODEL, "entry %zu is not text", i + 1);
        PROA_TRY(add_entry(d, text, strlen(text), error));
    }
    return finish(d, error);
}

/* This closes it. */
static proa_code read_open_file(dictionary *d, proa_file *file, proa_error *error) {
    proa_code code = file->size <= MAX_BYTES
                         ? read_lines(d, (const char *)file->data, file->size, error)
                         : proa_fail(error, PROA_BAD_MODEL,
                                     "a dictionary cannot be larger than %d MiB", MAX_BYTES >> 20);
    if (code) proa_wrap(error, "%s", file->name);
    proa_file_close(file);
    return code;
}

static proa_code read_file(dictionary *d, const char *path, proa_error *error) {
    proa_file file;
    PROA_TRY(proa_file_open(&file, path, error));
    return read_open_file(d, &file, error);
}

/* Notes may lie there too, so the dictionary is the one .txt file that fits. */
static proa_code read_file_beside(dictionary *d, const char *model, proa_error *error) {
    const char *folder = proa_model_folder(model, d->heap), *found = NULL;
    proa_listing listing;
    if (!folder) return proa_fail_memory(error);
    PROA_TRY(proa_folder_list(folder, d->heap, &listing, error));
    proa_fail(error, PROA_BAD_MODEL,
              "%s: this recognizer has no dictionary in an inference.yml, in its metadata or in a "
              ".txt file beside it; name one",
              model);
    for (size_t i = 0; i < listing.count; i++) {
        const char *extension = strrchr(listing.names[i], '.');
        if (!extension || strcasecmp(extension, ".txt") != 0) continue;
        const char *path = proa_heap_printf(d->heap, "%s/%s", folder, listing.names[i]);
        if (!path) return proa_fail_memory(error);
        proa_file file;
        PROA_TRY(proa_file_try_open(&file, path, error));
        proa_code code = file.data ? read_open_file(d, &file, error) : PROA_BAD_MODEL;
        if (code == PROA_NO_MEMORY) return code;
        if (code) continue;
        if (found)
            return proa_fail(error, PROA_BAD_ARGUMENT,
                             "both %s and %s fit as the dictionary; name one", found, path);
        found = path;
    }
    return found ? read_file(d, found, error) : error->code;
}

proa_code proa_dictionary_load(proa_ocr_model *model, const char *path, size_t classes,
                               const proa_character **out_characters, proa_error *error) {
    dictionary d = {&model->heap, PROA_NEW(&model->heap, proa_character, classes), classes};
    if (!(*out_characters = d.characters)) return proa_fail_memory(error);
    if (path) return read_file(&d, path, error);
    const proa_yaml *list = proa_yaml_find(model->settings, "PostProcess.character_dict");
    if (list && list->count) return proa_blame_settings(model, read_list(&d, list, error), error);
    const proa_metadata *note;
    for (size_t i = 0; (note = proa_model_metadata(model->compiled, i)); i++)
        if (!strcmp(note->key, "character"))
            return read_lines(&d, note->value, strlen(note->value), error)
                       ? proa_wrap(error, "%s: metadata 'character'", model->path)
                       : PROA_OK;
    return read_file_beside(&d, model->path, error);
}
