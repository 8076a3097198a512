/* Seams go where there is least ink, and each tile sees some way past them. Blank margins are left
 * out. All lengths here are in cells. */
#include "vision/ocr/tiles.h"

#include <math.h>
#include <stdlib.h>

enum {
    CELL = 8, /* pixels */
    STEP = PROA_TILE_STEP / CELL,
    BLANK_MARGIN = 32 / CELL,  /* how far a tile sees past its last ink */
    INKED_MARGIN = 96 / CELL,  /* and past a seam that cuts through ink */
    SMALLEST_VIEW = 384 / CELL /* the side of a square */
};

/* Contrasts, and sums of them. */
enum {
    COARSEST_GRAIN = 8, /* of paper or a camera, that is not taken for ink */
    FAINTEST_INK = 8,   /* beyond the grain */
    SMALLEST_MARK = 64, /* in all its cells: about the faintest lone digit that a detector finds */
    TEXTURE = 16,       /* that no seam need avoid */
    QUIET_SEAM = 128,   /* with less ink than this beyond the texture, it cuts no letter */
    PRINT = 48          /* that is seldom all over a photograph */
};

typedef struct span {
    int from, to;
} span;

typedef struct region {
    span seen[2], kept[2]; /* along x and along y */
} region;

typedef struct planner {
    const proa_view *page;
    int size[2];
    uint8_t *ink; /* the contrast in each cell, or 0 if it is blank */
    int64_t most_cells;
    proa_heap *heap;
    proa_tiles *tiles;
} planner;

/* ---- Finding the ink ------------------------------------------------------------------------- */

static uint8_t *cell_at(const planner *p, int64_t x, int64_t y) {
    return &p->ink[y * p->size[0] + x];
}

/* The page's pixels under a cell, and the first of the next, lest an edge fall between them. */
static span pixels_of(int64_t cell, int cells, int pixels) {
    return (span){(int)(cell * pixels / cells),
                  (int)proa_min((cell + 1) * pixels / cells + 1, pixels)};
}

static uint8_t contrast_of(const proa_view *page, span columns, span rows) {
    uint8_t low[3] = {255, 255, 255}, high[3] = {0};
    int step = rows.to - rows.from < CELL ? 1 : 2; /* no letter hides between every other pixel */
    for (int y = rows.from; y < rows.to; y += step) {
        for (int x = columns.from; x < columns.to; x += step) {
            const uint8_t *pixel = proa_view_at(page, x, y);
            for (int c = 0; c < 3; c++) {
                low[c] = pixel[c] < low[c] ? pixel[c] : low[c];
                high[c] = pixel[c] > high[c] ? pixel[c] : high[c];
            }
        }
    }
    return (uint8_t)proa_max(high[0] - low[0], proa_max(high[1] - low[1], high[2] - low[2]));
}

static void measure_row(void *user, int64_t y, int seat) {
    (void)seat;
    const planner *p = user;
    span rows = pixels_of(y, p->size[1], p->page->height);
    for (int x = 0; x < p->size[0]; x++)
        *cell_at(p, x, y) = contrast_of(p->page, pixels_of(x, p->size[0], p->page->width), rows);
}

/* The grain is the contrast of the plainest tenth of the page. */
static void erase_grain(uint8_t *ink, size_t cells) {
    size_t counts[UINT8_MAX + 1] = {0}, plain = 0;
    for (size_t i = 0; i < cells; i++) counts[ink[i]]++;
    int grain = 0;
    while (grain < COARSEST_GRAIN && (plain += counts[grain]) < cells / 10) grain++;
    for (size_t i = 0; i < cells; i++) ink[i] = ink[i] < grain + FAINTEST_INK ? 0 : ink[i];
}

typedef struct inked_cell {
    int x, y;
    uint8_t ink;
} inked_cell;

/* Cells that touch, as far as they have been followed. */
typedef struct mark {
    inked_cell cells[SMALLEST_MARK / FAINTEST_INK];
    int count, ink;
} mark;

static void lift_cell(const planner *p, int x, int y, mark *m) {
    if (x < 0 || y < 0 || x >= p->size[0] || y >= p->size[1] || m->ink >= SMALLEST_MARK) return;
    uint8_t *ink = cell_at(p, x, y);
    if (!*ink) return;
    m->cells[m->count++] = (inked_cell){x, y, *ink};
    m->ink += *ink;
    *ink = 0;
}

