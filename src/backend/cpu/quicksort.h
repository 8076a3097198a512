/* Sorting signed integers of 4 or 8 bytes. */
#ifndef PROA_BACKEND_CPU_QUICKSORT_H
#define PROA_BACKEND_CPU_QUICKSORT_H

#include "backend/cpu/isa.h"

/* `spare` has room for as many keys again. */
void proa_sort_keys(const proa_isa *isa, bool is_wide, int64_t count, void *keys, void *spare,
                    int threads);

#endif
