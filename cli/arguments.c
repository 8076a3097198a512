#include "arguments.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct flag flag;

/* Reads an option's text into its field of the arguments. */
typedef status parser(const flag *f, char *text, void *field);

struct flag {
    const char *name, *value; /* `value` is what the help calls its text; NULL if it takes none */
    int commands;
    const char *help;
    parser *parse;
    size_t offset;           /* of the field */
    long double least, most; /* of a number; this type holds any int64_t */
    char letter;
};

/* ---- Parsers --------------------------------------------------------------------------------- */

static status set_true(const flag *f, char *text, void *field) {
    (void)f, (void)text;
    *(bool *)field = true;
    return DONE;
}

static status keep_text(const flag *f, char *text, void *field) {
    (void)f;
    *(const char **)field = text;
    return DONE;
}

static status keep_path(const flag *f, char *text, void *field) {
    return *text ? keep_text(f, text, field) : MISUSE("--%s cannot be empty", f->name);
}

/* Reads decimal digits, and moves `*text` past them. */
static bool take_number(char **text, int64_t *out) {
    if (!isdigit((unsigned char)**text)) return false;
    errno = 0;
    *out = strtoll(*text, text, 10);
    return errno == 0;
}

static status parse_int64(const flag *f, char *text, void *field) {
    char *rest = text;
    int64_t *number = field;
    if (take_number(&rest, number) && !*rest && *number >= f->least && *number <= f->most)
        return DONE;
    return MISUSE("--%s takes a number from %.0Lf to %.0Lf, not '%s'", f->name, f->least, f->most,
                  text);
}

static status parse_int(const flag *f, char *text, void *field) {
    int64_t number;
    TRY(parse_int64(f, text, &number));
    *(int *)field = (int)number;
    return DONE;
}

static status parse_double(const flag *f, char *text, void *field) {
    char *rest;
    double number = *(double *)field = strtod(text, &rest);
    if (rest != text && !*rest && number >= f->least && number <= f->most) return DONE;
    return MISUSE("--%s takes a number from %Lg to %Lg, not '%s'", f->name, f->least, f->most,
                  text);
}

static status parse_float(const flag *f, char *text, void *field) {
    double number;
    TRY(parse_double(f, text, &number));
    *(float *)field = (float)number;
    return DONE;
}

static status parse_bytes(const flag *f, char *text, void *field) {
    static const char units[] = "KMGT";
    char *rest;
    double bytes = strtod(text, &rest);
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) {
        bytes *= (double)((int64_t)1 << 10 * (unit - units + 1));
        if (!strcasecmp(++rest, "B") || !strcasecmp(rest, "iB")) rest += strlen(rest);
    }
    if (*rest || !(bytes >= 1 && bytes < 0x1p62))
        return MISUSE("--%s takes a size such as 500M or 2G, not '%s'", f->name, text);
    *(size_t *)field = (size_t)bytes;
    return DONE;
}

static status parse_method(const flag *f, char *text, void *field) {
    bool is_sgd = !strcmp(text, "sgd");
    *(proa_method *)field = is_sgd ? PROA_MOMENTUM : PROA_ADAMW;
    if (is_sgd || !strcmp(text, "adamw")) return DONE;
    return MISUSE("--%s takes adamw or sgd, not '%s'", f->name, text);
}

static status parse_order(const flag *f, char *text, void *field) {
    bool is_top_down = !strcmp(text, "top-down");
    *(proa_ocr_order *)field = is_top_down ? PROA_OCR_TOP_DOWN : PROA_OCR_READING_ORDER;
    if (is_top_down || !strcmp(text, "reading")) return DONE;
    return MISUSE("--%s takes reading or top-down, not '%s'", f->name, text);
}

static status parse_float_dtype(const flag *f, char *text, void *field) {
    proa_dtype *dtype = field;
    for (*dtype = PROA_F16; *dtype <= PROA_F32; ++*dtype)
        if (!strcmp(text, proa_dtype_name(*dtype))) return DONE;
    return MISUSE("--%s takes float32, float16 or bfloat16, not '%s'", f->name, text);
}

