/* The vector width and tile shapes of AVX-512, in code that any machine can run. */
#define ISA wide_isa
#define LANES 16
#define REGISTERS 32

#include "backend/cpu/isa/portable.h"

#include "backend/cpu/micro/table.h"
