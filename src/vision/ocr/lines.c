#include "vision/ocr/lines.h"

#include <stdlib.h>

static const float TALL = 1.5f; /* height over width, from which a line runs down the page */

static const double MOST_ASPECT_IN_HAND = 134; /* two of the recognizer's widest pieces */

/* The work that a thread does on a line that it shares, beside that on a line of its own. */
static const double SHARING_YIELD = 0.75;

/* Scores of readings. */
static const float SURE = 0.998f, DOUBTFUL = 0.8f, POOR = 0.5f, CLEARLY_BETTER = 0.05f;

static int width_of(const proa_line *line) {
    return (int)proa_quad_width(&line->crop);
}

static int height_of(const proa_line *line) {
    return (int)proa_quad_height(&line->crop);
}

/* Its length over its thickness, to which the recognizer's work is proportional. */
static float aspect_of(const proa_line *line) {
    float aspect = (float)width_of(line) / (float)height_of(line);
    return line->turns % 2 ? 1 / aspect : aspect;
}

static proa_line line_of(const proa_box *box) {
    proa_pixel corners[4], hull[5];
    for (int i = 0; i < 4; i++)
        corners[i] = (proa_pixel){(int)box->quad.corners[i].x, (int)box->quad.corners[i].y};
    proa_line line = {*box, proa_least_rectangle(corners, 4, hull)};
    line.turns = (float)height_of(&line) >= TALL * (float)width_of(&line);
    return line;
}

/* An upright crop is a part of the page itself. Any other is warped into `copy`. Corners are the
 * middles of pixels, so a crop takes one more row and column than its sides are long. PaddleOCR's
 * does not, and loses the tails of small letters. */
static proa_code crop(const proa_view *page, const proa_line *line, proa_image *copy,
                      proa_view *out_view, proa_error *error) {
    const proa_point *c = line->crop.corners;
    int width = width_of(line), height = height_of(line);
    if (c[0].y == c[1].y && c[0].x == c[3].x) {
        int x = (int)c[0].x, y = (int)c[0].y;
        *out_view =
            proa_view_part(*page, (proa_window){x, y, (int)proa_min(width + 1, page->width - x),
                                                (int)proa_min(height + 1, page->height - y)});
        return PROA_OK;
    }
    PROA_TRY(proa_image_create(width + 1, height + 1, copy, error));
    proa_frame frame = {c[0].x,
                        c[0].y,
                        ((double)c[1].x - c[0].x) / width,
                        ((double)c[1].y - c[0].y) / width,
                        ((double)c[3].x - c[0].x) / height,
                        ((double)c[3].y - c[0].y) / height};
    proa_warp(page, &frame, copy);
    *out_view = proa_view_of(copy);
    return PROA_OK;
}

/* ---- One line -------------------------------------------------------------------------------- */

typedef struct crew crew;

/* A line in the hands of one thread. */
typedef struct task {
    const crew *crew;
    proa_line *line;
    proa_view view; /* of its crop, not turned */
    proa_runner runner;
    proa_error error;
} task;

struct crew {
    const proa_line_readers *readers;
    const proa_view *page;
    const proa_runner *runner;
    int usual_turns;

    proa_code (*work)(task *t);
    proa_line **queue; /* the longest first */
    size_t count;
    size_t end; /* of the lines that are being worked on */
    int threads_each;
    atomic_size_t next;
    atomic_bool has_failed;
    proa_error *error;
};

static proa_code read_turned(task *t, int turns, proa_reading *out_reading) {
    const proa_line_readers *readers = t->crew->readers;
    proa_view view = proa_view_turned(t->view, turns);
    return proa_recognize(readers->recognizer, &view, &t->runner, &readers->heaps[t->runner.seat],
                          out_reading, &t->error);
}

static proa_code classify(task *t) {
    proa_view view = proa_view_turned(t->view, t->line->turns);
    int turns;
    PROA_TRY(proa_classify(t->crew->readers->classifier, &view, &t->runner, &turns, &t->error));
    t->line->turns += turns;
    return PROA_OK;
}

/* Takes another way of reading the line, if that scores more than `to_beat`. */
static proa_code try_turned(task *t, int turns, float to_beat) {
    proa_reading other;
    PROA_TRY(read_turned(t, turns, &other));
    if (other.score <= to_beat) return PROA_OK;
    t->line->reading = other;
    t->line->turns = turns;
    return PROA_OK;
}

