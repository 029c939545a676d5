/*
 * Names of topics and groups, and the numbers in the names of files.
 */
#ifndef WEIR_BASE_NAME_H
#define WEIR_BASE_NAME_H

#include <stdbool.h>

#include <weir.h>

/* `what` is "topic" or "group". */
int weir_name_check(const char *name, const char *what, struct weir_error *error);

/* Checks a client's name, which is any text that fits. NULL will do. */
int weir_name_check_label(const char *name, struct weir_error *error);

/* Copies text that is known to fit. NULL gives the empty text. */
void weir_name_copy(char to[WEIR_NAME_SIZE], const char *from);

/* Reads exactly `digits` lower-case digits in base 10 or 16, and moves `*text` past them. */
bool weir_name_number(const char **text, uint32_t digits, uint32_t base, uint64_t *number);

/* Moves `*text` past `literal` if it starts with that. */
bool weir_name_skip(const char **text, const char *literal);

#endif
