/* The memory plan, and allocation. The linker sends the library's allocations through this file. */
#include "passes/passes.h"
#include "support/generator.h"
#include "support/loops.h"
#include "support/reader.h"

#include <stdlib.h>
#include <sys/mman.h>

static int64_t allocations, doomed_allocation = -1;

#define WRAP(type, name, failure, parameters, arguments)                                           \
    type __real_##name parameters, __wrap_##name parameters;                                       \
    type __wrap_##name parameters {                                                                \
        return allocations++ == doomed_allocation ? (failure) : __real_##name arguments;           \
    }

typedef void *pointer;
WRAP(pointer, malloc, NULL, (size_t size), (size))
WRAP(pointer, calloc, NULL, (size_t count, size_t size), (count, size))
WRAP(pointer, realloc, NULL, (void *old, size_t size), (old, size))
WRAP(int, posix_memalign, 1, (void **out, size_t alignment, size_t size), (out, alignment, size))
WRAP(pointer, mmap, MAP_FAILED,
     (void *at, size_t size, int access, int flags, int file, off_t offset),
     (at, size, access, flags, file, offset))

/* ---- The plan ---- */

/* A buffer in the last run, with a lifetime that is worked out afresh from the steps. */
typedef struct extent {
    const char *start, *end;
    int first_step, last_step;
} extent;

static extent extent_of(const trial *t, int buffer) {
    const proa_plan *plan = &t->plan;
    extent e = {t->context->slots[buffer].address, .first_step = plan->step_count, .last_step = -1};
    e.end = e.start + t->context->dims[plan->buffers[buffer].bytes->index];
    for (int s = 0; s < plan->step_count; s++) {
        const proa_node *node = plan->steps[s].node;
        for (int i = 0; i < node->operand_count + node->result_count; i++) {
            const proa_value *value = proa_node_value(node, i);
            while (value->storage.base) value = value->storage.base;
            if (value != plan->buffers[buffer].owner) continue;
            e.first_step = (int)proa_min(e.first_step, s);
            e.last_step = s;
        }
    }
    return e;
}

TEST(live_buffers_never_overlap) {
    int reuses = 0;
    for (int seed = 0; seed < 300; seed++) {
        set_case("seed %d", seed);
        recipe r = random_recipe(seed);
        trial *t = trial_compile(&r, best_device(), seed % 3 ? NULL : all_passes());
        trial_run(t, 1);
        const char *arena = t->context->arenas->memory;
        for (int i = 0; i < t->plan.stages->temporaries.count; i++) {
            extent a = extent_of(t, t->plan.stages->temporaries.items[i]);
            EXPECT(a.start >= arena && a.end <= arena + t->context->arenas->size &&
                       (a.start - arena) % PROA_CACHE_LINE == 0,
                   "temporary %d is misplaced", i);
            for (int j = 0; j < i; j++) {
                extent b = extent_of(t, t->plan.stages->temporaries.items[j]);
                if (a.start >= b.end || b.start >= a.end) continue;
                EXPECT(a.last_step < b.first_step || b.last_step < a.first_step,
                       "temporaries %d and %d overlap", i, j);
                reuses++;
            }
        }
        trial_free(t);
    }
    assert_true(reuses > 1000);
}

/* The widths just below the largest matter most, since tiles, and so scratch, can be larger there.
 */
TEST(a_run_allocates_nothing_after_a_larger_one) {
    static const int64_t largest_widths[] = {50, 97, 194};
    for (int threads = 1; threads <= 3; threads += 2)
        EACH_ROW (largest, largest_widths) {
            reader r = reader_open(threads);
            proa_tensor image = line_image(1, *largest);
            assert_int_equal(proa_run(r.context, &image, 1, NULL), PROA_OK);
            proa_context_set_profiling(r.context, true);
            int64_t before = allocations;
            for (int64_t gap = 0; gap < *largest - 8; gap += 1 + gap / 2) {
                image.shape[3] = *largest - gap;
                set_case("width %" PRId64 " on %d threads", image.shape[3], threads);
                assert_int_equal(proa_run(r.context, &image, 1, NULL), PROA_OK);
                EXPECT(allocations == before, "it allocated after width %" PRId64, *largest);
            }
            free(image.data);
            reader_close(&r);
        }
}

