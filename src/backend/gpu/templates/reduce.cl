/* Reduces the terms of each line, or finds the best of them. When lines are few and long, GROUP_Y
 * splits their terms, and a second pass joins the `partials`, which are [split][line][own line]. */
#if FINDS_INDEX
typedef struct {
    WIDE value;
    int index;
} total;

/* NaN beats every number, and an index of -1 stands for no term. */
FUNCTION total join(total a, total b) {
    bool is_nan = a.value != a.value, meets_nan = b.value != b.value;
    bool ties = is_nan || meets_nan ? is_nan && meets_nan : a.value == b.value;
    bool wins = ties ? (a.index < b.index) != PREFERS_LAST
                     : is_nan || (IS_MAX ? a.value > b.value : a.value < b.value);
    return b.index < 0 || (a.index >= 0 && wins) ? a : b;
}

FUNCTION total total_of(WIDE value, int index) {
    total t = {value, index};
    return t;
}
#define NOTHING total_of(0, -1)
#define TERM(value, lane) total_of(value, at[AXIS] + (TERMS_ARE_ADJACENT ? lane : 0))
#define RESULT(t) t.index
#else
typedef WIDE total;
#define NOTHING EMPTY
#define TERM(value, lane) (total)(value)
#define RESULT(t) (y_type)(IS_BOOL ? t != 0 : over(t, (total)terms_count * (LANES / OWN_LINES)))
#endif

KERNEL {
    ENTER_AT_LINE;
    SHARED total board[OWN_LINES][THREADS];
    GLOBAL total *parts = (GLOBAL total *)partials;
    total totals[OWN_LINES];
    EACH (own, OWN_LINES) totals[own] = NOTHING;
    if (is_second_pass) {
        term_count = line < lines_count ? splits : 0;
        UNROLL_BY(4)
        for (int split = MEMBER; split < term_count; split += TEAM)
            EACH (own, OWN_LINES)
                totals[own] =
                    join(totals[own], parts[(split * lines_count + line) * OWN_LINES + own]);
    } else {
        int step = TEAM * splits;
        EACH_BATCH (first, GROUP_Y * TEAM + MEMBER, step) {
            total terms[BATCH][LANES];
            EACH (i, BATCH) {
                TERM_TYPE values[LANES];
                AT_TERM(first, i, step);
                COMPUTE(values, at);
                EACH (lane, LANES)
                    terms[i][lane] = IS_TERM(first, i, step) ? TERM(values[lane], lane) : NOTHING;
            }
            EACH (i, BATCH)
                EACH (lane, LANES)
                    totals[lane % OWN_LINES] = join(totals[lane % OWN_LINES], terms[i][lane]);
        }
    }
    SHARE(totals, board, join);
    if (MEMBER || line >= lines_count) return;
    EACH (own, OWN_LINES) {
        if (splits > 1 && !is_second_pass)
            parts[(GROUP_Y * lines_count + line) * OWN_LINES + own] = totals[own];
        else
            y[y_offset(at, own)] = RESULT(totals[own]);
    }
}
