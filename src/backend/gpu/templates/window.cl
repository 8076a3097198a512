/* The window of a convolution. */

/* The cell that a tap of an output reads along one axis. It may be outside the image, as it is for
 * a gap between the cells of a transposed convolution. */
FUNCTION int cell_of(int output, int tap, int stride, int dilation, int before) {
    if (!IS_TRANSPOSED) return output * stride - before + tap * dilation;
    int spread = output + before - tap * dilation;
    return spread >= 0 && spread % stride == 0 ? spread / stride : -1;
}

/* Sets the first `count` spatial axes of `in`, whose taps are numbered in rows, and clears
 * `is_inside` if that is padding. */
#define FIND_CELL(in, is_inside, at, tap, count)                                                   \
    do {                                                                                           \
        const int size[] = SIZES, stride[] = STRIDES, dilation[] = DILATIONS;                      \
        const int before[] = padding, length[] = x_shape;                                          \
        u32 rest = tap;                                                                            \
        EACH (back, count) {                                                                       \
            int s = (count)-1 - back;                                                              \
            in[2 + s] = cell_of(at[2 + s], rest % size[s], stride[s], dilation[s], before[s]);     \
            if (IS_PADDED) is_inside &= (u32)in[2 + s] < (u32)length[2 + s];                       \
            rest /= size[s];                                                                       \
        }                                                                                          \
    } while (0)
