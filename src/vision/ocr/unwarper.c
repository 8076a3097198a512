/* UVDoc ends by sampling its input along a grid. Only the grid is taken from it, since that also
 * leads boxes back to the input, and serves a page of any size. */
#include "vision/ocr/unwarper.h"

#include "vision/ocr/geometry.h"

#include <string.h>

enum { MOST_PIXELS = 1 << 20 }; /* the network itself works on a third as many */

static bool add_grid(proa_builder *builder, proa_value *image, void *user) {
    (void)user;
    proa_value *grid = proa_value_operand(image, "sample", 1);
    if (grid) proa_builder_output(builder, "grid", grid);
    return grid;
}

proa_code proa_unwarper_load(proa_ocr_model *unwarper, const char *path,
                             const proa_options *options, proa_error *error) {
    proa_ocr_network network = {.role = "page unwarper that ends in grid_sample",
                                .width = -1,
                                .height = -1,
                                .normalization = {.scale = 1 / 255.0, .deviation = {1, 1, 1}},
                                .takes_bgr = true,
                                .rank = 4,
                                .add_outputs = add_grid};
    PROA_TRY(proa_ocr_model_open(unwarper, path, network.role, NULL, error));
    return proa_ocr_model_compile(unwarper, &network, options, error);
}

/* NaN becomes `low`. */
static float held_within(float x, float low, float high) {
    x = x > low ? x : low;
    return x < high ? x : high;
}

/* The two items that a position lies between, among `count`. */
typedef struct neighbours {
    int first, second;
    float part;
} neighbours;

static neighbours neighbours_of(float position, int count) {
    position = held_within(position, 0, (float)(count - 1));
    int first = (int)position;
    return (neighbours){first, (int)proa_min(first + 1, count - 1), position - (float)first};
}

static proa_point source_of(const proa_flat_page *flat, proa_point point) {
    float right = (float)(flat->image.width - 1), bottom = (float)(flat->image.height - 1);
    neighbours x = neighbours_of(point.x * (float)(flat->columns - 1) / right, flat->columns);
    neighbours y = neighbours_of(point.y * (float)(flat->rows - 1) / bottom, flat->rows);
    const proa_point *upper = flat->grid + (int64_t)y.first * flat->columns;
    const proa_point *lower = flat->grid + (int64_t)y.second * flat->columns;
    proa_point at = proa_between(proa_between(upper[x.first], upper[x.second], x.part),
                                 proa_between(lower[x.first], lower[x.second], x.part), y.part);
    return (proa_point){(at.x + 1) / 2 * right, (at.y + 1) / 2 * bottom};
}

proa_point proa_curled_point(const proa_flat_page *flat, proa_point point) {
    proa_point source = source_of(flat, point);
    return (proa_point){held_within(source.x, 0, (float)flat->image.width),
                        held_within(source.y, 0, (float)flat->image.height)};
}

typedef struct job {
    const proa_view *page;
    const proa_flat_page *flat;
} job;

/* Bilinear. The page's border goes on for ever, which unlike black makes no edge to be read. */
static void flatten_row(void *user, int64_t row, int seat) {
    (void)seat;
    const proa_view *page = ((const job *)user)->page;
    const proa_flat_page *flat = ((const job *)user)->flat;
    uint8_t *out = flat->image.pixels + (size_t)row * flat->image.stride;
    for (int column = 0; column < page->width; column++) {
        proa_point source = source_of(flat, (proa_point){(float)column, (float)row});
        neighbours x = neighbours_of(source.x, page->width);
        neighbours y = neighbours_of(source.y, page->height);
        const uint8_t *a = proa_view_at(page, x.first, y.first);
        const uint8_t *b = proa_view_at(page, x.second, y.first);
        const uint8_t *c = proa_view_at(page, x.first, y.second);
        const uint8_t *d = proa_view_at(page, x.second, y.second);
        for (int i = 0; i < 3; i++) {
            float upper = a[i] + (float)(b[i] - a[i]) * x.part;
            float lower = c[i] + (float)(d[i] - c[i]) * x.part;
            *out++ = (uint8_t)(upper + (lower - upper) * y.part + 0.5f);
        }
    }
}

static proa_code copy_grid(const proa_ocr_model *unwarper, const proa_tensor *grid, proa_heap *heap,
                           proa_flat_page *flat, proa_error *error) {
    size_t count = (size_t)(grid->shape[0] * grid->shape[1] * grid->shape[2]);
    if (!count || grid->dtype != PROA_F32)
        return proa_fail(error, PROA_BAD_MODEL, "%s: its grid has no float32s", unwarper->path);
    if (!(flat->grid = PROA_NEW(heap, proa_point, count))) return proa_fail_memory(error);
    memcpy(flat->grid, grid->data, count * sizeof(proa_point));
    flat->rows = (int)grid->shape[1];
    flat->columns = (int)grid->shape[2];
    return PROA_OK;
}

proa_code proa_unwarp(proa_ocr_model *unwarper, const proa_view *page, const proa_runner *runner,
                      proa_heap *heap, proa_flat_page *out_flat, proa_error *error) {
    double scale = fmin(sqrt(MOST_PIXELS / ((double)page->width * page->height)), 1);
    int width = (int)ceil(page->width * scale), height = (int)ceil(page->height * scale);
    proa_ocr_input input = {page, width, height, {0, 0, width, height}};
    proa_context *context;
    PROA_TRY(proa_ocr_model_run(unwarper, &input, runner, &context, error));
    proa_code code = copy_grid(unwarper, proa_context_output(context, 0), heap, out_flat, error);
    proa_ocr_model_give_back(unwarper, runner, context);
    if (!code) code = proa_image_create(page->width, page->height, &out_flat->image, error);
    if (!code)
        proa_parallel_for(runner->threads, page->height, flatten_row, &(job){page, out_flat});
    return code;
}
