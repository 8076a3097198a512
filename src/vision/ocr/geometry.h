/* The plane geometry that turns a blob of pixels into a box. y runs down. */
#ifndef PROA_VISION_OCR_GEOMETRY_H
#define PROA_VISION_OCR_GEOMETRY_H

#include "base/common.h"

#include <math.h>
#include <proa/ocr.h>

typedef struct proa_pixel {
    int x, y;
} proa_pixel;

/* Corners go clockwise from the top left: the upper of the two that are furthest left. */
typedef struct proa_quad {
    proa_point corners[4];
} proa_quad;

/* hypotf would keep the wheel from systems with glibc 2.34, such as Red Hat 9. */
static inline float proa_distance(proa_point a, proa_point b) {
    double x = b.x - a.x, y = b.y - a.y;
    return (float)sqrt(x * x + y * y);
}

static inline proa_point proa_between(proa_point a, proa_point b, float part) {
    return (proa_point){a.x + (b.x - a.x) * part, a.y + (b.y - a.y) * part};
}

/* The longer of its top and bottom, and of its sides. */
float proa_quad_width(const proa_quad *quad);
float proa_quad_height(const proa_quad *quad);

static inline float proa_quad_thickness(const proa_quad *quad) {
    return fminf(proa_quad_width(quad), proa_quad_height(quad));
}

/* The quad as it is listed once the plane has been turned anticlockwise by right angles. */
proa_quad proa_quad_relisted(const proa_quad *quad, int turns);

/* The rectangle of least area around one or more points, which get sorted. `hull` is scratch, for
 * one point more. */
proa_quad proa_least_rectangle(proa_pixel *points, int count, proa_pixel *hull);

/* Grows a rectangle on all sides by area * ratio / perimeter, on whole pixels as Clipper does. */
proa_quad proa_unclip(const proa_quad *rectangle, float ratio);

/* The first and last pixel of row `y` that a convex quad covers, with its edges, once its corners
 * are truncated. False if there are none. */
bool proa_quad_span(const proa_quad *quad, int y, int *out_first, int *out_last);

#endif
