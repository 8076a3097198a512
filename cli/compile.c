/* proa compile: writes a model's GPU kernels, as sources and binaries. */
#include "commands.h"
#include "print.h"

#include <proa/gpu.h>
#include <stdio.h>

status compile_command(const arguments *args) {
    if (!args->target) return MISUSE("give a --target, such as cuda:sm_90, hip:gfx90a or opencl");
    if (!args->output_folder) return MISUSE("give a folder for the kernels with -o");
    proa_error error;
    proa_compiled done;
    if (proa_compile(args->model, &args->options, args->target, args->output_folder, &done, &error))
        return FAIL_WITH(error);
    int compiled = (int)proa_compilation_count();
    if (args->json)
        return write_json(json_pack("{s:i, s:i, s:s?}", "kernels", (int)done.kernels, "compiled",
                                    compiled, "compiler", *done.compiler ? done.compiler : NULL),
                          NULL);
    printf("%zu kernel%s in %s, ", done.kernels, done.kernels == 1 ? "" : "s", args->output_folder);
    if (*done.compiler)
        printf("%d of them compiled now by %s\n", compiled, done.compiler);
    else
        puts("as sources alone: no OpenCL device is here to compile them");
    return DONE;
}
