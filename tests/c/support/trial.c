#include "support/trial.h"

#include "backend/cpu/isa.h"
#include "passes/passes.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *all_passes(void) {
    static char names[512];
    for (size_t i = 0, end = 0; proa_pass_name(i); i++)
        end += (size_t)snprintf(names + end, sizeof names - end, "%s,", proa_pass_name(i));
    return names;
}

trial *trial_build(const recipe *r) {
    trial *t = poisoned(sizeof *t);
    proa_graph *graph = proa_graph_create();
    *t = (trial){.net = {graph, {(uint64_t)r->variant}, r->is_dynamic, .has_reals = r->has_reals},
                 .plan.graph = graph};
    EXPECT(graph, "no graph");
    r->build(&t->net, r->row, r->variant);
    EXPECT(!graph->error.code, "cannot build: %s", graph->error.message);
    return t;
}

trial *trial_compile(const recipe *r, const proa_device *device, const char *skip_passes) {
    trial *t = trial_build(r);
    proa_graph *graph = t->net.graph;
    proa_run_passes(graph, skip_passes, NULL);
    proa_isolate_outputs(graph);
    EXPECT(!proa_plan_create(&t->plan, graph, device), "cannot compile: %s", graph->error.message);
    return t;
}

trial *trial_on_target(const recipe *r, const proa_target *target) {
    trial *t = trial_build(r);
    proa_graph *graph = t->net.graph;
    graph->target = target;
    proa_run_passes(graph, r->skips_on_target, NULL);
    proa_place_updates(graph);
    EXPECT(!proa_plan_create(&t->plan, graph, best_device()), "cannot compile: %s",
           graph->error.message);
    return t;
}

void trial_run(trial *t, int threads) {
    proa_error error;
    proa_context_free(t->context);
    proa_code code = proa_context_from_plan(&t->plan, threads, &t->context, &error);
    EXPECT(!code && t->context, "no context: %s", error.message);
    EXPECT(!proa_run(t->context, t->net.inputs, (size_t)t->net.graph->body.input_count, &error),
           "cannot run: %s", error.message);
}

void trial_free(trial *t) {
    for (int i = 0; i < t->net.graph->body.input_count; i++) free(t->net.inputs[i].data);
    proa_context_free(t->context);
    proa_plan_free(&t->plan);
    free(t);
}

trial *trial_of_reference(const recipe *r) {
    trial *t = trial_compile(r, reference_device(), all_passes());
    trial_run(t, 1);
    return t;
}

static size_t bytes_of(const proa_tensor *tensor) {
    size_t bytes;
    EXPECT(!proa_tensor_bytes(tensor, &bytes, NULL), "an output has a bad shape");
    return bytes;
}

static double difference(float a, float b) {
    if (a == b || (isnan(a) && isnan(b))) return 0;
    return isfinite(a) && isfinite(b) ? fabs((double)a - b) : INFINITY;
}

void expect_same_outputs(const trial *got, const trial *wanted, double tolerance) {
    for (int output = 0; output < wanted->net.graph->body.output_count; output++) {
        const proa_tensor *a = &got->context->outputs[output];
        const proa_tensor *b = &wanted->context->outputs[output];
        EXPECT(a->dtype == b->dtype && a->rank == b->rank &&
                   !memcmp(a->shape, b->shape, sizeof a->shape),
               "output %d has the wrong type", output);
        if (b->dtype != PROA_F32) {
            EXPECT(!bytes_of(b) || !memcmp(a->data, b->data, bytes_of(b)),
                   "on %s, output %d differs", got->plan.store.host->name, output);
            continue;
        }
        const float *x = a->data, *y = b->data;
        size_t count = bytes_of(b) / sizeof(float);
        double scale = 1;
        for (size_t i = 0; i < count; i++)
            if (isfinite(y[i]) && fabsf(y[i]) > scale) scale = fabsf(y[i]);
        for (size_t i = 0; i < count; i++) {
            double error = difference(x[i], y[i]) / scale;
            if (error > tolerance) proa_graph_print(stderr, got->net.graph);
            EXPECT(error <= tolerance, "on %s, element %zu of output %d is %.9g, not %.9g",
                   got->plan.store.host->name, i, output, x[i], y[i]);
        }
    }
}

static void expect_kernel_chosen(const proa_plan *plan, const proa_kernel *kernel) {
    bool is_chosen = false;
    for (const proa_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const proa_op *op = step->node->op;
        bool only_counts = op == &proa_op_iota || op == &proa_op_dims;
        EXPECT(only_counts || step->kernel->run != proa_run_reference, "%s has no fast kernel",
               step->label);
        is_chosen |= step->kernel == kernel;
    }
    EXPECT(is_chosen, "the kernel '%s' was not chosen", kernel->name);
}

static void expect_same_bits_on_threads(trial *t, int threads) {
    proa_context *alone = t->context;
    t->context = NULL;
    proa_isa *isa = t->plan.store.host->context;
    int64_t cache_bytes = isa->cache_bytes;
    isa->cache_bytes = 8 << 10; /* which is too small even for a test's tensors */
    trial_run(t, threads);
    isa->cache_bytes = cache_bytes;
    for (int i = 0; i < t->net.graph->body.output_count; i++) {
        const proa_tensor *output = &alone->outputs[i];
        EXPECT(!memcmp(output->data, t->context->outputs[i].data, bytes_of(output)),
               "on %s, %d threads or a small cache change output %d", t->plan.store.host->name,
               threads, i);
    }
    proa_context_free(alone);
}

void expect_kernel_agrees(const recipe *r, const proa_kernel *kernel, double tolerance) {
    trial *wanted = trial_of_reference(r);
    EACH_DEVICE (device) {
        trial *got = trial_compile(r, device, NULL);
        expect_kernel_chosen(&got->plan, kernel);
        trial_run(got, 1);
        expect_same_outputs(got, wanted, tolerance);
        expect_same_bits_on_threads(got, 3);
        trial_free(got);
    }
    trial_free(wanted);
}

void expect_labels(const proa_graph *graph, const char *wanted) {
    char labels[256] = "";
    FILE *out = fmemopen(labels, sizeof labels - 1, "w");
    PROA_EACH_NODE (node, &graph->body) {
        proa_node_print_label(out, node);
        if (node->next) fputc(' ', out);
    }
    fclose(out);
    assert_string_equal(labels, wanted);
}
