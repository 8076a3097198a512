/* usage: soak SECONDS [BUSY]
 *
 * Eight threads run, read pages, load, free and fork, for the share BUSY of the time. Each result
 * must be the one that a fresh handle gives on one thread, and the process must not grow. */
#include "base/system.h"
#include "faults/digest.h"
#include "faults/system.h"
#include "support/testing.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { WORKERS = 8, SEATS = 3, SHAPES = 1200, PAGES = 120, SAMPLES = 40 };

#define OK(call) EXPECT(!(call), "%s", error.message)

static const proa_options on_one_thread = {sizeof(proa_options), .threads = 1};
static const proa_options on_threads = {sizeof(proa_options), .threads = SEATS};

/* ---- Models ---- */

static const struct subject {
    const char *path, *device;
} subjects[] = {{LINE_READER},
                {FILES_AT "/pir_loops"},
                {FILES_AT "/legacy_loops"},
                {FILES_AT "/onnx_loops"},
                {FILES_AT "/recognizer", "xpu-sim"}};

enum { SUBJECTS = PROA_COUNT(subjects) };

static float noise[3 * 3 * 64 * 512];
static proa_model *models[SUBJECTS];

static proa_model *load(int subject, proa_options options) {
    options.device = subjects[subject].device;
    options.placement = options.device ? "device" : NULL;
    proa_model *model;
    proa_error error;
    OK(proa_model_load(subjects[subject].path, &options, &model, &error));
    return model;
}

static proa_context *new_context(const proa_model *model) {
    proa_context *context;
    proa_error error;
    OK(proa_context_create(model, &context, &error));
    return context;
}

static uint32_t run(int subject, proa_context *context, int shape) {
    const proa_port *port = proa_model_input(models[subject], 0);
    proa_tensor x = {noise, PROA_F32, port->rank, {1 + shape % 3, 3, 32, 8 + shape / 3}};
    if (port->rank == 2) x = (proa_tensor){noise, PROA_F32, 2, {1 + shape, port->shape[1]}};
    proa_error error;
    OK(proa_run(context, &x, 1, &error));
    uint32_t digest = 0;
    digest_outputs(&digest, context);
    return digest;
}

static void check_run(int subject, proa_context *context, rng *r) {
    static _Atomic uint32_t answers[SUBJECTS][SHAPES];
    int shape = (int)random_int(r, 0, SHAPES - 1);
    if (!answers[subject][shape]) {
        proa_context *fresh = new_context(models[subject]);
        proa_context_set_threads(fresh, 1);
        answers[subject][shape] = run(subject, fresh, shape);
        proa_context_free(fresh);
    }
    EXPECT(run(subject, context, shape) == answers[subject][shape], "%s is wrong on shape %d",
           subjects[subject].path, shape);
}

static void check_own_model(int subject, rng *r) {
    proa_model *model = load(subject, one_in(r, 2) ? on_threads : on_one_thread);
    proa_context *context = new_context(model);
    check_run(subject, context, r);
    proa_context_free(context);
    proa_model_free(model);
}

/* ---- OCR ---- */

static proa_ocr *shared_ocr;

static proa_ocr *new_ocr(int threads) {
    proa_ocr_options options = {sizeof options, FILES_AT "/detector", LINE_READER,
                                .threads = threads};
    proa_ocr *ocr;
    proa_error error;
    OK(proa_ocr_create(&options, &ocr, &error));
    return ocr;
}

/* A page is black, with parts of the example's line on it. */
static uint32_t read_page(proa_ocr *ocr, int number) {
    proa_image line, image;
    proa_error error;
    int lines = 1 + number % 3, width = 100 + 4 * number;
    OK(proa_image_read(LINE_READER "/../line.png", &line, &error));
    OK(proa_image_create(width + 40, 2 * lines * line.height, &image, &error));
    memset(image.pixels, 0, (size_t)image.height * image.stride);
    for (int y = 0; y < lines * line.height; y++)
        memcpy(image.pixels + (size_t)(y + y / line.height * line.height) * image.stride,
               line.pixels + (size_t)(y % line.height) * line.stride, 3 * (size_t)width);
    proa_ocr_settings settings = {sizeof settings, .words = true, .unclip_ratio = 0.01f};
    proa_ocr_page *page;
    OK(proa_ocr_read(ocr, &image, &settings, &page, &error));
    EXPECT(strstr(page->text, "The"), "page %d reads '%s'", number, page->text);
    uint32_t digest = 0;
    digest_page(&digest, page);
    proa_ocr_page_free(page);
    proa_image_free(&image);
    proa_image_free(&line);
    return digest;
}

