/* Whatever the compiler may assume of every CPU: SSE2 on x86-64, and NEON on Arm. */
#define ISA proa_isa_baseline
#define LANES 4
#define REGISTERS 16

#include "backend/cpu/isa/portable.h"

#include "backend/cpu/micro/table.h"
