/* A chain, or a plain copy. A thread reads all its ITEMS before it writes any, so that their loads
 * overlap even though the result may lie on an operand. */
KERNEL {
    ENTER;
    int first = GROUP_X * (THREADS * ITEMS) + THREAD, at[ITEMS][RANK] = {{0}};
    if (first >= outputs_count) return;
    y_type values[ITEMS][LANES];
    EACH (item, ITEMS) {
        int index = first + item * THREADS;
        outputs_index(at[item], index < outputs_count ? index : first);
        COMPUTE(values[item], at[item]);
    }
    EACH (item, ITEMS)
        if (first + item * THREADS < outputs_count) STORE(y, values[item], at[item]);
}