static void check_page(rng *r) {
    static _Atomic uint32_t answers[PAGES];
    int number = (int)random_int(r, 0, PAGES - 1);
    bool is_new = !answers[number];
    proa_ocr *own = is_new || one_in(r, 8) ? new_ocr(is_new ? 1 : SEATS) : NULL;
    if (is_new) answers[number] = read_page(own, number);
    EXPECT(read_page(own && !is_new ? own : shared_ocr, number) == answers[number],
           "page %d is wrong", number);
    proa_ocr_free(own);
}

/* ---- Workers ---- */

static double busy_share = 1;
static _Atomic bool should_stop;
static _Atomic int64_t jobs, forks;

static void check_child(int subject, proa_context *context, rng *r) {
    pid_t child = fork();
    if (!child) {
        alarm(300);
        check_run(subject, context, r);
        check_own_model(subject, r);
        check_page(r);
        _exit(0);
    }
    int status = -1;
    EXPECT(child > 0 && waitpid(child, &status, 0) == child && !status, "a child ended with %#x",
           status);
    forks++;
}

static void do_job(proa_context **contexts, rng *r) {
    int subject = (int)random_int(r, 0, SUBJECTS - 1), choice = (int)random_int(r, 0, 99);
    if (choice < 2)
        check_child(subject, contexts[subject], r);
    else if (choice < 5)
        proa_context_trim(contexts[subject]);
    else if (choice < 20)
        check_own_model(subject, r);
    else if (choice < 35)
        check_page(r);
    else
        check_run(subject, contexts[subject], r);
    jobs++;
}

/* The workers all rest together, so that they still get in each other's way. */
static void rest_in_turn(void) {
    enum { PERIOD_MS = 500 };
    int64_t phase = proa_now_ns() / 1000000 % PERIOD_MS;
    if ((double)phase > busy_share * PERIOD_MS) proa_sleep_ms(PERIOD_MS - (int)phase);
}

static void *work(void *r) {
    proa_context *contexts[SUBJECTS];
    for (int i = 0; i < SUBJECTS; i++) contexts[i] = new_context(models[i]);
    for (; !should_stop; rest_in_turn()) do_job(contexts, r);
    for (int i = 0; i < SUBJECTS; i++) proa_context_free(contexts[i]);
    return NULL;
}

/* ---- Watching ---- */

static double resident_mib(void) {
    char line[256], *second = line;
    FILE *file = fopen("/proc/self/statm", "r");
    EXPECT(file && fgets(line, sizeof line, file) && strtod(line, &second) > 0, "statm is empty");
    fclose(file);
    return strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE) / (1 << 20);
}

/* Gives the mean resident size in each quarter of the time. */
static void soak(double seconds, double quarters[4]) {
    static rng seeds[WORKERS] = {{1}, {2}, {3}, {4}, {5}, {6}, {7}, {8}};
    for (int i = 0; i < SUBJECTS; i++) models[i] = load(i, on_threads);
    shared_ocr = new_ocr(SEATS);
    should_stop = false;
    holdings idle = current_holdings();
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        EXPECT(!pthread_create(&workers[i], NULL, work, &seeds[i]), "there are too few threads");
    for (int sample = 0; sample < SAMPLES; sample++) {
        proa_sleep_ms((int)(1000 * seconds / SAMPLES));
        quarters[4 * sample / SAMPLES] += resident_mib() * 4 / SAMPLES;
        holdings now = current_holdings();
        EXPECT(now.threads <= idle.threads + WORKERS, "there are %d threads", now.threads);
        EXPECT(now.descriptors <= idle.descriptors + WORKERS + SEATS, "%d files are open",
               now.descriptors);
    }
    should_stop = true;
    for (int i = 0; i < WORKERS; i++) pthread_join(workers[i], NULL);
    proa_ocr_free(shared_ocr);
    for (int i = 0; i < SUBJECTS; i++) proa_model_free(models[i]);
    while (current_holdings().threads > idle.threads) proa_sleep_ms(1); /* they are listed late */
}

int main(int count, char **arguments) {
    EXPECT(count == 2 || count == 3, "usage: soak SECONDS [BUSY]");
    double seconds = strtod(arguments[1], NULL), mib[4] = {0};
    if (count == 3) busy_share = strtod(arguments[2], NULL);
    rng r = {0};
    for (int i = 0; i < PROA_COUNT(noise); i++) noise[i] = random_real(&r);

    soak(seconds / 10, (double[4]){0}); /* for what is made once, and kept */
    holdings before = current_holdings();
    soak(seconds, mib);
    expect_holdings(before);
    printf("%" PRId64 " jobs, with %" PRId64 " forks; by quarters, %.1f, %.1f, %.1f and %.1f MiB\n",
           jobs, forks, mib[0], mib[1], mib[2], mib[3]);
    /* In a short run, the largest shapes are still being met for the first time. */
    EXPECT(seconds < 300 || mib[3] < 1.1 * mib[1], "the process has grown");
    return 0;
}
