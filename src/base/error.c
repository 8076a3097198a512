#include "base/error.h"

#include <stdio.h>
#include <string.h>

PROA_PRINTF(3, 0)
static proa_code write_at(proa_error *error, size_t at, const char *format, va_list arguments) {
    size_t room = sizeof error->message - at;
    if ((size_t)vsnprintf(error->message + at, room, format, arguments) >= room) {
        size_t end = sizeof error->message - sizeof "...";
        while (end && (error->message[end] & 0xC0) == 0x80) end--; /* keep UTF-8 whole */
        memcpy(error->message + end, "...", sizeof "...");
    }
    return error->code;
}

proa_code proa_vfail(proa_error *error, proa_code code, const char *format, va_list arguments) {
    error->code = code;
    return write_at(error, 0, format, arguments);
}

proa_code proa_fail(proa_error *error, proa_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    proa_vfail(error, code, format, arguments);
    va_end(arguments);
    return code;
}

proa_code proa_fail_memory(proa_error *error) {
    return proa_fail(error, PROA_NO_MEMORY, "out of memory");
}

proa_code proa_append(proa_error *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_at(error, strlen(error->message), format, arguments);
    va_end(arguments);
    return error->code;
}

proa_code proa_wrap(proa_error *error, const char *format, ...) {
    proa_error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    write_at(error, 0, format, arguments);
    va_end(arguments);
    return proa_append(error, ": %s", cause.message);
}
