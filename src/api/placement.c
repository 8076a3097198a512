/* Says where each step of a model runs, and why. */
#include "api/model.h"
#include "base/json.h"
#include "base/text.h"

typedef struct tally {
    int steps[PROA_SIDES], uploads, downloads, layout_changes;
} tally;

static bool is_transfer(const proa_step *step) {
    return step->node->op == &proa_op_transfer;
}

static bool is_upload(const proa_plan *plan, const proa_step *step) {
    return is_transfer(step) && proa_side_of(plan, step->node->results[0]) == PROA_DEVICE;
}

static tally count_steps(const proa_plan *plan) {
    tally t = {0};
    for (const proa_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
        if (is_transfer(step))
            ++*(is_upload(plan, step) ? &t.uploads : &t.downloads);
        else if (step->node->op == &proa_op_copy)
            t.layout_changes++;
        else
            t.steps[step->side]++;
    return t;
}

static const char *place_of(const proa_plan *plan, const proa_step *step) {
    if (is_transfer(step)) return is_upload(plan, step) ? "to device" : "to host";
    return plan->places[step->side]->driver.name;
}

static const char *kernel_of(const proa_step *step) {
    return step->kernel ? step->kernel->name : "control";
}

static int count_streams(const proa_plan *plan) {
    return proa_has_streams(plan) || plan->exchange_lane ? plan->lane_count - 1 : 0;
}

/* NULL for a step that is on none. */
static const char *stream_of(const proa_plan *plan, const proa_step *step) {
    return count_streams(plan) && step->lane != PROA_HOST ? plan->lanes[step->lane].name : NULL;
}

static void print_events(FILE *out, const proa_plan *plan, const proa_step *step) {
    fputs("  [", out);
    proa_print_escaped(out, plan->lanes[step->lane].name);
    for (int i = 0; i < step->waits.count; i++)
        fprintf(out, "%s e%d", i ? "" : ", after", step->waits.items[i]);
    if (step->event >= 0) fprintf(out, ", records e%d", step->event);
    fputc(']', out);
}

static void print_table(FILE *out, const proa_model *model) {
    const proa_plan *plan = &model->plan;
    tally t = count_steps(plan);
    fprintf(out, "%-10s %-28s %-12s %s\n", "place", "op", "kernel", "from");
    for (const proa_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const char *why = step->node->why;
        fprintf(out, "%-10s %-28s %-12s ", place_of(plan, step), step->label, kernel_of(step));
        proa_print_escaped(out, step->node->origin);
        if (why) fprintf(out, ": %s", why);
        if (stream_of(plan, step) || step->waits.count) print_events(out, plan, step);
        fputc('\n', out);
    }
    fprintf(out, "\nops      %d on %s", t.steps[PROA_HOST], plan->places[PROA_HOST]->name);
    if (!plan->places[PROA_DEVICE]) {
        fputc('\n', out);
        return;
    }
    fprintf(out, ", %d on %s\n", t.steps[PROA_DEVICE], plan->places[PROA_DEVICE]->name);
    fprintf(out, "copies   %d to the device, %d to the host, %d to change a layout\n", t.uploads,
            t.downloads, t.layout_changes);
    fprintf(out, "events   %d, among %d streams\n", plan->event_count, count_streams(plan));
    fprintf(out, "weights  %.2f MB on the device\n", (double)plan->store.weights_size / 1e6);
}

static json_t *describe_step(const proa_plan *plan, const proa_step *step) {
    return json_pack("{s:s, s:s, s:s, s:s, s:o, s:s?, s:o}", "place", place_of(plan, step), "op",
                     step->label, "kernel", kernel_of(step), "dtype",
                     proa_dtype_name(step->node->results[0]->type.dtype), "from",
                     proa_json_text(step->node->origin), "why", step->node->why, "stream",
                     proa_json_text(stream_of(plan, step)));
}

static proa_code print_json(FILE *out, const proa_model *model, proa_error *error) {
    const proa_plan *plan = &model->plan;
    tally t = count_steps(plan);
    json_t *steps = json_array();
    for (int i = 0; i < plan->step_count; i++)
        steps = proa_json_appended(steps, describe_step(plan, &plan->steps[i]));
    json_t *root = json_pack(
        "{s:o, s:i, s:i, s:i, s:i, s:i, s:i, s:i, s:I, s:o}", "device",
        proa_json_text(proa_model_device(model)), "host_ops", t.steps[PROA_HOST], "device_ops",
        t.steps[PROA_DEVICE], "uploads", t.uploads, "downloads", t.downloads, "layout_changes",
        t.layout_changes, "streams", count_streams(plan), "events", plan->event_count,
        "weight_bytes", (json_int_t)plan->store.weights_size, "steps", steps);
    return proa_json_print(out, root, error);
}

proa_code proa_model_placement(const proa_model *model, bool as_json, char **out_text,
                               proa_error *error) {
    error = PROA_ERROR_OR_SPARE(error);
    proa_text text;
    proa_code code = proa_text_start(&text, error);
    if (!code && as_json) code = print_json(text.out, model, error);
    if (!code && !as_json) print_table(text.out, model);
    return proa_text_finish(&text, code, out_text, error);
}
