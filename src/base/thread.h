/* Threads that the library starts for itself. */
#ifndef PROA_BASE_THREAD_H
#define PROA_BASE_THREAD_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

/* Nobody joins it, and it gets no signals, which belong to the application's threads. Returns false
 * if the system refuses. */
static inline bool proa_start_thread(void *(*work)(void *), const char *name) {
    enum { LEAST_STACK = 1 << 20 }; /* musl's default is less than a kernel needs */
    pthread_attr_t attributes;
    size_t stack;
    if (pthread_attr_init(&attributes)) return false;
    if (!pthread_attr_getstacksize(&attributes, &stack) && stack < LEAST_STACK)
        pthread_attr_setstacksize(&attributes, LEAST_STACK);
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    bool has_started = !pthread_create(&thread, &attributes, work, NULL);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    if (has_started) pthread_setname_np(thread, name), pthread_detach(thread);
    return has_started;
}

#endif
