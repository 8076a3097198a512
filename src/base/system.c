#include "base/system.h"

#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20 };

static bool is_mapped(size_t bytes) {
#ifdef PROA_SANITIZED /* the sanitizers know the bounds of what malloc gives, and no others */
    (void)bytes;
    return false;
#else
    return bytes >= HUGE_PAGE;
#endif
}

static size_t whole_pages(size_t bytes) {
    return (size_t)proa_round_up((int64_t)bytes, sysconf(_SC_PAGESIZE));
}

void *proa_memory_allocate(size_t bytes) {
    if (bytes > SIZE_MAX / 4) return NULL;
    if (!is_mapped(bytes)) {
        void *memory;
        return posix_memalign(&memory, PROA_CACHE_LINE, bytes ? bytes : 1) ? NULL : memory;
    }
    bytes = whole_pages(bytes);
    char *mapping =
        mmap(NULL, bytes + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED) return NULL;
    size_t lead = -(uintptr_t)mapping % HUGE_PAGE;
    if (lead) munmap(mapping, lead);
    munmap(mapping + lead + bytes, HUGE_PAGE - lead);
    madvise(mapping + lead, bytes, MADV_HUGEPAGE);
    return mapping + lead;
}

void proa_memory_release(void *memory, size_t bytes) {
    if (memory && is_mapped(bytes))
        munmap(memory, whole_pages(bytes));
    else
        free(memory);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void watch_for_forks(void) {
    pthread_atfork(take_lock, proa_unlock, proa_unlock);
}

void proa_lock(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_for_forks);
    take_lock();
}

void proa_unlock(void) {
    pthread_mutex_unlock(&lock);
}

void proa_sleep_ms(int ms) {
    nanosleep(&(struct timespec){ms / 1000, ms % 1000 * 1000000L}, NULL);
}

/* The number that is `index`th in one of the kernel's files, or 0 if there is none (or it is
 * "max"). */
static int64_t read_number(const char *path, int index) {
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    char line[64], *next = fgets(line, sizeof line, file);
    fclose(file);
    int64_t number = 0;
    for (int i = 0; next && i <= index; i++) number = strtoll(next, &next, 10);
    return number;
}

/* 0 if the system does not say. */
static int64_t second_level_bytes(void) {
#ifdef _SC_LEVEL2_CACHE_SIZE /* glibc has it, but knows the answer on x86 alone */
    long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (bytes > 0) return bytes;
#endif
    return 1024 * read_number("/sys/devices/system/cpu/cpu0/cache/index2/size", 0);
}

int64_t proa_cache_bytes(void) {
    enum { SMALLEST = 256 << 10, USUAL = 512 << 10, LARGEST = 2 << 20 /* that is not shared */ };
    static _Atomic int64_t known; /* asking can take a millisecond in a virtual machine */
    if (known) return known;
    int64_t bytes = second_level_bytes();
    known = bytes ? proa_limit(bytes, SMALLEST, LARGEST) : USUAL;
    return known;
}

const char *proa_environment(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static int64_t read_cgroup(const char *group, const char *name, int index) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/sys/fs/cgroup%s/%s", group, name);
    return read_number(path, index);
}

static int64_t cap_by_quota(int64_t cpus, int64_t quota, int64_t period) {
    return quota > 0 && period > 0 ? proa_min(cpus, proa_ceil_div(quota, period)) : cpus;
}

static int64_t cap_by_cgroups(int64_t cpus) {
    cpus = cap_by_quota(cpus, read_cgroup("/cpu", "cpu.cfs_quota_us", 0),
                        read_cgroup("/cpu", "cpu.cfs_period_us", 0));
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file) return cpus;
    for (char line[1024]; fgets(line, sizeof line, file);) {
        if (strncmp(line, "0::", 3) != 0) continue;
        char *group = line + 3;
        /* In version 2, the quota of each ancestor binds too. */
        for (char *end = strchr(group, '\n'); end; end = strrchr(group, '/')) {
            *end = '\0';
            cpus = cap_by_quota(cpus, read_cgroup(group, "cpu.max", 0),
                                read_cgroup(group, "cpu.max", 1));
        }
    }
    fclose(file);
    return cpus;
}

int proa_default_threads(void) {
    cpu_set_t allowed;
    int64_t cpus = sched_getaffinity(0, sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN)
                                                                  : CPU_COUNT(&allowed);
    return (int)proa_limit(cap_by_cgroups(cpus), 1, PROA_MAX_THREADS);
}