/* Lifts a mark off the page, and puts it back as soon as it proves to be more than a speck. */
static void erase_if_speck(const planner *p, int x, int y) {
    mark m = {0};
    lift_cell(p, x, y, &m);
    for (const inked_cell *c = m.cells; c < m.cells + m.count; c++)
        for (int i = 0; i < 9; i++) lift_cell(p, c->x - 1 + i % 3, c->y - 1 + i / 3, &m);
    if (m.ink < SMALLEST_MARK) return;
    for (const inked_cell *c = m.cells; c < m.cells + m.count; c++)
        *cell_at(p, c->x, c->y) = c->ink;
}

static void find_ink(planner *p, int threads) {
    int width = p->size[0], height = p->size[1];
    proa_parallel_for(threads, height, measure_row, p);
    erase_grain(p->ink, (size_t)width * (size_t)height);
    const uint8_t *cell = p->ink;
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++, cell++) /* one that touches an earlier one is settled */
            if (*cell && !(x && cell[-1]) && !(y && cell[-width])) erase_if_speck(p, x, y);
}

/* ---- Covering it ----------------------------------------------------------------------------- */

/* The ink in a region's column (axis 0) or row (axis 1), beyond `floor` in each cell. */
static int64_t ink_at(const planner *p, const region *r, int axis, int64_t at, int floor) {
    int64_t sum = 0;
    for (int64_t i = r->seen[!axis].from; i < r->seen[!axis].to; i++)
        sum += proa_max(*(axis ? cell_at(p, i, at) : cell_at(p, at, i)) - floor, 0);
    return sum;
}

static int length_of(span s) {
    return s.to - s.from;
}

static int step_down(int at) {
    return (int)proa_max(at, 0) / STEP * STEP;
}

static span overlap_of(span a, span b) {
    return (span){(int)proa_max(a.from, b.from), (int)proa_min(a.to, b.to)};
}

/* Shrinks a region to its ink and a margin. False if it is left with nothing to keep. */
static bool trim(const planner *p, region *r, int axis) {
    span inked = r->seen[axis];
    while (inked.from < inked.to && !ink_at(p, r, axis, inked.from, 0)) inked.from++;
    while (inked.from < inked.to && !ink_at(p, r, axis, inked.to - 1, 0)) inked.to--;
    span wanted = {step_down(inked.from - BLANK_MARGIN),
                   (int)proa_round_up(inked.to + BLANK_MARGIN, STEP)};
    r->seen[axis] = overlap_of(r->seen[axis], wanted);
    r->kept[axis] = overlap_of(r->kept[axis], wanted);
    return length_of(inked) > 0 && length_of(r->kept[axis]) > 0;
}

/* Of the places that are about the quietest, the nearest to an even division into pieces within
 * `limit`. One on the grid is worth a detour, as the pieces then overlap by a step less. */
static int choose_seam(const planner *p, const region *r, int axis, int limit) {
    int start = r->seen[axis].from, length = length_of(r->seen[axis]);
    int reach = limit - INKED_MARGIN;
    int even = length / (1 + (length - 1) / (reach - BLANK_MARGIN));
    int last = (int)proa_min(reach, length - 2 * INKED_MARGIN), best = last;
    int64_t least = INT64_MAX;
    for (int at = (int)proa_max(even * 3 / 4, 2 * INKED_MARGIN + STEP); at <= last; at++) {
        int detour = abs(at - even) + (at % STEP ? 2 * STEP : 0);
        int64_t cost = ink_at(p, r, axis, start + at, 0) / QUIET_SEAM * length + detour;
        if (cost >= least) continue;
        least = cost;
        best = at;
    }
    return start + best;
}

/* Cuts a piece of at most `limit` off the start of a region. */
static region cut(const planner *p, region *rest, int axis, int limit) {
    int seam = choose_seam(p, rest, axis, limit);
    int margin = ink_at(p, rest, axis, seam, TEXTURE) < QUIET_SEAM ? BLANK_MARGIN : INKED_MARGIN;
    region piece = *rest;
    piece.kept[axis].to = (int)proa_min(seam, rest->kept[axis].to);
    piece.seen[axis].to = (int)proa_round_up(seam + margin, STEP);
    rest->kept[axis].from = (int)proa_max(seam, rest->kept[axis].from);
    rest->seen[axis].from = step_down(seam - margin);
    return piece;
}

static proa_window window_of(const span *spans) {
    return (proa_window){spans[0].from * CELL, spans[1].from * CELL, length_of(spans[0]) * CELL,
                         length_of(spans[1]) * CELL};
}

