#include "ocr_formats.h"

#include "print.h"

#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct bounds {
    long left, top, right, bottom;
} bounds;

static bounds joined(bounds a, bounds b) {
    return (bounds){a.left < b.left ? a.left : b.left, a.top < b.top ? a.top : b.top,
                    a.right > b.right ? a.right : b.right,
                    a.bottom > b.bottom ? a.bottom : b.bottom};
}

static bounds bounds_of(const proa_point box[4]) {
    bounds all = {LONG_MAX, LONG_MAX, LONG_MIN, LONG_MIN};
    for (int i = 0; i < 4; i++) {
        long x = lroundf(box[i].x), y = lroundf(box[i].y);
        all = joined(all, (bounds){x, y, x, y});
    }
    return all;
}

/* ---- Text ------------------------------------------------------------------------------------ */

static void write_text(FILE *stream, const written_page *item) {
    if (!item->starts_file)
        fputs("\f\n", stream);
    else if (item->is_among_many)
        fprintf(stream, "%s==> %s <==\n", item->position ? "\n" : "", item->file);
    if (*item->page->text) fprintf(stream, "%s\n", item->page->text);
}

/* ---- JSON Lines ------------------------------------------------------------------------------ */

/* Leaves the object open. */
static void put_json_span(FILE *stream, size_t index, const char *text, float score,
                          const proa_point box[4]) {
    fputs(index ? ", {\"text\": " : "{\"text\": ", stream);
    put_json_string(stream, text);
    fprintf(stream, ", \"score\": %.4f, \"box\": [", isfinite(score) ? score : 0);
    for (int i = 0; i < 4; i++)
        fprintf(stream, "[%.15g, %.15g]%s", round(box[i].x * 10.0) / 10,
                round(box[i].y * 10.0) / 10, i < 3 ? ", " : "]");
}

static void put_json_line(FILE *stream, size_t index, const proa_ocr_line *line) {
    put_json_span(stream, index, line->text, line->score, line->box);
    fprintf(stream, ", \"block\": %d, \"row\": %d, \"vertical\": %s, \"words\": [", line->block,
            line->row, line->is_vertical ? "true" : "false");
    for (size_t i = 0; i < line->word_count; i++) {
        put_json_span(stream, i, line->words[i].text, line->words[i].score, line->words[i].box);
        fputc('}', stream);
    }
    fputs("]}", stream);
}

static void write_json_page(FILE *stream, const written_page *item) {
    const proa_ocr_page *page = item->page;
    fputs("{\"file\": ", stream);
    put_json_string(stream, item->file);
    fprintf(stream, ", \"page\": %d, \"width\": %d, \"height\": %d, \"angle\": %d, \"text\": ",
            item->number, page->width, page->height, page->angle);
    put_json_string(stream, page->text);
    fputs(", \"lines\": [", stream);
    for (size_t i = 0; i < page->line_count; i++) put_json_line(stream, i, &page->lines[i]);
    fputs("]}\n", stream);
}

/* ---- TSV ------------------------------------------------------------------------------------- */

/* A spreadsheet would run such a field. A signed number it only reads. */
static bool is_like_formula(const char *text) {
    if (*text == '+' || *text == '-') return text[1 + strspn(text + 1, "0123456789.,% ")];
    return *text == '=' || *text == '@';
}

static void put_field(FILE *stream, const char *text, char end) {
    bool is_quoted = *text == '"' || strpbrk(text, "\t\r\n");
    if (is_quoted) fputc('"', stream);
    if (is_like_formula(text) || *text == '\'') fputc('\'', stream);
    for (; *text; text++) {
        if (is_quoted && *text == '"') fputc('"', stream);
        fputc(*text, stream);
    }
    if (is_quoted) fputc('"', stream);
    fputc(end, stream);
}

static void write_tsv(FILE *stream, const written_page *item) {
    char *file = readable(item->file);
    for (size_t i = 0; i < item->page->line_count; i++) {
        const proa_ocr_line *line = &item->page->lines[i];
        for (size_t word = 0; word <= line->word_count; word++) {
            const proa_ocr_word *part = word ? &line->words[word - 1] : NULL;
            bounds box = bounds_of(part ? part->box : line->box);
            put_field(stream, file, '\t');
            fprintf(stream, "%d\t%d\t%d\t%zu\t%zu\t%ld\t%ld\t%ld\t%ld\t%.4f\t", item->number,
                    line->block, line->row, i + 1, word, box.left, box.top, box.right - box.left,
                    box.bottom - box.top, part ? part->score : line->score);
            put_field(stream, part ? part->text : line->text, '\n');
        }
    }
    free(file);
}

