/* A job: the processes that mpirun started, each of which is a rank. docs/distributed.md is the
 * guide.
 *
 * A process that was started alone is a job of one rank, and needs no library. A larger job talks
 * through the MPI plug-in, and so it alone opens sockets.
 *
 * Every rank must make the same collectives in the same order, whether by proa_job_exchange or by
 * running a model that has them, and one thread at a time. If ranks differ, or one fails, leaves or
 * falls silent, the call fails on the others with the cause, and so does every later one. */
#ifndef PROA_JOB_H
#define PROA_JOB_H

#include <proa/proa.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct proa_job {
    int rank, size;
    int local_rank, local_size; /* among the ranks of this machine */
    int threads;                /* this rank's share of the machine's CPUs */
    int timeout_s;              /* how long a rank may be silent; from PROA_JOB_TIMEOUT */
} proa_job;

/* The first call waits for all the ranks, and later ones only describe the job. Adding a collective
 * to a graph joins too. It fails if the process is one of several and there is no plug-in. */
PROA_API PROA_NODISCARD proa_code proa_job_join(proa_job *out_job, proa_error *error);

/* Waits until every rank leaves; the process cannot then join again. An exit with status 0 does
 * this by itself, and any other exit ends the whole job. For one rank it does nothing. */
PROA_API PROA_NODISCARD proa_code proa_job_leave(proa_error *error);

/* In place of the next collective: has that fail on the other ranks, with this cause. If they all
 * call this instead, the job goes on. A run of a model with collectives calls it when it fails. */
PROA_API void proa_job_fail(const proa_error *cause);

/* For a program that prints its errors; every rank that gets one must call it. As proa_job_fail,
 * and it calls `tell` on just one of the ranks that share a cause. It returns once all are told,
 * since mpirun ends every rank as soon as one exits with a failure. */
PROA_API void proa_job_tell(const proa_error *cause, void (*tell)(const char *message));

/* With `count` elements in a part, and n ranks:   from      to */
typedef enum proa_collective {
    PROA_ALL_REDUCE,     /*                        a part    all the ranks' parts, combined */
    PROA_REDUCE_SCATTER, /*                        n parts   every rank's part [rank], combined */
    PROA_ALL_GATHER,     /*                        a part    n parts, in the order of the ranks */
    PROA_BROADCAST       /*                        a part    the root's part */
} proa_collective;

/* In the order of Paddle's reduce_type. */
typedef enum proa_combining {
    PROA_COMBINE_SUM,
    PROA_COMBINE_MAX,
    PROA_COMBINE_MIN,
    PROA_COMBINE_PRODUCT
} proa_combining;

/* One collective. Those that combine take float16, bfloat16, float32, float64, int32 and int64, and
 * the others any dtype. For all_reduce and broadcast `to` may be `from`; else they lie apart. */
typedef struct proa_exchange {
    proa_collective collective;
    proa_dtype dtype;
    size_t count;
    const void *from;
    void *to;
    proa_combining combining;
    int root;
} proa_exchange;

/* Makes a collective on host memory, and returns when it is done. With no elements it only waits
 * for the other ranks. */
PROA_API PROA_NODISCARD proa_code proa_job_exchange(const proa_exchange *exchange,
                                                    proa_error *error);

#ifdef __cplusplus
}
#endif
#endif
