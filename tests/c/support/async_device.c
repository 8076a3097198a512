/* Semaphores join the threads, since a lock that they shared would hide races from ThreadSanitizer.
 */
#include "support/async_device.h"

#include "device/plugins.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { SCRATCH = 64, MOST_STEPS = 4096 };

/* A point in a stream. */
typedef struct mark {
    sem_t is_reached;
    history history;
    struct mark *earlier;
} mark;

typedef struct event {
    mark *latest;
} event;

typedef struct job {
    enum { LAUNCH, FAIL, COPY, REACH, AWAIT, STOP } kind;
    long delay_ns;
    fake_device *fake;
    mark *mark;
    proa_direction direction;
    void *to;
    const void *from;
    size_t bytes;
    proa_launch launch;
    async_work *work;
    void *user;
    struct job *next;
} job;

typedef struct stream {
    int agent;
    pthread_t thread;
    sem_t queued;
    job *done, *last; /* the first is the thread's, and the second the host's */
    event idle;
} stream;

/* ---- Work ---- */

static void await(mark *m) {
    while (sem_wait(&m->is_reached)) continue;
    sem_post(&m->is_reached);
}

static void perform(const job *j) {
    if (j->delay_ns) nanosleep(&(struct timespec){.tv_nsec = j->delay_ns}, NULL);
    if (j->kind == LAUNCH) j->work(&j->launch, j->user);
    if (j->kind == FAIL) (proa_the_host.fail)(&j->launch, PROA_DEVICE_ERROR, "it is on fire");
    if (j->kind == COPY)
        fake_driver.copy(j->fake, NULL, j->direction, j->to, j->from, j->bytes, NULL);
    if (j->kind == REACH) sem_post(&j->mark->is_reached);
    if (j->kind == AWAIT) await(j->mark);
    free((void *)j->launch.operands);
}

static void *serve(void *argument) {
    stream *s = argument;
    do {
        while (sem_wait(&s->queued)) continue;
        job *next = s->done->next;
        free(s->done);
        perform(s->done = next);
    } while (s->done->kind != STOP);
    free(s->done);
    return NULL;
}

static void queue(async_device *d, stream *s, job j) {
    j.fake = d->fake;
    if (!s || d->is_immediate) {
        perform(&j);
        return;
    }
    if (j.kind <= COPY)
        j.delay_ns =
            d->delay_ns ? d->delay_ns : one_in(&d->rng, 4) * random_int(&d->rng, 1, 200000);
    job *kept = memcpy(poisoned(sizeof j), &j, sizeof j);
    s->last->next = kept;
    s->last = kept;
    sem_post(&s->queued);
}

/* ---- The driver ---- */

static proa_code try_luck(async_device *d, proa_error *error) {
    if (!d->calls_to_failure || --d->calls_to_failure) return PROA_OK;
    return proa_fail(PROA_ERROR_OR_SPARE(error), PROA_DEVICE_ERROR, "it is on fire");
}

static int agent_of(const stream *s) {
    return s ? s->agent : HOST_AGENT;
}

static void *allocate(void *device, size_t bytes) {
    async_device *d = device;
    return try_luck(d, NULL) ? NULL : fake_driver.allocate(d->fake, bytes);
}

static void release(void *device, void *memory, size_t bytes) {
    async_device *d = device;
    note_bytes(&d->finder, HOST_AGENT, memory, bytes, true);
    fake_driver.release(d->fake, memory, bytes);
}

static proa_code copy(void *device, void *s, proa_direction direction, void *to, const void *from,
                      size_t bytes, proa_error *error) {
    async_device *d = device;
    PROA_TRY(try_luck(d, error));
    note_bytes(&d->finder, agent_of(s), from, bytes, false);
    note_bytes(&d->finder, agent_of(s), to, bytes, true);
    queue(d, s, (job){COPY, .direction = direction, .to = to, .from = from, .bytes = bytes});
    return PROA_OK;
}

static void set_mark(async_device *d, stream *s, event *e) {
    mark *m = poisoned(sizeof *m);
    *m = (mark){.history = history_of(&d->finder, s->agent), .earlier = e->latest};
    sem_init(&m->is_reached, false, 0);
    queue(d, s, (job){REACH, .mark = e->latest = m});
}

static void wait_for_mark(async_device *d, stream *s, const event *e) {
    if (!e->latest) return;
    learn(&d->finder, agent_of(s), &e->latest->history);
    queue(d, s, (job){AWAIT, .mark = e->latest});
}

static void free_marks(event *e) {
    for (mark *earlier; e->latest; e->latest = earlier) {
        earlier = e->latest->earlier;
        sem_destroy(&e->latest->is_reached);
        free(e->latest);
    }
}

static proa_code create_stream(void *device, void **out_stream, proa_error *error) {
    async_device *d = device;
    PROA_TRY(try_luck(d, error));
    stream *s = *out_stream = poisoned(sizeof *s);
    *s = (stream){.agent = __builtin_ctz(~(d->agents | 1U << HOST_AGENT))};
    EXPECT(s->agent < MOST_AGENTS, "there are too many streams");
    d->agents |= 1U << s->agent;
    if (d->is_immediate) return PROA_OK;
    s->done = s->last = poisoned(sizeof(job));
    sem_init(&s->queued, false, 0);
    EXPECT(!pthread_create(&s->thread, NULL, serve, s), "there is no thread for a stream");
    return PROA_OK;
}

