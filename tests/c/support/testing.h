/* What every test program needs: cmocka, expectations that say where they are, and seeded numbers.
 */
#ifndef PROA_TESTS_TESTING_H
#define PROA_TESTS_TESTING_H

#include "base/common.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

/* Points `row` at each item of an array. */
#define EACH_ROW(row, table)                                                                       \
    for (const __typeof__(*(table)) *row = (table); (row) < (table) + PROA_COUNT(table); (row)++)

/* Names the case in hand, for the message of any failure. */
void set_case(const char *format, ...) PROA_PRINTF(1, 2);

/* Fails the test, with a message as for printf. Only the main thread may call it. */
#define EXPECT(condition, ...) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, __VA_ARGS__))
_Noreturn void fail_at(const char *file, int line, const char *format, ...) PROA_PRINTF(3, 4);

void expect_error(const proa_error *error, proa_code code, const char *words);

/* Exactly this much memory, so that the sanitizers catch an overrun. It is full of NaNs. */
void *poisoned(size_t bytes);

/* Whether so many tasks of the pool can all be running at once. */
bool pool_threads_meet(int count);

typedef struct rng {
    uint64_t state;
} rng;

int64_t random_int(rng *r, int64_t least, int64_t most);
bool one_in(rng *r, int64_t count);
float random_real(rng *r); /* between -1 and 1 */

#endif
