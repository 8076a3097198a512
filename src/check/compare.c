/* Values are matched by the ids that they had before any pass. In a loop, the first turn counts. */
#include "check/compare.h"

#include "api/model.h"
#include "base/numbers.h"
#include "check/guarded.h"
#include "exec/context.h"
#include "graph/partition.h"

#include <float.h>
#include <inttypes.h>
#include <stdlib.h>

typedef struct subject {
    proa_platform platform;
    proa_plan plan;
    proa_value **originals; /* by id */
    int original_count;
} subject;

typedef struct session {
    proa_comparison *comparison;
    proa_heap heap;
    subject cpu, device;
    int *counterparts;     /* of the device's values, by id: an id on the CPU, or -1 */
    proa_tensor *expected; /* by id on the CPU; a dtype of PROA_DTYPE_COUNT marks what is wanted */
    proa_error difference; /* that the step in hand has shown */
} session;

/* ---- Comparing tensors ---- */

static double tolerance_for(proa_dtype dtype, double tolerance) {
    if (!tolerance || !proa_is_float(dtype)) return 0;
    return dtype == PROA_F64 ? tolerance * 1e-5
                             : fmax(tolerance, dtype == PROA_F16    ? 0x1p-9
                                               : dtype == PROA_BF16 ? 0x1p-6
                                                                    : 0);
}

static proa_code compare_tensors(const proa_comparison *how, const proa_tensor *got,
                                 const proa_tensor *wanted, proa_error *error) {
    if (memcmp(got->shape, wanted->shape, (size_t)got->rank * sizeof(int64_t)) != 0)
        return proa_fail(error, PROA_DEVICE_ERROR, "its shape differs");
    size_t bytes;
    PROA_TRY(proa_tensor_bytes(wanted, &bytes, error));
    proa_dtype dtype = proa_part_dtype(wanted->dtype);
    size_t width = proa_dtype_size(dtype);
    int64_t count = (int64_t)(bytes / width);
    double tolerance = tolerance_for(dtype, how->tolerance), mean = 0, largest = 0;
    for (int64_t i = 0; tolerance && i < count; i++) {
        double size = fabs(proa_real_at(dtype, wanted->data, i));
        if (isfinite(size)) mean += size / (double)count, largest = fmax(largest, size);
    }
    for (int64_t i = 0; i < count; i++) {
        if (!memcmp((char *)got->data + i * width, (char *)wanted->data + i * width, width))
            continue;
        double a = proa_real_at(dtype, got->data, i), b = proa_real_at(dtype, wanted->data, i);
        double scale = how->is_strict ? fabs(b) + fmin(mean, 1e3) : largest;
        bool is_near =
            isfinite(b) ? fabs(a - b) <= tolerance * scale + FLT_MIN : isnan(a) && isnan(b);
        if (!tolerance || !is_near)
            return proa_fail(error, PROA_DEVICE_ERROR,
                             "element %" PRId64 " of %" PRId64 " is %.9g, and should be %.9g", i,
                             count, a, b);
    }
    return PROA_OK;
}

/* ---- Watching steps ---- */

static void keep_expected(void *user, const proa_value *value, proa_tensor tensor) {
    proa_tensor *expected = &((session *)user)->expected[value->id];
    if (expected->dtype == PROA_DTYPE_COUNT)
        *expected = tensor;
    else
        free(tensor.data);
}

static void compare_with_expected(void *user, const proa_value *value, proa_tensor tensor) {
    session *s = user;
    int id = s->counterparts[value->id];
    if (id >= 0 && s->expected[id].data && !s->difference.code) {
        compare_tensors(s->comparison, &tensor, &s->expected[id], &s->difference);
        s->comparison->compared_count++;
        s->counterparts[value->id] = -1;
    }
    free(tensor.data);
}

typedef struct watch {
    session *session;
    const proa_plan *plan;
    proa_step step; /* as it was planned */
} watch;

static void run_watched(const proa_launch *launch) {
    const watch *w = launch->state;
    session *s = w->session;
    proa_result_viewer *view = w->plan == &s->cpu.plan ? keep_expected : compare_with_expected;
    proa_error error;
    if (!proa_launch_guarded(w->plan, &w->step, *launch, view, s, &error)) error = s->difference;
    if (!error.code) return;
    proa_wrap(&error, "%s, by the kernel '%s' of %s", w->step.label, w->step.kernel->name,
              w->plan->places[w->step.side]->name);
    proa_launch_raise(launch, &error);
}

static proa_code run(session *s, subject *who, proa_error *error) {
    static const proa_kernel watcher = {.name = "watched", .run = run_watched};
    proa_plan *plan = &who->plan;
    watch *watches = PROA_NEW(&s->heap, watch, (size_t)plan->step_count);
    if (!watches) return proa_fail_memory(error);
    for (int i = 0; i < plan->step_count; i++) {
        if (!plan->steps[i].kernel) continue;
        watches[i] = (watch){s, plan, plan->steps[i]};
        plan->steps[i].kernel = &watcher;
        plan->steps[i].state = &watches[i];
    }
    proa_context *context;
    PROA_TRY(proa_context_from_plan(plan, who->platform.threads, &context, error));
    proa_code code = proa_run(context, s->comparison->inputs, s->comparison->input_count, error);
    proa_context_free(context);
    for (int i = 0; i < plan->step_count; i++)
        if (plan->steps[i].kernel) plan->steps[i] = watches[i].step;
    return code;
}

