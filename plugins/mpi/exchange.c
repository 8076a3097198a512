/* MPI only moves bytes here, since it has no 16-bit floats and promises no order for its sums. To
 * reduce, each rank collects its own part from all the others and combines them, which sends as few
 * bytes as a ring does and rounds once. All calls are nonblocking, so that a wait can be given up.
 */
#include "group.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    ROOM = 2 << 20, /* for all the ranks' pieces, which then stay in the cache */
    SMALLEST_PIECE = 64 << 10,
    FEW_BYTES = 32 << 10, /* in all the ranks' parts; these cost less than a second round */
    LARGEST_CALL = 1 << 30,
    BUSY_NS = 200000,
    LONGEST_NAP_NS = 1000000
};

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

bool make_room(group *g) {
    size_t ranks = (size_t)g->job.size;
    g->piece_bytes = (ROOM / ranks + SMALLEST_PIECE - 1) / SMALLEST_PIECE * SMALLEST_PIECE;
    return (g->pieces = malloc(ranks * g->piece_bytes));
}

/* ---- Waiting ---- */

static int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* `status` is that of the call that made the request. The longer a rank has waited the longer it
 * naps, so one that is idle leaves its CPU to others, and one that is not loses little. */
static bool finish(group *g, int status, MPI_Request *request) {
    int is_done = 0;
    for (int64_t start = now_ns(); succeeded(status) && !is_done && !g->is_lost;) {
        status = MPI_Test(request, &is_done, MPI_STATUS_IGNORE);
        int64_t waited = now_ns() - start;
        struct timespec nap = {.tv_nsec = (long)least((size_t)waited / 16, LONGEST_NAP_NS)};
        if (!is_done && waited > BUSY_NS) nanosleep(&nap, NULL);
    }
    return is_done && status == MPI_SUCCESS;
}

/* ---- Moving ---- */

static bool broadcast(group *g, const proa_exchange *x) {
    if (g->job.rank == x->root && x->to != x->from) memcpy(x->to, x->from, x->count);
    MPI_Request request;
    bool is_ok = true;
    for (size_t at = 0; is_ok && at < x->count; at += LARGEST_CALL) {
        int bytes = (int)least(x->count - at, LARGEST_CALL);
        is_ok =
            finish(g, MPI_Ibcast((char *)x->to + at, bytes, MPI_BYTE, x->root, g->comm, &request),
                   &request);
    }
    return is_ok;
}

/* A type for the first `bytes` of each of the ranks' parts, which lie `stride` apart. With it no
 * count or offset need fit an int. */
static bool describe_parts(size_t bytes, size_t stride, MPI_Datatype *out_type) {
    MPI_Datatype run;
    return succeeded(MPI_Type_contiguous((int)bytes, MPI_BYTE, &run)) &&
           succeeded(MPI_Type_create_resized(run, 0, (MPI_Aint)stride, out_type)) &&
           succeeded(MPI_Type_free(&run)) && succeeded(MPI_Type_commit(out_type));
}

/* `from` may be MPI_IN_PLACE. */
static bool gather_piece(group *g, const void *from, void *to, size_t bytes, size_t stride) {
    MPI_Request request;
    MPI_Datatype type = MPI_BYTE;
    bool is_packed = bytes == stride;
    if (!is_packed && !describe_parts(bytes, stride, &type)) return false;
    int status = MPI_Iallgather(from, (int)bytes, MPI_BYTE, to, is_packed ? (int)bytes : 1, type,
                                g->comm, &request);
    return finish(g, status, &request) && (is_packed || succeeded(MPI_Type_free(&type)));
}

static bool all_gather(group *g, const proa_exchange *x) {
    bool is_ok = true;
    for (size_t at = 0; is_ok && at < x->count; at += g->piece_bytes)
        is_ok = gather_piece(g, (const char *)x->from + at, (char *)x->to + at,
                             least(x->count - at, g->piece_bytes), x->count);
    return is_ok;
}

/* ---- Combining ---- */

static size_t element_size(proa_dtype dtype) {
    if (dtype == PROA_F16 || dtype == PROA_BF16) return 2;
    return dtype == PROA_F32 || dtype == PROA_I32 ? 4 : 8;
}

static void combine_pieces(const group *g, proa_exchange x, void *to, size_t bytes) {
    x.from = g->pieces;
    x.to = to;
    x.count = bytes / element_size(x.dtype);
    proa->combine(&x, g->job.size);
}

/* Each rank combines `bytes` from the start of its own part. */
static bool reduce_piece(group *g, const proa_exchange *x, const void *from, void *to, size_t bytes,
                         size_t stride) {
    MPI_Request request;
    MPI_Datatype type;
    if (!describe_parts(bytes, stride, &type)) return false;
    int status = MPI_Ialltoall(from, 1, type, g->pieces, (int)bytes, MPI_BYTE, g->comm, &request);
    if (!finish(g, status, &request)) return false;
    combine_pieces(g, *x, to, bytes);
    return succeeded(MPI_Type_free(&type));
}

static bool reduce_scatter(group *g, const proa_exchange *x) {
    size_t part = x->count * element_size(x->dtype);
    bool is_ok = true;
    for (size_t at = 0; is_ok && at < part; at += g->piece_bytes)
        is_ok = reduce_piece(g, x, (const char *)x->from + at, (char *)x->to + at,
                             least(part - at, g->piece_bytes), part);
    return is_ok;
}

/* The ranks share out the work, except for a remainder or a few bytes, which each combines. */
static bool all_reduce(group *g, const proa_exchange *x) {
    size_t size = element_size(x->dtype), ranks = (size_t)g->job.size, left = x->count * size;
    const char *from = x->from;
    char *to = x->to;
    while (left * ranks > FEW_BYTES && left >= ranks * size) {
        size_t piece = least(left / size / ranks * size, g->piece_bytes);
        if (!reduce_piece(g, x, from, to + (size_t)g->job.rank * piece, piece, piece) ||
            !gather_piece(g, MPI_IN_PLACE, to, piece, piece))
            return false;
        from += ranks * piece, to += ranks * piece, left -= ranks * piece;
    }
    if (!left) return true;
    if (!gather_piece(g, from, g->pieces, left, left)) return false;
    combine_pieces(g, *x, to, left);
    return true;
}

proa_code exchange(void *handle, void *stream, const proa_exchange *x, proa_error *error) {
    static bool (*const collectives[])(group *, const proa_exchange *) = {
        [PROA_ALL_REDUCE] = all_reduce,
        [PROA_REDUCE_SCATTER] = reduce_scatter,
        [PROA_ALL_GATHER] = all_gather,
        [PROA_BROADCAST] = broadcast};
    (void)stream;
    group *g = handle;
    if (!g->is_lost && collectives[x->collective](g, x)) return PROA_OK;
    return report_loss(error);
}
