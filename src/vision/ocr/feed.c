#include "vision/ocr/feed.h"

#include "vision/network.h"

#include <stdlib.h>
#include <string.h>

int proa_scaled_width(int new_height, int width, int height) {
    enum { LONGEST = 1 << 26 };
    return (int)proa_min(proa_ceil_div((int64_t)new_height * width, height), LONGEST);
}

void proa_feed_free(proa_feed *feed) {
    proa_image_free(&feed->pixels);
    free(feed->taps);
}

static int height_of(const proa_ocr_input *input) {
    return input->window.height + input->blank_rows;
}

/* The window's columns that are not grey. */
static int filled_width(const proa_ocr_input *input) {
    return (int)proa_min(input->window.width, input->width - input->window.x);
}

static void fill_with_paper(const proa_ocr_input *input, bool swap, uint8_t *pixel, int count) {
    for (int x = 0; x < count; x++)
        for (int c = 0; c < 3; c++) *pixel++ = input->paper[swap ? 2 - c : c];
}

/* ---- Resizing on the host -------------------------------------------------------------------- */

enum { BAND = 64 };

typedef struct resize_job {
    const proa_ocr_input *input;
    bool swap;
    uint8_t *pixels;
    size_t stride;
} resize_job;

static void resize_band(void *user, int64_t index, int seat) {
    (void)seat;
    const resize_job *job = user;
    const proa_ocr_input *input = job->input;
    int top = (int)index * BAND;
    proa_resizing resizing = {input->width, input->height, input->window.x, input->window.y + top,
                              job->swap};
    proa_image band = {.pixels = job->pixels + (size_t)top * job->stride,
                       .width = filled_width(input),
                       .height = (int)proa_min(BAND, input->window.height - top),
                       .stride = job->stride};
    proa_resize(input->view, &resizing, &band);
    size_t filled = 3 * (size_t)band.width;
    for (int y = 0; y < band.height; y++)
        memset(band.pixels + (size_t)y * band.stride + filled, PROA_MID_GREY, band.stride - filled);
}

static void resize_into(const proa_ocr_input *input, bool swap, int threads, uint8_t *pixels) {
    resize_job job = {input, swap, pixels, 3 * (size_t)input->window.width};
    for (int y = input->window.height; y < height_of(input); y++)
        fill_with_paper(input, swap, pixels + (size_t)y * job.stride, input->window.width);
    proa_parallel_for(threads, proa_ceil_div(input->window.height, BAND), resize_band, &job);
}

proa_value *proa_add_image_input(proa_builder *builder, int batch, int width, int height) {
    return proa_builder_input(builder,
                              &(proa_port){"image", PROA_U8, 4, {batch, height, width, 3}});
}

proa_code proa_feed_resized(const proa_ocr_input *inputs, int count, bool swap, int threads,
                            proa_feed *feed, proa_error *error) {
    int width = inputs->window.width, height = height_of(inputs);
    proa_image *stack = &feed->pixels;
    PROA_TRY(proa_image_create(width, count * height, stack, error));
    for (int i = 0; i < count; i++)
        resize_into(&inputs[i], swap, threads, stack->pixels + (size_t)i * height * stack->stride);
    feed->tensors[feed->count++] =
        (proa_tensor){stack->pixels, PROA_U8, 4, {count, height, width, 3}};
    return PROA_OK;
}

/* ---- Resizing in the model ------------------------------------------------------------------- */

/* The model takes a list of pixels, and the two taps of each row and of each column. A pixel of the
 * result is made of the four whose places in the list are a row's tap plus a column's. */
enum { PLACE, WEIGHT, FIELDS, TAPS = 2 };

static proa_value *along(proa_builder *builder, const char *op, proa_value *x, int64_t axis) {
    return proa_add_op(builder, op, x, (proa_arg){"axis", 1, .integers = &axis});
}

static proa_value *number(proa_builder *builder, int32_t value) {
    return proa_builder_constant(builder, &(proa_tensor){&value, PROA_I32});
}