/* Takes the NAME= off `*text`, if it has one. */
static input_source *add_source(input_sources *sources, char **text) {
    input_source *source = &sources->items[sources->count++];
    if (strchr(*text, '=')) source->name = strsep(text, "=");
    return source;
}

static status add_input(const flag *f, char *text, void *field) {
    input_source *source = add_source(field, &text);
    return keep_path(f, text, &source->file);
}

static status add_shape(const flag *f, char *text, void *field) {
    proa_tensor *out = &add_source(field, &text)->made_up;
    for (char *rest = text; *rest;) {
        if (out->rank == PROA_MAX_RANK)
            return MISUSE("--%s takes at most %d dims, not '%s'", f->name, PROA_MAX_RANK, text);
        if (out->rank) rest += strspn(rest, ",x ");
        if (!take_number(&rest, &out->shape[out->rank++]))
            return MISUSE("--%s takes sizes such as 1,3,64,64, not '%s'", f->name, text);
    }
    return DONE;
}

/* ---- The options ----------------------------------------------------------------------------- */

/* A field and its parser. With INTO, that goes by the field's type. */
#define BY(parse, field) parse, offsetof(arguments, field)
// clang-format off
#define INTO(field)                                                                                \
    BY(_Generic(((arguments *)0)->field, bool: set_true, const char *: keep_text, int: parse_int,  \
                int64_t: parse_int64, float: parse_float, double: parse_double), field)

#define LEAST_THRESHOLD 0.001 /* to the library, 0 is the default */

enum { RUNNING = LOADING | OCR, ON_DEVICE = RUNNING & ~COMPILE, ANY = RUNNING | PULL | DEVICES };

