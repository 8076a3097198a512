/* A label list: its rows, forwards and backwards, and now and then a run that trains on it. */
#include "training.h"

#include "train/rows.h"

#include <string.h>

/* Returns whether each row names only the image that there is. */
static bool read_rows(proa_label_list *list) {
    proa_heap heap = {0};
    proa_error error;
    bool is_usable = !fuzz_accept(proa_text_lines_open(&list->lines, "list.txt", &error), &error);
    for (int64_t i = 0, count = is_usable ? list->lines.count : 0; i < count; i++) {
        proa_row row;
        proa_code code =
            proa_row_read(list, list->has_text ? i : count - 1 - i, &heap, &row, &error);
        fuzz_require(!code || code == PROA_BAD_INPUT, error.message);
        is_usable &= !code;
        if (!code) fuzz_read(row.label, strlen(row.label));
        for (size_t k = 0; !code && k < row.image_count; k++)
            is_usable &= !strcmp(row.images[k], "a.png");
    }
    proa_text_lines_close(&list->lines);
    proa_heap_free(&heap);
    return is_usable;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static proa_label_list list = {.folder = ""};
    fuzz_write("list.txt", data, size);
    list.has_text = false;
    read_rows(&list);
    list.has_text = true;
    if (!read_rows(&list) || size % 16) return 0;
    fuzz_train(1);
    remove("out/checkpoint");
    return 0;
}
