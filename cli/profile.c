#include "profile.h"

#include <stdlib.h>
#include <string.h>

void profile_capture(profile *p, const proa_context *context) {
    proa_layer layer;
    size_t count = 0;
    while (proa_context_layer(context, count, &layer)) count++;
    free(p->layers);
    *p = (profile){new_array(count, sizeof layer), count};
    for (size_t i = 0; i < count; i++) proa_context_layer(context, i, &p->layers[i]);
}

/* ---- Sums and rates -------------------------------------------------------------------------- */

static void add_cost(proa_layer *sum, const proa_layer *layer) {
    sum->duration_ns += layer->duration_ns;
    sum->flops += layer->flops;
    sum->bytes += layer->bytes;
}

static proa_layer total_cost(const profile *p) {
    proa_layer total = {0};
    for (size_t i = 0; i < p->count; i++) add_cost(&total, &p->layers[i]);
    return total;
}

static int slowest_first(const void *left, const void *right) {
    const proa_layer *a = left, *b = right;
    return (a->duration_ns < b->duration_ns) - (a->duration_ns > b->duration_ns);
}

static profile sum_by_kernel(const profile *p) {
    profile sums = {new_array(p->count, sizeof *sums.layers), 0};
    for (const proa_layer *layer = p->layers; layer < p->layers + p->count; layer++) {
        size_t i = 0;
        while (i < sums.count && strcmp(sums.layers[i].kernel, layer->kernel) != 0) i++;
        if (i == sums.count) sums.layers[sums.count++].kernel = layer->kernel;
        add_cost(&sums.layers[i], layer);
    }
    qsort(sums.layers, sums.count, sizeof *sums.layers, slowest_first);
    return sums;
}

/* So much a nanosecond is so many billions a second. A coarse clock can give no time at all. */
static double per_ns(double amount, const proa_layer *layer) {
    return layer->duration_ns ? amount / (double)layer->duration_ns : 0;
}

static double milliseconds(const proa_layer *layer) {
    return (double)layer->duration_ns / 1e6;
}

static double share_of(const proa_layer *total, const proa_layer *layer) {
    return per_ns((double)layer->duration_ns, total);
}

/* ---- The table ------------------------------------------------------------------------------- */

#define COST_HEADINGS "       ms   share  GFLOP/s     GB/s  "

static void print_cost(const proa_layer *layer, const proa_layer *total) {
    printf("%9.3f %6.1f%% %8.1f %8.1f  ", milliseconds(layer), 100 * share_of(total, layer),
           per_ns(layer->flops, layer), per_ns(layer->bytes, layer));
}

static shape_text output_shape(const proa_layer *layer) {
    return format_shape(layer->output.rank, layer->output.shape);
}

static int widen(int width, const char *text) {
    int length = (int)strlen(text);
    return length > width ? length : width;
}

static void print_layers(const profile *p, const proa_layer *total) {
    const proa_layer *end = p->layers + p->count;
    int name = widen(0, "layer"), kernel = widen(0, "kernel"), output = widen(0, "output");
    for (const proa_layer *layer = p->layers; layer < end; layer++) {
        name = widen(name, layer->name);
        kernel = widen(kernel, layer->kernel);
        output = widen(output, output_shape(layer).text);
    }
    printf("\n" COST_HEADINGS "%-*s  %-*s  %-*s  op\n", name, "layer", kernel, "kernel", output,
           "output");
    for (const proa_layer *layer = p->layers; layer < end; layer++) {
        print_cost(layer, total);
        printf("%-*s  %-*s  %-*s  %s\n", name, layer->name, kernel, layer->kernel, output,
               output_shape(layer).text, layer->op);
    }
}

static void print_kernels(const profile *p, const proa_layer *total) {
    profile sums = sum_by_kernel(p);
    puts("\n" COST_HEADINGS "kernel");
    for (size_t i = 0; i < sums.count; i++) {
        print_cost(&sums.layers[i], total);
        puts(sums.layers[i].kernel);
    }
    free(sums.layers);
}

void profile_print(const profile *p) {
    proa_layer total = total_cost(p);
    print_layers(p, &total);
    print_kernels(p, &total);
    print_cost(&total, &total);
    printf("total: %zu layers, %.3f GFLOP\n", p->count, total.flops / 1e9);
}

/* ---- JSON ------------------------------------------------------------------------------------ */

static json_t *layer_json(const proa_layer *layer, const proa_layer *total) {
    json_t *object = tensor_json(layer->name, &layer->output);
    object = with_field(object, "op", json_string(layer->op));
    object = with_field(object, "kernel", json_string(layer->kernel));
    object = with_field(object, "ms", json_real(milliseconds(layer)));
    object = with_field(object, "share", json_real(share_of(total, layer)));
    object = with_field(object, "gflop_per_s", json_real(per_ns(layer->flops, layer)));
    return with_field(object, "gb_per_s", json_real(per_ns(layer->bytes, layer)));
}

json_t *profile_json(const profile *p) {
    proa_layer total = total_cost(p);
    json_t *layers = json_array();
    for (size_t i = 0; i < p->count; i++)
        layers = with_item(layers, layer_json(&p->layers[i], &total));
    return layers;
}

json_t *profile_trace(const profile *p) {
    proa_layer total = total_cost(p);
    json_t *events = json_array();
    for (const proa_layer *layer = p->layers; layer < p->layers + p->count; layer++) {
        json_t *event = json_pack("{s:s, s:s, s:s, s:i, s:i}", "ph", "X", "name", layer->op, "cat",
                                  layer->kernel, "pid", 1, "tid", 1);
        event = with_field(event, "ts", json_real((double)layer->start_ns / 1e3));
        event = with_field(event, "dur", json_real((double)layer->duration_ns / 1e3));
        events = with_item(events, with_field(event, "args", layer_json(layer, &total)));
    }
    return json_pack("{s:o}", "traceEvents", events);
}
