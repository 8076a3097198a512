#include "support/testing.h"

#include "base/system.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char current_case[256];

void set_case(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(current_case, sizeof current_case, format, arguments);
    va_end(arguments);
}

void fail_at(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (*current_case) fprintf(stderr, "%s: ", current_case);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    *current_case = '\0';
    _fail(file, line);
    abort();
}

void expect_error(const proa_error *error, proa_code code, const char *words) {
    EXPECT(error->code == code && strstr(error->message, words),
           "wanted error %d with '%s', and got %d: %s", code, words, error->code, error->message);
}

void *poisoned(size_t bytes) {
    void *memory = malloc(bytes ? bytes : 1);
    if (!memory) abort();
    return memset(memory, 0xFF, bytes);
}

/* SplitMix64, which any seed starts well. */
static uint64_t random_bits(rng *r) {
    uint64_t z = r->state += 0x9E3779B97F4A7C15U;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9U;
    z = (z ^ z >> 27) * 0x94D049BB133111EBU;
    return z ^ z >> 31;
}

int64_t random_int(rng *r, int64_t least, int64_t most) {
    return least + (int64_t)(random_bits(r) % (uint64_t)(most - least + 1));
}

bool one_in(rng *r, int64_t count) {
    return random_int(r, 1, count) == 1;
}

float random_real(rng *r) {
    return (float)random_int(r, -(1 << 24), 1 << 24) * 0x1p-24f;
}

typedef struct meeting {
    atomic_int arrived;
    int expected;
    int64_t deadline;
    atomic_bool timed_out;
} meeting;

static void attend(void *user, int64_t index, int seat) {
    (void)index, (void)seat;
    meeting *m = user;
    for (m->arrived++; m->arrived < m->expected && !m->timed_out; sched_yield())
        if (proa_now_ns() > m->deadline) m->timed_out = true;
}

bool pool_threads_meet(int count) {
    meeting m = {.expected = count, .deadline = proa_now_ns() + INT64_C(30000000000)};
    proa_parallel_for(count, count, attend, &m);
    return !m.timed_out;
}
