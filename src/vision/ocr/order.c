/* Reading order, by cutting the page along white space.
 *
 * White bands across a region part it into strips. Strips in a row that share a gutter are a
 * section, and gutters part that into stacks. Stacks of prose are read one after another, each as a
 * region of its own. Anything else, such as a table, is read by rows. */
#include "vision/ocr/order.h"

#include <stdlib.h>

enum {
    X,
    Y,
    MOST_DEPTH = 32,
    MOST_STACKS = 256, /* a section with more is a table */
    LOOK_AHEAD = 32    /* strips for a gutter to open, and lines for the one below */
};

/* In thicknesses of a line's core, which is about an em. The gaps are beyond the usual leading. */
static const float PROSE_LENGTH = 12, LEAST_GUTTER = 1, PARAGRAPH_GAP = 0.8f, PART_GAP = 1.5f;

typedef struct range {
    float from, to;
} range;

/* The core of a line, on a page that has been set straight. Whole boxes would overlap. */
typedef struct item {
    range along[2];
    const proa_line *line;
} item;

typedef struct items {
    item *first;
    size_t count;
} items;

typedef struct sorter {
    float thickness, leading; /* of the usual line, and of the white below it */
    proa_line *sorted;
    size_t count;
    int block, row;
    bool starts_block;
    float bottom; /* of the last row */
} sorter;

static float length_of(range r) {
    return r.to - r.from;
}

static float middle_of(range r) {
    return (r.from + r.to) / 2;
}

static range union_of(range a, range b) {
    return (range){fminf(a.from, b.from), fmaxf(a.to, b.to)};
}

static float overlap_of(range a, range b) {
    return fminf(a.to, b.to) - fmaxf(a.from, b.from);
}

static range extent_of(items all, int axis) {
    range extent = all.first->along[axis];
    for (size_t i = 1; i < all.count; i++) extent = union_of(extent, all.first[i].along[axis]);
    return extent;
}

static items part_of(items all, size_t from, size_t to) {
    return (items){all.first + from, to - from};
}

/* Ties go by the lines' first order, so that every qsort gives the same. */
static int compare(float a, float b, const item *first, const item *second) {
    return a != b ? (a > b) - (a < b) : (first->line > second->line) - (first->line < second->line);
}

static int by_left(const void *a, const void *b) {
    return compare(((const item *)a)->along[X].from, ((const item *)b)->along[X].from, a, b);
}

static int by_top(const void *a, const void *b) {
    return compare(((const item *)a)->along[Y].from, ((const item *)b)->along[Y].from, a, b);
}

static void sort(items all, int axis) {
    qsort(all.first, all.count, sizeof(item), axis == X ? by_left : by_top);
}

/* Where the items from `start` on first leave a gap. They are sorted along the axis. */
static size_t next_gap(items all, size_t start, int axis, float gap) {
    float reach = all.first[start].along[axis].to;
    while (++start < all.count && all.first[start].along[axis].from < reach + gap)
        reach = fmaxf(reach, all.first[start].along[axis].to);
    return start;
}

/* ---- Rows ------------------------------------------------------------------------------------ */

static bool are_level(const item *a, const item *b) {
    range ya = a->along[Y], yb = b->along[Y];
    return overlap_of(ya, yb) > 0.5f * fminf(length_of(ya), length_of(yb));
}

/* A row is the items that are level with its thinnest. */
static void read_rows(sorter *s, items all, bool is_table) {
    sort(all, Y);
    for (size_t start = 0, end; start < all.count; start = end) {
        const item *thinnest = &all.first[start];
        for (end = start + 1; end < all.count && are_level(thinnest, &all.first[end]); end++)
            if (length_of(all.first[end].along[Y]) < length_of(thinnest->along[Y]))
                thinnest = &all.first[end];
        items row = part_of(all, start, end);
        range height = extent_of(row, Y);
        bool is_apart =
            !is_table && height.from - s->bottom > s->leading + PARAGRAPH_GAP * s->thickness;
        s->block += s->count && (s->starts_block || is_apart);
        s->row += s->count > 0;
        s->starts_block = false;
        s->bottom = height.to;
        sort(row, X);
        for (size_t i = 0; i < row.count; i++) {
            proa_line *line = &s->sorted[s->count++];
            *line = *row.first[i].line;
            line->block = s->block;
            line->row = s->row;
        }
    }
}

