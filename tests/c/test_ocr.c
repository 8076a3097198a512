/* The OCR pipeline's geometry against plain definitions, and its parts on random input. */
#include "support/testing.h"
#include "vision/ocr/feed.h"
#include "vision/ocr/large.h"
#include "vision/ocr/order.h"
#include "vision/ocr/tiles.h"

#include <stdlib.h>
#include <string.h>

static int random_below(rng *r, int end) {
    return (int)random_int(r, 0, end - 1);
}

static proa_image noise(rng *r, int width, int height) {
    size_t stride = 3 * (size_t)width, size = stride * (size_t)height;
    proa_image image = {poisoned(size), width, height, stride};
    for (size_t i = 0; i < size; i++) image.pixels[i] = (uint8_t)random_below(r, 256);
    return image;
}

static double sample(const proa_view *view, double x, double y, int channel) {
    return proa_view_at(view, (int)proa_limit((int64_t)x, 0, view->width - 1),
                        (int)proa_limit((int64_t)y, 0, view->height - 1))[channel];
}

static double tent(double distance) {
    return fmax(1 - fabs(distance), 0);
}

static double keys(double distance) {
    double d = fabs(distance);
    return d < 1 ? (1.25 * d - 2.25) * d * d + 1 : d < 2 ? -0.75 * (d - 1) * (d - 2) * (d - 2) : 0;
}

static void expect_filtered(const proa_view *view, double x, double y, double (*filter)(double),
                            const uint8_t *got, bool swap) {
    for (int c = 0; c < 3; c++) {
        double sum = 0;
        for (int i = 0; i < 16; i++) {
            int column = (int)floor(x) - 1 + i % 4, row = (int)floor(y) - 1 + i / 4;
            sum +=
                sample(view, column, row, swap ? 2 - c : c) * filter(column - x) * filter(row - y);
        }
        EXPECT(fabs(fmin(fmax(sum, 0), 255) - got[c]) < 1, "%d is not %g", got[c], sum);
    }
}

TEST(resizing_and_warping_follow_their_filters) {
    for (uint64_t seed = 0; seed < 60; seed++) {
        rng r = {seed};
        set_case("seed %d", (int)seed);
        proa_image from = noise(&r, 1 + random_below(&r, 20), 1 + random_below(&r, 20));
        proa_image to =
            noise(&r, 1 + random_below(&r, seed % 9 ? 30 : 1100), 1 + random_below(&r, 9));
        proa_view view = proa_view_turned(proa_view_of(&from), (int)seed), out = proa_view_of(&to);
        int left = random_below(&r, 5), top = random_below(&r, 5);
        proa_resizing s = {to.width + left, to.height + top + 2, left, top, one_in(&r, 2)};
        proa_resize(&view, &s, &to);
        for (int y = 0; y < to.height; y++)
            for (int x = 0; x < to.width; x++)
                expect_filtered(&view, (x + left + 0.5) * view.width / s.width - 0.5,
                                (y + top + 0.5) * view.height / s.height - 0.5, tent,
                                proa_view_at(&out, x, y), s.swap);
        proa_frame f = {left - 2, top - 2, 29 / 32.0, 5 / 32.0, -7 / 32.0, 37 / 32.0};
        proa_warp(&view, &f, &to);
        for (int y = 0; y < to.height; y++)
            for (int x = 0; x < to.width; x++)
                expect_filtered(&view, f.x + x * f.right_x + y * f.down_x,
                                f.y + x * f.right_y + y * f.down_y, keys, proa_view_at(&out, x, y),
                                false);
        free(from.pixels);
        free(to.pixels);
    }
}

static proa_model *model_that_resizes(bool swap) {
    proa_error error;
    proa_builder *builder;
    proa_model *model;
    EXPECT(!proa_builder_create(&builder, &error), "%s", error.message);
    proa_builder_output(builder, "images", proa_add_resizing(builder, -1, -1, -1, swap));
    EXPECT(!proa_builder_compile(builder, NULL, &model, &error), "%s", error.message);
    proa_builder_free(builder);
    return model;
}

