#include "backend/gpu/host/sources.h"

#include "backend/gpu/host/cache.h"
#include "base/fnv.h"

#include <proa/gpu.h>
#include <stdatomic.h>
#include <string.h>

static const proa_gpu_function *add_source(proa_gpu *gpu, const proa_gpu_source *source) {
    proa_sources *sources = (proa_sources *)gpu;
    uint64_t hash = proa_fnv(0, source->text, strlen(source->text));
    for (size_t i = 0; i < sources->count; i++) {
        const proa_gpu_function *other = sources->functions[i];
        if (other->hash == hash && strcmp(other->source.text, source->text) == 0) return other;
    }
    proa_heap *heap = &sources->heap;
    proa_gpu_source copy = {proa_heap_printf(heap, "%s", source->name),
                            proa_heap_printf(heap, "%s", source->text), source->threads};
    proa_gpu_function *function = PROA_NEW(heap, proa_gpu_function, 1);
    if (!function || !copy.name || !copy.text) return NULL;
    *function = (proa_gpu_function){copy, hash};
    proa_gpu_function **all =
        proa_heap_grow(heap, sources->functions, sources->count, sizeof(proa_gpu_function *));
    return all ? (sources->functions = all)[sources->count++] = function : NULL;
}

void proa_sources_start(proa_sources *sources, const proa_gpu *limits, const char *chip,
                        bool has_float64, bool is_fast) {
    *sources = (proa_sources){*limits,
                              {sizeof(proa_traits), chip, sizeof(proa_kernel),
                               proa_gpu_kernels(has_float64), .is_asynchronous = true,
                               .takes_fused_nodes = true}};
    sources->gpu.is_fast = is_fast;
    sources->gpu.add_source = add_source;
}

typedef struct tour {
    proa_sources *sources;
    proa_source_visitor *visit;
    proa_error *error;
    atomic_bool has_failed;
} tour;

static void visit_one(void *user, int64_t index, int seat) {
    (void)seat;
    tour *t = user;
    proa_error error;
    if (!t->has_failed && t->visit(t->sources, t->sources->functions[index], &error) &&
        !atomic_exchange(&t->has_failed, true))
        *t->error = error;
}

proa_code proa_sources_visit(proa_sources *sources, proa_source_visitor *visit, proa_error *error) {
    tour t = {sources, visit, error};
    uint64_t compiled_before = proa_compilation_count();
    proa_parallel_for(proa_default_threads(), (int64_t)sources->count, visit_one, &t);
    if (proa_compilation_count() != compiled_before) proa_cache_trim();
    return t.has_failed ? error->code : PROA_OK;
}
