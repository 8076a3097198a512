/* The host's collectives, over MPI.
 *
 *     plugin.c     the entry point
 *     member.c     joining, leaving, and the heartbeat that tells a slow rank from a lost one
 *     exchange.c   the collectives */
#ifndef MPI_GROUP_H
#define MPI_GROUP_H

#include <mpi.h>
#include <proa/plugin.h>
#include <stdatomic.h>

extern const proa_host *proa;

typedef struct group {
    proa_job job;
    MPI_Comm comm;
    atomic_bool is_lost;
    char *pieces; /* room for one from each rank */
    size_t piece_bytes;
} group;

/* ---- member.c ---- */

proa_code join_job(void *device, proa_job *job, void **out_group, proa_error *error);
proa_code leave_job(void *handle, bool is_together, proa_error *error);

/* Takes what an MPI call returned. Returns false, having lost the group, if that is an error. */
bool succeeded(int status);

/* Says why the group is lost. */
proa_code report_loss(proa_error *error);

/* ---- exchange.c ---- */

bool make_room(group *g);
proa_code exchange(void *handle, void *stream, const proa_exchange *x, proa_error *error);

#endif
