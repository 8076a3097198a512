#include "arguments.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MAX_RUNS = 10000000, MAX_DPI = 2400, HELP_COLUMN = 32 };

/* What getopt returns for an option: its letter, if it has one. */
enum {
    HELP = 'h',
    INPUT = 'i',
    OUTPUT = 'o',
    SHAPE = UCHAR_MAX + 1,
    RUNS,
    PROFILE,
    TRACE,
    GRAPH,
    AFTER,
    DOT,
    TARGET,
    DEVICE,
    ENGINE,
    PLACEMENT,
    CPU_OPS,
    THREADS,
    PRECISION,
    MAX_MEMORY,
    TIMEOUT,
    SKIP_PASSES,
    FORMAT,
    DRAW,
    RESUME,
    WORDS,
    SIZE,
    LANG,
    DET,
    REC,
    PAGE_ORIENTATION,
    LINE_ORIENTATION,
    UNWARP,
    DICTIONARY,
    ORDER,
    MIN_SCORE,
    PIXEL_THRESHOLD,
    BOX_THRESHOLD,
    UNCLIP_RATIO,
    MIN_SIDE,
    MAX_SIDE,
    PIXEL_BUDGET,
    TOP,
    THRESHOLD,
    DATA,
    VALIDATION,
    VALIDATION_SHARE,
    IMAGES,
    CLASSES,
    ADD_CLASSES,
    FREEZE,
    EPOCHS,
    BATCH,
    MAX_WIDTH,
    SEED,
    OPTIMIZER,
    LEARNING_RATE,
    WARMUP,
    WEIGHT_DECAY,
    CLIP,
    SHARD,
    GRADIENT_DTYPE,
    CHECKPOINT_EVERY,
    DPI,
    MAX_PIXELS,
    JSON
};

enum { RUNNING = LOADING | OCR, ANY = RUNNING | PULL | DEVICES };

