/* The child of a fork has none of its parent's threads. */
#include "support/reader.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, WIDTH = 96 };

static void expect_child_to_agree(proa_context *context, uint64_t wanted) {
    pid_t child = fork();
    assert_true(child >= 0);
    if (!child) {
        alarm(60);
        _exit(read_line(context, 1, WIDTH) != wanted || !pool_threads_meet(THREADS));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

typedef struct background {
    atomic_bool has_started, should_stop;
} background;

static void do_nothing(void *user, int64_t index, int seat) {
    (void)user, (void)index, (void)seat;
}

static void *keep_pool_busy(void *user) {
    background *b = user;
    for (; !b->should_stop; b->has_started = true)
        proa_parallel_for(THREADS, 100, do_nothing, NULL);
    return NULL;
}

/* A thread that is still starting may hold a sanitizer's lock, so each is waited for. */
TEST(a_child_gives_the_same_bits_on_threads_of_its_own) {
    reader r = reader_open(THREADS);
    uint64_t wanted = read_line(r.context, 1, WIDTH);
    assert_true(wanted && pool_threads_meet(THREADS));
    expect_child_to_agree(r.context, wanted);
    usleep(5000); /* the workers go to sleep */
    expect_child_to_agree(r.context, wanted);

    static background b;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, keep_pool_busy, &b), 0);
    while (!b.has_started) usleep(100);
    for (int i = 0; i < 4; i++) expect_child_to_agree(r.context, wanted);
    b.should_stop = true;
    pthread_join(thread, NULL);
    assert_true(read_line(r.context, 1, WIDTH) == wanted);
    reader_close(&r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_child_gives_the_same_bits_on_threads_of_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
