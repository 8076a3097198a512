/* usage: sweep all|COUNT [SCENARIO...]
 *
 * Plays each scenario again and again, and fails one more of its calls to the system each time:
 * first that call alone, and then it and all later ones. With a COUNT, only the first call from
 * each stack is failed, for a seeded sample of that many stacks.
 *
 * Trials run in a child, so that a crash is reported and the sweep goes on. */
#include "faults/digest.h"
#include "faults/scenarios.h"
#include "faults/system.h"
#include "support/testing.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <glob.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_CALLS = 1 << 17, STACK_DEPTH = 12, MOST_REPORTS = 6 };

uint32_t digest;
proa_error error;

static const char *const resource_names[] = {"allocation", "file operation", "thread"};

/* What the children share with the parent, about one scenario. */
static struct survey {
    uint32_t answer;
    struct calls {
        atomic_int count;
        uint32_t stacks[MOST_CALLS];
    } calls[RESOURCE_COUNT];
    int next; /* of the trials */
} * survey;

typedef struct trial {
    resource resource;
    int call;
    bool persists;
} trial;

/* ---- Output files ---- */

/* A checkpoint and its curve are meant to outlast a failure. Returns how many others there were. */
static int read_outputs(bool removes) {
    glob_t found = {0};
    glob("out/*", GLOB_PERIOD, NULL, &found);
    int others = 0;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        if (path[strlen(path) - 1] == '.') continue;
        others += !strstr(path, "checkpoint") && !strstr(path, "loss.png");
        if (!removes) continue;
        char bytes[4096];
        FILE *file = fopen(path, "rb");
        digest_text(&digest, path);
        for (size_t size; (size = fread(bytes, 1, sizeof bytes, file));)
            digest_bytes(&digest, bytes, size);
        EXPECT(!fclose(file) && !remove(path), "%s cannot be removed", path);
    }
    globfree(&found);
    return others;
}

/* ---- One trial ---- */

static trial current;
static atomic_int calls_made;
static atomic_bool has_failed;
static const char *spared;

static bool is_spared(void) {
    if (!spared) return false;
    void *stack[STACK_DEPTH];
    Dl_info place;
    for (int depth = backtrace(stack, STACK_DEPTH); depth--;)
        if (dladdr(stack[depth], &place) && place.dli_sname && strstr(spared, place.dli_sname))
            return true;
    return false;
}

static bool is_doomed(resource needed) {
    if (needed != current.resource) return false;
    int call = calls_made++;
    bool fails = (current.persists ? call >= current.call : call == current.call) && !is_spared();
    if (fails) has_failed = true;
    return fails;
}

void accept_failure(proa_code code) {
    should_fail = NULL;
    EXPECT(atomic_exchange(&has_failed, false), "with no fault, it says: %s", error.message);
    EXPECT(code == error.code, "it returned %d for error %d", code, error.code);
    if (current.resource == FILES)
        expect_error(&error, PROA_IO_ERROR, strerror(EIO));
    else
        expect_error(&error, PROA_NO_MEMORY, "memory");
    EXPECT(!read_outputs(false), "it left a file behind, and says: %s", error.message);
}

static uint32_t play(const scenario *s, bool (*judge)(resource)) {
    digest = 0;
    error = (proa_error){PROA_OK};
    should_fail = judge;
    s->play(s);
    should_fail = NULL;
    read_outputs(true);
    return digest;
}

static void run_trial(const scenario *s, trial t) {
    current = t;
    calls_made = 0;
    has_failed = false;
    holdings before = current_holdings();
    EXPECT(play(s, is_doomed) == survey->answer, "the result is wrong");
    if (s->is_first_use)
        EXPECT(play(s, NULL) == survey->answer, "the next result is wrong");
    else
        expect_holdings(before);
}

/* ---- Choosing the trials ---- */

static bool note_call(resource needed) {
    struct calls *calls = &survey->calls[needed];
    int call = calls->count++;
    void *stack[STACK_DEPTH];
    size_t depth = (size_t)backtrace(stack, STACK_DEPTH);
    if (call < MOST_CALLS) digest_bytes(&calls->stacks[call], stack, depth * sizeof *stack);
    return false;
}