static const struct flag {
    int key, commands;
    const char *name, *value, *help;
} flags[] = {
    {INPUT, RUN | BENCH | CHECK, "input", "[NAME=]FILE",
     "an input, as a .npy file; repeat for each"},
    {OUTPUT, RUN, "output", "FOLDER", "where to write the outputs, as <output name>.npy"},
    {SHAPE, BENCH | CHECK, "shape", "[NAME=]DIMS",
     "make up an input of this shape, such as x=1,3,64,64"},
    {RUNS, BENCH, "runs", "N", "how many runs to time (default: about a second's worth)"},
    {PROFILE, BENCH, "profile", NULL, "also time each layer"},
    {TRACE, BENCH, "trace", "FILE", "write the layers of one run as a Perfetto trace"},
    {GRAPH, INSPECT, "graph", NULL, "print the compiled graph as text"},
    {AFTER, INSPECT, "after", "PASS", "print the graph as it is after 'import' or a pass"},
    {DOT, INSPECT, "dot", NULL, "print the graph for Graphviz"},
    {TARGET, COMPILE, "target", "NAME", "such as cuda:sm_90, hip:gfx90a or opencl"},
    {OUTPUT, COMPILE, "output", "FOLDER", "where to write the sources and the binaries"},
    {FORMAT, OCR, "format", "NAME", "text (default), json (a line for each page), tsv or hocr"},
    {OUTPUT, OCR, "output", "FOLDER", "write a result there for each file"},
    {RESUME, OCR, "resume", NULL, "skip the files whose results are there already"},
    {DRAW, READING, "draw", "PATH", "save a picture with the boxes: a .png, or a folder of them"},
    {WORDS, OCR, "words", NULL, "also give the box of each word"},
    {SIZE, OCR, "size", "NAME", "of the default models: tiny, small (default) or medium"},
    {LANG, OCR, "lang", "CODE",
     "their language, such as ko (default: Chinese, Japanese and Latin)"},
    {DET, OCR, "det", "MODEL", "the text detector"},
    {REC, OCR, "rec", "MODEL", "the text recognizer"},
    {PAGE_ORIENTATION, OCR, "page-orientation", "MODEL", "finds which way up a page is"},
    {LINE_ORIENTATION, OCR, "line-orientation", "MODEL", "finds lines that are upside down"},
    {UNWARP, OCR, "unwarp", "MODEL", "flattens curled pages (default: none)"},
    {DICTIONARY, OCR, "dictionary", "FILE", "the recognizer's characters, one a line"},
    {ORDER, OCR, "order", "NAME", "of the lines: reading (default) or top-down"},
    {MIN_SCORE, OCR, "min-score", "X", "drop lines that score less (default: 0)"},
    {PIXEL_THRESHOLD, OCR, "pixel-threshold", "X", "a pixel is text above this (default: 0.3)"},
    {BOX_THRESHOLD, OCR, "box-threshold", "X", "the least mean of that in a box (default: 0.6)"},
    {UNCLIP_RATIO, OCR, "unclip-ratio", "X", "how far a box grows (default: 1.5)"},
    {MIN_SIDE, OCR, "min-side", "N", "enlarge to this short side to detect (default: 64)"},
    {MAX_SIDE, OCR, "max-side", "N", "shrink to this long side to detect (default: never)"},
    {PIXEL_BUDGET, OCR, "pixel-budget", "N", "detect in tiles above this many pixels"},
    {TOP, PREDICT, "top", "N", "keep the best N (default: as inference.yml says)"},
    {THRESHOLD, PREDICT, "threshold", "X", "keep those that score above X (default: likewise)"},
    {DATA, TRAIN, "data", "LIST", "a path and a label on each line"},
    {OUTPUT, TRAIN, "output", "FOLDER", "where to write the model, a checkpoint and loss.png"},
    {VALIDATION, TRAIN, "validation", "LIST", "validate on this, and train on all of --data"},
    {VALIDATION_SHARE, TRAIN, "validation-share", "X", "or hold out this much (default: 0.1)"},
    {IMAGES, TRAIN, "images", "FOLDER", "where the paths start (default: the list's folder)"},
    {ADD_CLASSES, TRAIN, "add-classes", NULL, "add the characters or classes that the model lacks"},
    {CLASSES, TRAIN, "classes", "FILE", "give it these classes or characters, one a line"},
    {DICTIONARY, TRAIN, "dictionary", "FILE", "its present characters, if its folder lacks them"},
    {FREEZE, TRAIN, "freeze", "A,B", "keep these weights: body, the first N%, or names"},
    {EPOCHS, TRAIN, "epochs", "N", "passes over the data (default: 3 to 50, by its size)"},
    {BATCH, TRAIN, "batch", "N", "images in a step, over all ranks (default: 8)"},
    {MAX_WIDTH, TRAIN, "max-width", "N", "squeeze longer lines to this (default: 1280)"},
    {SEED, TRAIN, "seed", "N", "of the split and the order (default: 0)"},
    {OPTIMIZER, TRAIN, "optimizer", "NAME", "adamw (default), or sgd with momentum"},
    {LEARNING_RATE, TRAIN, "learning-rate", "X", "at its peak (default: 0.0001; 0.001 for sgd)"},
    {WARMUP, TRAIN, "warmup", "N", "steps to reach that (default: a tenth of them)"},
    {WEIGHT_DECAY, TRAIN, "weight-decay", "X", "of all but biases and norms (default: 0)"},
    {CLIP, TRAIN, "clip", "X", "the gradients' largest norm; 0 for any (default: 5)"},
    {SHARD, TRAIN, "shard", NULL, "each rank keeps a slice of the optimizer's state"},
    {GRADIENT_DTYPE, TRAIN, "gradient-dtype", "NAME", "float32 (default), float16 or bfloat16"},
    {CHECKPOINT_EVERY, TRAIN, "checkpoint-every", "S", "seconds between checkpoints (default: 60)"},
    {RESUME, TRAIN, "resume", NULL, "go on from the folder's checkpoint, if it has one"},
    {DPI, READING, "dpi", "N", "at which a PDF is drawn (default: 144)"},
    {MAX_PIXELS, READING, "max-pixels", "N", "refuse larger pages (default: 250000000)"},
    {DEVICE, RUNNING & ~COMPILE, "device", "NAME",
     "where to run (default: cpu); 'proa devices' lists them"},
    {ENGINE, RUNNING & ~COMPILE, "engine", "NAME",
     "give this engine the subgraphs that it can take"},
    {PLACEMENT, RUNNING, "placement", "MODE",
     "auto (default), device to send all it can take, or strict"},
    {CPU_OPS, RUNNING, "cpu-ops", "A,B", "keep these ops on the CPU"},
    {THREADS, RUNNING & ~COMPILE, "threads", "N",
     "most threads in a run (default: the CPUs available)"},
    {PRECISION, RUNNING, "precision", "MODE",
     "fp32 (default), or fast to allow narrower arithmetic"},
    {MAX_MEMORY, RUNNING & ~TRAIN, "max-memory", "SIZE",
     "for a load and for each run, such as 500M or 2G"},
    {TIMEOUT, RUNNING & ~TRAIN, "timeout", "S", "seconds for a load, and for each run or page"},
    {SKIP_PASSES, LOADING, "skip-passes", "A,B", "leave these passes out, to find a fault"},
    {JSON, ANY, "json", NULL, "print the result as JSON"},
    {HELP, ANY, "help", NULL, "print this help"},
};

