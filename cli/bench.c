/* proa bench: measures how long a model takes to load and to run, and the memory that it needs. */
#include "commands.h"
#include "scaling.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* With no --runs, runs go on for this long, within these counts. */
enum { DEFAULT_MS = 1000, FEWEST_RUNS = 5, MOST_RUNS = 100000 };

typedef struct measures {
    double first_ms, min_ms, median_ms;
    int runs;
    double peak_mb, working_mb;
    profile fastest;
    bool has_limits; /* and a forecast */
    machine machine;
    scaling scaling;
} measures;

static int ascending(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static status time_runs(session *s, int asked, measures *m) {
    int fewest = asked ? asked : FEWEST_RUNS, most = asked ? asked : MOST_RUNS, count = 0;
    double *times = new_array((size_t)most, sizeof *times), spent = 0;
    status result = DONE;
    while (!result && count < most && (count < fewest || spent < DEFAULT_MS)) {
        result = session_run(s);
        spent += times[count++] = s->run_ms;
    }
    qsort(times, (size_t)count, sizeof *times, ascending);
    m->runs = count;
    m->min_ms = times[0];
    m->median_ms = (times[(count - 1) / 2] + times[count / 2]) / 2;
    free(times);
    return result;
}

/* Profiling has runs of its own, so that its clock readings stay out of the times above. */
static status profile_runs(session *s, measures *m) {
    proa_context_set_profiling(s->context, true);
    double best_ms = INFINITY;
    for (int i = 0; i < m->runs; i++) {
        TRY(session_run(s));
        if (s->run_ms >= best_ms) continue;
        best_ms = s->run_ms;
        profile_capture(&m->fastest, s->context);
    }
    return DONE;
}

/* Zero if the system does not say. getrusage will not do: it counts the program that ran before
 * exec too, such as a large Python parent. */
static double peak_resident_mb(void) {
    FILE *file = fopen("/proc/self/status", "r");
    if (!file) return 0;
    const char *key = "VmHWM:";
    char line[256];
    double kib = 0;
    while (fgets(line, sizeof line, file))
        if (strncmp(line, key, strlen(key)) == 0) kib = strtod(line + strlen(key), NULL);
    fclose(file);
    return kib * 1024 / 1e6;
}

/* Another device, or an engine, has limits and threads of its own. */
static bool is_plain_cpu(const session *s, const arguments *args) {
    return strncmp(proa_model_device(s->model), "cpu", 3) == 0 && !args->options.engine;
}

static status find_limits(session *s, const arguments *args, measures *m) {
    TRY(measure_machine(&args->options, &m->machine));
    profile_set_limits(&m->fastest, &m->machine);
    m->has_limits = true;
    return forecast_scaling(s, m->runs, &m->scaling);
}

static status measure(session *s, const arguments *args, measures *m) {
    TRY(session_run(s));
    m->first_ms = s->run_ms;
    TRY(time_runs(s, args->runs, m));
    m->peak_mb = peak_resident_mb();
    m->working_mb = (double)proa_context_memory(s->context) / 1e6;
    if (args->profile || args->trace_file) TRY(profile_runs(s, m));
    return args->profile && is_plain_cpu(s, args) ? find_limits(s, args, m) : DONE;
}

static void print_measures(const session *s, const measures *m) {
    printf("device       %s\n", proa_model_device(s->model));
    printf("threads      %d\n", proa_model_threads(s->model));
    for (size_t i = 0; i < s->input_count; i++) {
        fputs("input        ", stdout);
        print_tensor(proa_model_input(s->model, i)->name, &s->inputs[i]);
        putchar('\n');
    }
    printf("load         %.3f ms\n", s->load_ms);
    printf("first run    %.3f ms\n", m->first_ms);
    printf("run          %.3f ms min, %.3f ms median of %d\n", m->min_ms, m->median_ms, m->runs);
    printf("memory       %.1f MB peak resident, %.1f MB working\n", m->peak_mb, m->working_mb);
    if (m->has_limits) printf("limit        %.1f GFLOP/s\n", m->machine.gflop_per_s);
}

static json_t *measures_json(const session *s, const measures *m) {
    json_t *inputs = json_array();
    for (size_t i = 0; i < s->input_count; i++)
        inputs = with_item(inputs, tensor_json(proa_model_input(s->model, i)->name, &s->inputs[i]));
    return json_pack("{s:s, s:i, s:o, s:f, s:f, s:f, s:f, s:i, s:f, s:f}", "device",
                     proa_model_device(s->model), "threads", proa_model_threads(s->model), "inputs",
                     inputs, "load_ms", s->load_ms, "first_ms", m->first_ms, "min_ms", m->min_ms,
                     "median_ms", m->median_ms, "runs", m->runs, "peak_mb", m->peak_mb,
                     "working_mb", m->working_mb);
}

static status report(const session *s, const arguments *args, const measures *m) {
    if (args->trace_file) TRY(write_json(profile_trace(&m->fastest), args->trace_file));
    if (args->json) {
        json_t *result = measures_json(s, m);
        if (args->profile) result = with_field(result, "layers", profile_json(&m->fastest));
        if (m->has_limits) {
            result = with_field(result, "limit_gflop_per_s", json_real(m->machine.gflop_per_s));
            result = with_field(result, "scaling", scaling_json(&m->scaling));
        }
        return write_json(result, NULL);
    }
    print_measures(s, m);
    if (args->profile) profile_print(&m->fastest);
    if (m->has_limits) scaling_print(&m->scaling);
    return DONE;
}

static status measure_and_report(session *s, const arguments *args) {
    measures m = {0};
    status result = measure(s, args, &m);
    if (!result) result = report(s, args, &m);
    profile_free(&m.fastest);
    scaling_free(&m.scaling);
    return result;
}

status bench_command(const arguments *args) {
    return with_session(args, MAKE_UP_MISSING, measure_and_report);
}
