/* The names that exporters give to a model's files. Nothing here opens a file, so the same rules
 * serve a folder on disk and one on a hub. The functions that find a name give NULL for none. */
#ifndef PROA_IMPORT_NAMES_H
#define PROA_IMPORT_NAMES_H

#include "base/file.h"

/* From the last dot on, or else empty. */
const char *proa_extension_of(const char *name);
bool proa_has_program_extension(const char *name);

/* The extension may be in any letter case. */
const char *proa_find_name(const proa_listing *folder, const char *stem, size_t stem_length,
                           const char *extension);

/* The program that was saved under this prefix. */
const char *proa_find_program(const proa_listing *folder, const char *stem);

/* The program that a folder stands for, whatever else it holds: inference.json, for one. */
const char *proa_find_usual_program(const proa_listing *folder);

/* The name to look for, if there is no such file. NULL if memory runs out. */
const char *proa_weights_name(const proa_listing *folder, const char *program, proa_heap *heap);

#endif
