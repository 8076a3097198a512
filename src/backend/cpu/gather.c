/* Gather and scatter. The indices of a block become a list of offsets, and then whole rows move if
 * the indices are the same along them, and single elements if not. */
#include "backend/cpu/blocks.h"
#include "backend/cpu/copy.h"
#include "backend/cpu/kernels.h"
#include "ops/array.h"
#include "ops/indexing.h"
#include "ops/loops.h"

enum { MOST_OFFSETS = 512 };

/* The grid's arrays. The elements picked lie in order in the first, and scattered in the second. */
enum { LISTED, TABLE, FIRST_INDICES };

typedef enum motion { READ, WRITE, ADD_FLOATS } motion;

typedef struct job {
    const proa_launch *launch;
    const proa_array *table;
    proa_grid grid;
    int axis;
    motion motion;
} job;

/* Returns how many of the indices are in range before one is not. */
PROA_INLINE int64_t add_offsets(proa_dtype dtype, const void *indices, int64_t step, int64_t length,
                                int64_t stride, int64_t count, int64_t *offsets) {
    for (int64_t i = 0; i < count; i++) {
        int64_t index = proa_integer_at(dtype, indices, i * step);
        if (index < 0) index += length;
        if ((uint64_t)index >= (uint64_t)length) return i;
        offsets[i] += index * stride;
    }
    return count;
}

/* From the block's corner in the table, along one of the grid's axes. */
static bool find_offsets(const job *j, const proa_block *b, int along, int64_t count,
                         int64_t *offsets) {
    const proa_grid *grid = &j->grid;
    int64_t shared = 0;
    memset(offsets, 0, (size_t)count * sizeof *offsets);
    for (int array = FIRST_INDICES, axis = j->axis; array < grid->array_count; array++, axis++) {
        const void *indices = proa_block_corner(grid, array, b);
        int64_t step = grid->arrays[array].strides[along], wanted = step ? count : 1;
        int64_t length = j->table->shape[axis], stride = j->table->strides[axis];
        int64_t *sums = step ? offsets : &shared;
        bool is_narrow = grid->arrays[array].size == sizeof(int32_t);
        int64_t good = is_narrow
                           ? add_offsets(PROA_I32, indices, step, length, stride, wanted, sums)
                           : add_offsets(PROA_I64, indices, step, length, stride, wanted, sums);
        if (good == wanted) continue;
        proa_fail_index(j->launch,
                        proa_integer_at(is_narrow ? PROA_I32 : PROA_I64, indices, good * step),
                        axis);
        return false;
    }
    int64_t step = grid->arrays[TABLE].strides[along];
    for (int64_t i = 0; i < count; i++) offsets[i] += shared + i * step;
    return true;
}

static void move_row(const job *j, int64_t count, void *listed, void *scattered) {
    const struct proa_grid_array *arrays = j->grid.arrays;
    int64_t step = arrays[LISTED].strides[0], stride = arrays[TABLE].strides[0];
    if (j->motion == READ)
        proa_copy_strided((size_t)arrays->size, count, scattered, stride, listed, step);
    else if (j->motion == WRITE)
        proa_copy_strided((size_t)arrays->size, count, listed, step, scattered, stride);
    else
        for (int64_t i = 0; i < count; i++)
            ((float *)scattered)[i * stride] += ((const float *)listed)[i * step];
}

PROA_INLINE void move_elements(motion way, int64_t size, int64_t count, char *listed, int64_t step,
                               char *table, const int64_t *offsets) {
    for (int64_t i = 0; i < count; i++) {
        void *item = listed + i * step * size, *place = table + offsets[i] * size;
        if (way == ADD_FLOATS && size == sizeof(float))
            *(float *)place += *(float *)item;
        else
            memcpy(way == READ ? item : place, way == READ ? place : item, (size_t)size);
    }
}

static void move_rows(const void *user, const proa_block *b) {
    const job *j = user;
    const struct proa_grid_array *a = &j->grid.arrays[LISTED];
    char *listed = proa_block_corner(&j->grid, LISTED, b),
         *table = proa_block_corner(&j->grid, TABLE, b);
    int64_t offsets[MOST_OFFSETS];
    if (!find_offsets(j, b, 1, b->rows.count, offsets)) return;
    for (int64_t row = 0; row < b->rows.count; row++)
        move_row(j, b->columns.count, listed + row * a->strides[1] * a->size,
                 table + offsets[row] * a->size);
}

static void move_singly(const void *user, const proa_block *block) {
    const job *j = user;
    const struct proa_grid_array *a = &j->grid.arrays[LISTED];
    int64_t offsets[MOST_OFFSETS], end = block->columns.first + block->columns.count;
    proa_block b = *block;
    for (int64_t row = 0; row < b.rows.count; row++, b.rows.at[1]++) {
        for (b.columns.first = block->columns.first; b.columns.first < end;
             b.columns.first += MOST_OFFSETS) {
            char *listed = proa_block_corner(&j->grid, LISTED, &b),
                 *table = proa_block_corner(&j->grid, TABLE, &b);
            int64_t count = proa_min(MOST_OFFSETS, end - b.columns.first), step = a->strides[0];
            if (!find_offsets(j, &b, 0, count, offsets)) return;
            switch (a->size) {
            case 1: move_elements(j->motion, 1, count, listed, step, table, offsets); break;
            case 2: move_elements(j->motion, 2, count, listed, step, table, offsets); break;
            case 4: move_elements(j->motion, 4, count, listed, step, table, offsets); break;
            case 8: move_elements(j->motion, 8, count, listed, step, table, offsets); break;
            default: move_elements(j->motion, 16, count, listed, step, table, offsets); break;
            }
        }
    }
}