/* It may shrink or enlarge, and end in grey. One that is `whole` takes all of the image. */
static proa_ocr_input random_input(rng *r, const proa_image *image, bool is_whole, proa_view *view,
                                   proa_window window) {
    *view = proa_view_of(image);
    if (is_whole) return (proa_ocr_input){view, window.width, window.height, window};
    int x = random_below(r, image->width), y = random_below(r, image->height);
    *view = proa_view_part(*view, (proa_window){x, y, image->width - x, image->height - y});
    *view = proa_view_turned(*view, random_below(r, 4));
    window.x = random_below(r, 9), window.y = random_below(r, 9);
    return (proa_ocr_input){view, window.x + 1 + random_below(r, 2 * window.width),
                            window.y + window.height + random_below(r, 9), window};
}

TEST(a_model_resizes_to_the_same_bytes_as_the_host) {
    proa_model *models[] = {model_that_resizes(false), model_that_resizes(true)};
    for (uint64_t seed = 0; seed < 300; seed++) {
        rng r = {seed};
        set_case("seed %d", (int)seed);
        proa_image image = noise(&r, 1 + random_below(&r, 70), 1 + random_below(&r, 70));
        proa_window window = {0, 0, 1 + random_below(&r, 40), 1 + random_below(&r, 40)};
        int count = 1 + random_below(&r, 3), blank_rows = one_in(&r, 3) ? 3 : 0;
        proa_view views[3];
        proa_ocr_input inputs[3];
        for (int i = 0; i < count; i++) {
            inputs[i] = random_input(&r, &image, one_in(&r, 3), &views[i], window);
            inputs[i].blank_rows = blank_rows, inputs[i].paper = image.pixels;
        }
        proa_error error;
        proa_context *context;
        proa_feed resized = {0}, unresized = {0};
        EXPECT(!proa_feed_resized(inputs, count, seed % 2, 1, &resized, &error) &&
                   !proa_feed_unresized(inputs, count, 1, &unresized, &error) &&
                   !proa_context_create(models[seed % 2], &context, &error) &&
                   !proa_run(context, unresized.tensors, unresized.count, &error),
               "%s", error.message);
        const proa_tensor *got = proa_context_output(context, 0);
        assert_memory_equal(got->shape, resized.tensors->shape, sizeof(int64_t[4]));
        for (size_t i = 0; i < resized.pixels.stride * (size_t)resized.pixels.height; i++)
            assert_int_equal(((const int32_t *)got->data)[i], resized.pixels.pixels[i]);
        proa_context_free(context);
        proa_feed_free(&resized);
        proa_feed_free(&unresized);
        free(image.pixels);
    }
    EACH_ROW (model, models) proa_model_free(*model);
}

static double area_at_angle(const proa_pixel *points, int count, double angle) {
    double area = 1;
    for (int side = 0; side < 2; side++) {
        double low = INFINITY, high = -INFINITY, turned = angle + side * M_PI / 2;
        for (int i = 0; i < count; i++) {
            double along = points[i].x * cos(turned) + points[i].y * sin(turned);
            low = along < low ? along : low; /* fmin here crashes gcc 12 for Arm */
            high = along > high ? along : high;
        }
        area *= high - low;
    }
    return area;
}

TEST(the_least_rectangle_holds_its_points_and_none_is_smaller) {
    for (uint64_t seed = 0; seed < 400; seed++) {
        rng r = {seed};
        set_case("seed %d", (int)seed);
        int count = 1 + random_below(&r, 12), spread = 1 + random_below(&r, seed % 2 ? 4 : 60);
        proa_pixel *points = poisoned((size_t)count * sizeof *points);
        proa_pixel *hull = poisoned((size_t)(count + 1) * sizeof *hull);
        for (int i = 0; i < count; i++) {
            points[i].x = random_below(&r, spread);
            points[i].y = seed % 7 ? random_below(&r, spread) : points[i].x;
        }
        proa_quad quad = proa_least_rectangle(points, count, hull);
        const proa_point *c = quad.corners;
        EXPECT(fmaxf(c[0].x, c[3].x) <= fminf(c[1].x, c[2].x) && c[0].y <= c[3].y, "out of order");
        for (int i = 0; i < 4 * count; i++) {
            proa_point a = c[i % 4], b = c[(i + 1) % 4];
            proa_pixel p = points[i / 4];
            EXPECT((b.x - a.x) * (p.y - a.y) - (b.y - a.y) * (p.x - a.x) > -0.01f,
                   "a point is out");
        }
        double area = proa_quad_width(&quad) * proa_quad_height(&quad);
        for (int degrees = 0; degrees < 90; degrees++)
            EXPECT(area < area_at_angle(points, count, degrees * M_PI / 180) + 0.01, "too large");
        free(points);
        free(hull);
    }
}