/* None if print is in three fifths of the cells, and as many again if it is in all. */
static int blank_rows_for(const planner *p, const span *seen) {
    int64_t printed = 0;
    for (int64_t y = seen[1].from; y < seen[1].to; y++)
        for (int x = seen[0].from; x < seen[0].to; x++) printed += *cell_at(p, x, y) >= PRINT;
    return step_down(((int)(5 * printed / length_of(seen[0])) - 3 * length_of(seen[1])) / 2);
}

/* A pixel of the commonest shade. */
static const uint8_t *paper_of(const planner *p, const span *seen) {
    enum { SHADES = 32 };
    int counts[SHADES] = {0}, most = 0;
    const uint8_t *paper = NULL;
    for (int y = seen[1].from; y < seen[1].to; y++) {
        int row = pixels_of(y, p->size[1], p->page->height).from;
        for (int x = seen[0].from; x < seen[0].to; x++) {
            const uint8_t *pixel =
                proa_view_at(p->page, pixels_of(x, p->size[0], p->page->width).from, row);
            if (++counts[(pixel[0] + pixel[1] + pixel[2]) * SHADES / (3 * 256)] <= most) continue;
            most++;
            paper = pixel;
        }
    }
    return paper;
}

/* A detector that sees little but a blot takes it for a letter, so it is shown the page around. */
static void widen(const planner *p, span *seen, int axis) {
    int length = step_down(SMALLEST_VIEW * SMALLEST_VIEW / length_of(seen[!axis]));
    length = (int)proa_min(length, proa_min(SMALLEST_VIEW, p->size[axis]));
    if (length_of(seen[axis]) >= length) return;
    int from = step_down((seen[axis].from + seen[axis].to - length) / 2);
    from = (int)proa_min(from, p->size[axis] - length);
    seen[axis] = (span){from, from + length};
}

static bool add_tile(const planner *p, region r) {
    for (int axis = 0; axis < 2; axis++) widen(p, r.seen, axis);
    proa_tiles *tiles = p->tiles;
    tiles->items = proa_heap_grow(p->heap, tiles->items, tiles->count, sizeof(proa_tile));
    if (!tiles->items) return false;
    tiles->items[tiles->count++] =
        (proa_tile){window_of(r.seen), window_of(r.kept), CELL * blank_rows_for(p, r.seen),
                    paper_of(p, r.seen)};
    return true;
}

/* Lines run across, so tiles are bands, as long as those are not so thin as to be mostly margin. */
static bool cover(const planner *p, region rest) {
    int64_t widest_band =
        proa_min((int64_t)(2.5 * sqrt((double)p->most_cells)), p->most_cells / (4 * INKED_MARGIN));
    while (trim(p, &rest, 1) && trim(p, &rest, 0)) {
        int width = length_of(rest.seen[0]), height = length_of(rest.seen[1]);
        if ((int64_t)width * height <= p->most_cells) return add_tile(p, rest);
        int axis = width <= widest_band;
        int64_t limit =
            axis ? p->most_cells / width : proa_max(p->most_cells / height, widest_band);
        if (!cover(p, cut(p, &rest, axis, step_down((int)limit)))) return false;
    }
    return true;
}

static int64_t size_of(const proa_tile *tile) {
    return (int64_t)tile->seen.width * (tile->seen.height + tile->blank_rows);
}

static int by_size(const void *left, const void *right) {
    int64_t excess = size_of(left) - size_of(right);
    return (excess < 0) - (excess > 0);
}

proa_code proa_plan_tiles(const proa_view *page, int width, int height, int64_t most_pixels,
                          int threads, proa_heap *heap, proa_tiles *out_tiles, proa_error *error) {
    *out_tiles = (proa_tiles){0};
    planner p = {page,     {width / CELL, height / CELL}, NULL, most_pixels / CELL / CELL, heap,
                 out_tiles};
    if (!(p.ink = PROA_NEW(heap, uint8_t, (size_t)p.size[0] * (size_t)p.size[1])))
        return proa_fail_memory(error);
    find_ink(&p, threads);
    span columns = {0, p.size[0]}, rows = {0, p.size[1]};
    if (!cover(&p, (region){{columns, rows}, {columns, rows}})) return proa_fail_memory(error);
    if (out_tiles->count) qsort(out_tiles->items, out_tiles->count, sizeof(proa_tile), by_size);
    return PROA_OK;
}
