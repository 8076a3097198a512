#include "train/lines.h"

#include "base/file.h"
#include "base/utf8.h"

#include <string.h>
#include <sys/stat.h>

enum { LONGEST_LINE = 8191 };

typedef struct line {
    char text[LONGEST_LINE + 1];
    size_t size; /* in the file, so perhaps more than it holds */
    proa_line_place place;
} line;

static int take_byte(proa_text_lines *lines) {
    int byte = getc_unlocked(lines->stream);
    lines->place.offset += byte != EOF;
    return byte;
}

/* Reads the next line that is not blank. Returns false at the end, or on an error. */
static bool take_line(proa_text_lines *lines, line *out) {
    for (int byte = 0; byte != EOF;) {
        bool is_blank = true;
        out->place = lines->place;
        out->size = 0;
        while ((byte = take_byte(lines)) != EOF && byte != '\n' && byte != '\r') {
            if (out->size < LONGEST_LINE) out->text[out->size] = (char)byte;
            is_blank &= byte == ' ' || byte == '\t';
            /* Files that were joined have a byte order mark in the middle too. */
            if (++out->size == 3 && !memcmp(out->text, "\xEF\xBB\xBF", 3)) {
                out->size = 0;
                is_blank = true;
            }
        }
        if (byte == '\r' && (byte = take_byte(lines)) != '\n' && byte != EOF) {
            ungetc(byte, lines->stream);
            lines->place.offset--;
        }
        lines->place.number++;
        if (ferror(lines->stream)) return false; /* or half a line would pass for a whole one */
        if (!is_blank) return true;
    }
    return false;
}

/* When the marks run out, every second one goes. */
static void mark(proa_text_lines *lines, proa_line_place place) {
    if (lines->count == lines->stride * PROA_LINE_MARKS) {
        for (int i = 0; i < PROA_LINE_MARKS / 2; i++) lines->marks[i] = lines->marks[2 * i];
        lines->stride *= 2;
    }
    if (lines->count % lines->stride == 0) lines->marks[lines->count / lines->stride] = place;
}

static int64_t time_of_change(const struct stat *status) {
    return (int64_t)status->st_mtim.tv_sec * 1000000000 + status->st_mtim.tv_nsec;
}

proa_code proa_text_lines_open(proa_text_lines *lines, const char *path, proa_error *error) {
    *lines = (proa_text_lines){path, .place.number = 1, .stride = 1};
    struct stat status;
    if (stat(path, &status)) return proa_fail_errno(path, error);
    if (!S_ISREG(status.st_mode))
        return proa_fail(error, PROA_IO_ERROR, "%s: this is not a regular file", path);
    if (!(lines->stream = fopen(path, "rbe"))) return proa_fail_errno(path, error);
    lines->size = status.st_size;
    lines->changed = time_of_change(&status);
    for (line found; take_line(lines, &found); lines->count++) {
        if (!lines->count && found.size >= 2 &&
            (!memcmp(found.text, "\xFF\xFE", 2) || !memcmp(found.text, "\xFE\xFF", 2)))
            return proa_fail(error, PROA_BAD_INPUT, "%s: this is UTF-16; save it as UTF-8", path);
        mark(lines, found.place);
    }
    lines->next = lines->count;
    if (ferror(lines->stream)) return proa_fail_errno(path, error);
    return lines->count ? PROA_OK : proa_fail(error, PROA_BAD_INPUT, "%s: it is empty", path);
}

void proa_text_lines_close(proa_text_lines *lines) {
    if (lines->stream) fclose(lines->stream);
    lines->stream = NULL;
}

static bool find_line(proa_text_lines *lines, int64_t index, line *out) {
    if (index < lines->next || index - lines->next > index % lines->stride) {
        lines->place = lines->marks[index / lines->stride];
        lines->next = index - index % lines->stride;
        if (fseeko(lines->stream, lines->place.offset, SEEK_SET)) return false;
    }
    while (take_line(lines, out))
        if (lines->next++ == index) return true;
    return false;
}

proa_code proa_text_lines_read(proa_text_lines *lines, int64_t index, proa_heap *heap,
                               char **out_text, int64_t *out_number, proa_error *error) {
    line found;
    struct stat status;
    if (fstat(fileno(lines->stream), &status)) return proa_fail_errno(lines->path, error);
    if (status.st_size != lines->size || time_of_change(&status) != lines->changed ||
        !find_line(lines, index, &found))
        return ferror(lines->stream)
                   ? proa_fail_errno(lines->path, error)
                   : proa_fail(error, PROA_IO_ERROR, "%s: it has changed", lines->path);
    *out_number = found.place.number;
    if (found.size > LONGEST_LINE)
        return proa_fail(error, PROA_BAD_INPUT, "the line is over %d bytes long", LONGEST_LINE);
    uint32_t code;
    for (size_t at = 0, length; at < found.size; at += length)
        if (!(length = proa_decode_utf8(found.text + at, found.size - at, &code)) || !code)
            return proa_fail(error, PROA_BAD_INPUT, "the line is not UTF-8 text");
    *out_text = proa_heap_printf(heap, "%.*s", (int)found.size, found.text);
    return *out_text ? PROA_OK : proa_fail_memory(error);
}

char *proa_trimmed(char *text) {
    text += strspn(text, " \t");
    for (char *end = strchr(text, '\0'); end > text && strchr(" \t", end[-1]);) *--end = '\0';
    return text;
}
