/* A team of 2^team_bits threads shares the `terms` of one index of `lines`. If the terms are what
 * is adjacent in memory, so are a team's members; and otherwise, the members of different teams. */
#define TEAM (1 << team_bits)
#define TEAMS (THREADS >> team_bits)
#define MEMBER (TERMS_ARE_ADJACENT ? THREAD & (TEAM - 1) : THREAD >> (THREAD_BITS - team_bits))
#define MEMBER_STRIDE (TERMS_ARE_ADJACENT ? 1 : TEAMS)

/* A thread's lanes are of one line if they lie along the terms, and else each has its own. */
#define OWN_LINES (TERMS_ARE_ADJACENT ? 1 : LANES)

/* Declares `line` and `at`. A team that is left over has no terms, but still meets each barrier. */
#define ENTER_AT_LINE                                                                              \
    ENTER;                                                                                         \
    int line =                                                                                     \
        GROUP_X * TEAMS + (TERMS_ARE_ADJACENT ? THREAD >> team_bits : THREAD & (TEAMS - 1));       \
    int at[RANK] = {0}, term_count = line < lines_count ? terms_count : 0;                         \
    lines_index(at, LESSER(line, lines_count - 1))

/* Gives each member the totals of the whole team, always joined in the same order. `board` is
 * shared, and has [OWN_LINES][THREADS] of them. The loop's turns do not depend on the team, since
 * PoCL 3.1 miscompiles a barrier in a loop that may have no turns, or that ends in its middle. */
#define SHARE(totals, board, join)                                                                 \
    do {                                                                                           \
        EACH (own, OWN_LINES) board[own][THREAD] = totals[own];                                    \
        BARRIER;                                                                                   \
        for (int gap = THREADS / 2; gap; gap >>= 1) {                                              \
            if (gap < TEAM && MEMBER < gap)                                                        \
                EACH (own, OWN_LINES)                                                              \
                    board[own][THREAD] =                                                           \
                        join(board[own][THREAD], board[own][THREAD + gap * MEMBER_STRIDE]);        \
            BARRIER;                                                                               \
        }                                                                                          \
        EACH (own, OWN_LINES) totals[own] = board[own][THREAD - MEMBER * MEMBER_STRIDE];           \
    } while (0)

/* A member takes BATCH terms at a time, so that their loads overlap. Past the last term it reads
 * the batch's first again, which is its own, and must not count that. */
#define BATCH 4
#define EACH_BATCH(first, start, step)                                                             \
    for (int first = start; first < term_count; first += BATCH * (step))
#define IS_TERM(first, i, step) (first + (i) * (step) < term_count)
#define AT_TERM(first, i, step)                                                                    \
    terms_index(at, IS_TERM(first, i, step) ? first + (i) * (step) : first)
