/* Grid sampling, with a thread for each output. FILTER_TAPS is 1, 2 or 4 along each axis. */
#define SPATIAL (RANK - 2)
#define BEYOND 4 /* cells past an end, at which no tap reaches the image */

FUNCTION y_type filter_weight(y_type distance) {
    const y_type slope = -0.75f;
    if (FILTER_TAPS < 4) return FILTER_TAPS == 2 ? 1 - distance : 1;
    if (distance <= 1) return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1;
    return slope * (((distance - 5) * distance + 8) * distance - 4);
}

FUNCTION void find_taps(y_type position, int length, int *cells, y_type *weights) {
    int extent = length - !TO_EDGES, period = GREATER(2 * extent, 1);
    if (!IN_CELLS) position = fma(position, (y_type)extent, (y_type)(extent - TO_EDGES)) / 2;
    if (REFLECTS)
        position = fmod(position, 2 * (y_type)period);
    else
        position = fmin(fmax(position, (y_type)-BEYOND), (y_type)(length + BEYOND));
    if (isnan(position)) position = 0;
    int first = FILTER_TAPS == 1 ? (int)rint(position) : (int)floor(position) - (FILTER_TAPS == 4);
    EACH (i, FILTER_TAPS) {
        int cell = first + i;
        bool is_zero = HAS_ZERO_BORDER && (u32)cell >= (u32)length;
        weights[i] = is_zero ? 0 : filter_weight(fabs((y_type)cell - position));
        if (REFLECTS) {
            cell = (cell % period + period) % period;
            cell = LESSER(cell, period - TO_EDGES - cell);
        }
        cells[i] = LESSER(GREATER(cell, 0), length - 1);
    }
}

KERNEL {
    ENTER_AT_OUTPUT;
    const int length[] = x_shape;
    int in[RANK] = {at[0], at[1]}, point[RANK] = {at[0]}, cells[SPATIAL][FILTER_TAPS];
    y_type weights[SPATIAL][FILTER_TAPS], sums[LANES] = {0};
    EACH (s, SPATIAL) point[1 + s] = at[2 + s];
    EACH (s, SPATIAL) {
        point[RANK - 1] = SPATIAL - 1 - s;
        find_taps(grid[grid_offset(point, 0)], length[2 + s], cells[s], weights[s]);
    }
    EACH (tap, TAPS) {
        y_type weight = 1, values[LANES];
        int rest = tap;
        EACH (s, SPATIAL) {
            in[2 + s] = cells[s][rest % FILTER_TAPS];
            weight *= weights[s][rest % FILTER_TAPS];
            rest /= FILTER_TAPS;
        }
        LOAD(x, values, in);
        EACH (lane, LANES)
            sums[lane] = weight == 0 ? sums[lane] : fma(weight, values[lane], sums[lane]);
    }
    STORE(y, sums, at);
}
