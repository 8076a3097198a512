#include "train/classes.h"

#include "base/utf8.h"
#include "vision/ocr/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_CLASSES = 1 << 18 };

/* ---- The table ---- */

static int compare(const proa_classes *classes, size_t place, const char *text, size_t size) {
    const char *name = classes->items[classes->by_name[place]].name;
    int order = strncmp(name, text, size);
    return order ? order : name[size] != '\0';
}

/* The first place in `by_name` whose name comes after the text. */
static size_t place_after(const proa_classes *classes, const char *text, size_t size) {
    size_t low = 0;
    for (size_t high = classes->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (compare(classes, middle, text, size) > 0)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* -1 if there is none. Of several with one name it finds the last, as PaddleOCR does. */
static int32_t find(const proa_classes *classes, const char *text, size_t size) {
    size_t place = place_after(classes, text, size);
    return place && !compare(classes, place - 1, text, size) ? classes->by_name[place - 1] : -1;
}

proa_code proa_classes_add(proa_classes *classes, const char *name, int64_t source,
                           proa_error *error) {
    size_t count = classes->count, size = strlen(name), place = place_after(classes, name, size);
    if (count == MOST_CLASSES)
        return proa_fail(error, PROA_UNSUPPORTED, "there are over %d classes", MOST_CLASSES);
    proa_class added = {proa_heap_printf(&classes->heap, "%s", name), source};
    proa_class *items = proa_heap_grow(&classes->heap, classes->items, count, sizeof added);
    int32_t *by_name = proa_heap_grow(&classes->heap, classes->by_name, count, sizeof *by_name);
    if (!added.name || !items || !by_name) return proa_fail_memory(error);
    classes->items = items;
    classes->by_name = by_name;
    size_t number = count;
    if (classes->is_text && source < 0 && count && !strcmp(items[count - 1].name, " ")) {
        by_name[place_after(classes, " ", 1) - 1]++;
        items[count] = items[--number];
    }
    items[number] = added;
    memmove(by_name + place + 1, by_name + place, (count - place) * sizeof *by_name);
    by_name[place] = (int32_t)number;
    classes->count++;
    if (size > classes->longest) classes->longest = size;
    return PROA_OK;
}

int64_t proa_count_new_classes(const proa_classes *classes) {
    int64_t count = 0;
    for (size_t i = 0; i < classes->count; i++) count += classes->items[i].source < 0;
    return count;
}

/* ---- A file of classes ---- */

static bool is_number(const char *text, size_t size) {
    return size && strspn(text, "0123456789") >= size;
}

static proa_code take_over(proa_classes *classes, const proa_classes *old, const char *name,
                           proa_error *error) {
    if (find(classes, name, strlen(name)) >= 0)
        return proa_fail(error, PROA_BAD_INPUT, "'%s' is there twice", name);
    int32_t number = find(old, name, strlen(name));
    return proa_classes_add(classes, name, number < 0 ? -1 : old->items[number].source, error);
}

/* PaddleClas and PaddleX put each class's number before its name. */
static proa_code read_class(proa_classes *classes, const proa_classes *old, char *text,
                            bool *is_numbered, proa_error *error) {
    size_t first = strcspn(text, " \t");
    bool has_number = !classes->is_text && text[first] && is_number(text, first);
    if (!classes->count) *is_numbered = has_number && strtol(text, NULL, 10) <= 1;
    if (!*is_numbered) return take_over(classes, old, text, error);
    if (!has_number || strtoull(text, NULL, 10) != classes->count)
        return proa_fail(error, PROA_BAD_INPUT, "it must be the number %zu and then a name",
                         classes->count);
    return take_over(classes, old, proa_trimmed(text + first), error);
}

static proa_code read_classes(proa_classes *classes, const proa_classes *old,
                              proa_text_lines *lines, proa_error *error) {
    if (classes->is_text) PROA_TRY(proa_classes_add(classes, "", 0, error));
    bool is_numbered = false;
    for (int64_t i = 0; i < lines->count; i++) {
        char *text;
        proa_row row = {lines->path};
        if (proa_text_lines_read(lines, i, &classes->heap, &text, &row.line, error) ||
            read_class(classes, old, proa_trimmed(text), &is_numbered, error))
            return proa_blame_row(&row, error);
    }
    if (classes->is_text) return take_over(classes, old, " ", error);
    if (classes->count > 1) return PROA_OK;
    return proa_fail(error, PROA_BAD_INPUT, "%s: a classifier needs at least 2 classes",
                     lines->path);
}

proa_code proa_classes_replace(proa_classes *classes, const char *path, proa_error *error) {
    proa_text_lines *lines = malloc(sizeof *lines);
    if (!lines) return proa_fail_memory(error);
    proa_classes old = *classes;
    *classes = (proa_classes){.is_text = old.is_text, .may_add = old.may_add};
    proa_code code = proa_text_lines_open(lines, path, error);
    if (!code) code = read_classes(classes, &old, lines, error);
    proa_text_lines_close(lines);
    free(lines);
    proa_heap_free(&old.heap);
    return code;
}

/* ---- Labels ---- */

/* PaddleClas writes a class's number after a space, and PaddleOCR its name, which may be "180",
 * after a tab. Either may stand in the other's place. */
static proa_code encode_class(proa_classes *classes, const proa_row *row, int32_t *out_class,
                              proa_error *error) {
    const char *label = row->label;
    *out_class = find(classes, label, strlen(label));
    if (*out_class >= 0 && row->has_tab) return PROA_OK;
    char *end;
    long long number = strtoll(label, &end, 10);
    if (!*end && number >= 0 && number < (long long)classes->count) *out_class = (int32_t)number;
    if (*out_class >= 0) return PROA_OK;
    if (!label[strspn(label, "0123456789+-.,")])
        return proa_fail(error, PROA_BAD_INPUT,
                         "the classes go from 0 to %zu, so there is no %s; for others, give a file "
                         "of classes",
                         classes->count - 1, label);
    if (!classes->may_add)
        return proa_fail(error, PROA_BAD_INPUT, "the class '%s' is unknown; add-classes adds it",
                         label);
    *out_class = (int32_t)classes->count;
    return proa_classes_add(classes, label, -1, error);
}

/* A recognizer gives its characters from left to right, whichever way they are read. NULL if memory
 * runs out. */
static const char *as_displayed(const char *text, proa_heap *heap) {
    size_t size = strlen(text);
    proa_reading reading = {PROA_NEW(heap, proa_glyph, size)};
    char *copy = PROA_NEW(heap, char, 2 * size);
    if (!reading.glyphs || !copy) return NULL;
    for (size_t at = 0, length; at < size; at += length, copy += length + 1) {
        proa_character *character = &reading.glyphs[reading.count++].character;
        length = proa_decode_utf8(text + at, size - at, &character->code);
        character->text = memcpy(copy, text + at, length);
    }
    return proa_order_glyphs(&reading, heap) ? proa_join_glyphs(reading.glyphs, reading.count, heap)
                                             : NULL;
}

static proa_code add_character(proa_classes *classes, const char *text, proa_error *error) {
    uint32_t code;
    char name[5];
    snprintf(name, sizeof name, "%.*s", (int)proa_decode_utf8(text, strlen(text), &code), text);
    if (code < ' ' || (code >= 0x7F && code < 0xA0))
        return proa_fail(error, PROA_BAD_INPUT,
                         "the label holds the control character U+%04" PRIX32, code);
    if (classes->may_add) return proa_classes_add(classes, name, -1, error);
    return proa_fail(error, PROA_BAD_INPUT,
                     "the character '%s' (U+%04" PRIX32 ") is unknown; add-classes adds it", name,
                     code);
}

/* A class may be several code points, so the longest that fits is taken. */
static proa_code encode_text(proa_classes *classes, const char *text, proa_label *label,
                             proa_error *error) {
    for (const char *rest = text; *rest;) {
        size_t size = strnlen(rest, classes->longest);
        int32_t found = -1;
        while (size && ((rest[size] & 0xC0) == 0x80 || (found = find(classes, rest, size)) < 0))
            size--;
        if (size) {
            label->classes[label->length++] = found;
            rest += size;
            continue;
        }
        PROA_TRY(add_character(classes, rest, error));
        rest = text; /* the space has a new number */
        label->length = 0;
    }
    return PROA_OK;
}

proa_code proa_label_encode(proa_classes *classes, const proa_row *row, proa_heap *heap,
                            proa_label *label, proa_error *error) {
    if (!classes->is_text) {
        *label = (proa_label){PROA_NEW(heap, int32_t, 1), 1};
        return label->classes ? encode_class(classes, row, label->classes, error)
                              : proa_fail_memory(error);
    }
    const char *text = as_displayed(row->label, heap);
    if (!text) return proa_fail_memory(error);
    *label = (proa_label){PROA_NEW(heap, int32_t, strlen(text))};
    return label->classes ? encode_text(classes, text, label, error) : proa_fail_memory(error);
}
