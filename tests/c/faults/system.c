#include "faults/system.h"

#include "support/testing.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool (*_Atomic should_fail)(resource needed);
static _Atomic int64_t blocks, pages;
static _Thread_local volatile bool is_exempt; /* glibc declares that it never calls back */

static bool fails(resource needed) {
    static const int reasons[] = {[MEMORY] = ENOMEM, [FILES] = EIO, [THREADS] = EAGAIN};
    bool (*judge)(resource) = should_fail;
    if (!judge || is_exempt || !judge(needed)) return false;
    errno = reasons[needed];
    return true;
}

/* Defines a function that takes the place of `name`, without redeclaring it. */
#define REPLACE(type, name, parameters)                                                            \
    PROA_API type replaced_##name parameters __asm__(#name);                                       \
    type replaced_##name parameters

#define ORIGINAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

/* ---- Memory ---- */

#ifdef PROA_SANITIZED
#define BENEATH(name) __asm__("__interceptor_" #name)
size_t allocated_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes");

/* Holdings are compared instead. It would take what the loader allocates through here for leaks. */
REPLACE(int, __lsan_is_turned_off, (void)) {
    return true;
}

int start_thread(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *)
    BENEATH(pthread_create);
#else
#define BENEATH(name) __asm__("__libc_" #name)
#define allocated_bytes() blocks
#define start_thread ORIGINAL(pthread_create)
#endif

void *real_malloc(size_t size) BENEATH(malloc);
void *real_calloc(size_t count, size_t size) BENEATH(calloc);
void *real_realloc(void *old, size_t size) BENEATH(realloc);
void *real_memalign(size_t alignment, size_t size) BENEATH(memalign);
void real_free(void *memory) BENEATH(free);

static void *counted(void *memory) {
    blocks += memory != NULL;
    return memory;
}

REPLACE(void *, malloc, (size_t size)) {
    return fails(MEMORY) ? NULL : counted(real_malloc(size));
}

REPLACE(void *, calloc, (size_t count, size_t size)) {
    return fails(MEMORY) ? NULL : counted(real_calloc(count, size));
}

REPLACE(void *, realloc, (void *old, size_t size)) {
    if (size && fails(MEMORY)) return NULL;
    blocks -= old != NULL;
    return counted(real_realloc(old, size));
}

REPLACE(void *, aligned_alloc, (size_t alignment, size_t size)) {
    return fails(MEMORY) ? NULL : counted(real_memalign(alignment, size));
}

REPLACE(int, posix_memalign, (void **out, size_t alignment, size_t size)) {
    void *memory = replaced_aligned_alloc(alignment, size);
    if (memory) *out = memory;
    return memory ? 0 : ENOMEM;
}

/* A sanitizer's own would not call malloc. */
REPLACE(char *, strdup, (const char *text)) {
    char *copy = replaced_malloc(strlen(text) + 1);
    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}

REPLACE(void, free, (void *memory)) {
    blocks -= memory != NULL;
    real_free(memory);
}

static int64_t pages_in(size_t size) {
    return proa_ceil_div((int64_t)size, sysconf(_SC_PAGESIZE));
}

REPLACE(void *, mmap, (void *at, size_t size, int access, int flags, int file, off_t offset)) {
    if (fails(MEMORY) || (file >= 0 && fails(FILES))) return MAP_FAILED;
    void *mapping = ORIGINAL(mmap)(at, size, access, flags, file, offset);
    if (mapping != MAP_FAILED) pages += pages_in(size);
    return mapping;
}

REPLACE(int, munmap, (void *at, size_t size)) {
    pages -= pages_in(size);
    return ORIGINAL(munmap)(at, size);
}

/* ---- Files ---- */

#define MAY_FAIL(type, name, failure, parameters, arguments)                                       \
    REPLACE(type, name, parameters) {                                                              \
        return fails(FILES) ? (failure) : ORIGINAL(name) arguments;                                \
    }

typedef int entry_filter(const struct dirent *);
typedef int entry_order(const struct dirent **, const struct dirent **);