TEST(a_box_grows_by_area_over_perimeter) {
    proa_quad core = {{{10, 20}, {110, 20}, {110, 30}, {10, 30}}};
    proa_quad grown = proa_unclip(&core, 1.5f); /* by 1000 * 1.5 / 220 = 6.8 */
    assert_memory_equal(&grown, &((proa_quad){{{3, 13}, {117, 13}, {117, 37}, {3, 37}}}),
                        sizeof grown);
}

/* Clears a blob, and gives its pixels' count. */
static int flood(uint8_t *mask, int side, int x, int y, proa_pixel *pixels) {
    if (x < 0 || y < 0 || x >= side || y >= side || !mask[y * side + x]) return 0;
    mask[y * side + x] = 0;
    *pixels = (proa_pixel){x, y};
    int count = 1;
    for (int i = 0; i < 9; i++)
        count += flood(mask, side, x - 1 + i % 3, y - 1 + i / 3, pixels + count);
    return count;
}

TEST(boxes_are_those_of_a_flood_fill) {
    enum { SIDE = 40 };
    for (uint64_t seed = 0; seed < 60; seed++) {
        rng r = {seed};
        set_case("seed %d", (int)seed);
        uint8_t mask[SIDE * SIDE];
        proa_text_map map = {poisoned(sizeof mask), SIDE, SIDE, 0.3f};
        for (int i = 0; i < SIDE * SIDE; i++) { /* closer to the threshold than a byte can tell */
            mask[i] = random_below(&r, 100) < 20 + (int)seed / 2;
            proa_text_map_write(&map, i % SIDE, i / SIDE, &(float){mask[i] ? 0.3001f : 0.2999f}, 1);
        }
        proa_heap heap = {0};
        proa_boxes boxes;
        proa_box_rules rules = {0.29f, 1.5f};
        assert_int_equal(proa_find_boxes(&map, &rules, &heap, &boxes, &(proa_error){0}), PROA_OK);
        size_t found = 0;
        for (int i = 0; i < SIDE * SIDE; i++) {
            proa_pixel pixels[SIDE * SIDE], hull[SIDE * SIDE + 1];
            int count = flood(mask, SIDE, i % SIDE, i / SIDE, pixels);
            if (!count) continue;
            proa_quad core = proa_least_rectangle(pixels, count, hull);
            proa_quad box = proa_unclip(&core, rules.unclip_ratio);
            if (fminf(proa_quad_width(&core), proa_quad_height(&core)) < 3 ||
                fminf(proa_quad_width(&box), proa_quad_height(&box)) < 5)
                continue;
            EXPECT(found < boxes.count, "a blob has no box");
            assert_memory_equal(&boxes.items[found++].quad, &box, sizeof box);
        }
        assert_int_equal(found, boxes.count);
        proa_heap_free(&heap);
        free(map.levels);
    }
}

static bool holds(proa_window w, int x, int y) {
    return x >= w.x && y >= w.y && x < w.x + w.width && y < w.y + w.height;
}

TEST(tiles_fit_their_budget_and_keep_all_ink_once) {
    enum { SHRINK = 8 }; /* a pixel of the page is a cell of the planner's */
    for (uint64_t seed = 0; seed < 40; seed++) {
        rng r = {seed};
        set_case("seed %d", (int)seed);
        proa_image page = noise(&r, 4 + 4 * random_below(&r, 90), 4 + 4 * random_below(&r, 60));
        proa_view view = proa_view_of(&page);
        for (int y = 0; y < page.height; y++)
            if (seed % 2 && y / 10 % 3)
                memset(page.pixels + (size_t)y * page.stride, 0, page.stride);
        int64_t most = PROA_LEAST_TILE_PIXELS + random_int(&r, 0, 1) * random_int(&r, 0, 1000000);
        proa_window all = {0, 0, SHRINK * page.width, SHRINK * page.height};
        proa_heap heap = {0};
        proa_tiles tiles;
        assert_int_equal(
            proa_plan_tiles(&view, all.width, all.height, most, 3, &heap, &tiles, &(proa_error){0}),
            PROA_OK);
        for (const proa_tile *t = tiles.items; t && t < tiles.items + tiles.count; t++) {
            proa_window s = t->seen, k = t->kept;
            EXPECT((int64_t)s.width * s.height <= most, "a tile is too large");
            EXPECT(t->blank_rows <= s.height && t->blank_rows % PROA_TILE_STEP == 0,
                   "%d blank rows", t->blank_rows);
            EXPECT((s.x | s.y | s.width | s.height) % PROA_TILE_STEP == 0,
                   "a tile is off the grid");
            EXPECT(holds(all, s.x, s.y) && holds(all, s.x + s.width - 1, s.y + s.height - 1) &&
                       holds(s, k.x, k.y) && holds(s, k.x + k.width - 1, k.y + k.height - 1),
                   "a tile is out of bounds");
        }
        for (int y = 0; y < page.height - 1; y++) {
            for (int x = 0; x < page.width - 1; x++) {
                int keepers = 0,
                    step = abs(*proa_view_at(&view, x, y) - *proa_view_at(&view, x + 1, y));
                for (size_t i = 0; tiles.items && i < tiles.count; i++)
                    keepers += holds(tiles.items[i].kept, SHRINK * x, SHRINK * y);
                EXPECT(keepers == 1 || (!keepers && step < 32), "%d tiles keep a pixel", keepers);
            }
        }
        proa_heap_free(&heap);
        free(page.pixels);
    }
}

