KERNEL {
    ENTER_AT_OUTPUT;
    y[y_offset(at, 0)] = (i64)*x + at[0];
}
