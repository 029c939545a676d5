/* Exit statuses, and messages on standard error. Each is one line, with control bytes escaped. */
#ifndef WEIRCTL_REPORT_H
#define WEIRCTL_REPORT_H

#include "buffer.h"

#include <weir.h>

enum status {
    STATUS_DONE = 0,
    STATUS_FAILED = 1,
    STATUS_USAGE = 2,
};

/* Prints the message and returns `status`. A warning has STATUS_DONE. */
enum status report(enum status status, const char *format, ...) PRINTF_LIKE(2);

/* Turns the result of a library call into a status, and prints the error if there was one. */
enum status report_result(int result, const struct weir_error *error);

/* Both fill in an error as the library would, and return its code. */
int report_set(struct weir_error *error, int code, const char *format, ...) PRINTF_LIKE(3);
int report_no_memory(struct weir_error *error);

/* The ending of a plural noun. */
const char *report_plural(uint64_t count);

#endif
