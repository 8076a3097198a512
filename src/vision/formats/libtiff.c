#include "vision/formats/libtiff.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <string.h>

static proa_libtiff libtiff;

/* ---- Complaints ------------------------------------------------------------------------------ */

/* Before version 4.5, libtiff has only handlers for the whole process. What it has to say to other
 * users goes to the handlers that were there. */
static _Thread_local proa_tiff *current;
static TIFFErrorHandler others_errors, others_warnings;

PROA_PRINTF(2, 0) static void on_error(const char *module, const char *format, va_list values) {
    if (!current && others_errors) others_errors(module, format, values);
    if (current && !*current->complaint)
        vsnprintf(current->complaint, sizeof current->complaint, format, values);
}

/* The fax and JPEG decoders only warn when they make up pixels, and so does libtiff when it has no
 * memory for a tag. */
PROA_PRINTF(2, 0) static void on_warning(const char *module, const char *format, va_list values) {
    if (!current && others_warnings) others_warnings(module, format, values);
    if (current && strstr(format, "Out of memory")) current->has_run_out = true;
    if (current && module && (!strncmp(module, "Fax", 3) || !strcmp(module, "JPEGLib")))
        on_error(module, format, values);
}

proa_code proa_tiff_fail(const proa_tiff *tiff, proa_error *error) {
    if (tiff->has_run_out) return proa_fail_memory(error);
    const char *cause = *tiff->complaint ? tiff->complaint : "its structure cannot be read";
    if (tiff->is_cut_short) cause = "it ends early";
    return proa_fail_damaged("TIFF", cause, error);
}

/* ---- The library ----------------------------------------------------------------------------- */

static void *_Atomic library;
static const char *lacking;

static void *find(const char *name) {
    void *function = dlsym(library, name);
    if (!function) lacking = name;
    return function;
}

static void bind_once(void) {
#define FIND(name) libtiff.name = find("TIFF" #name);
    PROA_TIFF_FUNCTIONS(FIND)
    if (lacking) return;
    others_errors = libtiff.SetErrorHandler(on_error);
    others_warnings = libtiff.SetWarningHandler(on_warning);
}

/* Opening may fail only for now, so it is tried each time. */
static proa_code open_library(proa_error *error) {
    void *opened = library ? library : dlopen(PROA_LIBTIFF, RTLD_LAZY);
    if (!opened && errno == ENOMEM) return proa_fail_memory(error);
    if (!opened)
        return proa_fail(error, PROA_UNSUPPORTED, "reading a TIFF needs libtiff: %s", dlerror());
    library = opened;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, bind_once);
    return lacking ? proa_fail(error, PROA_UNSUPPORTED, "libtiff lacks %s", lacking) : PROA_OK;
}

/* ---- A file in memory ------------------------------------------------------------------------ */

static tmsize_t read_bytes(thandle_t user, void *out, tmsize_t wanted) {
    proa_tiff *tiff = user;
    size_t size = tiff->document->size;
    if (tiff->position > size || (size_t)wanted > size - tiff->position) {
        tiff->is_cut_short = true;
        return 0;
    }
    memcpy(out, tiff->document->data + tiff->position, (size_t)wanted);
    tiff->position += (uint64_t)wanted;
    return wanted;
}

static tmsize_t refuse_write(thandle_t user, void *data, tmsize_t size) {
    (void)user, (void)data, (void)size;
    return -1;
}

static toff_t size_of(thandle_t user) {
    return ((proa_tiff *)user)->document->size;
}

static toff_t seek(thandle_t user, toff_t offset, int from) {
    proa_tiff *tiff = user;
    if (from != SEEK_CUR) tiff->position = from == SEEK_END ? size_of(user) : 0;
    return tiff->position += offset;
}

static int close_nothing(thandle_t user) {
    (void)user;
    return 0;
}

proa_code proa_tiff_open(proa_tiff *tiff, const proa_document *document, proa_error *error) {
    *tiff = (proa_tiff){&libtiff, .document = document};
    PROA_TRY(open_library(error));
    current = tiff;
    tiff->handle = libtiff.ClientOpen("TIFF", "rm", tiff, read_bytes, refuse_write, seek,
                                      close_nothing, size_of, NULL, NULL);
    return tiff->handle ? PROA_OK : proa_tiff_fail(tiff, error);
}

void proa_tiff_close(proa_tiff *tiff) {
    if (tiff->handle) libtiff.Close(tiff->handle);
    current = NULL;
}
