/*
 * Invariants, which are checked in builds with the option `checks` and compiled out of all others.
 *
 * A release never aborts, since it lives in someone else's process. A condition must have no
 * effect.
 */
#ifndef WEIR_BASE_ASSERT_H
#define WEIR_BASE_ASSERT_H

#ifdef WEIR_CHECKS

_Noreturn void weir_assert_fail(const char *condition, const char *file, int line);

#define weir_assert(condition)                                                                     \
    ((condition) ? (void)0 : weir_assert_fail(#condition, __FILE__, __LINE__))

#else

/* The condition is still compiled, so that it cannot rot. */
#define weir_assert(condition) ((void)sizeof((condition) ? 1 : 0))

#endif

#endif
