/* A program that uses Jansson itself, and opens libproa as it runs. Each test has a process of its
 * own, since neither library can be put back as it was. */
#include "support/testing.h"

#include <dlfcn.h>
#include <jansson.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define FUNCTION(library, name) ((__typeof__(&(name)))dlsym(library, #name))
#define REQUIRE(condition) ((condition) ? (void)0 : _exit(__LINE__))

static json_malloc_t inner_malloc = malloc;
static json_free_t inner_free = free;
static long taken, held;

static void *counted_malloc(size_t size) {
    taken++, held++;
    return inner_malloc(size);
}

static void counted_free(void *memory) {
    held--;
    inner_free(memory);
}

static void *open_proa(void) {
    void *library = dlopen(LIBPROA, RTLD_NOW);
    REQUIRE(library);
    return library;
}

/* The program's own tree outlives a load, and then the library. */
static void load_and_close(void *library, json_t *own) {
    proa_options options = PROA_OPTIONS_INIT;
    options.threads = 1; /* QEMU cannot start threads in the child of a fork */
    proa_model *model;
    REQUIRE(!FUNCTION(library, proa_model_load)(LINE_READER, &options, &model, NULL));
    FUNCTION(library, proa_model_free)(model);
    REQUIRE(!dlclose(library));
    long before = taken;
    REQUIRE(!json_array_append_new(own, json_loads("{\"a\": [1]}", 0, NULL)) && taken > before);
    json_decref(own);
    REQUIRE(held == 0);
}

static void set_before(void) {
    json_set_alloc_funcs(counted_malloc, counted_free);
    json_t *own = json_array();
    load_and_close(open_proa(), own);
}

static void set_after(void) {
    void *library = open_proa();
    json_set_alloc_funcs(counted_malloc, counted_free);
    load_and_close(library, json_array());
}

static void wrapped(void) {
    void *library = open_proa();
    json_get_alloc_funcs(&inner_malloc, &inner_free);
    json_set_alloc_funcs(counted_malloc, counted_free);
    load_and_close(library, json_array());
}

static void expect_in_child(void (*program)(void)) {
    pid_t child = fork();
    if (!child) program(), _exit(0);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), 0); /* or the line that failed */
}

TEST(the_programs_allocator_may_come_first) {
    expect_in_child(set_before);
}

TEST(it_may_replace_proas) {
    expect_in_child(set_after);
}

TEST(it_may_wrap_proas) {
    expect_in_child(wrapped);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_programs_allocator_may_come_first),
        cmocka_unit_test(it_may_replace_proas),
        cmocka_unit_test(it_may_wrap_proas),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