static const flag flags[] = {
    {"input", "[NAME=]FILE", RUN | BENCH | CHECK, "an input, as a .npy file; repeat for each",
     BY(add_input, sources), .letter = 'i'},
    {"output", "FOLDER", RUN, "where to write the outputs, as <output name>.npy",
     BY(keep_path, output_folder), .letter = 'o'},
    {"shape", "[NAME=]DIMS", BENCH | CHECK, "make up an input of this shape, such as x=1,3,64,64",
     BY(add_shape, sources)},
    {"runs", "N", BENCH, "how many runs to time (default: about a second's worth)",
     INTO(runs), 1, 1e7},
    {"profile", NULL, BENCH, "also time each layer",
     INTO(profile)},
    {"trace", "FILE", BENCH, "write the layers of one run as a Perfetto trace",
     BY(keep_path, trace_file)},

    {"graph", NULL, INSPECT, "print the compiled graph as text",
     INTO(graph)},
    {"after", "PASS", INSPECT, "print the graph as it is after 'import' or a pass",
     INTO(after)},
    {"dot", NULL, INSPECT, "print the graph for Graphviz",
     INTO(dot)},

    {"target", "NAME", COMPILE, "such as cuda:sm_90, hip:gfx90a or opencl",
     INTO(target)},
    {"output", "FOLDER", COMPILE, "where to write the sources and the binaries",
     BY(keep_path, output_folder), .letter = 'o'},

    {"format", "NAME", OCR, "text (default), json (a line for each page), tsv or hocr",
     INTO(format)},
    {"output", "FOLDER", OCR, "write a result there for each file",
     BY(keep_path, output_folder), .letter = 'o'},
    {"resume", NULL, OCR, "skip the files whose results are there already",
     INTO(resume)},
    {"draw", "PATH", READING, "save a picture with the boxes: a .png, or a folder of them",
     BY(keep_path, picture)},
    {"words", NULL, OCR, "also give the box of each word",
     INTO(settings.words)},
    {"size", "NAME", OCR, "of the default models: tiny, small (default) or medium",
     INTO(family.size)},
    {"lang", "CODE", OCR, "their language, such as ko (default: Chinese, Japanese and Latin)",
     INTO(family.language)},
    {"det", "MODEL", OCR, "the text detector",
     INTO(models.detector)},
    {"rec", "MODEL", OCR, "the text recognizer",
     INTO(models.recognizer)},
    {"page-orientation", "MODEL", OCR, "finds which way up a page is",
     INTO(models.page_classifier)},
    {"line-orientation", "MODEL", OCR, "finds lines that are upside down",
     INTO(models.line_classifier)},
    {"unwarp", "MODEL", OCR, "flattens curled pages (default: none)",
     INTO(models.unwarper)},
    {"dictionary", "FILE", OCR, "the recognizer's characters, one a line",
     INTO(models.dictionary)},
    {"order", "NAME", OCR, "of the lines: reading (default) or top-down",
     BY(parse_order, settings.order)},
    {"min-score", "X", OCR, "drop lines that score less (default: 0)",
     INTO(settings.min_score), 0, 1},
    {"pixel-threshold", "X", OCR, "a pixel is text above this (default: 0.3)",
     INTO(settings.pixel_threshold), LEAST_THRESHOLD, 1},
    {"box-threshold", "X", OCR, "the least mean of that in a box (default: 0.6)",
     INTO(settings.box_threshold), LEAST_THRESHOLD, 1},
    {"unclip-ratio", "X", OCR, "how far a box grows (default: 1.5)",
     INTO(settings.unclip_ratio), LEAST_THRESHOLD, 10},
    {"min-side", "N", OCR, "enlarge to this short side to detect (default: 64)",
     INTO(settings.min_side), 1, INT_MAX},
    {"max-side", "N", OCR, "shrink to this long side to detect (default: never)",
     INTO(settings.max_side), 1, INT_MAX},
    {"pixel-budget", "N", OCR, "detect in tiles above this many pixels",
     INTO(settings.pixel_budget), 1, INT_MAX},

    {"top", "N", PREDICT, "keep the best N (default: as inference.yml says)",
     INTO(predicting.top), 1, INT_MAX},
    {"threshold", "X", PREDICT, "keep those that score above X (default: likewise)",
     INTO(predicting.threshold), 0, 1},

    {"data", "LIST", TRAIN, "a path and a label on each line",
     BY(keep_path, training.data)},
    {"output", "FOLDER", TRAIN, "where to write the model, a checkpoint and loss.png",
     BY(keep_path, output_folder), .letter = 'o'},
    {"validation", "LIST", TRAIN, "validate on this, and train on all of --data",
     BY(keep_path, training.validation)},
    {"validation-share", "X", TRAIN, "or hold out this much (default: 0.1)",
     INTO(training.validation_share), 0, 0.9},
    {"images", "FOLDER", TRAIN, "where the paths start (default: the list's folder)",
     INTO(training.images)},
    {"add-classes", NULL, TRAIN, "add the characters or classes that the model lacks",
     INTO(training.add_classes)},
    {"classes", "FILE", TRAIN, "give it these classes or characters, one a line",
     BY(keep_path, training.classes)},
    {"dictionary", "FILE", TRAIN, "its present characters, if its folder lacks them",
     INTO(training.dictionary)},
    {"freeze", "A,B", TRAIN, "keep these weights: body, the first N%, or names",
     INTO(training.freeze)},
    {"epochs", "N", TRAIN, "passes over the data (default: 3 to 50, by its size)",
     INTO(training.epochs), 1, INT_MAX},
    {"batch", "N", TRAIN, "images in a step, over all ranks (default: 8)",
     INTO(training.batch), 1, INT_MAX},
    {"max-width", "N", TRAIN, "squeeze longer lines to this (default: 1280)",
     INTO(training.max_width), 1, INT_MAX},
    {"seed", "N", TRAIN, "of the split and the order (default: 0)",
     INTO(training.seed), 0, INT64_MAX},
    {"optimizer", "NAME", TRAIN, "adamw (default), or sgd with momentum",
     BY(parse_method, training.method)},
    {"learning-rate", "X", TRAIN, "at its peak (default: 0.0001; 0.001 for sgd)",
     INTO(training.learning_rate), 1e-30, 1e30},
    {"warmup", "N", TRAIN, "steps to reach that (default: a tenth of them)",
     INTO(training.warmup_steps), 0, INT64_MAX},
    {"weight-decay", "X", TRAIN, "of all but biases and norms (default: 0)",
     INTO(training.weight_decay), 0, 1e30},
    {"clip", "X", TRAIN, "the gradients' largest norm; 0 for any (default: 5)",
     INTO(training.clip_norm), 0, 1e30},
    {"shard", NULL, TRAIN, "each rank keeps a slice of the optimizer's state",
     INTO(training.shard)},
    {"gradient-dtype", "NAME", TRAIN, "float32 (default), float16 or bfloat16",
     BY(parse_float_dtype, training.gradient_dtype)},
    {"checkpoint-every", "S", TRAIN, "seconds between checkpoints (default: 60)",
     INTO(training.checkpoint_seconds), 0, 1e9},
    {"resume", NULL, TRAIN, "go on from the folder's checkpoint, if it has one",
     INTO(training.resume)},

    {"dpi", "N", READING, "at which a PDF is drawn (default: 144)",
     INTO(reading.dpi), 1, 2400},
    {"max-pixels", "N", READING, "refuse larger pages (default: 250000000)",
     INTO(reading.max_pixels), 1, INT_MAX},

    {"device", "NAME", ON_DEVICE, "where to run (default: cpu); 'proa devices' lists them",
     INTO(options.device)},
    {"engine", "NAME", ON_DEVICE, "give this engine the subgraphs that it can take",
     INTO(options.engine)},
    {"placement", "MODE", RUNNING, "auto (default), device to send all it can take, or strict",
     INTO(options.placement)},
    {"cpu-ops", "A,B", RUNNING, "keep these ops on the CPU",
     INTO(options.cpu_ops)},
    {"threads", "N", ON_DEVICE, "most threads in a run (default: the CPUs available)",
     INTO(options.threads), 1, PROA_MAX_THREADS},
    {"precision", "MODE", RUNNING, "fp32 (default), or fast to allow narrower arithmetic",
     INTO(options.precision)},
    {"max-memory", "SIZE", RUNNING, "for a load and for each run, such as 500M or 2G",
     BY(parse_bytes, options.max_memory)},
    {"timeout", "S", RUNNING, "seconds for a load, and for each run or page",
     INTO(options.timeout), 0.001, 1e9},
    {"skip-passes", "A,B", LOADING, "leave these passes out, to find a fault",
     INTO(options.skip_passes)},

    {"json", NULL, ANY, "print the result as JSON",
     INTO(json)},
    {"help", NULL, ANY, "print this help",
     INTO(help), .letter = 'h'},
};
// clang-format on