TEST(a_loop_allocates_nothing_once_it_has_run) {
    for (int seed = 0; seed < 40; seed++) {
        set_case("seed %d", seed);
        recipe r = random_loops(seed, ROLLED);
        trial *t = trial_compile(&r, best_device(), NULL);
        trial_run(t, 1);
        size_t count = (size_t)t->net.graph->body.input_count;
        int64_t before = 0;
        for (int run = 0; run < 3; run++) { /* carried values trade blocks, so both must grow */
            before = allocations;
            assert_int_equal(proa_run(t->context, t->net.inputs, count, NULL), PROA_OK);
        }
        assert_int_equal(allocations, before);
        trial_free(t);
    }
}

/* An unrolled recurrence, which ties its weights and keeps every step for the end. */
static void build_unrolled(net *n, const void *row, int variant) {
    (void)row;
    enum { STEPS = 300 };
    proa_value *weights = net_weights(n, SHAPE(70, 70)), *steps[STEPS],
               *x = net_input(n, SHAPE(2, 70));
    proa_value *biases[] = {net_weights(n, SHAPE(70)), net_weights(n, SHAPE(70))};
    for (int i = 0; i < STEPS; i++) {
        x = proa_build(n->graph, &proa_op_matmul, (proa_value *[]){x, weights}, 2, NULL);
        x = proa_binary(n->graph, PROA_ADD, x, biases[i % 2]);
        x = proa_unary(n->graph, PROA_SIGMOID, proa_clamp(n->graph, x, -0.1, 0.1));
        steps[i] = proa_swap_last_axes(n->graph, x);
    }
    net_output(n, proa_concat(n->graph, steps, STEPS, variant));
}

TEST(an_unrolled_loop_costs_no_more_than_its_steps) {
    recipe r = {build_unrolled, .has_reals = true};
    trial *wanted = trial_of_reference(&r), *t = trial_compile(&r, best_device(), NULL);
    trial_run(t, 1);
    expect_same_outputs(t, wanted, 1e-5);
    const proa_step *steps = t->plan.steps;
    assert_ptr_not_equal(steps[0].state, steps[1].state);
    for (int i = 2; i < t->plan.step_count - 1; i++)
        assert_ptr_equal(steps[i].state, steps[i % 2].state);
    for (int i = 0; i < t->plan.buffer_count; i++)
        assert_true(t->plan.buffers[i].beneath_count < 150);
    trial_free(t);
    trial_free(wanted);
}

/* ---- Running out ---- */

/* Returns whether the allocation that was to fail was reached. */
static bool fails_cleanly(const recipe *r, const trial *wanted, int64_t nth) {
    trial *t = trial_build(r);
    proa_graph *graph = t->net.graph;
    doomed_allocation = allocations + nth;
    proa_run_passes(graph, NULL, NULL);
    proa_isolate_outputs(graph);
    proa_error *error = &graph->error;
    bool failed = proa_plan_create(&t->plan, graph, best_device()) ||
                  proa_context_from_plan(&t->plan, 1, &t->context, error) ||
                  proa_run(t->context, t->net.inputs, (size_t)graph->body.input_count, error);
    bool was_reached = allocations > doomed_allocation;
    doomed_allocation = -1;
    if (failed)
        expect_error(error, PROA_NO_MEMORY, "out of memory");
    else
        expect_same_outputs(t, wanted, 1e-4);
    trial_free(t);
    return was_reached;
}

TEST(any_allocation_may_fail_while_compiling_and_running) {
    for (int seed = 0; seed < 16; seed++) {
        recipe r = seed % 4 ? random_recipe(seed) : random_loops(seed, ROLLED);
        trial *wanted = trial_of_reference(&r);
        int64_t nth = 0;
        do set_case("seed %d, allocation %" PRId64, seed, nth);
        while (fails_cleanly(&r, wanted, nth++));
        assert_true(nth > 3);
        trial_free(wanted);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(live_buffers_never_overlap),
        cmocka_unit_test(a_run_allocates_nothing_after_a_larger_one),
        cmocka_unit_test(a_loop_allocates_nothing_once_it_has_run),
        cmocka_unit_test(an_unrolled_loop_costs_no_more_than_its_steps),
        cmocka_unit_test(any_allocation_may_fail_while_compiling_and_running),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