/* ---- Compiling ---- */

static void list_values(subject *who, const proa_region *region) {
    PROA_EACH_NODE (node, region) {
        for (int i = 0; i < node->result_count && node->op != &proa_op_read_dims; i++)
            who->originals[node->results[i]->id] = node->results[i];
        for (int i = 0; i < node->region_count; i++) list_values(who, node->regions[i]);
    }
}

static proa_code compile(session *s, subject *who, const char *last_pass, proa_error *error) {
    PROA_TRY(proa_start_graph(&who->platform, &who->plan.graph, error));
    proa_graph *graph = who->plan.graph;
    if (s->comparison->build(s->comparison->user, graph, error))
        return proa_blame_budget(&graph->budget, error);
    who->original_count = graph->value_count;
    if (!(who->originals = PROA_NEW(&s->heap, proa_value *, (size_t)graph->value_count)))
        return proa_fail_memory(error);
    list_values(who, &graph->body);
    proa_lower(&who->plan, &who->platform, last_pass);
    *error = graph->error;
    return proa_blame_budget(&graph->budget, error);
}

static proa_code compile_for_cpu(session *s, proa_error *error) {
    static const proa_kernel *const no_kernels[] = {NULL};
    proa_options options = PROA_OPTIONS_INIT;
    options.skip_passes = "fuse"; /* so that every layer's result is stored */
    options.threads = s->comparison->options->threads;
    options.max_memory = s->comparison->options->max_memory;
    options.timeout = s->comparison->options->timeout;
    PROA_TRY(proa_platform_open(&s->cpu.platform, &options, error));
    if (s->comparison->is_strict) s->cpu.platform.host.traits.kernels = no_kernels;
    return compile(s, &s->cpu, s->comparison->is_strict ? "import" : NULL, error);
}

static proa_code compile_for_device(session *s, proa_error *error) {
    proa_options options = *s->comparison->options;
    options.inputs_on_device = options.outputs_on_device = false;
    PROA_TRY(proa_platform_open(&s->device.platform, &options, error));
    proa_platform *platform = &s->device.platform;
    if (s->comparison->kernels)
        (platform->target.device ? &platform->device : &platform->host)->traits.kernels =
            s->comparison->kernels;
    return compile(s, &s->device, NULL, error);
}

/* ---- Matching values ---- */

static int final_id(const proa_value *value) {
    while (value->replacement) value = value->replacement;
    return value->id;
}

static proa_code match_values(session *s, proa_error *error) {
    size_t count = (size_t)s->device.plan.graph->value_count;
    s->counterparts = PROA_NEW(&s->heap, int, count);
    s->expected = PROA_NEW(&s->heap, proa_tensor, (size_t)s->cpu.plan.graph->value_count);
    if (!s->counterparts || !s->expected) return proa_fail_memory(error);
    memset(s->counterparts, -1, count * sizeof(int));
    for (int id = 0; id < s->device.original_count; id++)
        if (s->device.originals[id])
            s->counterparts[final_id(s->device.originals[id])] = final_id(s->cpu.originals[id]);

    const proa_plan *plan = &s->device.plan;
    const proa_target *target = &s->device.platform.target;
    for (const proa_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const proa_node *node = step->node;
        if (node->op == &proa_op_copy || node->op == &proa_op_transfer)
            s->counterparts[node->results[0]->id] = s->counterparts[node->operands[0]->id];
        for (int i = 0; i < node->result_count; i++) {
            int id = s->counterparts[node->results[i]->id];
            if (id >= 0) s->expected[id].dtype = PROA_DTYPE_COUNT;
        }
        bool is_checked = target->engine ? node->op == &proa_op_engine
                                         : step->side == PROA_DEVICE || !target->device;
        if (!step->kernel || !is_checked || node->op == &proa_op_transfer) continue;
        s->comparison->step_count++;
        if (s->comparison->see_step)
            s->comparison->see_step(s->comparison->user, node, step->kernel);
    }
    return PROA_OK;
}

static bool uses_kernel(const proa_plan *plan, const proa_kernel *kernel) {
    for (int i = 0; i < plan->step_count; i++)
        if (plan->steps[i].kernel == kernel) return true;
    return false;
}

static proa_code compare(session *s, proa_error *error) {
    proa_error *fault = &s->comparison->fault;
    PROA_TRY(compile_for_cpu(s, error));
    if (compile_for_device(s, fault)) return PROA_OK;
    if (s->comparison->kernels && !uses_kernel(&s->device.plan, *s->comparison->kernels))
        return PROA_OK;
    PROA_TRY(match_values(s, error));
    PROA_TRY(run(s, &s->cpu, error));
    if (!run(s, &s->device, fault)) fault->code = PROA_OK;
    return PROA_OK;
}

proa_code proa_compare(proa_comparison *comparison, proa_error *error) {
    session s = {comparison};
    comparison->compared_count = comparison->step_count = 0;
    proa_code code = compare(&s, error);
    for (int id = 0; s.expected && id < s.cpu.plan.graph->value_count; id++)
        free(s.expected[id].data);
    for (subject *who = &s.cpu; who; who = who == &s.cpu ? &s.device : NULL) {
        proa_plan_free(&who->plan);
        proa_platform_close(&who->platform);
    }
    proa_heap_free(&s.heap);
    return code;
}