enum { FLAG_COUNT = sizeof flags / sizeof *flags, HELP_COLUMN = 32 };

void print_command_help(const command *cmd) {
    printf("usage: proa %s %s%s[OPTION...]\n\n%s.\n", cmd->name, cmd->usage, *cmd->usage ? " " : "",
           cmd->summary);
    if (cmd->bit & READING)
        puts(
            "FILE is a JPEG, PNG, TIFF, WebP, BMP or PDF file, a folder, or - for standard input.");
    if (cmd->bit & LOADING)
        puts("MODEL is a model's folder, its program file (.json, .pdmodel or .onnx),\n"
             "or hf:OWNER/NAME[@REVISION][/FILE] for one on the Hugging Face hub.");
    else if (cmd->bit == OCR)
        puts("MODEL is a model's folder, hf:OWNER/NAME, default or none. The default models are\n"
             "downloaded on first use. With your own --det or --rec, only the stages given run.");
    else if (cmd->bit == DEVICES)
        puts("Plug-ins come from proa's own folder, and from the paths in PROA_PLUGIN_PATH.");
    else if (cmd->bit == PULL)
        puts("It honours HF_ENDPOINT, HF_TOKEN, 'hf auth login', HF_HUB_OFFLINE and https_proxy.\n"
             "Models are kept in $PROA_CACHE, or else ~/.cache/proa.");
    puts("\noptions:");
    for (const flag *f = flags; f < flags + FLAG_COUNT; f++) {
        if (!(f->commands & cmd->bit)) continue;
        int width = f->letter ? printf("  -%c, ", f->letter) : printf("      ");
        width += printf("--%s %s", f->name, f->value ? f->value : "");
        printf("%*s%s\n", HELP_COLUMN - width, "", f->help);
    }
    if (!(cmd->bit & LOADING)) return;
    fputs("\npasses:", stdout);
    for (size_t i = 0; proa_pass_name(i); i++) printf(" %s", proa_pass_name(i));
    putchar('\n');
}

