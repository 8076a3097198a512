/* Moves the lines of `array` along AXIS into packed complex cells, cut or padded to their length,
 * or moves them back. A line that MIRRORS gives only the first half of its bins. */
KERNEL {
    ENTER;
    if (INDEX >= count) return;
    int line = DIVIDE(INDEX, width), k = INDEX - line * width, at[RANK] = {0};
    lines_index(at, line);
    at[AXIS] = MIRRORS && 2 * k > line_length ? line_length - k : k;
    GLOBAL part *cell = cells + 2 * (line * (i64)line_length + k);
#if GATHERS
    part re = 0, im = 0;
    if (at[AXIS] < given) {
        GLOBAL const part *from = (GLOBAL const part *)(array + array_offset(at, 0));
        re = from[0];
        if (IS_COMPLEX) im = from[1];
    }
    cell[0] = re;
    cell[1] = at[AXIS] == k ? im : -im;
#else
    GLOBAL part *to = (GLOBAL part *)(array + array_offset(at, 0));
    EACH (i, 1 + IS_COMPLEX) to[i] = cell[i] * scale;
#endif
}
