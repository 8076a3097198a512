/* A group takes QUERIES queries of one head past all the keys, KEYS at a time, and never stores
 * more scores than that: the sums so far are scaled down whenever a query's largest score grows.
 *
 * Sixteen threads share OWN_QUERIES queries. For those, each scores every sixteenth key, and then
 * sums every sixteenth column of the values. */
#define OWN_QUERIES (QUERIES * 16 / THREADS)
#define OWN_KEYS (KEYS / 16)
#define OWN_VALUES ((VALUE_WIDTH + 15) / 16)
#define QUADS ((DEPTH + 3) / 4)
#define PITCH (QUADS | 1) /* odd, so that neighbouring rows are in different banks */
#define DOWN (RANK - 2)
#define ACROSS (RANK - 1)

#define ITEM(quads, i) (quads)[(u32)(i) / 4].lanes[(u32)(i) % 4]

/* Copies `count` vectors of `width` floats from x, from `first` on, with zeros past its edges. */
#define STAGE(tile, width, count, x, vector_axis, first, vectors, length)                          \
    UNROLL_BY(8)                                                                                   \
    for (int turn = 0; turn < ((count) * (width) + THREADS - 1) / THREADS; turn++) {               \
        int vector = (u32)(turn * THREADS + THREAD) / (width),                                     \
            item = (u32)(turn * THREADS + THREAD) % (width);                                       \
        at[vector_axis] = first + vector;                                                          \
        at[DOWN + ACROSS - vector_axis] = item;                                                    \
        if (vector < (count))                                                                      \
            ITEM(tile[vector], item) =                                                             \
                first + vector < vectors && item < length ? x[x##_offset(at, 0)] : 0;              \
    }

KERNEL {
    ENTER;
    SHARED f32_quad queries[QUERIES][PITCH], keys[KEYS][PITCH];
    SHARED f32_quad peaks[QUERIES][4], weights[QUERIES][KEYS / 4 + 1];
    SHARED f32_quad values[KEYS][4 * OWN_VALUES];
    int at[RANK] = {0}, member = THREAD % 16, row = THREAD / 16 * OWN_QUERIES;
    outputs_index(at, GROUP_X);
    int first_query = at[DOWN];
    STAGE(queries, 4 * QUADS, QUERIES, q, DOWN, first_query, query_count, DEPTH);

    f32 largest[OWN_QUERIES], totals[OWN_QUERIES] = {0}, sums[OWN_QUERIES][OWN_VALUES] = {{0}};
    EACH (i, OWN_QUERIES) largest[i] = -INFINITY;
    for (int first_key = 0; first_key < key_count; first_key += KEYS) {
        STAGE(keys, 4 * QUADS, KEYS, k, ACROSS, first_key, key_count, DEPTH);
        STAGE(values, 16 * OWN_VALUES, KEYS, v, DOWN, first_key, key_count, VALUE_WIDTH);
        BARRIER;

        f32 scores[OWN_QUERIES][OWN_KEYS] = {{0}};
        UNROLL_BY(4)
        for (int quad = 0; quad < QUADS; quad++) {
            f32_quad a[OWN_QUERIES];
            EACH (i, OWN_QUERIES) a[i] = queries[row + i][quad];
            EACH (j, OWN_KEYS) {
                f32_quad b = keys[member + 16 * j][quad];
                EACH (lane, 4)
                    EACH (i, OWN_QUERIES)
                        scores[i][j] = fma(a[i].lanes[lane], b.lanes[lane], scores[i][j]);
            }
        }
        EACH (i, OWN_QUERIES) {
            f32 peak = largest[i];
            EACH (j, OWN_KEYS) {
                int key = first_key + member + 16 * j;
                at[DOWN] = LESSER(first_query + row + i, query_count - 1);
                at[ACROSS] = LESSER(key, key_count - 1);
                f32 score = scores[i][j] * scale;
#if OPERANDS > 4
                if (keep[keep_offset(at, 0)] == 0) score = 0;
#endif
#if OPERANDS > 3
                score += mask[mask_offset(at, 0)];
#endif
                scores[i][j] = key < key_count ? score : -INFINITY;
                peak = fmax(peak, scores[i][j]);
            }
            ITEM(peaks[row + i], member) = peak;
        }
        BARRIER;

        EACH (i, OWN_QUERIES) {
            f32 before = largest[i];
            EACH (quad, 4) {
                f32_quad others = peaks[row + i][quad];
                EACH (lane, 4) largest[i] = fmax(largest[i], others.lanes[lane]);
            }
            f32 shift = largest[i] == -INFINITY ? 0 : largest[i], fading = exp(before - shift);
            totals[i] *= fading;
            EACH (c, OWN_VALUES) sums[i][c] *= fading;
            EACH (j, OWN_KEYS) {
                f32 weight = exp(scores[i][j] - shift);
                ITEM(weights[row + i], member + 16 * j) = weight;
                totals[i] += weight;
            }
        }
        BARRIER;

        UNROLL_BY(4)
        for (int quad = 0; quad < KEYS / 4; quad++) {
            f32_quad a[OWN_QUERIES];
            EACH (i, OWN_QUERIES) a[i] = weights[row + i][quad];
            EACH (lane, 4)
                EACH (c, OWN_VALUES) {
                    f32 b = ITEM(values[4 * quad + lane], member + 16 * c);
                    EACH (i, OWN_QUERIES) sums[i][c] = fma(a[i].lanes[lane], b, sums[i][c]);
                }
        }
        BARRIER;
    }

    EACH (i, OWN_QUERIES) ITEM(peaks[row + i], member) = totals[i];
    BARRIER;
    EACH (i, OWN_QUERIES) {
        f32 total = 0;
        EACH (other, 16) total += ITEM(peaks[row + i], other);
        at[DOWN] = first_query + row + i;
        EACH (c, OWN_VALUES) {
            at[ACROSS] = member + 16 * c;
            if (at[DOWN] < query_count && at[ACROSS] < VALUE_WIDTH)
                y[y_offset(at, 0)] = key_count ? sums[i][c] / total : 0;
        }
    }
}
