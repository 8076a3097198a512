/* PLACES axes of the result, from AXIS on, stand for the PICKED axes of x that have indices. */
#define PICK(indices, axis)                                                                        \
    {                                                                                              \
        i64 index = indices[indices##_offset(at, 0)];                                              \
        if (index < -length[axis] || index >= length[axis]) {                                      \
            *fault = BAD_INDEX;                                                                    \
            return;                                                                                \
        }                                                                                          \
        in[axis] = (int)index + (index < 0 ? length[axis] : 0);                                    \
    }

KERNEL {
    ENTER_AT_OUTPUT;
    const int length[] = x_shape;
    int in[X_RANK];
    EACH (axis, AXIS) in[axis] = at[axis];
    EACH (i, X_RANK - AXIS - PICKED) in[AXIS + PICKED + i] = at[AXIS + PLACES + i];
    PICK_ALL;
    y_type values[LANES];
    LOAD(x, values, in);
    STORE(y, values, at);
}
