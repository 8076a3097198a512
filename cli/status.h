/* How the command fails. Whoever finds a fault prints it; callers only pass the status up. */
#ifndef PROA_CLI_STATUS_H
#define PROA_CLI_STATUS_H

#include <proa/proa.h>

/* These are the exit statuses too. */
typedef enum status { DONE, FAILED, MISUSED } status;

#define TRY(call)                                                                                  \
    do {                                                                                           \
        status try_status = (call);                                                                \
        if (try_status) return try_status;                                                         \
    } while (0)

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))

/* Prints a line on standard error. */
void complain(const char *format, ...) PRINTF_LIKE;

/* While the ranks of a job keep in step, a complaint that several make is printed by one. */
void share_complaints(bool shares);
bool was_left_to_another_rank(void);

#define FAIL(...) (complain(__VA_ARGS__), FAILED)
#define MISUSE(...) (complain(__VA_ARGS__), MISUSED)
#define FAIL_WITH(error)                                                                           \
    (complain("%s", (error).message), (error).code == PROA_BAD_ARGUMENT ? MISUSED : FAILED)

/* Handles SIGHUP, SIGINT and SIGTERM, unless they are ignored. A second Ctrl-C ends the process. */
void catch_stop_signals(void (*handler)(int number));
void die_of(int signal_number);

/* Small allocations, which end the process if they fail. The caller frees the results. */
void *new_array(size_t count, size_t size) __attribute__((returns_nonnull)); /* zeroed */
void *resize_array(void *array, size_t count, size_t size) __attribute__((returns_nonnull));
char *new_text(const char *format, ...) PRINTF_LIKE __attribute__((returns_nonnull));

#endif
