/* A blob's least rectangle depends only on its hull, so no border is traced. The mask is read as
 * runs, runs that touch are joined, and the ends of a blob's runs are its points. */
#include "vision/ocr/boxes.h"

#include <stdlib.h>
#include <string.h>

enum { LEAST_CORE_SIDE = 3, LEAST_BOX_SIDE = 5 };

static int last_background_level(const proa_text_map *map) {
    return (int)proa_min((int)(map->threshold * 255), 254);
}

void proa_text_map_write(const proa_text_map *map, int x, int y, const float *probabilities,
                         int count) {
    uint8_t *restrict levels = map->levels + (size_t)y * (size_t)map->width + x;
    float threshold = map->threshold, background = (float)last_background_level(map);
    for (int i = 0; i < count; i++) {
        bool is_text = probabilities[i] > threshold;
        float low = is_text ? background + 1 : 0, high = is_text ? 255 : background;
        float level = probabilities[i] * 255 + 0.5f;
        level = level > low ? level : low;
        levels[i] = (uint8_t)(level < high ? level : high);
    }
}

typedef struct run {
    int y, first, last;
    size_t parent; /* an earlier run of its blob, or itself */
    size_t next;   /* in its blob; 0 at the end */
} run;

typedef struct runs {
    run *items;
    size_t count;
} runs;

static size_t root_of(run *items, size_t index) {
    while (items[index].parent != index)
        index = items[index].parent = items[items[index].parent].parent;
    return index;
}

static void join(run *items, size_t a, size_t b) {
    a = root_of(items, a);
    b = root_of(items, b);
    items[a].parent = items[b].parent = a < b ? a : b;
}

/* Fills `mask` with ones and zeros, and one more zero after the row. */
static void mask_row(const proa_text_map *map, int y, bool dilates, uint8_t *restrict mask) {
    int width = map->width;
    const uint8_t *row = map->levels + (size_t)y * (size_t)width;
    const uint8_t *above = dilates && y ? row - width : row;
    uint8_t background = (uint8_t)last_background_level(map);
    for (int x = 0; x < width; x++) mask[x] = (row[x] > background) | (above[x] > background);
    for (int x = width - 1; dilates && x; x--) mask[x] |= mask[x - 1];
    mask[width] = 0;
}

static bool find_runs(const proa_text_map *map, bool dilates, proa_heap *scratch, runs *all) {
    uint8_t *mask = PROA_NEW(scratch, uint8_t, (size_t)map->width + 1);
    if (!mask) return false;
    const uint8_t *end = mask + map->width + 1;
    size_t above = 0; /* the first run that a new one may touch */
    for (int y = 0; y < map->height; y++) {
        mask_row(map, y, dilates, mask);
        for (const uint8_t *from = mask, *to; (from = memchr(from, 1, (size_t)(end - from)));
             from = to) {
            to = memchr(from, 0, (size_t)(end - from));
            run new = {y, (int)(from - mask), (int)(to - mask) - 1, all->count};
            run *items = all->items = proa_heap_grow(scratch, all->items, all->count, sizeof new);
            if (!items) return false;
            items[all->count++] = new;
            while (items[above].y < y - 1 ||
                   (items[above].y < y && items[above].last < new.first - 1))
                above++;
            for (size_t i = above; items[i].y < y && items[i].first <= new.last + 1; i++)
                join(items, i, all->count - 1);
        }
    }
    return true;
}

/* Chains the runs of each blob from its first, in order. */
static void chain_blobs(const runs *all) {
    for (size_t i = all->count; i--;) {
        size_t root = root_of(all->items, i);
        if (root == i) continue;
        all->items[i].next = all->items[root].next;
        all->items[root].next = i;
    }
}

/* Lists the leftmost and the rightmost pixel in each row of a blob. */
static int outline_blob(const run *items, size_t root, proa_pixel *points) {
    int count = 0;
    for (const run *r = &items[root]; r; r = r->next ? &items[r->next] : NULL) {
        if (!count || points[count - 1].y != r->y) {
            points[count] = (proa_pixel){r->first, r->y};
            count += 2;
        }
        points[count - 1] = (proa_pixel){r->last, r->y};
    }
    return count;
}

static float mean_under(const proa_text_map *map, const proa_quad *quad) {
    int64_t top = map->height, bottom = 0, sum = 0, count = 0;
    for (int i = 0; i < 4; i++) {
        top = proa_min(top, (int64_t)quad->corners[i].y);
        bottom = proa_max(bottom, (int64_t)quad->corners[i].y);
    }
    for (int64_t y = proa_max(top, 0); y <= proa_min(bottom, map->height - 1); y++) {
        int first, last;
        if (!proa_quad_span(quad, (int)y, &first, &last)) continue;
        int64_t from = proa_max(first, 0), end = proa_min(last + 1, map->width);
        for (int64_t x = from; x < end; x++) sum += map->levels[y * map->width + x];
        count += proa_max(end - from, 0);
    }
    return count ? (float)((double)sum / (double)count / 255) : 0;
}

static bool box_blobs(const proa_text_map *map, const proa_box_rules *rules, proa_heap *scratch,
                      proa_heap *heap, proa_boxes *boxes) {
    runs all = {0};
    proa_pixel *points = PROA_NEW(scratch, proa_pixel, 2 * (size_t)map->height);
    proa_pixel *hull = PROA_NEW(scratch, proa_pixel, 2 * (size_t)map->height + 1);
    if (!points || !hull || !find_runs(map, rules->dilates, scratch, &all)) return false;
    chain_blobs(&all);
    for (size_t i = 0; i < all.count; i++) {
        if (all.items[i].parent != i) continue;
        proa_quad core = proa_least_rectangle(points, outline_blob(all.items, i, points), hull);
        if (proa_quad_thickness(&core) < LEAST_CORE_SIDE) continue;
        proa_box box = {proa_unclip(&core, rules->unclip_ratio), mean_under(map, &core)};
        if (box.score < rules->threshold || proa_quad_thickness(&box.quad) < LEAST_BOX_SIDE)
            continue;
        if (!(boxes->items = proa_heap_grow(heap, boxes->items, boxes->count, sizeof box)))
            return false;
        boxes->items[boxes->count++] = box;
    }
    return true;
}

proa_code proa_find_boxes(const proa_text_map *map, const proa_box_rules *rules, proa_heap *heap,
                          proa_boxes *out_boxes, proa_error *error) {
    proa_heap scratch = {0};
    *out_boxes = (proa_boxes){0};
    bool is_done = box_blobs(map, rules, &scratch, heap, out_boxes);
    proa_heap_free(&scratch);
    return is_done ? PROA_OK : proa_fail_memory(error);
}
