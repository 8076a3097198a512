/* Reads one line of text from a PNG, with a CTC recogniser such as the one in line_reader/. */
#define _POSIX_C_SOURCE 200809L /* for clock_gettime */

#include <png.h>
#include <proa/proa.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { EXIT_DONE, EXIT_BAD_INPUT, EXIT_USAGE };

/* The classes are CTC's blank, then '!' to '~' in code order, then a space. */
enum { BLANK = 0, SPACE = '~' - '!' + 2, CLASS_COUNT };

enum { CHANNELS = 3, MAX_PIXELS = 1 << 26, MAX_ASPECT = 1000 };

typedef struct picture {
    uint8_t *bgr;
    int64_t width, height;
} picture;

static bool fail(const char *subject, const char *cause) {
    fprintf(stderr, "read_line: %s: %s\n", subject, cause);
    return false;
}

/* The caller frees `out->bgr`, even after a failure. */
static bool read_png(const char *path, picture *out) {
    png_image png = {.version = PNG_IMAGE_VERSION};
    if (!png_image_begin_read_from_file(&png, path)) return fail(path, png.message);
    png.format = PNG_FORMAT_BGR;
    png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB; /* or libpng takes 16-bit files as linear light */
    *out = (picture){.width = png.width, .height = png.height};

    const png_color white = {255, 255, 255};
    bool ok = true;
    if (out->width * out->height > MAX_PIXELS || out->width > out->height * MAX_ASPECT)
        ok = fail(path, "too large or too wide for one line of text");
    else if (!(out->bgr = malloc(PNG_IMAGE_SIZE(png))))
        ok = fail(path, "out of memory");
    else if (!png_image_finish_read(&png, &white, out->bgr, 0, NULL))
        ok = fail(path, png.message);
    png_image_free(&png);
    return ok;
}

/* How much of source pixel `from` lies under scaled pixel `to`, in 1/`to_size` of a pixel. */
static int64_t overlap(int64_t from, int64_t from_size, int64_t to, int64_t to_size) {
    int64_t from_start = from * to_size, from_end = from_start + to_size;
    int64_t to_start = to * from_size, to_end = to_start + from_size;
    return (from_end < to_end ? from_end : to_end) -
           (from_start > to_start ? from_start : to_start);
}

/* One value of the picture as scaled to `width` by `height`. It is the mean of all that the pixel
 * covers, because sampling would lose thin strokes when shrinking. */
static float scaled_value(const picture *line, int channel, int64_t x, int64_t y, int64_t width,
                          int64_t height) {
    int64_t sum = 0;
    for (int64_t row = y * line->height / height; row * height < (y + 1) * line->height; row++)
        for (int64_t col = x * line->width / width; col * width < (x + 1) * line->width; col++)
            sum += line->bgr[(row * line->width + col) * CHANNELS + channel] *
                   overlap(row, line->height, y, height) * overlap(col, line->width, x, width);
    return (float)sum / (float)(line->width * line->height);
}

/* Scales the picture to `height`, as planes of values in -1..1. The caller frees `out->data`. */
static bool make_input(const picture *line, int64_t height, proa_tensor *out) {
    int64_t width = (line->width * height + line->height - 1) / line->height;
    *out = (proa_tensor){.dtype = PROA_F32, .rank = 4, .shape = {1, CHANNELS, height, width}};
    proa_error error;
    size_t bytes;
    if (proa_tensor_bytes(out, &bytes, &error)) return fail("input", error.message);
    if (!(out->data = malloc(bytes))) return fail("input", "out of memory");

    float *value = out->data;
    for (int channel = 0; channel < CHANNELS; channel++)
        for (int64_t y = 0; y < height; y++)
            for (int64_t x = 0; x < width; x++)
                *value++ = scaled_value(line, channel, x, y, width, height) / 127.5f - 1;
    return true;
}

static bool check_ports(const proa_model *model, const char *path) {
    const proa_port *input = proa_model_input(model, 0), *output = proa_model_output(model, 0);
    if (!input || input->rank != 4 || input->shape[2] < 1)
        return fail(path, "its input must be N x 3 x H x W, with H fixed");
    if (!output || output->dtype != PROA_F32 || output->rank != 3 ||
        output->shape[2] != CLASS_COUNT)
        return fail(path, "its output must be float32, N x T x 96 (blank and printable ASCII)");
    return true;
}

/* Greedy CTC decoding: takes the likeliest class at each step, and drops repeats and blanks. */
static void print_text(const proa_tensor *probabilities) {
    const float *scores = probabilities->data;
    int previous = BLANK;
    for (int64_t step = 0; step < probabilities->shape[1]; step++, scores += CLASS_COUNT) {
        int best = 0;
        for (int i = 1; i < CLASS_COUNT; i++)
            if (scores[i] > scores[best]) best = i;
        if (best != previous && best != BLANK) putchar(best == SPACE ? ' ' : '!' + best - 1);
        previous = best;
    }
    putchar('\n');
}

static double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static bool run_and_print(const proa_model *model, const proa_tensor *input) {
    proa_error error;
    proa_context *context;
    if (proa_context_create(model, &context, &error)) return fail("cannot run", error.message);

    double start = now_ms();
    bool ok = proa_run(context, input, 1, &error) == PROA_OK;
    double elapsed = now_ms() - start;
    if (ok) {
        print_text(proa_context_output(context, 0));
        fflush(stdout); /* so that the text comes first even through a pipe */
        fprintf(stderr, "read in %.2f ms on %s\n", elapsed, proa_model_device(model));
    } else {
        fail("cannot run", error.message);
    }
    proa_context_free(context);
    return ok;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: read_line MODEL_DIR IMAGE.png\n", stderr);
        return EXIT_USAGE;
    }
    const char *model_path = argv[1], *image_path = argv[2];

    proa_error error;
    proa_model *model;
    if (proa_model_load(model_path, NULL, &model, &error)) {
        fail("cannot load the model", error.message);
        return EXIT_BAD_INPUT;
    }

    picture line = {0};
    proa_tensor input = {0};
    bool ok = check_ports(model, model_path) && read_png(image_path, &line) &&
              make_input(&line, proa_model_input(model, 0)->shape[2], &input) &&
              run_and_print(model, &input);
    free(input.data);
    free(line.bgr);
    proa_model_free(model);
    return ok ? EXIT_DONE : EXIT_BAD_INPUT;
}
