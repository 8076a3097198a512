#include "vision/ocr/text.h"

#include <fribidi.h>
#include <string.h>

/* Han, kana, and the punctuation that goes with them. */
static bool stands_alone(const proa_glyph *glyph) {
    uint32_t code = glyph->character.code;
    return (code >= 0x2E80 && code <= 0x9FFF) || (code >= 0xF900 && code <= 0xFAFF) ||
           (code >= 0xFF00 && code <= 0xFF9F) || (code >= 0x20000 && code <= 0x3FFFF);
}

static bool is_hangul(const proa_glyph *glyph) {
    return glyph->character.code >= 0xAC00 && glyph->character.code <= 0xD7A3;
}

void proa_count_scripts(const proa_reading *reading, proa_scripts *scripts) {
    for (size_t i = 0; i < reading->count; i++) {
        const proa_glyph *glyph = &reading->glyphs[i];
        FriBidiCharType type = fribidi_get_bidi_type(glyph->character.code);
        if (!FRIBIDI_IS_LETTER(type)) continue;
        ++*(FRIBIDI_IS_RTL(type) ? &scripts->right_to_left : &scripts->left_to_right);
        scripts->upright += stands_alone(glyph) || is_hangul(glyph);
    }
}

/* The bidirectional algorithm maps reading order to display order, and undoes that as well. */
bool proa_order_glyphs(proa_reading *reading, proa_heap *heap) {
    proa_scripts scripts = {0};
    proa_count_scripts(reading, &scripts);
    if (!scripts.right_to_left) return true;
    size_t count = reading->count;
    FriBidiChar *codes = PROA_NEW(heap, FriBidiChar, count);
    FriBidiStrIndex *sources = PROA_NEW(heap, FriBidiStrIndex, count);
    FriBidiLevel *levels = PROA_NEW(heap, FriBidiLevel, count);
    proa_glyph *ordered = PROA_NEW(heap, proa_glyph, count);
    if (!codes || !sources || !levels || !ordered) return false;
    for (size_t i = 0; i < count; i++) codes[i] = reading->glyphs[i].character.code;
    FriBidiParType base =
        scripts.right_to_left >= scripts.left_to_right ? FRIBIDI_PAR_RTL : FRIBIDI_PAR_LTR;
    if (!fribidi_log2vis(codes, (FriBidiStrIndex)count, &base, NULL, NULL, sources, levels))
        return false;
    for (size_t i = 0; i < count; i++) {
        ordered[i] = reading->glyphs[sources[i]];
        FriBidiChar mirrored;
        if (levels[sources[i]] % 2 == 0 || !fribidi_get_mirror_char(codes[sources[i]], &mirrored))
            continue;
        char *text = PROA_NEW(heap, char, 5);
        if (!text) return false;
        fribidi_unicode_to_charset(FRIBIDI_CHAR_SET_UTF8, &mirrored, 1, text);
        ordered[i].character = (proa_character){text, mirrored};
    }
    reading->glyphs = ordered;
    return true;
}

const char *proa_join_glyphs(const proa_glyph *glyphs, size_t count, proa_heap *heap) {
    size_t size = 1;
    for (size_t i = 0; i < count; i++) size += strlen(glyphs[i].character.text);
    char *text = PROA_NEW(heap, char, size), *end = text;
    for (size_t i = 0; text && i < count; i++) end = stpcpy(end, glyphs[i].character.text);
    return text;
}

/* How far a glyph reaches to its left (side -1) or right (1), as a part of the line. It is a guess
 * from the line's thickness, but at most half the way to the next glyph with ink. */
static float reach_of(const proa_reading *reading, const proa_glyph *glyph, float side,
                      float thickness) {
    float reach = thickness * (stands_alone(glyph) || is_hangul(glyph) ? 0.5f : 0.3f);
    for (size_t i = 0; i < reading->count; i++) {
        const proa_glyph *other = &reading->glyphs[i];
        float distance = (other->at - glyph->at) * side;
        if (distance > 0 && !proa_is_space(other)) reach = fminf(reach, distance / 2);
    }
    return reach;
}

static proa_ocr_word word_of(const proa_reading *reading, const proa_glyph *glyphs, size_t count,
                             const proa_quad *crop, proa_heap *heap) {
    const proa_glyph *left = glyphs, *right = glyphs;
    float sum = 0, thickness = proa_quad_height(crop) / proa_quad_width(crop);
    for (const proa_glyph *g = glyphs; g < glyphs + count; g++) {
        if (g->at < left->at) left = g;
        if (g->at > right->at) right = g;
        sum += g->score;
    }
    float from = fmaxf(left->at - reach_of(reading, left, -1, thickness), 0);
    float to = fminf(right->at + reach_of(reading, right, 1, thickness), 1);
    const proa_point *c = crop->corners;
    return (proa_ocr_word){proa_join_glyphs(glyphs, count, heap),
                           sum / (float)count,
                           {proa_between(c[0], c[1], from), proa_between(c[0], c[1], to),
                            proa_between(c[3], c[2], to), proa_between(c[3], c[2], from)}};
}

proa_ocr_word *proa_split_words(const proa_reading *reading, const proa_quad *crop, proa_heap *heap,
                                size_t *out_count) {
    const proa_glyph *glyphs = reading->glyphs;
    proa_ocr_word *words = PROA_NEW(heap, proa_ocr_word, reading->count);
    *out_count = 0;
    for (size_t first = 0, end; words && first < reading->count; first = end) {
        end = first + 1;
        if (proa_is_space(&glyphs[first])) continue;
        while (end < reading->count && !stands_alone(&glyphs[first]) &&
               !stands_alone(&glyphs[end]) && !proa_is_space(&glyphs[end]))
            end++;
        words[*out_count] = word_of(reading, &glyphs[first], end - first, crop, heap);
        if (!words[(*out_count)++].text) return NULL;
    }
    return words;
}