enum { FLAG_COUNT = sizeof flags / sizeof *flags };

static bool has_letter(const struct flag *flag) {
    return flag->key <= UCHAR_MAX;
}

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
    else
        puts("It honours HF_ENDPOINT, HF_TOKEN, HF_HUB_OFFLINE and https_proxy.\n"
             "Models are kept in $PROA_CACHE, or else ~/.cache/proa.");
    puts("\noptions:");
    for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++) {
        if (!(flag->commands & cmd->bit)) continue;
        int width = has_letter(flag) ? printf("  -%c, ", flag->key) : printf("      ");
        width += printf("--%s %s", flag->name, flag->value ? flag->value : "");
        printf("%*s%s\n", HELP_COLUMN - width, "", flag->help);
    }
    if (!(cmd->bit & LOADING)) return;
    fputs("\npasses:", stdout);
    for (size_t i = 0; proa_pass_name(i); i++) printf(" %s", proa_pass_name(i));
    putchar('\n');
}

/* Reads decimal digits, and moves `*text` past them. */
static bool take_number(char **text, int64_t *out) {
    if (!isdigit((unsigned char)**text)) return false;
    errno = 0;
    *out = strtoll(*text, text, 10);
    return errno == 0;
}

static status parse_count(const char *option, char *text, int most, int *out) {
    char *rest = text;
    int64_t count;
    if (!take_number(&rest, &count) || *rest || count < 1 || count > most)
        return MISUSE("%s takes a number from 1 to %d, not '%s'", option, most, text);
    *out = (int)count;
    return DONE;
}

static status parse_pixels(const char *option, char *text, int64_t *out) {
    int count;
    TRY(parse_count(option, text, INT_MAX, &count));
    *out = count;
    return DONE;
}

static status parse_double(const char *option, const char *text, double least, double most,
                           double *out) {
    char *rest;
    *out = strtod(text, &rest);
    if (rest != text && !*rest && *out >= least && *out <= most) return DONE;
    return MISUSE("%s takes a number from %g to %g, not '%s'", option, least, most, text);
}

static status parse_real(const char *option, const char *text, double least, double most,
                         float *out) {
    double number;
    TRY(parse_double(option, text, least, most, &number));
    *out = (float)number;
    return DONE;
}

static status parse_whole(const char *option, char *text, int64_t *out) {
    char *rest = text;
    if (take_number(&rest, out) && !*rest) return DONE;
    return MISUSE("%s takes a whole number, not '%s'", option, text);
}

static status parse_size(const char *option, const char *text, size_t *out) {
    static const char units[] = "KMGT";
    char *rest;
    double bytes = strtod(text, &rest);
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (unit) bytes *= (double)((int64_t)1 << 10 * (unit - units + 1));
    if (!(bytes >= 1 && bytes < 0x1p62) ||
        (*rest &&
         (!unit || (rest[1] && strcasecmp(rest + 1, "B") != 0 && strcasecmp(rest + 1, "iB") != 0))))
        return MISUSE("%s takes a size such as 500M or 2G, not '%s'", option, text);
    *out = (size_t)bytes;
    return DONE;
}

