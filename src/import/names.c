#include "import/names.h"

#include <string.h>
#include <strings.h>

/* Each list starts with the one that wins when a folder has several. */
static const char *const usual_stems[] = {"inference", "model"};
static const char *const extensions[] = {".json", ".pdmodel", ".onnx"};
static const struct {
    const char *program, *weights;
} paddle_1_names[] = {{"__model__", "__params__"}, {"model", "params"}};

const char *proa_extension_of(const char *name) {
    const char *dot = strrchr(name, '.');
    return dot ? dot : name + strlen(name);
}

bool proa_has_program_extension(const char *name) {
    if (name[0] == '.') return false; /* macOS leaves a "._" twin of each file */
    for (int i = 0; i < PROA_COUNT(extensions); i++)
        if (!strcasecmp(proa_extension_of(name), extensions[i])) return true;
    return false;
}

const char *proa_find_name(const proa_listing *folder, const char *stem, size_t stem_length,
                           const char *extension) {
    for (size_t i = 0; i < folder->count; i++) {
        const char *name = folder->names[i];
        if (!strncmp(name, stem, stem_length) && !strcasecmp(name + stem_length, extension))
            return name;
    }
    return NULL;
}

const char *proa_find_program(const proa_listing *folder, const char *stem) {
    const char *name = NULL;
    for (int i = 0; !name && i < PROA_COUNT(extensions); i++)
        name = proa_find_name(folder, stem, strlen(stem), extensions[i]);
    return name;
}

const char *proa_find_usual_program(const proa_listing *folder) {
    const char *name;
    for (int i = 0; i < PROA_COUNT(usual_stems); i++)
        if ((name = proa_find_program(folder, usual_stems[i]))) return name;
    for (int i = 0; i < PROA_COUNT(paddle_1_names); i++) {
        const char *program = paddle_1_names[i].program, *weights = paddle_1_names[i].weights;
        name = proa_find_name(folder, program, strlen(program), "");
        if (name && proa_find_name(folder, weights, strlen(weights), "")) return name;
    }
    return NULL;
}

const char *proa_weights_name(const proa_listing *folder, const char *program, proa_heap *heap) {
    for (int i = 0; i < PROA_COUNT(paddle_1_names); i++)
        if (!strcmp(program, paddle_1_names[i].program)) return paddle_1_names[i].weights;
    size_t length = (size_t)(proa_extension_of(program) - program);
    const char *found = proa_find_name(folder, program, length, ".pdiparams");
    return found ? found : proa_heap_printf(heap, "%.*s.pdiparams", (int)length, program);
}
