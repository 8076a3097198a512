/* What every CPU of its kind has: SSE2 on x86-64, NEON on 64-bit Arm, and elsewhere plain C. */
#define ISA proa_isa_baseline
#define LANES 4

#include <stdbool.h>
#include <stdint.h>

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t integers __attribute__((vector_size(sizeof(vector))));
typedef int64_t wide_integers __attribute__((vector_size(sizeof(vector))));

#if defined(__SSE2__)
#include "backend/cpu/isa/sse2.h"
#elif defined(__aarch64__)
#include "backend/cpu/isa/neon.h"
#else
#define REGISTERS 16
#endif

#include "backend/cpu/isa/portable.h"

#include "backend/cpu/micro/table.h"
