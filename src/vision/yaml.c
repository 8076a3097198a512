#include "vision/yaml.h"

#include "base/file.h"

#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <yaml.h>

enum { MAX_BYTES = 16 << 20, MAX_DEPTH = 32, MAX_ANCHORS = 256 };

typedef struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    proa_heap *heap;
    proa_yaml anchors[MAX_ANCHORS]; /* each with its name as its key */
    int anchor_count;
    proa_error *error;
} reader;

static proa_code refuse(reader *r, yaml_mark_t where, const char *why) {
    return proa_fail(r->error, PROA_BAD_MODEL, "line %zu: %s", where.line + 1, why);
}

static proa_code advance(reader *r) {
    yaml_event_delete(&r->event);
    if (yaml_parser_parse(&r->parser, &r->event)) return PROA_OK;
    if (r->parser.error == YAML_MEMORY_ERROR) return proa_fail_memory(r->error);
    if (r->parser.error == YAML_READER_ERROR)
        return proa_fail(r->error, PROA_BAD_MODEL, "byte %zu: %s", r->parser.problem_offset,
                         r->parser.problem);
    return refuse(r, r->parser.problem_mark, r->parser.problem);
}

static proa_code copy_text(reader *r, const yaml_char_t *text, const char **out_copy) {
    if (!text) return PROA_OK;
    size_t size = strlen((const char *)text) + 1;
    char *copy = PROA_NEW(r->heap, char, size);
    if (!copy) return proa_fail_memory(r->error);
    *out_copy = memcpy(copy, text, size);
    return PROA_OK;
}

static proa_code read_node(reader *r, int depth, proa_yaml *node);

static proa_code read_items(reader *r, int depth, proa_yaml *node) {
    bool is_map = r->event.type == YAML_MAPPING_START_EVENT;
    if (depth == MAX_DEPTH) return refuse(r, r->event.start_mark, "it is nested too deeply");
    for (proa_yaml *items = NULL;;) {
        PROA_TRY(advance(r));
        if (r->event.type == (is_map ? YAML_MAPPING_END_EVENT : YAML_SEQUENCE_END_EVENT))
            return PROA_OK;
        proa_yaml key = {0}, item;
        if (is_map) {
            PROA_TRY(read_node(r, depth + 1, &key));
            PROA_TRY(advance(r));
        }
        PROA_TRY(read_node(r, depth + 1, &item));
        item.key = key.text;
        if (!(items = proa_heap_grow(r->heap, items, node->count, sizeof item)))
            return proa_fail_memory(r->error);
        items[node->count++] = item;
        node->items = items;
    }
}

static proa_code follow_alias(reader *r, proa_yaml *node) {
    for (int i = r->anchor_count; i--;) {
        if (strcmp(r->anchors[i].key, (const char *)r->event.data.alias.anchor) != 0) continue;
        *node = r->anchors[i];
        return PROA_OK;
    }
    return refuse(r, r->event.start_mark, "an alias has no anchor before it");
}

/* Reads the node that starts at the present event. */
static proa_code read_node(reader *r, int depth, proa_yaml *node) {
    const yaml_event_t *event = &r->event;
    const char *anchor = NULL;
    *node = (proa_yaml){0};
    if (event->type == YAML_ALIAS_EVENT) return follow_alias(r, node);
    if (event->type == YAML_SCALAR_EVENT) {
        PROA_TRY(copy_text(r, event->data.scalar.anchor, &anchor));
        PROA_TRY(copy_text(r, event->data.scalar.value, &node->text));
        const char *text = (const char *)event->data.scalar.value;
        node->is_null = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                        (!*text || !strcmp(text, "~") || !strcasecmp(text, "null"));
    } else {
        PROA_TRY(copy_text(r,
                           event->type == YAML_MAPPING_START_EVENT
                               ? event->data.mapping_start.anchor
                               : event->data.sequence_start.anchor,
                           &anchor));
        PROA_TRY(read_items(r, depth, node));
    }
    if (!anchor) return PROA_OK;
    if (r->anchor_count == MAX_ANCHORS) return refuse(r, event->start_mark, "too many anchors");
    r->anchors[r->anchor_count] = *node;
    r->anchors[r->anchor_count++].key = anchor;
    return PROA_OK;
}

