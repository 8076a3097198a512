#include "vision/predict/prepare.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static proa_code check_size(const proa_prepared *out, int64_t width, int64_t height,
                            proa_error *error) {
    if (width * height <= out->max_pixels) return PROA_OK;
    return proa_fail(error, PROA_BAD_INPUT,
                     "the model would be given %" PRId64 "x%" PRId64
                     " pixels, and the limit is %" PRId64,
                     width, height, out->max_pixels);
}

/* ---- Steps on bytes -------------------------------------------------------------------------- */

typedef struct picture {
    proa_view view;
    proa_image owned; /* what the view shows, once a step has made a new image */
} picture;

static void replace(picture *p, proa_image image) {
    proa_image_free(&p->owned);
    *p = (picture){proa_view_of(&image), image};
}

static proa_code find_crop(const proa_step *step, int width, int height, proa_window *out,
                           proa_error *error) {
    *out = (proa_window){(width - step->width) / 2, (height - step->height) / 2, step->width,
                         step->height};
    if (width >= step->width && height >= step->height) return PROA_OK;
    return proa_fail(error, PROA_BAD_INPUT, "%dx%d pixels cannot be cropped to %dx%d", width,
                     height, step->width, step->height);
}

static proa_code crop(picture *p, const proa_step *step, proa_error *error) {
    proa_window window;
    PROA_TRY(find_crop(step, p->view.width, p->view.height, &window, error));
    p->view = proa_view_part(p->view, window);
    return PROA_OK;
}

static int scaled(int side, double scale) {
    return (int)proa_limit(llrint(side * scale), 1, INT_MAX);
}

static proa_resizing resizing_of(const proa_step *step, const proa_view *view) {
    if (step->kind == PROA_STEP_RESIZE) return (proa_resizing){step->width, .height = step->height};
    double shorter = fmin(view->width, view->height), longer = fmax(view->width, view->height);
    double scale = step->kind == PROA_STEP_RESIZE_SHORT
                       ? step->width / shorter
                       : fmin(fmax(step->width, step->height) / longer,
                              fmin(step->width, step->height) / shorter);
    return (proa_resizing){scaled(view->width, scale), .height = scaled(view->height, scale)};
}

/* Makes only what the `next` step keeps, since a thin strip may grow very long. */
static proa_code resize(picture *p, const proa_step *step, const proa_step *next,
                        proa_prepared *out, proa_error *error) {
    proa_resizing resizing = resizing_of(step, &p->view);
    proa_window kept = {0, 0, resizing.width, resizing.height};
    if (next && next->kind == PROA_STEP_CROP)
        PROA_TRY(find_crop(next, resizing.width, resizing.height, &kept, error));
    resizing.x = kept.x;
    resizing.y = kept.y;
    out->shape[0] = (float)resizing.height;
    out->shape[1] = (float)resizing.width;

    proa_image image;
    PROA_TRY(check_size(out, kept.width, kept.height, error));
    PROA_TRY(proa_image_create(kept.width, kept.height, &image, error));
    proa_code code = proa_resize_with(step->filter, &p->view, &resizing, &image, error);
    replace(p, image);
    return code;
}

static proa_code put_on_black(picture *p, const proa_step *step, const proa_prepared *out,
                              proa_error *error) {
    int width = step->width, height = step->height;
    double scale = fmax(p->view.width, p->view.height) / width;
    double x = p->view.width / 2.0, y = p->view.height / 2.0;
    if (step->kind == PROA_STEP_CENTRE) {
        width = (p->view.width | 31) + 1;
        height = (p->view.height | 31) + 1;
        scale = 1;
        x = floor(x);
        y = floor(y);
    }
    proa_image image;
    PROA_TRY(check_size(out, width, height, error));
    PROA_TRY(proa_image_create(width, height, &image, error));
    proa_frame frame = {x - scale * width / 2, y - scale * height / 2, scale, 0, 0, scale};
    proa_zoom_to_bgr(&p->view, &frame, &image);
    replace(p, image);
    return PROA_OK;
}

