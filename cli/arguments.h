/* Reads a command's arguments, and prints its help. */
#ifndef PROA_CLI_ARGUMENTS_H
#define PROA_CLI_ARGUMENTS_H

#include "hub/ocr.h"
#include "status.h"

#include <proa/predict.h>
#include <proa/train.h>

/* One --input or --shape. */
typedef struct input_source {
    const char *name;    /* NULL stands for the model's only input */
    const char *file;    /* NULL if the values are to be made up */
    proa_tensor made_up; /* then, their rank and shape */
} input_source;

typedef struct input_sources {
    input_source *items; /* the caller frees these, even after a failure */
    size_t count;
} input_sources;

typedef struct arguments {
    const char *model;
    proa_options options;
    input_sources sources;
    const char *output_folder, *trace_file, *after, *target;
    int runs;
    bool profile, graph, dot, json, help;

    /* For the commands that read images. */
    char **files;
    size_t file_count;
    proa_document_options reading;
    const char *picture;
    proa_predict_settings predicting;

    /* For OCR. */
    proa_ocr_options models;
    proa_ocr_family family;
    proa_ocr_settings settings;
    const char *format;
    bool resume;

    proa_train_options training;
} arguments;

typedef enum command_bit {
    OCR = 1 << 0,
    PREDICT = 1 << 1,
    TRAIN = 1 << 2,
    RUN = 1 << 3,
    INSPECT = 1 << 4,
    BENCH = 1 << 5,
    CHECK = 1 << 6,
    COMPILE = 1 << 7,
    DEVICES = 1 << 8,
    PULL = 1 << 9
} command_bit;

/* The commands that take a MODEL to load, and those that take files after any MODEL. */
enum {
    LOADING = RUN | BENCH | INSPECT | CHECK | COMPILE | PREDICT | TRAIN,
    READING = OCR | PREDICT
};

typedef struct command {
    const char *name, *usage, *summary;
    command_bit bit; /* marks the options that it takes */
    status (*act)(const arguments *args);
} command;

/* `argv` starts with the command's name. The result points into it, and it is cut up in place. */
status parse_arguments(const command *cmd, int argc, char **argv, arguments *out);

void print_command_help(const command *cmd);

#endif