static void darken(const proa_image *page, proa_window window, int levels) {
    for (int y = window.y; y < window.y + window.height; y++)
        for (int i = 3 * window.x; i < 3 * (window.x + window.width); i++)
            page->pixels[(size_t)y * page->stride + (size_t)i] -= (uint8_t)levels;
}

TEST(tiles_leave_out_grain_and_specks_but_no_faint_mark) {
    static const struct {
        proa_window at;
        int levels;
        bool is_kept;
    } marks[] = {{{900, 60, 3, 7}, 150, true},
                 {{60, 700, 60, 12}, 16, true},
                 {{700, 700, 120, 120}, 16, true},
                 {{602, 298, 3, 3}, 30, false},
                 {{300, 900, 4, 4}, 24, false}};
    for (int i = 0; i < 3 * PROA_COUNT(marks); i++) {
        int grain = i % 3 * 5, mark = i / 3;
        rng r = {(uint64_t)i};
        set_case("mark %d, grain %d", mark, grain);
        proa_image page = noise(&r, 1024, 1024);
        for (size_t at = 0; at < 1024 * page.stride; at++)
            page.pixels[at] = (uint8_t)(200 + page.pixels[at] % (grain + 1));
        darken(&page, (proa_window){50, 50, 300, 20}, 150);
        darken(&page, marks[mark].at, marks[mark].levels);
        proa_view view = proa_view_of(&page);
        proa_heap heap = {0};
        proa_tiles tiles;
        assert_int_equal(
            proa_plan_tiles(&view, 1024, 1024, 1 << 20, 2, &heap, &tiles, &(proa_error){0}),
            PROA_OK);
        assert_int_equal(tiles.count, 1);
        assert_true(holds(tiles.items->kept, 50, 50));
        assert_int_equal(holds(tiles.items->kept, marks[mark].at.x, marks[mark].at.y),
                         marks[mark].is_kept);
        proa_heap_free(&heap);
        free(page.pixels);
    }
}

TEST(any_boxes_are_ordered_with_none_lost) {
    for (uint64_t seed = 0; seed < 200; seed++) {
        rng r = {seed};
        set_case("seed %d", (int)seed);
        proa_heap heap = {0};
        size_t count = (size_t)random_below(&r, seed % 20 ? 60 : 900);
        proa_lines lines = {PROA_NEW(&heap, proa_line, count), count};
        for (size_t i = 0; i < count; i++) {
            int x = random_below(&r, seed % 3 ? 4 : 600) * 300, y = random_below(&r, 40) * 16;
            int width = 1 + random_below(&r, 320), height = one_in(&r, 30) ? 200 : 12;
            proa_pixel corners[] = {{x, y}, {x + width, y + (int)(seed % 4)}, {x, y + height}},
                       hull[4];
            proa_quad quad = proa_least_rectangle(corners, 3, hull);
            lines.items[i] = (proa_line){{quad, (float)i}, quad};
        }
        assert_int_equal(proa_sort_for_reading(&lines, seed % 5 ? 0 : (int)seed % 4, one_in(&r, 4),
                                               &heap, &(proa_error){0}),
                         PROA_OK);
        bool *is_seen = PROA_NEW(&heap, bool, count);
        for (size_t i = 0; i < count; i++) {
            const proa_line *line = &lines.items[i], *before = i ? line - 1 : &(proa_line){0};
            EXPECT(!is_seen[(int)line->box.score], "a line comes twice");
            is_seen[(int)line->box.score] = true;
            int rows = line->row - before->row, blocks = line->block - before->block;
            EXPECT(blocks >= 0 && blocks <= rows && rows <= 1, "the numbers jump");
        }
        proa_heap_free(&heap);
    }
}

