// Compiles only if proa's declarations of NCCL agree with the vendor's header.
#include "abi.hpp"
#include "backend/gpu/host/nccl_api.h"

#include <cuda.h>
#include <nccl.h>

#define OWN(result, name, symbol, ...) CHECK_FUNCTION(#symbol, symbol, result, __VA_ARGS__)
#define SAME(ours, theirs, value) static_assert(theirs == value);

PROA_NCCL_FUNCTIONS(OWN)
PROA_NCCL_DRIVER_FUNCTIONS(OWN)
PROA_NCCL_DTYPES(SAME)
PROA_NCCL_COMBININGS(SAME)
static_assert(ncclSuccess == 0 && alignof(proa_nccl_id) == alignof(ncclUniqueId));