/* ---- Sections -------------------------------------------------------------------------------- */

/* The ranges of x that have text, in no order. */
typedef struct cover {
    range ranges[MOST_STACKS];
    int count;
} cover;

static void add_to_cover(cover *c, range added, float gutter) {
    int kept = 0;
    for (int i = 0; i < c->count; i++) {
        if (overlap_of(c->ranges[i], added) > -gutter)
            added = union_of(added, c->ranges[i]);
        else
            c->ranges[kept++] = c->ranges[i];
    }
    if (kept < MOST_STACKS) c->ranges[kept++] = added;
    c->count = kept;
}

/* Where the section that starts a region ends: after the last strip that leaves it a gutter, or
 * else after the first. The items are sorted from the top. */
static size_t end_of_section(const sorter *s, items all) {
    size_t end = next_gap(all, 0, Y, 0);
    cover c;
    c.count = 0;
    for (size_t start = 0, stop, idle = 0; start < all.count && idle < LOOK_AHEAD; start = stop) {
        stop = next_gap(all, start, Y, 0);
        bool had_gutter = c.count > 1;
        for (size_t i = start; i < stop; i++)
            add_to_cover(&c, all.first[i].along[X], LEAST_GUTTER * s->thickness);
        if (had_gutter && c.count == 1) break;
        idle += c.count == 1;
        if (c.count > 1) end = stop;
    }
    return end;
}

/* ---- Stacks ---------------------------------------------------------------------------------- */

static bool is_prose(items stack) {
    float prose = 0, all = 0;
    for (size_t i = 0; i < stack.count; i++) {
        const range *along = stack.first[i].along;
        all += length_of(along[X]);
        if (length_of(along[X]) >= PROSE_LENGTH * length_of(along[Y])) prose += length_of(along[X]);
    }
    return stack.count > 1 && prose > 0.6f * all;
}

/* Text that runs up or down a margin. */
static bool is_sideways(const sorter *s, items stack) {
    for (size_t i = 0; i < stack.count; i++) {
        const range *along = stack.first[i].along;
        if (length_of(along[Y]) < 4 * fmaxf(length_of(along[X]), s->thickness)) return false;
    }
    return true;
}

/* Whether most lines of the shorter stack have a line of the other at their very height. Both are
 * sorted from the top. */
static bool share_rows(items a, items b) {
    size_t shared = 0;
    for (size_t i = 0, j = 0; i < a.count && j < b.count;) {
        range ya = a.first[i].along[Y], yb = b.first[j].along[Y];
        float offset = middle_of(ya) - middle_of(yb);
        bool is_shared = fabsf(offset) < 0.2f * (length_of(ya) + length_of(yb));
        shared += is_shared;
        i += is_shared || offset < 0;
        j += is_shared || offset >= 0;
    }
    return 10 * shared >= 7 * (a.count < b.count ? a.count : b.count);
}

static bool stand_side_by_side(items a, items b) {
    range ya = extent_of(a, Y), yb = extent_of(b, Y);
    return overlap_of(ya, yb) > 0.5f * fminf(length_of(ya), length_of(yb));
}

/* A stack of short lines, with one for most rows of its neighbour, marks a table. */
static bool are_table_columns(items a, items b) {
    size_t fewer = a.count < b.count ? a.count : b.count, more = a.count + b.count - fewer;
    return !(is_prose(a) && is_prose(b)) && 10 * fewer >= 7 * more && share_rows(a, b);
}

static bool are_read_apart(const sorter *s, items a, items b, bool in_table) {
    if (is_sideways(s, a) || is_sideways(s, b)) return true;
    if (a.count < 2 || b.count < 2 || a.count + b.count < 5 || !stand_side_by_side(a, b))
        return false;
    if (is_prose(a) && is_prose(b) && !in_table) return true;
    return (is_prose(a) || is_prose(b)) && !share_rows(a, b);
}

/* Sorts a section into its stacks, and gives how many items lie before the first gutter that the
 * eye does not cross, or all of them. */