/* ---- hOCR ------------------------------------------------------------------------------------ */

static const char hocr_head[] =
    "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
    "<!DOCTYPE html>\n"
    "<html xmlns=\"http://www.w3.org/1999/xhtml\">\n"
    "<head>\n"
    "<title></title>\n"
    "<meta http-equiv=\"Content-Type\" content=\"text/html;charset=utf-8\"/>\n"
    "<meta name=\"ocr-system\" content=\"proa " PROA_VERSION "\"/>\n"
    "<meta name=\"ocr-capabilities\" content=\"ocr_page ocr_carea ocr_par ocr_line ocrx_word\"/>\n"
    "</head>\n"
    "<body>\n";

static void put_xml(FILE *stream, char c) {
    if (strchr("&<>\"\t\r\n", c))
        fprintf(stream, "&#%d;", c);
    else if ((unsigned char)c < ' ')
        fputs("\uFFFD", stream); /* XML cannot hold it in any form */
    else
        fputc(c, stream);
}

/* Leaves the title open. */
static void open_element(FILE *stream, const char *tag, const char *class, bounds box) {
    fprintf(stream, "<%s class=\"%s\" title=\"bbox %ld %ld %ld %ld", tag, class, box.left, box.top,
            box.right, box.bottom);
}

static void put_hocr_line(FILE *stream, const proa_ocr_line *line, int angle) {
    open_element(stream, "span", "ocr_line", bounds_of(line->box));
    if (angle) fprintf(stream, "; textangle %d", 360 - angle);
    fputs("\">", stream);
    const char *rest = line->text;
    for (const proa_ocr_word *word = line->words; word < line->words + line->word_count; word++) {
        const char *found = strstr(rest, word->text);
        if (word > line->words && found != rest) fputc(' ', stream);
        if (found) rest = found + strlen(word->text);
        open_element(stream, "span", "ocrx_word", bounds_of(word->box));
        fprintf(stream, "; x_wconf %.0f\">", 100 * word->score);
        for (const char *c = word->text; *c; c++) put_xml(stream, *c);
        fputs("</span>", stream);
    }
    fputs("</span>\n", stream);
}

/* Returns the line after the block. */
static size_t put_hocr_block(FILE *stream, const proa_ocr_page *page, size_t first) {
    bounds all = bounds_of(page->lines[first].box);
    size_t end = first;
    for (; end < page->line_count && page->lines[end].block == page->lines[first].block; end++)
        all = joined(all, bounds_of(page->lines[end].box));
    open_element(stream, "div", "ocr_carea", all);
    fputs("\">", stream);
    open_element(stream, "p", "ocr_par", all);
    fputs("\">\n", stream);
    for (size_t i = first; i < end; i++) put_hocr_line(stream, &page->lines[i], page->angle);
    fputs("</p></div>\n", stream);
    return end;
}

static void write_hocr(FILE *stream, const written_page *item) {
    const proa_ocr_page *page = item->page;
    open_element(stream, "div", "ocr_page", (bounds){0, 0, page->width, page->height});
    fprintf(stream, "; ppageno %d; image &quot;", item->number - 1);
    char *file = readable(item->file);
    for (const char *c = file; *c; c++) {
        if (*c == '"' || *c == '\\') fputc('\\', stream);
        put_xml(stream, *c);
    }
    free(file);
    fprintf(stream, "&quot;\" id=\"page_%" PRId64 "\">\n", item->position + 1);
    for (size_t i = 0; i < page->line_count;) i = put_hocr_block(stream, page, i);
    fputs("</div>\n", stream);
}

status find_ocr_format(const char *name, const ocr_format **out) {
    static const ocr_format formats[] = {
        {"text", "txt", "", "", write_text},
        {"json", "jsonl", "", "", write_json_page},
        {"tsv", "tsv",
         "file\tpage\tblock\trow\tline\tword\tleft\ttop\twidth\theight\tscore\ttext\n", "",
         write_tsv},
        {"hocr", "hocr", hocr_head, "</body>\n</html>\n", write_hocr, .needs_words = true},
    };
    for (*out = formats; *out < formats + sizeof formats / sizeof *formats; ++*out)
        if (!strcmp(name, (*out)->name)) return DONE;
    return MISUSE("--format takes text, json, tsv or hocr, not '%s'", name);
}
