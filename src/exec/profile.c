/* Describes the layers of the last run, and predicts a run on more cores. */
#include "base/rehearsal.h"
#include "base/system.h"
#include "exec/context.h"

#include <proa/forecast.h>
#include <string.h>

void proa_context_set_profiling(proa_context *context, bool on) {
    context->is_profiling = on;
}

bool proa_context_layer(const proa_context *context, size_t index, proa_layer *out_layer) {
    if (!context->has_timings || index >= (size_t)context->plan->step_count) return false;
    const proa_step *step = &context->plan->steps[index];
    const proa_node *node = step->node;
    proa_launch launch = proa_bind_step(context, step);
    const proa_array *result = launch.results;
    *out_layer = (proa_layer){.name = node->origin,
                              .op = step->label,
                              .kernel = step->kernel ? step->kernel->name : "control",
                              .output = {.dtype = result->dtype, .rank = result->rank},
                              .start_ns = context->timings[index].start_ns,
                              .duration_ns = context->timings[index].duration_ns};
    memcpy(out_layer->output.shape, result->shape, (size_t)result->rank * sizeof(int64_t));
    double launches = step->kernel ? (double)context->timings[index].launches : 0;
    if (!launches) return true;
    double count = launches * (double)proa_array_count(result);
    if (count && node->op->flops_per_element)
        out_layer->flops = count * node->op->flops_per_element(&launch);
    for (const proa_array *array = launch.operands; array < result + node->result_count; array++)
        out_layer->bytes +=
            launches * (double)proa_array_count(array) * (double)proa_dtype_size(array->dtype);
    return true;
}

proa_code proa_forecast_run(proa_context *context, int cores, const proa_tensor *inputs,
                            size_t input_count, proa_forecast *out_forecast, proa_error *error) {
    int threads = context->threads;
    proa_context_set_threads(context, cores);
    proa_rehearsal rehearsal = {0};
    proa_current_rehearsal = &rehearsal;
    int64_t start = proa_now_ns();
    proa_code code = proa_run(context, inputs, input_count, error);
    int64_t spent = proa_now_ns() - start;
    proa_current_rehearsal = NULL;
    proa_context_set_threads(context, threads);
    *out_forecast = (proa_forecast){rehearsal.barriers, spent - rehearsal.shared_ns,
                                    spent - rehearsal.saved_ns};
    return code;
}
