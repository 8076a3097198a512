#include "arguments.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_RUNS = 10000000 };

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
    DEVICE,
    ENGINE,
    PLACEMENT,
    CPU_OPS,
    THREADS,
    PRECISION,
    SKIP_PASSES,
    JSON
};

enum { LOADING = RUN | BENCH | INSPECT, ANY = LOADING | PULL };

static const struct flag {
    int key, commands;
    const char *name, *value, *help;
} flags[] = {
    {INPUT, RUN | BENCH, "input", "[NAME=]FILE", "an input, as a .npy file; repeat for each"},
    {OUTPUT, RUN, "output", "FOLDER", "where to write the outputs, as <output name>.npy"},
    {SHAPE, BENCH, "shape", "[NAME=]DIMS", "make up an input of this shape, such as x=1,3,64,64"},
    {RUNS, BENCH, "runs", "N", "how many runs to time (default: about a second's worth)"},
    {PROFILE, BENCH, "profile", NULL, "also time each layer"},
    {TRACE, BENCH, "trace", "FILE", "write the layers of one run as a Perfetto trace"},
    {GRAPH, INSPECT, "graph", NULL, "print the compiled graph as text"},
    {AFTER, INSPECT, "after", "PASS", "print the graph as it is after 'import' or a pass"},
    {DOT, INSPECT, "dot", NULL, "print the graph for Graphviz"},
    {DEVICE, LOADING, "device", "NAME", "where to run (default: cpu); 'proa devices' lists them"},
    {ENGINE, LOADING, "engine", "NAME", "give this engine the subgraphs that it can take"},
    {PLACEMENT, LOADING, "placement", "MODE",
     "auto (default), device to send all it can take, or strict"},
    {CPU_OPS, LOADING, "cpu-ops", "A,B", "keep these ops on the CPU"},
    {THREADS, LOADING, "threads", "N", "most threads in a run (default: the CPUs available)"},
    {PRECISION, LOADING, "precision", "MODE",
     "fp32 (default), or fast to allow narrower arithmetic"},
    {SKIP_PASSES, LOADING, "skip-passes", "A,B", "leave these passes out, to find a fault"},
    {JSON, ANY, "json", NULL, "print the result as JSON"},
    {HELP, ANY, "help", NULL, "print this help"},
};

enum { FLAG_COUNT = sizeof flags / sizeof *flags };

static bool has_letter(const struct flag *flag) {
    return flag->key <= UCHAR_MAX;
}

void print_command_help(const command *cmd) {
    printf("usage: proa %s %s [OPTION...]\n\n%s.\n", cmd->name, cmd->usage, cmd->summary);
    if (cmd->bit & LOADING)
        puts("MODEL is a model's folder, its program file (.json, .pdmodel or .onnx),\n"
             "or hf:OWNER/NAME[@REVISION][/FILE] for one on the Hugging Face hub.");
    else
        puts("It honours HF_ENDPOINT, HF_TOKEN, HF_HUB_OFFLINE and https_proxy.\n"
             "Models are kept in $PROA_CACHE, or else ~/.cache/proa.");
    puts("\noptions:");
    for (const struct flag *flag = flags; flag < flags + FLAG_COUNT; flag++) {
        if (!(flag->commands & cmd->bit)) continue;
        int width = has_letter(flag) ? printf("  -%c, ", flag->key) : printf("      ");
        width += printf("--%s %s", flag->name, flag->value ? flag->value : "");
        printf("%*s%s\n", 28 - width, "", flag->help);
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

static status apply_option(int key, char *value, arguments *args) {
    switch (key) {
    case INPUT:
    case SHAPE: return add_source(key, value, args);
    case RUNS: return parse_count("--runs", value, MAX_RUNS, &args->runs);
    case THREADS: return parse_count("--threads", value, PROA_MAX_THREADS, &args->options.threads);
    case OUTPUT: args->output_folder = value; break;
    case PROFILE: args->profile = true; break;
    case TRACE: args->trace_file = value; break;
    case GRAPH: args->graph = true; break;
    case AFTER: args->after = value; break;
    case DOT: args->dot = true; break;
    case DEVICE: args->options.device = value; break;
    case ENGINE: args->options.engine = value; break;
    case PLACEMENT: args->options.placement = value; break;
    case CPU_OPS: args->options.cpu_ops = value; break;
    case PRECISION: args->options.precision = value; break;
    case SKIP_PASSES: args->options.skip_passes = value; break;
    case JSON: args->json = true; break;
    case HELP: args->help = true; break;
    default: return MISUSED; /* getopt has said why */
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
                       .sources = new_array((size_t)argc, sizeof(input_source))};
    TRY(parse_options(cmd, argc, argv, out));
    if (out->help) return DONE;
    if (optind == argc) return MISUSE("%s needs a MODEL", cmd->name);
    if (optind + 1 < argc)
        return MISUSE("%s takes one MODEL, but was also given '%s'", cmd->name, argv[optind + 1]);
    out->model = argv[optind];
    return DONE;
}