static proa_value *shifted(proa_builder *builder, proa_value *x, int bits) {
    return proa_add_binary(builder, "bitwise_right_shift", x, number(builder, bits));
}

/* x at one index of an axis, without that axis. */
static proa_value *part(proa_builder *builder, proa_value *x, int64_t axis, size_t index) {
    proa_arg args[] = {{.count = 1, .values = &x}, {"axis", 1, .integers = &axis}};
    proa_values parts = proa_builder_op(builder, "unbind", args, 2);
    return index < parts.count ? parts.items[index] : NULL;
}

/* The arithmetic is that of proa_resize. */
proa_value *proa_add_resizing(proa_builder *builder, int batch, int width, int height, bool swap) {
    proa_value *pixels = proa_builder_input(builder, &(proa_port){"pixels", PROA_U8, 2, {-1, 3}});
    proa_value *rows = proa_builder_input(
        builder, &(proa_port){"rows", PROA_I32, 6, {FIELDS, TAPS, 1, batch, height, 1}});
    proa_value *columns = proa_builder_input(
        builder, &(proa_port){"columns", PROA_I32, 5, {FIELDS, TAPS, batch, 1, width}});
    proa_value *places = proa_add_binary(builder, "add", part(builder, rows, 0, PLACE),
                                         part(builder, columns, 0, PLACE));
    proa_value *corners = proa_add_binary(builder, "gather", pixels, places);

    proa_value *across = along(builder, "unsqueeze", part(builder, columns, 0, WEIGHT), -1);
    proa_value *down = along(builder, "unsqueeze", part(builder, rows, 0, WEIGHT), -1);
    proa_value *sides[TAPS];
    for (size_t i = 0; i < TAPS; i++) {
        proa_value *side = proa_add_op(builder, "cast", part(builder, corners, 1, i),
                                       (proa_arg){"dtype", .text = "int32"});
        sides[i] = proa_add_binary(builder, "multiply", side, part(builder, across, 0, i));
    }
    proa_value *x = shifted(builder, proa_add_binary(builder, "add", sides[0], sides[1]), 4);
    x = shifted(builder, proa_add_binary(builder, "multiply", x, part(builder, down, 1, 0)), 16);
    x = proa_add_binary(builder, "add", part(builder, x, 0, 0), part(builder, x, 0, 1));
    x = shifted(builder, proa_add_binary(builder, "add", x, number(builder, 2)), 2);
    return swap ? along(builder, "flip", x, -1) : x;
}

/* What the list holds of one input: the part of the view that its taps reach, then a grey column
 * and a row of paper if it needs them. */
typedef struct source {
    proa_window reach;
    int width, height;
    bool is_resized; /* already, by the host */
} source;

static proa_tap column_tap(const proa_ocr_input *input, int x) {
    return proa_tap_of(input->window.x + x, input->view->width, input->width, true);
}

static proa_tap row_tap(const proa_ocr_input *input, int y) {
    return proa_tap_of(input->window.y + y, input->view->height, input->height, false);
}

static source source_of(const proa_ocr_input *input) {
    enum { MOST_SHRINKING = 4 }; /* in area. Past it, to copy costs the host more than to resize */
    proa_window window = input->window;
    proa_window reach = {column_tap(input, 0).first, row_tap(input, 0).first};
    reach.width = column_tap(input, filled_width(input) - 1).second + 1 - reach.x;
    reach.height = row_tap(input, window.height - 1).second + 1 - reach.y;
    if ((int64_t)reach.width * reach.height / MOST_SHRINKING >
        (int64_t)window.width * window.height)
        return (source){.width = window.width, height_of(input), true};
    return (source){reach, reach.width + (filled_width(input) < window.width),
                    reach.height + (input->blank_rows > 0)};
}

static void copy_source(const proa_ocr_input *input, const source *s, uint8_t *row) {
    proa_view view = proa_view_part(*input->view, s->reach);
    size_t filled = 3 * (size_t)view.width, stride = 3 * (size_t)s->width;
    proa_view_copy(&view, row, stride);
    for (int y = 0; y < view.height; y++, row += stride)
        memset(row + filled, PROA_MID_GREY, stride - filled);
    if (input->blank_rows) fill_with_paper(input, false, row, s->width);
}

