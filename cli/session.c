#include "session.h"

#include <stdlib.h>

static status load(session *s, const arguments *args, missing_inputs missing) {
    proa_error error;
    double start = now_ms();
    if (proa_model_load(args->model, &args->options, &s->model, &error) ||
        proa_context_create(s->model, &s->context, &error))
        return FAIL_WITH(error);
    s->load_ms = now_ms() - start;

    s->input_count = proa_model_input_count(s->model);
    s->inputs = new_array(s->input_count, sizeof *s->inputs);
    return gather_inputs(s->model, args, missing, s->inputs);
}

status with_session(const arguments *args, missing_inputs missing,
                    status (*use)(session *s, const arguments *args)) {
    session s = {0};
    status result = load(&s, args, missing);
    if (!result) result = use(&s, args);
    for (size_t i = 0; i < s.input_count; i++) free(s.inputs[i].data);
    free(s.inputs);
    proa_context_free(s.context);
    proa_model_free(s.model);
    return result;
}

status session_run(session *s) {
    proa_error error;
    double start = now_ms();
    if (proa_run(s->context, s->inputs, s->input_count, &error)) return FAIL_WITH(error);
    s->run_ms = now_ms() - start;
    return DONE;
}
