/* The macros that every program here needs. */
#ifndef WEIR_EXAMPLES_MACROS_H
#define WEIR_EXAMPLES_MACROS_H

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(position) __attribute__((format(printf, position, (position) + 1)))

#endif