/* ---- Parsing --------------------------------------------------------------------------------- */

/* What getopt returns for it. */
static int key_of(const flag *f) {
    return f->letter ? f->letter : UCHAR_MAX + 1 + (int)(f - flags);
}

static status apply_option(const command *cmd, int key, arguments *out) {
    for (const flag *f = flags; f < flags + FLAG_COUNT; f++)
        if (f->commands & cmd->bit && key_of(f) == key)
            return f->parse(f, optarg, (char *)out + f->offset);
    return MISUSED; /* getopt has said why */
}

static status parse_options(const command *cmd, int argc, char **argv, arguments *out) {
    struct option names[FLAG_COUNT + 1] = {0}, *name = names;
    char letters[2 * FLAG_COUNT + 1] = "", *letter = letters;
    for (const flag *f = flags; f < flags + FLAG_COUNT; f++) {
        if (!(f->commands & cmd->bit)) continue;
        *name++ =
            (struct option){f->name, f->value ? required_argument : no_argument, NULL, key_of(f)};
        if (f->letter) *letter++ = f->letter;
        if (f->letter && f->value) *letter++ = ':';
    }

    argv[0] = "proa"; /* getopt starts its complaints with this */
    for (int key; (key = getopt_long(argc, argv, letters, names, NULL)) != -1;)
        TRY(apply_option(cmd, key, out));
    return DONE;
}

status parse_arguments(const command *cmd, int argc, char **argv, arguments *out) {
    *out = (arguments){.options = PROA_OPTIONS_INIT,
                       .sources.items = new_array((size_t)argc, sizeof(input_source)),
                       .reading = PROA_DOCUMENT_OPTIONS_INIT,
                       .predicting = PROA_PREDICT_SETTINGS_INIT,
                       .models = PROA_OCR_OPTIONS_INIT,
                       .settings = PROA_OCR_SETTINGS_INIT,
                       .training = PROA_TRAIN_OPTIONS_INIT};
    TRY(parse_options(cmd, argc, argv, out));
    if (out->help) return DONE;
    out->files = argv + optind;
    out->file_count = (size_t)(argc - optind);
    if (cmd->bit == DEVICES)
        return out->file_count ? MISUSE("devices takes no '%s'", *out->files) : DONE;
    if (cmd->bit == CHECK && !out->file_count) return DONE;
    if (cmd->bit != OCR) {
        if (!out->file_count--) return MISUSE("%s needs a MODEL", cmd->name);
        out->model = *out->files++;
    }
    if (cmd->bit & READING) return out->file_count ? DONE : MISUSE("%s needs a FILE", cmd->name);
    if (!out->file_count) return DONE;
    return MISUSE("%s takes one MODEL, but was also given '%s'", cmd->name, *out->files);
}
