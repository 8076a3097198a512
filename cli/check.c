/* proa check: the conformance suite, or one model layer by layer. */
#include "commands.h"
#include "print.h"
#include "session.h"

static status report(char *text, bool passed) {
    print_report(text);
    return passed ? DONE : FAILED;
}

static status check_model(session *s, const arguments *args) {
    proa_error error;
    char *text;
    bool passed;
    if (proa_check_model(args->model, &args->options, s->inputs, s->input_count, args->json, &text,
                         &passed, &error))
        return FAIL_WITH(error);
    return report(text, passed);
}

status check_command(const arguments *args) {
    if (args->model) return with_session(args, MAKE_UP_MISSING, check_model);
    if (args->sources.count) return MISUSE("--input and --shape need a MODEL");
    proa_error error;
    char *text;
    bool passed;
    if (proa_check_device(&args->options, args->json, &text, &passed, &error))
        return FAIL_WITH(error);
    return report(text, passed);
}