/* Near 1 there is no room to be clearly better, but there is to leave far less doubt. */
static float score_to_beat(float score) {
    return fmaxf(fminf(score + CLEARLY_BETTER, 1 - (1 - score) / 8), POOR);
}

/* Classifiers often turn over a line that was right, so the recognizer has the last word. Only the
 * page's usual way can settle what reads well either way up, such as 89, and it is tried first. */
static int first_turns(const crew *c, const proa_line *line) {
    return line->turns % 2 == c->usual_turns % 2 ? c->usual_turns : line->turns;
}

static proa_code recognize(task *t) {
    proa_line *line = t->line;
    const proa_reading *reading = &line->reading;
    int usual = t->crew->usual_turns, proposed = line->turns;
    line->turns = first_turns(t->crew, line);
    bool is_disputed = line->turns != proposed;
    if (!line->was_batched) PROA_TRY(read_turned(t, line->turns, &line->reading));
    if (t->crew->readers->classifier && reading->score < (is_disputed ? SURE : DOUBTFUL))
        PROA_TRY(try_turned(t, line->turns ^ 2, score_to_beat(reading->score)));

    /* A short line across the others may be one narrow character, such as a 1 in a table. */
    bool is_across = line->turns % 2 != usual % 2;
    if (aspect_of(line) > 2 * TALL || !(is_across || line->turns % 2)) return PROA_OK;
    bool is_lone = reading->count <= 1 && line->turns % 2 && (is_across || t->crew->count == 1);
    return try_turned(t, is_across ? usual : 0,
                      is_lone ? fminf(reading->score, POOR) : reading->score);
}

/* ---- All lines ------------------------------------------------------------------------------- */

static task task_for(const crew *c, int seat) {
    task t = {c, .runner = {seat, c->threads_each}};
    if (!seat) { /* the caller's thread */
        t.runner.should_stop = c->runner->should_stop;
        t.runner.user = c->runner->user;
    }
    return t;
}

static void take_lines(void *user, int64_t unused, int seat) {
    (void)unused;
    crew *c = user;
    task t = task_for(c, seat);
    for (size_t index; !c->has_failed && (index = c->next++) < c->end;) {
        proa_image copy = {0};
        t.line = c->queue[index];
        proa_code code = crop(c->page, t.line, &copy, &t.view, &t.error);
        if (!code) code = c->work(&t);
        proa_image_free(&copy);
        if (code && !atomic_exchange(&c->has_failed, true)) *c->error = t.error;
    }
}

/* A line for each thread is quickest, as long as there are `shares` enough to keep them all busy.
 * Otherwise threads share a line. */
static proa_code work_through(crew *c, proa_code (*work)(task *t), size_t first, size_t end,
                              double shares) {
    int threads = c->runner->threads;
    c->threads_each = (int)proa_ceil_div(threads, proa_limit((int64_t)shares, 1, threads));
    c->work = work;
    c->next = first;
    c->end = end;
    int seats = threads / c->threads_each;
    proa_parallel_for(seats, seats, take_lines, c);
    return c->has_failed ? c->error->code : PROA_OK;
}

/* Memory goes by the length of the lines in hand, so threads also share long lines. Where they
 * share, it is for a wave of lines of like length. */
static proa_code recognize_all(crew *c) {
    double left = 0;
    for (size_t i = 0; i < c->count; i++) left += aspect_of(c->queue[i]);
    for (size_t first = 0, end; first < c->count; first = end) {
        double longest = aspect_of(c->queue[first]), wave = 0;
        double room = MOST_ASPECT_IN_HAND / fmin(longest, MOST_ASPECT_IN_HAND / 2);
        if (fmin(room, left / longest / SHARING_YIELD) >= c->runner->threads)
            return work_through(c, recognize, first, c->count, c->runner->threads);
        for (end = first; end < c->count && aspect_of(c->queue[end]) > longest / 2; end++)
            wave += aspect_of(c->queue[end]);
        PROA_TRY(
            work_through(c, recognize, first, end, fmin(room, wave / longest / SHARING_YIELD)));
        left -= wave;
    }
    return PROA_OK;
}

/* ---- Batches, on a device -------------------------------------------------------------------- */

enum { MOST_BATCH_PIXELS = 32 * 640 }; /* of the input's width, over all its lines */

typedef struct batch {
    int width, count;
    proa_line *lines[PROA_LARGEST_BATCH];
} batch;

typedef struct batches {
    crew *crew;
    batch *items;
} batches;

/* A line that the page's edge has cut to another width is left to be read by itself, and so are all
 * if the model refuses a batch. */
