/* The `proa` command: finds the command that is asked for, and runs it. */
#include "commands.h"
#include "hub/hub.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const command commands[] = {
    {"ocr", "FILE...", "Read the text in images and PDFs", OCR, ocr_command},
    {"predict", "MODEL FILE...", "Classify images, or find the objects in them", PREDICT,
     predict_command},
    {"train", "MODEL --data LIST -o FOLDER", "Fine-tune a text recognizer or an image classifier",
     TRAIN, train_command},
    {"run", "MODEL -i NAME=FILE... -o FOLDER", "Run a model on .npy files", RUN, run_command},
    {"inspect", "MODEL", "List a model's inputs, outputs and ops, or print its graph", INSPECT,
     inspect_command},
    {"bench", "MODEL", "Measure a model's time and memory", BENCH, bench_command},
    {"check", "--device NAME [MODEL]", "Test a device, or compare a model on it with the CPU",
     CHECK, check_command},
    {"compile", "MODEL --target NAME -o FOLDER", "Write a model's GPU kernels, with no GPU needed",
     COMPILE, compile_command},
    {"devices", "", "List the devices and engines that there are", DEVICES, devices_command},
    {"pull", "OWNER/NAME[@REVISION][/FILE]", "Download a model from the Hugging Face hub", PULL,
     pull_command},
};

enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

static void print_help(FILE *stream) {
    fputs("usage: proa COMMAND ARGUMENT... [OPTION...]\n"
          "       proa --version\n\n"
          "Runs PaddlePaddle and ONNX models.\n\n"
          "commands:\n",
          stream);
    for (const command *cmd = commands; cmd < commands + COMMAND_COUNT; cmd++)
        fprintf(stream, "  %-9s%s\n", cmd->name, cmd->summary);
    fputs("\n'proa COMMAND --help' lists a command's options.\n", stream);
}

static status act_on_local_model(const command *cmd, arguments args) {
    proa_error error;
    char *path;
    if (proa_hub_locate(args.model, (proa_hub_interrupt){0}, &path, &error))
        return FAIL_WITH(error);
    args.model = path;
    status result = cmd->act(&args);
    free(path);
    return result;
}

static status perform(const command *cmd, int argc, char **argv) {
    arguments args;
    share_complaints(cmd->bit & (OCR | TRAIN));
    status result = parse_arguments(cmd, argc, argv, &args);
    if (!result && args.help)
        print_command_help(cmd);
    else if (!result)
        result = cmd->bit & LOADING && args.model ? act_on_local_model(cmd, args) : cmd->act(&args);
    share_complaints(false);
    if (result == MISUSED && !was_left_to_another_rank())
        fprintf(stderr, "Try 'proa %s --help'.\n", cmd->name);
    free(args.sources.items);
    return result;
}

static status dispatch(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr);
        return MISUSED;
    }
    for (const command *cmd = commands; cmd < commands + COMMAND_COUNT; cmd++)
        if (strcmp(argv[1], cmd->name) == 0) return perform(cmd, argc - 1, argv + 1);

    if (strcmp(argv[1], "--version") == 0)
        printf("proa %s\n", proa_version());
    else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        print_help(stdout);
    else
        return MISUSE("there is no command '%s'; try 'proa --help'", argv[1]);
    return DONE;
}

int main(int argc, char **argv) {
    signal(SIGXFSZ, SIG_IGN); /* a limit on files' sizes is then a full disk like any other */
    status result = dispatch(argc, argv);
    if (fflush(stdout) || ferror(stdout)) result = FAIL("standard output: %s", strerror(errno));
    return (int)result;
}