static size_t first_column(const sorter *s, items section) {
    items stacks[MOST_STACKS];
    int count = 0;
    sort(section, X);
    for (size_t start = 0, end; start < section.count; start = end) {
        if (count == MOST_STACKS) return section.count;
        end = next_gap(section, start, X, LEAST_GUTTER * s->thickness);
        sort(stacks[count++] = part_of(section, start, end), Y);
    }
    for (int i = 1; i < count; i++) {
        bool in_table = (i > 1 && are_table_columns(stacks[i - 2], stacks[i - 1])) ||
                        (i + 1 < count && are_table_columns(stacks[i], stacks[i + 1]));
        if (are_read_apart(s, stacks[i - 1], stacks[i], in_table))
            return (size_t)(stacks[i].first - section.first);
    }
    return section.count;
}

static size_t count_parts(items all, int axis, float gap) {
    size_t count = 0;
    sort(all, axis);
    for (size_t start = 0; start < all.count; start = next_gap(all, start, axis, gap)) count++;
    return count;
}

static bool has_columns(const sorter *s, items all) {
    return first_column(s, all) < all.count;
}

/* Whether items that are not read as columns make a table. */
static bool is_grid(const sorter *s, items all) {
    size_t rows = count_parts(all, Y, 0);
    return rows > 1 && 2 * all.count >= 3 * rows &&
           count_parts(all, X, LEAST_GUTTER * s->thickness) > 1;
}

/* ---- Regions --------------------------------------------------------------------------------- */

/* A header, a footer, the next heading or a table may leave the gutter of some columns open by
 * chance. Each stands apart, so this gives the size of the section's first part, or of the whole.
 */
static size_t part_from_columns(const sorter *s, items section) {
    size_t end_of_part = 0;
    bool any_columns = false;
    for (size_t start = 0, end; start < section.count; start = end) {
        end = next_gap(section, start, Y, s->leading + PART_GAP * s->thickness);
        if (end - start == section.count) return section.count;
        items part = part_of(section, start, end);
        bool is_one_row = length_of(extent_of(part, Y)) < 2 * s->thickness;
        if (has_columns(s, part))
            any_columns = true;
        else if (!end_of_part && (is_one_row ? !start || end == section.count : is_grid(s, part)))
            end_of_part = start ? start : end;
    }
    any_columns = any_columns || has_columns(s, section);
    sort(section, Y);
    return any_columns && end_of_part ? end_of_part : section.count;
}

static void read_region(sorter *s, items all, int depth);

static void read_section(sorter *s, items section, int depth) {
    size_t column = depth < MOST_DEPTH ? first_column(s, section) : section.count;
    if (column == section.count) {
        bool is_table = is_grid(s, section);
        s->starts_block |= is_table;
        read_rows(s, section, is_table);
        s->starts_block = is_table;
        return;
    }
    s->starts_block = true;
    read_region(s, part_of(section, 0, column), depth + 1);
    s->starts_block = true;
    read_region(s, part_of(section, column, section.count), depth + 1);
    s->starts_block = true;
}

static void read_region(sorter *s, items all, int depth) {
    sort(all, Y);
    for (size_t end; all.count; all = part_of(all, end, all.count)) {
        end = part_from_columns(s, part_of(all, 0, end_of_section(s, all)));
        read_section(s, part_of(all, 0, end), depth);
    }
}

/* ---- Setting the page straight --------------------------------------------------------------- */

typedef struct vote {
    float value, weight;
} vote;

static int by_value(const void *left, const void *right) {
    const vote *a = left, *b = right;
    return (a->value > b->value) - (a->value < b->value);
}

static float slant_of(const proa_quad *quad) {
    const proa_point *c = quad->corners;
    return atan2f(c[1].y - c[0].y, c[1].x - c[0].x);
}

/* 0 if there are no votes. */
static float median_of(vote *votes, size_t count) {
    float left = 0;
    for (size_t i = 0; i < count; i++) left += votes[i].weight / 2;
    qsort(votes, count, sizeof *votes, by_value);
    size_t median = 0;
    while (median + 1 < count && (left -= votes[median].weight) > 0) median++;
    return count ? votes[median].value : 0;
}

