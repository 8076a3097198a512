#include "vision/ocr/large.h"

static const float MOST_SMALL_PRINT = 0.2f; /* of a line's area; more is a blurred paragraph */

enum { ALONG, ACROSS };

/* The bounds of a box along a line and across it, from the line's first corner. */
typedef struct bounds {
    float from[2], to[2];
} bounds;

static bounds bounds_on(const proa_quad *line, const proa_quad *box) {
    const proa_point *c = line->corners;
    proa_point end = c[proa_quad_width(line) < proa_quad_height(line) ? 3 : 1];
    float length = proa_distance(c[0], end);
    float dx = (end.x - c[0].x) / length, dy = (end.y - c[0].y) / length;
    bounds b = {{INFINITY, INFINITY}, {-INFINITY, -INFINITY}};
    for (int i = 0; i < 4; i++) {
        float x = box->corners[i].x - c[0].x, y = box->corners[i].y - c[0].y;
        float at[] = {x * dx + y * dy, y * dx - x * dy};
        for (int axis = 0; axis < 2; axis++) {
            b.from[axis] = fminf(b.from[axis], at[axis]);
            b.to[axis] = fmaxf(b.to[axis], at[axis]);
        }
    }
    return b;
}

typedef enum relation { APART, SMALL_PRINT, PIECE, REACHES_FURTHER } relation;

static relation relation_of(const proa_quad *box, const proa_quad *line) {
    bounds b = bounds_on(line, box), l = bounds_on(line, line);
    float own = proa_quad_thickness(box), thickness = proa_quad_thickness(line);
    /* The rims of neighbours overlap, and those of large letters overlap far. */
    float shared = fminf(b.to[ALONG], l.to[ALONG]) - fmaxf(b.from[ALONG], l.from[ALONG]);
    float offset = fabsf(b.from[ACROSS] + b.to[ACROSS] - l.from[ACROSS] - l.to[ACROSS]) / 2;
    if (shared < fminf(own, thickness) / 2 ||
        offset > 0.4f * fmaxf(b.to[ACROSS] - b.from[ACROSS], thickness))
        return APART;
    /* A thin box may still be a piece if it is short, as a raised currency sign is. */
    if (own < thickness / (b.to[ALONG] - b.from[ALONG] < thickness ? 4.0f : 2.0f))
        return SMALL_PRINT;
    for (int axis = 0; axis < 2; axis++)
        if (b.from[axis] < l.from[axis] - own / 2 || b.to[axis] > l.to[axis] + own / 2)
            return REACHES_FURTHER;
    return PIECE;
}

static float area_of(const proa_quad *quad) {
    return proa_quad_width(quad) * proa_quad_height(quad);
}

/* Whether a line can stand for its pieces with no text lost or doubled. */
static bool is_whole_line(const proa_quad *line, const proa_boxes *boxes) {
    float small_print = 0;
    for (size_t i = 0; i < boxes->count; i++) {
        relation kind = relation_of(&boxes->items[i].quad, line);
        if (kind == REACHES_FURTHER) return false;
        if (kind == SMALL_PRINT) small_print += area_of(&boxes->items[i].quad);
    }
    return small_print <= MOST_SMALL_PRINT * area_of(line);
}

bool proa_add_large_boxes(proa_boxes *boxes, const proa_boxes *of_copy, float least_thickness,
                          proa_heap *heap) {
    proa_box *all = PROA_NEW(heap, proa_box, boxes->count + of_copy->count);
    if (!all) return false;
    size_t large = 0;
    for (size_t i = 0; i < of_copy->count; i++) {
        const proa_quad *line = &of_copy->items[i].quad;
        if (proa_quad_thickness(line) >= least_thickness && is_whole_line(line, boxes))
            all[large++] = of_copy->items[i];
    }
    size_t count = large;
    for (size_t i = 0; i < boxes->count; i++) {
        size_t line = 0;
        while (line < large && relation_of(&boxes->items[i].quad, &all[line].quad) != PIECE) line++;
        if (line == large) all[count++] = boxes->items[i];
    }
    *boxes = (proa_boxes){all, count};
    return true;
}
