#include "backend/gpu/program.h"

#include "device/plugins.h"

static bool is_within_reach(const proa_array *array) {
    double span = 0;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t stride = array->strides[axis];
        if (!array->shape[axis]) return true;
        span += (double)(array->shape[axis] - 1) * (double)proa_max(stride, -stride);
    }
    return span <= (double)PROA_GPU_MOST_ELEMENTS;
}

static proa_code refuse_size(proa_error *error) {
    return proa_fail(error, PROA_BAD_INPUT,
                     "a tensor is too large for the GPU's kernels, which reach %.2f billion "
                     "elements; use a smaller batch",
                     (double)PROA_GPU_MOST_ELEMENTS / 1e9);
}

static proa_code bind_address(const proa_launch *launch, const proa_gpu_binding *b,
                              proa_gpu_argument *argument, proa_error *error) {
    const proa_array *array = b->index < 0 ? NULL : &launch->operands[b->index];
    if (array && !is_within_reach(array)) return refuse_size(error);
    const char *address = array                         ? array->data
                          : b->index == PROA_GPU_PACKED ? launch->packed
                                                        : launch->scratch;
    if (b->dim) address += proa_dim_value(launch, b->dim);
    *argument = (proa_gpu_argument){PROA_GPU_ADDRESS, .address = address};
    if (!((uintptr_t)address & (uintptr_t)(b->number - 1)) || (array && !proa_array_count(array)))
        return PROA_OK;
    return proa_fail(error, PROA_BAD_ARGUMENT, "an output's memory must be aligned to 16 bytes");
}

/* As in Granlund and Montgomery, n / d is (high half of n * magic, plus n) >> shift. */
static int shift_for(int64_t divisor) {
    return divisor > 1 ? 64 - __builtin_clzll((uint64_t)divisor - 1) : 0;
}

static int64_t magic_for(int64_t divisor) {
    return divisor > 1 ? ((((int64_t)1 << shift_for(divisor)) - divisor) << 32) / divisor + 1 : 0;
}

static proa_code bind(const proa_launch *launch, const proa_gpu_program *program,
                      const int64_t *givens, proa_gpu_call *call, proa_error *error) {
    int64_t size = 0;
    for (int i = 0; i < program->count; i++) {
        const proa_gpu_binding *b = &program->bindings[i];
        proa_gpu_argument *argument = &call->arguments[i];
        *argument = (proa_gpu_argument){PROA_GPU_INT32, .int64 = 0};
        switch (b->kind) {
        case PROA_BIND_ADDRESS: PROA_TRY(bind_address(launch, b, argument, error)); break;
        case PROA_BIND_FAULT: argument->kind = PROA_GPU_ERROR_WORD; break;
        case PROA_BIND_INT64: argument->kind = PROA_GPU_INT64, argument->int64 = b->number; break;
        case PROA_BIND_INT32: argument->int32 = (int32_t)b->number; break;
        case PROA_BIND_MAGIC: argument->int32 = (int32_t)magic_for(size); break;
        case PROA_BIND_SHIFT: argument->int32 = shift_for(size); break;
        case PROA_BIND_SIZE:
            size = b->dim ? proa_dim_value(launch, b->dim) : givens ? givens[b->index] : 0;
            if (b->length && proa_dim_value(launch, b->length) == 1) size = 0;
            if (b->dim && (size > PROA_GPU_MOST_ELEMENTS || size < -PROA_GPU_MOST_ELEMENTS))
                return refuse_size(error);
            argument->int32 = (int32_t)size;
        }
    }
    return PROA_OK;
}

void proa_gpu_launch(const proa_launch *launch, const proa_gpu_program *program,
                     const int64_t *givens, int64_t groups, int64_t splits) {
    if (!groups) return;
    proa_gpu *gpu = launch->device;
    proa_gpu_call call; /* most of it is never used, so it is not cleared */
    call.function = program->function;
    call.groups[0] = (uint32_t)groups, call.groups[1] = (uint32_t)splits, call.groups[2] = 1;
    call.argument_count = program->count;
    proa_error error;
    proa_code code = groups > PROA_GPU_MOST_ELEMENTS ? refuse_size(&error)
                                                     : bind(launch, program, givens, &call, &error);
    if (!code) code = gpu->launch(gpu, launch->stream, &call, &error);
    if (code) proa_the_host.fail(launch, code, error.message);
}

void proa_gpu_launch_whole(const proa_launch *launch, const proa_gpu_program *program,
                           const int64_t *givens) {
    proa_gpu_launch(launch, program, givens, proa_dim_value(launch, program->groups), 1);
}

void proa_gpu_run(const proa_launch *launch) {
    proa_gpu_launch_whole(launch, launch->state, NULL);
}
