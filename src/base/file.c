#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

proa_code proa_fail_errno(const char *path, proa_error *error) {
    proa_code code = errno == ENOMEM ? PROA_NO_MEMORY : PROA_IO_ERROR;
    return proa_fail(error, code, "%s: %s", path, strerror(errno));
}

proa_code proa_blame_memory(proa_code code, proa_error *error) {
    return code && errno == ENOMEM ? proa_fail_memory(error) : code;
}

static proa_code map(proa_file *file, int descriptor, proa_error *error) {
    struct stat status;
    if (fstat(descriptor, &status)) return proa_fail_errno(file->name, error);
    if (!S_ISREG(status.st_mode))
        return proa_fail(error, PROA_IO_ERROR, "%s: this is %s, not a regular file", file->name,
                         S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    size_t size = (size_t)status.st_size;
    const void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    if (data == MAP_FAILED) return proa_fail_errno(file->name, error);
    file->data = data;
    file->size = size;
    uint64_t changed =
        (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec;
    file->stamp = (changed * 1000003 + size) * 1000003 + status.st_ino;
    return PROA_OK;
}

proa_code proa_file_open(proa_file *file, const char *path, proa_error *error) {
    *file = (proa_file){.name = strdup(path)};
    if (!file->name) return proa_fail_memory(error);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* a FIFO would block */
    proa_code code = descriptor < 0 ? proa_fail_errno(path, error) : map(file, descriptor, error);
    if (descriptor >= 0) close(descriptor);
    if (code) proa_file_close(file);
    return code;
}

static bool climbs(const char *path) {
    for (const char *dots = path; (dots = strstr(dots, "..")); dots++)
        if ((dots == path || dots[-1] == '/') && (!dots[2] || dots[2] == '/')) return true;
    return false;
}

/* Both paths are absolute and have no links. */
static bool lies_under(const char *path, const char *folder, size_t length) {
    return !strncmp(path, folder, length) && (path[length] == '/' || length == 1);
}

proa_code proa_file_open_beside(proa_file *file, const char *neighbour, const char *name,
                                proa_error *error) {
    char path[PATH_MAX], real[PATH_MAX], folder[PATH_MAX], target[PATH_MAX];
    const char *slash = strrchr(neighbour, '/');
    int prefix = slash ? (int)(slash + 1 - neighbour) : 0;
    if (*name != '/' && !climbs(name)) {
        if (snprintf(path, sizeof path, "%.*s%s", prefix, neighbour, name) >= PATH_MAX)
            return proa_fail(error, PROA_BAD_MODEL, "a file's name is too long");
        if (!realpath(path, real)) return proa_fail_errno(path, error);
        path[prefix] = '\0';
        if (!realpath(prefix ? path : ".", folder) || !realpath(neighbour, target))
            return proa_fail_errno(neighbour, error);
        if (lies_under(real, folder, strlen(folder)) ||
            lies_under(real, target, (size_t)proa_max(strrchr(target, '/') - target, 1)))
            return proa_file_open(file, real, error);
    }
    return proa_fail(error, PROA_BAD_MODEL, "'%s' is outside the model's folder", name);
}

void proa_file_evict(const proa_file *file, const void *data, size_t size) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), start = (uintptr_t)data - (uintptr_t)file->data;
    if (start >= file->size || size > file->size - start || size < 16 * page) return;
    madvise((void *)(file->data + start - start % page), size, MADV_DONTNEED);
}

void proa_file_close(proa_file *file) {
    if (file->size) munmap((void *)file->data, file->size);
    free(file->name);
    *file = (proa_file){0};
}

const char *proa_path_absolute(proa_heap *heap, const char *path) {
    char *folder = *path == '/' ? NULL : getcwd(NULL, 0);
    if (*path != '/' && !folder && errno == ENOMEM) return NULL;
    const char *whole =
        proa_heap_printf(heap, "%s%s%s", folder ? folder : "", folder ? "/" : "", path);
    free(folder);
    return whole;
}

proa_path_kind proa_path_kind_of(const char *path) {
    struct stat status;
    if (!stat(path, &status) && S_ISDIR(status.st_mode)) return PROA_PATH_FOLDER;
    bool is_absent = lstat(path, &status) && (errno == ENOENT || errno == ENOTDIR);
    return is_absent ? PROA_PATH_NOTHING : PROA_PATH_FILE;
}

bool proa_is_same_file(const char *a, const char *b) {
    struct stat first, second;
    return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

proa_code proa_folder_list(const char *path, proa_heap *heap, proa_listing *listing,
                           proa_error *error) {
    struct dirent **entries;
    int count = scandir(path, &entries, NULL, alphasort);
    if (count < 0) return proa_fail_errno(path, error);
    const char **names = PROA_NEW(heap, const char *, (size_t)count);
    for (int i = 0; i < count; i++) {
        if (names && !(names[i] = proa_heap_printf(heap, "%s", entries[i]->d_name))) names = NULL;
        free(entries[i]);
    }
    free(entries);
    if (!names) return proa_fail_memory(error);
    *listing = (proa_listing){names, (size_t)count};
    return PROA_OK;
}

bool proa_is_system_fault(proa_code code) {
    return code == PROA_NO_MEMORY ||
           (code == PROA_IO_ERROR && (errno == EMFILE || errno == ENFILE || errno == EIO));
}

proa_code proa_file_try_open(proa_file *file, const char *path, proa_error *error) {
    proa_error fault;
    errno = 0;
    proa_code code = proa_file_open(file, path, &fault);
    return proa_is_system_fault(code) ? (*error = fault).code : PROA_OK;
}

proa_code proa_folder_try_list(const char *path, proa_heap *heap, proa_listing *listing,
                               proa_error *error) {
    proa_error fault;
    *listing = (proa_listing){0};
    proa_code code = proa_folder_list(path, heap, listing, &fault);
    return proa_is_system_fault(code) ? (*error = fault).code : PROA_OK;
}

proa_code proa_require_folder_name(const char *path, proa_error *error) {
    return *path ? PROA_OK : proa_fail(error, PROA_BAD_ARGUMENT, "a folder's name is empty");
}

proa_code proa_folder_make(const char *path, proa_error *error) {
    PROA_TRY(proa_require_folder_name(path, error));
    char *folder;
    if (asprintf(&folder, "%s/", path) < 0) return proa_fail_memory(error);
    proa_code code = PROA_OK;
    for (char *slash = folder; !code && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(folder, 0777) && errno != EEXIST) code = proa_fail_errno(folder, error);
        *slash = '/';
    }
    free(folder);
    return code;
}
