#include "graph/run.h"

void proa_launch_fail(const proa_launch *launch, const char *format, ...) {
    if (atomic_exchange(&launch->run->has_failed, true)) return;
    va_list arguments;
    va_start(arguments, format);
    proa_vfail(launch->run->error, PROA_BAD_INPUT, format, arguments);
    va_end(arguments);
    proa_wrap(launch->run->error, "%s", launch->node->origin);
}