static status parse_method(const char *text, proa_method *out) {
    *out = strcmp(text, "sgd") ? PROA_ADAMW : PROA_MOMENTUM;
    if (*out == PROA_MOMENTUM || !strcmp(text, "adamw")) return DONE;
    return MISUSE("--optimizer takes adamw or sgd, not '%s'", text);
}

static status parse_gradient_dtype(const char *text, proa_dtype *out) {
    for (*out = PROA_F16; *out <= PROA_F32; ++*out)
        if (!strcmp(text, proa_dtype_name(*out))) return DONE;
    return MISUSE("--gradient-dtype takes float32, float16 or bfloat16, not '%s'", text);
}

static status parse_order(const char *text, proa_ocr_order *out) {
    *out = strcmp(text, "top-down") ? PROA_OCR_READING_ORDER : PROA_OCR_TOP_DOWN;
    if (*out == PROA_OCR_TOP_DOWN || !strcmp(text, "reading")) return DONE;
    return MISUSE("--order takes reading or top-down, not '%s'", text);
}

static status parse_shape(char *text, proa_tensor *out) {
    for (char *rest = text; *rest;) {
        if (out->rank == PROA_MAX_RANK)
            return MISUSE("--shape takes at most %d dims, not '%s'", PROA_MAX_RANK, text);
        if (out->rank) rest += strspn(rest, ",x ");
        if (!take_number(&rest, &out->shape[out->rank++]))
            return MISUSE("--shape takes sizes such as 1,3,64,64, not '%s'", text);
    }
    return DONE;
}

/* Adds a source from "NAME=VALUE" or a bare "VALUE". */
static status add_source(int key, char *text, arguments *args) {
    input_source *source = &args->sources[args->source_count++];
    if (strchr(text, '=')) source->name = strsep(&text, "=");
    if (key == SHAPE) return parse_shape(text, &source->made_up);
    source->file = text;
    return DONE;
}

static status apply_training_option(int key, char *value, proa_train_options *t) {
    const double most = 1e30;
    switch (key) {
    case VALIDATION_SHARE:
        return parse_double("--validation-share", value, 0, 0.9, &t->validation_share);
    case EPOCHS: return parse_count("--epochs", value, INT_MAX, &t->epochs);
    case BATCH: return parse_count("--batch", value, INT_MAX, &t->batch);
    case MAX_WIDTH: return parse_count("--max-width", value, INT_MAX, &t->max_width);
    case SEED: return parse_whole("--seed", value, &t->seed);
    case OPTIMIZER: return parse_method(value, &t->method);
    case LEARNING_RATE:
        return parse_double("--learning-rate", value, 1 / most, most, &t->learning_rate);
    case WARMUP: return parse_whole("--warmup", value, &t->warmup_steps);
    case WEIGHT_DECAY: return parse_double("--weight-decay", value, 0, most, &t->weight_decay);
    case CLIP: return parse_double("--clip", value, 0, most, &t->clip_norm);
    case GRADIENT_DTYPE: return parse_gradient_dtype(value, &t->gradient_dtype);
    case CHECKPOINT_EVERY:
        return parse_double("--checkpoint-every", value, 0, 1e9, &t->checkpoint_seconds);
    case DATA: t->data = value; break;
    case VALIDATION: t->validation = value; break;
    case IMAGES: t->images = value; break;
    case CLASSES: t->classes = value; break;
    case ADD_CLASSES: t->add_classes = true; break;
    case FREEZE: t->freeze = value; break;
    case SHARD: t->shard = true; break;
    default: return MISUSED; /* getopt has said why */
    }
    return DONE;
}