static proa_box upright(float x, float y, float width, float height) {
    return (proa_box){{{{x, y}, {x + width, y}, {x + width, y + height}, {x, y + height}}}, 1};
}

TEST(a_large_line_replaces_its_pieces_and_nothing_else) {
    proa_box large = upright(0, 0, 2000, 400);
    struct {
        const char *name;
        proa_box found[2];
        size_t count; /* afterwards */
        bool is_taken;
    } cases[] = {
        {"two pieces", {upright(0, 0, 900, 400), upright(1200, 0, 800, 250)}, 1, true},
        {"a neighbour", {upright(0, 0, 900, 400), upright(0, 250, 2000, 400)}, 2, true},
        {"a caption within", {upright(0, 0, 900, 400), upright(900, 200, 500, 40)}, 2, true},
        {"a longer line", {upright(0, 0, 900, 400), upright(1200, 0, 1500, 400)}, 2, false},
        {"a paragraph", {upright(0, 80, 2000, 90), upright(0, 200, 2000, 90)}, 2, false},
    };
    for (int i = 0; i < PROA_COUNT(cases); i++) {
        proa_heap heap = {0};
        proa_boxes boxes = {cases[i].found, 2};
        assert_true(proa_add_large_boxes(&boxes, &(proa_boxes){&large, 1}, 256, &heap));
        EXPECT(boxes.count == cases[i].count &&
                   (proa_quad_width(&boxes.items->quad) == 2000 &&
                    proa_quad_height(&boxes.items->quad) == 400) == cases[i].is_taken,
               "%s", cases[i].name);
        proa_heap_free(&heap);
    }
}

typedef struct reader {
    proa_ocr *ocr;
    proa_image image;
    proa_ocr_page *pages[4];
} reader;

static void read_copy(void *user, int64_t index, int seat) {
    (void)seat;
    reader *r = user;
    proa_ocr_settings settings = PROA_OCR_SETTINGS_INIT;
    settings.words = true;
    if (proa_ocr_read(r->ocr, &r->image, &settings, &r->pages[index], NULL)) r->pages[index] = NULL;
}

static bool always(void *user) {
    (void)user;
    return true;
}

TEST(many_threads_read_with_one_pipeline) {
    proa_ocr_options options = PROA_OCR_OPTIONS_INIT;
    options.recognizer = LINE_READER;
    options.threads = 2;
    reader r;
    proa_error error;
    assert_int_equal(proa_ocr_create(&options, &r.ocr, &error), PROA_OK);
    assert_int_equal(proa_image_read(LINE_READER "/../line.png", &r.image, &error), PROA_OK);
    proa_ocr_settings settings = PROA_OCR_SETTINGS_INIT;
    settings.should_stop = always;
    assert_int_equal(proa_ocr_read(r.ocr, &r.image, &settings, r.pages, &error), PROA_CANCELLED);
    proa_parallel_for(4, PROA_COUNT(r.pages), read_copy, &r);
    proa_ocr_free(r.ocr);
    proa_image_free(&r.image);
    for (int i = 0; i < PROA_COUNT(r.pages); i++) {
        EXPECT(r.pages[i], "a read failed");
        assert_string_equal(r.pages[i]->text, "The ferry leaves pier 7 at 10:45.");
        assert_string_equal(r.pages[i]->lines->words[3].text, "pier");
        proa_ocr_page_free(r.pages[i]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resizing_and_warping_follow_their_filters),
        cmocka_unit_test(a_model_resizes_to_the_same_bytes_as_the_host),
        cmocka_unit_test(the_least_rectangle_holds_its_points_and_none_is_smaller),
        cmocka_unit_test(a_box_grows_by_area_over_perimeter),
        cmocka_unit_test(boxes_are_those_of_a_flood_fill),
        cmocka_unit_test(tiles_fit_their_budget_and_keep_all_ink_once),
        cmocka_unit_test(tiles_leave_out_grain_and_specks_but_no_faint_mark),
        cmocka_unit_test(a_large_line_replaces_its_pieces_and_nothing_else),
        cmocka_unit_test(any_boxes_are_ordered_with_none_lost),
        cmocka_unit_test(many_threads_read_with_one_pipeline),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
