#include "exec/courier.h"

#include "base/thread.h"
#include "graph/run.h"

#include <pthread.h>

enum { QUEUE_LENGTH = 64 };

typedef struct parcel {
    const proa_kernel *kernel;
    proa_launch launch;
    proa_array arrays[2];
} parcel;

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    parcel queue[QUEUE_LENGTH];
    int64_t sent, delivered;
    bool is_hired;
} courier;

static void *deliver(void *unused) {
    pthread_mutex_lock(&courier.mutex);
    for (;;) {
        while (courier.delivered == courier.sent)
            pthread_cond_wait(&courier.changed, &courier.mutex);
        const parcel *next = &courier.queue[courier.delivered % QUEUE_LENGTH];
        pthread_mutex_unlock(&courier.mutex);
        if (!next->launch.run->has_failed) next->kernel->run(&next->launch);
        pthread_mutex_lock(&courier.mutex);
        courier.delivered++;
        pthread_cond_broadcast(&courier.changed);
    }
    return unused;
}

static void hire(void) {
    pthread_mutex_init(&courier.mutex, NULL);
    pthread_cond_init(&courier.changed, NULL);
    courier.is_hired = proa_start_thread(deliver, "proa courier");
}

void proa_courier_send(const proa_kernel *kernel, const proa_launch *launch) {
    if (!courier.is_hired) hire();
    if (!courier.is_hired) {
        kernel->run(launch);
        return;
    }
    proa_courier_wait(courier.sent - QUEUE_LENGTH + 1);
    parcel *next = &courier.queue[courier.sent % QUEUE_LENGTH];
    *next = (parcel){kernel, *launch, {*launch->operands, *launch->results}};
    next->launch.operands = next->arrays;
    next->launch.results = next->arrays + 1;
    pthread_mutex_lock(&courier.mutex);
    courier.sent++;
    pthread_cond_broadcast(&courier.changed);
    pthread_mutex_unlock(&courier.mutex);
}

int64_t proa_courier_ticket(void) {
    return courier.sent;
}

void proa_courier_wait(int64_t ticket) {
    if (!courier.is_hired) return;
    pthread_mutex_lock(&courier.mutex);
    while (courier.delivered < ticket) pthread_cond_wait(&courier.changed, &courier.mutex);
    pthread_mutex_unlock(&courier.mutex);
}