static status apply_ocr_option(int key, char *value, arguments *args) {
    proa_ocr_settings *settings = &args->settings;
    const double least = 0.001; /* to the library, 0 is the default */
    switch (key) {
    case ORDER: return parse_order(value, &settings->order);
    case MIN_SCORE: return parse_real("--min-score", value, 0, 1, &settings->min_score);
    case PIXEL_THRESHOLD:
        return parse_real("--pixel-threshold", value, least, 1, &settings->pixel_threshold);
    case BOX_THRESHOLD:
        return parse_real("--box-threshold", value, least, 1, &settings->box_threshold);
    case UNCLIP_RATIO:
        return parse_real("--unclip-ratio", value, least, 10, &settings->unclip_ratio);
    case MIN_SIDE: return parse_count("--min-side", value, INT_MAX, &settings->min_side);
    case MAX_SIDE: return parse_count("--max-side", value, INT_MAX, &settings->max_side);
    case PIXEL_BUDGET: return parse_pixels("--pixel-budget", value, &settings->pixel_budget);
    case WORDS: settings->words = true; break;
    case FORMAT: args->format = value; break;
    case RESUME: args->resume = true; break;
    case SIZE: args->family.size = value; break;
    case LANG: args->family.language = value; break;
    case DET: args->models.detector = value; break;
    case REC: args->models.recognizer = value; break;
    case PAGE_ORIENTATION: args->models.page_classifier = value; break;
    case LINE_ORIENTATION: args->models.line_classifier = value; break;
    case UNWARP: args->models.unwarper = value; break;
    case DICTIONARY: args->models.dictionary = value; break;
    default: return apply_training_option(key, value, &args->training);
    }
    return DONE;
}

static status apply_option(int key, char *value, arguments *args) {
    switch (key) {
    case INPUT:
    case SHAPE: return add_source(key, value, args);
    case RUNS: return parse_count("--runs", value, MAX_RUNS, &args->runs);
    case THREADS: return parse_count("--threads", value, PROA_MAX_THREADS, &args->options.threads);
    case MAX_MEMORY: return parse_size("--max-memory", value, &args->options.max_memory);
    case TIMEOUT: return parse_double("--timeout", value, 0.001, 1e9, &args->options.timeout);
    case DPI: return parse_count("--dpi", value, MAX_DPI, &args->reading.dpi);
    case MAX_PIXELS: return parse_pixels("--max-pixels", value, &args->reading.max_pixels);
    case TOP: return parse_count("--top", value, INT_MAX, &args->predicting.top);
    case THRESHOLD: return parse_real("--threshold", value, 0, 1, &args->predicting.threshold);
    case DRAW: args->picture = value; break;
    case OUTPUT: args->output_folder = value; break;
    case PROFILE: args->profile = true; break;
    case TRACE: args->trace_file = value; break;
    case GRAPH: args->graph = true; break;
    case AFTER: args->after = value; break;
    case DOT: args->dot = true; break;
    case TARGET: args->target = value; break;
    case DEVICE: args->options.device = value; break;
    case ENGINE: args->options.engine = value; break;
    case PLACEMENT: args->options.placement = value; break;
    case CPU_OPS: args->options.cpu_ops = value; break;
    case PRECISION: args->options.precision = value; break;
    case SKIP_PASSES: args->options.skip_passes = value; break;
    case JSON: args->json = true; break;
    case HELP: args->help = true; break;
    default: return apply_ocr_option(key, value, args);
    }
    return DONE;
}

static status parse_options(const command *cmd, int argc, char **argv, arguments *out) {
    struct option names[FLAG_COUNT + 1] = {0}, *name = names;
    char letters[2 * FLAG_COUNT + 1] = "", *letter = letters;
    for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++) {
        if (!(flag->commands & cmd->bit)) continue;
        *name++ = (struct option){flag->name, flag->value ? required_argument : no_argument, NULL,
                                  flag->key};
        if (has_letter(flag)) *letter++ = (char)flag->key;
        if (has_letter(flag) && flag->value) *letter++ = ':';
    }

    argv[0] = "proa"; /* getopt starts its complaints with this */
    for (int key; (key = getopt_long(argc, argv, letters, names, NULL)) != -1;)
        TRY(apply_option(key, optarg, out));
    return DONE;
}

status parse_arguments(const command *cmd, int argc, char **argv, arguments *out) {
    *out = (arguments){.options = PROA_OPTIONS_INIT,
                       .sources = new_array((size_t)argc, sizeof(input_source)),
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
