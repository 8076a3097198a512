/* Adds the bias to sums that a library has left in the result, and runs the epilogue on them. */
KERNEL {
    ENTER_AT_OUTPUT;
    y_type sums[LANES];
    LOAD(y, sums, at);
    FINISH(sums, at);
    STORE(y, sums, at);
}
