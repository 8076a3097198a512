/* The cell that stands in for one outside an axis. */
FUNCTION int stand_in(int cell, int length) {
    if (IS_EDGE || length == 1) return cell < 0 ? 0 : length - 1;
    int period = IS_WRAP ? length : 2 * (length - 1);
    cell = (cell % period + period) % period;
    return cell < length ? cell : period - cell;
}

KERNEL {
    ENTER_AT_OUTPUT;
    const int length[] = x_shape, before[] = padding;
    int in[RANK];
    bool is_inside = true;
    EACH (axis, RANK) {
        in[axis] = at[axis] - before[axis];
        if (!(PADDED_AXES >> axis & 1) || (u32)in[axis] < (u32)length[axis]) continue;
        if (IS_CONSTANT)
            is_inside = false;
        else
            in[axis] = stand_in(in[axis], length[axis]);
    }
    y_type values[LANES];
    if (is_inside)
        LOAD(x, values, in);
    else
        EACH (lane, LANES) values[lane] = *filler;
    STORE(y, values, at);
}
