/*
 * cmocka, and assertions on the library's results. Pass `&why` as the error of the call, so that a
 * failure shows the library's own words. Only the thread that runs the test may assert.
 */
#ifndef SUPPORT_CHECK_H
#define SUPPORT_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <weir.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)

/* How long to wait for what must happen. It turns a hang into a failure, and judges no speed. */
#define PATIENCE_NS (60 * WEIR_SECOND)

extern _Thread_local struct weir_error why;

/* The call succeeds. Gives its result. */
#define assert_ok(call) check_ok((call), __FILE__, __LINE__)

/* The call fails with `code`, and the text of its error contains `words`. */
#define assert_refused(call, code, words) check_refused((call), code, words, __FILE__, __LINE__)

/* Waits for another thread to make `condition` true. */
#define assert_eventually(condition)                                                               \
    for (int64_t deadline_ = check_now_ns() + PATIENCE_NS; !(condition);) {                        \
        check_wait(deadline_, #condition, __FILE__, __LINE__);                                     \
    }

int check_ok(int result, const char *file, int line);
void check_refused(int result, int code, const char *words, const char *file, int line);
void check_wait(int64_t deadline_ns, const char *condition, const char *file, int line);

/* The monotonic clock, whatever the library is shown. */
int64_t check_now_ns(void);
void check_sleep(int64_t span_ns);

/* Zeroed memory, or a failed test. */
void *check_allocate(size_t count, size_t size);

/* Call it first in main: a program's argument, such as 'torn_*', picks the tests that run. */
void check_select(int argc, char **argv);

#endif
