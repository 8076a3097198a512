/* An entry is the compiler's identity and the key, each with its zero, then the binary and its
 * hash. The file's name is only a hash of the first two, so they are compared too. */
#include "backend/gpu/host/cache.h"

#include "base/cache.h"
#include "base/draft.h"
#include "base/file.h"
#include "base/fnv.h"
#include "base/system.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEFAULT_MEGABYTES = 512 };

static const char suffix[] = ".kernel";

static int64_t limit_in_bytes(void) {
    const char *given = proa_environment("PROA_KERNEL_CACHE_MB");
    char *end;
    int64_t megabytes = given ? strtoll(given, &end, 10) : -1;
    return (megabytes < 0 || *end ? DEFAULT_MEGABYTES : proa_min(megabytes, INT32_MAX)) << 20;
}

/* NULL if there is no cache. */
static const char *find_folder(proa_heap *heap) {
    return limit_in_bytes() ? proa_cache_path(heap, "kernels") : NULL;
}

static const char *find_entry(proa_heap *heap, const char *folder, const proa_compiler *compiler,
                              const char *key) {
    uint64_t hash = proa_fnv(0, compiler->identity, strlen(compiler->identity) + 1);
    hash = proa_fnv(hash, key, strlen(key));
    return folder ? proa_heap_printf(heap, "%s/%016" PRIx64 "%s", folder, hash, suffix) : NULL;
}

static bool unpack(const proa_file *file, const char *identity, const char *key,
                   proa_gpu_binary *binary) {
    uint64_t hash;
    size_t key_at = strlen(identity) + 1, binary_at = key_at + strlen(key) + 1;
    if (file->size <= binary_at + sizeof hash || memcmp(file->data, identity, key_at) != 0 ||
        memcmp(file->data + key_at, key, binary_at - key_at) != 0)
        return false;
    size_t size = file->size - binary_at - sizeof hash;
    memcpy(&hash, file->data + binary_at + size, sizeof hash);
    if (hash != proa_fnv(0, file->data + binary_at, size)) return false;
    return proa_gpu_binary_allocate(binary, size) &&
           memcpy(binary->data, file->data + binary_at, size);
}

bool proa_cache_read(const proa_compiler *compiler, const char *key, proa_gpu_binary *out_binary) {
    proa_heap heap = {0};
    proa_file file = {0};
    proa_error ignored;
    const char *path = find_entry(&heap, find_folder(&heap), compiler, key);
    bool is_found = path && !proa_file_open(&file, path, &ignored) &&
                    unpack(&file, compiler->identity, key, out_binary);
    if (is_found) utimensat(AT_FDCWD, path, NULL, 0);
    proa_file_close(&file);
    proa_heap_free(&heap);
    return is_found;
}

void proa_cache_write(const proa_compiler *compiler, const char *key,
                      const proa_gpu_binary *binary) {
    proa_heap heap = {0};
    proa_draft draft;
    proa_error ignored;
    const char *folder = find_folder(&heap), *path = find_entry(&heap, folder, compiler, key);
    if (path && !proa_folder_make(folder, &ignored) && !proa_draft_open(&draft, path, &ignored)) {
        uint64_t hash = proa_fnv(0, binary->data, binary->size);
        fwrite(compiler->identity, 1, strlen(compiler->identity) + 1, draft.stream);
        fwrite(key, 1, strlen(key) + 1, draft.stream);
        fwrite(binary->data, 1, binary->size, draft.stream);
        fwrite(&hash, 1, sizeof hash, draft.stream);
        proa_draft_publish(&draft, &ignored);
    }
    proa_heap_free(&heap);
}

typedef struct entry {
    const char *path;
    int64_t used_ns, size;
} entry;

static int newest_first(const void *a, const void *b) {
    int64_t x = ((const entry *)a)->used_ns, y = ((const entry *)b)->used_ns;
    return (x < y) - (x > y);
}

/* A draft that a killed process left behind counts too. */
static bool is_ours(const char *name) {
    const char *end = strrchr(name, '.');
    return end && (strcmp(end, suffix) == 0 || strcmp(end, ".part") == 0);
}

static void trim(proa_heap *heap, const char *folder) {
    proa_listing listing;
    if (proa_folder_list(folder, heap, &listing, &(proa_error){PROA_OK})) return;
    entry *entries = PROA_NEW(heap, entry, listing.count);
    if (!entries) return;
    size_t count = 0;
    for (size_t i = 0; i < listing.count; i++) {
        const char *path = proa_heap_printf(heap, "%s/%s", folder, listing.names[i]);
        struct stat status;
        if (!path || !is_ours(listing.names[i]) || lstat(path, &status)) continue;
        int64_t used_ns = (int64_t)status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
        entries[count++] = (entry){path, used_ns, status.st_size};
    }
    qsort(entries, count, sizeof *entries, newest_first);
    int64_t room = limit_in_bytes();
    for (size_t i = 0; i < count; i++)
        if ((room -= entries[i].size) < 0) unlink(entries[i].path);
}

void proa_cache_trim(void) {
    proa_heap heap = {0};
    const char *folder = find_folder(&heap);
    if (folder) trim(&heap, folder);
    proa_heap_free(&heap);
}
