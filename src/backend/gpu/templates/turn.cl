/* A copy between arrays whose fastest axes differ. A group takes a square tile through shared
 * memory, so that both its reads and its writes are adjacent. */
KERNEL {
    ENTER;
    SHARED y_type tile[SIDE][SIDE + 1];
    const int shape[] = y_shape;
    int corner[RANK] = {0}, at[RANK], along = THREAD % SIDE;
    outputs_index(corner, GROUP_X);
    EACH (axis, RANK) at[axis] = corner[axis];

    at[READ_AXIS] += along;
    EACH (i, SIDE * SIDE / THREADS) {
        int across = THREAD / SIDE + i * (THREADS / SIDE);
        at[WRITTEN_AXIS] = corner[WRITTEN_AXIS] + across;
        if (at[READ_AXIS] < shape[READ_AXIS] && at[WRITTEN_AXIS] < shape[WRITTEN_AXIS])
            tile[across][along] = x[x_offset(at, 0)];
    }
    BARRIER;
    at[WRITTEN_AXIS] = corner[WRITTEN_AXIS] + along;
    EACH (i, SIDE * SIDE / THREADS) {
        int across = THREAD / SIDE + i * (THREADS / SIDE);
        at[READ_AXIS] = corner[READ_AXIS] + across;
        if (at[READ_AXIS] < shape[READ_AXIS] && at[WRITTEN_AXIS] < shape[WRITTEN_AXIS])
            y[y_offset(at, 0)] = tile[along][across];
    }
}
