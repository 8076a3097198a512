#include "vision/ocr/geometry.h"

#include <limits.h>
#include <stdlib.h>

float proa_quad_width(const proa_quad *quad) {
    const proa_point *c = quad->corners;
    return fmaxf(proa_distance(c[0], c[1]), proa_distance(c[3], c[2]));
}

float proa_quad_height(const proa_quad *quad) {
    const proa_point *c = quad->corners;
    return fmaxf(proa_distance(c[0], c[3]), proa_distance(c[1], c[2]));
}

proa_quad proa_quad_relisted(const proa_quad *quad, int turns) {
    proa_quad relisted;
    for (int i = 0; i < 4; i++) relisted.corners[i] = quad->corners[(i + turns) & 3];
    return relisted;
}

/* ---- The least rectangle --------------------------------------------------------------------- */

static int by_row(const void *left, const void *right) {
    const proa_pixel *a = left, *b = right;
    return a->y != b->y ? (a->y > b->y) - (a->y < b->y) : (a->x > b->x) - (a->x < b->x);
}

static bool bends_clockwise(proa_pixel a, proa_pixel b, proa_pixel c) {
    return (int64_t)(b.x - a.x) * (c.y - a.y) > (int64_t)(b.y - a.y) * (c.x - a.x);
}

/* Andrew's monotone chain: down the right side and up the left. Returns the number of edges, and
 * repeats the first point after the last. */
static int wrap(proa_pixel *points, int count, proa_pixel *hull) {
    qsort(points, (size_t)count, sizeof *points, by_row);
    int size = 0;
    for (int i = 0, floor = 1; i < 2 * count - 1; i++) {
        proa_pixel next = points[i < count ? i : 2 * count - 2 - i];
        if (i == count) floor = size;
        /* What lies right of the diagonal is on the way down, so the way up cannot need it. */
        if (i >= count && bends_clockwise(points[0], next, points[count - 1])) continue;
        while (size > floor && !bends_clockwise(hull[size - 2], hull[size - 1], next)) size--;
        hull[size++] = next;
    }
    return size - 1;
}

/* The bounds of a hull along a direction (u) and across it (v), both times the direction's length.
 * They are whole numbers, so that a corner which lies on a pixel comes out exactly. */
typedef struct bounds {
    double dx, dy, u[2], v[2];
} bounds;

static bounds bounds_along(const proa_pixel *hull, int count, double dx, double dy) {
    bounds b = {dx, dy, {INFINITY, -INFINITY}, {INFINITY, -INFINITY}};
    for (int i = 0; i < count; i++) {
        double u = hull[i].x * dx + hull[i].y * dy, v = hull[i].y * dx - hull[i].x * dy;
        if (u < b.u[0]) b.u[0] = u;
        if (u > b.u[1]) b.u[1] = u;
        if (v < b.v[0]) b.v[0] = v;
        if (v > b.v[1]) b.v[1] = v;
    }
    return b;
}

static double area_of(const bounds *b) {
    return (b->u[1] - b->u[0]) * (b->v[1] - b->v[0]) / (b->dx * b->dx + b->dy * b->dy);
}

static proa_quad corners_of(const bounds *b) {
    double square = b->dx * b->dx + b->dy * b->dy;
    proa_quad quad;
    for (int i = 0; i < 4; i++) {
        double u = b->u[i == 1 || i == 2], v = b->v[i >= 2];
        quad.corners[i] = (proa_point){(float)((u * b->dx - v * b->dy) / square),
                                       (float)((u * b->dy + v * b->dx) / square)};
    }
    /* The direction points right and down, so corner 3 is the leftmost, and 0 or 2 is next. */
    return proa_quad_relisted(&quad, quad.corners[2].x < quad.corners[0].x ? 3 : 0);
}

proa_quad proa_least_rectangle(proa_pixel *points, int count, proa_pixel *hull) {
    int edges = wrap(points, count, hull);
    bounds best = bounds_along(hull, edges + 1, 1, 0);
    for (int i = 0; i < edges; i++) {
        int dx = hull[i + 1].x - hull[i].x, dy = hull[i + 1].y - hull[i].y;
        if (!dx || !dy) continue;
        bounds b = (dx > 0) == (dy > 0) ? bounds_along(hull, edges, abs(dx), abs(dy))
                                        : bounds_along(hull, edges, abs(dy), abs(dx));
        if (area_of(&b) < area_of(&best)) best = b;
    }
    return corners_of(&best);
}

/* ---- Unclipping ------------------------------------------------------------------------------ */

enum { MOST_ARC_STEPS = 127, MOST_OUTLINE_POINTS = 4 * (MOST_ARC_STEPS + 1) };

static proa_pixel truncated(proa_point point) {
    return (proa_pixel){(int)point.x, (int)point.y};
}

static proa_pixel moved(proa_pixel from, double distance, double angle) {
    return (proa_pixel){(int)lround(from.x + distance * cos(angle)),
                        (int)lround(from.y + distance * sin(angle))};
}

static double outward_angle(proa_pixel from, proa_pixel to) {
    return atan2(from.x - to.x, to.y - from.y);
}

proa_quad proa_unclip(const proa_quad *rectangle, float ratio) {
    double width = proa_quad_width(rectangle), height = proa_quad_height(rectangle);
    double distance = width * height * ratio / (2 * (width + height));
    if (!(distance > 0)) return *rectangle;
    /* A corner becomes an arc, of chords that stray from it by at most a quarter of a pixel. */
    double chord_angle = fmax(2 * acos(1 - fmin(0.25 / distance, 0.25)), 2 / distance);
    proa_pixel outline[MOST_OUTLINE_POINTS], hull[MOST_OUTLINE_POINTS + 1];
    int count = 0;
    for (int i = 0; i < 4; i++) {
        proa_pixel corner = truncated(rectangle->corners[i]);
        double start = outward_angle(truncated(rectangle->corners[(i + 3) & 3]), corner);
        double end = outward_angle(corner, truncated(rectangle->corners[(i + 1) & 3]));
        double sweep = fabs(remainder(end - start, 2 * M_PI));
        int steps = (int)proa_limit(lround(sweep / chord_angle), 1, MOST_ARC_STEPS);
        for (int step = 0; step < steps; step++)
            outline[count++] = moved(corner, distance, start + step * chord_angle);
        outline[count++] = moved(corner, distance, end);
    }
    return proa_least_rectangle(outline, count, hull);
}

/* ---- Filling --------------------------------------------------------------------------------- */

bool proa_quad_span(const proa_quad *quad, int y, int *out_first, int *out_last) {
    int64_t first = INT_MAX, last = INT_MIN;
    for (int i = 0; i < 4; i++) {
        proa_pixel a = truncated(quad->corners[i]), b = truncated(quad->corners[(i + 1) & 3]);
        if (y < proa_min(a.y, b.y) || y > proa_max(a.y, b.y)) continue;
        int64_t from = proa_min(a.x, b.x), to = proa_max(a.x, b.x);
        if (a.y != b.y) { /* a steep edge has one pixel in each row, and a shallow one a run */
            double slope = (double)(b.x - a.x) / (b.y - a.y), x = a.x + slope * (y - a.y);
            double reach = fmax(fabs(slope), 1) / 2;
            from = proa_max(from, (int64_t)ceil(x - reach));
            to = proa_min(to, (int64_t)ceil(x + reach) - 1);
        }
        first = proa_min(first, from);
        last = proa_max(last, to);
    }
    *out_first = (int)first;
    *out_last = (int)last;
    return first <= last;
}
