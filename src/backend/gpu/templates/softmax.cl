/* One pass finds the largest term and the sum together, by scaling the sum whenever the largest
 * grows; a second writes. */
typedef struct {
    y_type largest, sum;
} total;

/* What to take from terms so that none is positive, without making NaN of an -inf. */
FUNCTION y_type shift_for(y_type largest) {
    return largest == -INFINITY ? 0 : largest;
}

FUNCTION total join(total a, total b) {
    total t = {fmax(a.largest, b.largest), 0};
    y_type shift = shift_for(t.largest);
    t.sum = a.sum * exp(a.largest - shift) + b.sum * exp(b.largest - shift);
    return t;
}

KERNEL {
    ENTER_AT_LINE;
    SHARED total board[OWN_LINES][THREADS];
    total totals[OWN_LINES];
    EACH (own, OWN_LINES) totals[own].largest = -INFINITY, totals[own].sum = 0;
    y_type values[BATCH][LANES];
    EACH_BATCH (first, MEMBER, TEAM) {
        y_type largest[OWN_LINES];
        EACH (own, OWN_LINES) largest[own] = totals[own].largest;
        EACH (i, BATCH) {
            AT_TERM(first, i, TEAM);
            LOAD(x, values[i], at);
            EACH (lane, LANES)
                largest[lane % OWN_LINES] = fmax(largest[lane % OWN_LINES], values[i][lane]);
        }
        EACH (own, OWN_LINES) {
            totals[own].sum *= exp(totals[own].largest - shift_for(largest[own]));
            totals[own].largest = largest[own];
        }
        EACH (i, BATCH)
            EACH (lane, LANES)
                if (IS_TERM(first, i, TEAM))
                    totals[lane % OWN_LINES].sum +=
                        exp(values[i][lane] - shift_for(largest[lane % OWN_LINES]));
    }
    SHARE(totals, board, join);
    EACH (own, OWN_LINES) totals[own].sum = 1 / totals[own].sum;
    EACH_BATCH (first, MEMBER, TEAM) {
        EACH (i, BATCH) {
            AT_TERM(first, i, TEAM);
            LOAD(x, values[i], at);
        }
        EACH (i, BATCH) {
            EACH (lane, LANES)
                values[i][lane] = exp(values[i][lane] - totals[lane % OWN_LINES].largest) *
                                  totals[lane % OWN_LINES].sum;
            AT_TERM(first, i, TEAM);
            if (IS_TERM(first, i, TEAM)) STORE(y, values[i], at);
        }
    }
}
