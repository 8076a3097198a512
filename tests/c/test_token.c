/* Which hubs a saved login is for. No mock can be the official one, so this opens no socket. */
#include "hub/pull.h"
#include "support/testing.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool is_sent_to(const char *origin) {
    proa_error error;
    proa_pull pull = {.error = &error};
    proa_token token;
    assert_int_equal(proa_find_token(&pull, origin, &token), PROA_OK);
    if (token.secret) assert_string_equal(token.secret, "secret");
    proa_heap_free(&pull.heap);
    return token.secret != NULL;
}

TEST(a_login_goes_to_the_official_hub_alone) {
    char folder[] = "/tmp/proa-XXXXXX", path[64];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/token", folder);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs("secret\n", file);
    fclose(file);
    clearenv();
    setenv("HF_HOME", folder, true);

    assert_true(is_sent_to("https://huggingface.co/"));
    assert_false(is_sent_to("http://huggingface.co/"));
    assert_false(is_sent_to("https://huggingface.co:8443/"));
    assert_false(is_sent_to("https://huggingface.co.example/"));
    assert_false(is_sent_to("https://huggingface.co@example/"));
    unlink(path);
    rmdir(folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_login_goes_to_the_official_hub_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
