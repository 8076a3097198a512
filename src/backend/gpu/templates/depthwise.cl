/* A thread computes LANES channels of STRIP outputs along the last axis, so it reads each cell of a
 * line once for all the taps that meet it. The weights are [tap][channel]. */
#define SPAN ((STRIP - 1) * STRIDE + (WIDTH - 1) * DILATION + 1)
#define LAST (RANK - 1)

KERNEL {
    ENTER_AT_OUTPUT;
    const int befores[] = padding, lengths[] = x_shape;
    int in[RANK] = {at[0], at[1]}, start = at[LAST] * STRIDE - befores[LAST - 2];
    f32 sums[STRIP][LANES] = {{0}};
    UNROLL_BY(LINES_AT_ONCE)
    for (int line = 0; line < TAPS / WIDTH; line++) {
        bool is_inside = true;
        FIND_CELL(in, is_inside, at, line, RANK - 3);
        f32 cells[SPAN][LANES] = {{0}};
        EACH (i, SPAN) {
            in[LAST] = start + i;
            if (is_inside && (u32)in[LAST] < (u32)lengths[LAST]) LOAD(x, cells[i], in);
        }
        EACH (tap, WIDTH) {
            int place[2] = {line * WIDTH + tap, at[1]};
            f32 factors[LANES];
            LOAD(w, factors, place);
            EACH (i, STRIP)
                EACH (lane, LANES)
                    sums[i][lane] =
                        fma(cells[i * STRIDE + tap * DILATION][lane], factors[lane], sums[i][lane]);
        }
    }
    int first = at[LAST];
    EACH (i, STRIP) {
        if (MAY_FAIL && first + i >= output_width) break;
        at[LAST] = LESSER(first + i, output_width - 1);
        FINISH(sums[i], at);
        EACH (lane, LANES) SETTLE(sums[i][lane]);
        if (first + i < output_width) STORE(y, sums[i], at);
    }
}