static proa_code read_document(reader *r, const proa_file *file, proa_yaml *root) {
    if (file->size > MAX_BYTES)
        return proa_fail(r->error, PROA_BAD_MODEL, "it is larger than the limit of %d MiB",
                         MAX_BYTES >> 20);
    yaml_parser_set_input_string(&r->parser, file->data, file->size);
    PROA_TRY(advance(r));
    PROA_TRY(advance(r));
    if (r->event.type == YAML_DOCUMENT_START_EVENT) PROA_TRY(advance(r));
    if (r->event.type != YAML_MAPPING_START_EVENT)
        return proa_fail(r->error, PROA_BAD_MODEL, "it holds no map of settings");
    return read_node(r, 0, root);
}

static proa_code read_file(const char *path, proa_heap *heap, const proa_yaml **out_root,
                           proa_error *error) {
    proa_file file;
    PROA_TRY(proa_file_open(&file, path, error));
    reader r = {.heap = heap, .error = error};
    proa_yaml *root = PROA_NEW(heap, proa_yaml, 1);
    proa_code code = root && yaml_parser_initialize(&r.parser) ? read_document(&r, &file, root)
                                                               : proa_fail_memory(error);
    if (root && !code) code = copy_text(&r, (const yaml_char_t *)path, &root->key);
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
    proa_file_close(&file);
    *out_root = code ? NULL : root;
    return code ? proa_wrap(error, "%s", path) : PROA_OK;
}

const char *proa_model_folder(const char *model, proa_heap *heap) {
    if (proa_path_kind_of(model) == PROA_PATH_FOLDER) return model;
    const char *slash = strrchr(model, '/');
    return slash ? proa_heap_printf(heap, "%.*s", (int)proa_max(slash - model, 1), model) : ".";
}

proa_code proa_yaml_read_beside(const char *model, proa_heap *heap, const proa_yaml **out_root,
                                proa_error *error) {
    *out_root = NULL;
    const char *folder = proa_model_folder(model, heap);
    if (!folder) return proa_fail_memory(error);
    proa_listing listing; /* if the folder is missing, loading the model will say so */
    PROA_TRY(proa_folder_try_list(folder, heap, &listing, error));
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.names[i];
        if (strcasecmp(name, "inference.yml") != 0 && strcasecmp(name, "inference.yaml") != 0)
            continue;
        const char *path = proa_heap_printf(heap, "%s/%s", folder, name);
        return path ? read_file(path, heap, out_root, error) : proa_fail_memory(error);
    }
    return PROA_OK;
}

static const proa_yaml *find_in_map(const proa_yaml *map, const char *key, size_t length) {
    for (size_t i = 0; i < map->count; i++) {
        const proa_yaml *item = &map->items[i];
        if (item->key && !strncmp(item->key, key, length) && !item->key[length]) return item;
    }
    return NULL;
}

const proa_yaml *proa_yaml_find(const proa_yaml *node, const char *keys) {
    if (!node) return NULL;
    size_t length = strcspn(keys, ".");
    const proa_yaml *found = find_in_map(node, keys, length);
    for (size_t i = 0; !found && i < node->count; i++)
        if (!node->items[i].key) found = find_in_map(&node->items[i], keys, length);
    return keys[length] ? proa_yaml_find(found, keys + length + 1) : found;
}

const char *proa_yaml_text(const proa_yaml *node, const char *otherwise) {
    return node && node->text && !node->is_null ? node->text : otherwise;
}

bool proa_yaml_flag(const proa_yaml *node, bool otherwise) {
    const char *text = proa_yaml_text(node, NULL);
    if (!text) return otherwise;
    return !strcasecmp(text, "true") || !strcasecmp(text, "yes") || !strcasecmp(text, "on") ||
           !strcmp(text, "1");
}

static bool parse_number(const char *text, locale_t locale, double *number) {
    if (!text) return false;
    char *end;
    *number = strtod_l(text, &end, locale);
    if (end == text) return false;
    end += strspn(end, " ");
    if (*end == '/') *number /= strtod_l(end + 1, &end, locale);
    return !*end && isfinite(*number);
}

proa_code proa_yaml_numbers(const proa_yaml *node, double *numbers, size_t count,
                            proa_error *error) {
    if (!node || node->is_null) return PROA_OK;
    locale_t locale = newlocale(LC_ALL_MASK, "C", NULL); /* the caller's may have a decimal comma */
    if (!locale) return proa_fail_memory(error);
    bool fits = node->text || node->count == count;
    for (size_t i = 0; fits && i < count; i++)
        fits = parse_number(node->text ? node->text : node->items[i].text, locale, &numbers[i]);
    freelocale(locale);
    if (fits) return PROA_OK;
    return proa_fail(error, PROA_BAD_MODEL, "'%s' must be %zu number%s",
                     node->key ? node->key : "an item", count, count == 1 ? "" : "s");
}
