/* The conformance suite passes what is sound, and names each planted fault. */
#include "check/transport.h"
#include "support/async_device.h"
#include "support/flaws.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* With a model, it is the bundled one on a random line. */
static void expect_verdict(const char *device, bool with_model, bool is_sound, const char *words) {
    enum { HEIGHT = 32, WIDTH = 40 };
    static float line[3 * HEIGHT * WIDTH];
    rng r = {1};
    for (int i = 0; i < PROA_COUNT(line); i++) line[i] = random_real(&r);
    proa_tensor input = {line, PROA_F32, 4, {1, 3, HEIGHT, WIDTH}};
    proa_options options = PROA_OPTIONS_INIT;
    options.device = device;
    proa_error error;
    char *text;
    bool passed;
    proa_code code = with_model ? proa_check_model(LINE_READER, &options, &input, 1, false, &text,
                                                   &passed, &error)
                                : proa_check_device(&options, false, &text, &passed, &error);
    EXPECT(!code, "%s", error.message);
    EXPECT(passed == is_sound && strstr(text, words), "%s should say '%s':\n%s", device, words,
           text);
    proa_text_free(text);
}

TEST(the_cpu_passes) {
    expect_verdict("cpu", false, true, ", 0 failed, 0 skipped");
    expect_verdict("cpu", true, true, "results agree");
}

TEST(each_planted_fault_is_named) {
    static const struct {
        flaw flaw;
        bool is_in_kernel;
        const char *words;
    } cases[] = {
        {NO_FLAW, false, "skipped abacus"},
        {WRONG_KERNEL, true, "softmax, by the kernel 'planted' of flawed:1: element"},
        {WRONG_SPARE_KERNEL, false, "softmax, by the kernel 'spare' of flawed:2: element"},
        {ROUNDED_PRODUCT, false, "exact, by weights"},
        {RESULT_OVERRUN, true, "past the end of its result"},
        {SCRATCH_OVERRUN, true, "past the end of its scratch, at byte 100 of 100"},
        {EARLY_UPLOAD, false, "returned before"},
        {EARLY_DOWNLOAD, false, "returned before"},
    };
    setenv("PROA_PLUGIN_PATH", FLAWED_PLUGIN, true);
    EACH_ROW (c, cases) {
        char device[16];
        snprintf(device, sizeof device, "flawed:%d", c->flaw);
        expect_verdict(device, false, c->flaw == NO_FLAW, c->words);
        if (c->is_in_kernel) expect_verdict(device, true, false, c->words);
    }
    expect_verdict("flawed", true, true, "results agree with the CPU's; it ran 2 steps");
}

static proa_code wait_for_nothing(void *device, void *stream, void *event, proa_error *error) {
    (void)device, (void)stream, (void)event, (void)error;
    return PROA_OK;
}

TEST(a_stream_that_does_not_wait_is_found) {
    for (int flaws = 0; flaws < 2; flaws++) {
        async_device *device = make_async(fake_with("", PROA_LAYOUT_ROWS), 0);
        device->delay_ns = 2000000;
        if (flaws) device->fake->device.driver.wait = wait_for_nothing;
        proa_findings findings = {0};
        proa_check_transport(&device->fake->device, &findings);
        assert_int_equal(findings.counts[PROA_FAILED], flaws);
        assert_int_equal(findings.counts[PROA_PASSED], 6 - flaws);
        assert_int_equal(device->finder.races > 0, flaws); /* the check itself has none */
        proa_heap_free(&findings.heap);
        async_free(device);
    }
}

TEST(a_models_check_keeps_to_the_budget) {
    static float line[3 * 32 * 4000];
    proa_tensor input = {line, PROA_F32, 4, {1, 3, 32, 4000}};
    static const struct {
        size_t budget;
        const char *words;
    } cases[] = {{1024, "the budget is 1024"}, {2000000, "the budget is 2000000"}}; /* load; run */
    EACH_ROW (c, cases) {
        proa_options options = PROA_OPTIONS_INIT;
        options.max_memory = c->budget;
        proa_error error;
        char *text;
        bool passed;
        assert_true(
            proa_check_model(LINE_READER, &options, &input, 1, false, &text, &passed, &error));
        expect_error(&error, PROA_NO_MEMORY, c->words);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cpu_passes),
        cmocka_unit_test(each_planted_fault_is_named),
        cmocka_unit_test(a_stream_that_does_not_wait_is_found),
        cmocka_unit_test(a_models_check_keeps_to_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
