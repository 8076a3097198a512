/* proa pull: fetches a model from the hub, and prints the path of its program. */
#include "commands.h"
#include "hub/hub.h"
#include "print.h"

#include <stdlib.h>

status pull_command(const arguments *args) {
    proa_error error;
    char *path;
    if (proa_hub_pull(args->model, (proa_hub_interrupt){0}, &path, &error)) return FAIL_WITH(error);
    status result = DONE;
    if (args->json)
        result = write_json(json_pack("{s:o}", "path", text_json(path)), NULL);
    else
        puts(path);
    free(path);
    return result;
}
