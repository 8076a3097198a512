#include "backend/cpu/grid.h"

void proa_grid_start(proa_grid *grid, const proa_array *result, proa_layout layout) {
    int rank = grid->source_rank = result->rank;
    grid->layout = layout;
    grid->rank = (int)proa_max(rank, 2);
    grid->array_count = 0;
    for (int i = 0; i < grid->rank; i++)
        grid->sizes[i] =
            i < rank ? result->shape[proa_axis_in_memory(layout, rank, rank - 1 - i)] : 1;
    proa_grid_add(grid, result, NULL);
}

int proa_grid_add(proa_grid *grid, const proa_array *array, const uint8_t *stretch) {
    struct proa_grid_array *a = &grid->arrays[grid->array_count];
    int rank = grid->source_rank;
    a->data = array->data;
    a->size = (int64_t)proa_dtype_size(array->dtype);
    for (int i = 0; i < grid->rank; i++) {
        int axis = i < rank ? proa_axis_in_memory(grid->layout, rank, rank - 1 - i) : -1;
        axis -= rank - array->rank;
        bool varies = axis >= 0 && array->shape[axis] != 1;
        a->strides[i] = varies ? array->strides[axis] : 0;
        a->stretch[i] = varies && stretch ? stretch[axis] : 0;
    }
    return grid->array_count++;
}

void proa_grid_add_inputs(proa_grid *grid, const proa_launch *launch) {
    const proa_chain *chain = launch->node->chain;
    grid->launch = launch;
    for (int i = 0; chain && i < chain->input_count; i++)
        proa_grid_add(grid, proa_chain_input(launch, i), chain->stretch[i]);
}

static bool continues(const proa_grid *grid, int inner, int outer) {
    for (const struct proa_grid_array *a = grid->arrays; a < grid->arrays + grid->array_count; a++)
        if (a->stretch[inner] || a->stretch[outer] ||
            a->strides[outer] != a->strides[inner] * grid->sizes[inner])
            return false;
    return true;
}

static void move_axis(proa_grid *grid, int from, int to) {
    grid->sizes[to] = grid->sizes[from];
    for (struct proa_grid_array *a = grid->arrays; a < grid->arrays + grid->array_count; a++) {
        a->strides[to] = a->strides[from];
        a->stretch[to] = a->stretch[from];
    }
}

void proa_grid_finish(proa_grid *grid, bool widen_columns) {
    int last = widen_columns ? 0 : 1;
    for (int axis = last + 1; axis < grid->rank; axis++) {
        if (grid->sizes[axis] == 1) continue;
        if (grid->sizes[last] == 1)
            move_axis(grid, axis, last);
        else if (continues(grid, last, axis))
            grid->sizes[last] *= grid->sizes[axis];
        else
            move_axis(grid, axis, ++last);
    }
    if (last == 0) grid->sizes[++last] = 1;
    grid->rank = last + 1;
    grid->rows = 1;
    for (int axis = 1; axis < grid->rank; axis++) grid->rows *= grid->sizes[axis];
}

proa_run_of_rows proa_grid_run(const proa_grid *grid, int64_t row, int64_t end) {
    proa_run_of_rows run;
    run.count = end - row;
    for (int axis = 1; axis < grid->rank - 1; axis++) {
        run.at[axis] = row % grid->sizes[axis];
        row /= grid->sizes[axis];
    }
    run.at[grid->rank - 1] = row;
    run.count = proa_min(run.count, grid->sizes[1] - run.at[1]);
    return run;
}

void *proa_grid_element(const proa_grid *grid, int array, int64_t row, int64_t column) {
    proa_run_of_rows run = proa_grid_run(grid, row, row + 1);
    const struct proa_grid_array *a = &grid->arrays[array];
    return (char *)proa_grid_row(grid, array, &run, 0) + column * a->strides[0] * a->size;
}

void proa_grid_row_pointers(const proa_grid *grid, int array, proa_range rows, float **pointers) {
    int64_t stride = grid->arrays[array].strides[1];
    for (int64_t row = rows.first, end = row + rows.count; row < end;) {
        proa_run_of_rows run = proa_grid_run(grid, row, end);
        float *first = proa_grid_row(grid, array, &run, 0);
        if (grid->arrays[array].stretch[1])
            for (int64_t i = 0; i < run.count; i++)
                pointers[i] = proa_grid_row(grid, array, &run, i);
        else
            proa_point_along(first, stride, run.count, pointers);
        pointers += run.count;
        row += run.count;
    }
}
