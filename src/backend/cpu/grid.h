/* Arrays that broadcast to one shape, seen as rows and columns. The columns are the axis that is
 * last in memory; the rows count through the others, merged wherever every array allows it. */
#ifndef PROA_BACKEND_CPU_GRID_H
#define PROA_BACKEND_CPU_GRID_H

#include "backend/cpu/work.h"

enum { PROA_MAX_GRID_ARRAYS = PROA_MAX_CHAIN_INPUTS + 3, PROA_GRID_AXES = PROA_MAX_RANK + 2 };

/* Axis 0 is the columns, axis 1 the fastest of the rows' axes, and so on. Both always exist. */
typedef struct proa_grid {
    int rank, array_count;
    int64_t rows, sizes[PROA_GRID_AXES];
    struct proa_grid_array {
        float *data; /* or elements of another size */
        int64_t size;
        int64_t strides[PROA_GRID_AXES];
        uint8_t stretch[PROA_GRID_AXES];
    } arrays[PROA_MAX_GRID_ARRAYS];
    int source_rank;
    proa_layout layout;
    const proa_launch *launch; /* whose chain's inputs it has */
} proa_grid;

/* Takes the shape of `result`, which becomes array 0. */
void proa_grid_start(proa_grid *grid, const proa_array *result, proa_layout layout);
/* Returns the array's index. `stretch` may be NULL. */
int proa_grid_add(proa_grid *grid, const proa_array *array, const uint8_t *stretch);
/* Adds a chain's inputs, which become arrays 1, 2 and so on. */
void proa_grid_add_inputs(proa_grid *grid, const proa_launch *launch);
/* Merges axes. The columns take part only if the caller has no use for them as they are. */
void proa_grid_finish(proa_grid *grid, bool widen_columns);

/* Some rows that differ only along axis 1. */
typedef struct proa_run_of_rows {
    int64_t at[PROA_GRID_AXES], count;
} proa_run_of_rows;

/* The longest run that starts at `row` and stops before `end`. */
proa_run_of_rows proa_grid_run(const proa_grid *grid, int64_t row, int64_t end);

/* The start of a run's row, in an array. */
static inline void *proa_grid_row(const proa_grid *grid, int array, const proa_run_of_rows *run,
                                  int64_t row) {
    const struct proa_grid_array *a = &grid->arrays[array];
    int64_t offset = ((run->at[1] + row) >> a->stretch[1]) * a->strides[1];
    for (int axis = 2; axis < grid->rank; axis++)
        offset += (run->at[axis] >> a->stretch[axis]) * a->strides[axis];
    return (char *)a->data + offset * a->size;
}

void *proa_grid_element(const proa_grid *grid, int array, int64_t row, int64_t column);
void proa_grid_row_pointers(const proa_grid *grid, int array, proa_range rows, float **pointers);

/* pointers[i] = first + i * stride. Compilers store them singly, which a shallow product feels. */
static inline void proa_point_along(float *first, int64_t stride, int64_t count, float **pointers) {
    typedef uint64_t two __attribute__((vector_size(16), aligned(8), may_alias));
    uint64_t step = (uint64_t)stride * sizeof(float);
    two next = (uintptr_t)first + (two){0, step};
    int64_t i = 0;
    for (; sizeof first == sizeof step && i + 4 <= count; i += 4, next += 4 * step)
        *(two *)(pointers + i) = next, *(two *)(pointers + i + 2) = next + 2 * step;
    for (; i < count; i++) pointers[i] = first + i * stride;
}

#endif
