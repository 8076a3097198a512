#include "backend/cpu/work.h"

#include "base/float_mode.h"
#include "graph/run.h"

/* Below this, handing work to another core costs more than it saves. */
enum { CYCLES_PER_THREAD = 8000 };

/* With this many tasks each, one more or less hardly matters. */
enum { PLENTY_PER_THREAD = 8 };

int proa_threads_for(const proa_launch *launch, double cycles) {
    double useful = cycles / CYCLES_PER_THREAD;
    return useful >= launch->threads ? launch->threads : useful < 1 ? 1 : (int)useful;
}

typedef struct timed_tasks {
    const proa_launch *launch;
    proa_task *task;
    void *user;
    int64_t first;
} timed_tasks;

static void run_if_in_time(void *user, int64_t index, int seat) {
    const timed_tasks *t = user;
    if (!proa_launch_is_late(t->launch)) t->task(t->user, t->first + index, seat);
}

void proa_parallel_in_time(const proa_launch *launch, int threads, int64_t count, proa_task *task,
                           void *user) {
    enum { AT_ONCE = 1 << 16 }; /* even to leave out billions would take long */
    if (!launch->run || !launch->run->budget.deadline_ns) {
        proa_parallel_for(threads, count, task, user);
        return;
    }
    timed_tasks t = {launch, task, user};
    for (; t.first < count && !proa_launch_is_late(launch); t.first += AT_ONCE)
        proa_parallel_for(threads, proa_min(count - t.first, AT_ONCE), run_if_in_time, &t);
}

void proa_parallel_sums(const proa_launch *launch, int threads, int64_t count, proa_task *task,
                        void *user) {
    proa_float_mode mode = proa_get_float_mode();
    proa_set_float_mode(mode | PROA_FLUSH_SUBNORMALS);
    proa_parallel_in_time(launch, threads, count, task, user);
    proa_set_float_mode(mode);
}

static int64_t granules(const proa_cut *cut) {
    return proa_ceil_div(cut->length, cut->granule);
}

proa_cut proa_cut_at_most(int64_t length, int64_t granule, int64_t longest) {
    proa_cut cut = {length, granule, 1};
    cut.pieces =
        proa_max(1, proa_ceil_div(granules(&cut), proa_ceil_div(proa_max(longest, 1), granule)));
    return cut;
}

void proa_cut_for_threads(proa_cut *cut, int64_t others, int threads) {
    while (cut->pieces < granules(cut) && cut->pieces * others % threads &&
           cut->pieces * others < (int64_t)PLENTY_PER_THREAD * threads)
        cut->pieces++;
}

int64_t proa_longest_piece(const proa_cut *cut) {
    return proa_min(cut->length, proa_ceil_div(granules(cut), cut->pieces) * cut->granule);
}

proa_range proa_piece(const proa_cut *cut, int64_t index) {
    int64_t each = granules(cut) / cut->pieces, spare = granules(cut) % cut->pieces;
    /* The spare granules are spread evenly, so that any run of pieces has its share of them. */
    int64_t first = (index * each + index * spare / cut->pieces) * cut->granule;
    int64_t end = ((index + 1) * each + (index + 1) * spare / cut->pieces) * cut->granule;
    return (proa_range){first, proa_min(end, cut->length) - first};
}
