#include "train/rows.h"

#include "base/json_tree.h"

#include <inttypes.h>
#include <string.h>

static proa_code add_image(const proa_label_list *list, const char *name, proa_heap *heap,
                           proa_row *row, proa_error *error) {
    if (!name || !*name) return proa_fail(error, PROA_BAD_INPUT, "an image's path is missing");
    const char *folder = *name == '/' ? "" : list->folder;
    char *path = proa_heap_printf(heap, "%s%s", folder, name);
    row->images = proa_heap_grow(heap, row->images, row->image_count, sizeof path);
    if (!path || !row->images) return proa_fail_memory(error);
    for (char *c = path + strlen(folder); (c = strchr(c, '\\'));) *c = '/'; /* from Windows */
    row->images[row->image_count++] = path;
    return PROA_OK;
}

/* A path, or a JSON list of them. */
static proa_code add_images(const proa_label_list *list, const char *field, proa_heap *heap,
                            proa_row *row, proa_error *error) {
    proa_json_tree tree = {0};
    if (*field == '[') PROA_TRY(proa_json_parse(&tree, field, strlen(field), 0, error));
    const json_t *names = tree.root;
    proa_code code;
    do {
        const char *name = json_string_value(json_array_get(names, row->image_count));
        code = add_image(list, names ? name : field, heap, row, error);
    } while (!code && row->image_count < json_array_size(names));
    proa_json_tree_free(&tree);
    return code;
}

/* PaddleOCR's lists for training at several scales end in the image's width and height. */
static bool is_size(const char *fields) {
    size_t width = strspn(fields, "0123456789.");
    if (!width || fields[width] != '\t') return false;
    const char *height = fields + width + 1;
    return *height && !height[strspn(height, "0123456789.")];
}

proa_code proa_row_read(proa_label_list *list, int64_t index, proa_heap *heap, proa_row *row,
                        proa_error *error) {
    *row = (proa_row){.list = list->lines.path};
    char *text;
    PROA_TRY(proa_text_lines_read(&list->lines, index, heap, &text, &row->line, error));
    bool had_tab = strchr(text, '\t');
    text = proa_trimmed(text);
    char *gap = strchr(text, '\t');
    row->has_tab = gap != NULL;
    if (!gap && !list->has_text) gap = strrchr(text, ' ');
    if (!gap)
        return proa_fail(error, PROA_BAD_INPUT, "%s",
                         list->has_text && !had_tab ? "there is no tab between a path and a label"
                                                    : "it needs both a path and a label");
    *gap = '\0';
    char *label = proa_trimmed(gap + 1), *rest = strchr(label, '\t');
    if (rest && !is_size(rest + 1))
        return proa_fail(error, PROA_BAD_INPUT, "there is a tab in the label");
    if (rest) *rest = '\0';
    row->label = proa_trimmed(label);
    return add_images(list, proa_trimmed(text), heap, row, error);
}

proa_code proa_blame_row(const proa_row *row, proa_error *error) {
    return row->line ? proa_wrap(error, "%s, line %" PRId64, row->list, row->line) : error->code;
}