/* ---- Steps on floats ------------------------------------------------------------------------- */

static proa_code make_planes(int width, int height, proa_prepared *out, proa_error *error) {
    PROA_TRY(check_size(out, width, height, error));
    float *planes = calloc(3 * (size_t)width * (size_t)height, sizeof *planes);
    if (!planes) return proa_fail_memory(error);
    out->planes = planes;
    out->width = width;
    out->height = height;
    return PROA_OK;
}

static float *row_of(const proa_prepared *p, int channel, int y) {
    return p->planes + ((ptrdiff_t)channel * p->height + y) * p->width;
}

static proa_code split(const proa_view *view, proa_prepared *out, proa_error *error) {
    PROA_TRY(make_planes(view->width, view->height, out, error));
    for (int y = 0; y < view->height; y++)
        for (int c = 0; c < 3; c++) {
            float *row = row_of(out, c, y);
            for (int x = 0; x < view->width; x++) row[x] = proa_view_at(view, x, y)[c];
        }
    return PROA_OK;
}

static void normalize(const proa_prepared *p, const proa_normalization *normalization) {
    const proa_channel_maps maps = proa_channel_maps_of(normalization);
    for (int c = 0; c < 3; c++)
        for (float *x = row_of(p, c, 0), *end = row_of(p, c + 1, 0); x < end; x++)
            *x = *x * maps.factors[c] + maps.shifts[c];
}

static proa_code pad(proa_prepared *p, const proa_step *step, proa_error *error) {
    bool is_to_size = step->kind == PROA_STEP_PAD;
    int width = is_to_size ? step->width : (int)proa_round_up(p->width, step->width);
    int height = is_to_size ? step->height : (int)proa_round_up(p->height, step->width);
    if (width < p->width || height < p->height)
        return proa_fail(error, PROA_BAD_INPUT, "%dx%d pixels cannot be padded to %dx%d", p->width,
                         p->height, width, height);
    proa_prepared old = *p;
    PROA_TRY(make_planes(width, height, p, error));
    for (int c = 0; c < 3; c++)
        for (int y = 0; y < height; y++) {
            float *row = row_of(p, c, y);
            int x = y < old.height ? old.width : 0;
            if (x) memcpy(row, row_of(&old, c, y), (size_t)x * sizeof *row);
            for (; x < width; x++) row[x] = (float)step->fill[c];
        }
    free(old.planes);
    return PROA_OK;
}

/* ---- All the steps --------------------------------------------------------------------------- */

static proa_code take_steps(const proa_recipe *recipe, picture *p, proa_prepared *out,
                            proa_error *error) {
    const proa_step *step = recipe->steps, *end = step + recipe->step_count;
    for (; step < end && step->kind < PROA_STEP_NORMALIZE; step++) {
        if (step->kind == PROA_STEP_CROP)
            PROA_TRY(crop(p, step, error));
        else if (step->kind == PROA_STEP_LETTERBOX || step->kind == PROA_STEP_CENTRE)
            PROA_TRY(put_on_black(p, step, out, error));
        else
            PROA_TRY(resize(p, step, step + 1 < end ? step + 1 : NULL, out, error));
    }
    PROA_TRY(split(&p->view, out, error));
    for (; step < end; step++) {
        if (step->kind == PROA_STEP_NORMALIZE)
            normalize(out, &step->normalization);
        else
            PROA_TRY(pad(out, step, error));
    }
    return PROA_OK;
}

proa_code proa_prepare(const proa_recipe *recipe, const proa_image *image, proa_prepared *out,
                       proa_error *error) {
    *out = (proa_prepared){.max_pixels = recipe->max_pixels,
                           .shape = {(float)image->height, (float)image->width}};
    picture p = {.view = proa_view_of(image)};
    proa_code code = take_steps(recipe, &p, out, error);
    proa_image_free(&p.owned);
    out->scale[0] = out->shape[0] / (float)image->height;
    out->scale[1] = out->shape[1] / (float)image->width;
    return code;
}
