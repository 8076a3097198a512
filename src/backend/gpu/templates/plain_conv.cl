/* Any convolution, with a thread for each output. */
KERNEL {
    ENTER_AT_OUTPUT;
    const int sizes[] = SIZES;
    int first = at[1] / group_outputs * group_inputs, in[RANK] = {at[0]}, weight[RANK];
    y_type sum[1] = {0};
    for (int tap = 0; tap < TAPS; tap++) {
        bool is_inside = true;
        FIND_CELL(in, is_inside, at, tap, RANK - 2);
        if (!is_inside) continue;
        int place = tap;
        EACH (back, RANK - 2) {
            weight[RANK - 1 - back] = place % sizes[RANK - 3 - back];
            place /= sizes[RANK - 3 - back];
        }
        for (int c = 0; c < group_inputs; c++) {
            in[1] = first + c;
            weight[0] = IS_TRANSPOSED ? in[1] : at[1];
            weight[1] = IS_TRANSPOSED ? at[1] % group_outputs : c;
            sum[0] = fma(x[x_offset(in, 0)], filter[filter_offset(weight, 0)], sum[0]);
        }
    }
    FINISH(sum, at);
    STORE(y, sum, at);
}
