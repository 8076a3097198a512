#include "machine.h"

#include "session.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* ---- Arithmetic ------------------------------------------------------------------------------ */

enum { ROWS_PER_THREAD = 384, DEPTH = 256, COLUMNS = 192, PRODUCT_TRIES = 20 };

static proa_tensor made_up_matrix(int64_t rows, int64_t columns) {
    float *data = new_array((size_t)(rows * columns), sizeof *data);
    for (int64_t i = 0; i < rows * columns; i++) data[i] = (float)(1 + i % 7);
    return (proa_tensor){.data = data, .dtype = PROA_F32, .rank = 2, .shape = {rows, columns}};
}

static proa_code compile_product(const proa_options *options, proa_model **out, proa_error *error) {
    proa_builder *builder;
    proa_code code = proa_builder_create(&builder, error);
    if (code) return code;
    proa_tensor weights = made_up_matrix(DEPTH, COLUMNS);
    proa_port port = {.name = "a", .dtype = PROA_F32, .rank = 2, .shape = {-1, DEPTH}};
    proa_value *a = proa_builder_input(builder, &port);
    proa_value *b = proa_builder_constant(builder, &weights);
    proa_arg operands[] = {{.count = 1, .values = &a}, {.count = 1, .values = &b}};
    proa_builder_output(builder, "c", proa_builder_op(builder, "matmul", operands, 2).items[0]);
    code = proa_builder_compile(builder, options, out, error);
    proa_builder_free(builder);
    free(weights.data);
    return code;
}

static status time_product(session *s, machine *out) {
    proa_error error;
    if (proa_context_create(s->model, &s->context, &error)) return FAIL_WITH(error);
    for (int i = 0; i < PRODUCT_TRIES; i++) {
        TRY(session_run(s));
        double flops = 2.0 * (double)s->inputs->shape[0] * DEPTH * COLUMNS;
        out->gflop_per_s = fmax(out->gflop_per_s, flops / (s->run_ms * 1e6));
    }
    return DONE;
}

status measure_machine(const proa_options *options, machine *out) {
    proa_error error;
    session s = {.input_count = 1};
    if (compile_product(options, &s.model, &error)) return FAIL_WITH(error);
    *out = (machine){proa_model_threads(s.model)};
    proa_tensor a = made_up_matrix((int64_t)ROWS_PER_THREAD * out->threads, DEPTH);
    s.inputs = &a;
    status result = time_product(&s, out);
    free(a.data);
    proa_context_free(s.context);
    proa_model_free(s.model);
    return result;
}

/* ---- Memory ---------------------------------------------------------------------------------- */

enum { SMALLEST_CLASS = 32 << 10, BYTES_PER_TRY = 16 << 20, COPY_TRIES = 4 };

typedef struct copying {
    char *memory;
    size_t half, repeats; /* each thread copies one half of its part to the other, and back */
} copying;

static void copy_part(void *user, int64_t index, int seat) {
    (void)seat;
    const copying *c = user;
    char *part = c->memory + 2 * c->half * (size_t)index;
    for (size_t i = 0; i < c->repeats; i++)
        memcpy(part + i % 2 * c->half, part + (i + 1) % 2 * c->half, c->half);
}

static double copying_speed(int threads, size_t bytes) {
    copying c = {new_array(bytes, 1), bytes / 2 / (size_t)threads, 1 + BYTES_PER_TRY / bytes};
    memset(c.memory, 1, bytes); /* or its pages would all be the same one */
    double best_ms = INFINITY;
    for (int i = 0; i < COPY_TRIES; i++) {
        double start = now_ms();
        proa_parallel_for(threads, threads, copy_part, &c);
        best_ms = fmin(best_ms, now_ms() - start);
    }
    free(c.memory);
    return (double)(bytes * c.repeats) / (best_ms * 1e6);
}

double least_ns(machine *m, const proa_layer *layer, bool *out_is_compute) {
    int size_class = (int)fmin(log2(fmax(layer->bytes / SMALLEST_CLASS, 1)), SIZE_CLASSES - 1);
    double *speed = &m->gb_per_s[size_class];
    if (!*speed) *speed = copying_speed(m->threads, (size_t)SMALLEST_CLASS << size_class);
    double computing = layer->flops / m->gflop_per_s, moving = layer->bytes / *speed;
    *out_is_compute = computing > moving;
    return fmax(computing, moving);
}
