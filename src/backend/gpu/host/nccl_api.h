/* As much of NCCL as proa uses. The tests compare it with the vendor's header. */
#ifndef PROA_BACKEND_GPU_HOST_NCCL_API_H
#define PROA_BACKEND_GPU_HOST_NCCL_API_H

#include <stddef.h>

typedef struct proa_nccl_id {
    char bytes[128];
} proa_nccl_id;

/* Ours, NCCL's, and its value. */
#define PROA_NCCL_DTYPES(X)                                                                        \
    X(PROA_U8, ncclUint8, 1)                                                                       \
    X(PROA_I32, ncclInt32, 2)                                                                      \
    X(PROA_I64, ncclInt64, 4)                                                                      \
    X(PROA_F16, ncclFloat16, 6)                                                                    \
    X(PROA_F32, ncclFloat32, 7)                                                                    \
    X(PROA_F64, ncclFloat64, 8)                                                                    \
    X(PROA_BF16, ncclBfloat16, 9)

#define PROA_NCCL_COMBININGS(X)                                                                    \
    X(PROA_COMBINE_SUM, ncclSum, 0)                                                                \
    X(PROA_COMBINE_PRODUCT, ncclProd, 1)                                                           \
    X(PROA_COMBINE_MAX, ncclMax, 2)                                                                \
    X(PROA_COMBINE_MIN, ncclMin, 3)

/* The result, our name, the symbol, and the parameters. */
#define PROA_NCCL_FUNCTIONS(X)                                                                     \
    X(const char *, describe, ncclGetErrorString, int)                                             \
    X(int, make_id, ncclGetUniqueId, proa_nccl_id *)                                               \
    X(int, join, ncclCommInitRank, void **, int, proa_nccl_id, int)                                \
    X(int, leave, ncclCommDestroy, void *)                                                         \
    X(int, abandon, ncclCommAbort, void *)                                                         \
    X(int, get_status, ncclCommGetAsyncError, void *, int *)                                       \
    X(int, all_reduce, ncclAllReduce, const void *, void *, size_t, int, int, void *, void *)      \
    X(int, reduce_scatter, ncclReduceScatter, const void *, void *, size_t, int, int, void *,      \
      void *)                                                                                      \
    X(int, all_gather, ncclAllGather, const void *, void *, size_t, int, void *, void *)           \
    X(int, broadcast, ncclBroadcast, const void *, void *, size_t, int, int, void *, void *)

/* Of the CUDA driver. */
#define PROA_NCCL_DRIVER_FUNCTIONS(X) X(int, call_back, cuLaunchHostFunc, void *, void *, void *)

#endif