MAY_FAIL(int, open, -1, (const char *path, int flags, mode_t mode), (path, flags, mode))
MAY_FAIL(int, fstat, -1, (int file, struct stat *status), (file, status))
MAY_FAIL(ssize_t, pread, -1, (int file, void *to, size_t size, off_t at), (file, to, size, at))
MAY_FAIL(int, fsync, -1, (int file), (file))
MAY_FAIL(int, rename, -1, (const char *from, const char *to), (from, to))
MAY_FAIL(int, mkdir, -1, (const char *path, mode_t mode), (path, mode))
MAY_FAIL(DIR *, opendir, NULL, (const char *path), (path))
MAY_FAIL(int, scandir, -1,
         (const char *path, struct dirent ***out, entry_filter *filter, entry_order *order),
         (path, out, filter, order))

/* stdio's own reads and writes cannot be replaced, so a stream is given these in their place. */
static ssize_t read_stream(void *inner, char *to, size_t size) {
    return fails(FILES) ? -1 : read(fileno(inner), to, size);
}

static ssize_t write_stream(void *inner, const char *from, size_t size) {
    return proa_max(write(fileno(inner), from, fails(FILES) ? size / 2 : size), 0);
}

static int seek_stream(void *inner, off64_t *offset, int from) {
    return (*offset = lseek(fileno(inner), *offset, from)) < 0 ? -1 : 0;
}

static int close_stream(void *inner) {
    return fclose(inner) || fails(FILES) ? EOF : 0;
}

REPLACE(FILE *, fopen, (const char *path, const char *mode)) {
    FILE *inner = fails(FILES) ? NULL : ORIGINAL(fopen)(path, mode);
    if (!inner) return NULL;
    is_exempt = true; /* the file exists now */
    FILE *stream = fopencookie(
        inner, mode, (cookie_io_functions_t){read_stream, write_stream, seek_stream, close_stream});
    stream->_fileno = fileno(inner);
    is_exempt = false;
    return stream;
}

/* The names that these have under _FILE_OFFSET_BITS=64. */
#define ALSO_64(name)                                                                              \
    PROA_API __typeof__(replaced_##name) replaced_##name##64 __asm__(#name "64")                   \
        __attribute__((alias(#name)))
ALSO_64(mmap);
ALSO_64(open);
ALSO_64(fstat);
ALSO_64(pread);
ALSO_64(scandir);
ALSO_64(fopen);

/* ---- Threads ---- */

REPLACE(int, pthread_create,
        (pthread_t * thread, const pthread_attr_t *options, void *(*work)(void *), void *user)) {
    return fails(THREADS) ? EAGAIN : start_thread(thread, options, work, user);
}

/* AddressSanitizer calls this as a thread starts, and cannot do without it. */
REPLACE(int, pthread_getattr_np, (pthread_t thread, pthread_attr_t *out)) {
    is_exempt = true;
    int result = ORIGINAL(pthread_getattr_np)(thread, out);
    is_exempt = false;
    return result;
}

/* ---- Holdings ---- */

static int count_entries(const char *path) {
    DIR *folder = opendir(path);
    EXPECT(folder, "%s cannot be listed", path);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) count += *entry->d_name != '.';
    closedir(folder);
    return count;
}

holdings current_holdings(void) {
    int descriptors = count_entries("/proc/self/fd") - 1,
        threads = count_entries("/proc/self/task");
    return (holdings){(int64_t)allocated_bytes(), pages, descriptors, threads};
}

void expect_holdings(holdings wanted) {
    holdings now = current_holdings();
    EXPECT(now.heap == wanted.heap && now.mapped == wanted.mapped &&
               now.descriptors == wanted.descriptors && now.threads == wanted.threads,
           "it leaked %" PRId64 " on the heap, %" PRId64 " pages, %d descriptors and %d threads",
           now.heap - wanted.heap, now.mapped - wanted.mapped, now.descriptors - wanted.descriptors,
           now.threads - wanted.threads);
}
