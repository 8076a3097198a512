/* Adds the splits of a product in their order, with a thread for each quad. */
KERNEL {
    ENTER;
    u32 index = INDEX;
    int quad = index % COLUMN_QUADS, row = index / COLUMN_QUADS % rows_count;
    int batch = index / COLUMN_QUADS / rows_count, at[RANK] = {0};
    if (batch >= batch_count) return;
    f32 sums[4] = {0};
    UNROLL_BY(4)
    for (int split = 0; split < splits; split++) {
        f32_quad part = PARTIAL(split, batch, row, quad);
        EACH (lane, 4) sums[lane] += part.lanes[lane];
    }
    AT_ROW(at, batch, row);
    FINISH_QUAD(sums, at, true, batch, 4 * quad);
}