static bool is_new_stack(const struct calls *calls, int call) {
    for (int i = call; i--;)
        if (calls->stacks[i] == calls->stacks[call]) return false;
    return true;
}

/* Adds the trials of one resource to `count` others. `most` is 0 for all. */
static int add_trials(resource r, int most, trial *trials, int count) {
    const struct calls *calls = &survey->calls[r];
    EXPECT(calls->count <= MOST_CALLS, "there are %d calls", calls->count);
    static int chosen[MOST_CALLS];
    int found = 0;
    for (int call = 0; call < calls->count; call++)
        if (!most || is_new_stack(calls, call)) chosen[found++] = call;
    for (rng seed = {r}; most && found > most; found--)
        chosen[random_int(&seed, 0, found - 1)] = chosen[found - 1];
    for (int i = 0; i < 2 * found; i++) trials[count++] = (trial){r, chosen[i / 2], i % 2};
    return count;
}

/* ---- Children ---- */

/* Gives 0 in the child, where what is made only once has been made, unless that is the subject. */
static pid_t start_child(const scenario *s) {
    fflush(stdout);
    pid_t child = fork();
    EXPECT(child >= 0, "there is no child");
    if (child) return child;
    alarm(3000);
    read_outputs(true);
    if (!s->is_first_use) play(s, NULL);
    return 0;
}

static bool succeeds(pid_t child) {
    int status;
    return waitpid(child, &status, 0) == child && !status;
}

static void take_survey(const scenario *s) {
    memset(survey, 0, sizeof *survey);
    set_case("%s", s->name);
    pid_t child = start_child(s);
    if (!child) {
        survey->answer = play(s, note_call);
        exit(0);
    }
    EXPECT(succeeds(child) && survey->calls[MEMORY].count, "it fails, or it is not watched");
}

static bool sweep(const scenario *s, int most) {
    static trial trials[RESOURCE_COUNT * 2 * MOST_CALLS];
    spared = s->spared;
    take_survey(s);
    if (s->is_slow) most = (int)proa_ceil_div(most, 10);
    int count = 0, failures = 0;
    for (resource r = 0; r < RESOURCE_COUNT; r++) count = add_trials(r, most, trials, count);
    while (survey->next < count && failures < MOST_REPORTS) {
        pid_t child = start_child(s);
        if (!child) {
            do run_trial(s, trials[survey->next]);
            while (++survey->next < count && !s->is_first_use);
            exit(0);
        }
        if (succeeds(child)) continue;
        trial t = trials[survey->next++];
        printf("FAILED: %s, at %s %d%s\n", s->name, resource_names[t.resource], t.call,
               t.persists ? " and all after it" : "");
        failures++;
    }
    printf("%-18s %5d trials, of %d allocations, %d file operations and %d threads\n", s->name,
           survey->next, survey->calls[MEMORY].count, survey->calls[FILES].count,
           survey->calls[THREADS].count);
    return !failures;
}

static bool is_among(const char *name, char *const *names) {
    while (*names && strcmp(*names, name) != 0) names++;
    return *names;
}

int main(int count, char **arguments) {
    EXPECT(count > 1, "usage: sweep all|COUNT [SCENARIO...]");
    survey = mmap(NULL, sizeof *survey, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    char folder[] = "sweep-XXXXXX";
    EXPECT(survey != MAP_FAILED && mkdtemp(folder) && !chdir(folder) && !mkdir("out", 0777),
           "it cannot start: %s", strerror(errno));
    backtrace(&(void *){NULL}, 1); /* the first opens a library */
    int most = (int)strtol(arguments[1], NULL, 10), played = 0, passed = 0;
    for (const scenario *s = scenarios; s->name; s++) {
        if (count > 2 && !is_among(s->name, arguments + 2)) continue;
        played++;
        passed += sweep(s, most);
    }
    read_outputs(true);
    EXPECT(!rmdir("out") && !chdir("..") && !rmdir(folder), "%s cannot be removed", folder);
    return !played || passed < played;
}
