/* Assertions on the library's results. */
#include "check.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

_Thread_local struct weir_error why;

int check_ok(int result, const char *file, int line)
{
    if (result < 0) {
        print_error("%s:%d: failed with %d: %s\n", file, line, result, why.text);
        _fail(file, line);
    }
    return result;
}

void check_refused(int result, int code, const char *words, const char *file, int line)
{
    if (result != code || why.code != code || why.text[0] == '\0' ||
        strstr(why.text, words) == NULL) {
        print_error("%s:%d: expected %d with \"%s\", got %d with \"%s\"\n", file, line, code, words,
                    result, why.text);
        _fail(file, line);
    }
    why = (struct weir_error){0};
}

void check_wait(int64_t deadline_ns, const char *condition, const char *file, int line)
{
    if (check_now_ns() > deadline_ns) {
        print_error("%s:%d: never came true: %s\n", file, line, condition);
        _fail(file, line);
    }
    check_sleep(WEIR_MILLISECOND / 4);
}

int64_t check_now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * WEIR_SECOND + now.tv_nsec;
}

void check_sleep(int64_t span_ns)
{
    struct timespec span = {(time_t)(span_ns / WEIR_SECOND), (long)(span_ns % WEIR_SECOND)};
    nanosleep(&span, NULL);
}

void *check_allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    assert_non_null(memory);
    return memory;
}

void check_select(int argc, char **argv)
{
    if (argc > 1) {
        cmocka_set_test_filter(argv[1]);
    }
}