static void read_batch(void *user, int64_t index, int seat) {
    crew *c = ((batches *)user)->crew;
    batch *b = &((batches *)user)->items[index];
    if (b->count < 2 || c->has_failed) return;
    proa_recognizer *recognizer = c->readers->recognizer;
    task t = task_for(c, seat);
    proa_image copies[PROA_LARGEST_BATCH] = {0};
    proa_view views[PROA_LARGEST_BATCH];
    proa_reading readings[PROA_LARGEST_BATCH];
    proa_code code = PROA_OK;
    int count = 0;
    for (int i = 0; i < b->count; i++) {
        if ((code = crop(c->page, b->lines[i], &copies[i], &t.view, &t.error))) break;
        views[count] = proa_view_turned(t.view, first_turns(c, b->lines[i]));
        if (proa_batch_width(recognizer, views[count].width, views[count].height) == b->width)
            b->lines[count++] = b->lines[i];
    }
    if (!code && count)
        code = proa_recognize_batch(recognizer, views, count, &t.runner, &c->readers->heaps[seat],
                                    readings, &t.error);
    for (int i = 0; !code && i < count; i++) {
        b->lines[i]->reading = readings[i];
        b->lines[i]->was_batched = true;
    }
    for (int i = 0; i < b->count; i++) proa_image_free(&copies[i]);
    if (code && code != PROA_BAD_INPUT && !atomic_exchange(&c->has_failed, true))
        *c->error = t.error;
}

/* Makes the first reading of the lines that share their width with others. */
static proa_code read_batches(crew *c) {
    batches all = {c};
    size_t count = 0;
    for (size_t i = 0; i < c->count; i++) {
        proa_line *line = c->queue[i];
        int sides[] = {width_of(line) + 1, height_of(line) + 1}, along = line->turns % 2;
        int width = proa_batch_width(c->readers->recognizer, sides[along], sides[!along]);
        if (!width) continue;
        int room = (int)proa_min(MOST_BATCH_PIXELS / width, PROA_LARGEST_BATCH);
        size_t at = count;
        while (at && all.items[at - 1].width != width) at--;
        if (!at || all.items[at - 1].count == room) {
            if (!(all.items = proa_heap_grow(c->readers->heaps, all.items, count, sizeof(batch))))
                return proa_fail_memory(c->error);
            all.items[count] = (batch){width};
            at = ++count;
        }
        all.items[at - 1].lines[all.items[at - 1].count++] = line;
    }
    c->threads_each = 1;
    proa_parallel_for(c->runner->threads, (int64_t)count, read_batch, &all);
    return c->has_failed ? c->error->code : PROA_OK;
}

/* ---- The page -------------------------------------------------------------------------------- */

static int by_length(const void *left, const void *right) {
    float a = aspect_of(*(proa_line *const *)left), b = aspect_of(*(proa_line *const *)right);
    return (a < b) - (a > b);
}

int proa_usual_turns(const proa_lines *lines) {
    double lengths[4] = {0};
    for (size_t i = 0; i < lines->count; i++) { /* a squarish line says little of its direction */
        const proa_line *line = &lines->items[i];
        lengths[line->turns] += abs(width_of(line) - height_of(line)) + 1;
    }
    int usual = lengths[1] + lengths[3] > lengths[0] + lengths[2];
    return lengths[usual + 2] > lengths[usual] ? usual + 2 : usual;
}

proa_code proa_read_lines(const proa_line_readers *readers, const proa_view *page,
                          const proa_boxes *boxes, const proa_runner *runner, proa_lines *out_lines,
                          proa_error *error) {
    proa_line *lines = PROA_NEW(readers->heaps, proa_line, boxes->count);
    crew c = {readers, page, runner, .queue = PROA_NEW(readers->heaps, proa_line *, boxes->count),
              .error = error};
    if (!lines || !c.queue) return proa_fail_memory(error);
    for (size_t i = 0; i < boxes->count; i++) {
        proa_line *line = c.queue[c.count] = &lines[c.count];
        *line = line_of(&boxes->items[i]);
        c.count += width_of(line) && height_of(line);
    }
    *out_lines = (proa_lines){lines, c.count};
    qsort(c.queue, c.count, sizeof(proa_line *), by_length);
    if (readers->classifier) PROA_TRY(work_through(&c, classify, 0, c.count, (double)c.count));
    c.usual_turns = proa_usual_turns(out_lines);
    if (!readers->recognizer) return PROA_OK;
    if (readers->recognizer->takes_batches) PROA_TRY(read_batches(&c));
    return recognize_all(&c);
}
