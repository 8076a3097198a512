/* Any matrix product, with a thread for each output. Integers are summed as u64, which wraps. */
KERNEL {
    ENTER_AT_OUTPUT;
    int left[RANK], right[RANK];
    EACH (axis, RANK) left[axis] = right[axis] = at[axis];
    SUM total = 0;
    for (int k = 0; k < depth; k++) {
        left[RANK - 1] = right[RANK - 2] = k;
        total += (SUM)x[x_offset(left, 0)] * (SUM)w[w_offset(right, 0)];
    }
    y_type sum[1] = {(y_type)(IS_BOOL ? total != 0 : total)};
    FINISH(sum, at);
    STORE(y, sum, at);
}