/* As a whole page is, which then needs no copy. */
static bool is_a_list_already(const proa_ocr_input *input, const source *s) {
    return s->width == s->reach.width && s->height == s->reach.height && input->view->right == 3 &&
           input->view->down == 3 * (ptrdiff_t)s->width;
}

/* One axis' taps, as [field][tap][all inputs' indices]. */
typedef struct tap_table {
    int32_t *next;
    size_t length;
} tap_table;

static void add_tap(tap_table *table, proa_tap tap, int64_t origin, int step) {
    int32_t fields[FIELDS * TAPS] = {(int32_t)(origin + (int64_t)tap.first * step),
                                     (int32_t)(origin + (int64_t)tap.second * step),
                                     tap.first_weight, tap.second_weight};
    for (size_t i = 0; i < FIELDS * TAPS; i++) table->next[i * table->length] = fields[i];
    table->next++;
}

static proa_tap only(int index) {
    return (proa_tap){index, index, PROA_WHOLE_WEIGHT, 0};
}

static void add_taps(const proa_ocr_input *input, const source *s, int64_t start, tap_table *rows,
                     tap_table *columns) {
    proa_window reach = s->reach;
    for (int y = 0; y < height_of(input); y++) {
        proa_tap tap = s->is_resized              ? only(y)
                       : y < input->window.height ? row_tap(input, y)
                                                  : only(reach.y + reach.height);
        add_tap(rows, tap, start - (int64_t)reach.y * s->width, s->width);
    }
    for (int x = 0; x < input->window.width; x++) {
        proa_tap tap = s->is_resized             ? only(x)
                       : x < filled_width(input) ? column_tap(input, x)
                                                 : only(reach.x + reach.width);
        tap.first_weight = (int16_t)(PROA_WHOLE_WEIGHT - tap.second_weight); /* however it rounds */
        add_tap(columns, tap, -reach.x, 1);
    }
}

proa_code proa_feed_unresized(const proa_ocr_input *inputs, int count, int threads, proa_feed *feed,
                              proa_error *error) {
    int width = inputs->window.width, height = height_of(inputs);
    tap_table rows = {.length = (size_t)count * height}, columns = {NULL, (size_t)count * width};
    if (!(feed->taps = calloc(rows.length + columns.length, sizeof(int32_t[FIELDS][TAPS]))))
        return proa_fail_memory(error);
    rows.next = feed->taps;
    columns.next = rows.next + rows.length * FIELDS * TAPS;
    feed->count = 3;
    feed->tensors[1] = (proa_tensor){rows.next, PROA_I32, 6, {FIELDS, TAPS, 1, count, height, 1}};
    feed->tensors[2] = (proa_tensor){columns.next, PROA_I32, 5, {FIELDS, TAPS, count, 1, width}};

    source s = {0};
    int64_t length = 0;
    for (int i = 0; i < count; i++, length += (int64_t)s.width * s.height) {
        s = source_of(&inputs[i]);
        add_taps(&inputs[i], &s, length, &rows, &columns);
    }
    feed->tensors[0] = (proa_tensor){NULL, PROA_U8, 2, {length, 3}};
    if (count == 1 && is_a_list_already(inputs, &s)) {
        feed->tensors[0].data = (void *)proa_view_at(inputs->view, s.reach.x, s.reach.y);
        return PROA_OK;
    }
    PROA_TRY(proa_image_create(width, (int)proa_ceil_div(length, width), &feed->pixels, error));
    uint8_t *next = feed->tensors[0].data = feed->pixels.pixels;
    for (int i = 0; i < count; i++, next += 3 * (size_t)s.width * s.height) {
        s = source_of(&inputs[i]);
        if (s.is_resized)
            resize_into(&inputs[i], false, threads, next);
        else
            copy_source(&inputs[i], &s, next);
    }
    return PROA_OK;
}
