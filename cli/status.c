#include "status.h"

#include <proa/job.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static bool is_shared, is_hushed;

void share_complaints(bool shares) {
    is_shared = shares;
}

bool was_left_to_another_rank(void) {
    return is_hushed;
}

static void tell(const char *message) {
    fprintf(stderr, "proa: %s\n", message);
    is_hushed = false;
}

void complain(const char *format, ...) {
    va_list values;
    va_start(values, format);
    proa_job job;
    if (is_shared && !proa_job_join(&job, NULL) && job.size > 1) {
        proa_error cause = {PROA_BAD_INPUT};
        vsnprintf(cause.message, sizeof cause.message, format, values);
        is_hushed = true;
        proa_job_tell(&cause, tell);
    } else {
        fputs("proa: ", stderr);
        vfprintf(stderr, format, values);
        fputc('\n', stderr);
    }
    va_end(values);
}

void catch_stop_signals(void (*handler)(int number)) {
    for (const int *number = (const int[]){SIGHUP, SIGINT, SIGTERM, 0}; *number; number++) {
        struct sigaction before, action = {.sa_handler = handler, .sa_flags = SA_RESTART};
        if (*number == SIGINT) action.sa_flags |= (int)SA_RESETHAND;
        if (!sigaction(*number, NULL, &before) && before.sa_handler != SIG_IGN)
            sigaction(*number, &action, NULL);
    }
}

void die_of(int signal_number) {
    signal(signal_number, SIG_DFL);
    raise(signal_number);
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
