/* The variance is summed about the mean, in a pass of its own that reads from the cache. */
#define PLUS(a, b) (a + b)
#define ADD_UP(totals, board, term)                                                                \
    do {                                                                                           \
        EACH_BATCH (first, MEMBER, TEAM)                                                           \
            EACH (i, BATCH) {                                                                      \
                y_type values[LANES];                                                              \
                AT_TERM(first, i, TEAM);                                                           \
                LOAD(x, values, at);                                                               \
                EACH (lane, LANES) totals[0] += IS_TERM(first, i, TEAM) ? term : 0;                \
            }                                                                                      \
        SHARE(totals, board, PLUS);                                                                \
        totals[0] /= (y_type)terms_count * LANES;                                                  \
    } while (0)

KERNEL {
    ENTER_AT_LINE;
    SHARED y_type sums[1][THREADS], squares[1][THREADS];
    y_type mean[1] = {0}, variance[1] = {0};
#if !IS_RMS
    ADD_UP(mean, sums, values[lane]);
#endif
    ADD_UP(variance, squares, (values[lane] - mean[0]) * (values[lane] - mean[0]));
    y_type factor = 1 / sqrt(variance[0] + epsilon);
    EACH_BATCH (first, MEMBER, TEAM) {
        y_type values[BATCH][LANES], others[LANES];
        EACH (i, BATCH) {
            int place[1] = {(IS_TERM(first, i, TEAM) ? first + i * TEAM : first) * LANES};
            AT_TERM(first, i, TEAM);
            LOAD(x, values[i], at);
            EACH (lane, LANES) values[i][lane] = (values[i][lane] - mean[0]) * factor;
#if OPERANDS > 1
            LOAD(scale, others, place);
            EACH (lane, LANES) values[i][lane] *= others[lane];
#endif
#if OPERANDS > 2
            LOAD(bias, others, place);
            EACH (lane, LANES) values[i][lane] += others[lane];
#endif
        }
        EACH (i, BATCH) {
            AT_TERM(first, i, TEAM);
            if (IS_TERM(first, i, TEAM)) STORE(y, values[i], at);
        }
    }
}
