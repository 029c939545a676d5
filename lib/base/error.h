/*
 * Filling in a caller's struct weir_error, which may be NULL.
 *
 * Each function returns the code, so that a failure is one statement: return weir_fail(...).
 */
#ifndef WEIR_BASE_ERROR_H
#define WEIR_BASE_ERROR_H

#include <errno.h>

#include <weir.h>

#define WEIR_PRINTF(text, first) __attribute__((format(printf, text, first)))

void weir_error_set(struct weir_error *error, int code, const char *format, ...) WEIR_PRINTF(3, 4);

/* A macro, so that compilers and analysers see the code come back. */
#define weir_fail(error, code, ...) (weir_error_set(error, code, __VA_ARGS__), (code))

/* For a negated errno: picks the code, and adds the system's words to the text. */
void weir_error_set_system(struct weir_error *error, int result, const char *format, ...)
    WEIR_PRINTF(3, 4);

#define weir_fail_system(error, result, ...)                                                       \
    (weir_error_set_system(error, result, __VA_ARGS__), weir_code_of_system(result))

#define weir_fail_memory(error) weir_fail(error, WEIR_E_NO_MEMORY, "out of memory")

static inline int weir_code_of_system(int result)
{
    if (result == -ENOSPC || result == -EDQUOT || result == -EFBIG) {
        return WEIR_E_NO_SPACE;
    }
    if (result == -ENOMEM || result == -EMFILE || result == -ENFILE || result == -EAGAIN) {
        return WEIR_E_NO_MEMORY;
    }
    return WEIR_E_IO;
}

static inline int weir_fail_with(struct weir_error *error, const struct weir_error *cause)
{
    if (error != NULL) {
        *error = *cause;
    }
    return cause->code;
}

#endif
