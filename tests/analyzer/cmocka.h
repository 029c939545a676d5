/*
 * Stands in front of cmocka's header, to tell clang's analyser that a failed assertion ends the
 * test. cmocka 1.1.5 does not say so, and every pointer that a test had checked would be reported
 * as null on the next line. Compilers see cmocka unchanged.
 */
#ifndef WEIR_TESTS_ANALYZER_CMOCKA_H
#define WEIR_TESTS_ANALYZER_CMOCKA_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include_next <cmocka.h>

#ifdef __clang_analyzer__

static inline void analyzer_require(int holds)
{
    if (!holds) {
        __builtin_trap();
    }
}

#define _assert_true(result, expression, file, line) analyzer_require((result) != 0)
#define _assert_int_equal(a, b, file, line) analyzer_require((a) == (b))
#define _assert_int_not_equal(a, b, file, line) analyzer_require((a) != (b))
#define _assert_in_range(value, least, most, file, line)                                           \
    (analyzer_require((value) >= (least)), analyzer_require((value) <= (most)))
#define _fail(file, line) __builtin_trap()
#define _skip(file, line) __builtin_trap()

#endif
#endif
