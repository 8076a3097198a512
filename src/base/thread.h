/* Threads that the library starts for itself. */
#ifndef PROA_BASE_THREAD_H
#define PROA_BASE_THREAD_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* Nobody joins it, and it gets no signals, which belong to the application's threads. Returns false
 * if the system refuses. */
static inline bool proa_start_thread(void *(*work)(void *), const char *name) {
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    bool has_started = !pthread_create(&thread, NULL, work, NULL);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (has_started) pthread_setname_np(thread, name), pthread_detach(thread);
    return has_started;
}

#endif
