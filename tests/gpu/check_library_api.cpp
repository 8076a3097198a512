// Compiles only if proa's declarations of NVIDIA's libraries, or with -DCLBLAST those of CLBlast,
// agree with their headers.
#include "abi.hpp"
#include "backend/gpu/libraries/api.h"

#define FUNCTION(result, name, symbol, ...) CHECK_FUNCTION(#symbol, symbol, result, __VA_ARGS__)
#define CONSTANT(name, value) static_assert(name == (value), #name);

#ifdef CLBLAST
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>

PROA_CLBLAST_FUNCTIONS(FUNCTION)
PROA_CLBLAST_CONSTANTS(CONSTANT)
static_assert(!CLBlastSuccess);
#else
#include <cublas_v2.h>
#include <cudnn.h>
#include <cufft.h>

PROA_CUBLAS_FUNCTIONS(FUNCTION)
PROA_CUDNN_FUNCTIONS(FUNCTION)
PROA_CUFFT_FUNCTIONS(FUNCTION)
PROA_NVIDIA_CONSTANTS(CONSTANT)
static_assert(!CUBLAS_STATUS_SUCCESS && !CUDNN_STATUS_SUCCESS && !CUFFT_SUCCESS);
#endif
