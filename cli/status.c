#include "status.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void complain(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputs("proa: ", stderr);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    va_end(values);
}

static void *or_exit(void *memory) {
    if (!memory) exit(FAIL("out of memory"));
    return memory;
}

void *new_array(size_t count, size_t size) {
    return or_exit(calloc(count ? count : 1, size));
}

void *resize_array(void *array, size_t count, size_t size) {
    return or_exit(reallocarray(array, count, size));
}

char *new_text(const char *format, ...) {
    va_list values;
    va_start(values, format);
    char *text;
    int length = vasprintf(&text, format, values);
    va_end(values);
    return or_exit(length < 0 ? NULL : text);
}
