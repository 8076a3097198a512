KERNEL {
    ENTER_AT_OUTPUT;
    int in[RANK], place[2] = {at[AXIS]};
    EACH (axis, RANK) in[axis] = at[axis];
    i64 start = firsts[firsts_offset(place, 0)];
    start = LESSER(start, line_length);
    y_type sums[LANES] = {0};
    UNROLL_BY(2)
    for (int tap = 0; tap < taps; tap++) {
        place[1] = tap;
        in[AXIS] = (int)LESSER(GREATER(start + tap, 0), line_length - 1);
        y_type weight = weights[weights_offset(place, 0)], cells[LANES];
        LOAD(x, cells, in);
        EACH (lane, LANES)
            sums[lane] = weight == 0 ? sums[lane] : fma(weight, cells[lane], sums[lane]);
    }
    STORE(y, sums, at);
}
