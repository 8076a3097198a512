/* The order of the passes. */
#include "passes/passes.h"

#include <string.h>

static const struct {
    const char *name;
    void (*run)(proa_graph *graph);
    bool devices_need_it;
} passes[] = {
    {"dead_code", proa_remove_dead_code},
    {"quantized", proa_lower_quantized},
    {"lower_windows", proa_lower_windows},
    {"common_subexpressions", proa_merge_common_subexpressions},
    {"fold_constants", proa_fold_constants},
    {"simplify", proa_simplify},
    {"activations", proa_find_activations},
    {"norms", proa_find_norms},
    {"hoist_maps", proa_hoist_maps},
    {"fold_affines", proa_fold_affines},
    {"dead_channels", proa_remove_dead_channels},
    {"move_linear", proa_move_linear_ops},
    {"attention", proa_find_attention},
    {"likeliest", proa_find_likeliest},
    {"split_up", proa_split_up},
    {"partition", proa_partition_for_engine},
    {"pyramids", proa_find_pyramids},
    {"place", proa_place, .devices_need_it = true},
    {"fuse", proa_fuse},
    {"schedule", proa_schedule},
    {"overlap", proa_overlap},
    {"layout", proa_assign_layouts, .devices_need_it = true},
};

const char *proa_pass_name(size_t index) {
    return index < PROA_COUNT(passes) ? passes[index].name : NULL;
}

static proa_code find_pass(const char *name, size_t length, int *out_index, proa_error *error) {
    for (*out_index = 0; *out_index < PROA_COUNT(passes); ++*out_index) {
        const char *known = passes[*out_index].name;
        if (strlen(known) == length && memcmp(known, name, length) == 0) return PROA_OK;
    }
    proa_fail(error, PROA_BAD_ARGUMENT, "there is no pass '%.*s'; the passes are", (int)length,
              name);
    for (int i = 0; i < PROA_COUNT(passes); i++)
        proa_append(error, "%s %s", i ? "," : "", passes[i].name);
    return PROA_BAD_ARGUMENT;
}

proa_code proa_run_passes(proa_graph *graph, const char *skip, const char *last) {
    unsigned skipped = 0;
    int final = PROA_COUNT(passes) - 1;
    while (skip && *(skip += strspn(skip, ", "))) {
        size_t length = strcspn(skip, ", ");
        int index;
        PROA_TRY(find_pass(skip, length, &index, &graph->error));
        if (passes[index].devices_need_it && proa_is_for_device(graph))
            return proa_fail(&graph->error, PROA_BAD_ARGUMENT,
                             "the pass '%s' can be left out only for the CPU", passes[index].name);
        skipped |= 1U << index;
        skip += length;
    }
    if (last && strcmp(last, "import") == 0)
        final = -1;
    else if (last)
        PROA_TRY(find_pass(last, strlen(last), &final, &graph->error));

    for (int i = 0; i <= final && !graph->error.code; i++)
        if (!(skipped >> i & 1)) proa_each_region(graph, passes[i].run);
    return proa_graph_verify(graph);
}
