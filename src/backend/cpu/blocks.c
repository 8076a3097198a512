#include "backend/cpu/blocks.h"

enum { TASK = 16 << 10 }; /* elements */

typedef struct job {
    const proa_grid *grid;
    proa_cut rows, columns;
    int64_t most_rows;
    proa_block_task *task;
    const void *user;
} job;

static void run_piece(void *user, int64_t index, int seat) {
    (void)seat;
    const job *j = user;
    proa_range rows = proa_piece(&j->rows, index / j->columns.pieces);
    proa_block block = {.columns = proa_piece(&j->columns, index % j->columns.pieces)};
    for (int64_t row = rows.first, end = row + rows.count; row < end; row += block.rows.count) {
        block.rows = proa_grid_run(j->grid, row, proa_min(row + j->most_rows, end));
        j->task(j->user, &block);
    }
}

void proa_each_block(const proa_launch *launch, const proa_grid *grid, int threads,
                     int64_t most_rows, int64_t most_columns, proa_block_task *task,
                     const void *user) {
    job j = {grid, .most_rows = most_rows, .task = task, .user = user};
    j.columns = proa_cut_at_most(grid->sizes[0], 1, proa_min(most_columns, TASK));
    j.rows = proa_cut_at_most(grid->rows, 1, TASK / proa_longest_piece(&j.columns));
    proa_cut_for_threads(&j.rows, j.columns.pieces, threads);
    proa_cut_for_threads(&j.columns, j.rows.pieces, threads);
    proa_parallel_in_time(launch, threads, j.rows.pieces * j.columns.pieces, run_piece, &j);
}
