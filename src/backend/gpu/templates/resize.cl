/* Nearest neighbour. The host works out the ratios, since not every device divides exactly. */
KERNEL {
    ENTER_AT_OUTPUT;
    const int length[] = x_shape, ratio_bits[] = {ratio_0, ratio_1, ratio_2};
    int in[RANK] = {at[0], at[1]};
    EACH (s, RANK - 2) {
        f32 ratio = FLOAT_OF(ratio_bits[s]), position = ratio * (f32)at[2 + s];
        int cell = position < 0x1p31f ? (int)position : length[2 + s];
        if (ALIGNS_CORNERS) cell += position - (f32)cell >= 0.5f;
        in[2 + s] = ratio < 0 || !at[2 + s] ? at[2 + s] : LESSER(cell, length[2 + s] - 1);
    }
    y_type values[LANES];
    LOAD(x, values, in);
    STORE(y, values, at);
}
