/* A TIFF in memory, open in libtiff. That library is itself opened when it is first needed: it
 * brings ten others with it, which every command would otherwise wait for and hold. */
#ifndef PROA_VISION_LIBTIFF_H
#define PROA_VISION_LIBTIFF_H

#include "vision/formats/format.h"

#include <tiffio.h>

#define PROA_TIFF_FUNCTIONS(X)                                                                     \
    X(SetErrorHandler)                                                                             \
    X(SetWarningHandler)                                                                           \
    X(ClientOpen)                                                                                  \
    X(Close)                                                                                       \
    X(CurrentDirOffset)                                                                            \
    X(LastDirectory)                                                                               \
    X(ReadDirectory)                                                                               \
    X(SetSubDirectory)                                                                             \
    X(GetField)                                                                                    \
    X(GetFieldDefaulted)                                                                           \
    X(IsTiled)                                                                                     \
    X(ReadScanline)                                                                                \
    X(ReadTile)                                                                                    \
    X(RGBAImageBegin)                                                                              \
    X(RGBAImageGet)                                                                                \
    X(RGBAImageEnd)

typedef struct proa_libtiff {
#define PROA_TIFF_FIELD(name) __typeof__(TIFF##name) *name;
    PROA_TIFF_FUNCTIONS(PROA_TIFF_FIELD)
} proa_libtiff;

/* A thread may have one open at a time. */
typedef struct proa_tiff {
    const proa_libtiff *call;
    TIFF *handle;
    const proa_document *document;
    uint64_t position;
    bool is_cut_short;   /* libtiff would do without a tag that lies past the end */
    bool has_run_out;    /* of memory */
    char complaint[256]; /* libtiff's first since this was emptied; it goes on after many */
} proa_tiff;

/* Closing follows a failure too. */
proa_code proa_tiff_open(proa_tiff *tiff, const proa_document *document, proa_error *error);
void proa_tiff_close(proa_tiff *tiff);

/* Reports the complaint. */
proa_code proa_tiff_fail(const proa_tiff *tiff, proa_error *error);

#endif