/* Each line counts by its length. */
static float usual(const proa_lines *lines, float (*measure)(const proa_quad *quad), vote *votes) {
    for (size_t i = 0; i < lines->count; i++) {
        const proa_quad *crop = &lines->items[i].crop;
        votes[i] = (vote){measure(crop), fmaxf(proa_quad_width(crop), proa_quad_height(crop))};
    }
    return median_of(votes, lines->count);
}

static float usual_leading(items all, vote *votes) {
    size_t count = 0;
    sort(all, Y);
    for (size_t i = 0; i < all.count; i++) {
        const range *upper = all.first[i].along;
        for (size_t j = i + 1; j < all.count && j < i + LOOK_AHEAD; j++) {
            const range *lower = all.first[j].along;
            if (overlap_of(upper[X], lower[X]) <= 0) continue;
            votes[count++] = (vote){fmaxf(lower[Y].from - upper[Y].to, 0), length_of(upper[X])};
            break;
        }
    }
    return median_of(votes, count);
}

static const float CORE = 0.6f; /* of a box's thickness */

static item item_of(const proa_line *line, float angle, bool is_mirrored) {
    const proa_point *c = line->crop.corners;
    proa_point middle = proa_between(c[0], c[2], 0.5f);
    float x = middle.x * cosf(angle) + middle.y * sinf(angle);
    float y = middle.y * cosf(angle) - middle.x * sinf(angle);
    if (is_mirrored) x = -x;
    /* Its own slant is left out, so that a long line on a curled page stays thin. */
    float rim = (1 - CORE) * proa_quad_thickness(&line->crop), tilt = slant_of(&line->crop) - angle;
    float width = proa_quad_width(&line->crop) - rim, height = proa_quad_height(&line->crop) - rim;
    bool is_across = fabsf(sinf(tilt)) > fabsf(cosf(tilt));
    float across = (is_across ? height : width) / 2, down = (is_across ? width : height) / 2;
    return (item){{{x - across, x + across}, {y - down, y + down}}, line};
}

proa_code proa_sort_for_reading(proa_lines *lines, int turns, bool from_the_right, proa_heap *heap,
                                proa_error *error) {
    if (!lines->count) return PROA_OK;
    items all = {PROA_NEW(heap, item, lines->count), lines->count};
    vote *votes = PROA_NEW(heap, vote, lines->count);
    sorter s = {.sorted = PROA_NEW(heap, proa_line, lines->count)};
    if (!all.first || !votes || !s.sorted) return proa_fail_memory(error);
    s.thickness = CORE * usual(lines, proa_quad_thickness, votes);
    float angle = usual(lines, slant_of, votes) + (float)(turns * M_PI / 2);
    for (size_t i = 0; i < all.count; i++)
        all.first[i] = item_of(&lines->items[i], angle, from_the_right);
    s.leading = usual_leading(all, votes);
    read_region(&s, all, 0);
    lines->items = s.sorted;
    return PROA_OK;
}

/* ---- PaddleOCR's order ----------------------------------------------------------------------- */

static proa_point start_of(const proa_line *line) {
    return line->box.quad.corners[0];
}

static int by_start(const void *left, const void *right) {
    proa_point a = start_of(left), b = start_of(right);
    return a.y != b.y ? (a.y > b.y) - (a.y < b.y) : (a.x > b.x) - (a.x < b.x);
}

static bool stands_left_of(const proa_line *a, const proa_line *b) {
    return fabsf(start_of(a).y - start_of(b).y) < 10 && start_of(a).x < start_of(b).x;
}

void proa_sort_top_down(const proa_lines *lines) {
    proa_line *all = lines->items;
    qsort(all, lines->count, sizeof *all, by_start);
    for (size_t i = 1; i < lines->count; i++) {
        proa_line line = all[i];
        size_t place = i;
        for (; place && stands_left_of(&line, &all[place - 1]); place--)
            all[place] = all[place - 1];
        all[place] = line;
    }
    for (size_t i = 1; i < lines->count; i++)
        all[i].row = all[i - 1].row + !stands_left_of(&all[i - 1], &all[i]);
}
