/* proa run: runs a model once, writes its outputs, and lists them. */
#include "base/file.h"
#include "commands.h"
#include "npy.h"
#include "outputs.h"
#include "print.h"
#include "session.h"

#include <stdlib.h>

static void print_outputs(const session *s, char *const *paths) {
    for (size_t i = 0; i < proa_model_output_count(s->model); i++) {
        print_tensor(proa_model_output(s->model, i)->name, proa_context_output(s->context, i));
        printf(" -> %s\n", paths[i]);
    }
}

static json_t *outputs_json(const session *s, char *const *paths) {
    json_t *outputs = json_array();
    for (size_t i = 0; i < proa_model_output_count(s->model); i++) {
        json_t *output =
            tensor_json(proa_model_output(s->model, i)->name, proa_context_output(s->context, i));
        outputs = with_item(outputs, with_field(output, "file", text_json(paths[i])));
    }
    return json_pack("{s:o}", "outputs", outputs);
}

static status save_outputs(const session *s, char *const *paths, bool as_json) {
    for (size_t i = 0; i < proa_model_output_count(s->model); i++)
        TRY(npy_write(paths[i], proa_context_output(s->context, i)));
    if (as_json) return write_json(outputs_json(s, paths), NULL);
    print_outputs(s, paths);
    return DONE;
}

static status run_and_save(session *s, const arguments *args) {
    TRY(session_run(s));
    proa_error error;
    if (proa_folder_make(args->output_folder, &error)) return FAIL_WITH(error);
    char **paths = output_paths(s->model, args->output_folder);
    status result = save_outputs(s, paths, args->json);
    for (size_t i = 0; i < proa_model_output_count(s->model); i++) free(paths[i]);
    free(paths);
    return result;
}

status run_command(const arguments *args) {
    if (!args->output_folder) return MISUSE("run needs -o FOLDER for the outputs");
    return with_session(args, REFUSE_MISSING, run_and_save);
}
