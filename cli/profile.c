#include "profile.h"

#include <stdlib.h>
#include <string.h>

void profile_capture(profile *p, const proa_context *context) {
    proa_layer layer;
    size_t count = 0;
    while (proa_context_layer(context, count, &layer)) count++;
    profile_free(p);
    *p = (profile){new_array(count, sizeof *p->rows), count};
    for (size_t i = 0; i < count; i++) proa_context_layer(context, i, &p->rows[i].layer);
}

void profile_free(profile *p) {
    free(p->rows);
}

#define EACH_ROW(row, p)                                                                           \
    for (profiled_layer *row = (p)->rows; (row) < (p)->rows + (p)->count; (row)++)

void profile_set_limits(profile *p, machine *m) {
    EACH_ROW (row, p) {
        bool is_compute;
        row->least_ns = least_ns(m, &row->layer, &is_compute);
        if (row->least_ns) row->bound = is_compute ? "compute" : "memory";
    }
}

/* ---- Sums and rates -------------------------------------------------------------------------- */

static void add_cost(profiled_layer *sum, const profiled_layer *row) {
    sum->layer.duration_ns += row->layer.duration_ns;
    sum->layer.flops += row->layer.flops;
    sum->layer.bytes += row->layer.bytes;
    sum->least_ns += row->least_ns;
}

static profiled_layer total_cost(const profile *p) {
    profiled_layer total = {0};
    EACH_ROW (row, p) add_cost(&total, row);
    return total;
}

static int slowest_first(const void *left, const void *right) {
    int64_t a = ((const profiled_layer *)left)->layer.duration_ns;
    int64_t b = ((const profiled_layer *)right)->layer.duration_ns;
    return (a < b) - (a > b);
}

static profile sum_by_kernel(const profile *p) {
    profile sums = {new_array(p->count, sizeof *sums.rows), 0};
    EACH_ROW (row, p) {
        size_t i = 0;
        while (i < sums.count && strcmp(sums.rows[i].layer.kernel, row->layer.kernel) != 0) i++;
        if (i == sums.count) sums.rows[sums.count++].layer.kernel = row->layer.kernel;
        add_cost(&sums.rows[i], row);
    }
    qsort(sums.rows, sums.count, sizeof *sums.rows, slowest_first);
    return sums;
}

/* So much a nanosecond is so many billions a second. A coarse clock can give no time at all. */
static double per_ns(double amount, const proa_layer *layer) {
    return layer->duration_ns ? amount / (double)layer->duration_ns : 0;
}

static double milliseconds(const proa_layer *layer) {
    return (double)layer->duration_ns / 1e6;
}

static double share_of(const profiled_layer *total, const proa_layer *layer) {
    return per_ns((double)layer->duration_ns, &total->layer);
}

/* ---- The table ------------------------------------------------------------------------------- */

#define COST_HEADINGS "       ms   share  GFLOP/s     GB/s  of limit       "

static void print_cost(const profiled_layer *row, const profiled_layer *total) {
    const proa_layer *layer = &row->layer;
    printf("%9.3f %6.1f%% %8.1f %8.1f  ", milliseconds(layer), 100 * share_of(total, layer),
           per_ns(layer->flops, layer), per_ns(layer->bytes, layer));
    if (row->least_ns)
        printf("%4.0f%% %-7s  ", 100 * per_ns(row->least_ns, layer), row->bound ? row->bound : "");
    else
        printf("%5s %7s  ", "-", "");
}

static shape_text output_shape(const proa_layer *layer) {
    return format_shape(layer->output.rank, layer->output.shape);
}

static int widen(int width, const char *text) {
    int length = (int)strlen(text);
    return length > width ? length : width;
}

static void print_layers(const profile *p, const profiled_layer *total) {
    int name = widen(0, "layer"), kernel = widen(0, "kernel"), output = widen(0, "output");
    EACH_ROW (row, p) {
        name = widen(name, row->layer.name);
        kernel = widen(kernel, row->layer.kernel);
        output = widen(output, output_shape(&row->layer).text);
    }
    printf("\n" COST_HEADINGS "%-*s  %-*s  %-*s  op\n", name, "layer", kernel, "kernel", output,
           "output");
    EACH_ROW (row, p) {
        const proa_layer *layer = &row->layer;
        print_cost(row, total);
        printf("%-*s  %-*s  %-*s  %s\n", name, layer->name, kernel, layer->kernel, output,
               output_shape(layer).text, layer->op);
    }
}

static void print_kernels(const profile *p, const profiled_layer *total) {
    profile sums = sum_by_kernel(p);
    puts("\n" COST_HEADINGS "kernel");
    EACH_ROW (sum, &sums) {
        print_cost(sum, total);
        puts(sum->layer.kernel);
    }
    profile_free(&sums);
}

void profile_print(const profile *p) {
    profiled_layer total = total_cost(p);
    print_layers(p, &total);
    print_kernels(p, &total);
    print_cost(&total, &total);
    printf("total: %zu layers, %.3f GFLOP\n", p->count, total.layer.flops / 1e9);
}

void profile_print_chief_kernels(const profile *p) {
    profiled_layer total = total_cost(p);
    profile sums = sum_by_kernel(p);
    for (size_t i = 0; i < sums.count && i < 4; i++) {
        const proa_layer *sum = &sums.rows[i].layer;
        printf("%s%s %.0f%%", i ? ", " : "", sum->kernel, 100 * share_of(&total, sum));
    }
    putchar('\n');
    profile_free(&sums);
}

/* ---- JSON ------------------------------------------------------------------------------------ */

static json_t *layer_json(const profiled_layer *row, const profiled_layer *total) {
    const proa_layer *layer = &row->layer;
    json_t *object = tensor_json(layer->name, &layer->output);
    object = with_field(object, "op", json_string(layer->op));
    object = with_field(object, "kernel", json_string(layer->kernel));
    object = with_field(object, "ms", json_real(milliseconds(layer)));
    object = with_field(object, "share", json_real(share_of(total, layer)));
    object = with_field(object, "gflop_per_s", json_real(per_ns(layer->flops, layer)));
    object = with_field(object, "gb_per_s", json_real(per_ns(layer->bytes, layer)));
    if (!row->bound) return object;
    object = with_field(object, "bound", json_string(row->bound));
    return with_field(object, "of_limit", json_real(per_ns(row->least_ns, layer)));
}

json_t *profile_json(const profile *p) {
    profiled_layer total = total_cost(p);
    json_t *layers = json_array();
    EACH_ROW (row, p) layers = with_item(layers, layer_json(row, &total));
    return layers;
}

json_t *profile_trace(const profile *p) {
    profiled_layer total = total_cost(p);
    json_t *events = json_array();
    EACH_ROW (row, p) {
        const proa_layer *layer = &row->layer;
        json_t *event = json_pack("{s:s, s:s, s:s, s:i, s:i}", "ph", "X", "name", layer->op, "cat",
                                  layer->kernel, "pid", 1, "tid", 1);
        event = with_field(event, "ts", json_real((double)layer->start_ns / 1e3));
        event = with_field(event, "dur", json_real((double)layer->duration_ns / 1e3));
        events = with_item(events, with_field(event, "args", layer_json(row, &total)));
    }
    return json_pack("{s:o}", "traceEvents", events);
}
