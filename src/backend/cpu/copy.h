/* Copying between any strides. */
#ifndef PROA_BACKEND_CPU_COPY_H
#define PROA_BACKEND_CPU_COPY_H

#include "backend/cpu/work.h"

/* A matrix of elements of `size` bytes, and one of floats. Strides are {row, column}. */
void proa_copy_elements(const proa_isa *isa, int64_t size, int64_t rows, int64_t columns,
                        const char *from, const int64_t from_strides[2], char *to,
                        const int64_t to_strides[2]);
void proa_copy_matrix(const proa_isa *isa, int64_t rows, int64_t columns, const float *from,
                      const int64_t from_strides[2], float *to, const int64_t to_strides[2]);

proa_copier proa_copy_array;

#endif