static void destroy_stream(void *device, void *handle) {
    async_device *d = device;
    stream *s = handle;
    learn(&d->finder, HOST_AGENT, &d->finder.agents[s->agent]);
    if (s->last) {
        queue(d, s, (job){STOP});
        pthread_join(s->thread, NULL);
        sem_destroy(&s->queued);
    }
    d->agents &= ~(1U << s->agent);
    free_marks(&s->idle);
    free(s);
}

static proa_code synchronize(void *device, void *handle, proa_error *error) {
    stream *s = handle;
    set_mark(device, s, &s->idle);
    wait_for_mark(device, NULL, &s->idle);
    return try_luck(device, error);
}

static proa_code create_event(void *device, void **out_event, proa_error *error) {
    PROA_TRY(try_luck(device, error));
    *out_event = calloc(1, sizeof(event));
    ((async_device *)device)->events++;
    return PROA_OK;
}

static void destroy_event(void *device, void *e) {
    ((async_device *)device)->events--;
    free_marks(e);
    free(e);
}

static proa_code record(void *device, void *s, void *e, proa_error *error) {
    PROA_TRY(try_luck(device, error));
    set_mark(device, s, e);
    return PROA_OK;
}

static proa_code wait_for_event(void *device, void *s, void *e, proa_error *error) {
    PROA_TRY(try_luck(device, error));
    wait_for_mark(device, s, e);
    return PROA_OK;
}

/* ---- Kernels ---- */

static size_t scratch_size(const proa_launch *launch) {
    (void)launch;
    return SCRATCH;
}

void async_launch(const proa_launch *launch, async_work *work, void *user) {
    async_device *d = launch->device;
    note_launch(&d->finder, agent_of(launch->stream), launch);
    job j = {try_luck(d, NULL) ? FAIL : LAUNCH, .launch = *launch, .work = work, .user = user};
    size_t size = (size_t)(launch->operand_count + launch->result_count) * sizeof(proa_array);
    j.launch.operands = memcpy(poisoned(size), launch->operands, size);
    j.launch.results = j.launch.operands + launch->operand_count;
    j.launch.device = d->fake;
    queue(d, launch->stream, j);
}

static void run_kernel(const proa_launch *launch, void *unused) {
    (void)unused;
    memset(fake_memory(launch->scratch), 0, SCRATCH);
    fake_run(launch);
}

static void run_later(const proa_launch *launch) {
    async_device *d = launch->device;
    note_bytes(&d->finder, agent_of(launch->stream), launch->scratch, SCRATCH, true);
    async_launch(launch, run_kernel, NULL);
}

/* The host's kernels, each with its `run` replaced. */
static struct {
    async_device *device;
    const proa_step *steps;
    const proa_kernel *originals[MOST_STEPS];
    proa_kernel stand_ins[MOST_STEPS];
} host;

static void run_on_host(const proa_launch *launch) {
    int index = 0;
    while (host.steps[index].node != launch->node) index++;
    note_launch(&host.device->finder, HOST_AGENT, launch);
    host.originals[index]->run(launch);
}

trial *trial_on_async(const recipe *r, async_device *device) {
    trial *t = trial_on_fake(r, device->fake);
    host.device = device;
    host.steps = t->plan.steps;
    for (int i = 0; i < t->plan.step_count; i++) {
        proa_step *step = &t->plan.steps[i];
        if (!step->kernel || step->side != PROA_HOST) continue;
        EXPECT(i < MOST_STEPS, "there are too many steps");
        host.stand_ins[i] = *(host.originals[i] = step->kernel);
        host.stand_ins[i].run = run_on_host;
        step->kernel = &host.stand_ins[i];
    }
    return t;
}

async_device *make_async(fake_device *fake, int seed) {
    async_device *d = poisoned(sizeof *d);
    *d = (async_device){fake, .rng = {(uint64_t)seed}};
    fake->device.context = d;
    fake->device.traits.is_asynchronous = true;
    fake->device.driver = (proa_driver){sizeof(proa_driver),
                                        fake_driver.name,
                                        .allocate = allocate,
                                        .release = release,
                                        .copy = copy,
                                        .create_stream = create_stream,
                                        .destroy_stream = destroy_stream,
                                        .synchronize = synchronize,
                                        .create_event = create_event,
                                        .destroy_event = destroy_event,
                                        .record = record,
                                        .wait = wait_for_event};
    for (int i = 0; fake->rows[i]; i++) {
        fake->kernels[i].scratch_size = scratch_size;
        fake->kernels[i].run = run_later;
    }
    return d;
}

void async_free(async_device *device) {
    EXPECT(!device->agents && !device->events, "streams or events are left on the device");
    fake_free(device->fake);
    free(device->finder.pending);
    free(device);
}
