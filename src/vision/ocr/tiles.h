/* Cuts a large image into the tiles that the detector sees. */
#ifndef PROA_VISION_OCR_TILES_H
#define PROA_VISION_OCR_TILES_H

#include "base/heap.h"
#include "vision/resample.h"

enum {
    PROA_TILE_STEP = 32, /* a detector's sides are multiples of this */
    PROA_LEAST_TILE_PIXELS = 512 * 512
};

typedef struct proa_tile {
    proa_window seen; /* by the detector */
    proa_window kept; /* of its answer. No two overlap, and only paper and specks are in none */
    /* A detector weighs all that it sees, and finds no lines in print that fills its view. So it
     * also sees this many rows of the colour of one of the page's pixels: at most as many again. */
    int blank_rows;
    const uint8_t *paper;
} proa_tile;

typedef struct proa_tiles {
    proa_tile *items;
    size_t count;
} proa_tiles;

/* Tiles a page as it will be once resized to `width` by `height`. No tile sees more of it than
 * `most_pixels`, which is at least PROA_LEAST_TILE_PIXELS. The largest comes first, so that the
 * memory that it takes serves the rest. */
proa_code proa_plan_tiles(const proa_view *page, int width, int height, int64_t most_pixels,
                          int threads, proa_heap *heap, proa_tiles *out_tiles, proa_error *error);

#endif