/* With one array of indices, and nothing else to step through, they need no list. */
PROA_INLINE void read_directly(const job *j, const proa_block *b, proa_dtype dtype, size_t size) {
    const struct proa_grid_array *arrays = j->grid.arrays;
    const uint64_t length = (uint64_t)j->table->shape[j->axis];
    const int64_t stride = j->table->strides[j->axis] * (int64_t)size, count = b->columns.count;
    char *corners[FIRST_INDICES + 1];
    for (int i = 0; i <= FIRST_INDICES; i++) corners[i] = proa_block_corner(&j->grid, i, b);
    for (int64_t row = 0; row < b->rows.count; row++) {
        char *listed = corners[LISTED] + row * arrays[LISTED].strides[1] * (int64_t)size;
        const char *table = corners[TABLE] + row * arrays[TABLE].strides[1] * (int64_t)size;
        const char *indices = corners[FIRST_INDICES] +
                              row * arrays[FIRST_INDICES].strides[1] * arrays[FIRST_INDICES].size;
        _Pragma("GCC unroll 2") for (int64_t i = 0; i < count; i++) {
            uint64_t index = (uint64_t)proa_integer_at(dtype, indices, i);
            if (__builtin_expect(index >= length, 0) && (index += length) >= length) {
                proa_fail_index(j->launch, proa_integer_at(dtype, indices, i), j->axis);
                return;
            }
            memcpy(listed + (size_t)i * size, table + (int64_t)index * stride, size);
        }
    }
}

PROA_INLINE void read_by(const job *j, const proa_block *b, proa_dtype dtype) {
    switch (j->grid.arrays[LISTED].size) {
    case 1: read_directly(j, b, dtype, 1); break;
    case 2: read_directly(j, b, dtype, 2); break;
    case 4: read_directly(j, b, dtype, 4); break;
    default: read_directly(j, b, dtype, 8); break;
    }
}

static void read_singly(const void *user, const proa_block *b) {
    const job *j = user;
    if (j->grid.arrays[FIRST_INDICES].size == sizeof(int32_t))
        read_by(j, b, PROA_I32);
    else
        read_by(j, b, PROA_I64);
}

static bool can_read_directly(const job *j) {
    const struct proa_grid_array *arrays = j->grid.arrays;
    return j->motion == READ && j->grid.array_count == FIRST_INDICES + 1 &&
           arrays[LISTED].size <= 8 && arrays[LISTED].strides[0] == 1 &&
           arrays[TABLE].strides[0] == 0 && arrays[FIRST_INDICES].strides[0] == 1;
}

static void move(job *j, const proa_picking *picking, const proa_array *listed,
                 proa_layout layout) {
    proa_grid *grid = &j->grid;
    j->axis = picking->axis;
    proa_grid_start(grid, listed, layout);
    proa_grid_add(grid, &picking->rest, NULL);
    for (int i = 0; i < picking->count; i++) proa_grid_add(grid, &picking->indices[i], NULL);
    proa_grid_finish(grid, true);
    bool moves_rows = true;
    for (int array = FIRST_INDICES; array < grid->array_count; array++)
        moves_rows &= !grid->arrays[array].strides[0];

    double cycles = (double)proa_array_count(listed) * (moves_rows ? 0.25 : 3);
    int threads =
        j->motion == READ ? proa_threads_for(j->launch, cycles) : 1; /* updates have an order */
    proa_each_block(j->launch, grid, threads, MOST_OFFSETS, grid->sizes[0],
                    moves_rows             ? move_rows
                    : can_read_directly(j) ? read_singly
                                           : move_singly,
                    j);
}

static bool fits_a_grid(const proa_node *node) {
    return node->operand_count < PROA_MAX_GRID_ARRAYS;
}

static void run_gather(const proa_launch *launch) {
    job j = {launch, launch->operands, .motion = READ};
    proa_picking picking = proa_start_picking(launch, j.table);
    move(&j, &picking, launch->results, launch->node->results[0]->type.layout);
}

static bool accepts_scatter(const proa_node *node) {
    int64_t update = node->attrs.pick.update;
    return fits_a_grid(node) &&
           (update == PROA_UPDATE_SET ||
            (update == PROA_UPDATE_ADD && node->results[0]->type.dtype == PROA_F32));
}

static void run_scatter(const proa_launch *launch) {
    job j = {launch, launch->results,
             .motion = launch->node->attrs.pick.update == PROA_UPDATE_SET ? WRITE : ADD_FLOATS};
    if (j.table->data != launch->operands->data) proa_copy_array(launch, j.table, launch->operands);
    proa_picking picking = proa_start_picking(launch, j.table);
    proa_array updates = proa_broadcast_view(&launch->operands[1], &picking.rest);
    if (proa_array_count(&updates)) move(&j, &picking, &updates, PROA_LAYOUT_ROWS);
}

const proa_kernel proa_cpu_gather = {"gather",         PROA_LAYOUT_ANY,        PROA_ANY_DTYPE,
                                     .name = "gather", .accepts = fits_a_grid, .run = run_gather};
const proa_kernel proa_cpu_scatter = {"scatter",
                                      PROA_LAYOUT_ANY,
                                      PROA_ANY_DTYPE,
                                      .name = "scatter",
                                      .accepts = accepts_scatter,
                                      .run = run_scatter};
