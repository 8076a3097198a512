#include "fuzz.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const proa_options fuzz_options = {sizeof fuzz_options, .threads = 1, .max_memory = 8 << 20,
                                   .timeout = 0.25};

void fuzz_require(bool holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "SUMMARY: fault: %s\n", what);
    abort();
}

proa_code fuzz_accept(proa_code code, const proa_error *error) {
    if (code) fuzz_require(code != PROA_INTERNAL && error->code == code, error->message);
    return code;
}

void fuzz_read(const void *bytes, size_t size) {
    const volatile uint8_t *at = bytes;
    for (size_t i = 0; i < size; i += 64) (void)at[i];
    if (size) (void)at[size - 1];
}

static char folder[PATH_MAX];

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void) {
    nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

void fuzz_write(const char *name, const void *bytes, size_t size) {
    if (!*folder) {
        const char *parent = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/proa-fuzz-XXXXXX", parent ? parent : "/tmp");
        fuzz_require(mkdtemp(folder) && !chdir(folder) && !atexit(remove_folder), folder);
    }
    FILE *file = fopen(name, "wb");
    fuzz_require(file && fwrite(bytes, 1, size, file) == size && !fclose(file), name);
}

void fuzz_copy_model(const char *name) {
    char path[PATH_MAX], bytes[4096];
    snprintf(path, sizeof path, "%s/%s", FUZZ_MODELS, name);
    FILE *file = fopen(path, "rb");
    fuzz_require(file, path);
    fuzz_write(name, bytes, fread(bytes, 1, sizeof bytes, file));
    fclose(file);
}
