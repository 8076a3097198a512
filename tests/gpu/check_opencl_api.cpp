// Compiles only if proa's declarations of OpenCL agree with Khronos's header for version 1.2.
#include "abi.hpp"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include "backend/gpu/host/opencl_api.h"

#define FUNCTION(result, name, ...) CHECK_FUNCTION("cl" #name, cl##name, result, __VA_ARGS__)
#define CONSTANT(name, value) static_assert(CL_##name == (value), #name);

PROA_CL_FUNCTIONS(FUNCTION)
PROA_CL_CONSTANTS(CONSTANT)
