#define SPATIAL (RANK - 2)

KERNEL {
    ENTER_AT_OUTPUT;
    const int length[] = x_shape;
    int in[RANK] = {at[0], at[1]}, first[SPATIAL], taps = 1, counted = 0;
#if IS_ADAPTIVE
    const int places[] = y_shape;
    int size[SPATIAL], dilation[SPATIAL], after[SPATIAL] = {0};
    EACH (s, SPATIAL) {
        i64 start = (i64)at[2 + s] * length[2 + s];
        first[s] = (int)(start / places[2 + s]);
        size[s] = (int)((start + length[2 + s] - 1) / places[2 + s]) + 1 - first[s];
        dilation[s] = 1;
    }
#else
    const int size[] = SIZES, stride[] = STRIDES, dilation[] = DILATIONS;
    const int before[] = padding, after[] = end_padding;
    EACH (s, SPATIAL) first[s] = at[2 + s] * stride[s] - before[s];
#endif
    EACH (s, SPATIAL) taps *= size[s];

    y_type totals[LANES];
    EACH (lane, LANES) totals[lane] = IS_MAX ? LOWEST : 0;
    UNROLL_BY(TAPS_AT_ONCE)
    for (int tap = 0; tap < taps; tap++) {
        bool is_inside = true, is_covered = true;
        u32 rest = tap;
        EACH (back, SPATIAL) {
            int s = SPATIAL - 1 - back;
            in[2 + s] = first[s] + (int)(rest % size[s]) * dilation[s];
            is_inside &= (u32)in[2 + s] < (u32)length[2 + s];
            is_covered &= in[2 + s] < length[2 + s] + after[s];
            rest /= size[s];
        }
        counted += COUNTS_PADDING ? is_covered : is_inside;
        y_type cells[LANES];
        EACH (lane, LANES) cells[lane] = 0;
        if (is_inside) LOAD(x, cells, in);
        EACH (lane, LANES)
            if (is_inside)
                totals[lane] =
                    IS_MAX ? GREATER(totals[lane], cells[lane]) : totals[lane] + cells[lane];
    }
    if (!IS_MAX)
        EACH (lane, LANES) totals[lane] /= (y_type)counted;
    STORE(y, totals, at);
}
